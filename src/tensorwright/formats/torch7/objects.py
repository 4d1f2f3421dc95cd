"""The Lua values of a .t7 file, as inert records. Each is hashed by identity, since tables serve as keys."""

from dataclasses import dataclass, field
from typing import Any

from tensorwright.core.elements import Element
from tensorwright.core.source import Source


@dataclass(slots=True, eq=False, repr=False)
class Table:
    """A table, the fields of an instance of the class `kind`, or the upvalues of a "function"."""

    kind: str = ""
    fields: dict[Any, Any] = field(default_factory=dict)

    def table(self, key: object) -> "Table":
        """The table under a key, or an empty one."""
        value = self.fields.get(key)
        return value if isinstance(value, Table) else Table()

    def sequence(self) -> list[Any]:
        """The values at 1, 2, 3 and so on, up to the first gap."""
        values: list[Any] = []
        while len(values) + 1 in self.fields:
            values.append(self.fields[len(values) + 1])
        return values

    def tables(self, key: object) -> list["Table"]:
        """The tables listed under a key."""
        return [value for value in self.table(key).sequence() if isinstance(value, Table)]

    @property
    def is_module(self) -> bool:
        """Whether this is an nn module. Its base class is not in the file, but the fields that it sets are."""
        if not self.kind or self.kind.startswith("nn.DataParallelTable."):  # its dispatcher
            return False
        return self.kind.startswith(("nn.", "cudnn.")) or not self.fields.keys().isdisjoint(("gradInput", "modules"))


@dataclass(slots=True, eq=False, repr=False)
class Storage:
    element: Element
    count: int
    source: Source
    offset: int  # in bytes


@dataclass(slots=True, eq=False, repr=False)
class View:
    """A tensor. Without axes it is empty, not a scalar."""

    element: Element
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int  # in elements, from 0
    storage: Storage | None = None
