"""The graph of a Keras model: a node for each call of a layer, with nested models as subgraphs."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from tensorwright.core.graph import Graph, Node, Shape, Value, running_order
from tensorwright.formats.keras.architecture import Spec

Reference: TypeAlias = tuple[str, int, int]  # a layer, which of its calls, which output of that call


def graph_of(model: Spec, tensors: Iterable[str]) -> tuple[Graph, dict[str, Spec]]:
    """The graph, and the layer that each node calls. Nodes are named by their layers' paths."""
    builder = _Builder(model, tensors)
    return builder.graph(model), builder.layers


def input_shape(layer: Spec) -> Shape | None:
    shape = layer.get("batch_shape", "batch_input_shape")
    if isinstance(shape, dict):  # some versions mark tuples
        shape = shape.get("items") or shape.get("config")
    return tuple(shape) if isinstance(shape, list) else None


class _Builder:
    def __init__(self, model: Spec, tensors: Iterable[str]) -> None:
        self.layers: dict[str, Spec] = {}
        self._built: dict[str, Graph] = {}
        self._weights: dict[str, list[str]] = {}
        owners = {layer.path for spec in model.walk() if spec.is_model for layer in spec.children.values()}
        for name in tensors:
            owner = name.rpartition("/")[0]
            while owner and owner not in owners:
                owner = owner.rpartition("/")[0]
            self._weights.setdefault(owner, []).append(name)

    def graph(self, model: Spec) -> Graph:
        if model.path not in self._built:  # a model that is called twice is built once
            self._built[model.path] = (self._functional if model.get("output_layers") else self._sequential)(model)
        return self._built[model.path]

    def _node(self, layer: Spec, name: str, inputs: list[str], outputs: list[str], call: Any = None) -> Node:
        self.layers[name] = layer
        inner = layer if layer.is_model else layer.children.get("layer")
        subgraphs = {"model": self.graph(inner)} if inner and inner.is_model else {}
        attributes = {} if subgraphs else _settings(layer.config)
        attributes |= _constants(call)
        weights = self._weights.get(layer.path, [])
        return Node(name, layer.kind, (*inputs, *weights), tuple(outputs), attributes, subgraphs)

    def _sequential(self, model: Spec) -> Graph:
        layers = list(model.children.values())
        shape = next(filter(None, (input_shape(spec) for first in layers[:1] for spec in first.walk())), None)
        built = model.get("build_input_shape", default=model.built_for)
        shape = shape or (tuple(built) if isinstance(built, list) else None)
        entry = Value(f"{layers[0].path}_input" if layers else "input", shape)
        if layers and layers[0].kind == "InputLayer":
            entry = _input(layers.pop(0))
        nodes, last = [], entry.name
        for layer in layers:
            nodes.append(self._node(layer, layer.path, [last], [layer.path]))
            last = layer.path
        return Graph(model.name, nodes, [entry], [Value(last)], {entry.name: entry.shape} if entry.shape else {})

    def _functional(self, model: Spec) -> Graph:
        layers = {layer.name: layer for layer in model.children.values()}
        recorded: dict[Reference, Shape] = {}
        uses = {name: [_references(call, layers, recorded) for call in layer.calls] for name, layer in layers.items()}
        entries, exits = (_references(model.get(key), layers, recorded) for key in ("input_layers", "output_layers"))
        used = {*entries, *exits, *(ref for calls in uses.values() for call in calls for ref in call)}
        # Where the numbers of calls start depends on the version and on the class, so only their order is believed.
        outputs: dict[str, dict[int, list[str]]] = {}
        names: dict[Reference, str] = {}
        for name, number, index in sorted(used):
            calls = outputs.setdefault(name, {})
            values = calls.setdefault(number, [])
            node = _call_name(layers[name], len(calls) - 1)
            values.append(f"{node}:{index}" if index else node)
            names[name, number, index] = values[-1]
        nodes = []
        for name, layer in layers.items():
            made = list(outputs.get(name, {}).values())
            for k, call in enumerate(layer.calls):
                node = _call_name(layer, k)
                inputs = [names[ref] for ref in uses[name][k]]
                nodes.append(self._node(layer, node, inputs, made[k] if k < len(made) else [node], call))
        values_in = [_input(layers[name]) for name, _, _ in entries]
        shapes = {names[ref]: shape for ref, shape in recorded.items()}
        shapes |= {value.name: value.shape for value in values_in if value.shape}
        return Graph(model.name, running_order(nodes), values_in, [Value(names[ref]) for ref in exits], shapes)


def _call_name(layer: Spec, call: int) -> str:
    return f"{layer.path}#{call + 1}" if call else layer.path


def _input(layer: Spec) -> Value:
    dtype = layer.get("dtype", "input_dtype")
    return Value(layer.path, input_shape(layer), dtype if isinstance(dtype, str) else None)


def _is_reference(item: Any) -> bool:
    return isinstance(item, list) and [type(part) for part in item[:3]] == [str, int, int]


def _references(item: Any, layers: dict[str, Spec], shapes: dict[Reference, Shape]) -> list[Reference]:
    """Every tensor that part of the JSON names. All dialects write one as [layer, call, output], somewhere."""
    found = []
    if _is_reference(item) and item[0] in layers:
        found, item = [(item[0], item[1], item[2])], item[3:]
    for part in item.values() if isinstance(item, dict) else item if isinstance(item, list) else ():
        found += _references(part, layers, shapes)
    if found and isinstance(item, dict) and "keras_history" in item and isinstance(item.get("shape"), list):
        shapes[found[0]] = tuple(item["shape"])
    return found


def _constants(call: Any) -> dict[str, Any]:
    """The arguments of a call that are not tensors: the 2 of `x * 2`, or `use_causal_mask`."""
    return {key: value for key, value in _arguments(call) if value is not None and not _holds_tensor(value)}


def _arguments(call: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(call, dict) and "args" in call:
        yield from ((f"argument_{k}", value) for k, value in enumerate(call["args"]))
        yield from call.get("kwargs", {}).items()
    elif isinstance(call, list):
        for item in [call] if call and isinstance(call[0], str) else call:
            if isinstance(item, list) and item[:1] == ["_CONSTANT_VALUE"]:
                yield "argument_0", item[2]
            if isinstance(item, list) and isinstance(item[-1], dict):
                yield from item[-1].items()


def _holds_tensor(item: Any) -> bool:
    parts = item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
    return _is_reference(item) or any(map(_holds_tensor, parts))


def _settings(item: Any) -> Any:
    """A configuration without what differs between two saves of one model: object ids and automatic names."""
    if isinstance(item, list):
        return [_settings(part) for part in item]
    if not isinstance(item, dict):
        return item
    is_layer = "trainable" in item or "sparse" in item
    dropped = ("shared_object_id", "name") if is_layer else ("shared_object_id",)
    return {key: _settings(value) for key, value in item.items() if key not in dropped}
