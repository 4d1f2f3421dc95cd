"""PyTorch's storages: their types, their persistent ids, and the legacy layout in which they follow the pickle."""

import re
from collections.abc import Callable
from typing import Any

from tensorwright.core.elements import ELEMENTS, Element
from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source
from tensorwright.storage.sources import Part, stream
from tensorwright.storage.unpickling.machine import load
from tensorwright.storage.unpickling.records import Record, Storage, integers, mapping, text

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C

_CLASSES = {"Float": "float32", "Double": "float64", "Half": "float16", "BFloat16": "bfloat16", "Bool": "bool"}
_CLASSES |= {"Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8", "Untyped": "uint8"}
_CLASSES |= {"ComplexFloat": "complex64", "ComplexDouble": "complex128", "ComplexHalf": "complex32"}
# What holds the bits of the types that are no element of ours.
_HOLDERS = {"qint8": "int8", "quint8": "uint8", "qint32": "int32", "complex32": "uint32", "bits16": "uint16"}
_ONE_BYTE = re.compile(r"quint\dx\d|float4_e2m1fn_x2|bits(8|\dx\d)|u?int[1-7]")


def dtype_of(storage_class: object) -> str:
    """PyTorch's name for the type of `torch.FloatStorage` and its kin."""
    prefix = text(storage_class).rpartition(".")[2].removesuffix("Storage")
    return _CLASSES.get(prefix, prefix.lower())


def holder(dtype: str) -> Element:
    """The element that is as wide as one of PyTorch's, and is the same where we have it."""
    if dtype in ELEMENTS and ELEMENTS[dtype].bits >= 8 and dtype != "string":
        return ELEMENTS[dtype]
    if _ONE_BYTE.fullmatch(dtype):
        return ELEMENTS["int8" if dtype.startswith("int") else "uint8"]
    if dtype not in _HOLDERS:
        raise ValueError(f"a tensor has the unknown type {dtype[:40]!r}")
    return ELEMENTS[_HOLDERS[dtype]]


def persistent(identity: Any, locate: Callable[[str], Source], big_endian: bool = False) -> object:
    """What a persistent id stands for."""
    kind = identity[0] if type(identity) is tuple and identity else None
    if kind == "module":  # the class of a whole module, sent with its source text
        return identity[1]
    if kind != "storage":
        return Record("persistent", (identity,))
    view = identity[5] if len(identity) > 5 else None
    start = integers(view[1:3])[0] if view else 0
    return Storage(dtype_of(identity[1]), text(identity[2]), locate, big_endian, start)


def load_legacy(source: Source) -> tuple[Any, int]:
    """The object in a file from before PyTorch 1.6, and its end: five pickles, then each storage's count and values."""
    file = stream(source)
    sources: dict[str, Source] = {}
    widths: dict[str, int] = {}

    def locate(key: str) -> Source:
        if key not in sources:
            raise FormatError(f"{source.name} is damaged: it lacks the storage {key!r}")
        return sources[key]

    def note_width(identity: Any) -> object:
        found = persistent(identity, locate)
        if isinstance(found, Storage):
            widths.setdefault(found.key, holder(found.dtype).itemsize)
        return found

    magic, _, system = (load(source, file) for _ in range(3))
    if magic != LEGACY_MAGIC or not mapping(system):
        raise FormatError(f"{source.name} is damaged: it does not start as torch.save's files do")
    root, keys = load(source, file, note_width), load(source, file)
    offset = file.tell()
    for key in keys:
        size = int.from_bytes(source.read(offset, 8), "little") * widths[text(key)]
        source.check_range(offset + 8, size, f"storage {key!r}")
        sources[key] = Part(source, offset + 8, size)
        offset += 8 + size
    return root, offset
