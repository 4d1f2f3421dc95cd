"""GGUF: typed keys and values, a table of tensors, then the tensors at aligned offsets.

The header is parsed here because the `gguf` package makes an array for every token of a vocabulary. That package
is imported only to dequantize.
"""

import struct
from functools import partial
from math import prod
from typing import Any

from tensorwright.core import limits
from tensorwright.core.elements import ELEMENTS, Array
from tensorwright.core.errors import FormatError
from tensorwright.core.graph import finite
from tensorwright.core.model import Model
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor, checked_shape, stored
from tensorwright.core.values import Absent, Encoded, Values
from tensorwright.formats.folders import shard, shard_names
from tensorwright.formats.probe import Probe

PLAIN = {0: "float32", 1: "float16", 24: "int8", 25: "int16", 26: "int32", 27: "int64", 28: "float64", 30: "bfloat16"}
# Each type's name, and the elements and bytes of its blocks.
BLOCKS = {
    2: ("Q4_0", 32, 18),
    3: ("Q4_1", 32, 20),
    6: ("Q5_0", 32, 22),
    7: ("Q5_1", 32, 24),
    8: ("Q8_0", 32, 34),
    10: ("Q2_K", 256, 84),
    11: ("Q3_K", 256, 110),
    12: ("Q4_K", 256, 144),
    13: ("Q5_K", 256, 176),
    14: ("Q6_K", 256, 210),
    15: ("Q8_K", 256, 292),
    16: ("IQ2_XXS", 256, 66),
    17: ("IQ2_XS", 256, 74),
    18: ("IQ3_XXS", 256, 98),
    19: ("IQ1_S", 256, 50),
    20: ("IQ4_NL", 32, 18),
    21: ("IQ3_S", 256, 110),
    22: ("IQ2_S", 256, 82),
    23: ("IQ4_XS", 256, 136),
    29: ("IQ1_M", 256, 56),
    34: ("TQ1_0", 256, 54),
    35: ("TQ2_0", 256, 66),
    39: ("MXFP4", 32, 17),
    40: ("NVFP4", 64, 36),
    41: ("Q1_0", 128, 18),
}
# Where a block's float16 scales lie, for the types that llama.cpp can convert to big-endian.
_SCALES = {"Q4_0": (0,), "Q8_0": (0,), "Q4_K": (0, 2), "Q6_K": (208,), "MXFP4": (), "NVFP4": ()}
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_LONGEST_LIST = 256  # a value for each block of a model is kept; a vocabulary is only counted


def matches(probe: Probe) -> bool:
    # Text can start with the same four letters, but a version number holds zeros.
    return probe.head.startswith(b"GGUF") and (len(probe.head) < 8 or b"\0" in probe.head[4:8])


def read(probe: Probe) -> Model:
    metadata, tensors = _read_file(probe.source)
    if (count := metadata.get("split.count", 1)) > 1:
        metadata, tensors = _read_split(probe, count)
    unreadable = sorted({str(tensor.encoding) for tensor in tensors if isinstance(tensor.values, Absent)})
    notes = [f"Tensors of {kind} are listed, but their values cannot be read." for kind in unreadable]
    return Model("gguf", tensors, metadata=metadata, notes=notes)


def _read_split(probe: Probe, count: int) -> tuple[dict[str, Any], list[Tensor]]:
    names = shard_names(probe.path.name)
    if len(names) != count:
        raise FormatError(
            f"{probe.path} is one of {count} parts, which are found by names that end as in "
            f"-00001-of-{count:05}.gguf; give the parts their names back"
        )
    metadata: dict[str, Any] = {}
    tensors: list[Tensor] = []
    for number, name in enumerate(names):
        with shard(path := probe.side(name)):
            own, more = _read_file(probe.open(path))
            if (own.get("split.no"), own.get("split.count")) != (number, count):
                raise FormatError(f"{path} does not say that it is part {number + 1} of {count}")
        metadata, tensors = own | metadata, tensors + more
    if len(tensors) != (expected := metadata.get("split.tensors.count", len(tensors))):
        raise FormatError(f"the parts of {probe.path} should hold {expected} tensors, and hold {len(tensors)}")
    return {key: value for key, value in metadata.items() if not key.startswith("split.")}, tensors


