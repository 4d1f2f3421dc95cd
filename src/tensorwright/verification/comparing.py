"""The verdict on each output, and the search for faults when it is a mismatch."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Literal, NamedTuple

from tensorwright.core.elements import Array
from tensorwright.core.errors import RequestError
from tensorwright.runtimes.inputs import keys_for
from tensorwright.runtimes.judging import (
    FLOAT16,
    FLOAT32,
    INT8,
    Gap,
    Precision,
    coarsest,
    compare,
    is_chaotic,
    is_float,
)
from tensorwright.runtimes.process import Arrays, RunError
from tensorwright.verification import one_model, rounding, two_models
from tensorwright.verification.baseline import FEW, Baseline
from tensorwright.verification.dispute import Dispute
from tensorwright.verification.outputs import described, guessed, has_numbers, paired, weakness
from tensorwright.verification.results import Output, Verdict, Verification
from tensorwright.verification.sides import Side
from tensorwright.verification.trials import Finding, unlocalised

_RANDOM = ("Random", "Multinomial", "Bernoulli")


class _Judgement(NamedTuple):
    gaps: dict[str, Gap]
    precision: Precision  # whose rounding was allowed for
    f32: bool  # whether the gaps are those of float32 runs


class Comparison:
    def __init__(self, reference: Side, candidate: Side | None = None, *, f32: bool) -> None:
        self.reference, self.candidate, self.f32 = reference, candidate, f32
        self.baseline = Baseline(reference)
        self.findings: list[Finding] = []
        self.dispute: Dispute | None = None
        self._outputs: list[Output] = []
        self._notes = [*candidate.notes] if candidate else []
        self._rounding: str | None = None

    def with_recording(self, arrays: Arrays, origin: str) -> None:
        keys = keys_for(self.reference.graph.outputs, arrays, "output")
        recorded = {name: arrays[key] for name, key in keys.items() if name in self.reference.outputs(self.f32)}
        if not recorded:
            names = ", ".join(output.name for output in self.reference.graph.outputs)
            raise RequestError(
                f"{origin} holds {', '.join(arrays) or 'nothing'}, and the outputs of {self.reference.model.path} "
                f"are {names}; save them under those names, or as output_0 and so on"
            )
        stored = coarsest([self.reference.stored, *(FLOAT16 for x in recorded.values() if x.dtype == "float16")])
        judgement = self._judge("recording", lambda f32: recorded, stored, self.reference.default)
        if any(gap.wrong for gap in judgement.gaps.values()):
            detail = "A recording holds no inner values; name the model that made it as the candidate."
            precision = unlocalised("The outputs agree with --precision f32.", "precision", "reference")
            self.findings.append(unlocalised(detail) if judgement.f32 else precision)

    def with_candidate(self) -> None:
        reference, candidate = self.reference, self.candidate
        assert candidate
        partners = self._partners(candidate)

        def found(f32: bool) -> Arrays:
            return {name: candidate.outputs(f32)[other] for name, other in partners.items()}

        stored, chosen = (
            coarsest([reference.stored, candidate.stored]),
            coarsest([reference.default, candidate.default]),
        )
        gaps, precision, f32 = self._judge("candidate", found, stored, chosen)
        if wrong := {name: gap for name, gap in gaps.items() if gap.wrong}:
            self.dispute = Dispute(self.baseline, candidate, found(f32), partners, wrong, precision, f32)
            self.findings[:0] = _search(self.dispute)

    def result(self, notes: list[str]) -> Verification:
        sides = [side for side in (self.reference, self.candidate) if side]
        if not self.findings and any(side.stored.name == self._rounding for side in sides):
            notes = [f"A fault as small as the rounding of {self._rounding} would pass too.", *notes]
        runtimes = [side.runtime for side in sides]
        return Verification(
            self.reference.summary(),
            self.candidate.summary() if self.candidate else None,
            self._outputs,
            [finding.fault for finding in self.findings],
            self._rounding,
            sum(runtime.compilations for runtime in runtimes + (self.dispute.judges if self.dispute else [])),
            self._notes + notes,
        )

    def _partners(self, candidate: Side) -> dict[str, str]:
        """Each output's name in the candidate. One that the candidate has lost is a fault."""
        ours, theirs = self.reference.outputs(self.f32), candidate.outputs(self.f32)
        partners = paired([*ours], [*theirs], lambda a, b: ours[a].shape == theirs[b].shape)
        lost, extra = [x for x in ours if x not in partners], [x for x in theirs if x not in partners.values()]
        if not partners or (lost and extra):
            raise RequestError(
                f"cannot pair the outputs: {self.reference.model.path} gives the tensors {[*ours]}, and "
                f"{candidate.model.path} gives {[*theirs]}; they need the same names, or the same number"
            )
        self._notes += guessed("outputs", partners) if len(ours) > 1 else []
        if extra:
            self._notes.append(f"Not compared, having no tensor in the reference: {', '.join(extra)}.")
        if lost:
            self._outputs += [Output(x, "candidate", "mismatch", ours[x].shape, None, inf, inf, 0) for x in lost]
            detail = f"The candidate has no output {', '.join(lost)}. If that is meant, name the candidate first."
            self.findings.append(unlocalised(detail, "shape", "candidate"))
        return partners

    def _judge(
        self,
        against: Literal["candidate", "recording"],
        found: Callable[[bool], Arrays],
        stored: Precision,
        chosen: Precision,
    ) -> _Judgement:
        """`stored` is the coarsest type in the files, and `chosen` the coarsest that a runtime chose to compute in."""
        expected = self.reference.outputs
        if not any(has_numbers(expected(self.f32)[name]) or has_numbers(x) for name, x in found(self.f32).items()):
            raise RequestError(
                f"nothing to compare: the outputs of {self.reference.model.path} are empty or have no finite value "
                "on these inputs; pass others with --inputs"
            )
        judged = {*found(self.f32), *(output.name for output in self._outputs if output.against == against)}
        if missing := [output.name for output in self.reference.graph.outputs if output.name not in judged]:
            self._notes.append(f"Not compared, having no tensor in the {against}: {', '.join(missing)}.")
        plain = {name: compare(expected(self.f32)[name], value) for name, value in found(self.f32).items()}
        judgement = _Judgement(plain, FLOAT32, self.f32)
        if any(gap.wrong for gap in plain.values()):
            self._refuse_random()
            # First in float32, where a fault stands out; then as the user gets it.
            judgement = self._gaps(found, stored, f32=True)
            if chosen != FLOAT32 and not any(gap.wrong for gap in judgement.gaps.values()):
                judgement = self._gaps(found, coarsest([stored, chosen]), f32=False)
        for name, gap in judgement.gaps.items():
            a, b = expected(judgement.f32)[name], found(judgement.f32)[name]
            rounded = plain[name].wrong and judgement.precision != FLOAT32
            verdict: Verdict = "mismatch" if gap.wrong else "precision" if rounded else "match"
            self._outputs.append(described(name, against, verdict, a, b, gap))
            if verdict == "precision":
                self._rounding = judgement.precision.name
            self._notes += [] if gap.wrong else weakness(name, a)
            if not gap.wrong and not is_float(a) and (flips := (a != b).sum()):
                self._notes.append(f"{flips:,} values of {name} differ, each at a near tie that rounding decides.")
        return judgement

    def _gaps(self, found: Callable[[bool], Arrays], precision: Precision, f32: bool) -> _Judgement:
        expected, gap = self.reference.outputs(f32), self.baseline.gap if f32 else self._gap_of_rounding
        gaps = {name: gap(name, expected[name], value, precision) for name, value in found(f32).items()}
        return _Judgement(gaps, precision, f32)

    def _gap_of_rounding(self, name: str, expected: Array, found: Array, precision: Precision) -> Gap:
        """float32 cures it, so all that is left to ask is whether it is serious."""
        if not is_float(expected) or precision == INT8:
            return self.baseline.gap(name, expected, found, precision)
        gap = compare(expected, found, FLOAT32, drift=inf)
        if gap.wrong and expected.size < FEW and gap.max_abs < precision.nudge * self.baseline.context(name):
            return replace(gap, severity=1, count=0, first=None)
        return gap

    def _refuse_random(self) -> None:
        for node in self.reference.graph.walk():
            if node.op.startswith(_RANDOM):
                raise RequestError(
                    f"{self.reference.model.path}: the node {node.name!r} ({node.op}) draws random numbers, so no two "
                    "runs need agree; make its result an input"
                )


def _search(dispute: Dispute) -> list[Finding]:
    reference, findings = dispute.baseline.side, list[Finding]()
    same_file = reference.cutter is not None and reference.has_file_of(dispute.candidate)
    search = rounding.faults if not dispute.f32 else one_model.faults if same_file else two_models.faults
    try:
        for finding in search(dispute):  # one by one, so that those found outlast an error
            findings.append(finding)
        return findings or [unlocalised(_sensitivity(dispute) or "No node differs, alone or with its neighbours.")]
    except RunError as error:
        return [*findings, unlocalised(f"The search has to look inside the models, and {error}")]


def _sensitivity(dispute: Dispute) -> str | None:
    drift = dispute.baseline.drift(dispute.precision)
    if all(is_chaotic(gap, drift.get(name, 0.0)) for name, gap in dispute.wrong.items()):
        return "Rounding alone moves the reference's output as far on these inputs; try others."
    return None
