"""Set up and run the project's tasks, on a machine that has only Python 3.11 or later.

python dev.py examples        the five examples, with no training framework installed
python dev.py test [ARGS]     the tests; ARGS go to pytest
python dev.py external        the tests that need another interpreter or download a model
python dev.py lint            ruff, mypy and import-linter
python dev.py bench [ARGS]    the benchmarks; try --help
python dev.py run ARGS        the tests' Python, with those arguments
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def environment(name: str, extras: str) -> Path:
    """The scripts folder of a virtual environment, made again whenever pyproject.toml changes."""
    folder = ROOT / name
    scripts = folder / ("Scripts" if os.name == "nt" else "bin")
    stamp, wanted = folder / "installed.toml", (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing tensorwright[{extras}] into {name}; this happens once.", flush=True)
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        run(scripts / "python", "-m", "pip", "install", "--quiet", "--editable", f".[{extras}]")
        stamp.write_bytes(wanted)
    return scripts


def run(*command: object) -> None:
    if status := subprocess.run(list(map(str, command)), cwd=ROOT).returncode:
        sys.exit(status)


def main(task: str = "", *args: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what an older Python meets first
        sys.exit("tensorwright needs Python 3.11 or later")
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
    in_tests_python = {
        "test": ["-m", "pytest", "-n", "auto", "--maxprocesses", "4"],
        "external": ["-m", "pytest", "-m", "external"],
        "bench": ["-m", "benchmarks"],
        "run": [],
    }
    if task == "examples":
        run(environment(".venv-examples", "onnx,openvino") / "python", "examples/run.py", *args)
    elif task == "lint":
        scripts = environment(".venv", "test,lint")
        run(scripts / "ruff", "check")
        run(scripts / "ruff", "format", "--check")
        run(scripts / "mypy")
        run(scripts / "lint-imports")
    elif task in in_tests_python:
        run(environment(".venv", "test,lint") / "python", *in_tests_python[task], *args)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
