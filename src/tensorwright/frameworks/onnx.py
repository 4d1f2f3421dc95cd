"""ONNX nodes as neutral layers. Exporters rename and rearrange weights, so the graph says what each one is."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tensorwright.core.errors import RequestError
from tensorwright.core.gates import NEUTRAL, ORDERS, reorder
from tensorwright.core.graph import Graph, Names, Node
from tensorwright.core.layers import Layer, LayerKind
from tensorwright.core.model import Model
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import reshape, split, transpose

_FLOAT_TYPES = (1, 10, 11, 16)  # as a Cast numbers them
_AUTHORS_NAME = re.compile(r"(.+)[./](?:weight|bias|kernel|embeddings|gamma|beta|W|b)(?:_[ih]h_l\d+)?(?::0)?")
_ACTIVATIONS = {"lstm": ["sigmoid", "tanh", "tanh"], "gru": ["sigmoid", "tanh"], "tanh": ["tanh"], "relu": ["relu"]}


class _Wiring:
    """Who makes and who takes each value, and which values are weights. A view keeps its stored tensor's name."""

    def __init__(self, model: Model, graph: Graph) -> None:
        floats = (t for t in model.values() if t.element.kind == "float" and not t.quantization)  # fp8 may be codes
        self.weights = {t.name: t for t in floats if t.role != "constant"}
        self.producers: dict[str, Node] = {}
        self.consumers: dict[str, list[Node]] = {}
        for node in graph.walk():
            self.producers.update(dict.fromkeys(node.outputs, node))
            for name in node.inputs:
                self.consumers.setdefault(name, []).append(node)
            if node.outputs and (weight := self.weight(node, 0)):
                self._see_through(node, weight)

    def _see_through(self, node: Node, weight: Tensor) -> None:
        if node.op in ("Identity", "DequantizeLinear") or (
            node.op == "Cast" and node.attributes.get("to") in _FLOAT_TYPES
        ):
            self.weights[node.outputs[0]] = weight
        elif node.op == "Transpose":
            with suppress(ValueError):
                self.weights[node.outputs[0]] = transpose(weight, node.attributes.get("perm"))

    def weight(self, node: Node, slot: int) -> Tensor | None:
        return self.weights.get(node.inputs[slot]) if slot < len(node.inputs) else None

    def slots(self, node: Node, *keys: str) -> dict[str, Tensor]:
        """The weights at inputs 1, 2 and so on. KeyError if one is computed while the model runs."""
        return {key: self.weights[name] for key, name in zip(keys, node.inputs[1:], strict=False) if name}

    def bias(self, node: Node, size: int) -> str:
        """The name of the vector that is added along the last axis of a node's output; "" if there is none."""
        match self.consumers.get(node.outputs[0]):
            case [add] if add.op == "Add":
                for name in add.inputs:
                    if (found := self.weights.get(name)) and found.shape[-1:] == (size,) == (found.size,):
                        return name
        return ""


def layers(model: Model) -> list[Layer]:
    if model.format != "onnx" or model.graph is None:
        return []  # names alone say nothing: an exporter may have called a weight anything
    wiring, names = _Wiring(model, model.graph), Names()
    found: dict[tuple[object, ...], Layer] = {}
    for node in model.graph.walk():
        if node.op in _READERS:
            with suppress(LookupError, ValueError, RequestError):  # a weight is computed, or of a shape that is unfit
                layer = _READERS[node.op](node, wiring)
                # A layer that runs twice is one layer, but equal weights that an exporter merged are two.
                found.setdefault((layer.kind, layer.name, layer.sources), layer)
    for layer in found.values():
        layer.name = names.unique(layer.name)
    return list(found.values())


def _layer(node: Node, kind: LayerKind, weights: dict[str, Tensor]) -> Layer:
    if not weights:
        raise ValueError(f"{node.name} has no weights")
    sources = tuple(dict.fromkeys(tensor.name for tensor in weights.values()))
    return Layer(_name(node), kind, weights, sources, f"onnx.{node.op}")


def _name(node: Node) -> str:
    """The prefix of a weight that kept its name, or else PyTorch's scope: /layer1/layer1.0/conv/Conv."""
    for name in node.inputs:
        if authors := _AUTHORS_NAME.fullmatch(name):
            return authors[1]
    scopes = node.name.split("/")[1:-1] if node.name.startswith("/") else []
    kept = [scope for scope, inner in zip(scopes, [*scopes[1:], ""], strict=False) if not inner.startswith(f"{scope}.")]
    return ".".join(kept) or node.name


def _flat(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key: reshape(tensor, (tensor.size,)) for key, tensor in weights.items()}


def _dense(node: Node, wiring: _Wiring) -> Layer:
    weight = wiring.weights[node.inputs[1]]
    weight = transpose(weight, (0, 1) if node.attributes.get("transB") else (1, 0))
    bias = "".join(node.inputs[2:]) or wiring.bias(node, weight.shape[0])
    weights = {"weight": weight}
    if (found := wiring.weights.get(bias)) and found.shape[-1:] == weight.shape[:1] == (found.size,):
        weights |= _flat({"bias": found})
    layer = _layer(replace(node, inputs=(node.inputs[1], bias)), "dense", weights)
    if bias and "bias" not in weights:
        layer.obstacle = f"it adds {bias}, which is not one stored number for each output"
    elif node.attributes.get("alpha", 1) != 1 or (node.attributes.get("beta", 1) != 1 and node.inputs[2:]):
        layer.obstacle = "its alpha or beta scales the weights as it runs"
    return layer


def _convolution(kind: LayerKind, node: Node, wiring: _Wiring) -> Layer:
    layer = _layer(node, kind, wiring.slots(node, "weight", "bias"))
    layer.settings["groups"] = node.attributes.get("group", 1)
    return layer


