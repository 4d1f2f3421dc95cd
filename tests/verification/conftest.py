import sys
import textwrap

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper


@pytest.fixture
def model(tmp_path):
    """Write a model from ONNX's text form. Each node is named after its first output."""

    def write(body, signature="(float[2,6,8] x) => (float[2,6,8] y)", file="model.onnx", opset=17, **weights):
        proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> g {signature} {{ {body} }}')
        for node in proto.graph.node:
            node.name = node.output[0]
        proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items())
        onnx.save(proto, tmp_path / file)
        return tmp_path / file

    return write


@pytest.fixture
def faulty(tmp_path):
    """Options that make the candidate an onnxruntime with a bug, which no new release can cure.

    `bug` is code that changes `node`. It can see the `graph`, and the `producer` of each value that is not exposed.
    """

    def options(bug, side="candidate"):
        python = tmp_path / "faulty-python"
        python.write_text(_FAULTY.format(python=sys.executable, bug=textwrap.indent(textwrap.dedent(bug), " " * 8)))
        python.chmod(0o755)
        return {"candidate_runtime": "onnxruntime", f"{side}_python": python}

    return options


_FAULTY = """#!{python}
import os, runpy, sys
import onnx, onnxruntime

Session = onnxruntime.InferenceSession

def session(path, *args, **options):
    model = onnx.load(path)
    graph = model.graph
    exposed = {{output.name for output in graph.output}}
    producer = {{name: node for node in graph.node for name in node.output if name not in exposed}}
    for node in graph.node:
{bug}
    return Session(model.SerializeToString(), *args, **options)

onnxruntime.InferenceSession = session
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
