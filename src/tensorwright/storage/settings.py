"""The plain values in a saved object graph: an epoch, a learning rate, a table of options."""

from collections.abc import Callable
from typing import Any

MOST_DEPTH = 6
MOST_ENTRIES = 256  # a longer list or table is data, such as a loss history or a vocabulary
MOST_VALUES = 20_000
MOST_CHARACTERS = 1000


def settings(root: object, unwrap: Callable[[Any], object], room: int = MOST_VALUES) -> dict[str, Any]:
    """What is small and plain under `root`, as JSON values, in bounded time however objects are shared.

    `unwrap` turns one of the file's objects into a list, a dict with text keys or a scalar; anything else is left out.
    It is asked once about each object. `room` is how many nested values to look at.
    """
    contents: dict[int, tuple[object, object]] = {}  # holds each object, so that its id is not used again

    def plain(value: object, above: tuple[int, ...]) -> Any:
        nonlocal room
        if len(above) > MOST_DEPTH or id(value) in above:
            return None
        if id(value) not in contents:
            contents[id(value)] = value, unwrap(value)
        content, above = contents[id(value)][1], (*above, id(value))
        room -= len(above) > 2  # the root's own entries cost only their place in the file
        most = min(room, MOST_ENTRIES)
        if isinstance(content, dict) and (value is root or len(content) <= most):
            found = {key[:MOST_CHARACTERS]: plain(item, above) for key, item in content.items() if type(key) is str}
            return {key: item for key, item in found.items() if item is not None} or None
        if isinstance(content, list | tuple) and len(content) <= most:
            items = [plain(item, above) for item in content]
            return items if any(item is not None for item in items) else None
        if isinstance(content, str):
            return content if len(content) <= MOST_CHARACTERS else content[:MOST_CHARACTERS] + "…"
        return content if isinstance(content, int | float) else None

    found = plain(root, ())
    return found if isinstance(found, dict) else {}
