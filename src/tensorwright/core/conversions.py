"""Lazy tensors whose values are worked out from another's, a block at a time."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from tensorwright.core.blocks import scratch
from tensorwright.core.elements import ELEMENTS, Array, Element
from tensorwright.core.tensor import Quantization, Tensor
from tensorwright.core.values import Fill, Values, covering
from tensorwright.core.widening import widen


def numbers(tensor: Tensor) -> Array:
    """A small tensor's values in float64."""
    return widen(tensor.read().reshape(-1), tensor.element).astype(np.float64).reshape(tensor.shape)


def cast(tensor: Tensor, element: Element) -> Tensor:
    """The values rounded to float32 or float64."""
    return Tensor(tensor.name, tensor.shape, element, _Cast(tensor), tensor.role)


def dequantized(codes: Tensor, quantization: Quantization) -> Tensor:
    """What the codes stand for."""
    element = ELEMENTS["float32" if codes.element.bits <= 16 else "float64"]
    values = Dequantized(codes, quantization)
    return Tensor(codes.name, codes.shape, element, values, codes.role, f"scaled {codes.element.name}")


@dataclass(slots=True, eq=False)
class _Cast(Values):
    original: Tensor

    def reader(self) -> Fill:
        read, element = self.original.reader(), self.original.element

        def fill(start: int, out: Array) -> None:
            raw = np.empty(len(out), element.carrier)
            read(start, raw)
            out[:] = widen(raw, element, "cast")

        return fill

    @property
    def splittable(self) -> bool:
        return self.original.values.splittable

    @property
    def place(self) -> Hashable:
        return type(self), self.original.values.place

    def verify(self) -> None:
        self.original.values.verify()


@dataclass(slots=True, eq=False)
class Dequantized(_Cast):
    quantization: Quantization

    def reader(self) -> Fill:
        read_codes = _Cast.reader(self)
        scale = _Spread(self.quantization.scale, self.original.shape, self.quantization.block)
        zero_point = self.quantization.zero_point
        zero = zero_point and _Spread(zero_point, self.original.shape, self.quantization.block)

        def fill(start: int, out: Array) -> None:
            read_codes(start, out)
            if zero:
                out -= zero.over(start, out)
            out *= scale.over(start, out)

        return fill

    @property
    def place(self) -> Hashable:
        return self.original.values.place, self.quantization.scale.values.place


class _Spread:
    """A scale or a zero point, repeated to line up with any range of its tensor."""

    def __init__(self, entries: Tensor, shape: tuple[int, ...], block: tuple[int, ...] | None) -> None:
        self._entries = numbers(entries)
        if entries.size > 1:
            block = block or tuple(-(-n // count) for n, count in zip(shape, entries.shape, strict=True))
            if len(shape) == 1:  # as a column, so that a range never needs more than its own rows
                self._entries, shape, block = self._entries[:, None], (*shape, 1), (*block, 1)
            self._shape, self._block = shape, block

    def over(self, start: int, out: Array) -> Array:
        if self._entries.size == 1:
            return self._entries.reshape(()).astype(out.dtype)
        width = self._shape[-1]
        span, wanted = covering(start, len(out), width)
        rows = np.unravel_index(np.arange(span.start, span.stop), self._shape[:-1])
        entries = self._entries[tuple(row // block for row, block in zip(rows, self._block, strict=False))]
        spread = scratch("spread", out.dtype, entries.size * self._block[-1]).reshape(*entries.shape, -1)
        spread[...] = entries[..., None]
        return spread.reshape(len(entries), -1)[:, :width].reshape(-1)[wanted]
