"""Rearranging tensors without reading them. Views of stored tensors stay offsets and strides."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import prod

from tensorwright.core.elements import Array, Element
from tensorwright.core.tensor import Tensor, c_strides, stored
from tensorwright.core.values import Computed, Fill, Stored, Values, covering


def reshape(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """The same elements in C order under another shape, which may hold one -1."""
    shape = tuple(tensor.size // max(1, -prod(shape)) if n == -1 else n for n in shape)
    if prod(shape) != tensor.size:
        raise ValueError(f"tensor {tensor.name!r} of shape {tensor.shape} does not fit the shape {shape}")
    return Tensor(tensor.name, shape, tensor.element, tensor.values, tensor.role, tensor.encoding)


def transpose(tensor: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    order = tuple(reversed(range(tensor.ndim)) if axes is None else axes)
    if sorted(order) != list(range(tensor.ndim)):
        raise ValueError(f"tensor {tensor.name!r} of shape {tensor.shape} does not have the axes {order}")
    shape = tuple(tensor.shape[k] for k in order)
    if (strides := strides_of(tensor)) is not None:
        return _restrided(tensor, shape, [strides[k] for k in order], 0)
    return derive(tensor, shape, lambda: tensor.read().transpose(order))


def narrow(tensor: Tensor, axis: int, start: int, stop: int) -> Tensor:
    """The slice start:stop along one axis."""
    if not 0 <= start <= stop <= tensor.shape[axis]:
        raise ValueError(f"tensor {tensor.name!r} of shape {tensor.shape} has no {start}:{stop} on axis {axis}")
    axis %= tensor.ndim
    shape = (*tensor.shape[:axis], stop - start, *tensor.shape[axis + 1 :])
    if (strides := strides_of(tensor)) is not None:
        return _restrided(tensor, shape, strides, start * strides[axis])
    if axis == 0:
        return Tensor(tensor.name, shape, tensor.element, _Window(tensor, start * prod(shape[1:])), tensor.role)
    return derive(tensor, shape, lambda: tensor.read()[(*[slice(None)] * axis, slice(start, stop))])


def split(tensor: Tensor, parts: int, axis: int = 0) -> list[Tensor]:
    """Equal slices along one axis: the gates of a fused matrix, for example."""
    size, rest = divmod(tensor.shape[axis], parts)
    if rest:
        raise ValueError(f"tensor {tensor.name!r} of shape {tensor.shape} does not split into {parts} parts")
    return [narrow(tensor, axis, k * size, (k + 1) * size) for k in range(parts)]


def concatenate(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors of one element type. The result takes the first one's name."""
    first = parts[0]
    axis %= first.ndim
    if len({(p.element, p.ndim, p.shape[:axis], p.shape[axis + 1 :]) for p in parts}) > 1:
        raise ValueError(f"{', '.join(map(repr, parts[:8]))} do not join on axis {axis}")
    if len(parts) == 1:
        return replace(first)
    shape = (*first.shape[:axis], sum(p.shape[axis] for p in parts), *first.shape[axis + 1 :])
    values = _Joined(parts) if prod(shape[:axis]) <= 1 else _Interleaved(parts, prod(shape[:axis]))
    return Tensor(first.name, shape, first.element, values, first.role)


def derive(like: Tensor, shape: Sequence[int], load: Callable[[], Array], element: Element | None = None) -> Tensor:
    """A tensor computed whole from others when it is read, with the name and role of `like`."""
    return Tensor(like.name, tuple(shape), element or like.element, Computed(load, f"tensor {like.name!r}"), like.role)


def strides_of(tensor: Tensor) -> tuple[int, ...] | None:
    """A stored tensor's strides in elements; None where no strides describe it."""
    values = tensor.values
    if not isinstance(values, Stored):
        return None
    if values.strides is None:
        return c_strides(tensor.shape)
    return values.strides if values.shape == tensor.shape else None


def _restrided(tensor: Tensor, shape: Sequence[int], strides: Sequence[int], skip: int) -> Tensor:
    old = tensor.values
    assert isinstance(old, Stored)
    offset = old.offset + skip * tensor.element.itemsize
    view = stored(tensor.name, shape, tensor.element, old.source, offset, strides=strides, big_endian=old.big_endian)
    view.role = tensor.role
    return view


@dataclass(slots=True, eq=False)
class _Window(Values):
    whole: Tensor
    start: int

    def reader(self) -> Fill:
        fill = self.whole.reader()
        return lambda start, out: fill(self.start + start, out)

    @property
    def splittable(self) -> bool:
        return self.whole.values.splittable

    @property
    def place(self) -> Hashable:
        return self.whole.values.place, self.start

    def verify(self) -> None:
        self.whole.values.verify()


@dataclass(slots=True, eq=False)
class _Joined(Values):
    """One part after another."""

    parts: Sequence[Tensor]

    def reader(self) -> Fill:
        edges = [0, *accumulate(part.size for part in self.parts)]
        current: dict[int, Fill] = {}

        def fill(start: int, out: Array) -> None:
            while len(out):
                k = bisect_right(edges, start) - 1
                if k not in current:
                    current.clear()
                    current[k] = self.parts[k].reader()
                count = min(len(out), edges[k + 1] - start)
                current[k](start - edges[k], out[:count])
                start, out = start + count, out[count:]

        return fill

    @property
    def splittable(self) -> bool:
        return all(part.values.splittable for part in self.parts)

    def verify(self) -> None:
        for part in self.parts:
            part.values.verify()


@dataclass(slots=True, eq=False)
class _Interleaved(_Joined):
    """Each of `rows` rows takes one row from every part."""

    rows: int

    def reader(self) -> Fill:
        import numpy as np

        readers = [(part.size // self.rows, part.reader()) for part in self.parts if part.size]
        width = sum(columns for columns, _ in readers)

        def fill(start: int, out: Array) -> None:
            rows, wanted = covering(start, len(out), width)
            pieces = [np.empty((len(rows), columns), out.dtype) for columns, _ in readers]
            for piece, (columns, read) in zip(pieces, readers, strict=True):
                read(rows.start * columns, piece.reshape(-1))
            out[:] = np.hstack(pieces).reshape(-1)[wanted]

        return fill