def _read_file(source: Source) -> tuple[dict[str, Any], list[Tensor]]:
    header = _Header(source)
    version, tensor_count, key_count = header.numbers("IQQ")
    if version not in (2, 3):
        raise FormatError(f"{source.name} is GGUF version {version}; versions 2 and 3 are read")
    source.check_range(0, 24 * tensor_count + 13 * key_count, "its header")
    metadata = {header.string(): header.value(*header.numbers("I")) for _ in range(key_count)}
    entries = []
    for _ in range(tensor_count):
        name, (rank,) = header.string(), header.numbers("I")
        *axes, kind, offset = header.numbers(f"{min(rank, limits.RANK + 1)}QIQ")
        entries.append((name, checked_shape(source.name, name, axes[::-1]), kind, offset))
    alignment = metadata.get("general.alignment", 32)
    if type(alignment) is not int or alignment < 1:
        raise FormatError(f"{source.name} is damaged: its alignment is {alignment!r}")
    start = header.position + -header.position % alignment
    big_endian = header.order == ">"
    return metadata, [_tensor(name, shape, kind, source, start + at, big_endian) for name, shape, kind, at in entries]


def _tensor(name: str, shape: tuple[int, ...], kind: int, source: Source, offset: int, big_endian: bool) -> Tensor:
    if kind in PLAIN:
        return stored(name, shape, ELEMENTS[PLAIN[kind]], source, offset, big_endian=big_endian)
    encoding, elements, size = BLOCKS.get(kind, (f"type {kind}", 0, 0))
    if elements and (shape[-1] if shape else 1) % elements:
        raise FormatError(f"{source.name} is damaged: the rows of {name!r}, {shape}, are not whole {encoding} blocks")
    total = prod(shape) // elements * size if elements else 0
    source.check_range(offset, total, f"tensor {name!r}")
    what = f"{source.name}: tensor {name!r}"
    values: Values
    if not elements or (big_endian and encoding not in _SCALES):
        values = Absent(f"{what} is stored as {'big-endian ' * big_endian}{encoding}, whose layout is not known")
    else:
        decode = partial(_dequantize, what, kind, _SCALES[encoding] if big_endian else ())
        values = Encoded(source, offset, total, elements, size, decode)
    return Tensor(name, shape, ELEMENTS["float32"], values, encoding=encoding)


def _dequantize(what: str, kind: int, swapped: tuple[int, ...], blocks: Array) -> Array:
    from gguf import GGMLQuantizationType, quants

    for at in swapped:
        blocks[:, [at, at + 1]] = blocks[:, [at + 1, at]]
    try:
        # As one row, since the package loops over rows in Python.
        return quants.dequantize(blocks.reshape(1, -1), GGMLQuantizationType(kind))
    except (NotImplementedError, ValueError) as error:
        raise FormatError(f"{what} is {BLOCKS[kind][0]}, which the installed gguf package cannot dequantize") from error


class _Header:
    """A cursor over the front of the file, which is read as far as it is needed."""

    def __init__(self, source: Source) -> None:
        self._source, self._data, self.position = source, bytearray(), 4
        self.order = "<" if any(source.read(4, 2)) else ">"  # the version is a small number

    def _reach(self, end: int) -> None:
        if end > len(self._data):
            self._source.check_range(0, end, "its header")
            limits.check_header(self._source.name, end)
            self._data += self._source.read(len(self._data), min(end + (1 << 18), self._source.size) - len(self._data))

    def _take(self, size: int) -> int:
        start, self.position = self.position, self.position + size
        self._reach(self.position)
        return start

    def numbers(self, layout: str) -> tuple[Any, ...]:
        layout = self.order + layout
        return struct.unpack_from(layout, self._data, self._take(struct.calcsize(layout)))

    def string(self) -> str:
        start = self._take(*self.numbers("Q"))
        return self._data[start : self.position].decode(errors="replace")

    def value(self, kind: int, depth: int = 0) -> Any:
        if kind == _STRING:
            return self.string()
        if kind != _ARRAY:
            (number,) = self.numbers(_SCALARS[kind])
            # Seven digits give back the 1e-05 that was rounded to float32.
            return finite(float(f"{number:.7g}") if kind == 6 else number) if type(number) is float else number
        limits.check_nesting(self._source.name, depth)
        kind, count = self.numbers("IQ")
        self._source.check_range(self.position, count, "its header")
        if count <= _LONGEST_LIST or kind == _ARRAY:
            return [self.value(kind, depth + 1) for _ in range(count)]
        if kind == _STRING:
            self._skip_strings(count)
        else:
            self._take(count * struct.calcsize(self.order + _SCALARS[kind]))
        return f"({count:,} {'strings' if kind == _STRING else 'numbers'})"

    def _skip_strings(self, count: int) -> None:
        length_at, data, position = struct.Struct(f"{self.order}Q").unpack_from, self._data, self.position
        last = 0
        for _ in range(count):
            if position > last:
                self._reach(position + 8)
                last = len(data) - 8
            position += 8 + length_at(data, position)[0]
        self._take(position - self.position)
