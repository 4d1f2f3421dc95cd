"""The stream of tagged objects, read with an explicit stack: nngraph's nodes nest as deep as the graph is long."""

from typing import Any

from tensorwright.core import limits
from tensorwright.core.elements import ELEMENTS, Element
from tensorwright.core.values import extent
from tensorwright.formats.torch7.encodings import Binary
from tensorwright.formats.torch7.objects import Storage, Table, View

NIL, NUMBER, STRING, TABLE, INSTANCE, BOOLEAN, OLD_FUNCTION, FUNCTION, NAMED_FUNCTION = range(9)

_TYPES = {"Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32", "Long": "int64"}
_TYPES |= {"Half": "float16", "Float": "float32", "Double": "float64"}
_PREFIXES = {**_TYPES, **{f"Cuda{name}": element for name, element in _TYPES.items()}}
_PREFIXES |= {"Cuda": "float32", "Cl": "float32"}
_TENSORS = {f"torch.{prefix}Tensor": ELEMENTS[element] for prefix, element in _PREFIXES.items()}
_STORAGES = {f"torch.{prefix}Storage": ELEMENTS[element] for prefix, element in _PREFIXES.items()}


class Parser:
    def __init__(self, data: Binary) -> None:
        self.data = data
        self.objects: dict[int, Any] = {}
        self.last_class = ""  # the suspect, if the stream stops making sense

    def read(self) -> Any:
        """The file's one object."""
        stack: list[tuple[Any, int, list[Any]]] = []
        owner, needed = None, 1
        parts: list[Any] = []
        while True:
            value, count = self._begin()
            parts.append(value)
            if count:
                stack.append((owner, needed, parts))
                owner, needed, parts = value, count, []
            while len(parts) == needed:
                if not stack:
                    return parts[0]
                self._finish(owner, parts)
                owner, needed, parts = stack.pop()

    def _begin(self) -> tuple[Any, int]:
        """The next object, and how many of the objects after it are its parts."""
        data = self.data
        tag = data.integer()
        if tag == STRING:
            return data.string(), 0
        if tag == NUMBER:
            number = data.double()
            return int(number) if number.is_integer() and abs(number) <= 1 << 53 else number, 0
        if tag in (TABLE, INSTANCE, FUNCTION, NAMED_FUNCTION):
            index = data.integer()
            if index in self.objects:
                return self.objects[index], 0
            # Registered before its parts are read, since it may be one of them.
            value, count = self._new(tag)
            self.objects[index] = value
            if count < 0:
                raise ValueError(f"a table claims {count} entries")
            return value, count
        if tag == BOOLEAN:
            return data.integer() == 1, 0
        if tag == OLD_FUNCTION:
            return self._new(tag)
        if tag == NIL:
            return None, 0
        raise ValueError(f"{tag} is no kind of object")

    def _new(self, tag: int) -> tuple[Any, int]:
        data = self.data
        if tag == TABLE:
            return Table(), 2 * data.integer()
        kind = data.string()
        if tag != INSTANCE:
            return Table("function"), 1  # the string was its bytecode
        version, kind = (kind, data.string()) if kind.startswith("V ") else ("V 0", kind)  # the oldest files have none
        if kind in _TENSORS:
            return self._view(_TENSORS[kind]), 1
        if kind in _STORAGES:
            return data.storage(_STORAGES[kind], data.longs(1)[0]), 0
        self.last_class = kind
        if kind in ("tds.Vec", "tds.Hash"):
            return Table(kind), data.longs(1)[0] * (1 if kind == "tds.Vec" else 2)
        devices_first = kind == "nn.GPU" or (kind == "nn.DataParallelTable" and version not in ("V 0", "V 1"))
        return Table(kind), 2 if devices_first else 1

    def _view(self, element: Element) -> View:
        rank = self.data.integer()
        if not 0 <= rank <= limits.RANK:
            raise ValueError(f"a tensor claims {rank} axes")
        return View(element, self.data.longs(rank), self.data.longs(rank), self.data.longs(1)[0] - 1)

    def _finish(self, owner: Any, parts: list[Any]) -> None:
        if isinstance(owner, View):
            _attach(owner, parts[0])
        elif owner.kind in ("", "tds.Hash"):
            # Python would take the key `true` for 1.
            keys = [(key,) if isinstance(key, bool) else key for key in parts[::2]]
            owner.fields.update(zip(keys, parts[1::2], strict=True))
            if None in owner.fields:
                raise ValueError("a table has nil for a key")
        elif owner.kind == "tds.Vec":
            owner.fields.update(enumerate(parts, 1))
        elif isinstance(parts[-1], Table):
            owner.fields = parts[-1].fields
        else:
            self.last_class = owner.kind
            raise ValueError("an object's fields are not a table")


def _attach(view: View, storage: object) -> None:
    if not view.shape:
        return
    if not isinstance(storage, Storage) or storage.element != view.element:
        raise ValueError("a tensor has no storage of its own type")
    if view.start < 0 or view.start + extent(view.shape, view.strides) > storage.count:
        raise ValueError(f"a tensor of shape {view.shape} reaches outside its storage of {storage.count:,} elements")
    view.storage = storage
