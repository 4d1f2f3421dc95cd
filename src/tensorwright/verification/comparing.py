"""The verdict on each output, and the search for faults when it is a mismatch."""

from dataclasses import dataclass, field
from typing import Literal

from tensorwright.core.errors import RequestError
from tensorwright.runtimes.inputs import keys_for
from tensorwright.runtimes.judging import (
    FLOAT16,
    FLOAT32,
    SERIOUS,
    Gap,
    Precision,
    coarsest,
    compare,
    is_float,
    scale_of,
)
from tensorwright.runtimes.process import Arrays, RunError
from tensorwright.verification import one_model, two_models
from tensorwright.verification.baseline import Baseline
from tensorwright.verification.dispute import Dispute
from tensorwright.verification.outputs import described, paired
from tensorwright.verification.results import Output, Verdict
from tensorwright.verification.sides import Side
from tensorwright.verification.trials import Finding, unlocalised

_RANDOM = ("Random", "Multinomial", "Bernoulli")


@dataclass
class Outcome:
    outputs: list[Output]
    precision: Precision  # the coarsest that was at work
    notes: list[str]
    findings: list[Finding] = field(default_factory=list)
    dispute: Dispute | None = None


class Comparison:
    def __init__(self, reference: Side, f32: bool) -> None:
        self.reference, self.baseline, self.f32 = reference, Baseline(reference), f32
        self._runs: dict[tuple[str, bool], Arrays] = {}

    def with_recording(self, arrays: Arrays, origin: str) -> Outcome:
        keys = keys_for(self.reference.graph.outputs, arrays, "output")
        recorded = {name: arrays[key] for name, key in keys.items() if name in self._run(self.reference, self.f32)}
        if not recorded:
            names = ", ".join(output.name for output in self.reference.graph.outputs)
            raise RequestError(
                f"{origin} holds {', '.join(arrays) or 'nothing'}, and the outputs of {self.reference.model.path} "
                f"are {names}; save them under those names, or as output_0 and so on"
            )
        halves = [FLOAT16 for array in recorded.values() if array.dtype == "float16"]
        outcome, _ = self._judge("recording", None, recorded, coarsest([self.reference.stored, *halves]))
        if any(output.verdict == "mismatch" for output in outcome.outputs):
            outcome.findings = [unlocalised("A recording holds no inner values. Name the model that made it.")]
        return outcome

    def with_candidate(self, candidate: Side, same_file: bool) -> Outcome:
        stored = coarsest([self.reference.stored, candidate.stored])
        outcome, dispute = self._judge("candidate", candidate, {}, stored)
        if dispute is not None:
            outcome.dispute, outcome.findings = dispute, _search(dispute, same_file)
        return outcome

    def _run(self, side: Side, f32: bool) -> Arrays:
        if (side.role, self.f32) not in self._runs:
            self._runs[side.role, self.f32] = side.run(self.f32)
        if f32 and side.default != FLOAT32 and (side.role, f32) not in self._runs:
            self._runs[side.role, f32] = side.run(f32)
        return self._runs.get((side.role, f32), self._runs[side.role, self.f32])

    def _judge(
        self, against: Literal["candidate", "recording"], candidate: Side | None, recorded: Arrays, stored: Precision
    ) -> tuple[Outcome, Dispute | None]:
        """First in float32, where a fault stands out; then as the user gets it."""
        expected = self._run(self.reference, self.f32)
        partners = self._partners(candidate) if candidate else {name: name for name in recorded}

        def results(f32: bool) -> tuple[Arrays, Arrays]:
            found = self._run(candidate, f32) if candidate else recorded
            return self._run(self.reference, f32), {name: found[other] for name, other in partners.items()}

        if not any(expected[name].size for name in partners):
            raise RequestError(f"the outputs of {self.reference.model.path} are empty on these inputs; pass others")
        lowered = coarsest(side.default for side in (self.reference, candidate) if side)
        outcome = Outcome([], coarsest([stored, lowered]), self._unchecked(partners, against))
        expected, found = results(self.f32)
        plain = {name: compare(expected[name], found[name]) for name in partners}
        gaps, precision, f32 = plain, stored, True
        if any(gap.wrong for gap in plain.values()):
            self._refuse_random()
            gaps = self._gaps(*results(True), stored)
            if lowered != FLOAT32 and not any(gap.wrong for gap in gaps.values()):
                precision, f32 = outcome.precision, False
                gaps = self._gaps(expected, found, precision, SERIOUS)
        expected, found = results(f32)
        for name, gap in gaps.items():
            rounded = plain[name].wrong and outcome.precision != FLOAT32
            verdict: Verdict = "mismatch" if gap.wrong else "precision" if rounded else "match"
            outcome.outputs.append(described(name, against, verdict, expected[name], found[name], gap))
            if not gap.wrong and not is_float(expected[name]) and (flips := (expected[name] != found[name]).sum()):
                outcome.notes.append(f"{flips:,} values of {name} differ, each at a near tie that rounding decides.")
        wrong = {name: gap for name, gap in gaps.items() if gap.wrong}
        if not wrong or candidate is None:
            return outcome, None
        return outcome, Dispute(self.baseline, candidate, expected, found, partners, wrong, precision, f32)

    def _gaps(self, expected: Arrays, found: Arrays, precision: Precision, share: float = 0) -> dict[str, Gap]:
        """With `share`, the cause is known to be precision, and floats may be off by that much of their scale."""
        return {
            name: compare(expected[name], value, FLOAT32, share * scale_of(expected[name]))
            if share and is_float(expected[name])
            else self.baseline.gap(name, expected[name], value, precision)
            for name, value in found.items()
        }

    def _partners(self, candidate: Side) -> dict[str, str]:
        ours, theirs = (
            [output.name for output in side.graph.outputs if output.name in self._run(side, self.f32)]
            for side in (self.reference, candidate)
        )
        if partners := paired(ours, theirs):
            return partners
        raise RequestError(
            f"nothing to compare: {self.reference.model.path} gives the tensors {ours}, and {candidate.model.path} "
            f"gives {theirs}; they need the same names, or the same number"
        )

    def _unchecked(self, partners: dict[str, str], against: str) -> list[str]:
        missing = [output.name for output in self.reference.graph.outputs if output.name not in partners]
        return [f"Not compared, having no tensor in the {against}: {', '.join(missing)}."] if missing else []

    def _refuse_random(self) -> None:
        for node in self.reference.graph.walk():
            if node.op.startswith(_RANDOM):
                raise RequestError(
                    f"{self.reference.model.path}: the node {node.name!r} ({node.op}) draws random numbers, so no two "
                    "runs need agree; make its result an input"
                )


def _search(dispute: Dispute, same_file: bool) -> list[Finding]:
    try:
        if not dispute.f32:
            detail = f"The outputs agree with --precision f32, and no one node is where {dispute.precision.name} fails."
            found = one_model.magnifier(dispute) or one_model.faults(dispute)
            return found or [unlocalised(detail, "precision", dispute.lowered)]
        found = one_model.faults(dispute) if same_file else two_models.Search(dispute).faults()
        return found or [unlocalised(_sensitivity(dispute) or "No node differs, alone or with its neighbours.")]
    except RunError as error:
        return [unlocalised(f"The search needs models cut from this one, and {error}")]


def _sensitivity(dispute: Dispute) -> str | None:
    drift = dispute.baseline.drift(dispute.precision)
    if all(is_float(dispute.expected[n]) and gap.max_abs <= float(drift.get(n, 0)) for n, gap in dispute.wrong.items()):
        return "Rounding alone moves the reference's output as far on these inputs; try others."
    return None
