"""The faults of a model that is right in float32, and wrong in the precision that its runtime chose."""

from dataclasses import replace

from tensorwright.core.graph import Node
from tensorwright.runtimes.judging import FLOAT32, is_float, scale_of
from tensorwright.verification import one_model
from tensorwright.verification.dispute import Dispute
from tensorwright.verification.isolating import Isolator
from tensorwright.verification.sides import Side
from tensorwright.verification.trials import Finding, blame, unlocalised

_LEAP = 8
_CURE = "The outputs agree with --precision f32."


def faults(dispute: Dispute) -> list[Finding]:
    side = dispute.baseline.side if dispute.candidate.default == FLOAT32 else dispute.candidate
    findings = _magnifier(dispute, side) or one_model.faults(dispute)
    for finding in findings:
        cause = finding.fault.cause if finding.fault.cause in ("overflow", "underflow") else "precision"
        finding.fault = replace(finding.fault, cause=cause, detail=f"{finding.fault.detail} {_CURE}")
    detail = f"No one node is where {side.default.name} fails. {_CURE}"
    return findings or [unlocalised(detail, "precision", side.role)]


def _magnifier(dispute: Dispute, side: Side) -> list[Finding]:
    """The node at which drift leaps, with those that feed it, if together they do fail on the runtime."""
    baseline, topology = dispute.baseline, dispute.baseline.topology
    node, growth = _steepest(dispute)
    if growth < _LEAP or baseline.side.cutter is None:
        return []
    feeders = {topology.producer[name].name for name in topology.data & {*node.inputs} if name in topology.producer}
    nodes = [other for other in topology.nodes if other.name in feeders or other is node]
    detail = f"{node.name} magnifies the rounding of its input {growth:.0f} times, too much for {side.default.name}."
    return [
        blame(evidence, "precision", side.role, detail)
        for evidence in Isolator(baseline, baseline.side.cutter, FLOAT32, f32=False).confirmed([nodes], side.runtime)
        if evidence.gap.relative > FLOAT32.serious
    ]


def _steepest(dispute: Dispute) -> tuple[Node, float]:
    topology, drift = dispute.baseline.topology, dispute.baseline.drift(dispute.precision)
    shares = {
        name: float(drift[name]) / scale
        for name, value in dispute.baseline.values.items()
        if name in topology.data and is_float(value) and (scale := scale_of(value))
    }
    # Only drift that lasts to the output counts. A mean near zero drifts far for its size, and does no harm.
    lasting = {name: shares.get(name, 0.0) for name in dispute.wrong}
    growths = []
    for node in reversed(topology.upstream(dispute.wrong)):
        after = max(lasting.get(name, 0.0) for name in node.outputs)
        fed = [name for name in node.inputs if name in topology.data]
        for name in fed:
            lasting[name] = max(lasting.get(name, 0.0), min(after, shares.get(name, after)))
        growths.append((node, after / max([dispute.precision.nudge, *(shares.get(name, after) for name in fed)])))
    return max(growths, key=lambda pair: pair[1])
