"""Nodes added, removed and changed."""

from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping, MutableMapping, Sequence
from itertools import pairwise
from typing import TypeAlias

from tensorwright.comparison.results import GraphChange
from tensorwright.core.graph import Graph, Node
from tensorwright.pairing.alignment import align

Matching: TypeAlias = dict[int, int]  # a node's index in the first graph -> its index in the second
_Known: TypeAlias = MutableMapping[str, frozenset[Hashable]]  # a value -> where it may come from
_Outer: TypeAlias = tuple[_Known, _Known]  # what each graph can use besides its own values
_LONGEST_VALUE = 40


class GraphComparison:
    """`partners` maps the first model's tensor names to the second's, and `at` is the second file's number."""

    def __init__(self, partners: Mapping[str, str], at: int) -> None:
        self._at = at
        self._tensors: _Outer = (
            {name: frozenset([partner]) for name, partner in partners.items()},
            {partner: frozenset([partner]) for partner in partners.values()},
        )

    def of_models(self, before: Sequence[Graph], after: Sequence[Graph]) -> list[GraphChange]:
        """The main graphs are compared whatever their names, and the others by name or else in order."""
        found = self.of_graphs(before[0], after[0], "", self._tensors)
        old, new = ({graph.name: graph for graph in graphs[1:]} for graphs in (before, after))
        pairs = [(old.pop(name), new.pop(name)) for name in list(old) if name in new]
        pairs += [(old.pop(a), new.pop(b)) for a, b in list(zip(old, new, strict=False))]
        for a, b in pairs:
            found += self.of_graphs(a, b, f"{a.name}: ", self._tensors)
        found += [GraphChange("removed", name, "graph", "", self._at) for name in old]
        return found + [GraphChange("added", name, "graph", "", self._at) for name in new]

    def of_graphs(self, a: Graph, b: Graph, scope: str, outer: _Outer) -> list[GraphChange]:
        found = list(self._findings(a, b, _by_name(a, b), scope, outer))
        if len(found) > 1:  # exporters number their nodes, so one insertion can rename all that follow
            found = min(found, list(self._findings(a, b, _by_structure(a, b), scope, outer)), key=len)
        return found

    def _findings(self, a: Graph, b: Graph, matching: Matching, scope: str, outer: _Outer) -> Iterator[GraphChange]:
        matched = {k: k for k in matching.values()}
        old, new = _Origins(a, matching, scope, outer[0]), _Origins(b, matched, scope, outer[1])
        for k, node in enumerate(a.nodes):
            if k in matching:
                other = b.nodes[matching[k]]
                details = [f"{node.op} to {other.op}"] * (node.op != other.op) + list(_attribute_changes(node, other))
                if not _agree(old.of(node.inputs), new.of(other.inputs)):
                    details.append(f"inputs {_brief(node.inputs)} to {_brief(other.inputs)}")
                if details:
                    yield GraphChange("changed", scope + node.name, node.op, "; ".join(details), self._at)
                for key in node.subgraphs.keys() & other.subgraphs.keys():
                    inner = f"{scope}{node.name}/{key}: "
                    yield from self.of_graphs(node.subgraphs[key], other.subgraphs[key], inner, (old.known, new.known))
        for node in _unmatched(a, matching):
            yield GraphChange("removed", scope + node.name, node.op, "", self._at)
        for node in _unmatched(b, matched):
            yield GraphChange("added", scope + node.name, node.op, f"takes {_brief(node.inputs)}", self._at)
        for kind, ours, theirs in (("inputs", a.inputs, b.inputs), ("outputs", a.outputs, b.outputs)):
            forms = [[(value.dtype, value.shape) for value in values] for values in (ours, theirs)]
            if forms[0] != forms[1]:
                yield GraphChange("changed", scope + kind, "graph", f"{forms[0]} to {forms[1]}", self._at)
            elif not _agree(old.of([value.name for value in ours]), new.of([value.name for value in theirs])):
                yield GraphChange("changed", scope + kind, "graph", "they come from other nodes", self._at)


class _Origins:
    """Where each value comes from, looking through unmatched nodes: an insertion does not rewire its neighbours."""

    def __init__(self, graph: Graph, matching: Matching, scope: str, outer: _Known) -> None:
        self.known: _Known = ChainMap({v.name: frozenset([(scope, k)]) for k, v in enumerate(graph.inputs)}, outer)
        for k, node in enumerate(graph.nodes):
            through = frozenset() if k in matching else frozenset().union(*self.of(node.inputs))
            for slot, value in enumerate(node.outputs):
                # Past a long unmatched stretch a value could come from anywhere, which the empty set says.
                kept = through if len(through) < 64 else frozenset()
                self.known[value] = frozenset([(scope, matching[k], slot)]) if k in matching else kept

    def of(self, values: Sequence[str]) -> list[frozenset[Hashable]]:
        """An absent input keeps its place, unless it is last: Clip(x, "", high) is not Clip(x, low)."""
        given = max((k for k, name in enumerate(values, 1) if name), default=0)
        return [self.known.get(name, frozenset()) if name else frozenset([None]) for name in values[:given]]


def _agree(ours: list[frozenset[Hashable]], theirs: list[frozenset[Hashable]]) -> bool:
    return len(ours) == len(theirs) and all(not a or not b or a & b for a, b in zip(ours, theirs, strict=True))


def _unmatched(graph: Graph, matching: Matching) -> list[Node]:
    """Less the constants that came or went with another node."""
    nodes = [node for k, node in enumerate(graph.nodes) if k not in matching]
    consumed = {value for node in nodes for value in node.inputs}
    return [node for node in nodes if any(node.inputs) or consumed.isdisjoint(node.outputs)]


def matched_nodes(a: Graph, b: Graph) -> list[tuple[Node, Node]]:
    """The nodes that both graphs have: by name, or by structure if that finds more."""
    options = (
        [(a.nodes[i], b.nodes[j]) for i, j in match(a, b).items() if a.nodes[i].op == b.nodes[j].op]
        for match in (_by_name, _by_structure)
    )
    return max(options, key=len)


def _by_name(a: Graph, b: Graph) -> Matching:
    places = {node.name: k for k, node in enumerate(b.nodes)}
    return {k: places[node.name] for k, node in enumerate(a.nodes) if node.name in places}


def _by_structure(a: Graph, b: Graph) -> Matching:
    """Align on op and attributes, and then what lies between on op alone."""
    old, new = ([f"{node.op} {sorted(node.attributes.items())}" for node in graph.nodes] for graph in (a, b))
    matching = dict(align(old, new))
    anchors = [(-1, -1), *matching.items(), (len(old), len(new))]
    for (i0, j0), (i1, j1) in pairwise(anchors):
        if i1 - i0 > 1 and j1 - j0 > 1:
            ops = [node.op for node in a.nodes[i0 + 1 : i1]], [node.op for node in b.nodes[j0 + 1 : j1]]
            matching |= {i0 + 1 + i: j0 + 1 + j for i, j in align(*ops)}
    return matching


def _attribute_changes(a: Node, b: Node) -> Iterator[str]:
    if a.attributes != b.attributes:
        for key in a.attributes | b.attributes:
            old, new = (node.attributes.get(key, "unset") for node in (a, b))
            if old != new and repr(old) != repr(new):  # a NaN is unequal to itself
                yield f"{key} {_brief(old)} to {_brief(new)}"


def _brief(value: object) -> str:
    text = ", ".join(value) if isinstance(value, tuple) and all(isinstance(v, str) for v in value) else str(value)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
