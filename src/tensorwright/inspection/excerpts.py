"""A tensor's values for reading by eye: all of them, or the corners of a big one."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from tensorwright.core import blocks
from tensorwright.core.elements import Array
from tensorwright.core.tensor import Tensor, c_strides
from tensorwright.core.widening import widen

FEW = 1000  # values; a tensor of no more is always given whole, and printed whole
BUDGET = 1 << 20  # values; a selection of no more is given whole


class Corners(NamedTuple):
    """The values at the first and last few places of each axis."""

    indices: list[list[int]]  # for each axis; of the flattened tensor, if its axes are too many
    values: Array


def fetch(tensors: Sequence[Tensor]) -> list[Array | Corners]:
    affordable = sum(tensor.size for tensor in tensors) <= BUDGET
    found = [_numbers(t.read(), t) if affordable or t.size <= FEW else _read_corners(t) for t in tensors]
    blocks.verify(tensors)
    return found


def corners_of(array: Array) -> Corners:
    shape, indices = _edges(array.shape)
    return Corners(indices, array.reshape(shape)[np.ix_(*indices)])


def _edges(shape: tuple[int, ...]) -> tuple[tuple[int, ...], list[list[int]]]:
    edge = 8 if len(shape) == 1 else 2  # four float32 values in full are what fits a line
    indices = [[*range(n)] if n <= 2 * edge else [*range(edge), *range(n - edge, n)] for n in shape]
    return (shape, indices) if prod(map(len, indices)) <= FEW else _edges((prod(shape),))


def _read_corners(tensor: Tensor) -> Corners:
    shape, indices = _edges(tensor.shape)
    flat = np.empty(prod(map(len, indices)), tensor.element.carrier)
    fill, strides = tensor.reader(), c_strides(shape)
    for k, index in enumerate(product(*indices)):
        fill(sum(i * stride for i, stride in zip(index, strides, strict=True)), flat[k : k + 1])
    return Corners(indices, _numbers(flat, tensor).reshape([len(axis) for axis in indices]))


def _numbers(carried: Array, tensor: Tensor) -> Array:
    """In a stock NumPy type that holds them exactly."""
    element = tensor.element
    carried = carried if carried.size else carried.reshape(0)  # no values can still be 2**58 empty rows
    if element.carrier == element.name or element.kind == "string":
        return carried
    wide = widen(carried.reshape(-1), element)
    return wide.astype(np.int8 if element.kind == "int" else np.float32).reshape(carried.shape)
