"""Layers whose variables share a scope and have the names that tf.layers, Keras or Slim give them."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

from tensorwright.core.layers import Layer, LayerKind
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import reshape, transpose

Parts: TypeAlias = Mapping[str, Tensor]
Found: TypeAlias = tuple[LayerKind, dict[str, Tensor]] | None

_SYNONYMS = {"weights": "kernel", "biases": "bias", "depthwise_weights": "depthwise_kernel"}
_SYNONYMS |= {"pointwise_weights": "pointwise_kernel", "embeddings": "embedding"}
_NORM = {"gamma": "weight", "beta": "bias", "moving_mean": "running_mean", "moving_variance": "running_var"}
# A kernel and a bias here belong to a recurrent cell that we do not know, with its gates in some order.
_RECURRENT = re.compile(
    r"cell(_\d+)?(/(gates|candidate|projection)(/\w+)?)?$|(^|/)(rnn|cell_\d+|fw|bw)/(?!dense|fully_conn)\w+$", re.I
)
_TRANSPOSED = re.compile(r"transpos|deconv|conv(\dd)?_?t\b", re.IGNORECASE)
_EMBEDDING = re.compile(r"embed", re.IGNORECASE)


def layers(variables: Mapping[str, Tensor]) -> list[Layer]:
    scopes: dict[str, dict[str, Tensor]] = defaultdict(dict)
    found = []
    for name, tensor in variables.items():
        scope, _, part = name.rpartition("/")
        if tensor.ndim == 2 and part.endswith("_embeddings"):  # several tables side by side, as in BERT
            found.append(_layer(name, ("embedding", {"weight": tensor})))
        elif part != "ExponentialMovingAverage":
            part = part.lstrip("_")  # Keras 3 keeps some weights in private attributes
            scopes[scope][_SYNONYMS.get(part, part)] = tensor
    for scope, parts in scopes.items():
        if _RECURRENT.search(scope) or any(tensor.element.kind != "float" for tensor in parts.values()):
            continue
        if "pointwise_kernel" in parts:
            found += _separable(scope, parts)
        elif weights := _embedding(scope, parts) or _depthwise(scope, parts) or _linear(scope, parts) or _norm(parts):
            found.append(_layer(scope, weights))
    return found


def _layer(name: str, found: tuple[LayerKind, dict[str, Tensor]]) -> Layer:
    kind, weights = found
    return Layer(name, kind, weights, tuple(weight.name for weight in weights.values()))


def _leaf(scope: str) -> str:
    return scope.rpartition("/")[2].lower()


def _with_bias(kind: LayerKind, weight: Tensor, parts: Parts, outputs: int) -> Found:
    """Nothing, unless the scope holds just that weight and perhaps a bias that fits it."""
    if len(parts) == 1:
        return kind, {"weight": weight}
    if len(parts) == 2 and "bias" in parts and parts["bias"].shape == (outputs,):
        return kind, {"weight": weight, "bias": parts["bias"]}
    return None


def _embedding(scope: str, parts: Parts) -> Found:
    (part, table), *others = parts.items()
    named = part == "embedding" or (part == "kernel" and table.name.endswith("weights") and _EMBEDDING.search(scope))
    return ("embedding", {"weight": table}) if named and table.ndim == 2 and not others else None


def _linear(scope: str, parts: Parts) -> Found:
    kernel = parts.get("kernel")
    if kernel is None or not 2 <= kernel.ndim <= 5:
        return None
    *_, inputs, outputs = kernel.shape
    if kernel.ndim == 2:
        # Any matrix may be called `weights`, so that name needs a bias, or Slim's scope, to say which way it lies.
        certain = (
            "kernel" in kernel.name.rpartition("/")[2] or "bias" in parts or _leaf(scope).startswith(("fully", "fc"))
        )
        return _with_bias("dense", transpose(kernel), parts, outputs) if certain else None
    if kernel.ndim == 3 and "conv" not in scope.lower():  # attention and einsum kernels have three axes too
        return None
    # A transposed convolution stores (*window, out, in), so the same permutation serves both kinds.
    weight = transpose(kernel, (kernel.ndim - 1, kernel.ndim - 2, *range(kernel.ndim - 2)))
    if inputs != outputs and "bias" in parts:
        transposed = parts["bias"].shape == (inputs,)
    else:
        transposed = bool(_TRANSPOSED.search(_leaf(scope)))
    return _with_bias("conv_transpose" if transposed else "conv", weight, parts, inputs if transposed else outputs)


def _depthwise(scope: str, parts: Parts) -> Found:
    # Keras 3 calls it `kernel`, like any other.
    kernel = parts.get("depthwise_kernel") or (
        parts.get("kernel") if _leaf(scope).startswith("depthwise_conv") else None
    )
    if kernel is None or kernel.ndim not in (3, 4):
        return None
    *window, channels, multiplier = kernel.shape
    flat = reshape(kernel, (*window, 1, channels * multiplier))
    weight = transpose(flat, (flat.ndim - 1, flat.ndim - 2, *range(len(window))))
    return _with_bias("conv", weight, parts, channels * multiplier)


def _separable(scope: str, parts: Parts) -> list[Layer]:
    first = {part: tensor for part, tensor in parts.items() if part == "depthwise_kernel"}
    second = {part.removeprefix("pointwise_"): tensor for part, tensor in parts.items() if part not in first}
    depthwise, pointwise = _depthwise("", first), _linear("conv", second)
    if not depthwise or not pointwise or pointwise[0] != "conv":
        return []
    return [_layer(f"{scope}/depthwise", depthwise), _layer(f"{scope}/pointwise", pointwise)]


def _norm(parts: Parts) -> Found:
    if not parts.keys() <= _NORM.keys() or len({tensor.shape for tensor in parts.values()}) > 1:
        return None
    weights = {neutral: parts[part] for part, neutral in _NORM.items() if part in parts}
    if {"moving_mean", "moving_variance"} <= parts.keys():
        return ("batch_norm", weights) if parts["moving_mean"].ndim == 1 else None
    return ("layer_norm", weights) if parts.keys() == {"gamma", "beta"} else None
