"""What a converter did to the nodes that went wrong."""

from typing import Any, NamedTuple

import numpy as np

from tensorwright.core.elements import Array
from tensorwright.core.graph import Node
from tensorwright.runtimes.judging import compare, is_float
from tensorwright.runtimes.process import Arrays
from tensorwright.verification.sides import Side
from tensorwright.verification.symptoms import Symptom, difference, symptom
from tensorwright.verification.trials import Evidence

_FLOAT16_MAX = 65504
# OpenVINO's ops that ONNX calls something else, in lower case.
_ONNX_NAMES = {
    **{"convolution": "conv", "groupconvolution": "conv", "convolutionbackpropdata": "convtranspose"},
    **{"multiply": "mul", "subtract": "sub", "divide": "div", "power": "pow", "maximum": "max", "minimum": "min"},
    **{"avgpool": "averagepool", "interpolate": "resize", "prelu": "leakyrelu", "gemm": "matmul", "clamp": "clip"},
    **{"lstmsequence": "lstm", "grusequence": "gru", "rnnsequence": "rnn", "select": "where"},
}


class Counterpart(NamedTuple):
    """The candidate's first nodes that agree with nothing, and their results."""

    side: Side
    nodes: list[Node]
    values: Arrays


def same_op(a: Node, b: Node) -> bool:
    return len({_ONNX_NAMES.get(node.op.lower(), node.op.lower()) for node in (a, b)}) == 1


def cause_of(evidence: Evidence, reference: Side, counterpart: Counterpart) -> Symptom:
    if sign := symptom(evidence, [node.op for node in counterpart.nodes]):
        return sign
    differs = f"Its inputs turn up in the candidate, but {difference(evidence)}."
    twins = [(n, twin) for n in evidence.nodes if (twin := next((t for t in counterpart.nodes if same_op(n, t)), None))]
    if np.isfinite(evidence.expected).all() and any(
        is_float(value) and np.isinf(value).any()
        for _, twin in twins[-1:]
        for name, value in counterpart.values.items()
        if name in twin.inputs
    ):
        return Symptom("overflow", "In the candidate, its input has become infinite.")
    weights = [weight for node in evidence.nodes for weight in _weights(reference, node)]
    theirs = [weight for node in counterpart.nodes for weight in _weights(counterpart.side, node)]
    largest = max((float(np.abs(weight).max(initial=0)) for weight in weights), default=0)
    if largest > _FLOAT16_MAX and counterpart.side.stored.name == "float16":
        return Symptom(
            "overflow", f"It holds the value {largest:g}, and the candidate's float16 ends at {_FLOAT16_MAX}."
        )
    for node, twin in twins[:1]:
        if changed := _changed_attributes(node, twin):
            return Symptom("attribute", f"{'; '.join(changed)}. {differs}")
    precision = counterpart.side.stored
    lacking = [w for w in weights if all(compare(w.reshape(-1), x.reshape(-1), precision).wrong for x in theirs)]
    if len(twins) < len(evidence.nodes):
        missing = next(node for node in evidence.nodes if all(node is not other for other, _ in twins))
        return Symptom("unknown", f"The candidate has dropped or rewritten the {missing.op}. {differs}")
    if lacking:
        return Symptom("weights", f"The candidate has other weights here, or has them in another order. {differs}")
    return Symptom(
        "attribute", f"The candidate has the same op and weights, so a setting is the likely cause. {differs}"
    )


def _weights(side: Side, node: Node) -> list[Array]:
    """A node's stored floats, with a transposition that it applies itself carried out."""
    tensors = [side.model[name] for name in node.inputs if name in side.model]
    weights = [np.asarray(tensor, np.float32) for tensor in tensors if tensor.element.kind == "float" and tensor.size]
    if weights and weights[0].ndim > 1 and (node.attributes.get("transB") or node.attributes.get("transpose_b")):
        weights[0] = weights[0].swapaxes(-1, -2)
    return weights


def _changed_attributes(node: Node, twin: Node) -> list[str]:
    if node.op != twin.op:
        return []
    # Only what both spell out: a default that one side omits is no change.
    pairs: dict[str, Any] = {k: (v, twin.attributes[k]) for k, v in node.attributes.items() if k in twin.attributes}
    return [f"Its {key} is {a} here and {b} in the candidate" for key, (a, b) in pairs.items() if a != b]
