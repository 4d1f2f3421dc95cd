"""The stock module that computes a neutral layer, as a line of Python, or the reason why none does."""

import re
from collections.abc import Callable
from typing import NamedTuple

from tensorwright.core.layers import Layer
from tensorwright.frameworks.pytorch.state import has_bias


class Constructor(NamedTuple):
    call: str  # holds only numbers and our own words, never text from the file
    unknown: tuple[str, ...] = ()  # what the weights load without, but the module's results depend on


def inexact(layer: Layer) -> str | None:
    """What the layer computes that neither PyTorch's stock module nor cuDNN does."""
    settings = layer.settings
    if layer.rnn:
        if layer.rnn.cell == "gru" and settings.get("reset_after", True) is None:
            return "the file does not say whether its reset gate acts before or after the recurrent matrix"
        if layer.rnn.cell == "gru" and not settings.get("reset_after", True):
            return "it is a GRU that applies its reset gate before the recurrent matrix, not after"
        if len(layer.rnn.gates) > 1 and settings.get("gate_activation", "sigmoid") != "sigmoid":
            return f"its gates use {settings['gate_activation']}, not sigmoid"
    if layer.kind == "prelu" and layer.weights["weight"].ndim != 1:
        return "it has a slope for every position, and nn.PReLU has one for each channel"
    if layer.kind == "batch_norm" and any(weight.ndim != 1 for weight in layer.weights.values()):
        return "it has statistics along several axes, and nn.BatchNorm has them along one"
    if layer.kind.startswith("conv") and not 3 <= layer.weights["weight"].ndim <= 5:
        return "its kernel does not have one, two or three axes"
    if layer.kind == "attention":
        width = layer.weights["q_weight"].shape[1]
        if any(weight.shape[0] != width for weight in layer.weights.values()):
            return f"its heads do not add up to its width of {width}, as those of nn.MultiheadAttention must"
    return None


def constructor(layer: Layer, previous: Layer | None = None) -> Constructor:
    if layer.kind == "batch_norm":
        return _batch_norm(layer, previous)
    return _CONSTRUCTORS[layer.kind](layer)


def _call(module: str, *sizes: object, **options: object) -> str:
    """Options that are None are left at their defaults."""
    named = (f"{name}={value!r}" for name, value in options.items() if value is not None)
    return f"nn.{module}({', '.join([*map(repr, sizes), *named])})"


def _unless(present: bool) -> bool | None:
    return None if present else False


def _number(layer: Layer, setting: str) -> float | None:
    value = layer.settings.get(setting)
    # Seven digits undo the float32 that most files keep such a number in.
    return None if value is None else float(f"{float(value):.7g}")


def _lacking(layer: Layer, **words: str) -> tuple[str, ...]:
    return tuple(word for setting, word in words.items() if layer.settings.get(setting) is None)


def _has_class(layer: Layer) -> bool:
    return bool(layer.origin) and " or " not in layer.origin


def _dense(layer: Layer) -> Constructor:
    outputs, inputs = layer.weights["weight"].shape
    return Constructor(_call("Linear", inputs, outputs, bias=_unless(has_bias(layer))))


def _embedding(layer: Layer) -> Constructor:
    return Constructor(_call("Embedding", *layer.weights["weight"].shape))


