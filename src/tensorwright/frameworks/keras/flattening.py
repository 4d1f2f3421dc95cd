"""Finding the dense layers that read a flattened channels-last map, and that map's shape.

Keras 1 and 2 record only the model's input shape, so shapes are carried through the graph.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any, Literal, NamedTuple

from tensorwright.core.graph import Graph, Node
from tensorwright.core.layers import Layer
from tensorwright.formats.keras.architecture import Spec, stock_class
from tensorwright.formats.keras.graph import graph_of
from tensorwright.frameworks.keras.shapes import Size, channels_first, output_shape

_KEEPS_PLACES = re.compile(
    r"Activation|\w*ReLU|ELU|Softmax|\w*Dropout(\dD)?|GaussianNoise|Identity|Masking|ActivityRegularization|Rescaling"
)
_MOVES_AXES = ("Permute", "Transpose", "Moveaxis", "Swapaxes")
_PER_FEATURE = re.compile(r"\w*Normalization|PReLU|Add|Subtract|Multiply|Average|Maximum|Minimum")


class _Flow(NamedTuple):
    """What is known of a value."""

    shape: Size | None = None  # without the batch
    # map: channels are its last axis. flat: such a map, flattened. tangled: flattened, then mixed or rescaled.
    state: Literal["plain", "map", "flat", "tangled"] = "plain"
    flattened: Size | None = None


def mark_flattened(model: Spec, layers: Sequence[Layer]) -> None:
    """Give `flattened` to each dense layer for which it is certain, and a note to those that may need it."""
    # A graph that cannot be built is reported by whoever asks for the graph.
    with suppress(ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
        graph, specs = graph_of(model, ())
        tracer = _Tracer(specs)
        tracer.run(graph, [])
        for layer in layers:
            if layer.kind == "dense":
                _mark(layer, tracer.dense.get(layer.name, set()))


def _mark(layer: Layer, flows: set[_Flow]) -> None:
    if not any(flow.state in ("flat", "tangled") for flow in flows):
        return
    flow = flows.pop()
    if (
        not flows
        and flow.state == "flat"
        and flow.flattened
        and prod(flow.flattened) == layer.weights["weight"].shape[1]
    ):
        if 1 < flow.flattened[-1] < prod(flow.flattened):
            layer.settings["flattened"] = flow.flattened
    else:
        layer.notes.append(
            f"{layer.name!r} reads a map flattened channels last, and its columns keep that order: "
            "flatten a channels-first map as x.movedim(1, -1).flatten(1)."
        )


class _Tracer:
    def __init__(self, specs: dict[str, Spec]) -> None:
        self._specs = specs
        self._runs: dict[tuple[int, tuple[_Flow, ...]], list[_Flow]] = {}
        self.dense: dict[str, set[_Flow]] = {}  # what each dense layer is called on

    def run(self, graph: Graph, given: Sequence[_Flow]) -> list[_Flow]:
        if (key := (id(graph), tuple(given))) not in self._runs:
            flows = dict(zip((value.name for value in graph.inputs), given, strict=False))
            for node in graph.nodes:
                inputs = [_recorded(flows.get(name, _Flow()), graph.shapes.get(name)) for name in node.inputs]
                flows.update(zip(node.outputs, self._call(node, inputs or [_Flow()]), strict=False))
            self._runs[key] = [flows.get(value.name, _Flow()) for value in graph.outputs]
        return self._runs[key]

    def _call(self, node: Node, inputs: list[_Flow]) -> list[_Flow]:
        spec, first = self._specs[node.name], inputs[0]
        if spec.kind == "TimeDistributed":
            return [self._each_step(node, spec, first)]
        if node.subgraphs:
            return self.run(node.subgraphs["model"], inputs)
        return [self._layer(spec, spec.path, inputs)]

    def _each_step(self, node: Node, spec: Spec, flow: _Flow) -> _Flow:
        step = flow._replace(shape=flow.shape and flow.shape[1:])
        if node.subgraphs:
            step = self.run(node.subgraphs["model"], [step])[0]
        else:
            inner = spec.children["layer"]
            step = self._layer(inner, spec.path, [step])
            self.dense[inner.path] = self.dense.get(spec.path, set()).copy()
        return step._replace(shape=step.shape and (flow.shape[0] if flow.shape else 0, *step.shape))

    def _layer(self, spec: Spec, path: str, inputs: list[_Flow]) -> _Flow:
        kind, first = stock_class(spec.kind) or spec.kind, inputs[0]
        shape = output_shape(kind, spec, [flow.shape for flow in inputs])
        if kind == "Dense":
            self.dense.setdefault(path, set()).add(first)
            return _Flow(shape, "map" if first.state == "map" else "plain")
        if "Conv" in kind:
            return _Flow(shape, "plain" if channels_first(spec) else "map")
        if kind == "Flatten" or (kind == "Reshape" and len(spec.get("target_shape")) == 1):
            return _flatten(spec, first, shape)
        if kind.startswith("Global") or any(
            word in kind for word in ("LSTM", "GRU", "RNN", "Bidirectional", "Attention")
        ):
            return _Flow(shape)
        same = shape or (first.shape if _KEEPS_PLACES.fullmatch(kind) or _PER_FEATURE.fullmatch(kind) else None)
        if any(flow.state in ("flat", "tangled") for flow in inputs):
            return first if _KEEPS_PLACES.fullmatch(kind) and kind != "PReLU" else _Flow(same, "tangled")
        is_map = any(flow.state == "map" for flow in inputs)
        if kind in _MOVES_AXES or (kind == "Reshape" and not _same_channels(first.shape, shape)):
            return _Flow(shape)
        return _Flow(same, "map" if is_map else "plain")


def _flatten(spec: Spec, flow: _Flow, shape: Size | None) -> _Flow:
    if spec.get("data_format") == "channels_first" and flow.shape and len(flow.shape) > 1:
        # Told that channels come first, Flatten moves them last.
        return _Flow(shape, "flat", (*flow.shape[1:], flow.shape[0]))
    return _Flow(shape, "flat", flow.shape) if flow.state == "map" else flow._replace(shape=shape)


def _same_channels(before: Size | None, after: Size | None) -> bool:
    return bool(before and after and before[-1] == after[-1])


def _recorded(flow: _Flow, shape: Sequence[Any] | None) -> _Flow:
    """A shape that the file records is better than one worked out."""
    return flow._replace(shape=tuple(n if isinstance(n, int) else 0 for n in shape[1:])) if shape else flow
