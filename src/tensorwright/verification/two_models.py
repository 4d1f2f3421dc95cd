"""The faults of a converted model, whose graph is not the reference's.

A node is cleared if its result, or anything computed from it, turns up in the candidate. For the first that is not,
the candidate's own value is put in its place in the reference. If what follows then turns up too, the fault lies in
that node and nowhere after it, and the search goes on from there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from tensorwright.core.elements import Array
from tensorwright.core.graph import Node
from tensorwright.editing.cutting import tag
from tensorwright.runtimes.judging import Drift, Gap, compare, is_float
from tensorwright.runtimes.process import Arrays
from tensorwright.verification import one_model
from tensorwright.verification.conversions import Counterpart, cause_of, same_op
from tensorwright.verification.dispute import Dispute
from tensorwright.verification.isolating import Isolator
from tensorwright.verification.matching import Match, Pool, arrangements, is_telling
from tensorwright.verification.topology import REARRANGING
from tensorwright.verification.trials import Evidence, Finding, Trial, blame, unlocalised

_MOST_FAULTS = 5
_REACH = 16  # nodes that one fused op of the candidate may stand for, or the other way round
_MOST_LAYOUTS = 6
_LEAP = 4  # a fault is a step up in error; a slow climb over the tolerance is not one


@dataclass
class _Frontier:
    """Where the two models stop agreeing."""

    matches: dict[str, list[Match]]
    ours: list[Node]  # not cleared, in the reference
    theirs: list[Node]  # and in the candidate


class Search:
    def __init__(self, dispute: Dispute) -> None:
        self.dispute, self.baseline, self.precision = dispute, dispute.baseline, dispute.precision
        self.ours, self.theirs = self.baseline.topology, dispute.candidate.topology
        self.values, self.drift = self.baseline.values, self.baseline.drift(self.precision)
        self.pool = Pool(dispute.candidate.trace(self.theirs.computed(self.theirs.data)), self.precision)
        self.found = {name: self.pool.values.get(other) for name, other in dispute.partners.items()}
        self.replaced: Arrays = {}

    def faults(self) -> list[Finding]:
        if not self._wrong_outputs():
            detail = "The difference vanishes when the candidate's inner values are exposed, which stops fusions."
            return one_model.faults(self.dispute) or [unlocalised(detail, "fusion")]
        findings: list[Finding] = []
        while wrong := self._wrong_outputs():
            if len(findings) == _MOST_FAULTS:
                return [*findings, unlocalised("More differences follow; `diff` tells whether the weights are others.")]
            frontier = self._frontier(wrong)
            located = self._locate(frontier)
            if located is None:
                return [*findings, unlocalised(self._last_agreement(frontier))]
            evidence, is_proven = located
            findings.append(self._explained(evidence, frontier))
            if not is_proven:
                break
            self._replace(evidence.output, evidence.found)
        return findings

    def _gap(self, name: str, found: Array) -> Gap:
        return compare(self.values[name], found, self.precision, self._drift(name))

    def _drift(self, name: str) -> Drift:
        return self.drift.get(name, 0.0)

    def _wrong_outputs(self) -> list[str]:
        found = {name: self.found[name] for name in self.dispute.wrong if name in self.values}
        return [name for name, value in found.items() if value is not None and self._gap(name, value).wrong]

    def _frontier(self, wrong: list[str]) -> _Frontier:
        telling = [
            name
            for name, value in self.values.items()
            if name in self.ours.data and is_telling(value, self.precision, self._drift(name))
        ]
        matches = {name: found for name in telling if (found := self.pool.find(self.values[name], self._drift(name)))}
        cleared = {node.name for node in self.ours.upstream([*matches.keys() - set(wrong), *self.replaced])}
        suspects = {*telling, *wrong}
        ours = [n for n in self.ours.upstream(wrong) if n.name not in cleared and suspects.intersection(n.outputs)]
        partners = [self.dispute.partners[name] for name in wrong]
        agreed = {match.name for found in matches.values() for match in found}.difference(partners)
        cleared = {node.name for node in self.theirs.upstream(agreed)}
        theirs = [
            node
            for node in self.theirs.upstream(partners)
            if node.name not in cleared and any(map(self._is_their_float, node.outputs))
        ]
        return _Frontier(matches, ours[:_REACH], theirs[:_REACH])

    def _is_their_float(self, name: str) -> bool:
        return name in self.pool.values and (is_float(self.pool.values[name]) or name in self.theirs.outputs)

    def _locate(self, frontier: _Frontier) -> tuple[Evidence, bool] | None:
        """The evidence, and whether replacing its value was shown to account for what follows."""
        if not frontier.ours:
            return None
        root = frontier.ours[0]
        name, twin = self.ours.used(root)[0], self._twin(root, frontier)
        other = self.pool.values.get(twin.outputs[0]) if twin else None
        if other is None or other.size == self.values[name].size:
            if replacement := self._replacement(frontier):
                evidence = self._evidence(*replacement, frontier)
                return (evidence, True) if self._is_leap(evidence, frontier) else None
            # Nothing vouches for the twin, so it must at least be the only place where the models part.
            later = {node.name for node in self.ours.downstream([name])}
            if other is None or any(node.name not in later for node in frontier.ours[1:]):
                return None
        evidence = self._evidence(name, other, frontier)
        return (evidence, False) if self._is_leap(evidence, frontier) else None

    def _twin(self, node: Node, frontier: _Frontier) -> Node | None:
        """The same op in the candidate, with nothing but rearrangements between it and agreement."""
        lost = {other.name for other in frontier.theirs if other.op not in REARRANGING}
        for other in frontier.theirs:
            if same_op(node, other) and not any(n.name in lost for n in self.theirs.upstream(other.inputs)):
                return other
        return None

    def _replacement(self, frontier: _Frontier) -> tuple[str, Array] | None:
        """The first value of the reference, and one of the candidate, after which they agree again."""
        names = [name for node in frontier.ours for name in self.ours.used(node) if name in self.values]
        # A node that the candidate lacks is replaced by its own input.
        sources = [m.name for node in frontier.ours for x in node.inputs for m in frontier.matches.get(x, ())[-1:]]
        sources = [x for node in frontier.theirs for x in node.outputs if x in self.pool.values] + sources
        scores = dict.fromkeys(names, 0)
        best: Arrays = {}
        for name, value, score in self._replacements(names, sources):
            if score > scores[name]:
                scores[name], best[name] = score, value
        for name in names:
            if name in best:
                return name, best[name]
            if name in self.dispute.wrong and (value := self.found[name]) is not None:
                return name, value
        return None

    def _replacements(self, names: list[str], sources: list[str]) -> Iterator[tuple[str, Array, int]]:
        """Each source in place of each value that it fits, with how many of the next results then agree."""
        windows = {name: self.ours.downstream([name])[:_REACH] for name in names if is_float(self.values[name])}
        windows = {name: window for name, window in windows.items() if window}
        cutter = self.baseline.side.cutter
        if not windows or cutter is None:
            return
        pieces = [self.baseline.piece(window, self._results(window), self.values) for window in windows.values()]
        trial = Trial(self.baseline.side.runtime, cutter, pieces)
        for source in dict.fromkeys(sources):
            later = {name for node in self.theirs.downstream([source]) for name in node.outputs}
            value = self.pool.values[source]
            layouts = [list(islice(arrangements(value, self.values[n].shape), _MOST_LAYOUTS)) for n in windows]
            for turn in range(max(map(len, layouts))):
                tried = {
                    (k, name): options[turn].astype(self.values[name].dtype)
                    for k, (name, options) in enumerate(zip(windows, layouts, strict=True))
                    if turn < len(options)
                }
                results = trial.run({tag(k) + name: layout for (k, name), layout in tried.items()})
                for (k, name), layout in tried.items():
                    if self._gap(name, layout).wrong:
                        yield name, layout, sum(self._turns_up(*result, later) for result in results[k].items())

    def _results(self, nodes: Sequence[Node]) -> list[str]:
        return [name for node in nodes for name in self.ours.used(node)]

    def _turns_up(self, name: str, value: Array, among: set[str]) -> bool:
        if self.ours.producer[name].op in REARRANGING or not is_telling(value, self.precision, self._drift(name)):
            return False
        return bool(self.pool.find(value, self._drift(name), among))

    def _evidence(self, name: str, found: Array, frontier: _Frontier) -> Evidence:
        lost = {node.name for node in frontier.ours}
        nodes = [node for node in self.ours.upstream([name]) if node.name in lost]
        if twin := self._twin(nodes[0], frontier):
            # Values match in any layout, so a node that only puts them in the wrong one has been cleared.
            fed = [self.pool.values[x].reshape(-1) for x in twin.inputs if x in self.pool.values]
            misfed = {
                self.ours.producer[x].name
                for x in nodes[0].inputs
                if x in frontier.matches and x in self.ours.producer and x not in self.replaced
                if all(compare(self.values[x].reshape(-1), y, self.precision, self._drift(x)).wrong for y in fed)
            }
            nodes = [node for node in self.ours.nodes if node.name in misfed] + nodes
        inner = [node for node in self.ours.downstream(nodes[0].outputs) if node in self.ours.upstream([name])]
        piece = self.baseline.piece([*nodes, *inner], [name], self.values)
        if found.size == self.values[name].size and name not in self.dispute.wrong:
            layouts = arrangements(found, self.values[name].shape)
            found = found if found.shape == self.values[name].shape else next(layouts)
        return Evidence(nodes, piece, name, self.values[name], found, self._gap(name, found))

    def _is_leap(self, evidence: Evidence, frontier: _Frontier) -> bool:
        inherited = [
            min(m.severity for m in frontier.matches[x]) for x in evidence.piece.inputs if x in frontier.matches
        ]
        return evidence.gap.severity > max([1, *(_LEAP * severity for severity in inherited)])

    def _explained(self, evidence: Evidence, frontier: _Frontier) -> Finding:
        reference, candidate = self.baseline.side, self.dispute.candidate
        runtimes = {(side.runtime.name, side.runtime.python) for side in (reference, candidate)}
        if reference.cutter is not None and len(runtimes) > 1:  # then it may be the runtime, not the conversion
            isolator = Isolator(self.baseline, reference.cutter, self.precision)
            cases = isolator.confirmed([evidence.nodes], candidate.runtime)
            if cases := [case for case in cases if case.gap.relative > min(evidence.gap.relative, 1) / _LEAP]:
                return one_model.explained(self.dispute, cases)[0]
        values = {
            name: self.pool.values[name]
            for node in frontier.theirs
            for name in node.outputs
            if name in self.pool.values
        }
        sign = cause_of(evidence, reference, Counterpart(candidate, frontier.theirs, values))
        return blame(evidence, sign.cause, sign.side or "candidate", sign.detail, recorded=True)

    def _replace(self, name: str, value: Array) -> None:
        self.replaced[name] = value
        self.values = self.values | {name: value}
        cutter, later = self.baseline.side.cutter, self.ours.downstream([name])
        if later and cutter is not None:
            piece = self.baseline.piece(later, self._results(later), self.values)
            self.values |= Trial(self.baseline.side.runtime, cutter, [piece]).run()[0]

    def _last_agreement(self, frontier: _Frontier) -> str:
        agreeing = [node.name for node in self.ours.nodes if not frontier.matches.keys().isdisjoint(node.outputs)]
        if not agreeing:
            return "No value inside the reference turns up in the candidate."
        return f"The last result that turns up in the candidate is that of {agreeing[-1]}."
