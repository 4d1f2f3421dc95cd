"""A tensor is a description until someone wants its values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from tensorwright.core import limits
from tensorwright.core.elements import Array, Element, element_of
from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source
from tensorwright.core.values import Absent, Computed, Encoded, Fill, Stored, Values, extent

if TYPE_CHECKING:
    import numpy as np

# weight: learned. buffer: part of the model but not learned, as running statistics are. constant: a shape, an
# axis or the like in a graph. optimizer: its slots and step counts. gradient. work: activations and other scratch.
Role: TypeAlias = Literal["weight", "buffer", "constant", "optimizer", "gradient", "work"]
MODEL_ROLES: tuple[Role, ...] = ("weight", "buffer", "constant")
Item = TypeVar("Item")


@dataclass(frozen=True, slots=True, eq=False)
class Quantization:
    """value = (code - zero_point) * scale.

    `scale` has the rank of its tensor, or one element. Along each axis it has one entry for every `block`
    elements; without `block`, its entries share the axis evenly, so a per-row scale has the shape (rows, 1).
    """

    scale: Tensor
    zero_point: Tensor | None = None
    block: tuple[int, ...] | None = None


@dataclass(slots=True, eq=False, repr=False)
class Tensor:
    """A named, lazy array in its file's own layout. `numpy.asarray(tensor)` reads it."""

    name: str
    shape: tuple[int, ...]
    element: Element
    values: Values
    role: Role = "weight"
    encoding: str | None = None  # how it is stored, where that is not plain: "Q4_K", "sparse"
    quantization: Quantization | None = None  # set where the values are codes, and the file gives their scale
    size: int = field(init=False)  # elements

    def __post_init__(self) -> None:
        self.size = prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        """The room that the values take in the file."""
        size = self.values.stored_bytes
        return self.size * self.element.itemsize if size is None else size

    def reader(self) -> Fill:
        """Begin a pass over the values. Call `values.verify` before trusting what it gave."""
        size = self.values.stored_bytes
        if size is not None and not isinstance(self.values, Absent):
            limits.check_expansion(f"tensor {self.name!r}", size, self.size * self.element.itemsize)
        return self.values.reader()

    def read(self) -> Array:
        """All the values, checked, in the element's carrier type."""
        from tensorwright.core.blocks import read_whole

        return read_whole(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor's values are in a file, so reading them makes a copy")
        array = self.read().view(self.dtype)
        return array if dtype is None else array.astype(dtype, copy=False)

    def __repr__(self) -> str:
        return f"Tensor({self.name!r}, shape={self.shape}, dtype={self.element.name}, role={self.role})"


@lru_cache(maxsize=256)
def shared(items: tuple[Item, ...]) -> tuple[Item, ...]:
    """One object for equal tuples: a model of 100,000 tensors has a handful of shapes."""
    return items


def checked_shape(file: object, name: str, shape: Sequence[int]) -> tuple[int, ...]:
    """A shape from a file, once it is known to be one that an array can have."""
    if len(shape) <= limits.RANK:
        size = 1
        for n in shape:
            if type(n) is not int or n < 0:
                break
            size *= n or 1
        else:
            if size < 1 << 59:
                return shared(tuple(shape))
    raise FormatError(f"{file} is damaged: tensor {name!r} has the impossible shape {str(shape)[:80]}")


def c_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(prod(shape[k + 1 :]) for k in range(len(shape)))


def stored(
    name: str,
    shape: Sequence[int],
    element: Element,
    source: Source,
    offset: int = 0,
    *,
    strides: Sequence[int] | None = None,
    big_endian: bool = False,
    role: Role = "weight",
) -> Tensor:
    """A tensor at a byte offset in a source, checked against the source's size. Strides count elements."""
    shape = checked_shape(source.name, name, shape)
    count, steps = prod(shape), None
    if strides is not None:
        if len(strides) != len(shape) or any(type(s) is not int or s < 0 for s in strides):
            raise FormatError(f"{source.name} is damaged: tensor {name!r} has the strides {str(strides)[:80]}")
        if count and any(n > 1 and s != c for n, s, c in zip(shape, strides, c_strides(shape), strict=True)):
            steps = tuple(s if n > 1 else 1 for n, s in zip(shape, strides, strict=True))
            count = extent(shape, steps)
    size = count * element.itemsize
    if size and not 0 <= offset <= source.size - size:
        source.check_range(offset, size, f"tensor {name!r}")
    return Tensor(name, shape, element, Stored(source, offset, element, shape, steps, big_endian), role)


def packed(
    name: str, shape: Sequence[int], element: Element, source: Source, offset: int = 0, *, role: Role = "weight"
) -> Tensor:
    """A tensor of 1-, 2- or 4-bit elements, several to a byte, lowest bits first."""
    shape = checked_shape(source.name, name, shape)
    size = (prod(shape) * element.bits + 7) // 8
    source.check_range(offset, size, f"tensor {name!r}")

    def unpack(raw: Array) -> Array:
        import numpy as np

        mask = (1 << element.bits) - 1
        return np.hstack([(raw >> shift) & mask for shift in range(0, 8, element.bits)])

    return Tensor(name, shape, element, Encoded(source, offset, size, 8 // element.bits, 1, unpack), role)


def from_array(name: str, array: Array, role: Role = "weight") -> Tensor:
    """A tensor over values that are already in memory."""
    return Tensor(name, array.shape, element_of(array.dtype), Computed(lambda: array, name), role)
