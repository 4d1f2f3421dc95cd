"""A graph as page blocks: its nodes in running order, numbered, each with what it reads."""

import json
from collections import ChainMap
from collections.abc import Iterator, Sequence
from textwrap import wrap

from tensorwright.core.graph import Graph, Node, Value
from tensorwright.report import words
from tensorwright.report.page import Cell, Page, Styled, printable

_WIDTH = 80
_INPUTS_WIDTH = 20
_ATTRIBUTE_WIDTH = 48


def add_interface(page: Page, graph: Graph, most: int | None = None) -> None:
    """The graph's inputs and outputs; with `most`, only so many of each."""
    rows: list[list[Cell]] = []
    for side, values in (("input ", graph.inputs), ("output", graph.outputs)):
        rows += [[f"  {side} {value.name}", *_described(value)] for value in values[:most]]
        if most is not None and len(values) > most:
            rows.append([Styled(f"  … {words.count(len(values) - most, 'more ' + side.strip())}", "dim")])
    if rows:
        page.table([], rows, "<<<")


def _described(value: Value) -> list[str]:
    return ["" if value.shape is None else words.shape(value.shape), value.dtype or ""]


def add_nodes(page: Page, graph: Graph) -> None:
    """Inputs that another node makes are given as that node's number. Weights and attributes go underneath."""
    rows = list(_rows(graph, "", ChainMap()))
    shaped = any(len(row) > 1 and row[3] for row in rows)
    page.table(["node", "op", "reads", "gives" if shaped else ""], rows, "<<<<")


def _rows(graph: Graph, prefix: str, outer: ChainMap[str, str]) -> Iterator[Sequence[Cell]]:
    """`prefix` is the number of the node that holds this graph, and `outer` says how to refer to each value there."""
    known = outer.new_child({value.name: value.name for value in graph.inputs})
    for k, node in enumerate(graph.nodes, 1):
        for slot, value in enumerate(node.outputs):
            known[value] = f"#{prefix}{k}" + (f":{slot}" if len(node.outputs) > 1 else "")
    indent, digits = "    " * prefix.count("."), len(str(len(graph.nodes)))
    margin = indent + " " * (len(prefix) + digits + 1)
    results = {value.name for value in graph.outputs}
    for k, node in enumerate(graph.nodes, 1):
        reads = ", ".join(known[value] for value in node.inputs if value and value in known)
        details = _details(node, known, results)
        if len(reads) > _INPUTS_WIDTH:
            reads, details = "…", [f"reads {reads}", *details]
        shape = graph.shapes.get(node.outputs[0]) if node.outputs else None
        number = f"{prefix}{k}".rjust(len(prefix) + digits)
        yield [f"{indent}{number} {node.name}", node.op, reads, "" if shape is None else words.shape(shape)]
        room = max(_WIDTH - len(margin) - 2, _WIDTH // 2)
        for line in wrap(printable("; ".join(details)), room, break_long_words=False, break_on_hyphens=False):
            yield [Styled(f"{margin}  {line}", "dim")]
        for position, (name, subgraph) in enumerate(node.subgraphs.items()):
            letter = chr(ord("a") + position % 26) if len(node.subgraphs) > 1 else ""
            yield [Styled(f"{margin}  {name}:", "strong")]
            yield from _rows(subgraph, f"{prefix}{k}{letter}.", known)


def _details(node: Node, known: ChainMap[str, str], results: set[str]) -> list[str]:
    weights = ", ".join(value for value in node.inputs if value and value not in known)
    # Nested settings, such as a Keras layer's initializers, would bury the rest.
    simple = {key: value for key, value in node.attributes.items() if not isinstance(value, dict | None)}
    attributes = " ".join(f"{key}={_attribute(value)}" for key, value in simple.items())
    outputs = ", ".join(value for value in node.outputs if value in results)
    return [text for text in (weights and f"with {weights}", attributes, outputs and f"→ output {outputs}") if text]


def _attribute(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
    return words.shortened(text, _ATTRIBUTE_WIDTH)
