"""The values of --values, with as many digits as tell each from its neighbours."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from tensorwright.core.elements import Array
from tensorwright.inspection.excerpts import FEW, Corners, corners_of
from tensorwright.inspection.summary import Entry
from tensorwright.report import words
from tensorwright.report.page import Page
from tensorwright.report.show.tree import type_of

_WIDTH = 78
_LONGEST_STRING = 200


def add_values(page: Page, entry: Entry, everything: bool) -> None:
    values = entry.values
    assert values is not None
    page.gap()
    page.say(f"{entry.name}: {words.shape(entry.shape)} {type_of(entry)}", "strong")
    if entry.scale is not None:
        page.say(f"These are quantized codes: value = (code - zero point) × {entry.scale or 'scale'}.", "warn", 2)
    if not isinstance(values, Corners) and values.size > FEW and not everything:
        values = corners_of(values)
    if isinstance(values, Corners):
        page.code(*_summarised(values).splitlines())
    else:
        page.code(*_text(values, threshold=sys.maxsize).splitlines())


def _summarised(corners: Corners) -> str:
    """NumPy prints "..." for the middle of a long axis, so each axis that was cut is given a middle."""
    values, edge = corners.values, (max(corners.values.shape) + 1) // 2
    for axis, indices in enumerate(corners.indices):
        if indices[-1] >= len(indices):
            values = values.take([*range(edge + 1), *range(edge, 2 * edge)], axis)
    return _text(values, threshold=0, edgeitems=edge)


def _text(values: Array, **options: Any) -> str:
    return np.array2string(values, _WIDTH, floatmode="unique", formatter={"object": _string}, **options)


def _string(value: Any) -> str:
    more = f" and {len(value) - _LONGEST_STRING:,} more" if len(value) > _LONGEST_STRING else ""
    return repr(value[:_LONGEST_STRING]) + more


def data(values: Array | Corners) -> dict[str, Any]:
    return {"values": None, "corners": values._asdict()} if isinstance(values, Corners) else {"values": values}
