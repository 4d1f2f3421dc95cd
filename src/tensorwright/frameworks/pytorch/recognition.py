"""Neutral layers from the names and shapes of a state dict, and from a pickled module's classes.

A state dict names no classes. Where several fit, the likeliest gives the layer's kind, and `origin` lists them all.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tensorwright.core.errors import RequestError
from tensorwright.core.layers import Layer, LayerKind
from tensorwright.core.model import Model
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import MODEL_ROLES, Tensor
from tensorwright.core.views import split, transpose

_RECURRENT = re.compile(r"(weight_(?:ih|hh|hr)|bias_(?:ih|hh))(?:_l(\d{1,9})(_reverse)?)?")
_CELLS = {4: "lstm", 3: "gru", 1: "tanh"}
_CLASSES: dict[LayerKind, re.Pattern[str]] = {
    "dense": re.compile(r"Linear|Conv1D$"),
    "embedding": re.compile("Embedding"),
    "conv": re.compile(r"Conv\dd"),
    "conv_transpose": re.compile(r"ConvTranspose\dd"),
    "layer_norm": re.compile("Norm"),
    "prelu": re.compile("PReLU"),
}
# Words in a module's own name that tip the choice away from the commoner kind.
_HINTS: dict[LayerKind, re.Pattern[str]] = {
    "embedding": re.compile(r"embed(?!.*proj)|(\b|_)(emb|wte|wpe|lut|lookup|shared)(\b|_)|attention_bias", re.I),
    "conv_transpose": re.compile(r"deconv|conv_?t|transpos|upconv", re.I),
    "prelu": re.compile(r"relu|(\b|_)act", re.I),
}
_NAMES: dict[LayerKind, str] = {
    "dense": "nn.Linear",
    "embedding": "nn.Embedding",
    "conv": "nn.Conv{}d",
    "conv_transpose": "nn.ConvTranspose{}d",
    "layer_norm": "a norm",
    "prelu": "nn.PReLU",
}
# A pickled module's attribute -> the neutral setting.
_SETTINGS = {"eps": "epsilon", "batch_first": "batch_first", "dropout": "dropout", "num_heads": "heads"}


@dataclass(slots=True)
class _Module:
    name: str
    tensors: dict[str, Tensor]  # its own, by their last names
    origin: str = ""  # its class, where the file says
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def layer(self, kind: LayerKind, weights: dict[str, Tensor], used: list[Tensor], likely: str) -> Layer:
        settings = {key: self.attributes[name] for name, key in _SETTINGS.items() if name in self.attributes}
        return Layer(self.name, kind, weights, tuple(t.name for t in used), self.origin or likely, settings)

    def take(self, *names: str) -> dict[str, Tensor]:
        return {name: self.tensors[name] for name in names if name in self.tensors}


def layers(model: Model) -> list[Layer]:
    modules = _modules(model)
    found, absorbed = [], set()
    transposing = any(_is_conv1d(module) for module in modules.values())
    for name, module in modules.items():
        if name in absorbed:
            continue
        output = modules.get(f"{name}.out_proj".removeprefix("."))
        if output and (layer := _attention(module, output)):
            absorbed.add(output.name)
        else:
            layer = _batch_norm(module) or _weighted(module, transposing) or _recurrent(module)
        if layer:
            found.append(layer)
    # A file whose names are sorted may list an attention's output before the attention.
    return [layer for layer in found if layer.name not in absorbed]


def _modules(model: Model) -> dict[str, _Module]:
    owned: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in model.items():
        if tensor.role in MODEL_ROLES:
            prefix, _, last = name.rpartition(".")
            owned[prefix][last] = tensor
    modules = {name: _Module(name, tensors) for name, tensors in owned.items()}
    pickled = model.native if model.format == "pytorch" and model.native else {}
    for name in modules.keys() & pickled.keys():
        package, _, kind = pickled[name].kind.rpartition(".")
        modules[name].origin = f"nn.{kind}" if "torch.nn.modules" in package else kind
        modules[name].attributes = pickled[name].attributes
    return modules


def _batch_norm(module: _Module) -> Layer | None:
    weights = module.take("weight", "bias", "running_mean", "running_var")
    if not {"running_mean", "running_var"} <= weights.keys() or len({w.shape for w in weights.values()}) > 1:
        return None
    used = [*weights.values(), *module.take("num_batches_tracked").values()]
    return module.layer("batch_norm", weights, used, "nn.BatchNorm")


def _weighted(module: _Module, transposing: bool) -> Layer | None:
    """The many classes that have a `weight` and perhaps a `bias`."""
    weights = module.take("weight", "bias")
    weight = weights.get("weight")
    if weight is None or not (weight.element.kind == "float" or weight.quantization):
        return None
    used, last = list(weights.values()), module.name.rpartition(".")[2]
    # GPT-2's projections are square in part, and then only their neighbours show which way they lie.
    if _is_conv1d(module) or (transposing and last == "c_proj" and weight.ndim == 2 and not module.origin):
        return module.layer("dense", weights | {"weight": transpose(weight)}, used, "transformers.Conv1D")
    kinds = _fitting(weight, weights.get("bias"))
    named = [kind for kind in kinds if _CLASSES[kind].search(module.origin)]
    kinds = named if named or module.origin.startswith("nn.") else kinds  # nn.Bilinear has a Conv1d's shapes
    if not kinds:
        return None
    kind = next((kind for kind in kinds[1:] if _HINTS[kind].search(last)), kinds[0])
    names = [_NAMES[other].format(weight.ndim - 2) for other in sorted(kinds, key=lambda other: other != kind)]
    return module.layer(kind, weights, used, " or ".join(names))


def _fitting(weight: Tensor, bias: Tensor | None) -> list[LayerKind]:
    """The kinds that have weights of these shapes, the commonest first."""
    if not weight.size or not weight.ndim:
        return []
    if bias is None:
        by_rank: dict[int, list[LayerKind]] = {1: ["layer_norm", "prelu"], 2: ["dense", "embedding"]}
        kinds = by_rank.get(weight.ndim, ["conv", "conv_transpose"] if weight.ndim <= 5 else [])
        return ["prelu"] if weight.shape == (1,) else kinds
    if bias.shape == weight.shape:
        return ["layer_norm"]
    if bias.ndim != 1 or not 2 <= weight.ndim <= 5:
        return []
    fits: dict[LayerKind, bool] = {"dense" if weight.ndim == 2 else "conv": bias.size == weight.shape[0]}
    if weight.ndim > 2:
        groups, rest = divmod(bias.size, weight.shape[1])
        fits["conv_transpose"] = groups > 0 and not rest and weight.shape[0] % groups == 0
    return [kind for kind, fit in fits.items() if fit]


def _is_conv1d(module: _Module) -> bool:
    """Whether it is the dense layer of that name in `transformers`, which stores (in, out)."""
    weight, bias = module.tensors.get("weight"), module.tensors.get("bias")
    if weight is None or bias is None or weight.ndim != 2 or bias.shape != weight.shape[1:]:
        return False
    return weight.shape[0] != weight.shape[1] or module.origin.endswith("Conv1D")


def _attention(module: _Module, output: _Module) -> Layer | None:
    own = module.take("in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight", "in_proj_bias")
    weights = {f"out_{name}": tensor for name, tensor in output.take("weight", "bias").items()}
    used = [*own.values(), *weights.values()]
    for name, tensor in own.items():
        part, _, kind = name.split("_")
        if part != "in":
            weights[f"{part}_weight"] = tensor
        elif tensor.ndim and tensor.shape[0] % 3 == 0:
            weights |= {f"{letter}_{kind}": third for letter, third in zip("qkv", split(tensor, 3), strict=True)}
    if any(f"{part}_weight" not in weights or weights[f"{part}_weight"].ndim != 2 for part in ("q", "k", "v", "out")):
        return None
    layer = module.layer("attention", weights, used, "nn.MultiheadAttention")
    if "bias_k" in module.tensors:
        layer.obstacle = "it appends a learned key and value (add_bias_kv), which other frameworks lack"
    return layer


def _recurrent(module: _Module) -> Layer | None:
    matches = [match for name in module.tensors if (match := _RECURRENT.fullmatch(name))]
    # A cell's names have no layer number.
    weights = {f"{m[1]}_l{m[2] or 0}{m[3] or ''}": module.tensors[m[0]] for m in matches}
    rnn = _sizes(weights, relu=module.attributes.get("nonlinearity") == "relu")
    if rnn is None:
        return None
    single = len(rnn.gates) == 1
    likely = f"nn.{'RNN' if single else rnn.cell.upper()}{'' if matches[0][2] else 'Cell'}"
    layer = module.layer("recurrent", weights, list(weights.values()), likely)
    layer.rnn = rnn
    if single and "nonlinearity" not in module.attributes:
        layer.settings["nonlinearity"] = None
        layer.notes.append("A state dict does not say whether a plain RNN uses tanh or ReLU.")
    return layer


def _sizes(weights: dict[str, Tensor], relu: bool) -> RNN | None:
    """The stack that has exactly these weights, with its biases or with none."""
    shapes = {name: tensor.shape for name, tensor in weights.items()}
    with suppress(LookupError, ValueError, ZeroDivisionError, RequestError):
        (rows, inputs), (_, outputs) = shapes["weight_ih_l0"], shapes["weight_hh_l0"]
        projection, hidden = shapes.get("weight_hr_l0", (0, outputs))
        cell = _CELLS[rows // hidden]
        depth = sum(name.startswith("weight_ih") and not name.endswith("_reverse") for name in shapes)
        both = "weight_ih_l0_reverse" in shapes
        rnn = RNN("relu" if relu and cell == "tanh" else cell, inputs, hidden, depth, both, projection)
        if shapes in (rnn.shapes, {name: shape for name, shape in rnn.shapes.items() if len(shape) == 2}):
            return rnn
    return None
