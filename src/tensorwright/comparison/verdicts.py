"""From a track's figures to its verdict."""

from collections.abc import Sequence
from itertools import pairwise
from math import inf

from tensorwright.comparison.figures import Change, Contents
from tensorwright.comparison.measuring import equal
from tensorwright.comparison.results import Step, TensorDiff, Verdict
from tensorwright.comparison.tracks import Track
from tensorwright.core.tensor import Tensor, shared

_INCOMPARABLE = Step(None, None, None, None)


def judge(track: Track, contents: Sequence[Contents], changes: Sequence[Change | None]) -> TensorDiff:
    """`contents` has an entry for each file, and `changes` for each step."""
    tensors, first = track.tensors, track.first
    verdict, at, detail = _verdict(tensors, contents, changes)
    return TensorDiff(
        first.name,
        verdict,
        at,
        first.role,
        tuple(map(_step, changes, contents)),
        tuple([tensor.name if tensor else None for tensor in tensors]),
        shared(tuple([tensor.shape if tensor else None for tensor in tensors])),
        shared(tuple([(tensor.encoding or tensor.element.name) if tensor else None for tensor in tensors])),
        None if track.method == "name" else track.method,
        detail=detail,
        nans=max([held.nans for held in contents]),
        infinities=max([held.infinities for held in contents]),
    )


def _step(change: Change | None, before: Contents) -> Step:
    if change is None:
        return _INCOMPARABLE
    return Step(
        change.changed, change.l2, change.max_abs, change.l2 / before.norm if before.norm else change.l2 and inf
    )


def _verdict(
    tensors: Sequence[Tensor | None], contents: Sequence[Contents], changes: Sequence[Change | None]
) -> tuple[Verdict, int | None, str | None]:
    steps = [change for change in changes if change is not None]
    if len(steps) < len(changes):
        return _unmatched(tensors)
    moved = []
    for k, change in enumerate(steps, 2):
        if change.gained:
            return "nonfinite", k, _nonfinite(contents[k - 1])
        if change.changed:
            moved.append(k)
    if not moved:
        return "unchanged", None, None
    if len(moved) > 1 and (found := _revert(list(filter(None, tensors)), contents, moved)):
        return "reverted", found[0], f"equals file {found[1]}"
    if moved[-1] < len(tensors):
        return "stalled", moved[-1], None
    if len(moved) < len(steps):
        return "duplicate", next(k for k, change in enumerate(steps, 2) if not change.changed), None
    return "changed", None, None


def _unmatched(tensors: Sequence[Tensor | None]) -> tuple[Verdict, None, str | None]:
    series = len(tensors) > 2
    if tensors[0] is None:
        return "added", None, f"first in file {[bool(t) for t in tensors].index(True) + 1}" if series else None
    if None in tensors:
        return "removed", None, f"missing from file {tensors.index(None) + 1}" if series else None
    a, b = next((a, b) for a, b in pairwise(filter(None, tensors)) if a.shape != b.shape)
    return "reshaped", None, f"{a.shape} to {b.shape}"


def _nonfinite(contents: Contents) -> str:
    counts = ((contents.nans, "NaN"), (contents.infinities, "infinite"))
    return ", ".join(f"{count:,} {word}" for count, word in counts if count)


def _revert(tensors: Sequence[Tensor], contents: Sequence[Contents], moved: list[int]) -> tuple[int, int] | None:
    """The first file that equals an earlier one, and that one. Only equal fingerprints are read again."""
    seen = {contents[0]: [1]}
    for k in moved:
        earlier = seen.setdefault(contents[k - 1], [])
        for j in earlier:
            if equal(tensors[j - 1], tensors[k - 1]):
                return k, j
        earlier.append(k)
    return None
