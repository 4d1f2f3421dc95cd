"""The faults of a converted model, whose graph is not the reference's."""

from collections.abc import Iterator

from tensorwright.core.graph import Node
from tensorwright.runtimes.judging import is_chaotic
from tensorwright.verification import one_model
from tensorwright.verification.conversions import Counterpart, cause_of
from tensorwright.verification.dispute import Dispute
from tensorwright.verification.frontier import Frontier
from tensorwright.verification.isolating import Isolator
from tensorwright.verification.matching import Pool, arrangements
from tensorwright.verification.replacing import Replacement, first_replacement, replaced
from tensorwright.verification.symptoms import Symptom, difference, symptom
from tensorwright.verification.trials import Evidence, Finding, blame, unlocalised

_MOST_FAULTS = 5
_LEAP = 4  # a fault is a step up in error; a slow climb over the tolerance is not one


def faults(dispute: Dispute) -> Iterator[Finding]:
    pool = Pool(dispute.candidate.trace(), dispute.precision)
    frontier = Frontier(dispute, pool, dispute.baseline.values)
    if frontier.found and not frontier.wrong:
        detail = "The difference vanishes when the inner values are exposed, which stops a runtime's fusions."
        yield from one_model.faults(dispute) or [unlocalised(detail, "fusion")]
    while frontier.wrong:
        if len(frontier.replaced) == _MOST_FAULTS:
            yield unlocalised("More differences follow; `diff` tells whether all the weights differ.")
            return
        replacement, is_proven = _locate(frontier)
        if replacement is None:
            yield unlocalised(_last_agreement(frontier))
            return
        if _was_cleared_wrongly(frontier, replacement.name):
            frontier = Frontier(dispute, pool, frontier.values, frontier.replaced, [*frontier.spoilt, replacement.name])
            continue
        evidence = _evidence(frontier, replacement)
        if not _is_leap(frontier, evidence):
            yield unlocalised(f"The error builds up too gradually to be told from {dispute.precision.name} rounding.")
            return
        yield _explained(frontier, evidence, replacement.source)
        # What a guilty node's other results feed is wrong too, and must not be taken for a further fault.
        if not is_proven or frontier.reference.leaving(evidence.nodes) != [replacement.name]:
            return
        frontier = Frontier(dispute, pool, replaced(frontier, replacement), [*frontier.replaced, replacement.name])


def _locate(frontier: Frontier) -> tuple[Replacement | None, bool]:
    """Where the models part, and whether the search can go on from there."""
    if not frontier.ours:
        return None, False
    root = frontier.ours[0]
    name, twin = frontier.reference.used(root)[0], frontier.twin(root)
    if twin is None or name not in frontier.values or twin.outputs[0] not in frontier.pool.values:
        return first_replacement(frontier), True
    guess = Replacement(name, twin.outputs[0], frontier.pool.values[twin.outputs[0]])
    resized = guess.value.size != frontier.values[name].size
    if not resized and (proven := first_replacement(frontier)):
        return proven, True
    # Nothing vouches for the twin, so its node must at least be the only one at which the models part.
    later = {node.name for node in frontier.reference.downstream(root.outputs)}
    if resized or all(node.name in later for node in frontier.ours[1:]):
        value = guess.value if resized else next(arrangements(guess.value, frontier.values[name].shape))
        return guess._replace(value=value), False
    return None, False


def _was_cleared_wrongly(frontier: Frontier, name: str) -> bool:
    """A mean or a square can agree though its input does not, and then the fault may lie further back."""
    is_lost = frontier.reference.producer[name] in frontier.ours
    return not is_lost and name not in frontier.matches and name not in frontier.spoilt


def _evidence(frontier: Frontier, replacement: Replacement) -> Evidence:
    reference, name = frontier.reference, replacement.name
    earlier, lost = reference.upstream([name]), {node.name for node in frontier.ours}
    nodes = [node for node in earlier if node.name in lost] or [reference.producer[name]]
    nodes = [*_misfeeding(frontier, nodes[0]), *nodes]
    inside = {node.name for node in (*nodes, *reference.downstream(x for node in nodes for x in node.outputs))}
    piece = frontier.dispute.baseline.piece([node for node in earlier if node.name in inside], [name], frontier.values)
    gap = frontier.gap(name, replacement.value)
    return Evidence(nodes, piece, name, frontier.values[name], replacement.value, gap)


def _misfeeding(frontier: Frontier, node: Node) -> list[Node]:
    """Nodes whose results turn up in the candidate, but are not what this node's twin is given there."""
    twin, producer = frontier.twin(node), frontier.reference.producer
    return [
        producer[name]
        for name in dict.fromkeys(node.inputs)
        if twin and name in producer and name in frontier.matches and name not in frontier.replaced
        if not any(match.name in twin.inputs for match in frontier.matches[name])
    ]


def _is_leap(frontier: Frontier, evidence: Evidence) -> bool:
    fed = [frontier.matches[name] for name in evidence.piece.inputs if name in frontier.matches]
    inherited = max((min(match.severity for match in matches) for matches in fed), default=0)
    is_step = evidence.gap.severity > max(1, _LEAP * inherited)
    return is_step and not is_chaotic(evidence.gap, frontier.drift(evidence.output))


def _explained(frontier: Frontier, evidence: Evidence, source: str) -> Finding:
    dispute = frontier.dispute
    reference, candidate = dispute.baseline.side, dispute.candidate
    if reference.cutter and not reference.runtime.is_same(candidate.runtime):
        # The conversion may be faithful, and the runtime at fault. Then the reference's own nodes fail there too.
        isolator = Isolator(dispute.baseline, reference.cutter, dispute.precision)
        for case in isolator.confirmed([evidence.nodes], candidate.runtime):
            if case.gap.relative > min(evidence.gap.relative, 1) / _LEAP:
                return one_model.explained(dispute, [case])[0]
    if reference.has_file_of(candidate):  # OpenVINO IR, which cannot be cut, on two releases
        sign = symptom(evidence) or Symptom("semantics", f"The inputs agree, but {difference(evidence)}.")
        return blame(evidence, sign.cause, sign.side, sign.detail)
    earlier = {node.name for node in frontier.candidate.upstream([source])}
    nodes = [node for node in frontier.theirs if node.name in earlier]
    sign = cause_of(evidence, reference, Counterpart(candidate, nodes, frontier.pool.values))
    return blame(evidence, sign.cause, sign.side or "candidate", sign.detail, recorded=True)


def _last_agreement(frontier: Frontier) -> str:
    agreeing = [node.name for node in frontier.reference.nodes if not frontier.matches.keys().isdisjoint(node.outputs)]
    if frontier.dispute.baseline.side.cutter is None:
        return "OpenVINO IR cannot be cut into pieces; if you have the ONNX model, name it first."
    if not agreeing:
        return "No value inside the reference turns up in the candidate."
    return f"The last result that turns up in the candidate is that of {agreeing[-1]}."
