"""Choosing tensors by name, the same way in every command."""

import re
from collections.abc import Collection, Sequence
from fnmatch import translate

from tensorwright.core.errors import RequestError

_DIGITS = re.compile(r"([0-9]+)")


def select(names: Collection[str], patterns: Sequence[str], where: object) -> list[str]:
    """The names that any pattern picks, in their own order. A pattern that picks nothing is an error.

    A pattern is a whole name, a glob, or whole parts of a name: `dense_1` picks `dense_1/bias`, not `dense_10/bias`.
    """
    chosen: set[str] = set()
    for pattern in patterns:
        found = [pattern] if pattern in names else _matching(names, pattern)
        if not found:
            raise RequestError(f"no tensor in {where} matches {pattern!r}{suggestion(pattern, names)}")
        chosen.update(found)
    return [name for name in names if name in chosen]


def _matching(names: Collection[str], pattern: str) -> list[str]:
    glob = re.compile(translate(pattern))
    parts = re.compile(rf"(^|[./]){re.escape(pattern.removesuffix(':0').strip('./'))}($|[./])")
    return [name for name in names if glob.match(name) or parts.search(name)]


def natural_order(name: str) -> str:
    """A sort key in which numbers count by value, and `dense/kernel` comes before `dense_1/kernel`."""
    parts = _DIGITS.split(name.replace("/", "\0"))
    for k in range(1, len(parts), 2):
        parts[k] = parts[k].zfill(12)
    return "".join(parts)


def suggestion(wanted: str, names: Collection[str]) -> str:
    """The end of an error message: the nearest names, if any is near."""
    from difflib import get_close_matches

    near = [name for name in names if wanted.lower() in name.lower()][:3] or get_close_matches(wanted, names, 3, 0.5)
    return f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
