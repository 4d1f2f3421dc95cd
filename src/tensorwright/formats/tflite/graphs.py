"""Subgraphs as graphs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tensorwright.core import limits
from tensorwright.core.graph import Graph, Names, Node, Value, finite
from tensorwright.core.tensor import Tensor
from tensorwright.formats.tflite import constants
from tensorwright.formats.tflite.flatbuffer import Table
from tensorwright.formats.tflite.schema import BRANCHES, OPERATORS, OPTIONS, TYPES


class Subgraph(NamedTuple):
    table: Table
    tensors: list[Table]
    operators: list[Table]
    constants: dict[int, Tensor]

    def value(self, index: int, name: str) -> Value:
        tensor = self.tensors[index]
        sizes = tensor.vector(constants.SIGNATURE) or tensor.vector(constants.SHAPE)
        return Value(name, tuple(None if n < 0 else n for n in sizes), TYPES.get(tensor.scalar(constants.TYPE, "b")))


def op_name(code: Table) -> str:
    """Codes outgrew a byte; old files have only that byte, and new ones stop counting in it at 127."""
    number = max(code.scalar(0, "b"), code.scalar(3, "i"))
    return code.text(1) or OPERATORS.get(number, f"OP_{number}")


def build(file: str, subgraphs: Sequence[Subgraph], ops: Sequence[str]) -> list[Graph]:
    """The main graph first. A branch or a loop's body hangs from the first node that runs it."""
    unplaced = dict(enumerate(subgraphs))

    def graph(index: int, depth: int) -> Graph:
        limits.check_nesting(file, depth)
        subgraph = unplaced.pop(index)
        names, nodes = _names(subgraph), []
        for k, operator in enumerate(subgraph.operators):
            op = ops[operator.scalar(0, "I")]
            inputs, outputs = (tuple(names[i] if i >= 0 else "" for i in operator.vector(slot)) for slot in (1, 2))
            node = Node(f"{op}_{k}", op, inputs, outputs, _attributes(operator))
            for branch in BRANCHES.get(operator.scalar(3, "B"), ()):
                if node.attributes.get(branch) in unplaced:
                    node.subgraphs[branch] = graph(node.attributes.pop(branch), depth + 1)
            nodes.append(node)
        shapes = {name: subgraph.value(k, name).shape or () for k, name in enumerate(names)}
        return replace(outline(subgraph, index, names), nodes=nodes, shapes=shapes)

    return [graph(index, 0) for index in range(len(subgraphs)) if index in unplaced]


def outline(subgraph: Subgraph, index: int, names: Sequence[str] = ()) -> Graph:
    """Its name, inputs and outputs. Without `names`, values go by the names that they are stored under."""
    inputs, outputs = (
        [subgraph.value(k, names[k] if names else constants.name_of(subgraph.tensors[k], k)) for k in ends]
        for ends in map(subgraph.table.vector, (1, 2))
    )
    return Graph(subgraph.table.text(4) or f"subgraph_{index}", [], inputs, outputs)


def _names(subgraph: Subgraph) -> list[str]:
    """A file need not name its tensors, or name them differently."""
    names = Names()
    fixed = {k: names.unique(tensor.name) for k, tensor in subgraph.constants.items()}
    return [fixed.get(k) or names.unique(constants.name_of(tensor, k)) for k, tensor in enumerate(subgraph.tensors)]


def _attributes(operator: Table) -> dict[str, Any]:
    kind, table = operator.scalar(3, "B"), operator.table(4)
    if table is None:
        return {}
    attributes = {branch: table.scalar(slot, "i") for slot, branch in enumerate(BRANCHES.get(kind, ()))}
    for slot, option in enumerate(OPTIONS.get(kind, ())):
        if option:
            value = table.scalar(slot, option.code, option.default)
            words: dict[int, Any] = {0: False, 1: True} if option.code == "?" else dict(enumerate(option.words))
            attributes[option.name] = words.get(value, finite(value))
    return attributes