def _conv(layer: Layer) -> Constructor:
    whole, grouped, *kernel = layer.weights["weight"].shape
    transposed = layer.kind == "conv_transpose"
    known = layer.settings.get("groups")
    groups = int(known or (layer.weights["bias"].size // grouped if transposed and has_bias(layer) else 1))
    channels = (whole, grouped * groups) if transposed else (grouped * groups, whole)
    module = f"{'ConvTranspose' if transposed else 'Conv'}{len(kernel)}d"
    size = kernel[0] if len(set(kernel)) == 1 else tuple(kernel)
    call = _call(module, *channels, size, groups=groups if groups > 1 else None, bias=_unless(has_bias(layer)))
    unknown = ("stride", "padding", "dilation", *_lacking(layer, groups="groups"))
    # Without a class, only a bias that fits one of the kernel's sides tells which way the layer runs.
    certain = _has_class(layer) or (has_bias(layer) and whole != grouped)
    return Constructor(call, unknown if certain else ("whether transposed", *unknown))


def _batch_norm(layer: Layer, previous: Layer | None) -> Constructor:
    weights, rank = layer.weights, _norm_rank(layer)
    likely = previous.weights["weight"].ndim - 2 if previous and previous.kind.startswith("conv") else 1
    call = _call(
        f"BatchNorm{rank or likely}d",
        next(iter(weights.values())).size,
        eps=_number(layer, "epsilon"),
        affine=_unless("weight" in weights or "bias" in weights),
        track_running_stats=_unless("running_mean" in weights),
    )
    return Constructor(call, (*(["1d/2d/3d"] if rank is None else []), *_lacking(layer, epsilon="eps")))


def _norm_rank(layer: Layer) -> int | None:
    """Torch7 has a class for each rank of input, as PyTorch has."""
    if not (match := re.fullmatch(r"(?:nn|cudnn)\.(|Spatial|Volumetric)BatchNormalization", layer.origin)):
        return None
    return 1 + ("", "Spatial", "Volumetric").index(match[1])


def _layer_norm(layer: Layer) -> Constructor:
    shape, origin = next(iter(layer.weights.values())).shape, layer.origin.lower()
    size, eps, bias = shape[0] if len(shape) == 1 else shape, _number(layer, "epsilon"), _unless(has_bias(layer))
    unknown = _lacking(layer, epsilon="eps")
    if ("rms" in origin or "simplified" in origin) and not has_bias(layer):  # the second is onnxruntime's word
        return Constructor(_call("RMSNorm", size, eps=eps), unknown)
    if "instance" in origin:
        return Constructor(_call("GroupNorm", size, size, eps=eps, bias=bias), unknown)
    if "group" in origin:
        call = _call("GroupNorm", int(layer.settings.get("groups") or 1), size, eps=eps, bias=bias)
        return Constructor(call, (*_lacking(layer, groups="num_groups"), *unknown))
    # With neither a bias nor its settings, what passes for a layer norm is as likely an RMS norm.
    certain = "layer" in origin and _has_class(layer) and (has_bias(layer) or eps is not None)
    return Constructor(_call("LayerNorm", size, eps=eps, bias=bias), unknown if certain else ("which norm", *unknown))


def _prelu(layer: Layer) -> Constructor:
    return Constructor(_call("PReLU", layer.weights["weight"].size))


def _attention(layer: Layer) -> Constructor:
    width, keys, values = (layer.weights[f"{part}_weight"].shape[1] for part in "qkv")
    call = _call(
        "MultiheadAttention",
        width,
        int(layer.settings.get("heads") or 1),
        bias=_unless(has_bias(layer)),
        kdim=None if keys == width else keys,
        vdim=None if values == width else values,
        batch_first=bool(layer.settings.get("batch_first")) or None,
    )
    return Constructor(call, _lacking(layer, heads="num_heads", batch_first="batch_first"))


def _recurrent(layer: Layer) -> Constructor:
    rnn = layer.rnn
    assert rnn
    call = _call(
        "RNN" if len(rnn.gates) == 1 else rnn.cell.upper(),
        rnn.input_size,
        rnn.hidden_size,
        num_layers=rnn.layers if rnn.layers > 1 else None,
        nonlinearity=rnn.cell if rnn.cell == "relu" else None,
        bias=_unless(has_bias(layer)),
        batch_first=bool(layer.settings.get("batch_first")) or None,
        dropout=_number(layer, "dropout") or None if rnn.layers > 1 else None,  # it acts between layers
        bidirectional=rnn.bidirectional or None,
        proj_size=rnn.projection or None,
    )
    unsure = ["nonlinearity"] if layer.settings.get("nonlinearity", rnn.cell) is None else []
    return Constructor(call, (*unsure, *_lacking(layer, batch_first="batch_first")))


_CONSTRUCTORS: dict[str, Callable[[Layer], Constructor]] = {
    "dense": _dense,
    "embedding": _embedding,
    "conv": _conv,
    "conv_transpose": _conv,
    "layer_norm": _layer_norm,
    "prelu": _prelu,
    "attention": _attention,
    "recurrent": _recurrent,
}
