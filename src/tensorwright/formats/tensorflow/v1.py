"""V1 checkpoints: a table that holds the values themselves, as TensorProtos with neither type nor shape."""

from collections import defaultdict
from collections.abc import Sequence

from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor, checked_shape
from tensorwright.formats.tensorflow.slices import Piece, extents_of, join, piece_shape
from tensorwright.formats.tensorflow.tensors import DATA_TYPES, from_proto, known_shape
from tensorwright.storage import sstable
from tensorwright.storage.records import Record

_QUICK_BYTES = 16 << 20


class _Unread(Record):
    small = 0  # small values stay in the file too, or reading them would pass by their block's checksum


def read(shards: Sequence[Source]) -> list[Tensor]:
    shapes: dict[str, tuple[int, ...]] = {}
    pieces: dict[str, list[Piece]] = defaultdict(list)
    for shard in shards:
        with parsing(shard.name):
            _read_shard(shard, shapes, pieces)
    return [join(shards[0].name, name, shape, pieces[name]) for name, shape in shapes.items()]


def _read_shard(shard: Source, shapes: dict[str, tuple[int, ...]], pieces: dict[str, list[Piece]]) -> None:
    types = {}
    for key, value in sstable.parts(shard):
        record = _Unread.parse(value)
        if not key:
            if value.whole.size <= _QUICK_BYTES:  # else it shares a block with a large tensor, and is checked with it
                value.verify()
            for meta in record.child(1).children(1):
                name = meta.text(1)
                shapes[name], types[name] = known_shape(shard.name, name, meta.data(2)), meta.integer(3)
            continue
        data = record.child(2)
        name, extents = data.text(1), extents_of(data.child(2))
        if name not in types:
            raise FormatError(f"{shard.name} is damaged: it has values for {name!r}, which its header does not list")
        shape = checked_shape(shard.name, name, piece_shape(extents, shapes[name]))
        piece = from_proto(shard.name, name, proto := data.child(3), types[name], shape)
        if piece.size and DATA_TYPES[types[name]].field not in proto:  # which in a graph would mean zeros
            raise FormatError(f"{shard.name} is damaged: {name!r} has no values")
        pieces[name].append(Piece(extents, piece))
