"""The reference seen from inside: every value that it computes, and how far rounding moves each."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from tensorwright.core.elements import Array
from tensorwright.core.graph import Node
from tensorwright.editing.cutting import Piece, factor
from tensorwright.runtimes.judging import Drift, Gap, Precision, compare, is_float, is_rounded, measure_drift, scale_of
from tensorwright.runtimes.process import Arrays, RunError
from tensorwright.verification.sides import Side

_INPUTS_ONLY = 4  # nudging the inputs alone misses the rounding of every node, so they are nudged harder
FEW = 4  # an output with fewer values says little about its own scale and drift


class Baseline:
    """Each part costs a compilation, so it is made only when a difference calls for it."""

    def __init__(self, side: Side) -> None:
        self.side, self.topology = side, side.topology
        self._drifts: dict[Precision, dict[str, Drift]] = {}

    @cached_property
    def values(self) -> Arrays:
        return self.side.trace()

    def drift(self, precision: Precision) -> dict[str, Drift]:
        if precision not in self._drifts:
            self._drifts[precision] = self._measure(precision)
        return self._drifts[precision]

    def gap(self, name: str, expected: Array, found: Array, precision: Precision) -> Gap:
        gap = compare(expected, found, precision)
        if gap.wrong and gap.first is not None:
            with suppress(RunError):  # a model that cannot be looked into gets no allowance for drift
                return compare(expected, found, precision, self.drift(precision).get(name, 0.0))
        return gap

    def context(self, name: str) -> float:
        """For an output of few values, the scale of the last larger tensor. One number near zero has no scale."""
        for node in reversed(self.topology.upstream([name])):
            values = [self.values[x] for x in node.outputs if x in self.values and x in self.topology.data]
            if scales := [scale_of(value) for value in values if is_float(value) and value.size >= FEW]:
                return max(scales)
        return 0.0

    def piece(self, nodes: Sequence[Node], outputs: Sequence[str] = (), values: Arrays | None = None) -> Piece:
        """These nodes, fed with what the reference fed them. Shapes go in as constants, as a runtime wants them."""
        values, data = values or self.values, self.topology.data
        inside = {name for node in nodes for name in node.outputs}
        outputs = [name for name in outputs or self.topology.leaving(nodes) if name in values]
        names = dict.fromkeys(name for node in self._needed(nodes, values) for name in node.inputs)
        reads = [name for name in names if name in values and name not in inside]
        return Piece(
            outputs,
            {name: values[name] for name in reads if name in data},
            {name: values[name] for name in reads if name not in data},
        )

    def _needed(self, nodes: Sequence[Node], values: Arrays) -> Sequence[Node]:
        """What has no array, such as a sequence, is computed again from whatever has."""
        missing = [name for node in nodes for name in node.inputs if name in self.topology.live and name not in values]
        return [*nodes, *self.topology.upstream(missing, values)] if missing else nodes

    def _measure(self, precision: Precision) -> dict[str, Drift]:
        outputs = [self.values[name] for name in self.topology.outputs if name in self.values]
        thorough = any(output.size < FEW for output in outputs) or any(
            not is_float(self.values[name]) and any(self._is_rounded(read) for read in node.inputs)
            for node in self.topology.nodes
            for name in node.outputs
            if name in self.values and name in self.topology.data
        )
        with suppress(RunError):  # as when a nudge changes the length of a NonZero
            if self.side.cutter is not None:
                return self._nudge_everything(precision, thorough)
        self.side.expose(self.topology.computed(self.values))
        return self._nudge_inputs(precision, thorough)

    def _is_rounded(self, name: str) -> bool:
        return name in self.topology.data and name in self.values and is_rounded(self.values[name])

    def _nudge_everything(self, precision: Precision, thorough: bool) -> dict[str, Drift]:
        assert self.side.cutter
        inputs, runtime = self.side.inputs, self.side.runtime
        names = self.topology.computed(self.values)
        scaled = {name: self.values[name] for name in names if self._is_rounded(name)}
        cut = self.side.cutter.cut([Piece(names, inputs, scaled=scaled)])
        runtime.compile(cut.path, inputs | {factor(name): value for name, value in scaled.items()}, cut.outputs)

        def run(factors: Arrays) -> Arrays:
            return runtime.run(nudged(inputs, factors) | {factor(name): factors[name] for name in scaled})

        return measure_drift(run, inputs | scaled, self.values, precision, thorough)

    def _nudge_inputs(self, precision: Precision, thorough: bool) -> dict[str, Drift]:
        inputs, harder = self.side.inputs, precision._replace(nudge=precision.nudge * _INPUTS_ONLY)
        return measure_drift(
            lambda factors: self.side.runtime.run(nudged(inputs, factors)), inputs, self.values, harder, thorough
        )


def nudged(inputs: Arrays, factors: Arrays) -> Arrays:
    return {name: value * factors[name] if name in factors else value for name, value in inputs.items()}
