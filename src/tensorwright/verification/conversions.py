"""What a converter did to the nodes that went wrong."""

from typing import NamedTuple

import numpy as np

from tensorwright.core.elements import Array
from tensorwright.core.graph import Node
from tensorwright.runtimes.judging import compare, is_float
from tensorwright.runtimes.process import Arrays
from tensorwright.verification.sides import Side
from tensorwright.verification.symptoms import Symptom, difference, symptom
from tensorwright.verification.topology import REARRANGING
from tensorwright.verification.trials import Evidence

_FLOAT16_MAX = 65504
_SAME_OPS = """
    Conv Convolution GroupConvolution, ConvTranspose ConvolutionBackpropData GroupConvolutionBackpropData,
    Mul Multiply, Sub Subtract, Div Divide, Pow Power, Max Maximum, Min Minimum, Clip Clamp, Where Select,
    AveragePool AvgPool, Resize Upsample Interpolate, LeakyRelu PRelu, MatMul Gemm,
    LSTM LSTMSequence, GRU GRUSequence, RNN RNNSequence
"""
_KINDS = {op.lower(): ops for ops in _SAME_OPS.split(",") for op in ops.split()}


class Counterpart(NamedTuple):
    """What the candidate has in place of the guilty nodes."""

    side: Side
    nodes: list[Node]
    values: Arrays


def same_op(a: Node, b: Node) -> bool:
    """In ONNX's words or OpenVINO's."""
    return len({_KINDS.get(node.op.lower(), node.op.lower()) for node in (a, b)}) == 1


def cause_of(evidence: Evidence, reference: Side, counterpart: Counterpart) -> Symptom:
    ours = [weight for node in evidence.nodes for weight in _weights(reference, node)]
    if sign := symptom(evidence, [node.op for node in counterpart.nodes]) or _overflow(evidence, ours, counterpart):
        return sign
    sign = _rewriting(evidence.nodes, reference, ours, counterpart)
    return sign._replace(detail=f"{sign.detail} The inputs agree, but {difference(evidence)}.")


def _overflow(evidence: Evidence, weights: list[Array], counterpart: Counterpart) -> Symptom | None:
    given = (evidence.expected, *evidence.piece.inputs.values())
    results = [counterpart.values[x] for node in counterpart.nodes for x in node.outputs if x in counterpart.values]
    if not any(map(_has_infinity, given)) and any(map(_has_infinity, results)):
        return Symptom("overflow", "In the candidate, values become infinite on the way to this result.")
    largest = max((float(np.abs(weight).max()) for weight in weights), default=0)
    if largest > _FLOAT16_MAX and counterpart.side.stored.name == "float16":
        return Symptom("overflow", f"It holds {largest:g}, and the candidate's float16 ends at {_FLOAT16_MAX}.")
    return None


def _has_infinity(array: Array) -> bool:
    return is_float(array) and bool(np.isinf(array).any())


def _rewriting(nodes: list[Node], reference: Side, ours: list[Array], counterpart: Counterpart) -> Symptom:
    nodes = [node for node in nodes if node.op not in REARRANGING] or nodes
    twins = [next((other for other in counterpart.nodes if same_op(node, other)), None) for node in nodes]
    for node, twin in zip(nodes, twins, strict=True):
        if twin and (changed := _changed_attributes(node, twin)):
            return Symptom("attribute", f"The reference has {'; '.join(changed)}.")
    theirs = [weight for node in counterpart.nodes for weight in _weights(counterpart.side, node)]
    if [node.op for node in nodes] == ["Conv", "BatchNormalization"] and twins[0] and not twins[1] and theirs:
        return _folding(nodes[0], nodes[1], reference, theirs[0])
    for node, twin in zip(nodes, twins, strict=True):
        if twin is None:
            return Symptom("unknown", f"The candidate has dropped or rewritten the {node.op}.")
    precision = counterpart.side.stored
    if any(all(compare(a.reshape(-1), b.reshape(-1), precision).wrong for b in theirs) for a in ours):
        return Symptom("weights", "The candidate has other weights here, or has them in another order.")
    return Symptom("attribute", "The candidate has the same op and weights, so a setting is the likely cause.")


def _folding(conv: Node, norm: Node, reference: Side, folded: Array) -> Symptom:
    """A folded batch norm scales each filter by gamma / sqrt(variance + epsilon), which gives its epsilon away."""
    kernels, statistics = _weights(reference, conv), _weights(reference, norm)
    if kernels and len(statistics) == 4 and kernels[0].size == folded.size:
        gamma, _, _, variance = statistics
        before, after = (kernel.reshape(len(gamma), -1).astype(float) for kernel in (kernels[0], folded))
        with np.errstate(all="ignore"):
            epsilons = (gamma * (before * before).sum(1) / (before * after).sum(1)) ** 2 - variance
        own, used = norm.attributes.get("epsilon", 1e-5), float(np.nanmedian(epsilons))
        if abs(used - own) > 10 * np.nanmedian(np.abs(epsilons - used)) + 1e-6 * variance.mean():
            return Symptom("attribute", f"The batch norm was folded with an epsilon of {used:.1g}, not {own:.1g}.")
    return Symptom("unknown", "The candidate has folded the batch norm into the Conv.")


def _weights(side: Side, node: Node) -> list[Array]:
    """A node's stored floats, with a transposition that it applies itself carried out."""
    tensors = [side.model[name] for name in node.inputs if name in side.model]
    weights = [np.asarray(tensor, np.float32) for tensor in tensors if tensor.element.kind == "float" and tensor.size]
    if weights and weights[0].ndim > 1 and (node.attributes.get("transB") or node.attributes.get("transpose_b")):
        weights[0] = weights[0].swapaxes(-1, -2)
    return weights


def _changed_attributes(node: Node, twin: Node) -> list[str]:
    """Only among those that both spell out, since a default that one omits is no change."""
    return [
        f"{key}={value} where the candidate has {twin.attributes[key]}"
        for key, value in node.attributes.items()
        if node.op == twin.op and twin.attributes.get(key, value) != value
    ]
