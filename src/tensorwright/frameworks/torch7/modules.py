"""Layers from modules: by their class and fields, or in a flat file by the shapes of their tensors."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tensorwright.core import gates
from tensorwright.core.elements import Array
from tensorwright.core.errors import RequestError
from tensorwright.core.layers import Layer, LayerKind
from tensorwright.core.model import Model
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import MODEL_ROLES, Tensor
from tensorwright.core.views import derive, narrow, reshape, transpose
from tensorwright.formats.torch7.objects import Table

_MODES = {"CUDNN_LSTM": "lstm", "CUDNN_GRU": "gru", "CUDNN_RNN_TANH": "tanh", "CUDNN_RNN_RELU": "relu"}


@dataclass(slots=True)
class _Module:
    path: str
    kind: str  # "" in a flat file
    fields: dict[Any, Any]
    tensors: dict[str, Tensor]  # by field

    def take(self, *keys: str) -> dict[str, Tensor]:
        return {key: self.tensors[key] for key in keys if key in self.tensors}

    def layer(self, kind: LayerKind, weights: dict[str, Tensor], *more: str) -> Layer:
        """A layer that accounts for the fields that `weights` is keyed by, and `more`."""
        sources = tuple(tensor.name for tensor in self.take(*weights, *more).values())
        return Layer(self.path, kind, weights, sources, self.kind)

    def weighted(self, kind: LayerKind, weight: Tensor) -> Layer:
        return self.layer(kind, {"weight": weight} | self.take("bias"))


def module_layers(model: Model, tables: dict[str, Table]) -> list[Layer]:
    modules: dict[str, _Module] = {}
    for name, tensor in model.items():
        path, _, key = name.rpartition(".")
        if tensor.role in MODEL_ROLES and tensor.size:
            if path not in modules:
                table = tables.get(path) or Table()
                modules[path] = _Module(path, table.kind, table.fields, {})
            modules[path].tensors[key] = tensor
    layers = []
    for module in modules.values():
        # Any package may define a class of any name, so one that lacks what we expect is left out.
        with suppress(LookupError, TypeError, ValueError, RequestError):
            if (layer := _reader(module)(module)) and layer.sources:
                layers.append(layer)
    return layers


def _reader(module: _Module) -> Callable[[_Module], Layer | None]:
    if "hiddenSize" in module.fields and "mode" in module.fields:  # users change these, so the class tells nothing
        return _cudnn_rnn
    if "running_mean" in module.tensors:
        return _batch_norm
    return _CLASSES.get(module.kind.rpartition(".")[2], lambda module: None)


def _by_shape(module: _Module) -> Layer | None:
    """Without a class, only a bias can tell which axis holds the outputs."""
    weight, bias = module.tensors["weight"], module.tensors["bias"]
    if weight.ndim in (2, 4, 5) and bias.shape == weight.shape[:1]:
        layer = module.weighted("dense" if weight.ndim == 2 else "conv", weight)
    elif weight.ndim in (4, 5) and bias.shape == weight.shape[1:2]:
        layer = module.weighted("conv_transpose", weight)
    else:
        return None
    layer.notes.append("The file names no classes, so each layer's kind is taken from the shapes of its tensors.")
    return layer


def _plain(kind: LayerKind, rank: int) -> Callable[[_Module], Layer | None]:
    return lambda module: module.weighted(kind, weight) if (weight := module.tensors["weight"]).ndim == rank else None


def _convolution(module: _Module) -> Layer | None:
    fields, weight = module.fields, module.tensors["weight"]
    axes = "THW" if "Volumetric" in module.kind else "HW"
    transposed = "Full" in module.kind
    if weight.ndim == 2:  # SpatialConvolutionMM flattens each filter, and so did SpatialConvolution at times
        weight = reshape(weight, (weight.shape[0], -1, *(_whole(fields[f"k{axis}"]) for axis in axes)))
    planes = fields.get("nInputPlane" if transposed else "nOutputPlane", weight.shape[0])
    if weight.ndim != 2 + len(axes) or weight.shape[0] != planes:
        return None
    layer = module.weighted("conv_transpose" if transposed else "conv", weight)
    layer.settings["groups"] = _whole(fields.get("groups", 1))  # only cudnn's classes have the field
    return layer


def _temporal_convolution(module: _Module) -> Layer:
    weight = module.tensors["weight"]
    by_step = reshape(weight, (weight.shape[0], -1, _whole(module.fields["inputFrameSize"])))
    layer = module.weighted("conv", transpose(by_step, (0, 2, 1)))
    layer.settings["groups"] = 1
    layer.notes.append(
        "A TemporalConvolution takes (batch, time, features); its weight is for (batch, features, time)."
    )
    return layer


def _lookup_table(module: _Module) -> Layer | None:
    layer = _plain("embedding", 2)(module)
    if layer:
        layer.notes.append("Torch7 counts from 1: index k of a LookupTable is row k - 1.")
    return layer


def _norm(module: _Module, kind: LayerKind = "layer_norm") -> Layer | None:
    weights = module.take("weight", "bias", "running_mean", "running_var")
    if len({weight.shape for weight in weights.values()}) != 1:
        return None
    layer = module.layer(kind, weights)
    if isinstance(epsilon := module.fields.get("eps"), int | float):
        layer.settings["epsilon"] = epsilon
    return layer


def _batch_norm(module: _Module) -> Layer | None:
    layer = _norm(module, "batch_norm")
    if layer is None or "running_var" in layer.weights:
        return layer
    inverse, epsilon = module.tensors["running_std"], layer.settings.get("epsilon")
    layer.sources += (inverse.name,)
    if epsilon is None:
        layer.obstacle = "its running_std is 1 / sqrt(variance + eps), and eps is missing; use the original .t7 file"
        return layer

    def variance() -> Array:
        import numpy as np

        with np.errstate(all="ignore"):
            values: Array = (np.asarray(inverse, np.float64) ** -2 - epsilon).astype(inverse.dtype)
        return values

    layer.weights["running_var"] = derive(inverse, inverse.shape, variance)
    layer.notes.append("An old batch norm's running_std is 1 / sqrt(variance + eps); it is given as running_var.")
    return layer


def _weight_norm(module: _Module) -> Layer:
    inner = Table(fields=module.fields).tables("modules")[0]
    layer = module.layer("conv" if "Convolution" in inner.kind else "dense", {}, "v", "g", "bias")
    layer.obstacle = "nn.WeightNorm saves v and g, and leaves the weight that they stand for out of the file"
    return layer


def _char_rnn(module: _Module) -> Layer | None:
    """The LSTM and VanillaRNN of the torch-rnn package: one (inputs + hidden, gates × hidden) weight, one bias."""
    cell = "lstm" if module.kind.endswith("LSTM") else "tanh"
    rnn = RNN(cell, module.fields["input_dim"], module.fields["hidden_dim"])
    weight, bias = transpose(module.tensors["weight"]), module.tensors["bias"]
    rows, columns = len(rnn.gates) * rnn.hidden_size, rnn.input_size + rnn.hidden_size
    if (weight.shape, bias.shape) != ((rows, columns), (rows,)):
        return None
    parts = {"weight_ih_l0": narrow(weight, 1, 0, rnn.input_size)}
    parts |= {"weight_hh_l0": narrow(weight, 1, rnn.input_size, columns), "bias_ih_l0": bias}
    order = gates.ORDERS["torch-rnn"][cell]
    weights = {name: gates.reorder(part, order, rnn.gates) for name, part in parts.items()}
    layer = module.layer("recurrent", weights, "weight", "bias")
    layer.rnn, layer.settings = rnn, {"batch_first": True}
    return layer


def _cudnn_rnn(module: _Module) -> Layer:
    fields, buffer = module.fields, module.tensors["weight"]
    both = (
        fields["bidirectional"] == "CUDNN_BIDIRECTIONAL" if "bidirectional" in fields else fields["numDirections"] == 2
    )
    rnn = RNN(_MODES[fields["mode"]], fields["inputSize"], fields["hiddenSize"], fields["numLayers"], both)
    layer = module.layer("recurrent", {}, "weight")
    layer.settings["batch_first"] = fields.get("batchFirst") is True
    if isinstance(dropout := fields.get("dropout"), int | float):
        layer.settings["dropout"] = dropout
    if fields.get("inputMode") == "CUDNN_SKIP_INPUT":
        layer.obstacle = "it skips its input matrices (CUDNN_SKIP_INPUT), and where its weights then lie is not known"
    elif buffer.size != rnn.size or buffer.values.stored_bytes is not None:
        layer.obstacle = (
            f"its fields describe a {rnn} of {rnn.size:,} values, but its weight has {buffer.size:,}; "
            "were the fields set without calling reset()?"
        )
    else:
        layer.rnn, layer.weights = rnn, rnn.views(buffer)
    if states := module.take("hiddenInput", "cellInput"):
        layer.notes.append(f"The RNN starts from its saved {' and '.join(states)}, not from zeros.")
    if fields.get("rememberStates") is True:
        layer.notes.append("The RNN carried its state from one call to the next (rememberStates).")
    return layer


def _whole(value: object) -> int:
    if type(value) is not int or value < 1:
        raise ValueError("a size must be a whole number")
    return value


_CLASSES: dict[str, Callable[[_Module], Layer | None]] = {
    "": _by_shape,
    **dict.fromkeys(("Linear", "LinearNoBias", "SparseLinear"), _plain("dense", 2)),
    **dict.fromkeys(("SpatialConvolution", "SpatialConvolutionMM", "SpatialShareConvolution"), _convolution),
    **dict.fromkeys(("SpatialDilatedConvolution", "SpatialFullConvolution"), _convolution),
    **dict.fromkeys(("VolumetricConvolution", "VolumetricDilatedConvolution"), _convolution),
    "VolumetricFullConvolution": _convolution,
    "TemporalConvolution": _temporal_convolution,
    "LookupTable": _lookup_table,
    "InstanceNormalization": _norm,
    "PReLU": _plain("prelu", 1),
    "WeightNorm": _weight_norm,
    **dict.fromkeys(("LSTM", "VanillaRNN"), _char_rnn),
}
