"""Tensors have no names in Lua, so each is named by the keys that lead to it: `model.modules.3.weight`."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tensorwright.core import limits
from tensorwright.core.source import Source
from tensorwright.core.tensor import Role, Tensor, stored
from tensorwright.formats.torch7.objects import Storage, Table, View
from tensorwright.formats.torch7.roles import role_of

_FIRST = ("weight", "weights", "bias", "biases", "running_mean", "running_var", "running_std")
_LISTS = ("modules", "forwardnodes")  # an old gModule has only the second
_RANKS = {key: rank for rank, key in enumerate(_FIRST + _LISTS)}


@dataclass(slots=True, eq=False)
class Place:
    """Where a table or a tensor is found."""

    value: Any
    key: str = ""
    parent: "Place | None" = None
    role: Role | None = None
    length: int = 0  # of its name
    children: list["Place"] = field(default_factory=list)

    @property
    def name(self) -> str:
        keys, place = [], self
        while place.parent:
            keys.append(place.key)
            place = place.parent
        return ".".join(reversed(keys))


def join(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def entries(table: Table) -> list[tuple[str, Any]]:
    """A table's entries under printable keys, in a fixed order. The file has them in the order of Lua's hashes."""
    if table.kind == "function":
        # Later versions of Torch7 write each upvalue as {name, id, value}.
        upvalues = [(k, v.fields if isinstance(v, Table) else {}, v) for k, v in enumerate(table.sequence(), 1)]
        return [(n, f.get("value")) if isinstance(n := f.get("name"), str) else (str(k), v) for k, f, v in upvalues]
    numbers = sorted(key for key in table.fields if isinstance(key, (int, float)))
    words = sorted((_RANKS.get(key, len(_RANKS)), key) for key in table.fields if isinstance(key, str))
    found = [(str(key), table.fields[key]) for key in numbers] + [(key, table.fields[key]) for _, key in words]
    others = [key for key in table.fields if not isinstance(key, (str, int, float))]
    for k, key in enumerate(others, 1):
        if isinstance(key, tuple):
            found.append((str(key[0]).lower(), table.fields[key]))
        else:
            found += [(f"key{k}", key), (f"value{k}", table.fields[key])]
    return found


def is_size(value: object) -> bool:
    """Whether a value is a list of sizes, such as nn.View keeps, and so a setting."""
    return isinstance(value, Storage) and value.element.name == "int64" and value.count <= limits.RANK


def places(root: object, objects: Iterable[object]) -> Iterator[Place]:
    """Every table once, by its shortest path, and every tensor in those tables; in the model's order.

    A module that a container lists is named through that container, even if some other path is shorter.
    """
    tables = [table for table in objects if isinstance(table, Table) and table.kind]
    lists = {table.table(key) for key in _LISTS for table in tables if key in table.fields}
    contained = {module for table in lists for module in table.fields.values() if isinstance(module, Table)}
    top = Place(root)
    queue: deque[Place] = deque([top] if isinstance(root, Table) else [])
    postponed: deque[Place] = deque()
    seen: set[int] = set()  # of fields, which instances can share
    while queue or postponed:
        place = (queue or postponed).popleft()
        table = place.value
        if id(table.fields) in seen:
            place.value = None
            continue
        seen.add(id(table.fields))
        for key, value in entries(table):
            if isinstance(value, Table | View | Storage) and not (is_size(value) and table.is_module):
                child = Place(value, key, place, role_of(table, key, place.role), place.length + len(key) + 1)
                place.children.append(child)
                if isinstance(value, Table):
                    (postponed if value in contained and table not in lists else queue).append(child)
    pending = [top]
    while pending:
        place = pending.pop()
        yield place
        pending += reversed(place.children)


def tensor_at(name: str, value: View | Storage, source: Source, role: Role) -> Tensor:
    if isinstance(value, Storage):
        return stored(name, (value.count,), value.element, value.source, value.offset, role=role)
    if value.storage is None:
        return stored(name, (0,), value.element, source, role=role)
    offset = value.storage.offset + value.start * value.element.itemsize
    return stored(name, value.shape, value.element, value.storage.source, offset, strides=value.strides, role=role)
