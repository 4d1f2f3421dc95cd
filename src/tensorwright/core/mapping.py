"""A view that rearranges rows as they are read, a few at a time, so that memory stays flat."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tensorwright.core.elements import Array
from tensorwright.core.tensor import Tensor
from tensorwright.core.values import Fill, Values, covering


def map_rows(tensor: Tensor, width: int, function: Callable[[Array], Array]) -> Tensor:
    """A tensor of the same shape whose values are `function` of (rows, width) arrays of this one's carrier."""
    return Tensor(tensor.name, tensor.shape, tensor.element, _Mapped(tensor, width, function), tensor.role)


@dataclass(slots=True, eq=False)
class _Mapped(Values):
    whole: Tensor
    width: int
    function: Callable[[Array], Array]

    def reader(self) -> Fill:
        import numpy as np

        read = self.whole.reader()

        def fill(start: int, out: Array) -> None:
            rows, wanted = covering(start, len(out), self.width)
            raw = np.empty((len(rows), self.width), out.dtype)
            read(rows.start * self.width, raw.reshape(-1))
            out[:] = self.function(raw).reshape(-1)[wanted]

        return fill

    @property
    def splittable(self) -> bool:
        return self.whole.values.splittable

    def verify(self) -> None:
        self.whole.values.verify()