def _of_codes(read: Callable[[Node, _Wiring], Layer], slot: int, node: Node, wiring: _Wiring) -> Layer:
    """An op on integers. It is a layer only in a model whose codes stand for their values, as in `diff`."""
    return read(replace(node, inputs=(node.inputs[0], node.inputs[slot])), wiring)


def _norm(kind: LayerKind, node: Node, wiring: _Wiring) -> Layer:
    layer = _layer(node, kind, wiring.slots(node, "weight", "bias", "running_mean", "running_var"))
    layer.settings["epsilon"] = node.attributes.get("epsilon", 1e-5)
    return layer


def _spelt_out_norm(node: Node, wiring: _Wiring) -> Layer:
    """Before opset 17, a layer norm ends in Sqrt, Div, Mul by its weight and Add of its bias."""
    scale, value = sorted(node.inputs, key=lambda name: name not in wiring.weights)
    weight, division = wiring.weights[scale], wiring.producers[value]
    if weight.ndim != 1 or division.op != "Div" or wiring.producers[division.inputs[1]].op != "Sqrt":
        raise ValueError(f"{node.name} does not end a norm")
    node = replace(node, op="LayerNormalization", inputs=(value, scale, wiring.bias(node, weight.size)))
    return _layer(node, "layer_norm", wiring.slots(node, "weight", "bias"))


def _instance_norm(node: Node, wiring: _Wiring) -> Layer:
    """PyTorch exports a group norm as one of ones and zeros, a Reshape, Mul by its weight and Add of its bias."""
    chain = [node]
    for op in ("Reshape", "Mul", "Add"):
        chain += [user for user in wiring.consumers.get(chain[-1].outputs[0], ()) if user.op == op][:1]
    if len(chain) < 4 or not all(wiring.weight(step, 1) for step in chain[2:]):
        return _norm("layer_norm", node, wiring)
    layer = _norm("layer_norm", replace(node, inputs=("", chain[2].inputs[1], chain[3].inputs[1])), wiring)
    layer.weights, layer.sources = _flat(layer.weights), (*layer.sources, *node.inputs[1:])
    return layer


def _embedding(node: Node, wiring: _Wiring) -> Layer:
    table = wiring.weights[node.inputs[0]]
    if table.ndim != 2 or node.attributes.get("axis", 0) not in (0, -2):
        raise ValueError(f"{node.name} does not look up rows")
    return _layer(node, "embedding", {"weight": table})


def _prelu(node: Node, wiring: _Wiring) -> Layer:
    maker = wiring.producers.get(node.inputs[1])
    if maker and maker.op in ("Unsqueeze", "Reshape"):  # to line the slopes up with the channels
        node = replace(node, inputs=(node.inputs[0], maker.inputs[0]))
    slope = wiring.weights[node.inputs[1]]
    return _layer(node, "prelu", _flat({"weight": slope}) if slope.size in slope.shape else {"weight": slope})


def _recurrent(node: Node, wiring: _Wiring) -> Layer:
    activations = [name.lower() for name in node.attributes.get("activations", ())]
    cell = node.op.lower() if node.op != "RNN" else "relu" if activations[:1] == ["relu"] else "tanh"
    stacked = wiring.slots(node, "weight_ih", "weight_hh", "bias")
    (directions, _, inputs), hidden = stacked["weight_ih"].shape, stacked["weight_hh"].shape[2]
    rnn = RNN(cell, inputs, hidden, bidirectional=directions == 2)
    if "bias" in stacked:
        stacked["bias_ih"], stacked["bias_hh"] = split(stacked.pop("bias"), 2, axis=1)
    weights = {}
    for direction, suffix in enumerate(("_l0", "_l0_reverse")[:directions]):
        for kind, tensor in stacked.items():
            part = reshape(split(tensor, rnn.directions)[direction], rnn.shapes[kind + suffix])
            weights[kind + suffix] = reorder(part, ORDERS["onnx"][cell], NEUTRAL[cell])
    layer = _layer(node, "recurrent", weights)
    layer.rnn, layer.settings = rnn, {"batch_first": bool(node.attributes.get("layout"))}
    if cell == "gru":
        layer.settings["reset_after"] = bool(node.attributes.get("linear_before_reset"))
    oddities = {
        "runs only backwards": node.attributes.get("direction") == "reverse",
        f"has the activations {', '.join(activations)}": activations and activations != _ACTIVATIONS[cell] * directions,
        "clips its gates": node.attributes.get("clip"),
        "couples its input and forget gates": node.attributes.get("input_forget"),
        "has peepholes": any(node.inputs[7:]),
    }
    if found := [oddity for oddity, applies in oddities.items() if applies]:
        layer.obstacle = f"it {' and '.join(found)}"
    return layer


_NORMS = ("LayerNormalization", "GroupNormalization", "RMSNormalization")
_READERS: dict[str, Callable[[Node, _Wiring], Layer]] = {
    "Gemm": _dense,
    "MatMul": _dense,
    "MatMulInteger": partial(_of_codes, _dense, 1),
    "QLinearMatMul": partial(_of_codes, _dense, 3),
    "ConvInteger": partial(_of_codes, partial(_convolution, "conv"), 1),
    "Conv": partial(_convolution, "conv"),
    "ConvTranspose": partial(_convolution, "conv_transpose"),
    "BatchNormalization": partial(_norm, "batch_norm"),
    **dict.fromkeys((*_NORMS, "SimplifiedLayerNormalization"), partial(_norm, "layer_norm")),
    "InstanceNormalization": _instance_norm,
    "Mul": _spelt_out_norm,
    "Gather": _embedding,
    "PRelu": _prelu,
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrent),
}
