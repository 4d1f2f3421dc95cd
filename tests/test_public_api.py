import ast
import subprocess
import sys
from pathlib import Path

import pytest

import tensorwright as tw

CALLS = {"open", "show", "diff", "port", "edit", "verify"}
RESULTS = {"Summary", "Diff", "Port", "Edit", "Verification"}
TYPES = {"Model", "Tensor", "Graph", "Layer", "RNN"}
ERRORS = {"TensorwrightError", "FormatError", "RequestError", "MissingExtraError"}


def test_the_public_names_are_these():
    assert set(tw.__all__) == set(dir(tw)) == CALLS | RESULTS | TYPES | ERRORS
    with pytest.raises(AttributeError, match="no attribute 'load'"):
        _ = tw.load


def test_type_checkers_see_the_same_names():
    module = ast.parse(Path(tw.__file__).read_text())
    aliases = {node.asname for node in ast.walk(module) if isinstance(node, ast.alias) and node.asname}
    assert aliases == set(tw.__all__)


@pytest.mark.parametrize("name", tw.__all__)
def test_each_name_loads_and_each_call_is_documented(name):
    found = getattr(tw, name)
    assert found.__name__ == name
    assert name not in CALLS or found.__doc__


@pytest.mark.parametrize("name", sorted(ERRORS))
def test_one_except_clause_catches_every_error(name):
    assert issubclass(getattr(tw, name), tw.TensorwrightError)


def loaded_by(code):
    script = f"import sys, tensorwright as tw; {code}; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_importing_the_package_loads_nothing_else():
    assert not loaded_by("pass") & {"numpy", "click", "tensorwright.core"}


def test_no_public_name_needs_a_framework_or_an_extra():
    optional = {"torch", "keras", "tensorflow", "jax", "onnx", "onnx_ir", "onnxruntime", "openvino", "tensorstore"}
    assert not loaded_by("[getattr(tw, name) for name in tw.__all__]") & optional
