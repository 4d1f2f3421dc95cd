"""TensorProto: values as raw bytes, in a typed field or in another file; and SparseTensorProto."""

from math import prod

from tensorwright.core.elements import ELEMENTS, Array, Element
from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor, checked_shape, packed, stored
from tensorwright.core.values import Absent, Computed
from tensorwright.formats.datafiles import DataFiles
from tensorwright.storage.bitstream import BitStream
from tensorwright.storage.records import Record, content
from tensorwright.storage.sources import Memory
from tensorwright.storage.wire import varints

DIMS, TYPE, FLOATS, INT32S, STRINGS, INT64S, NAME, RAW, DOUBLES, UINT64S = 1, 2, 4, 5, 6, 7, 8, 9, 10, 11
_EXTERNAL, _LOCATION = 13, 14

_TYPE_NAMES = """
    float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 complex64 complex128 bfloat16
    float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint4 int4 float4_e2m1fn float8_e8m0fnu uint2 int2
    float6_e2m3fn float6_e3m2fn
"""
TYPES = dict(enumerate(_TYPE_NAMES.split(), 1))
_FIXED_FIELDS = {"float32": FLOATS, "complex64": FLOATS, "float64": DOUBLES, "complex128": DOUBLES}
_VARINT_FIELDS = {"int64": INT64S, "uint32": UINT64S, "uint64": UINT64S}  # any other type is in INT32S, as bits


def dense(name: str, proto: Record, origin: Source, data_files: DataFiles) -> Tensor:
    file = origin.name
    shape = checked_shape(file, name, proto.integers(DIMS))
    if proto.integer(TYPE) not in TYPES:
        raise FormatError(f"{file}: tensor {name!r} has the unknown type {proto.integer(TYPE)}")
    element = ELEMENTS[TYPES[proto.integer(TYPE)]]
    size = (prod(shape) * element.bits + 7) // 8
    if element.kind == "string":
        return _strings(name, shape, proto, file)
    if proto.integer(_LOCATION):
        where = {entry.text(1): entry.text(2) for entry in proto.children(_EXTERNAL)}
        _check_count(file, name, shape, int(where.get("length") or 0) or size, size, "bytes")
        source = data_files.range(where["location"], int(where.get("offset") or 0), size, name)
        if source is None:
            return Tensor(name, shape, element, Absent(f"{file}: the values of {name!r} are lost"))
    elif RAW in proto or element.name in _FIXED_FIELDS:
        source = proto.source(RAW if RAW in proto else _FIXED_FIELDS[element.name], origin)
        _check_count(file, name, shape, source.size, size, "bytes")
    else:
        return _from_varints(name, shape, element, proto, file)
    return _from_bytes(name, shape, element, source)


def _check_count(file: str, name: str, shape: tuple[int, ...], found: int, expected: int, unit: str) -> None:
    if found != expected:
        raise FormatError(
            f"{file} is damaged: tensor {name!r} of shape {shape} needs {expected:,} {unit}, and has {found:,}"
        )


def _from_bytes(name: str, shape: tuple[int, ...], element: Element, source: Source) -> Tensor:
    if element.bits == 6:
        return Tensor(name, shape, element, BitStream(source, element.bits))
    return (packed if element.bits < 8 else stored)(name, shape, element, source)


def _strings(name: str, shape: tuple[int, ...], proto: Record, file: str) -> Tensor:
    _check_count(file, name, shape, len(proto.get(STRINGS, ())), prod(shape), "strings")

    def load() -> Array:
        import numpy as np

        return np.array([content(item) for item in proto.get(STRINGS, ())], object)

    return Tensor(name, shape, ELEMENTS["string"], Computed(load, file))


def _from_varints(name: str, shape: tuple[int, ...], element: Element, proto: Record, file: str) -> Tensor:
    number = _VARINT_FIELDS.get(element.name, INT32S)
    shares_bytes = element.bits in (2, 4)
    count = (prod(shape) * element.bits + 7) // 8 if shares_bytes else prod(shape)
    pieces = proto.get(number, ())
    if not any(isinstance(piece, Source) for piece in pieces):
        _check_count(file, name, shape, len(proto.integers(number)), count, "numbers")

    def load() -> Array:
        import numpy as np

        parts = [np.array([p], np.uint64) if isinstance(p, int) else varints(content(p)) for p in pieces]
        numbers = np.concatenate(parts).astype(f"u{element.itemsize}")
        _check_count(file, name, shape, len(numbers), count, "numbers")
        if shares_bytes:
            return packed(name, shape, element, Memory(file, numbers.data)).read()
        return numbers.view(element.carrier)

    return Tensor(name, shape, element, Computed(load, file, count if shares_bytes else None))


def sparse(name: str, proto: Record, origin: Source, data_files: DataFiles) -> Tensor:
    values, indices = (dense(name, proto.child(number), origin, data_files) for number in (1, 2))
    shape = checked_shape(origin.name, name, proto.integers(3))

    def load() -> Array:
        import numpy as np

        places = indices.read()
        if places.ndim == 2:  # a row of coordinates for each value, in place of a flat index
            places = np.ravel_multi_index(tuple(places.T), shape)
        flat = np.zeros(prod(shape), values.element.carrier)
        if values.element.kind == "string":
            flat[:] = b""
        flat[places] = values.read()
        return flat

    filled = Computed(load, origin.name, values.nbytes + indices.nbytes)
    return Tensor(name, shape, values.element, filled, encoding="sparse")
