"""What the figures of a training run suggest: a trend for each layer, updates that explode or round away."""

import re
from collections import defaultdict
from collections.abc import Sequence
from math import hypot, inf, isfinite, sqrt

from tensorwright.comparison.figures import Contents
from tensorwright.comparison.results import LayerTrend, Step, TensorDiff
from tensorwright.core.floats import epsilon
from tensorwright.core.tensor import Tensor

EXPLOSION = 10  # times the largest earlier update
_LEAST_EXPLOSION = 0.1  # of the tensor's norm; a smaller jump is a warm-up or a longer gap between saves
_FEWEST = 8  # elements; with fewer, a share of them means nothing
_BLOCK = re.compile(r".*?[./]\d+(?=[./])")


def note_symptoms(
    rows: Sequence[TensorDiff], tensors: Sequence[Tensor], contents: Sequence[Sequence[Contents]]
) -> None:
    """`tensors` and `contents` go with `rows`."""
    stuck, updates = [], []
    for row, tensor, held in zip(rows, tensors, contents, strict=True):
        last = row.steps[-1]
        if row.role != "weight" or row.relation or last.changed is None or tensor.size < 1:
            continue
        # The gap between neighbouring numbers, at this tensor's usual magnitude, to within a factor of two.
        gap = epsilon(tensor.element) * held[-1].norm / sqrt(tensor.size)
        if len(row.steps) > 1 and (words := _explosion(row.steps)):
            row.symptom, row.detail = "exploding", f"{row.detail}; {words}" if row.detail else words
        elif last.changed and last.l2 and row.verdict == "changed":
            updates.append(last.l2 / sqrt(tensor.size))
            if (
                _FEWEST <= tensor.size > 2 * last.changed
                and last.l2 / sqrt(last.changed) <= gap
                and _is_run(row, tensor)
            ):
                row.symptom = "rounding"
                row.detail = f"updates lost to {tensor.element.name} rounding: {_share(last.changed, tensor.size)} move"
        elif row.verdict in ("unchanged", "stalled") and len(row.steps) > 1:
            stuck.append((row, tensor, gap))
    usual = sorted(updates)[len(updates) // 2] if updates else inf
    for row, tensor, gap in stuck:
        if 8 * usual < gap:  # a norm's weight near 1 in bfloat16, for example
            row.symptom = "rounding"
            row.detail = f"updates the size of the other weights' would be lost to {tensor.element.name} rounding"


def _is_run(row: TensorDiff, tensor: Tensor) -> bool:
    """One flipped bit between two files is not a symptom of training."""
    return len(set(row.dtypes)) == 1 and (
        len(row.steps) > 1 or (row.steps[0].changed or 0) > max(4, tensor.size / 1000)
    )


def _share(count: int, size: int) -> str:
    return f"{count / size:.0%}" if 100 * count >= size else "under 1%"


def _explosion(steps: Sequence[Step]) -> str | None:
    largest = 0.0
    for k, step in enumerate(steps, 2):
        if step.l2 is None or step.relative is None or not isfinite(step.l2):
            break
        if largest and step.l2 > EXPLOSION * largest and step.relative > _LEAST_EXPLOSION:
            return f"the update explodes at file {k}: {step.l2 / largest:.3g} times any before"
        largest = max(largest, step.l2)
    return None


def layer_of(name: str) -> str:
    """The numbered block that a tensor is in, or else its parent."""
    block = _BLOCK.match(name)
    return block[0] if block else name[: max(name.rfind("."), name.rfind("/"), 0)] or name


def layer_trends(rows: Sequence[TensorDiff], contents: Sequence[Sequence[Contents]]) -> list[LayerTrend]:
    members = defaultdict(list)
    for row, held in zip(rows, contents, strict=True):
        if row.role == "weight":
            members[layer_of(row.name)].append((row.steps, held))
    trends = []
    for name, weights in members.items():
        steps = range(len(weights[0][0]))
        moved = [hypot(*(own[k].l2 or 0 for own, _ in weights)) for k in steps]
        norms = [hypot(*(held[k].norm for _, held in weights)) for k in steps]
        trends.append(
            LayerTrend(name, [l2 / norm if norm else l2 and inf for l2, norm in zip(moved, norms, strict=True)])
        )
    return trends
