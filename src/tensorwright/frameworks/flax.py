"""The usual layers of Flax linen and NNX in the neutral layout. A checkpoint gives only names and shapes."""

import re
from contextlib import suppress
from typing import Any

from tensorwright.core.gates import NEUTRAL
from tensorwright.core.layers import Layer, LayerKind
from tensorwright.core.model import Model
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import concatenate, derive, reshape, transpose
from tensorwright.frameworks.channels_last import attention_weights, conv_weight

_COLLECTIONS = ("params", "batch_stats")
_PROJECTIONS = ("query", "key", "value", "out")
_CELLS = {cell: NEUTRAL[cell] for cell in ("lstm", "gru")}  # linen has a dense layer for each gate and side: "ii", "hf"
_COMPOSITES = {
    frozenset(_PROJECTIONS): "attention",
    **{frozenset(side + gate for side in "ih" for gate in gates): cell for cell, gates in _CELLS.items()},
}
_GPT_2 = ("c_attn", "q_attn", "c_proj", "c_fc")
_NORM_WEIGHTS = {"scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


def layers(model: Model) -> list[Layer]:
    found = []
    modules = _modules(model)
    turned = _turned(modules)
    for path, (composite, own) in modules.items():
        with suppress(ValueError, LookupError):  # shapes that no stock layer has
            if path in turned:
                own = own | {"kernel": transpose(own["kernel"])}
            if layer := _composite(path, composite, own) if composite else _simple(path, own):
                found.append(layer)
    return found


def _turned(modules: dict[str, tuple[str | None, dict[str, Tensor]]]) -> set[str]:
    """GPT-2's projections in `transformers` store (out, in). Some are square, so their neighbours must show it."""
    found = {
        path: (own["kernel"].shape, own["bias"].size)
        for path, (_, own) in modules.items()
        if path.rpartition("/")[2] in _GPT_2 and own.keys() == {"kernel", "bias"} and own["kernel"].ndim == 2
    }
    return set(found) if any(rows == outputs != columns for (rows, columns), outputs in found.values()) else set()


def _modules(model: Model) -> dict[str, tuple[str | None, dict[str, Tensor]]]:
    """Each module's tensors from every collection, and what it is if it is made of other modules."""
    simple: dict[str, dict[str, Tensor]] = {}
    for name, tensor in model.items():
        if tensor.role in ("weight", "buffer"):
            keys = name.removesuffix("/value").split("/") if "/" in name else name.split(".")  # NNX boxes its values
            own = simple.setdefault("/".join(key for key in keys[:-1] if key not in _COLLECTIONS), {})
            own[name if keys[-1] in own else keys[-1]] = tensor  # a name met twice makes the module unrecognisable
    children: dict[str, set[str]] = {}
    for path in simple:
        parent, _, child = path.rpartition("/")
        children.setdefault(parent, set()).add(child.rstrip("_"))  # NNX has "if_"
    kinds = {parent: _COMPOSITES.get(frozenset(names)) for parent, names in children.items()}
    modules: dict[str, tuple[str | None, dict[str, Tensor]]] = {}
    for path, own in simple.items():
        parent, _, child = path.rpartition("/")
        if kinds[parent]:
            inner = {f"{child.rstrip('_')}/{name}": tensor for name, tensor in own.items()}
            modules.setdefault(parent, (kinds[parent], {}))[1].update(inner)
        elif not kinds.get(path):
            modules[path] = None, own
    return modules


def _layer(
    path: str, kind: LayerKind, weights: dict[str, Tensor], own: dict[str, Tensor], origin: str, **settings: Any
) -> Layer:
    return Layer(path, kind, weights, tuple(tensor.name for tensor in own.values()), origin, settings)


def _simple(path: str, own: dict[str, Tensor]) -> Layer | None:
    automatic = re.fullmatch(r"([A-Z][A-Za-z]*)_\d+", path.rpartition("/")[2])
    origin = automatic[1] if automatic else ""  # linen names a module after its class unless it is given a name
    if own.keys() - {"bias"} == {"kernel"}:
        return _linear(path, own, origin)
    if own.keys() == {"embedding"} and own["embedding"].ndim == 2:
        return _layer(path, "embedding", {"weight": own["embedding"]}, own, "Embed")
    if own.keys() == {"negative_slope"}:
        return _layer(path, "prelu", {"weight": reshape(own["negative_slope"], (-1,))}, own, "PReLU")
    if own.keys() <= _NORM_WEIGHTS.keys() and len({tensor.shape for tensor in own.values()}) == 1:
        weights = {_NORM_WEIGHTS[name]: tensor for name, tensor in own.items()}
        if {"mean", "var"} <= own.keys():
            return _layer(path, "batch_norm", weights, own, "BatchNorm")
        if own.keys() - {"bias"} == {"scale"} and own["scale"].ndim == 1:  # nn.scan stacks several norms
            layer = _layer(path, "batch_norm" if origin == "BatchNorm" else "layer_norm", weights, own, origin)
            if origin == "BatchNorm":
                layer.obstacle = "its running statistics are in the collection batch_stats, which the file lacks"
            else:
                layer.notes.append("The file does not record the epsilon of its norms; Flax's default is 1e-06.")
            return layer
    return None


def _linear(path: str, own: dict[str, Tensor], origin: str) -> Layer | None:
    kernel, bias = own["kernel"], {"bias": own["bias"]} if "bias" in own else {}
    if not 2 <= kernel.ndim <= 5 or origin in ("DenseGeneral", "ConvLocal", "Einsum"):
        return None
    if origin == "ConvTranspose":
        return _transposed(path, own)
    if bias and own["bias"].shape != kernel.shape[-1:]:
        return None
    if kernel.ndim == 2:
        return _layer(path, "dense", {"weight": transpose(kernel), **bias}, own, "Dense")
    if kernel.ndim == 3 and "conv" not in path.lower():
        return None  # as likely a projection to or from several heads
    layer = _layer(path, "conv", {"weight": conv_weight(kernel), **bias}, own, "Conv")
    if origin != "Conv":
        layer.notes.append("Kernels of three or more axes are taken for Conv's; ConvTranspose's have the same shapes.")
    return layer


def _transposed(path: str, own: dict[str, Tensor]) -> Layer | None:
    """The kernel is (*size, in, out) and runs backwards, unless transpose_kernel=True made it as Keras has it."""
    kernel, rank = own["kernel"], own["kernel"].ndim - 2
    outputs = own["bias"].size if "bias" in own else None
    weights = {"weight": conv_weight(kernel)} | ({"bias": own["bias"]} if "bias" in own else {})
    if outputs != kernel.shape[-2]:
        flipped = derive(kernel, kernel.shape, lambda: kernel.read()[(slice(None, None, -1),) * rank])
        weights["weight"] = transpose(flipped, (rank, rank + 1, *range(rank)))
    layer = _layer(path, "conv_transpose", weights, own, "ConvTranspose")
    if kernel.shape[-2:].count(outputs) != 1:
        layer.obstacle = "its shapes do not show whether it was made with transpose_kernel=True"
    return layer


def _composite(path: str, kind: str, own: dict[str, Tensor]) -> Layer | None:
    if any(not name.endswith(("/kernel", "/bias")) for name in own):
        return None
    if kind != "attention":
        return _recurrent(path, kind, own)
    kernels = [own[f"{part}/kernel"] for part in _PROJECTIONS]
    weights = attention_weights(kernels, [own.get(f"{part}/bias") for part in _PROJECTIONS])
    return _layer(path, "attention", weights, own, "MultiHeadAttention", heads=kernels[0].shape[1], batch_first=True)


def _recurrent(path: str, cell: str, own: dict[str, Tensor]) -> Layer | None:
    gates = _CELLS[cell]

    def joined(side: str, part: str) -> Tensor:
        return concatenate([transpose(own[f"{side}{gate}/{part}"]) for gate in gates])

    weights = {"weight_ih_l0": joined("i", "kernel"), "weight_hh_l0": joined("h", "kernel")}
    weights["bias_ih_l0"] = joined("h" if cell == "lstm" else "i", "bias")
    if cell == "gru":  # only the new gate has a recurrent bias
        new = own["hn/bias"]
        zeros = derive(new, new.shape, lambda: _zeros(new))
        weights["bias_hh_l0"] = concatenate([zeros, zeros, new])
    inputs, hidden = own[f"i{gates[0]}/kernel"].shape
    if not inputs or not hidden:
        return None
    rnn = RNN(cell, inputs, hidden)
    if any(tensor.shape != rnn.shapes[name] for name, tensor in weights.items()):
        return None
    layer = _layer(path, "recurrent", weights, own, f"{cell.upper()}Cell", batch_first=True)
    layer.rnn = rnn
    layer.notes.append("Flax's cells are taken to have their default activations, sigmoid and tanh.")
    return layer


def _zeros(like: Tensor) -> Any:
    import numpy as np

    return np.zeros(like.shape, like.element.carrier)
