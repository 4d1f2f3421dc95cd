"""From tracks to the rows of the result: measure, judge, explain."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorwright.comparison import relations
from tensorwright.comparison.figures import Change, Contents, Tolerance
from tensorwright.comparison.measuring import Measures, measure
from tensorwright.comparison.results import Relation, TensorDiff
from tensorwright.comparison.tracks import Track
from tensorwright.comparison.verdicts import judge
from tensorwright.core import blocks
from tensorwright.core.model import Model
from tensorwright.core.tensor import Tensor

_RECOMPUTED = Tolerance(1e-5, 1e-6)  # a few roundings in float32, of terms near 1


class Figures(NamedTuple):
    contents: Sequence[Contents]  # for each file; empty where the tensor is missing
    changes: Sequence[Change | None]  # for each step; None where the two cannot be compared


def measure_tracks(tracks: Sequence[Track], tolerance: Tolerance) -> list[Figures]:
    measured = {}
    for recomputed, allowed in ((False, tolerance), (True, Tolerance(*map(max, tolerance, _RECOMPUTED)))):
        runs = [run for track in tracks if track.recomputed == recomputed for _, run in track.runs()]
        measured[recomputed] = iter(measure(runs, allowed))
    return [_figures(track, measured[track.recomputed]) for track in tracks]


def _figures(track: Track, measured: Iterator[Measures]) -> Figures:
    files = len(track.tensors)
    contents = [Contents()] * files
    changes: list[Change | None] = [None] * (files - 1)
    for (start, run), measures in zip(track.runs(), measured, strict=False):
        if len(run) == files:
            return Figures(*measures)
        contents[start : start + len(run)] = measures.contents
        changes[start : start + len(run) - 1] = measures.changes
    return Figures(contents, changes)


def rows_of(tracks: Sequence[Track], figures: Sequence[Figures], models: Sequence[Model]) -> list[TensorDiff]:
    """Confirming a relation reads a tensor again, so threads share the large ones. The small would only contend."""
    large = [k for k, track in enumerate(tracks) if track.first.size > blocks.BLOCK]
    rows = dict(zip(large, blocks.run(lambda k: _row(tracks[k], figures[k], models), large), strict=True))
    return [rows.get(k) or _row(track, figures[k], models) for k, track in enumerate(tracks)]


def _row(track: Track, figures: Figures, models: Sequence[Model]) -> TensorDiff:
    row = judge(track, *figures)
    if row.verdict in ("added", "removed", "nonfinite"):
        return row
    steps = [k for k, change in enumerate(figures.changes) if change is None or change.changed]
    if not steps and row.dtypes[0] != row.dtypes[-1] and not (track.recomputed or any(s.max_abs for s in row.steps)):
        row.relation, row.detail = "cast", f"cast to {row.dtypes[-1]}, without loss"
    elif len(steps) == 1 and (found := _explain(track, figures, steps[0], models)):
        row.relation, row.detail = found.kind, f"{row.detail}: {found.words}" if row.detail else found.words
    return row


def _explain(track: Track, figures: Figures, k: int, models: Sequence[Model]) -> Relation | None:
    """The one step, from file k, at which a tensor changes."""
    a, b = filter(None, track.tensors[k : k + 2])
    change, contents = figures.changes[k], figures.contents[k : k + 2]
    if change and (a.encoding or b.encoding or track.method.startswith("layer")):
        from tensorwright.comparison.relations import quantization

        stored = [_as_stored(tensor, track, k + side, models) for side, tensor in enumerate((a, b))]
        quantized = [quantization.is_quantized(tensor) for tensor in stored]
        if any(quantized) and stored[0].encoding != stored[1].encoding:
            side = int(quantized[1] and (not quantized[0] or stored[1].nbytes <= stored[0].nbytes))
            return quantization.explain((a, b)[1 - side], contents[1 - side].norm, stored[side], change)
    framework = "pytorch" if track.method.startswith("layer") else models[k].framework
    return relations.explain(a, b, contents[0], contents[1], change, framework)


def _as_stored(tensor: Tensor, track: Track, k: int, models: Sequence[Model]) -> Tensor:
    """A view does not know how the tensor behind it is encoded."""
    names = track.sources[k] if track.sources else ()
    return models[k][tensor.name] if tensor.name in names and tensor.name in models[k] else tensor
