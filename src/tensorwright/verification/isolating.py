"""One model on two runtimes: which nodes give different results from the same inputs.

Every node is first run by itself, so that its error is its own. Nodes that are wrong only together, as after a bad
fusion, are then looked for in windows of the running order that expose nothing but what leaves them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tensorwright.core.graph import Node
from tensorwright.editing.cutting import Cutter, Piece
from tensorwright.runtimes.judging import Drift, Precision, compare, is_chaotic, measure_drift
from tensorwright.runtimes.process import Arrays, Runtime
from tensorwright.verification.baseline import Baseline, nudged
from tensorwright.verification.trials import Evidence, Trial, attempt

_WINDOW = 32  # windows overlap by half, so a pattern of half as many nodes lies whole in one of them
_PROBES = 8  # windows to a compilation, while narrowing
_MOST_GROUPS = 4


@dataclass
class Isolator:
    baseline: Baseline
    cutter: Cutter
    precision: Precision
    f32: bool = True

    def alone(self, nodes: Sequence[Node], runtime: Runtime) -> list[Evidence]:
        """The nodes that differ between the reference's runtime and this one, each by itself."""
        return self.confirmed([[node] for node in nodes], runtime)

    def confirmed(self, groups: Sequence[list[Node]], runtime: Runtime) -> list[Evidence]:
        pieces = [self.baseline.piece(group) for group in groups]
        results = attempt(runtime, self.cutter, pieces, self.f32)
        suspects = [
            (group, piece, found)
            for group, piece, found in zip(groups, pieces, results, strict=True)
            if self._judge(group, piece, self.baseline.values, found, {})
        ]
        if not suspects:
            return []
        # Only now is the reference asked: for its own answer on each piece, and for that piece's own drift.
        trial = Trial(self.baseline.side.runtime, self.cutter, [piece for _, piece, _ in suspects])
        base = trial.runtime.run(trial.inputs)
        drift = measure_drift(
            lambda factors: trial.runtime.run(nudged(trial.inputs, factors)), trial.inputs, base, self.precision, True
        )
        verdicts = (
            self._judge(group, piece, expected, found, drifts)
            for (group, piece, found), expected, drifts in zip(
                suspects, trial.split(base), trial.split(drift), strict=True
            )
        )
        return [evidence for evidence in verdicts if evidence]

    def together(self, nodes: list[Node], runtime: Runtime, whole: bool) -> list[Evidence]:
        """Groups on which this runtime departs from the node-by-node results. `whole` tries all the nodes too."""
        step = _WINDOW // 2
        windows = [nodes[start : start + _WINDOW] for start in range(0, max(1, len(nodes) - step), step)]
        failing = [evidence for evidence in self._try(windows, runtime) if evidence]
        if whole and not failing and len(windows) > 1:
            failing = [evidence for evidence in self._try([nodes], runtime) if evidence]
        groups: list[Evidence] = []
        while failing and len(groups) < _MOST_GROUPS:
            window = failing[0].nodes
            groups.append(self._narrowed(failing[0], runtime))
            # A window that holds this group may fail for that alone, so it is tried again without it.
            known = {node.name for node in groups[-1].nodes}
            touched = [window] + [e.nodes for e in failing[1:] if any(node.name in known for node in e.nodes)]
            rest = [[node for node in window if node.name not in known] for window in touched]
            failing = [e for e in self._try(rest, runtime) if e] + [e for e in failing if e.nodes not in touched]
        return groups

    def _narrowed(self, failing: Evidence, runtime: Runtime) -> Evidence:
        nodes = failing.nodes
        failing = self._first_failing([nodes[:end] for end in range(1, len(nodes))], failing, runtime)
        nodes = self.baseline.topology.upstream([failing.output], {*failing.piece.inputs, *failing.piece.constants})
        nodes = [node for node in nodes if node in failing.nodes]
        return self._first_failing([nodes[-length:] for length in range(1, len(nodes) + 1)], failing, runtime)

    def _first_failing(self, windows: list[list[Node]], failing: Evidence, runtime: Runtime) -> Evidence:
        """The smallest that fails of windows that grow toward one that is known to."""
        while windows:
            stride = -(-len(windows) // _PROBES)
            places = range(stride - 1, len(windows), stride)
            results = self._try([windows[k] for k in places], runtime)
            passed = -1
            for k, evidence in zip(places, results, strict=True):
                if evidence:
                    failing, windows = evidence, windows[:k]
                    break
                passed = k
            windows = windows[passed + 1 :]
        return failing

    def _try(self, windows: Sequence[list[Node]], runtime: Runtime) -> list[Evidence | None]:
        pieces = [self.baseline.piece(window) for window in windows]
        drift = self.baseline.drift(self.precision)
        return [
            self._judge(window, piece, self.baseline.values, found, drift)
            for window, piece, found in zip(
                windows, pieces, attempt(runtime, self.cutter, pieces, self.f32), strict=True
            )
        ]

    def _judge(
        self, nodes: list[Node], piece: Piece, expected: Arrays, found: Arrays, drift: dict[str, Drift]
    ) -> Evidence | None:
        for name in piece.outputs:
            if name in expected and name in found:
                gap = compare(expected[name], found[name], self.precision, drift.get(name, 0.0))
                if gap.wrong and not is_chaotic(gap, drift.get(name, 0.0)):
                    return Evidence(nodes, piece, name, expected[name], found[name], gap)
        return None
