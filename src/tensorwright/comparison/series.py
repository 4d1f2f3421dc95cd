"""Which of a folder's entries are the checkpoints of a run."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from tensorwright.comparison import ordering
from tensorwright.core.errors import FormatError, RequestError, TensorwrightError
from tensorwright.core.model import Model
from tensorwright.core.patterns import natural_order
from tensorwright.formats import NotAModelError
from tensorwright.formats.folders import SHARD, WEIGHT_SUFFIXES

Entries: TypeAlias = dict[Path, Model | TensorwrightError]
# Numbered files that trainers leave beside a series. They are the series only where there is no other.
_ASIDE = re.compile(r"(?<![a-z])(best|last|latest|tmp|temp|rng|random|opt|optim|optimizer|scheduler)(?![a-z])|\.npy$")
_TENSORFLOW_DATA = re.compile(r"\.data-\d+-of-\d+$")


def open_folder(folder: Path, open_model: Callable[[Path], Model], notes: list[str]) -> list[Model]:
    """The folder's numbered series or, if it has none, all its models."""
    entries = {ordering.checkpoint(path) for path in folder.iterdir() if not path.name.startswith(".")}
    found: Entries = {}
    for path in sorted(entries, key=lambda path: natural_order(path.name)):
        try:
            found[path] = open_model(path)
        except TensorwrightError as error:
            found[path] = error
    _drop_parts(found)
    if series := _series(folder, found):
        chosen = ordering.by_number(series)
        notes.append(ordering.SORTED)
    else:
        chosen = _unnumbered(folder, found)
        notes.append("The names form no numbered series, so they are in text order. Name the files to set an order.")
    notes += _left_out({path: found[path] for path in found if path not in chosen})
    return [_checked(found[path], bool(series)) for path in chosen]


def _checked(model: Model | TensorwrightError, needs_weights: bool) -> Model:
    if isinstance(model, TensorwrightError):
        raise model
    if needs_weights and not _holds_weights(model):
        raise FormatError(f"{model.path} is named like the other checkpoints, but holds no weights; is it complete?")
    return model


def _holds_weights(model: Model | TensorwrightError) -> bool:
    return isinstance(model, Model) and any(tensor.role == "weight" for tensor in model.values())


def _drop_parts(found: Entries) -> None:
    """Forget entries that are another's side files, or a second way into the same model."""
    models = [(path, model) for path, model in found.items() if isinstance(model, Model)]
    # TensorFlow's `checkpoint` file and OpenVINO's .bin open a model that has a better name, so they come last.
    for path, model in sorted(models, key=lambda item: item[0].name == "checkpoint" or item[0].suffix == ".bin"):
        parts = [file for file in model.files if file != path and file in found]
        if path.name == "checkpoint" and parts:
            parts = [path]
        for file in parts if path in found else ():
            found.pop(file, None)


def _series(folder: Path, found: Entries) -> list[Path]:
    groups = defaultdict(list)
    for path in found:
        if not SHARD.fullmatch(path.name) or _TENSORFLOW_DATA.search(path.name):
            # TensorFlow writes the index last, so data without one is a checkpoint that is not finished.
            groups[ordering.pattern(_TENSORFLOW_DATA.sub(".index", path.name))].append(path)
    numbered = {name: paths for name, paths in groups.items() if len(paths) > 1}
    series = [name for name, paths in numbered.items() if any(_holds_weights(found[path]) for path in paths)]
    series = [name for name in series if not _ASIDE.search(name.lower())] or series
    if len(series) > 1:
        raise RequestError(
            f"{folder} holds {len(series)} series ({', '.join(series)}); name one, as in {folder / series[0]}"
        )
    series = series or [name for name in numbered if name.endswith(WEIGHT_SUFFIXES)]  # none of which can be read
    return numbered[series[0]] if series else []


def _unnumbered(folder: Path, found: Entries) -> list[Path]:
    """With no series to measure it against, a damaged file is an error and only an unknown one is a stray."""
    chosen = [path for path, model in found.items() if not isinstance(model, NotAModelError)]
    if any(map(_holds_weights, found.values())):
        chosen = [path for path in chosen if _holds_weights(found[path]) or not isinstance(found[path], Model)]
    for path in chosen:
        _checked(found[path], needs_weights=False)
    if any(SHARD.fullmatch(path.name) for path in chosen):
        raise RequestError(f"{folder} holds one sharded model; name a second model to compare it with")
    if len(chosen) > 1:
        return chosen
    inner = next((path for path in sorted(folder.glob("*/*")) if path.name.endswith(WEIGHT_SUFFIXES)), None)
    hint = f". Name those in its subfolders, as in {ordering.pattern(str(inner.relative_to(folder)))}" if inner else ""
    raise RequestError(f"{folder} holds {'only one model' if chosen else 'no model'}; diff needs two or more{hint}")


def _left_out(entries: Entries) -> list[str]:
    names = defaultdict(list)
    for path, model in entries.items():
        if isinstance(model, Model):
            names["Left out, as not of the series"].append(path.name)
        elif isinstance(model, NotAModelError):
            names["Passed over, as not models"].append(path.name)
        else:
            names["Left out, as damaged or still being written"].append(path.name)
    return [
        f"{words}: {', '.join(own[:5])}{f' and {len(own) - 5} more' if own[5:] else ''}."
        for words, own in names.items()
    ]
