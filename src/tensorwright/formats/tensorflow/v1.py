"""V1 checkpoints: a table that holds the values themselves, as TensorProtos with neither type nor shape."""

from collections import defaultdict
from collections.abc import Sequence

from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor, checked_shape
from tensorwright.formats.tensorflow.slices import Piece, extents_of, join, piece_shape
from tensorwright.formats.tensorflow.tensors import from_proto, known_shape
from tensorwright.storage import sstable
from tensorwright.storage.messages import Message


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
        # Small values stay in the file too, or reading them would pass by the block's checksum.
        record = Message(value, small=0)
        if not key:
            for meta in record.child(1).children(1):
                name = meta.text(1)
                shapes[name], types[name] = known_shape(shard.name, name, meta.data(2)), meta.integer(3)
            continue
        data = record.child(2)
        name, extents = data.text(1), extents_of(data.child(2))
        if name not in types:
            raise FormatError(f"{shard.name} is damaged: it has values for {name!r}, which its header does not list")
        shape = checked_shape(shard.name, name, piece_shape(extents, shapes[name]))
        pieces[name].append(Piece(extents, from_proto(shard.name, name, data.child(3), types[name], shape)))
