"""What a converter did to the nodes that went wrong."""

from typing import NamedTuple, Self

import numpy as np

from tensorwright.core.elements import Array
from tensorwright.core.graph import Node
from tensorwright.runtimes.judging import compare, is_float
from tensorwright.runtimes.process import Arrays
from tensorwright.verification.results import Cause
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
    if twins[1:] == [None] and twins[0] and (folding := _Folding.of(nodes, reference)):
        if epsilon := folding.other_epsilon(theirs):
            detail = f"The batch norm was folded with an epsilon of {epsilon:.1g}, not {folding.epsilon:.1g}."
            return Symptom("attribute", detail)
        ours = folding.weights()
    elif not all(twins):
        ops = [", ".join(node.op for node in side) or "nothing" for side in (counterpart.nodes, nodes)]
        cause: Cause = "fusion" if len(nodes) > len(counterpart.nodes) > 0 else "semantics"
        return Symptom(cause, f"The candidate has {ops[0]} in place of {ops[1]}.")
    precision = counterpart.side.stored
    if any(all(compare(a.reshape(-1), b.reshape(-1), precision).wrong for b in theirs) for a in ours):
        return Symptom("weights", "The candidate has other weights here, or has them in another order.")
    return Symptom("attribute", "The candidate has the same op and weights, so a setting is the likely cause.")


class _Folding(NamedTuple):
    """A Conv and the batch norm after it, which converters make into one Conv."""

    epsilon: float
    kernel: Array
    bias: Array
    gamma: Array
    beta: Array
    mean: Array
    variance: Array

    @classmethod
    def of(cls, nodes: list[Node], side: Side) -> Self | None:
        conv, norm = (_weights(side, node) for node in nodes)
        if [node.op for node in nodes] != ["Conv", "BatchNormalization"] or not conv or len(norm) != 4:
            return None
        bias = conv[1] if len(conv) > 1 else np.zeros_like(norm[0])
        return cls(nodes[1].attributes.get("epsilon", 1e-5), conv[0].reshape(len(bias), -1), bias, *norm)

    def weights(self) -> list[Array]:
        scale = self.gamma / np.sqrt(self.variance + self.epsilon)
        return [self.kernel * scale[:, None], (self.bias - self.mean) * scale + self.beta]

    def other_epsilon(self, theirs: list[Array]) -> float | None:
        """Each filter is scaled by gamma / sqrt(variance + epsilon). Do they all agree on another epsilon?"""
        if not theirs or theirs[0].size != self.kernel.size:
            return None
        before, after = self.kernel.astype(float), theirs[0].reshape(self.kernel.shape)
        with np.errstate(all="ignore"):
            epsilons = (self.gamma * (before * before).sum(1) / (before * after).sum(1)) ** 2 - self.variance
            used = float(np.median(epsilons))
            scatter = 10 * np.median(np.abs(epsilons - used)) + 1e-6 * self.variance.mean()
        return used if abs(used - self.epsilon) > scatter else None


def _weights(side: Side, node: Node) -> list[Array]:
    """A node's stored floats, with a transposition that it applies itself carried out."""
    names = [_origin(side, name) for name in node.inputs]
    tensors = [side.model[name] for name in names if name in side.model]
    weights = [np.asarray(tensor, np.float32) for tensor in tensors if tensor.element.kind == "float" and tensor.size]
    if weights and weights[0].ndim > 1 and (node.attributes.get("transB") or node.attributes.get("transpose_b")):
        weights[0] = weights[0].swapaxes(-1, -2)
    return weights


def _origin(side: Side, name: str) -> str:
    """Exporters hand on a weight that two layers share through an Identity, and a narrowed one through a Cast."""
    while (node := side.topology.producer.get(name)) and node.op in ("Identity", "Cast", "Convert") and node.inputs:
        name = node.inputs[0]
    return name


def _changed_attributes(node: Node, twin: Node) -> list[str]:
    """Only among those that both spell out, since a default that one omits is no change."""
    return [
        f"{key}={value!s:.60} where the candidate has {twin.attributes[key]!s:.60}"
        for key, value in node.attributes.items()
        if node.op == twin.op and twin.attributes.get(key, value) != value
    ]
