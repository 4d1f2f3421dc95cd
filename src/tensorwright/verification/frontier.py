"""Where two different graphs stop agreeing.

A node is cleared if its result, or anything computed from it, turns up in the other model. That absorbs what
converters do: folded batch norms, fused patterns, other layouts.
"""

from collections.abc import Sequence

from tensorwright.core.elements import Array
from tensorwright.core.graph import Node
from tensorwright.runtimes.judging import Drift, Gap, compare, is_float
from tensorwright.runtimes.process import Arrays
from tensorwright.verification.conversions import same_op
from tensorwright.verification.dispute import Dispute
from tensorwright.verification.matching import Match, Pool, is_telling
from tensorwright.verification.topology import REARRANGING

REACH = 16  # nodes that one fused op of either model may stand for


class Frontier:
    """`values` are the reference's, in which those named in `replaced` are known faults, taken from the candidate.

    `spoilt` names values known to be wrong. What is computed from them clears nothing, even if it does turn up.
    """

    def __init__(
        self, dispute: Dispute, pool: Pool, values: Arrays, replaced: Sequence[str] = (), spoilt: Sequence[str] = ()
    ) -> None:
        self.dispute, self.pool, self.values, self.replaced, self.spoilt = dispute, pool, values, replaced, spoilt
        self.reference, self.candidate = dispute.baseline.topology, dispute.candidate.topology
        partners = {name: dispute.partners[name] for name in dispute.wrong if name in values}
        self.found = {name: pool.values[other] for name, other in partners.items() if other in pool.values}
        self.wrong = [name for name, value in self.found.items() if self.gap(name, value).wrong]
        data = [name for name in values if self.wrong and name in self.reference.data]
        self.telling = {name for name in data if self.is_telling(name, values[name])}
        trusted = self.telling.difference(*(node.outputs for node in self.reference.downstream(spoilt)))
        searches = ((name, pool.find(values[name], self.drift(name))) for name in data if name in trusted)
        self.matches: dict[str, list[Match]] = {name: matches for name, matches in searches if matches}
        self.ours = self._ours({*self.telling, *self.wrong})  # the first nodes that are not cleared, in the reference
        self.theirs = self._theirs([partners[name] for name in self.wrong])  # and in the candidate

    def drift(self, name: str) -> Drift:
        return self.dispute.baseline.drift(self.dispute.precision).get(name, 0.0)

    def gap(self, name: str, found: Array) -> Gap:
        return compare(self.values[name], found, self.dispute.precision, self.drift(name))

    def is_telling(self, name: str, value: Array) -> bool:
        return is_telling(value, self.dispute.precision, self.drift(name))

    def twin(self, node: Node) -> Node | None:
        """The same op in the candidate, with nothing but rearrangements between it and agreement."""
        lost = {other.name for other in self.theirs if other.op not in REARRANGING}
        for other in sorted(self.theirs, key=lambda other: other.name != node.name):
            if same_op(node, other) and not any(n.name in lost for n in self.candidate.upstream(other.inputs)):
                return other
        return None

    def _ours(self, witnesses: set[str]) -> list[Node]:
        agreed = [*self.matches.keys() - set(self.wrong), *self.replaced]
        cleared = {node.name for node in self.reference.upstream(agreed)}
        nodes = self.reference.upstream(self.wrong)
        return [node for node in nodes if node.name not in cleared and not witnesses.isdisjoint(node.outputs)][:REACH]

    def _theirs(self, wrong: list[str]) -> list[Node]:
        agreed = {match.name for matches in self.matches.values() for match in matches}.difference(wrong)
        cleared = {node.name for node in self.candidate.upstream(agreed)}
        witnesses = {name for name, value in self.pool.values.items() if is_float(value)}.union(wrong)
        nodes = self.candidate.upstream(wrong)
        return [node for node in nodes if node.name not in cleared and not witnesses.isdisjoint(node.outputs)][:REACH]
