"""A runtime lives in a child process: it may belong to another Python, it may crash, and it must not call home."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from textwrap import shorten
from typing import Any, Literal, Self, TypeAlias, TypeVar

from tensorwright.core.elements import Array
from tensorwright.core.errors import MissingExtraError, RequestError, TensorwrightError
from tensorwright.runtimes import worker

Arrays: TypeAlias = dict[str, Array]
RuntimeName: TypeAlias = Literal["onnxruntime", "openvino", "reference"]
T = TypeVar("T")
_MOST_REFUSALS = 24
_EXTRAS = {"onnxruntime": "onnx", "openvino": "openvino", "reference": "onnx"}


class RunError(TensorwrightError):
    """A runtime refused a model, or died on it."""


class Runtime:
    """Holds one compiled model at a time. It starts loading at once, so that two runtimes load side by side."""

    def __init__(self, name: RuntimeName, python: str | os.PathLike[str] | None = None) -> None:
        if name not in _EXTRAS:
            raise RequestError(f"there is no runtime {name!r}; choose from {', '.join(_EXTRAS)}")
        self.name, self.python = name, None if python is None else Path(python)
        self.version = ""  # known once it has answered
        self.compilations = 0
        self._model = ""
        self._start()

    def compile(
        self,
        path: Path,
        feeds: Arrays,
        outputs: Sequence[str],
        *,
        f32: bool = True,
        expose: Mapping[str, tuple[str, int]] | None = None,
    ) -> str:
        """Load a model for inputs like `feeds`, and return the type that it will compute in.

        `outputs` names the model's outputs in order. `expose` is for OpenVINO IR:
        further values to return, each with the layer and the output number that it comes from.
        """
        if self._process.returncode is not None:
            self.close()
            self._start()
        self._model = str(path)
        self._greet()
        self.compilations += 1
        request = {
            "path": str(path),
            "shapes": {name: array.shape for name, array in feeds.items()},
            "outputs": outputs,
            "expose": expose or {},
            "f32": f32,
        }
        return str(self._ask("load", request, {})[0]["precision"])

    def run(self, feeds: Arrays) -> Arrays:
        return self._ask("run", {}, feeds)[1]

    def is_same(self, other: Self) -> bool:
        return (self.name, self.python) == (other.name, other.python)

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.communicate()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __str__(self) -> str:
        return f"{'onnx.reference' if self.name == 'reference' else self.name} {self.version}".strip()

    def _start(self) -> None:
        command, environment = [sys.executable, worker.__file__, self.name], dict(os.environ)
        if self.python:
            command[:1] = str(self.python), "-E"  # our PYTHONPATH is not for another Python
            libraries = self.python.absolute().parent.parent / "lib"
            if any(libraries.glob("libinference_engine*")):  # OpenVINO 2021 does not find its own
                paths = [str(libraries), os.environ.get("LD_LIBRARY_PATH")]
                environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
        self._log, self._greeted = TemporaryFile(), False  # noqa: SIM115 - closed with the process
        try:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._log, env=environment)
        except OSError as error:
            self._log.close()
            raise RequestError(f"cannot start {command[0]}: {error.strerror}; name a Python interpreter") from error

    def _greet(self) -> None:
        if self._greeted:
            return
        assert self._process.stdout
        try:
            greeting, _ = worker.receive(self._process.stdout)
        except (EOFError, ValueError):
            raise RequestError(f"{self.python or sys.executable} could not start {self}: {self._ending()}") from None
        if "error" in greeting:
            remedy = "install it there" if self.python else f'pip install "tensorwright[{_EXTRAS[self.name]}]"'
            where = f" in {self.python}" if self.python else ""
            raise MissingExtraError(
                f"this needs {self}, which cannot be imported{where} ({greeting['error']}): {remedy}"
            )
        self.version, self._greeted = greeting["version"], True

    def _ask(self, verb: str, request: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
        assert self._process.stdin and self._process.stdout
        try:
            worker.send(self._process.stdin, request, arrays)
            reply, results = worker.receive(self._process.stdout)
        except (EOFError, BrokenPipeError):
            raise RunError(f"{self} crashed when asked to {verb} {self._model}: {self._ending()}") from None
        if "error" in reply:
            raise RunError(f"{self} cannot {verb} {self._model}: {_one_line(reply['error'])}")
        return reply, results

    def _ending(self) -> str:
        """How the child ended, and its last words."""
        try:
            status = self._process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            return "it did not answer as a Python interpreter would"
        self._log.seek(0)
        last = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        how = f"killed by a signal ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"
        return "; ".join([how, *map(_one_line, last)])


def in_batches(items: Sequence[T], run: Callable[[Sequence[T]], object]) -> RunError | None:
    """Run all the items at once, or else by halves, so that one that a runtime refuses costs only itself.

    Returns the error if no batch ran.
    """
    waiting, errors, has_run = [items], list[RunError](), False
    while waiting and len(errors) < _MOST_REFUSALS:
        batch = waiting.pop(0)
        try:
            run(batch)
            has_run = True
        except RunError as error:
            errors.append(error)
            waiting += [batch[: len(batch) // 2], batch[len(batch) // 2 :]] if len(batch) > 1 else []
    return None if has_run else errors[0]


def _one_line(message: str) -> str:
    lines = [line for line in message.splitlines() if not line.startswith("Exception from src/")]  # OpenVINO's stack
    return shorten(" ".join(lines), 400, placeholder=" ...")
