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


def json(result: Result) -> str:
    from json import dumps

    from tensorwright.report.plain import plain

    values = _layout(result).data(result)
    try:
        return dumps(values, allow_nan=False, default=plain)
    except (ValueError, TypeError):  # a NaN or an odd key; most results have neither, and are spared the slow walk
        return dumps(plain(values), allow_nan=False)


def data(result: Result) -> Any:
    from tensorwright.report.plain import plain

    return plain(_layout(result).data(result))
