"""Following values through a saved graph, which is read only if a question is put to it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.graph import Node
from tensorwright.core.model import Model
from tensorwright.formats.tensorflow.program import Program

_PASSING = {"Identity", "ReadVariableOp", "Enter", "RefEnter", "Switch", "RefSwitch", "Cast"}  # hand on their input


def scope_of(name: str) -> str:
    return name.rpartition("/")[0]


class Dataflow:
    def __init__(self, model: Model) -> None:
        self._model = model

    def may_use(self, ops: Iterable[str]) -> bool:
        """False where that can be told without reading the graph."""
        program = self._model.native
        with suppress(FormatError), parsing(self._model.path):  # `nodes` reports a damaged graph
            return not isinstance(program, Program) or not program.ops.isdisjoint(ops)
        return True

    @cached_property
    def nodes(self) -> dict[str, Node]:
        try:
            graph = self._model.graph
        except FormatError as error:
            self._model.notes.append(f"the graph is left out: {error}")
            return {}
        return {node.name: node for node in graph.nodes} if graph else {}

    @cached_property
    def _consumers(self) -> dict[str, list[Node]]:
        consumers = defaultdict(list)
        for node in self.nodes.values():
            for value in node.inputs:
                consumers[value].append(node)
        return consumers

    @cached_property
    def adding_scopes(self) -> set[str]:
        return {scope_of(node.name) for node in self.nodes.values() if node.op in ("Add", "AddV2")}

    def consumers(self, value: str) -> list[Node]:
        return self._consumers.get(value, [])

    def users(self, variable: str) -> list[Node]:
        """The nodes that compute with a variable, whole or joined from its partitions."""
        reached = self._forward([variable, f"{variable}/part_0"], lambda node: node.op in (*_PASSING, "ConcatV2"))
        return [node for node in reached if node.op not in _PASSING]

    def ops_after(self, nodes: list[Node], scopes: tuple[str, ...]) -> set[str]:
        """What is computed from those nodes' outputs within those name scopes."""
        reached = self._forward([v for node in nodes for v in node.outputs], lambda node: node.name.startswith(scopes))
        return {node.op for node in reached if node.name.startswith(scopes)} - _PASSING

    def reads(self, node: Node, op: str) -> bool:
        return any(value in self.nodes and self.nodes[value].op == op for value in node.inputs)

    def _forward(self, values: Iterable[str], passes: Callable[[Node], bool]) -> Iterator[Node]:
        pending, seen = list(values), set()
        while pending:
            for node in self.consumers(pending.pop()):
                if node.name not in seen:
                    seen.add(node.name)
                    yield node
                    if passes(node):
                        pending += node.outputs

    def constant(self, value: str) -> Any:
        """The small constant that a value is; None if it is anything else."""
        seen = set()
        while (node := self.nodes.get(value.partition(":")[0])) and node.op in _PASSING and node.inputs:
            if node.name in seen:
                return None
            seen.add(node.name)
            value = node.inputs[0]
        return node.attributes.get("value") if node and node.op == "Const" else None
