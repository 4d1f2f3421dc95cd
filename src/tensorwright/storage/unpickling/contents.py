"""Finding the tensors in a pickled object, and naming each by the keys above it: `state_dict.fc.weight`."""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tensorwright.core import limits
from tensorwright.core.errors import FormatError
from tensorwright.core.roles import role_by_name
from tensorwright.core.tensor import Role, Tensor
from tensorwright.storage.settings import MOST_ENTRIES, settings
from tensorwright.storage.unpickling import ndarrays
from tensorwright.storage.unpickling.records import Blob, Record, Storage, attributes
from tensorwright.storage.unpickling.structure import Member, is_module, members, module_members, plain, role_of_key
from tensorwright.storage.unpickling.tensors import Rebuilder, unwrapped

# A shared module appears under each of its names, as in a state dict, and sharing at every level would double the
# names at each. Visiting everything once takes at most a step for each byte of the pickle; repeats get this many more.
_SPARE_STEPS = 200_000
_TOO_LONG = limits.NAME_LENGTH + 1
_NOT_PLAIN = ("._rebuild_wrapper_subclass", "._rebuild_nested_tensor", "._rebuild_njt")


class Module(NamedTuple):
    """A pickled `nn.Module`."""

    kind: str  # "torch.nn.modules.conv.Conv2d"
    attributes: dict[str, Any]  # the plain ones, as JSON values: stride, eps


@dataclass(slots=True)
class _Visit:
    value: object
    prefix: str
    role: Role | None
    pending: Iterator[Member]
    found_before: int


class Contents:
    """The tensors and modules of the objects added to it, which may come from several pickles of one file."""

    def __init__(self, file: str, size: int) -> None:
        """`size` is that of the pickles, in bytes."""
        self.tensors: list[Tensor] = []
        self.modules: dict[str, Module] = {}  # by path
        self.metadata: dict[str, Any] = {}
        self.rebuilder = Rebuilder(file)
        self._file = file
        self._built: dict[object, Tensor] = {}
        self._visited: dict[int, tuple[object, bool]] = {}  # id -> the object, and whether to go through it again
        self._room = size + _SPARE_STEPS
        self._postponed: deque[tuple[str, list[Member], Role]] = deque()
        self._listed: set[Hashable] | None = None  # set while going through what was postponed
        self._notes: dict[str, str] = {}  # one of each kind

    def add(self, root: object, name: str = "", role: Role | None = None) -> None:
        self.metadata.update(settings({name: root} if name else root, plain))
        self._walk("", [(name, root, role)], None)
        if self._postponed:
            # A module's other attributes and a whole optimizer mostly hold the parameters again.
            self._listed = {_identity(tensor) for tensor in self.tensors}
            while self._postponed:
                self._walk(*self._postponed.popleft())
            self._listed = None

    @property
    def notes(self) -> list[str]:
        return list(self._notes.values())

    def _walk(self, prefix: str, found: list[Member], role: Role | None) -> None:
        stack = [_Visit(None, prefix, role, iter(found), 0)]
        while stack:
            visit = stack[-1]
            for key, value, own in visit.pending:
                if isinstance(value, Record | dict | list | tuple | Storage | Tensor | Blob):
                    # A name past the limit is refused only if a tensor would get it.
                    key = key[:_TOO_LONG]
                    name = f"{visit.prefix}.{key}"[:_TOO_LONG] if visit.prefix and key else visit.prefix or key
                    if inner := self._enter(name, value, own or visit.role or role_of_key(visit.value, key, value)):
                        stack.append(inner)
                        break
            else:
                self._visited[id(visit.value)] = visit.value, len(self.tensors) > stack.pop().found_before

    def _enter(self, name: str, value: Any, role: Role | None) -> _Visit | None:
        """List a tensor, or begin a visit to what may hold some."""
        inner, states = unwrapped(value) if isinstance(value, Record) else (value, [])
        if self._list(name, value, inner, role):
            found: list[Member] = [("", state, None) for state in states]
            if mask := ndarrays.mask(inner):
                self._note("mask", name, "is a masked array; all its values are read, and its mask is listed apart")
                found.append(("mask", mask, "buffer"))
        elif isinstance(inner, Record) and _is_in_parts(inner):
            self._note(inner.kind, name, "is a tensor that only its own class can put together; its parts are listed")
            found = [("", part, None) for part in (inner.args, *states)]
        elif inner is not value:
            found = [("", part, None) for part in (inner, *states)]
        else:
            return self._open(name, value, role)
        if not found or id(value) in self._visited:
            return None
        return self._visit(name, value, role, found)

    def _note(self, kind: str, name: str, remark: str) -> None:
        self._notes.setdefault(kind, f"{name[:200] or 'tensor'!r} {remark}")

    def _open(self, name: str, value: Any, role: Role | None) -> _Visit | None:
        if ndarrays.long_bytes(value):
            self._note("bytes", name, "is a long string of bytes, which may hold weights; such were passed over")
        if isinstance(value, Blob):
            return None
        earlier = self._visited.get(id(value))
        if earlier and (not earlier[1] or self._listed is not None):
            return None
        if isinstance(value, Record) and is_module(value):
            found, others = module_members(value)
            self._postpone(name, others, "work")
            fields = {key: item for key, item in attributes(value).items() if type(key) is str and key[:1] != "_"}
            self.modules[name] = Module(value.kind, settings(fields, _plain_attribute, MOST_ENTRIES))
            return self._visit(name, value, None, found)
        if isinstance(value, Record) and "param_groups" in attributes(value):
            self._postpone(name, members(value), "optimizer")
            return self._visit(name, value, role, [])
        if earlier and isinstance(value, Record) and value.entries is None:
            return None  # other objects refer to each other freely, and one name is enough
        return self._visit(name, value, role, members(value))

    def _visit(self, name: str, value: object, role: Role | None, found: list[Member]) -> _Visit:
        self._spend(len(found))
        self._visited[id(value)] = value, False  # which also ends a cycle
        return _Visit(value, name, role, iter(found), len(self.tensors))

    def _postpone(self, name: str, found: list[Member], role: Role) -> None:
        self._spend(len(found))
        self._postponed.append((name, found, role))

    def _spend(self, steps: int) -> None:
        self._room -= steps
        if self._room < 0:
            raise FormatError(f"{self._file} repeats its objects far more often than any real model, past our limit")

    def _list(self, name: str, value: Any, inner: Any, role: Role | None) -> bool:
        if isinstance(value, dict | list | tuple | Blob):
            return False
        name = name or "tensor"
        if isinstance(inner, Tensor) or value in self._built:
            tensor = replace(inner if isinstance(inner, Tensor) else self._built[value], name=name)
        elif rebuilt := self.rebuilder.tensor(name, inner):
            tensor = self._built[value] = rebuilt
        else:
            return False
        limits.check_name(self._file, len(name))
        if self._listed is not None:
            if _identity(tensor) in self._listed:
                return True
            self._listed.add(_identity(tensor))
        tensor.role = role or role_by_name(name)
        self.tensors.append(tensor)
        return True


def _is_in_parts(record: Record) -> bool:
    """A plug-in device's tensors are rebuilt from a storage by a function of its own."""
    return record.kind.endswith(_NOT_PLAIN) or (bool(record.args) and isinstance(record.args[0], Storage))


def _identity(tensor: Tensor) -> Hashable:
    return tensor.values.place, tensor.shape


def _plain_attribute(value: object) -> object:
    return None if isinstance(value, Record) else value if isinstance(value, list | tuple) else plain(value)
