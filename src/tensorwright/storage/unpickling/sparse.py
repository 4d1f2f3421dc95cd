"""PyTorch's sparse layouts, made dense when they are read."""

from collections.abc import Sequence
from math import prod

from tensorwright.core.elements import Array
from tensorwright.core.tensor import Tensor
from tensorwright.core.values import Computed


def sparse(file: str, layout: str, shape: tuple[int, ...], indices: Sequence[Tensor], values: Tensor) -> Tensor:
    """`layout` is "coo", with one tensor of indices, or "csr", "csc", "bsr" or "bsc", with two."""
    if layout not in ("coo", "csr", "csc", "bsr", "bsc"):
        raise ValueError(f"tensor {values.name!r} has the unknown layout {layout[:40]!r}")

    def load() -> Array:
        import numpy as np

        dense, positions = np.zeros(shape, values.dtype), [np.asarray(part) for part in indices]
        if any(part.size and part.min() < 0 for part in positions):
            raise ValueError(f"sparse tensor {values.name!r} has a negative index")
        if layout != "coo":
            _expand(dense, layout, positions[0], positions[1], np.asarray(values))
        elif len(positions[0]):
            np.add.at(dense, tuple(positions[0]), np.asarray(values))  # repeated positions add up
        else:
            dense += np.asarray(values).sum(0, dense.dtype)
        return dense

    size = sum(part.nbytes for part in (*indices, values))
    return Tensor(values.name, shape, values.element, Computed(load, file, size), encoding=f"sparse {layout.upper()}")


def _expand(dense: Array, layout: str, starts: Array, others: Array, values: Array) -> None:
    """The shape is (batch..., rows, columns, dense...), and `starts` has the batch axes and one more."""
    import numpy as np

    if not values.size:
        return
    batch = starts.ndim - 1
    count, stored, tail = prod(starts.shape[:batch]), others.shape[-1], dense.shape[batch + 2 :]
    rows, columns = dense.shape[batch : batch + 2]
    height, width = values.shape[batch + 1 : batch + 3] if layout[0] == "b" else (1, 1)
    blocks = dense.reshape(count, rows // height, height, columns // width, width, *tail).swapaxes(2, 3)
    lengths = np.diff(starts.reshape(count, -1))
    if (lengths < 0).any() or (lengths > stored).any() or (lengths.sum(1) != stored).any():
        raise ValueError("a sparse tensor's compressed indices do not add up to its number of values")
    which, line = np.divmod(np.repeat(np.arange(lengths.size), lengths.reshape(-1)), lengths.shape[1])
    position = (line, others.reshape(-1)) if layout[2] == "r" else (others.reshape(-1), line)
    np.add.at(blocks, (which, *position), values.reshape(count * stored, height, width, *tail))
