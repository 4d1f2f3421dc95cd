"""Topology only. Ops keep their format's own names; neutral layers carry meaning."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[int | str | None, ...]  # a name or None stands for an axis of unknown length


@dataclass(slots=True)
class Value:
    """An input or output of a graph."""

    name: str
    shape: Shape | None = None
    dtype: str | None = None


@dataclass(slots=True)
class Node:
    """One op. An input that is a weight is named as the model's tensor is, and an absent one is ""."""

    name: str  # unique in its graph; a reader names the nodes that the file does not
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)  # plain JSON values that compare with ==
    subgraphs: dict[str, Graph] = field(default_factory=dict)


@dataclass(slots=True)
class Graph:
    name: str
    nodes: list[Node]  # in running order
    inputs: list[Value]
    outputs: list[Value]
    shapes: dict[str, Shape] = field(default_factory=dict)  # of values, where the file records them

    def walk(self) -> Iterator[Node]:
        """Every node, those of subgraphs included."""
        for node in self.nodes:
            yield node
            for subgraph in node.subgraphs.values():
                yield from subgraph.walk()


class Names:
    """Hands out each name once. A repeat gets "#2", "#3" and so on, as a model's tensors do."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}#{self._counts[wanted]}"
        self._counts[name] = 1
        return name


def finite(number: float) -> float | str:
    """A number as an attribute. NaN and the infinities are spelt out: JSON lacks them, and NaN != NaN."""
    return number if number - number == 0 else str(number)


def running_order(nodes: Sequence[Node]) -> list[Node]:
    """Producers before consumers, and otherwise the order given. A loop is entered where its inputs arrive."""
    producer = {value: k for k, node in enumerate(nodes) for value in node.outputs if value}
    needs = [{producer[v] for v in node.inputs if v in producer} - {k} for k, node in enumerate(nodes)]
    consumers: list[list[int]] = [[] for _ in nodes]
    for k, sources in enumerate(needs):
        for source in sources:
            consumers[source].append(k)
    waiting = [len(sources) for sources in needs]
    # (0, k) is ready; (1, k) has some inputs, and (2, k) none. The last two are taken only to break a cycle.
    heap = sorted((2 if count else 0, k) for k, count in enumerate(waiting))
    placed: dict[int, Node] = {}
    while heap:
        _, k = heappop(heap)
        if k not in placed:
            placed[k] = nodes[k]
            for consumer in consumers[k]:
                waiting[consumer] -= 1
                heappush(heap, (1 if waiting[consumer] else 0, consumer))
    return list(placed.values())
