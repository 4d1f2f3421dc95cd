"""What the user asked for: which nodes, and what to put beside them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import translate
from typing import Literal, TypeAlias

from tensorwright.core.errors import RequestError
from tensorwright.core.graph import Graph, Node, Value
from tensorwright.core.patterns import suggestion

Side: TypeAlias = Literal["after", "before"]
Place: TypeAlias = Node | Value  # an input of the graph to insert after, or an output to insert before


@dataclass(frozen=True)
class Insertion:
    op: str
    arguments: dict[str, str]  # as typed; the format knows their types
    side: Side
    pick: str


def insertions(functions: Sequence[str], after: Sequence[str], before: Sequence[str]) -> list[Insertion]:
    """Pair each function with its place, in the order in which to carry them out."""
    picks = after or before
    if after and before:
        raise RequestError("--after and --before cannot be paired with their --insert in one edit; make two edits")
    if picks and not functions:
        raise RequestError("--after and --before say where to insert; give --insert 'MulScalar val=2' or the like too")
    if functions and len(picks) not in (1, len(functions)):
        raise RequestError("say where to insert: one --after NODE or --before NODE for each --insert, or one for all")
    side: Side = "after" if after else "before"
    found = [Insertion(*_parse(text), side, picks[k % len(picks)]) for k, text in enumerate(functions)]
    # Each lands right beside its node, so several after one node run in the order given if the last goes in first.
    return found[::-1] if after else found


def _parse(text: str) -> tuple[str, dict[str, str]]:
    op, *words = re.sub(r"\s*([=,])\s*", r"\1", text).split() or [""]
    pairs = [word.split("=") for word in words]
    if not op.isidentifier() or any(len(pair) != 2 or not all(pair) for pair in pairs):
        raise RequestError(f"cannot read {text!r}: give an op and its arguments by name, as in 'MulScalar val=2'")
    if len(dict(pairs)) < len(pairs):
        raise RequestError(f"{text!r} gives an argument twice")
    return op, dict(pairs)


def short_name(node: Node, graph: Graph) -> str:
    """nnabla calls one layer @Main/ReLU in one network and @Runtime/ReLU in the next."""
    return node.name.removeprefix(f"@{graph.name}/")


def pick(wanted: str, graphs: Sequence[Graph], where: object, side: Side | None = None) -> list[list[Place]]:
    """What a name, a glob or op:TYPE picks in each graph. A name as it stands comes before a glob."""
    glob = re.compile(translate(wanted.removeprefix("op:")))
    ends = [{"after": graph.inputs, "before": graph.outputs, None: []}[side] for graph in graphs]
    readings: list[list[list[Place]]] = [
        [[node for node in g.nodes if wanted in (node.name, short_name(node, g))] for g in graphs],
        [[value for value in values if value.name == wanted] for values in ends],
    ]
    if wanted.startswith("op:"):
        readings.append([[node for node in g.nodes if glob.match(node.op)] for g in graphs])
        known = {f"op:{node.op}" for graph in graphs for node in graph.nodes}
    else:
        readings.append([[n for n in g.nodes if glob.match(n.name) or glob.match(short_name(n, g))] for g in graphs])
        known = {short_name(node, graph) for graph in graphs for node in graph.nodes}
    for reading in readings:
        if any(reading):
            return reading
    known.update(value.name for values in ends for value in values)
    hint = suggestion(wanted, sorted(known)) or "; `tensorwright show --graph` lists them"
    raise RequestError(f"no node in {where} matches {wanted!r}{hint}")
