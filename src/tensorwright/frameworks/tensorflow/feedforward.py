"""Layers whose variables share a scope and have the names that tf.layers, Keras or Slim give them."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from tensorwright.core.layers import Layer, LayerKind
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import reshape, transpose
from tensorwright.frameworks.channels_last import conv_weight

Parts: TypeAlias = Mapping[str, Tensor]  # the variables of one scope, by the last parts of their names

_SYNONYMS = {
    "weights": "kernel",
    "biases": "bias",
    "depthwise_weights": "depthwise_kernel",
    "pointwise_weights": "pointwise_kernel",
    "_kernel": "kernel",  # Keras 3 keeps it in a private attribute
}
_NORM = {"gamma": "weight", "beta": "bias", "moving_mean": "running_mean", "moving_variance": "running_var"}
_TABLE = re.compile(r"(^|[/_])embeddings?$|embedding/weights$")
# A kernel and a bias here belong to a recurrent cell that we do not know, with its gates in some order.
_RECURRENT = re.compile(
    r"cell(_\d+)?(/(gates|candidate|projection)(/\w+)?)?$|(^|/)(rnn|cell_\d+|fw|bw)/(?!dense|fully_conn)\w+$", re.I
)
# These are matched against the last part of a scope.
_DENSE = re.compile(r"^(fully_connected|fc|dense)")
_DEPTHWISE = re.compile(r"depthwise|(^|_)dw")
_TRANSPOSED = re.compile(r"transpos|deconv")
_PLAIN_CONV = re.compile(r"^conv(\dd)?(_\d+)?$")
_STATELESS_NORM = re.compile(r"(layer|group|instance)_?norm|(^|_)ln")


def layers(variables: Mapping[str, Tensor]) -> list[Layer]:
    scopes: dict[str, dict[str, Tensor]] = defaultdict(dict)
    found = []
    for name, tensor in variables.items():
        scope, _, part = name.rpartition("/")
        if tensor.element.kind != "float":
            continue
        if tensor.ndim == 2 and _TABLE.search(name):
            # Keras and Slim give a table a scope of its own; others keep it among other variables.
            own_scope = part in ("embeddings", "_embeddings", "weights")
            found.append(_layer(scope if own_scope and scope else name, "embedding", {"weight": tensor}))
        else:
            scopes[scope][_SYNONYMS.get(part, part)] = tensor
    for scope, parts in scopes.items():
        if "pointwise_kernel" in parts:
            found += _separable(scope, parts)
        elif layer := _dense(scope, parts) or _depthwise(scope, parts) or _conv(scope, parts) or _norm(scope, parts):
            found.append(layer)
    return found


def _layer(name: str, kind: LayerKind, weights: dict[str, Tensor]) -> Layer:
    return Layer(name, kind, weights, tuple(weight.name for weight in weights.values()))


def _leaf(scope: str) -> str:
    return scope.rpartition("/")[2].lower()


def _says(scope: str, pattern: re.Pattern[str]) -> bool:
    return bool(pattern.search(_leaf(scope)))


def _with_bias(name: str, kind: LayerKind, weight: Tensor, parts: Parts, outputs: int) -> Layer | None:
    """Nothing, unless the scope holds just that weight and perhaps a bias that fits it."""
    if len(parts) == 1:
        return _layer(name, kind, {"weight": weight})
    if len(parts) == 2 and "bias" in parts and parts["bias"].shape == (outputs,):
        return _layer(name, kind, {"weight": weight, "bias": parts["bias"]})
    return None


def _dense(scope: str, parts: Parts) -> Layer | None:
    kernel = parts.get("kernel")
    if kernel is None or kernel.ndim != 2 or _RECURRENT.search(scope):
        return None
    # Any matrix may be called `weights`, so that name needs a bias or a scope to say which way it lies.
    if "weights" in kernel.name.rpartition("/")[2] and "bias" not in parts and not _says(scope, _DENSE):
        return None
    return _with_bias(scope, "dense", transpose(kernel), parts, kernel.shape[1])


def _depthwise(scope: str, parts: Parts) -> Layer | None:
    # Keras 3 calls it `kernel`, like any other.
    kernel = parts.get("depthwise_kernel") or (parts.get("kernel") if _says(scope, _DEPTHWISE) else None)
    if kernel is None or kernel.ndim not in (3, 4):
        return None
    *window, channels, multiplier = kernel.shape
    if "kernel" in parts and multiplier > 1 and "bias" not in parts:  # it could as well be a plain convolution
        return None
    outputs = channels * multiplier
    layer = _with_bias(scope, "conv", conv_weight(reshape(kernel, (*window, 1, outputs))), parts, outputs)
    if layer:
        layer.origin, layer.settings["groups"] = f"DepthwiseConv{len(window)}D", channels
    return layer


def _conv(scope: str, parts: Parts) -> Layer | None:
    """A transposed convolution stores (*window, out, in), so one permutation serves both kinds."""
    kernel, bias = parts.get("kernel"), parts.get("bias")
    # Attention and einsum kernels have three axes too.
    if kernel is None or not (kernel.ndim in (4, 5) or (kernel.ndim == 3 and "conv" in scope.lower())):
        return None
    *_, inputs, outputs = kernel.shape
    named = _says(scope, _TRANSPOSED) or _says(scope, _PLAIN_CONV)
    if bias is not None and inputs != outputs:
        transposed, certain = bias.shape == (inputs,), named or outputs > 1 or bias.shape == (1,)
    else:
        transposed, certain = _says(scope, _TRANSPOSED), named
    if not certain and (outputs == 1 or _says(scope, _DEPTHWISE)):  # a depthwise kernel would fit too
        return None
    kind: LayerKind = "conv_transpose" if transposed else "conv"
    layer = _with_bias(scope, kind, conv_weight(kernel), parts, inputs if transposed else outputs)
    if layer and certain:
        layer.origin = f"Conv{kernel.ndim - 2}D{'Transpose' * transposed}"
    return layer


def _separable(scope: str, parts: Parts) -> list[Layer]:
    first = {part: tensor for part, tensor in parts.items() if part == "depthwise_kernel"}
    second = {part: tensor for part, tensor in parts.items() if part not in first}
    depthwise, kernel = _depthwise(f"{scope}/depthwise", first), parts["pointwise_kernel"]
    if depthwise is None or kernel.ndim != first["depthwise_kernel"].ndim:
        return []
    pointwise = _with_bias(f"{scope}/pointwise", "conv", conv_weight(kernel), second, kernel.shape[-1])
    return [depthwise, replace(pointwise, origin=depthwise.origin.removeprefix("Depthwise"))] if pointwise else []


def _norm(scope: str, parts: Parts) -> Layer | None:
    if not parts.keys() <= _NORM.keys() or len({tensor.shape for tensor in parts.values()}) > 1:
        return None
    weights = {neutral: parts[part] for part, neutral in _NORM.items() if part in parts}
    if {"moving_mean", "moving_variance"} <= parts.keys():
        return _layer(scope, "batch_norm", weights) if parts["moving_mean"].ndim == 1 else None
    # A batch norm written out by its author has these two as well, and keeps its averages elsewhere.
    named = _STATELESS_NORM.search(_leaf(scope))
    if not named or parts.keys() != {"gamma", "beta"}:
        return None
    layer = replace(_layer(scope, "layer_norm", weights), origin=f"{(named[1] or 'layer').title()}Norm")
    if layer.origin == "LayerNorm":
        layer.notes.append(
            "Check the axes of each layer norm: tf.contrib's takes all but the batch's, and PyTorch's only the last."
        )
    return layer
