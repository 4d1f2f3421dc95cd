"""The outline of a MetaGraph or GraphDef: its nodes, functions and signatures, each parsed when first asked for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tensorwright.core import limits
from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.graph import Value
from tensorwright.formats.probe import Probe
from tensorwright.formats.tensorflow import documents
from tensorwright.formats.tensorflow.nodes import NodeDef, producer, value_name
from tensorwright.formats.tensorflow.tensors import shape_of, type_name
from tensorwright.storage.records import Payload, Record, first

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_INERT = ("Const", "Identity", "NoOp", "VarHandleOp")


class Body(NamedTuple):
    """The nodes of the main graph, of one signature, or of a function."""

    name: str
    nodes: list[NodeDef]
    inputs: list[Value]
    outputs: list[Value]


class Signature(NamedTuple):
    inputs: dict[str, Value]  # by their public names
    outputs: dict[str, Value]


class Program:
    def __init__(self, file: str, meta: Record, graph_def: Record | None = None) -> None:
        if graph_def is None and 2 not in meta:
            raise FormatError(f"{file} is cut short or damaged: it has no graph")
        self.file, self._meta, self._bare = file, meta, graph_def
        self._bodies: dict[str, Body] = {}
        info = meta.child(1)
        self.producer, self.tags = f"TensorFlow {info.text(5)}".strip(), info.texts(4)

    @classmethod
    def of(cls, probe: Probe) -> Program:
        with parsing(probe.path):
            document = documents.load(probe)
            if documents.kind_of(probe) == "GraphDef":
                return cls(probe.source.name, Record(), document)
            return cls(probe.source.name, document)

    @cached_property
    def _graph_def(self) -> Record:
        return self._meta.child(2) if self._bare is None else self._bare

    @cached_property
    def nodes(self) -> list[NodeDef]:
        return [NodeDef.parse(payload) for payload in self._graph_def.get(1, ())]

    @cached_property
    def ops(self) -> set[str]:
        """At least those of the main graph. A MetaGraph lists them, which spares reading its nodes."""
        listed = {op.text(1) for op in self._meta.child(1).child(2).children(1)}
        return listed or {node.op for node in self.nodes}

    @cached_property
    def library(self) -> dict[str, Payload]:
        """The functions by name, unparsed: Keras saves many more than it needs to run."""
        return {Record.parse(first(proto, 1)).text(1): proto for proto in self._graph_def.child(2).get(1, ())}

    def function(self, name: str) -> Body:
        if name not in self._bodies:
            proto = Record.parse(self.library[name])
            signature = proto.child(1)
            returns = {entry.text(1): entry.text(2) for entry in proto.children(4)}
            inputs = [Value(arg.text(1), None, type_name(arg.integer(3))) for arg in signature.children(2)]
            outputs = [Value(returns[arg.text(1)], None, type_name(arg.integer(3))) for arg in signature.children(3)]
            nodes = [NodeDef.parse(payload) for payload in proto.get(3, ())]
            self._bodies[name] = Body(stable(name), nodes, inputs, outputs)
        return self._bodies[name]

    @cached_property
    def signatures(self) -> dict[str, Signature]:
        """The default one first."""
        found = sorted(self._meta.mapping(5).items(), key=lambda item: (item[0] != "serving_default", item[0]))
        return {name: Signature(_ports(ports, 1), _ports(ports, 2)) for name, ports in found if name[:2] != "__"}

    def upstream(self, outputs: Iterable[Value], inputs: Iterable[Value] = ()) -> list[NodeDef]:
        """The nodes of the main graph that compute those outputs from those inputs."""
        nodes, fed = {node.name: node for node in self.nodes}, {value.name for value in inputs}
        needed, pending = set(), [value.name for value in outputs]
        while pending:
            value = pending.pop()
            if value not in fed and (name := producer(value)) in nodes and name not in needed:
                needed.add(name)
                pending += [*nodes[name].inputs, *nodes[name].controls]
        return [node for node in self.nodes if node.name in needed]

    def called_by(self, nodes: list[NodeDef]) -> list[str]:
        """Every function that those nodes can reach, once."""
        called: dict[str, None] = {}
        bodies = [nodes]
        for body in bodies:
            for name in (name for node in body for name in node.functions()):
                if name in self.library and name not in called:
                    called[name] = None
                    bodies.append(self.function(name).nodes)
        return list(called)

    def entry_point(self, name: str) -> Body:
        """What a signature runs. TensorFlow 2 wraps that in calls, which are peeled off."""
        inputs, outputs = (list(side.values()) for side in self.signatures[name])
        body = Body(name, self.upstream(outputs, inputs), inputs, outputs)
        for _ in range(limits.NESTING):
            if (inner := self._unwrapped(body)) is None:
                break
            body = inner
        return body

    def _unwrapped(self, body: Body) -> Body | None:
        """The function that a body does nothing but call, reading the body's own inputs and variables."""
        calls = [node for node in body.nodes if node.op not in _INERT]
        if len(calls) != 1 or calls[0].op not in _CALLS or (name := calls[0].functions()[0]) not in self.library:
            return None
        call, function = calls[0], self.function(name)
        aliases = {node.name: node.inputs[0] for node in body.nodes if node.op == "Identity"}
        results = [aliases.get(producer(value.name), value.name) for value in body.outputs]
        sources = set(map(producer, call.inputs))
        clash = sources & {*aliases, *(node.name for node in function.nodes)}
        if clash or any(producer(value) != call.name for value in results):
            return None
        constants = [node for node in body.nodes if node.op == "Const" and node.name in sources]
        actual = dict(zip((value.name for value in function.inputs), call.inputs, strict=True))
        nodes = [replace(node, inputs=tuple(actual.get(v, v) for v in node.inputs)) for node in function.nodes]
        returned = (function.outputs[int(value.rpartition(":")[2]) if ":" in value else 0].name for value in results)
        outputs = [replace(old, name=actual.get(new, new)) for old, new in zip(body.outputs, returned, strict=True)]
        return Body(body.name, constants + nodes, body.inputs, outputs)


def stable(function: str) -> str:
    """A function's name without the counter that makes it differ from one export to the next."""
    return re.sub(r"^__inference_|_\d+$", "", function)


def _ports(signature: Record, number: int) -> dict[str, Value]:
    ports = sorted(signature.mapping(number).items())
    return {key: Value(value_name(p.text(1)), shape_of(p.data(3)), type_name(p.integer(2))) for key, p in ports}
