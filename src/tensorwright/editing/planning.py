"""An edit, worked out on the neutral graph. A format then applies the plan to its own document.

The graph's inputs and outputs keep their names, so whatever calls the model goes on working.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

from tensorwright.core.errors import RequestError
from tensorwright.core.graph import Graph, Node, Shape, Value, running_order
from tensorwright.editing.request import Place, Side, short_name


@dataclass
class Plan:
    """One graph before and after, and the primitive changes that lead from the one to the other."""

    before: Graph
    after: Graph
    removed: list[Node]
    inserted: list[Node]
    rewired: list[Node]  # as they are afterwards
    declared: dict[str, Shape | None]  # values that are new, or have a new shape
    dropped: list[str]  # values, weights among them, that no node takes or makes any more
    notes: list[str]


class Draft:
    """A graph being edited. Each step checks everything before it changes anything."""

    def __init__(self, graph: Graph, where: str, taken: set[str]) -> None:
        self._graph, self._where, self._taken = graph, where, set(taken)
        self._repeats: Counter[str] = Counter()
        self._nodes: dict[str, Node] = {}
        self._positions: dict[str, int] = {}
        self._producers: dict[str, str] = {}
        self._consumers: defaultdict[str, set[str]] = defaultdict(set)
        self._shapes = dict(graph.shapes)
        self._ends = {value.name for value in (*graph.inputs, *graph.outputs)}
        self._data = {value.name for value in graph.inputs}  # values that depend on an input, as weights do not
        self._notes: list[str] = []
        for position, node in enumerate(graph.nodes):
            self._put(node, position)

    def shape_at(self, place: Place, side: Side) -> Shape | None:
        return self._shapes.get(self._value_at(place, side))

    def insert(self, op: str, attributes: dict[str, Any], place: Place, side: Side) -> None:
        """Put in a node that keeps its input's shape."""
        value, name = self._value_at(place, side), self._unused(op)
        producer = self._producers.get(value)
        if isinstance(place, Node) and side == "before":
            source, result, rewired = value, self._unused(f"{name}_out"), [place.name]
        elif producer and value in self._ends:  # the output keeps its name, so the new node gives it
            source, result, rewired = self._unused(f"{name}_in"), value, [producer]
        else:
            source, result, rewired = value, self._unused(f"{name}_out"), list(self._consumers[value])
        new = result if source == value else source
        self._copy_shape(value, new)
        for other in rewired:
            self._reconnect(other, value, new)
        self._put(Node(name, op, (source,), (result,), attributes), self._positions[producer] if producer else -1)

    def remove(self, name: str) -> None:
        """Take a node out, so that whatever read its output reads its input."""
        node = self._nodes[name]
        source, result = self._input(node, "remove"), self._output(node, "remove")
        self._check_shapes(node, source, result)
        if result not in self._ends:
            self._take(name)
            for consumer in list(self._consumers[result]):
                self._reconnect(consumer, result, source)
        elif source in self._producers and source not in self._ends and self._consumers[source] == {name}:
            self._take(name)
            self._reconnect(self._producers[source], source, result)
            self._copy_shape(source, result)
        elif node.op == "Identity":
            raise self._refusal("remove", node, f"the output {result!r} cannot also be {source!r}, so it needs a node")
        else:
            self._take(name)
            self._put(Node(self._unused("Identity"), "Identity", (source,), (result,)), self._positions[name])
            self._copy_shape(source, result)
            self._notes.append(f"An Identity stands in for {name}, so that the output {result} keeps its name.")

    def plan(self) -> Plan:
        before = self._graph
        nodes = running_order(sorted(self._nodes.values(), key=lambda node: self._positions[node.name]))
        old, old_values, values = {node.name: node for node in before.nodes}, _values(before.nodes), _values(nodes)
        shapes = {name: shape for name, shape in self._shapes.items() if name in values or name in self._ends}
        outputs = [Value(value.name, shapes.get(value.name), value.dtype) for value in before.outputs]
        loose = [name for name in self._producers if not self._consumers[name] and name not in self._ends]
        return Plan(
            before,
            Graph(before.name, nodes, before.inputs, outputs, shapes),
            removed=[node for node in before.nodes if node.name not in self._nodes],
            inserted=[node for node in nodes if node.name not in old],
            rewired=[node for node in nodes if node.name in old and node != old[node.name]],
            declared={v: shapes.get(v) for v in values if v not in old_values or shapes.get(v) != before.shapes.get(v)},
            dropped=[value for value in old_values if value not in values],
            notes=[*self._notes, *(f"Nothing reads {name} any more; what computes it was kept." for name in loose)],
        )

    def _value_at(self, place: Place, side: Side) -> str:
        if isinstance(place, Node):
            return (self._output if side == "after" else self._input)(self._nodes[place.name], f"insert {side}")
        if side == "after" and not self._consumers[place.name]:
            raise RequestError(f"cannot insert after the input {place.name!r} in {self._where}: no node reads it")
        return place.name

    def _input(self, node: Node, action: str) -> str:
        """The one input that the data comes by."""
        inputs = list(dict.fromkeys(node.inputs))
        match [name for name in inputs if name in self._data] or inputs:
            case [only]:
                return only
            case several:
                raise self._refusal(action, node, f"it needs one input that is no weight, and has {several or 'none'}")

    def _output(self, node: Node, action: str) -> str:
        if len(node.outputs) != 1:
            raise self._refusal(action, node, f"it needs one output, and has {list(node.outputs) or 'none'}")
        return node.outputs[0]

    def _check_shapes(self, node: Node, source: str, result: str) -> None:
        """Nothing is inferred, so a shape may change only where no node depends on it."""
        if not self._consumers[result]:
            return
        reader = min(self._consumers[result], key=self._positions.__getitem__)
        for value in (source, result):
            if value not in self._shapes:
                raise self._refusal("remove", node, f"the file records no shape for {value!r} to check the edit by")
        if self._shapes[source] != self._shapes[result]:
            shapes = " into ".join(str(self._shapes[value]).replace("None", "?") for value in (source, result))
            raise self._refusal(
                "remove", node, f"it turns {shapes}, which {reader!r} expects; remove what follows it as well"
            )

    def _refusal(self, action: str, node: Node, reason: str) -> RequestError:
        return RequestError(f"cannot {action} {node.name!r} in {self._where}: {reason}")

    def _copy_shape(self, source: str, target: str) -> None:
        self._shapes.pop(target, None)
        if source in self._shapes:
            self._shapes[target] = self._shapes[source]

    def _unused(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted]}"
        self._taken.add(name)
        return name

    def _put(self, node: Node, position: int) -> None:
        self._nodes[node.name], self._positions[node.name] = node, position
        self._producers.update(dict.fromkeys(node.outputs, node.name))
        for name in node.inputs:
            self._consumers[name].add(node.name)
        if not self._data.isdisjoint(node.inputs):
            self._data.update(node.outputs)

    def _take(self, name: str) -> Node:
        node = self._nodes.pop(name)
        for value in node.outputs:
            self._producers.pop(value, None)
        for value in node.inputs:
            self._consumers[value].discard(name)
        return node

    def _reconnect(self, name: str, old: str, new: str) -> None:
        node = self._take(name)
        inputs, outputs = (tuple(new if v == old else v for v in values) for values in (node.inputs, node.outputs))
        self._put(replace(node, inputs=inputs, outputs=outputs), self._positions[name])


def names_in(graph: Graph) -> set[str]:
    """Every name that a new node or value must stay clear of."""
    nodes = {name for node in graph.nodes for name in (node.name, short_name(node, graph))}
    return {*nodes, *graph.shapes, *_values(graph.nodes)}


def _values(nodes: list[Node]) -> dict[str, None]:
    return dict.fromkeys(name for node in nodes for name in (*node.inputs, *node.outputs))
