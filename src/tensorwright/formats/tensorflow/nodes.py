"""A NodeDef, and its attributes as plain values."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

from tensorwright.core.graph import finite
from tensorwright.core.tensor import Tensor
from tensorwright.formats.tensorflow import tensors
from tensorwright.storage import wire
from tensorwright.storage.records import Payload, Record, content

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
_LIST, _TENSOR, _PLACEHOLDER, _FUNCTION = 1, 8, 9, 10  # AttrValue; inside a list, functions are field 9


class Attribute(NamedTuple):
    key: str
    value: Any
    functions: tuple[str, ...]  # those that it names


@dataclass(slots=True)
class NodeDef:
    name: str
    op: str
    inputs: tuple[str, ...]
    controls: tuple[str, ...]  # the nodes that must run before it
    encoded: list[Payload]  # its attributes, which are most of a graph's bytes and are decoded only when asked for

    @classmethod
    def parse(cls, payload: Payload) -> Self:
        message = Record.parse(payload)
        sources = message.texts(3)
        inputs = tuple(value_name(source) for source in sources if source[:1] != "^")
        controls = tuple(source[1:] for source in sources if source[:1] == "^")
        return cls(message.text(1), message.text(2), inputs, controls, message.get(5, []))

    def attributes(self) -> list[Attribute]:
        """In the order of their keys. They are a map, which each run of TensorFlow writes in another order."""
        found = (_cached(entry) if isinstance(entry, bytes) else _attribute(entry) for entry in self.encoded)
        return sorted(found, key=lambda attribute: attribute.key)

    def functions(self) -> list[str]:
        return [name for attribute in self.attributes() for name in attribute.functions]

    def constant(self, file: str, name: str) -> Tensor | None:
        """A Const's tensor, unless its values were stripped or its type has no array form."""
        value = next((entry.child(2) for entry in map(Record.parse, self.encoded) if entry.data(1) == b"value"), None)
        if value is None or _TENSOR not in value:
            return None
        proto = value.child(_TENSOR)
        if tensors.type_name(proto.integer(1)) in ("variant", "resource"):
            return None
        tensor = tensors.from_proto(file, name, proto, proto.integer(1), tensors.known_shape(file, name, proto.data(2)))
        tensor.role = "constant"
        return tensor


def value_name(reference: str) -> str:
    """A node's first output goes by the node's name. Inside functions, outputs are `node:argument:index`."""
    return reference[:-2] if reference.endswith(":0") and reference.count(":") == 1 else reference


def producer(value: str) -> str:
    return value.partition(":")[0]


def _shape(payload: Payload) -> list[Any] | None:
    shape = tensors.shape_of(content(payload))
    return None if shape is None else list(shape)


def _tensor(payload: Payload) -> Any:
    proto = Record.parse(payload)
    value = tensors.plain_value(proto)
    return {"shape": _shape(proto.data(2))} if value is None else value


def _floats(payload: Payload) -> list[float | str]:
    return [finite(value) for (value,) in struct.iter_unpack("<f", content(payload))]


def _text(payload: Payload) -> list[str]:
    return [content(payload).decode(errors="replace")]


def _integers(item: int | Payload) -> list[int]:
    return wire.integers(item if isinstance(item, int) else content(item))


# Each gives the values in one occurrence of a field, of which a packed list has many.
_DECODERS: dict[int, Callable[[Any], list[Any]]] = {
    2: _text,
    3: _integers,
    4: _floats,
    5: lambda item: [bool(value) for value in _integers(item)],
    6: lambda item: [tensors.type_name(code) for code in _integers(item)],
    7: lambda item: [_shape(item)],
    _TENSOR: lambda item: [_tensor(item)],
}


def _attribute(payload: Payload) -> Attribute:
    entry = Record.parse(payload)
    key, value = entry.text(1), entry.child(2)
    if _PLACEHOLDER in value:
        return Attribute(key, f"${value.text(_PLACEHOLDER)}", ())
    is_list = _LIST in value
    holder = value.child(_LIST) if is_list else value
    functions = tuple(call.text(1) for call in holder.children(9 if is_list else _FUNCTION))
    values = [v for number, decode in _DECODERS.items() for item in holder.get(number, ()) for v in decode(item)]
    values += functions
    return Attribute(key, values if is_list else next(iter(values), None), functions)


_cached = lru_cache(maxsize=4096)(_attribute)  # most are `T: float32` over again
