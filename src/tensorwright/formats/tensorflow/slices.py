"""Variables stored in pieces: partitioned ones, and those that a limit on the size of shards has cut."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from tensorwright.core.errors import FormatError
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import concatenate
from tensorwright.storage.records import Record

Extents: TypeAlias = tuple[tuple[int, int], ...]  # (start, length) along each axis; a length of -1 takes it whole


class Piece(NamedTuple):
    extents: Extents
    tensor: Tensor


def extents_of(proto: Record) -> Extents:
    """A TensorSliceProto."""
    return tuple((axis.integer(1), axis.integer(2) if 2 in axis else -1) for axis in proto.children(1))


def piece_shape(extents: Extents, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(whole if length < 0 else length for (_, length), whole in zip(extents, shape, strict=True))


def key_of(name: bytes, extents: Extents) -> bytes:
    """The table key of a piece, in TensorFlow's order-preserving code."""
    rank = bytes([1, len(extents)]) if extents else b"\0"
    return b"\0" + name + b"\0\1" + rank + b"".join(_ordered(number) for axis in extents for number in axis)


def _ordered(number: int) -> bytes:
    """Two's complement in n bytes, with the first n bits flipped to tell the length."""
    size = max(number, 0).bit_length() // 7 + 1
    return (number % (1 << 8 * size) ^ ((1 << size) - 1) << 7 * size).to_bytes(size)


def join(file: str, name: str, shape: tuple[int, ...], pieces: Sequence[Piece]) -> Tensor:
    whole = _join(pieces, (0,) * len(shape)) if pieces else None
    if whole is None or whole.shape != shape:
        raise FormatError(
            f"{file} is incomplete: its {len(pieces)} slices of {name!r} do not make up the shape {shape} exactly once"
        )
    return replace(whole, name=name)


def _join(pieces: Sequence[Piece], corner: tuple[int, ...]) -> Tensor | None:
    """Cut along the first axis that has a clean cut, and join each slab likewise. None for gaps and overlaps."""
    if len(pieces) == 1:
        return pieces[0].tensor if tuple(start for start, _ in pieces[0].extents) == corner else None
    for axis in range(len(corner)):
        slabs = _slabs(pieces, axis)
        if len(slabs) > 1:
            parts, start = [], corner[axis]
            for slab in slabs:
                if (part := _join(slab, (*corner[:axis], start, *corner[axis + 1 :]))) is None:
                    return None
                parts.append(part)
                start += part.shape[axis]
            alike = len({(part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) == 1
            return concatenate(parts, axis) if alike else None
    return None


def _slabs(pieces: Sequence[Piece], axis: int) -> list[list[Piece]]:
    slabs: list[list[Piece]] = []
    end = 0
    for piece in sorted(pieces, key=lambda piece: piece.extents[axis]):
        start = piece.extents[axis][0]
        if not slabs or start >= end:
            slabs.append([])
        slabs[-1].append(piece)
        end = max(end, start + piece.tensor.shape[axis])
    return slabs
