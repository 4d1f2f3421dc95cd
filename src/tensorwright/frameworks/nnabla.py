"""NNabla's functions as neutral layers. Without a graph, the scopes in the weights' names stand in for it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from math import prod

from tensorwright.core.elements import Array
from tensorwright.core.errors import RequestError
from tensorwright.core.gates import NEUTRAL
from tensorwright.core.graph import Names, Node
from tensorwright.core.layers import Layer, LayerKind
from tensorwright.core.model import Model
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import concatenate, derive, narrow, reshape, split, transpose

_PROJECTIONS = tuple(f"{part}_{kind}" for kind in ("weight", "bias") for part in ("q", "k", "v", "out"))
_STACK = ("weight_l0", "weight", "bias")
# Each function's scope in a weight's name, and its weights in the order of its inputs.
_SCOPES = {
    "affine": ("Affine", ("W", "b")),
    "conv": ("Convolution", ("W", "b")),
    "deconv": ("Deconvolution", ("W", "b")),
    "depthwise_conv": ("DepthwiseConvolution", ("W", "b")),
    "depthwise_deconv": ("DepthwiseDeconvolution", ("W", "b")),
    "bn": ("BatchNormalization", ("beta", "gamma", "mean", "var")),
    **{f"{n}_normalization": (f"{n.title()}Normalization", ("beta", "gamma")) for n in ("layer", "group", "instance")},
    "embed": ("Embed", ("W",)),
    "prelu": ("PReLU", ("slope",)),
    **{cell: (cell.upper(), _STACK) for cell in ("rnn", "lstm", "gru")},
    "multi_head_attention": ("MultiHeadAttention", _PROJECTIONS),
}
_SLOTS = dict(_SCOPES.values()) | {f"{kind}BatchNormalization": _SCOPES["bn"][1] for kind in ("Fused", "Sync")}

Weights = Mapping[str, Tensor]


def layers(model: Model) -> list[Layer]:
    found: dict[tuple[str, ...], Layer] = {}
    names = Names()
    for node, weights in _uses(model):
        sources = tuple(tensor.name for tensor in weights.values())
        if sources and sources not in found:
            with suppress(LookupError, ValueError, RequestError):  # a weight is missing, or of a shape that is unfit
                layer = _READERS[node.op](node, weights)
                scope, _, last = sources[0].rpartition("/")[0].rpartition("/")
                prefix = scope if scope and last in _SCOPES else sources[0].rpartition("/")[0]
                layer.name = names.unique(prefix or node.name)
                layer.sources, layer.origin = sources, f"nnabla.{node.op}"
                found[sources] = layer
    return list(found.values())


def _uses(model: Model) -> Iterator[tuple[Node, Weights]]:
    """Each function that has weights, with those under nnabla's own names for them."""
    by_scope = _by_scope(model)
    seen: set[str] = set()
    for graph in model.graphs if model.format == "nnabla" else ():
        channels_last = any(node.attributes.get("channel_last") for node in graph.nodes)
        for node in graph.nodes:
            seen.update(scopes := [name.rpartition("/")[0] for name in node.inputs if name in model])
            if scopes and scopes[0].endswith("multi_head_attention") and scopes[0] in by_scope:
                yield by_scope[scopes[0]]  # the graph has it as four Affines
            elif node.op in _SLOTS and (weights := _inputs(node, model)):
                features = graph.shapes.get(node.inputs[0], ())[node.attributes.get("base_axis", 1) :]
                flattened = {"flattened": features} if channels_last and len(features) > 1 else {}
                yield Node(node.name, node.op, node.inputs, node.outputs, node.attributes | flattened), weights
    yield from (use for scope, use in by_scope.items() if scope not in seen)


def _by_scope(model: Model) -> dict[str, tuple[Node, dict[str, Tensor]]]:
    found: dict[str, tuple[Node, dict[str, Tensor]]] = {}
    for name, tensor in model.items():
        scope, _, slot = name.rpartition("/")
        op, slots = _SCOPES.get(scope.rpartition("/")[2], ("", ()))
        if slot in slots and tensor.role != "optimizer":
            found.setdefault(scope, (Node(scope, op, (), ()), {}))[1][slot] = tensor
    return found


def _inputs(node: Node, model: Model) -> Weights:
    """A function's weights; none if the graph computes one of them. An absent input leaves no gap."""
    absent = {"beta": node.attributes.get("no_bias"), "gamma": node.attributes.get("no_scale")}
    absent["weight"] = node.attributes.get("num_layers") == 1
    first = {"LSTM": 3, "GRU": 2, "RNN": 2}.get(node.op, 1)  # after the input and the initial states
    names = dict(zip((slot for slot in _SLOTS[node.op] if not absent.get(slot)), node.inputs[first:], strict=False))
    return {slot: model[name] for slot, name in names.items()} if all(n in model for n in names.values()) else {}


def _layer(kind: LayerKind, weight: Tensor, bias: Tensor | None = None) -> Layer:
    return Layer("", kind, {"weight": weight} | ({"bias": reshape(bias, (-1,))} if bias else {}), ())


def _affine(node: Node, weights: Weights) -> Layer:
    matrix = weights["W"]  # (in, *out)
    layer = _layer("dense", transpose(reshape(matrix, (matrix.shape[0], prod(matrix.shape[1:])))), weights.get("b"))
    if "flattened" in node.attributes:
        layer.settings["flattened"] = node.attributes["flattened"]
    return layer


