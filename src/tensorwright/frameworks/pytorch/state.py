"""A neutral layer's weights as the stock PyTorch module holds them. Everything here stays lazy."""

from dataclasses import replace
from math import prod

from tensorwright.core.elements import ELEMENTS, Array, Element
from tensorwright.core.layers import Layer
from tensorwright.core.mapping import map_rows
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import concatenate, derive


def fold_forget_bias(layer: Layer) -> Layer:
    """The layer with the constant that TensorFlow 1 adds at run time stored in its forget gates' biases.

    A layer that has no such constant, or whose constant is unknown, is returned as it is.
    """
    amount, rnn = layer.settings.get("forget_bias"), layer.rnn
    if not amount or rnn is None:
        return layer
    weights = dict(layer.weights)
    for block in rnn.blocks:
        if block.kind == "bias_ih":
            bias = weights.get(block.name) or _filled(weights["weight_ih_l0"], block.shape, 0)
            first = block.gates.index("f") * rnn.hidden_size
            weights[block.name] = _raised(bias, slice(first, first + rnn.hidden_size), amount)
    note = f"The forget bias of {amount:g}, which the source added at run time, is now part of bias_ih."
    return replace(layer, weights=weights, settings=layer.settings | {"forget_bias": 0.0}, notes=[*layer.notes, note])


def order_columns(layer: Layer) -> Layer:
    """A dense layer that follows a channels-last map, with its columns in the order of a channels-first one."""
    if "flattened" not in layer.settings:
        return layer
    settings, weight = dict(layer.settings), layer.weights["weight"]
    *spatial, channels = settings.pop("flattened")
    ordered = map_rows(weight, weight.shape[1], lambda rows: rows.reshape(-1, prod(spatial), channels).swapaxes(1, 2))
    note = (
        f"The columns of {layer.name!r} are reordered for a map flattened as {(channels, *spatial)}, channels first; "
        f"the source flattened {(*spatial, channels)}."
    )
    return replace(layer, weights=layer.weights | {"weight": ordered}, settings=settings, notes=[*layer.notes, note])


def recurrent_weights(layer: Layer) -> dict[str, Tensor]:
    """Every weight of a recurrent stack, in order. A bias that the source does not have adds nothing: zeros."""
    assert layer.rnn
    like = layer.weights["weight_ih_l0"]
    zeros = {name: _filled(like, shape, 0) for name, shape in layer.rnn.shapes.items() if len(shape) == 1}
    weights = zeros | layer.weights
    layer.rnn.check({name: weight.shape for name, weight in weights.items()})
    return {name: weights[name] for name in layer.rnn.shapes}


def has_bias(layer: Layer) -> bool:
    return any("bias" in name for name in layer.weights)


def state_dict(layer: Layer) -> dict[str, Tensor]:
    """What the module of `constructor(layer)` loads strictly."""
    if layer.kind == "recurrent":
        return {name: w for name, w in recurrent_weights(layer).items() if name.startswith("weight") or has_bias(layer)}
    if layer.kind == "attention":
        return _attention(layer)
    weights = dict(layer.weights)
    if layer.kind in ("batch_norm", "layer_norm") and "bias" in weights:
        weights = {"weight": _filled(weights["bias"], weights["bias"].shape, 1)} | weights
    if layer.kind == "batch_norm":
        like = next(iter(weights.values()))
        if "weight" in weights:
            weights.setdefault("bias", _filled(like, like.shape, 0))
        if "running_mean" in weights:
            weights["num_batches_tracked"] = _filled(like, (), 0, ELEMENTS["int64"])
    return weights


def _attention(layer: Layer) -> dict[str, Tensor]:
    weights = layer.weights
    inputs = [weights[f"{part}_weight"] for part in "qkv"]
    if len({weight.shape for weight in inputs}) == 1:
        state = {"in_proj_weight": concatenate(inputs)}
    else:
        state = {f"{part}_proj_weight": weight for part, weight in zip("qkv", inputs, strict=True)}
    state["out_proj.weight"] = weights["out_weight"]
    if has_bias(layer):
        *biases, state["out_proj.bias"] = (
            weights.get(f"{part}_bias") or _filled(inputs[0], inputs[0].shape[:1], 0) for part in ("q", "k", "v", "out")
        )
        state["in_proj_bias"] = concatenate(biases)
    return state


def _filled(like: Tensor, shape: tuple[int, ...], value: int, element: Element | None = None) -> Tensor:
    def load() -> Array:
        import numpy as np

        return np.full(shape, value, (element or like.element).dtype)

    return derive(like, shape, load, element)


def _raised(bias: Tensor, rows: slice, amount: float) -> Tensor:
    def load() -> Array:
        values = bias.read().view(bias.dtype)
        values[rows] += bias.dtype.type(amount)
        return values

    return derive(bias, bias.shape, load)
