"""A GraphDef with its functions, and a MetaGraph's signatures, as graphs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tensorwright.core import limits
from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.graph import Graph, Node, Shape, Value, running_order
from tensorwright.formats.probe import Probe
from tensorwright.formats.tensorflow import documents
from tensorwright.formats.tensorflow.nodes import NodeDef, producer, value_name
from tensorwright.formats.tensorflow.tensors import shape_of, type_name
from tensorwright.storage.messages import Message


class Body(NamedTuple):
    """The nodes of the main graph, of one signature's part of it, or of a function."""

    name: str
    nodes: list[NodeDef]
    inputs: list[Value]
    outputs: list[Value]


class Program:
    """One MetaGraph, or a bare GraphDef. Nothing but its outline is read until it is asked for."""

    def __init__(self, file: str, document: Message, is_meta: bool = True) -> None:
        self.file, self._meta = file, document if is_meta else Message(b"")
        self._bare = None if is_meta else document
        if is_meta and 2 not in document:
            raise FormatError(f"{file} is cut short or damaged: it has no graph")
        info = self._meta.child(1)
        self.producer, self.tags = f"TensorFlow {info.text(5)}".strip(), info.texts(4)

    @classmethod
    def of(cls, probe: Probe) -> Program:
        with parsing(probe.path):
            return cls(probe.source.name, documents.load(probe), documents.kind_of(probe) == "MetaGraphDef")

    @cached_property
    def _graph_def(self) -> Message:
        return self._meta.child(2) if self._bare is None else self._bare

    @cached_property
    def nodes(self) -> list[NodeDef]:
        return [NodeDef(payload) for payload in self._graph_def.get(1, ())]

    @cached_property
    def functions(self) -> dict[str, Body]:
        return {body.name: body for body in map(_function, self._graph_def.child(2).children(1))}

    @cached_property
    def signatures(self) -> dict[str, tuple[dict[str, Value], dict[str, Value]]]:
        """Each signature's inputs and outputs by their public names, the default signature first."""
        found = sorted(self._meta.mapping(5).items(), key=lambda item: (item[0] != "serving_default", item[0]))
        return {name: (_ports(ports, 1), _ports(ports, 2)) for name, ports in found if not name.startswith("__")}

    @cached_property
    def entry_points(self) -> list[Body]:
        """For each signature, the nodes that it runs."""
        by_name = {node.name: node for node in self.nodes}
        rank = {name: k for k, name in enumerate(by_name)}
        bodies = []
        for name, (inputs, outputs) in self.signatures.items():
            needed = _upstream(by_name, outputs.values(), {value.name for value in inputs.values()})
            nodes = [by_name[node] for node in sorted(needed, key=rank.__getitem__)]
            bodies.append(Body(name, nodes, [*inputs.values()], [*outputs.values()]))
        return bodies

    def called_by(self, bodies: Iterable[Body]) -> Iterator[Body]:
        """Every function that those bodies can reach, once."""
        seen, pending = set(), list(bodies)
        for body in pending:
            for name in (name for node in body.nodes for item in node.attributes() for name in item.functions):
                if name in self.functions and name not in seen:
                    seen.add(name)
                    pending.append(self.functions[name])
                    yield self.functions[name]

    def graphs(self) -> list[Graph]:
        """The signatures, then the whole graph. A function hangs from its first caller, or stands alone at the end."""
        with parsing(self.file):
            unplaced = dict(self.functions)
            graphs = [self._graph(body, unplaced) for body in self.entry_points]
            graphs.append(_with_ends(self._graph(Body("graph", self.nodes, [], []), unplaced)))
            for name in list(unplaced):
                if name in unplaced:
                    graphs.append(self._graph(unplaced.pop(name), unplaced))
            return graphs

    def _graph(self, body: Body, unplaced: dict[str, Body], depth: int = 0) -> Graph:
        limits.check_nesting(self.file, depth)
        used: dict[str, set[str]] = defaultdict(set)
        for value in [*(value for node in body.nodes for value in node.inputs), *(end.name for end in body.outputs)]:
            used[producer(value)].add(value)
        nodes, shapes = [], dict[str, Shape]()
        for source in body.nodes:
            node = Node(source.name, source.op, source.inputs, tuple(sorted(used.get(source.name, [source.name]))))
            if source.controls:
                node.attributes["control_inputs"] = source.controls
            for key, value, functions in source.attributes():
                if key == "_output_shapes":
                    shapes |= _output_shapes(node, value)
                elif not key.startswith("_"):
                    node.attributes[key] = [*map(stable, functions)] if functions else value
                for k, name in enumerate(functions):
                    if name in unplaced:
                        called = self._graph(unplaced.pop(name), unplaced, depth + 1)
                        node.subgraphs[key if len(functions) == 1 else f"{key}_{k}"] = called
            nodes.append(node)
        return Graph(stable(body.name), running_order(nodes), body.inputs, body.outputs, shapes)


def stable(function: str) -> str:
    """A function's name without the counter that makes it differ from one export to the next."""
    return re.sub(r"^__inference_+|_\d+$", "", function)


def _function(proto: Message) -> Body:
    signature = proto.child(1)
    returns = {entry.text(1): entry.text(2) for entry in proto.children(4)}
    inputs = [Value(item.text(1), None, type_name(item.integer(3))) for item in signature.children(2)]
    outputs = [Value(returns.get(item.text(1), ""), None, type_name(item.integer(3))) for item in signature.children(3)]
    return Body(signature.text(1), [NodeDef(payload) for payload in proto.get(3, ())], inputs, outputs)


def _ports(signature: Message, number: int) -> dict[str, Value]:
    ports = sorted(signature.mapping(number).items())
    return {key: Value(value_name(p.text(1)), shape_of(p.data(3)), type_name(p.integer(2))) for key, p in ports}


def _upstream(nodes: dict[str, NodeDef], outputs: Iterable[Value], fed: set[str]) -> set[str]:
    needed, pending = set(), [value.name for value in outputs]
    while pending:
        value = pending.pop()
        if value not in fed and (name := producer(value)) in nodes and name not in needed:
            needed.add(name)
            pending += [*nodes[name].inputs, *nodes[name].controls]
    return needed


def _output_shapes(node: Node, shapes: Sequence[Sequence[int | None] | None]) -> dict[str, Shape]:
    if len(shapes) == 1 and len(node.outputs) == 1:
        names = list(node.outputs)
    else:
        names = [value_name(f"{node.name}:{k}") for k in range(len(shapes))]
    return {name: tuple(shape) for name, shape in zip(names, shapes, strict=True) if shape is not None}


def _with_ends(graph: Graph) -> Graph:
    """A bare graph names no inputs or outputs: they are its placeholders, and the results that nothing uses."""
    used = {
        producer(name) for node in graph.nodes for name in (*node.inputs, *node.attributes.get("control_inputs", ()))
    }
    for node in graph.nodes:
        if node.op == "Placeholder":
            shape = node.attributes.get("shape")
            graph.inputs.append(Value(node.name, None if shape is None else tuple(shape), node.attributes.get("dtype")))
        elif node.inputs and node.name not in used:
            graph.outputs.append(Value(node.name, graph.shapes.get(node.name)))
    return graph
