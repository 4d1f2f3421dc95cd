"""Copying values to known places in a file, on every core, a block at a time."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tensorwright.core import blocks
from tensorwright.core.tensor import Tensor
from tensorwright.storage.checksums import Crc


@dataclass
class Content:
    """What a file is to hold."""

    tensors: Mapping[str, Tensor]  # every name, in order
    ties: Mapping[str, str] = field(default_factory=dict)  # a name -> the earlier name of the same tensor
    metadata: Mapping[str, str] = field(default_factory=dict)  # for a format that has room for it


class _Piece(NamedTuple):
    number: int  # of its tensor
    start: int
    stop: int


def byte_size(tensor: Tensor) -> int:
    return tensor.size * tensor.element.itemsize


def stream(path: Path, tensors: Sequence[Tensor], offsets: Sequence[int], crc: Crc | None = None) -> list[int]:
    """Create the file and write each tensor at its offset. With `crc`, return the checksum of each one's bytes.

    Raises FormatError if the source fails its own checksums, so a caller that returns has sound values.
    """
    batches = _batches(tensors)
    _create(path, max((offset + byte_size(t) for t, offset in zip(tensors, offsets, strict=True)), default=0))

    def copy(batch: list[_Piece]) -> list[int]:
        sums = []
        with path.open("r+b") as file:
            for number, start, stop in batch:
                tensor, value = tensors[number], 0
                file.seek(offsets[number] + start * tensor.element.itemsize)
                for block in blocks.blocks(tensor, start, stop):
                    data = block.view("uint8").data
                    file.write(data)
                    value = crc.extend(data, value) if crc else 0
                sums.append(value)
        return sums

    outcomes = blocks.run(copy, batches, cost=_elements)
    blocks.verify(tensors)
    totals = [0] * len(tensors)
    if crc:
        for batch, sums in zip(batches, outcomes, strict=True):
            for (number, start, stop), value in zip(batch, sums, strict=True):
                totals[number] = crc.join(totals[number], value, (stop - start) * tensors[number].element.itemsize)
    return totals


def patch(path: Path, parts: Iterable[tuple[int, bytes]]) -> None:
    """Write headers, each at its offset, around the values."""
    with path.open("r+b") as file:
        for offset, data in parts:
            file.seek(offset)
            file.write(data)


def _create(path: Path, size: int) -> None:
    with path.open("wb") as file:
        # Only a hint, which spares the file system from finding room at each write. A size that is about to be
        # refused, such as a sparse tensor's, must not fill the disk first.
        if hasattr(os, "posix_fallocate") and size < shutil.disk_usage(path).free // 2:
            with suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, size)


def _batches(tensors: Sequence[Tensor]) -> list[list[_Piece]]:
    """Work for one thread at a time. What must be read in order, or whole, is all left to one of them."""
    serial: list[_Piece] = []
    batches: list[list[_Piece]] = [serial]
    room = 0
    for number, tensor in enumerate(tensors):
        for start, stop in blocks.spans(tensor):
            if not tensor.values.splittable:
                serial.append(_Piece(number, start, stop))
                continue
            if room <= 0:
                batches.append([])
                room = blocks.SPAN
            batches[-1].append(_Piece(number, start, stop))
            room -= stop - start
    return batches


def _elements(batch: list[_Piece]) -> int:
    return sum(piece.stop - piece.start for piece in batch)
