"""`diff`: what changed between checkpoints, and why."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from tensorwright import frameworks
from tensorwright.comparison import ordering, series, training
from tensorwright.comparison.figures import EXACT, Tolerance
from tensorwright.comparison.results import VERDICTS, Diff, GraphChange, Verdict
from tensorwright.comparison.rows import measure_tracks, rows_of
from tensorwright.comparison.tracks import Track, follow
from tensorwright.core.errors import RequestError
from tensorwright.core.model import Model
from tensorwright.core.patterns import select, suggestion
from tensorwright.pairing.scales import by_value

__all__ = ["Diff", "diff"]

PathLike = str | os.PathLike[str]


def diff(
    *paths: PathLike | Iterable[PathLike],
    only: str | Sequence[str] = (),
    rtol: float = 0.0,
    atol: float = 0.0,
    fail_on: str | Sequence[str] = (),
    all: bool = False,
) -> Diff:
    """Compare two or more models, or a folder's checkpoints, or a base, a LoRA adapter and their merge.

    The comparison is exact unless `rtol` or `atol` is given. `only` picks tensors by pattern. `fail_on` names the
    verdicts that make `finding` true. `all` makes the text list every tensor; `tensors` always has them all.
    """
    if not (rtol >= 0 and atol >= 0):
        raise RequestError(f"rtol and atol must be zero or more, not {rtol} and {atol}")
    result = Diff([], [], fail_on=_verdicts(fail_on), tolerant=(rtol, atol) != EXACT, list_all=all)
    given = [Path(p) for path in paths for p in ([path] if isinstance(path, str | os.PathLike) else path)]
    with ExitStack() as stack:
        models = _open(given, stack, result.notes)
        adapter = _take_adapter(models)
        tracks = _compare(models, [only] if isinstance(only, str) else only, Tolerance(rtol, atol), result)
        if adapter:
            from tensorwright.comparison.lora import check_adapter

            checks = check_adapter(adapter, tracks, result.notes)
            result.adapter = [check for check in checks if not only or check.status != "no target"]
    return result


def _verdicts(names: str | Sequence[str]) -> tuple[Verdict, ...]:
    words = {w.strip() for name in ([names] if isinstance(names, str) else names) for w in name.split(",")} - {""}
    for word in sorted(words - set(VERDICTS)):
        raise RequestError(f"{word!r} is not one of the verdicts ({', '.join(VERDICTS)}){suggestion(word, VERDICTS)}")
    return tuple(verdict for verdict in VERDICTS if verdict in words)


def _open(paths: list[Path], stack: ExitStack, notes: list[str]) -> list[Model]:
    def open_model(path: Path) -> Model:
        return stack.enter_context(frameworks.open(path))

    if len(paths) == 1 and paths[0].is_dir():
        return series.open_folder(paths[0], open_model, notes)
    models = [open_model(path) for path in ordering.in_order(paths, notes)]
    if len(models) < 2:
        raise RequestError("diff needs two or more models, or a folder of them")
    return models


def _take_adapter(models: list[Model]) -> Model | None:
    """Of three models, the only one that is a LoRA adapter."""
    if len(models) != 3:
        return None
    halves = (".lora_A", ".lora_down", ".lora_embedding_A")
    adapters = [k for k, model in enumerate(models) if any(half in name for name in model for half in halves)]
    return models.pop(adapters[0]) if len(adapters) == 1 else None


def _compare(models: list[Model], only: Sequence[str], tolerance: Tolerance, result: Diff) -> list[Track]:
    models = [by_value(model) for model in models]
    tracks, pairings = follow(models)
    if only:
        tracks = _selected(tracks, only)
    figures = measure_tracks(tracks, tolerance)
    result.files = [model.path for model in models]
    result.tensors = rows_of(tracks, figures, models)
    result.across_frameworks = any(pairing.across_frameworks for pairing in pairings)
    result.conflicts = list(dict.fromkeys(conflict for pairing in pairings for conflict in pairing.conflicts))
    result.notes += dict.fromkeys(note for pairing in pairings for note in pairing.notes)
    result.notes += [f"{model.path}: {note}" for model in models[:1] + models[-1:] for note in model.notes]
    contents = [own.contents for own in figures]
    if not result.across_frameworks:
        training.note_symptoms(result.tensors, [track.first for track in tracks], contents)
    if len(models) > 2:
        result.layers = training.layer_trends(result.tensors, contents)
        if len({model.framework for model in models} - {None}) > 1:
            result.notes.append("These are of several frameworks. Compare two at a time to have them in one layout.")
    graphs = None if only else _compare_graphs(models, tracks)
    if not tracks and graphs is None:
        raise RequestError(f"there is nothing to compare: {models[0].path} and {models[1].path} hold no tensors")
    result.graph = graphs or []
    return tracks


def _selected(tracks: list[Track], patterns: Sequence[str]) -> list[Track]:
    def names(track: Track) -> list[str]:
        return [tensor.name for tensor in track.tensors if tensor] + [name for own in track.sources for name in own]

    chosen = set(select(dict.fromkeys(name for track in tracks for name in names(track)), patterns, "these files"))
    # A layer's sources are shared by all its weights, so they count only for a name that no view carries.
    carried = {tensor.name for track in tracks for tensor in track.tensors if tensor}
    return [
        track
        for track in tracks
        if any(tensor and tensor.name in chosen for tensor in track.tensors)
        or any(name in chosen and name not in carried for name in names(track))
    ]


def _compare_graphs(models: list[Model], tracks: list[Track]) -> list[GraphChange] | None:
    """None if no two neighbours hold graphs in the same ops."""
    found = None
    for k in range(1, len(models)):
        a, b = models[k - 1], models[k]
        if a.framework == b.framework and a.graphs and b.graphs:
            found = found or []
            if a.graphs != b.graphs:
                from tensorwright.comparison.graphs import GraphComparison

                partners = {x.name: y.name for t in tracks if (x := t.tensors[k - 1]) and (y := t.tensors[k])}
                found += GraphComparison(partners, k + 1).of_models(a.graphs, b.graphs)
    return found
