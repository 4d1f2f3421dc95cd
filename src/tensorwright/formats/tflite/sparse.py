"""Sparse constants: the axes, then the axes inside a block, each level either dense or compressed as in CSR."""

from math import prod

import numpy as np

from tensorwright.core.elements import Array
from tensorwright.core.tensor import Tensor
from tensorwright.formats.tflite.flatbuffer import Table

_INDEX_CODES = {1: "i", 2: "H", 3: "B"}


def densify(values: Tensor, shape: tuple[int, ...], sparsity: Table) -> Array:
    order, block_map, levels = sparsity.vector(0), sparsity.vector(1), sparsity.tables(2)
    if sorted(order) != list(range(len(shape) + len(block_map))):
        raise ValueError(f"{order} is not an order of its axes")
    coordinates = dict(zip(order, _coordinates(levels, values.size), strict=True))
    for k, axis in enumerate(block_map, len(shape)):
        coordinates[axis] = coordinates[axis] * levels[order.index(k)].scalar(1, "i") + coordinates.pop(k)
    places = np.ravel_multi_index([coordinates[axis] for axis in range(len(shape))], shape)
    dense = np.zeros(prod(shape), values.element.carrier)
    dense[places] = values.read()[: len(places)]
    return dense


def _coordinates(levels: list[Table], stored: int) -> list[Array]:
    """For each level, the index there of every stored value."""
    # Every place of a dense level leads to a value or to a segment, so the file's size bounds their number.
    most = max(stored, *(len(_indices(level, 2)) for level in levels))
    columns: list[Array] = []
    count = 1
    for level in levels:
        if level.scalar(0, "b") == 0:
            size = level.scalar(1, "i")
            if count * size > most:
                raise ValueError("its levels describe more values than it stores")
            repeats, indices = np.full(count, size), np.tile(np.arange(size), count)
        else:
            repeats, indices = np.diff(_indices(level, 2)), _indices(level, 4)
            if len(repeats) != count or repeats.sum() != len(indices):
                raise ValueError("its segments and indices disagree")
        columns = [*(np.repeat(column, repeats) for column in columns), indices]
        count = len(indices)
    return columns


def _indices(level: Table, slot: int) -> Array:
    """A union: the type of the numbers in one slot, and their table in the next."""
    table = level.table(slot + 1)
    return np.array(table.vector(0, _INDEX_CODES[level.scalar(slot, "B")]) if table else [], np.int64)
