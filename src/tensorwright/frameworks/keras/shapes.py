"""The output shapes of the stock layers that reshape a map. Shapes omit the batch, and 0 is an unknown length."""

import re
from math import prod
from typing import Any, TypeAlias

from tensorwright.formats.keras.architecture import Spec

Size: TypeAlias = tuple[int, ...]

_SPATIAL = re.compile(
    r"(Depthwise|Separable|Global)?(Conv|MaxPooling|AveragePooling|UpSampling|ZeroPadding|Cropping)\dD(Transpose)?"
)


def channels_first(spec: Spec) -> bool:
    return spec.get("data_format", "dim_ordering") in ("channels_first", "th")


def output_shape(kind: str, spec: Spec, inputs: list[Size | None]) -> Size | None:
    """None for a layer that is not listed here, or whose input is unknown."""
    shape = inputs[0]
    if kind == "Reshape":
        target = spec.get("target_shape")
        return tuple(prod(shape or (0,)) // -prod(target) if n == -1 else n for n in target)
    if not shape:
        return None
    if _SPATIAL.fullmatch(kind):
        channels, *size = shape if channels_first(spec) else (shape[-1], *shape[:-1])
        size, channels = _size(kind, spec, size), _channels(kind, spec, channels)
        return (channels, *size) if channels_first(spec) else (*size, channels)
    if kind == "Flatten":
        return (prod(shape),)
    if kind == "Dense":
        return (*shape[:-1], spec.get("units", "output_dim"))
    if kind == "Embedding":
        return (*shape, spec.get("output_dim"))
    if kind == "Permute":
        return tuple(shape[axis - 1] for axis in spec.get("dims"))
    if kind == "Resizing" and not channels_first(spec):
        return (spec.get("height"), spec.get("width"), shape[-1])
    if kind == "Concatenate" and all(inputs):
        axis = spec.get("axis", default=-1) % (len(shape) + 1) - 1
        lengths = [other[axis] for other in inputs if other]
        return (*shape[:axis], sum(lengths) if all(lengths) else 0, *shape[axis + 1 :])
    if kind in ("Add", "Subtract", "Multiply") and all(other and len(other) == len(shape) for other in inputs):
        return tuple(max(lengths) if all(lengths) else 0 for lengths in zip(*filter(None, inputs), strict=True))
    return shape if kind.startswith("Random") and kind not in ("RandomCrop", "RandomHeight", "RandomWidth") else None


def _channels(kind: str, spec: Spec, channels: int) -> int:
    if kind.startswith("Depthwise"):
        return channels * int(spec.get("depth_multiplier", default=1))
    return int(spec.get("filters", "nb_filter", default=channels))


def _size(kind: str, spec: Spec, size: list[int]) -> list[int]:
    def each(*keys: str, default: Any = 1) -> list[Any]:
        value = spec.get(*keys, default=default)
        return value if isinstance(value, list) else [value] * len(size)

    if kind.startswith("Global"):
        return [1] * len(size) if spec.get("keepdims") else []
    if kind.startswith("UpSampling"):
        return [n * factor for n, factor in zip(size, each("size", "length"), strict=True)]
    if kind.startswith(("ZeroPadding", "Cropping")):
        sign, margins = -1 if kind[0] == "C" else 1, each("padding", "cropping")
        margins = [margins] if len(size) == 1 and len(margins) == 2 else margins
        totals = [sum(margin) if isinstance(margin, list) else 2 * margin for margin in margins]
        return [n and n + sign * total for n, total in zip(size, totals, strict=True)]
    old_window = [spec.get("nb_row"), spec.get("nb_col")]
    window = each("kernel_size", "pool_size", "filter_length", "pool_length", default=old_window)
    strides = each("strides", "subsample", "subsample_length", "stride", default=window if "Pool" in kind else 1)
    reach = [(k - 1) * rate + 1 for k, rate in zip(window, each("dilation_rate", "atrous_rate"), strict=True)]
    padding = spec.get("padding", "border_mode")
    axes = list(zip(size, reach, strides, strict=True))
    if kind.endswith("Transpose"):
        if spec.get("output_padding") is not None:
            return [0] * len(size)
        return [n and n * s + (max(k - s, 0) if padding == "valid" else 0) for n, k, s in axes]
    growth = {"valid": -1, "full": 1}.get(padding, 0)
    return [n and -(-(n + growth * (k - 1)) // s) for n, k, s in axes]
