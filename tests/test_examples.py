"""The example pages say what the commands really print."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RUNNER = runpy.run_path(str(Path(__file__).parents[1] / "examples/run.py"))
each_example = pytest.mark.parametrize("folder", RUNNER["FOLDERS"], ids=lambda folder: folder.name)


def pattern(documented):
    """On a line of its own, "..." stands for any lines; inside a line, for any text."""
    lines = ("(?:.*\n)*?" if line.strip() == "..." else re.escape(line) + "\n" for line in documented.splitlines())
    return "".join(lines).replace(re.escape("..."), ".*")


def test_there_is_an_example_for_each_question():
    assert len(RUNNER["FOLDERS"]) == 5


@each_example
def test_commands(folder, tmp_path):
    outcomes = list(RUNNER["run_commands"](folder, tmp_path))
    assert outcomes
    for outcome in outcomes:
        assert re.fullmatch(pattern(outcome.documented), outcome.output + "\n"), f"{outcome.command}\n{outcome.output}"


@each_example
def test_python_needs_no_framework(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    blocks = RUNNER["code_blocks"](folder, "python")
    assert blocks
    absent = "import sys; sys.modules.update(torch=None, keras=None, tensorflow=None, jax=None, nnabla=None)\n"
    subprocess.run([sys.executable, "-c", absent + "\n".join(blocks)], cwd=tmp_path, check=True)
