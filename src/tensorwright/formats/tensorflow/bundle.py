"""V2 checkpoints: an index of names, types and offsets, and data shards that hold raw bytes."""

import struct
from collections.abc import Callable
from functools import partial
from math import prod

from tensorwright.core.elements import ELEMENTS, Array
from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor, stored
from tensorwright.core.values import Absent, Computed
from tensorwright.formats.probe import Probe
from tensorwright.formats.tensorflow import names, objects, slices
from tensorwright.formats.tensorflow.tensors import known_shape, split_strings, type_name
from tensorwright.storage import sstable
from tensorwright.storage.checksums import Checked
from tensorwright.storage.records import Record, content
from tensorwright.storage.sources import Part

_OBJECT_GRAPH = b"_CHECKPOINTABLE_OBJECT_GRAPH"
_TYPE, _SHAPE, _SHARD, _OFFSET, _SIZE, _CRC, _SLICES = range(1, 8)  # BundleEntryProto


class Bundle:
    """`stem` is the prefix's last part. An index with no data file at all still lists its tensors."""

    def __init__(self, index: Probe, stem: str) -> None:
        self._file = index.source.name
        self.notes: list[str] = []
        with parsing(self._file):
            self._entries = {key: Record.parse(value) for key, value in sstable.items(index.source)}
            header = self._entries.pop(b"")
            self._big_endian = header.integer(2) == 1
            self._shard_name: Callable[[int], str] = lambda k: f"{stem}.data-{k:05}-of-{header.integer(1):05}"
            self._shards = self._open_shards(index)

    def tensors(self) -> list[Tensor]:
        """Under the names that their author knows, in the model's order."""
        with parsing(self._file):
            found = [self._joined(key) for key in self._entries if key[0] and key != _OBJECT_GRAPH]
            if _OBJECT_GRAPH not in self._entries:
                return names.arrange(found)
            return objects.arrange(found, self._object_graph())

    def _open_shards(self, index: Probe) -> dict[int, Source]:
        ends: dict[int, int] = {}
        for entry in self._entries.values():
            if _SLICES not in entry:
                ends[entry.integer(_SHARD)] = max(_end(entry), ends.get(entry.integer(_SHARD), 0))
        paths = {k: index.side(self._shard_name(k)) for k in sorted(ends)}
        shards: dict[int, Source] = {k: index.open(path) for k, path in paths.items() if path.exists()}
        if paths and not shards:
            self.notes.append(f"{paths[min(paths)].name} is missing, so there are names and shapes but no values")
            return {}
        for k, path in paths.items():
            if k not in shards:
                raise FormatError(f"{path} is missing, and with it {self._lost(k, -1)}")
            if (size := shards[k].size) < ends[k]:
                raise FormatError(f"{path} is cut short at {size:,} of {ends[k]:,} bytes, losing {self._lost(k, size)}")
        return shards

    def _lost(self, shard: int, size: int) -> str:
        keys = (
            k for k, e in self._entries.items() if _SLICES not in e and e.integer(_SHARD) == shard and _end(e) > size
        )
        lost = [objects.path_of(_name(key)) for key in keys]
        lost = list(dict.fromkeys(sorted(lost, key=lambda name: name == _name(_OBJECT_GRAPH))))
        return ", ".join(map(repr, lost[:3])) + (f" and {len(lost) - 3:,} more tensors" if len(lost) > 3 else "")

    def _object_graph(self) -> Record:
        entry = self._entries[_OBJECT_GRAPH]
        return Record.parse(
            _strings(self._bytes("the object graph", entry), 1, _crc(entry))[0] if self._shards else b""
        )

    def _joined(self, key: bytes) -> Tensor:
        entry, name = self._entries[key], _name(key)
        if _SLICES not in entry:
            return self._tensor(name, entry)
        pieces = []
        for extents in map(slices.extents_of, entry.children(_SLICES)):
            if piece := self._entries.get(slices.key_of(key, extents)):
                pieces.append(slices.Piece(extents, self._tensor(name, piece)))
        return slices.join(self._file, name, known_shape(self._file, name, entry.data(_SHAPE)), pieces)

    def _tensor(self, name: str, entry: Record) -> Tensor:
        kind, shape = type_name(entry.integer(_TYPE)), known_shape(self._file, name, entry.data(_SHAPE))
        if kind not in ELEMENTS:  # serialised objects, such as the position of an input pipeline
            shape = (entry.integer(_SIZE),)
        element = ELEMENTS.get(kind, ELEMENTS["uint8"])
        if not self._shards:
            shard = self._shard_name(entry.integer(_SHARD))
            return Tensor(name, shape, element, Absent(f"{self._file}: {name!r} has no values, as {shard} is missing"))
        data = self._bytes(f"tensor {name!r}", entry)
        if kind not in ELEMENTS:
            return Tensor(name, shape, element, stored(name, shape, element, data).values, "work", kind)
        if element.kind == "string":
            read = partial(_string_array, data, prod(shape), _crc(entry))
            return Tensor(name, shape, element, Computed(read, data.name, data.size))
        if data.size != prod(shape) * element.itemsize:
            raise FormatError(f"{self._file} is damaged: {data.size:,} bytes do not fit {name!r} of shape {shape}")
        return stored(name, shape, element, Checked(data, sstable.CRC32C, _crc(entry)), big_endian=self._big_endian)

    def _bytes(self, what: str, entry: Record) -> Source:
        shard = self._shards[entry.integer(_SHARD)]
        return Part(shard, entry.integer(_OFFSET), entry.integer(_SIZE), f"{shard.name} ({what})")


def _name(key: bytes) -> str:
    """A piece's key holds its variable's name between zero bytes."""
    return (key if key[0] else key.split(b"\0")[1]).decode(errors="replace")


def _end(entry: Record) -> int:
    return entry.integer(_OFFSET) + entry.integer(_SIZE)


def _crc(entry: Record) -> int:
    return sstable.unmask(int.from_bytes(entry.data(_CRC), "little"))


def _strings(source: Source, count: int, crc: int) -> list[bytes]:
    with parsing(source.name):
        data = content(source)
        strings, lengths_end = split_strings(data, count, gap=4)
    # The checksum takes each length as four bytes, however it is stored.
    lengths = struct.pack(f"<{count}I", *map(len, strings))
    if sstable.CRC32C.extend(memoryview(lengths + data[lengths_end:]), 0) != crc:
        raise FormatError(f"{source.name} is damaged: its bytes do not match their stored checksum")
    return strings


def _string_array(source: Source, count: int, crc: int) -> Array:
    import numpy as np

    return np.array(_strings(source, count, crc), object)
