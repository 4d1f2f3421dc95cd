"""The tensors of a subgraph that have values in the file."""

import struct
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from math import prod

from tensorwright.core.elements import ELEMENTS, Array, Element
from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source
from tensorwright.core.tensor import Quantization, Tensor, checked_shape, packed, stored
from tensorwright.core.values import Absent, Computed
from tensorwright.core.views import reshape
from tensorwright.formats.tflite.flatbuffer import Table
from tensorwright.formats.tflite.schema import TYPES

SHAPE, TYPE, _BUFFER, _NAME, _QUANTIZATION, _, _SPARSITY, SIGNATURE = range(8)  # the slots of a Tensor
_EXTERNAL = 10
_BLOCKWISE = 2


def read(source: Source, buffers: Sequence[Table], tables: Sequence[Table], notes: list[str]) -> dict[int, Tensor]:
    """By their indices in the subgraph."""
    found = {k: tensor for k, table in enumerate(tables) if (tensor := _constant(source, buffers, table, k))}
    for k, tensor in found.items():
        parameters = tables[k].table(_QUANTIZATION)
        if parameters and tensor.element.kind != "string":
            tensor.quantization = _by_axis(source, tensor, parameters) or _by_block(tensor, parameters, found)
            if parameters.scalar(4, "B") and not tensor.quantization:
                notes.append(f"{tensor.name!r} is quantized in a way that is not understood, so it is only its codes")
        learned = tensor.ndim and (tensor.element.kind == "float" or tensor.element.bits < 8 or tensor.quantization)
        if not learned:
            tensor.role = "constant"
    return found


def name_of(table: Table, index: int) -> str:
    return table.text(_NAME) or f"tensor_{index}"


def span_of(source: Source, buffer: Table) -> tuple[int, int]:
    """A buffer's bytes. Those of a model past 2 GB follow the FlatBuffer, and an offset of 1 is a placeholder."""
    offset = buffer.scalar(1, "Q")
    start, size = (offset, buffer.scalar(2, "Q")) if offset > 1 else buffer.span(0)
    source.check_range(start, size, "a buffer")
    return start, size


def _constant(source: Source, buffers: Sequence[Table], table: Table, index: int) -> Tensor | None:
    start, size = span_of(source, buffers[table.scalar(_BUFFER, "I")]) if buffers else (0, 0)
    if not size and not table.scalar(_EXTERNAL, "I"):
        return None
    name, code = name_of(table, index), table.scalar(TYPE, "b")
    shape, element = checked_shape(source.name, name, table.vector(SHAPE)), ELEMENTS.get(TYPES.get(code, ""))
    if element is None:
        values = stored(name, (size,), ELEMENTS["uint8"], source, start)
        values.encoding = TYPES.get(code, f"type {code}")
        return values
    if not size:
        return Tensor(name, shape, element, Absent(f"{source.name} keeps {name!r} in another file, which is not read"))
    origin = f"{source.name} (tensor {name!r})"
    if element.kind == "string":
        return Tensor(name, shape, element, Computed(lambda: _strings(source.read(start, size)), origin, size))
    if sparsity := table.table(_SPARSITY):
        values = _plain(source, name, (size * 8 // element.bits,), element, start, size)
        return Tensor(
            name, shape, element, Computed(partial(_dense, values, shape, sparsity), origin, size), encoding="sparse"
        )
    return _plain(source, name, shape, element, start, size)


def _plain(source: Source, name: str, shape: tuple[int, ...], element: Element, start: int, size: int) -> Tensor:
    if size < (prod(shape) * element.bits + 7) // 8:
        raise FormatError(f"{source.name} is damaged: {size:,} bytes cannot hold tensor {name!r} of shape {shape}")
    return (packed if element.bits < 8 else stored)(name, shape, element, source, start)


def _dense(values: Tensor, shape: tuple[int, ...], sparsity: Table) -> Array:
    from tensorwright.formats.tflite.sparse import densify

    return densify(values, shape, sparsity)


def _strings(data: bytes) -> Array:
    """A count, the offset of each string and of the end, then the text."""
    import numpy as np

    edges = struct.unpack_from(f"<{struct.unpack_from('<I', data)[0] + 1}I", data, 4)
    if list(edges) != sorted(edges):
        raise ValueError("its strings overlap")
    return np.array([data[start:stop] for start, stop in pairwise(edges)], object)


def _by_axis(source: Source, tensor: Tensor, parameters: Table) -> Quantization | None:
    (scales, count), (zeros, zero_count) = parameters.span(2), parameters.span(3)
    if not count or (tensor.element.kind == "float" and tensor.element.bits > 8):  # a float may record only its range
        return None
    # Early converters gave a depthwise bias the axis of its kernel.
    axis = parameters.scalar(6, "i") if tensor.ndim > 1 else 0
    shape = [count if k == axis else 1 for k in range(tensor.ndim)]
    if (count > 1 and (prod(shape) != count or tensor.shape[axis] != count)) or zero_count not in (0, 1, count):
        raise FormatError(f"{source.name} is damaged: {count:,} scales do not fit axis {axis} of {tensor!r}")
    scale = stored(f"{tensor.name}/scale", shape, ELEMENTS["float32"], source, scales)
    if not zero_count:
        return Quantization(scale)
    strides = None if zero_count == count else [0] * tensor.ndim
    return Quantization(
        scale, stored(f"{tensor.name}/zero_point", shape, ELEMENTS["int64"], source, zeros, strides=strides)
    )


def _by_block(tensor: Tensor, parameters: Table, constants: dict[int, Tensor]) -> Quantization | None:
    """The scales are another tensor, with one for each run of values along the last axis."""
    details = parameters.table(5)
    if parameters.scalar(4, "B") != _BLOCKWISE or details is None or details.scalar(1, "i") >= 0:
        return None
    scale, block = constants.get(details.scalar(0, "i")), details.scalar(2, "i")
    if scale is None or block < 1 or not tensor.ndim or tensor.shape[-1] % block or scale.size * block != tensor.size:
        return None
    scale.role = "buffer"
    return Quantization(reshape(scale, (*tensor.shape[:-1], tensor.shape[-1] // block)))