def _convolution(kind: LayerKind, node: Node, weights: Weights) -> Layer:
    kernel = weights["W"]
    if node.attributes.get("channel_last"):
        kernel = transpose(kernel, (0, kernel.ndim - 1, *range(1, kernel.ndim - 1)))
    layer = _layer(kind, kernel, weights.get("b"))
    if "group" in node.attributes:
        layer.settings["groups"] = node.attributes["group"]
    if "channel_last" not in node.attributes:
        layer.notes.append("No graph says where its channels are, so they are taken to be first, nnabla's default.")
    return layer


def _depthwise(kind: LayerKind, node: Node, weights: Weights) -> Layer:
    kernel = weights["W"]
    return _layer(kind, reshape(kernel, (kernel.shape[0], 1, *kernel.shape[1:])), weights.get("b"))


def _norm(kind: LayerKind, node: Node, weights: Weights) -> Layer:
    """Its tensors have the input's rank, as (1, C, 1, 1) does."""
    keys = {"gamma": "weight", "beta": "bias", "mean": "running_mean", "var": "running_var"}
    stored = {key: weights[slot] for slot, key in keys.items() if slot in weights}
    views = {key: reshape(tensor, [n for n in tensor.shape if n != 1] or [1]) for key, tensor in stored.items()}
    return Layer("", kind, views, (), settings={"epsilon": node.attributes["eps"]} if "eps" in node.attributes else {})


def _attention(node: Node, weights: Weights) -> Layer:
    return Layer("", "attention", {key: transpose(weights[key]) for key in _PROJECTIONS if key in weights}, ())


def _recurrent(node: Node, weights: Weights) -> Layer:
    """A matrix's columns are the input's and then the state's. The gates are in the neutral order already."""
    cell = node.attributes.get("nonlinearity", "tanh") if node.op == "RNN" else node.op.lower()
    first, later = weights["weight_l0"], weights.get("weight")
    directions, (hidden, columns) = first.shape[0], first.shape[-2:]
    rnn = RNN(cell, columns - hidden, hidden, 1 + (later.shape[0] if later else 0), directions == 2)
    matrices = _rows(first, rnn.directions) + (_rows(later, (rnn.layers - 1) * rnn.directions) if later else [])
    biases = _rows(weights["bias"], len(matrices)) if "bias" in weights else []
    layer = Layer("", "recurrent", {}, (), settings={"batch_first": False}, rnn=rnn)
    for index, matrix in enumerate(matrices):
        matrix = reshape(matrix, (len(NEUTRAL[cell]) * hidden, -1))
        edge = matrix.shape[1] - hidden
        parts = {"weight_ih": narrow(matrix, 1, 0, edge), "weight_hh": narrow(matrix, 1, edge, edge + hidden)}
        if biases:
            parts |= _gru_biases(biases[index]) if cell == "gru" else {"bias_ih": biases[index]}
        suffix = f"_l{index // rnn.directions}{'_reverse' if index % rnn.directions else ''}"
        layer.weights |= {kind + suffix: part for kind, part in parts.items()}
    if any(rnn.shapes[key] != tensor.shape for key, tensor in layer.weights.items()):
        raise ValueError(f"the weights of {node.name} do not fit one another")
    if cell == "gru":
        layer.settings["reset_after"] = True
    if node.attributes.get("dropout"):
        layer.settings["dropout"] = node.attributes["dropout"]
    if node.op == "RNN" and "nonlinearity" not in node.attributes:
        layer.obstacle = "only its graph says whether it uses tanh or ReLU; use the .nnp file that has both"
    return layer


def _rows(tensor: Tensor, count: int) -> list[Tensor]:
    if count > tensor.size:
        raise ValueError(f"{tensor!r} does not hold {count} parts")
    return split(reshape(tensor, (-1,)), count)


def _gru_biases(bias: Tensor) -> dict[str, Tensor]:
    """Stored as r, z, n's input bias and n's recurrent bias. The first two are the sums of both sides."""
    r, z, n, recurrent = split(bias, 4)

    def zeros() -> Array:
        import numpy as np

        return np.zeros(r.size + z.size, bias.element.carrier)

    return {"bias_ih": concatenate([r, z, n]), "bias_hh": concatenate([derive(bias, (2 * r.size,), zeros), recurrent])}


_READERS: dict[str, Callable[[Node, Weights], Layer]] = {
    "Affine": _affine,
    "Convolution": partial(_convolution, "conv"),
    "Deconvolution": partial(_convolution, "conv_transpose"),
    "DepthwiseConvolution": partial(_depthwise, "conv"),
    "DepthwiseDeconvolution": partial(_depthwise, "conv_transpose"),
    **{f"{kind}BatchNormalization": partial(_norm, "batch_norm") for kind in ("", "Fused", "Sync")},
    **{f"{kind}Normalization": partial(_norm, "layer_norm") for kind in ("Layer", "Group", "Instance")},
    "Embed": lambda node, weights: _layer("embedding", weights["W"]),
    "PReLU": lambda node, weights: _layer("prelu", reshape(weights["slope"], (-1,))),
    "MultiHeadAttention": _attention,
    **dict.fromkeys(("RNN", "LSTM", "GRU"), _recurrent),
}
