"""What the values themselves say about a cause."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tensorwright.core.elements import Array
from tensorwright.runtimes.judging import is_float
from tensorwright.verification.results import Cause, Role
from tensorwright.verification.trials import Evidence

_EXACT_IN_FLOAT32 = 1 << 24


class Symptom(NamedTuple):
    cause: Cause
    detail: str
    side: Role | None = None


def symptom(evidence: Evidence, ops: Iterable[str] = ()) -> Symptom | None:
    """`ops` are what the candidate has in place of the nodes, where that is something else."""
    expected, found = evidence.expected, evidence.found
    if evidence.gap.first is None:
        return Symptom("shape", f"The result has the shape {expected.shape}, but in the candidate {found.shape}.")
    if is_float(expected) and is_float(found):
        ops = {*ops, *(node.op for node in evidence.nodes)}
        return out_of_range(expected, found, ops, "candidate") or out_of_range(found, expected, ops, "reference")
    sizes = (int(np.abs(x).max(initial=0)) for x in (expected, *evidence.piece.inputs.values()) if x.dtype.kind in "iu")
    if (largest := max(sizes, default=0)) > _EXACT_IN_FLOAT32:
        return Symptom("precision", f"Its integers reach {largest:,}, and float32 is exact only up to 2**24.")
    return None


def out_of_range(sound: Array, other: Array, ops: set[str], side: Role) -> Symptom | None:
    lost = other.reshape(sound.shape)[np.isfinite(sound) & ~np.isfinite(other.reshape(sound.shape))]
    if not lost.size:
        return None
    if "Log" in ops and np.isneginf(lost).any():
        advice = "; use LogSoftmax" if ops & {"Softmax", "SoftMax"} else ""
        return Symptom("underflow", f"The {side} takes the log of 0, and {lost.size:,} values are -inf{advice}.", side)
    if np.isinf(lost).any():
        return Symptom("overflow", f"In the {side}, {lost.size:,} values are infinite or NaN.", side)
    return Symptom("unknown", f"In the {side}, {lost.size:,} values are NaN.", side)


def difference(evidence: Evidence) -> str:
    gap = evidence.gap
    size = f", by up to {gap.max_abs:.3g}" if is_float(evidence.expected) else ""
    return f"{gap.count:,} of {evidence.expected.size:,} results differ{size}"
