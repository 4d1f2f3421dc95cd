"""Text, JSON and HTML: three renderings of one result.

Each command has a module here with `page(result) -> Page`, for people, and `data(result) -> dict`, for programs.
"""

from importlib import import_module
from types import ModuleType
from typing import Any

from tensorwright.core.result import Result


def _layout(result: Result) -> ModuleType:
    return import_module(f"tensorwright.report.{result.command}")


def text(result: Result, width: int = 80, colour: bool = False) -> str:
    from tensorwright.report.terminal import render

    return render(_layout(result).page(result), width, colour)


def html(result: Result) -> str:
    from tensorwright.report.notebook import render

    return render(_layout(result).page(result))


def data(result: Result) -> Any:
    from tensorwright.report.plain import plain

    return plain(_layout(result).data(result))
