"""NumPy's arrays and scalars, from the records of their pickles."""

import struct
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import transpose
from tensorwright.storage.arrays import array_tensors, number_type
from tensorwright.storage.sources import Memory
from tensorwright.storage.unpickling.records import Blob, Record, integers, text

_ARRAY, _MASKED = "numpy._core.multiarray._reconstruct", "numpy.ma.core._mareconstruct"
_DEFERRED = ("jax._src.array._reconstruct_array", "dill._dill._create_array", "dill.dill._create_array")
_SCALARS = {"b1": "?", "f2": "e", "f4": "f", "f8": "d"}
_SCALARS |= dict(zip(("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"), "bhiqBHIQ", strict=True))


class Parts(NamedTuple):
    shape: Any
    dtype: Any
    fortran: bool
    data: Any  # bytes in some form, or a list for an array of objects
    axes: Any = None  # the order in which to take the axes of `shape`


def parts(record: Record) -> Parts | None:
    """What an array was pickled as; None for any other object."""
    if record.kind == "numpy._core.numeric._frombuffer":  # protocol 5
        data, dtype, shape, order, *axes = record.args[:5]
        return Parts(shape, dtype, order == "F", data, *axes)
    if record.kind == _ARRAY:
        return Parts(*record.state[-4:])
    if record.kind == _MASKED:
        return Parts(*record.state[1:5])
    if record.kind in _DEFERRED:
        return Parts(*record.args[2][-4:])
    return None


def mask(value: object) -> Record | None:
    """The mask of a masked array of numbers, as an array of its own."""
    if not (isinstance(value, Record) and value.kind == _MASKED and number_type(_descr(value.state[2]))):
        return None
    _, shape, _, fortran, _, flags, *_ = value.state
    return Record(_ARRAY, state=(shape, Record("numpy.dtype", ("b1",), (3, "|")), fortran, flags))


def long_bytes(value: object) -> Blob | None:
    """The run in the file of a long string of bytes; None for text and for any other object."""
    data, encoding = _unwrapped(value)
    return data if isinstance(data, Blob) and (encoding == "latin-1" or not data.is_text) else None


def array(name: str, pickled: Parts, sources: "ByteSources") -> Tensor:
    shape, descr = integers(pickled.shape), _descr(pickled.dtype)
    size = prod(shape) * element.itemsize if (element := number_type(descr)) else None
    (tensor,) = array_tensors(name, descr, shape, bool(pickled.fortran), sources.of(pickled.data, size))
    return tensor if pickled.axes is None else transpose(tensor, integers(pickled.axes))


def scalar(record: Record) -> object:
    """The value of a NumPy scalar that is a number or text; None for any other object."""
    if record.kind != "numpy._core.multiarray.scalar" or len(record.args) != 2:
        return None
    descr, (data, encoding) = _descr(record.args[0]), _unwrapped(record.args[1])
    if isinstance(data, Blob):
        return None
    data, big = data.encode(encoding) if isinstance(data, str) else data, descr[0] == ">"
    if descr[1] == "U":
        return data.decode("utf-32-be" if big else "utf-32-le", "replace")
    return struct.unpack("<>"[big] + _SCALARS[descr[1:]], data)[0] if descr[1:] in _SCALARS else None


def _descr(dtype: object) -> str:
    if not isinstance(dtype, Record) or dtype.kind != "numpy.dtype":
        return "|V0"
    code = text(dtype.args[0])
    if code.startswith("ml_dtypes."):
        return code.rpartition(".")[2]
    order = text(dtype.state[1])
    if len(order) == 1 and len(code) < 16 and code[1:].isdigit():
        return order + code
    return f"|V{integers(dtype.state[5:6])[0]}"  # a record array, or another package's type: only its width is known


def _unwrapped(data: Any) -> tuple[Any, str]:
    """Bytes, or text and the encoding that makes bytes of it. Protocol 2 has no bytes, and sends them as Latin-1."""
    if isinstance(data, Record) and data.kind == "builtins.bytearray" and len(data.args) == 1:
        data = data.args[0]
    if isinstance(data, Record) and data.kind in ("_codecs.encode", "builtins.bytes", "builtins.bytearray"):
        return (data.args or (b"",))[0], "latin-1"
    return data, "utf-8"


class ByteSources:
    """The byte strings of one pickle as sources. Each is made once, however many arrays name it."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._known: dict[int, Source] = {}

    def of(self, value: object, size: int | None = None) -> Source:
        """`size` tells how many bytes to expect, so that long text can stay unread."""
        data, encoding = _unwrapped(value)
        if id(data) not in self._known:
            if isinstance(data, Blob):
                source = _Latin1(data.source, size) if data.is_text else data.source
            elif isinstance(data, str | bytes):
                source = Memory(self._file, data.encode(encoding) if isinstance(data, str) else data)
            else:
                raise ValueError("an array's values are not bytes")
            self._known[id(data)] = source
        return self._known[id(data)]


class _Latin1(Source):
    """Bytes that were pickled as text. They are decoded whole, and kept until the pass over them is verified."""

    sequential = True

    def __init__(self, utf8: Source, size: int | None) -> None:
        self._utf8, self.name = utf8, utf8.name
        self.size = len(self._data) if size is None else size
        utf8.check_range(0, self.size, "an array")

    @cached_property
    def _data(self) -> bytes:
        with parsing(self.name):
            return self._utf8.read().decode().encode("latin-1")

    def read_into(self, offset: int, out: memoryview) -> None:
        data = self._data
        if len(data) != self.size:
            raise FormatError(f"{self.name} is damaged: an array of {self.size:,} bytes holds {len(data):,}")
        out[:] = memoryview(data)[offset : offset + len(out)]

    def verify(self) -> None:
        self.__dict__.pop("_data", None)
        self._utf8.verify()
