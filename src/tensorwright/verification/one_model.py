"""The faults of one model that two runtimes disagree on."""

from collections.abc import Sequence
from dataclasses import replace

from tensorwright.runtimes.process import Runtime
from tensorwright.verification import voting
from tensorwright.verification.dispute import Dispute
from tensorwright.verification.isolating import Isolator
from tensorwright.verification.results import Role
from tensorwright.verification.symptoms import difference, symptom
from tensorwright.verification.trials import Evidence, Finding, blame

_PLAIN = 1e-3  # a relative error that no kernel's approximation explains
_SHARE = 0.01  # a fainter one must account for this much of the output's, both counted in tolerances


def faults(dispute: Dispute) -> list[Finding]:
    """Run the reference's file on the candidate's runtime, piece by piece."""
    baseline, cutter = dispute.baseline, dispute.baseline.side.cutter
    if cutter is None:
        return []
    topology, runtime = baseline.topology, dispute.candidate.runtime
    isolator = Isolator(baseline, cutter, dispute.precision, dispute.f32)
    nodes = [node for node in topology.upstream(dispute.wrong) if not topology.live.isdisjoint(node.outputs)]
    lone = [evidence for evidence in isolator.alone(nodes, runtime) if _matters(evidence, dispute)]
    findings = explained(dispute, lone)
    guilty = {node.name for evidence in lone for node in evidence.nodes}
    rest = [node for node in nodes if node.name not in guilty]
    for side, outputs in ((baseline.side, baseline.side.outputs(dispute.f32)), (dispute.candidate, dispute.found)):
        # Exposing every value made the reference compute node by node. Who departs from that?
        known = [name for name in dispute.wrong if name in baseline.values]
        if any(baseline.gap(name, baseline.values[name], outputs[name], dispute.precision).wrong for name in known):
            groups = isolator.together(rest, side.runtime, whole=not lone)
            findings += [_grouped(evidence, side.role) for evidence in groups if _matters(evidence, dispute)]
    order = {node.name: k for k, node in enumerate(nodes)}
    return sorted(findings, key=lambda finding: order[finding.fault.nodes[0]])


def explained(dispute: Dispute, cases: Sequence[Evidence]) -> list[Finding]:
    """Findings for nodes that two runtimes disagree on, given the same inputs."""
    baseline, cutter = dispute.baseline, dispute.baseline.side.cutter
    if not cases or cutter is None:
        return []
    with Runtime(voting.judge_for([baseline.side.runtime, dispute.candidate.runtime])) as judge:
        sides = voting.wrong_sides(judge, cutter, cases, baseline.values)
    dispute.judges.append(judge)
    findings = []
    for evidence, side in zip(cases, sides, strict=True):
        vote = f" {judge} agrees with the {'candidate' if side == 'reference' else 'reference'}." if side else ""
        if sign := symptom(evidence):
            findings.append(blame(evidence, sign.cause, side or sign.side, sign.detail + vote))
        else:
            detail = f"Given the same inputs on both sides, {difference(evidence)}.{vote}"
            findings.append(blame(evidence, "semantics", side, detail))
    return findings


def _grouped(evidence: Evidence, side: Role) -> Finding:
    if side == "reference":  # so that `found` is the candidate's, as everywhere else
        evidence = replace(evidence, expected=evidence.found, found=evidence.expected)
    if (sign := symptom(evidence)) and sign.cause != "shape":
        return blame(evidence, sign.cause, sign.side or side, sign.detail)
    how = sign.detail if sign else f"{difference(evidence).capitalize()}."
    return blame(evidence, "fusion", side, f"Each is right by itself, but not when the {side} has them together. {how}")


def _matters(evidence: Evidence, dispute: Dispute) -> bool:
    """A model magnifies a fault as it does rounding, so a far larger error in its output comes from elsewhere."""
    severity = max(gap.severity for gap in dispute.wrong.values())
    return evidence.gap.relative > _PLAIN or evidence.gap.severity > _SHARE * severity
