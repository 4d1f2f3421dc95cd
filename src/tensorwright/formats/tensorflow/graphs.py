"""A program as graphs: each signature, then the whole graph, then the functions that neither calls."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from tensorwright.core import limits
from tensorwright.core.errors import parsing
from tensorwright.core.graph import Graph, Node, Shape, Value, running_order
from tensorwright.formats.tensorflow.nodes import VARIABLE_OPS, NodeDef, producer, value_name
from tensorwright.formats.tensorflow.program import Body, Program, stable

_MOST_SIGNATURES = 64  # each may repeat most of the whole graph, which holds any others
_SAVERS_INPUT = "saver_filename"
_BOOKKEEPING = ("Tin", "Tout", "config_proto", "debug_name", "executor_type")


def build(program: Program) -> list[Graph]:
    with parsing(program.file):
        unplaced = set(program.library)
        bodies = [program.entry_point(name) for name in islice(program.signatures, _MOST_SIGNATURES)]
        graphs = [_graph(program, body, unplaced) for body in bodies]
        graphs.append(_graph(program, Body("graph", program.nodes, *_ends(program.nodes)), unplaced))
        for name in program.library:
            if name in unplaced:
                unplaced.remove(name)
                graphs.append(_graph(program, program.function(name), unplaced))
        return graphs


def outlines(program: Program) -> list[Graph]:
    """Each signature's inputs and outputs, under the names that its callers use; or else the whole graph's."""
    signed = [Graph(name, [], _by_key(ins), _by_key(outs)) for name, (ins, outs) in program.signatures.items()]
    return signed or [Graph("graph", [], *_ends(program.nodes))]


def _by_key(ports: dict[str, Value]) -> list[Value]:
    return [replace(value, name=key) for key, value in ports.items()]


def _graph(program: Program, body: Body, unplaced: set[str], depth: int = 0) -> Graph:
    """A function hangs from its first caller alone, so that a walk meets it once."""
    limits.check_nesting(program.file, depth)
    used: dict[str, set[str]] = defaultdict(set)
    for value in [*(value for node in body.nodes for value in node.inputs), *(end.name for end in body.outputs)]:
        used[producer(value)].add(value)
    nodes, shapes = [], dict[str, Shape]()
    for source in body.nodes:
        node = Node(source.name, source.op, source.inputs, tuple(sorted(used.get(source.name, [source.name]))))
        if source.controls:
            node.attributes["control_inputs"] = list(source.controls)
        for key, value, functions in source.attributes():
            if key == "_output_shapes":
                shapes |= _output_shapes(node, value)
            elif functions:
                node.attributes[key] = ", ".join(map(stable, functions))
            elif not key.startswith("_") and key not in _BOOKKEEPING:
                node.attributes[key] = value
            for k, name in enumerate(functions):
                if name in unplaced:
                    unplaced.remove(name)
                    called = _graph(program, program.function(name), unplaced, depth + 1)
                    node.subgraphs[key if len(functions) == 1 else f"{key}_{k}"] = called
        nodes.append(node)
    return Graph(body.name, running_order(nodes), body.inputs, body.outputs, shapes)


def _output_shapes(node: Node, shapes: Sequence[Sequence[int | None] | None]) -> dict[str, Shape]:
    if len(shapes) == 1 and len(node.outputs) == 1:
        names = list(node.outputs)
    else:
        names = [value_name(f"{node.name}:{k}") for k in range(len(shapes))]
    return {name: tuple(shape) for name, shape in zip(names, shapes, strict=True) if shape is not None}


def _ends(nodes: Sequence[NodeDef]) -> tuple[list[Value], list[Value]]:
    """A bare graph names no inputs or outputs: they are its placeholders, and the results that nothing uses.

    In a graph that trains or saves variables, such results are mostly bookkeeping, so it is given no outputs.
    """
    inputs = [_described(node) for node in nodes if node.op == "Placeholder" and node.name != _SAVERS_INPUT]
    if any(node.op in VARIABLE_OPS or node.name == _SAVERS_INPUT for node in nodes):
        return inputs, []
    used = {producer(value) for node in nodes for value in (*node.inputs, *node.controls)}
    return inputs, [_described(node) for node in nodes if node.inputs and node.name not in used]


def _described(node: NodeDef) -> Value:
    attributes: dict[str, Any] = {key: value for key, value, _ in node.attributes()}
    if node.op == "Placeholder":
        shape, dtype = attributes.get("shape"), attributes.get("dtype")
    else:
        shape, dtype = next(iter(attributes.get("_output_shapes") or ()), None), None
    return Value(node.name, None if shape is None else tuple(shape), dtype)
