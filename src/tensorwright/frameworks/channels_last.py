"""The kernel layouts that Keras and Flax share."""

from collections.abc import Sequence

from tensorwright.core.tensor import Tensor
from tensorwright.core.views import reshape, transpose


def conv_weight(kernel: Tensor) -> Tensor:
    """(*size, in, out) as (out, in, *size)."""
    return transpose(kernel, (kernel.ndim - 1, kernel.ndim - 2, *range(kernel.ndim - 2)))


def attention_weights(kernels: Sequence[Tensor], biases: Sequence[Tensor | None]) -> dict[str, Tensor]:
    """From the query, key and value kernels, each (in, heads, size), and the output's (heads, size, out)."""
    if any(kernel.ndim != 3 for kernel in kernels):
        raise ValueError("the kernels of attention have three axes")
    weights = {}
    for part, kernel, bias in zip(("q", "k", "v", "out"), kernels, biases, strict=True):
        matrix = reshape(kernel, (-1, kernel.shape[-1]) if part == "out" else (kernel.shape[0], -1))
        weights[f"{part}_weight"] = transpose(matrix)
        if bias is not None:
            weights[f"{part}_bias"] = reshape(bias, matrix.shape[1:])
    return weights
