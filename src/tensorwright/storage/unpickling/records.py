"""What a pickle is read into. Records compare, hash and print by identity, so none of that follows their contents."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorwright.core.source import Source

_WRAPPERS = ("torch.Size", "builtins.set", "builtins.frozenset", "builtins.tuple", "builtins.list")


@dataclass(slots=True, eq=False)
class Global:
    """A class, function or constant that the pickle would import."""

    name: str


@dataclass(slots=True, eq=False, repr=False)
class Record:
    """An object that the pickle would make by calling `kind`, and whatever it would then put into it."""

    kind: str
    args: tuple[Any, ...] = ()
    state: Any = None
    items: list[Any] | None = None
    entries: dict[Any, Any] | None = None


@dataclass(slots=True, eq=False, repr=False)
class Key:
    """A dict's key that is not text. Hashing a nested tuple can overflow the C stack or never end."""

    value: Any


@dataclass(slots=True, eq=False, repr=False)
class Blob:
    """A long run of bytes or of UTF-8, left in the file."""

    source: Source
    is_text: bool


@dataclass(slots=True, eq=False, repr=False)
class Storage:
    """A PyTorch storage. Its bytes are looked up later, since in a legacy file they follow the pickle."""

    dtype: str  # PyTorch's name for it
    key: str
    locate: Callable[[str], Source]
    big_endian: bool = False
    start: int = 0  # in elements; old files have storages that are part of another


def attributes(record: object) -> Mapping[Any, Any]:
    """An object's `__dict__` and slots."""
    if not isinstance(record, Record):
        return {}
    if record.kind == "torch._dynamo.eval_frame.OptimizedModule" and record.args:  # from torch.compile
        return {"_parameters": {}, "_modules": {"_orig_mod": record.args[0]}}
    # A module traced by torch.fx is rebuilt by a call, which takes its attributes first.
    state = record.args[0] if record.kind == "torch.fx.graph_module.reduce_graph_module" else record.state
    if isinstance(state, tuple) and len(state) == 2 and all(part is None or type(part) is dict for part in state):
        return ChainMap(state[1] or {}, state[0] or {})
    return mapping(state)


def mapping(value: object) -> dict[Any, Any]:
    """The entries of a dict or of one of its subclasses; none for anything else."""
    if isinstance(value, Record):
        value = value.entries or (value.args[0] if len(value.args) == 1 else None)
    return value if isinstance(value, dict) else {}


def sequence(value: object) -> Sequence[Any] | None:
    """The items of a list, a tuple or one of their kin."""
    if isinstance(value, Record) and value.kind in _WRAPPERS and len(value.args) == 1:
        value = value.args[0]
    return value if isinstance(value, list | tuple) else None


def integers(value: object) -> tuple[int, ...]:
    """A shape or strides, checked before anything computes with them or prints them."""
    items = value if type(value) is tuple else sequence(value)
    if items is None or len(items) > 64 or not all(type(item) is int for item in items):
        raise ValueError("a shape is not a short list of whole numbers")
    return tuple(items)


def text(value: object) -> str:
    """A string, or the name of a global."""
    if isinstance(value, Global):
        return value.name
    if not isinstance(value, str):
        raise ValueError(f"a {type(value).__name__} stands where a name belongs")
    return value
