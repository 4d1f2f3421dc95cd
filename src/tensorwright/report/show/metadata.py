"""Metadata: a line for each of the first few keys, or all of it."""

import json
from collections.abc import Iterator
from typing import Any

from tensorwright.report import words
from tensorwright.report.page import Cell, Page, Styled
from tensorwright.report.plain import plain

_ROWS = 12
_WIDTH = 80


def add_metadata(page: Page, metadata: dict[str, Any], everything: bool) -> None:
    page.gap()
    page.say("Metadata", "strong")
    if everything:
        for key, value in plain(metadata).items():
            page.say(f"{key}: {_text(value)}", indent=2)
        return
    items = list(_flattened(metadata))
    keys = [words.shortened(f"  {key}", _WIDTH // 2) for key, _ in items[:_ROWS]]
    room = _WIDTH - 2 - max(map(len, keys))
    texts = [_brief(value, room) for _, value in items[:_ROWS]]
    rows: list[list[Cell]] = [[key, text] for key, text in zip(keys, texts, strict=True)]
    if len(items) > _ROWS or any("…" in text for text in texts):
        more = f"{len(items) - _ROWS:,} more; " if len(items) > _ROWS else ""
        rows.append([Styled(f"  … {more}--all shows all of it", "dim")])
    page.table([], rows, "<<")


def _flattened(metadata: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Plain keys, such as the epoch, before the keys of a configuration."""
    nested = {key: value for key, value in metadata.items() if isinstance(value, dict) and value}
    yield from ((key, value) for key, value in metadata.items() if key not in nested)
    for key, inner in nested.items():
        yield from ((f"{key}.{name}", value) for name, value in inner.items())


def _brief(value: Any, room: int) -> str:
    if isinstance(value, list | tuple) and len(value) > 8:
        return words.shortened(f"{len(value):,} items: {_text(plain(value[:8]))[:-1]}, …]", room)
    return words.shortened(_text(plain(value)), room)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
