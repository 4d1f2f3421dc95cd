"""Writes Lua Torch7 files, for tests and benchmarks.

    t7.save(path, {"epoch": 3, "model": t7.Object("nn.Linear", weight=np.ones((2, 3), "f4"))})

Dicts and lists become tables, with lists counted from 1. Arrays become tensors, and NumPy views of one array
share one storage. An object that appears twice is written once.
"""

import struct
from typing import NamedTuple

import numpy as np

TYPES = {"u1": "Byte", "i1": "Char", "i2": "Short", "i4": "Int", "i8": "Long"}
TYPES |= {"f2": "Half", "f4": "Float", "f8": "Double"}


class Object:
    """An instance of a Lua class."""

    version, before = 1, ()  # `before` is what the class writes ahead of its fields

    def __init__(self, kind, /, **fields):
        self.kind, self.fields = kind, fields


class Storage(NamedTuple):
    """A bare storage, such as the size of an nn.View."""

    array: np.ndarray


class Function(NamedTuple):
    bytecode: bytes
    upvalues: dict


def save(path, root, *, text=False, long_bytes=8):
    with open(path, "wb") as file:
        writer = _Writer(file, text, long_bytes)
        pending = [root]
        while pending:
            pending += reversed(writer.begin(pending.pop()))
    return path


class _Writer:
    def __init__(self, file, text, long_bytes):
        self.file, self.text, self.long = file, text, {4: "i", 8: "q"}[long_bytes]
        self.known, self.storages = {}, {}

    def begin(self, value):
        """Write the start of an object, and return the objects that follow as its parts."""
        if value is None:
            self.numbers("i", 0)
        elif isinstance(value, bool):
            self.numbers("i", 5)
            self.numbers("i", int(value))
        elif isinstance(value, int | float):
            self.numbers("i", 1)
            self.numbers("d", value)
        elif isinstance(value, str | bytes):
            self.numbers("i", 2)
            self.string(value)
        else:
            self.numbers("i", 3 if isinstance(value, dict | list) else 8 if isinstance(value, Function) else 4)
            new = id(value) not in self.known
            self.numbers("i", self.known.setdefault(id(value), (len(self.known) + 1, value))[0])
            if new:
                return self.body(value)
        return []

    def body(self, value):
        if isinstance(value, dict | list):
            self.numbers("i", len(value))
            pairs = value.items() if isinstance(value, dict) else enumerate(value, 1)
            return [part for pair in pairs for part in pair]
        if isinstance(value, Function):
            self.string(value.bytecode)
            return [[{"name": name, "id": k, "value": v} for k, (name, v) in enumerate(value.upvalues.items(), 1)]]
        self.string(f"V {getattr(value, 'version', 1)}")
        if isinstance(value, Object):
            self.string(value.kind)
            return [*value.before, value.fields]
        return self.storage(value.array) if isinstance(value, Storage) else self.tensor(value)

    def tensor(self, array):
        base = array.base if isinstance(array.base, np.ndarray) else array
        self.string(f"torch.{TYPES[array.dtype.str[1:]]}Tensor")
        shape = array.shape if array.size else ()
        self.numbers("i", len(shape))
        self.numbers(self.long, *shape)
        self.numbers(self.long, *(stride // array.itemsize for stride in array.strides[: len(shape)]))
        self.numbers(self.long, 1 + (array.ctypes.data - base.ctypes.data) // array.itemsize)
        return [self.storages.setdefault(id(base), Storage(base)) if array.size else None]

    def storage(self, array):
        flat = array.ravel("K")
        self.string(f"torch.{TYPES[flat.dtype.str[1:]]}Storage")
        self.numbers(self.long, flat.size)
        if self.text and flat.itemsize > 1:
            self.numbers("", *flat.tolist())
        else:
            self.raw((flat.astype(self.long) if flat.dtype == np.int64 else flat).data)
        return []

    def numbers(self, code, *values):
        self.raw(" ".join(map(str, values)).encode() if self.text else struct.pack(f"<{len(values)}{code}", *values))

    def string(self, value):
        data = value.encode() if isinstance(value, str) else value
        self.numbers("i", len(data))
        self.raw(data)

    def raw(self, data):
        self.file.write(data)
        if self.text and len(data):
            self.file.write(b"\n")
