"""Which checkpoints to compare, and in what order."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from tensorwright.core.errors import RequestError, TensorwrightError
from tensorwright.core.model import Model
from tensorwright.formats import NotAModelError

# A sign is told from a dash by what comes before it: `reward_-3.5`, but `ckpt-3`.
_NUMBER = re.compile(r"(?:(?<=[_=-])-)?\d+(?:\.\d+(?:e[+-]?\d+)?)?")
_TENSORFLOW_PART = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")
_SHARD = re.compile(r"-\d+-of-\d+\.")


def _pattern(name: str) -> str:
    return _NUMBER.sub("*", name)


def _by_number(path: Path) -> tuple[list[int], list[float], str]:
    """Whole numbers count epochs and steps, so they come before a loss or an accuracy in the name."""
    numbers = _NUMBER.findall(str(path))
    return [int(n) for n in numbers if "." not in n], [float(n) for n in numbers if "." in n], str(path)


def _checkpoint(path: Path) -> Path:
    """One path for all the files of a TensorFlow checkpoint."""
    index = Path(_TENSORFLOW_PART.sub(".index", str(path)))
    return index if index.exists() else path


def in_order(paths: Sequence[Path], notes: list[str]) -> list[Path]:
    """The order given, unless the names look like a shell's expansion of a glob."""
    if len(paths) < 3 or len(set(paths)) < len(paths):
        return list(paths)
    names = [str(path) for path in paths]
    # Shells sort by code point, or by a locale's rules, which pass over punctuation.
    collated = [re.sub(r"[\W_]", "", name).lower() for name in names]
    checkpoints = list(dict.fromkeys(map(_checkpoint, paths)))
    if (names != sorted(names) and collated != sorted(collated)) or len({_pattern(str(p)) for p in checkpoints}) > 1:
        return list(paths)
    ordered = sorted(checkpoints, key=_by_number)
    if len(ordered) < 2:
        return list(paths)
    if ordered != checkpoints:
        notes.append("The files were sorted by the numbers in their names.")
    return ordered


def open_folder(folder: Path, open_model: Callable[[Path], Model], notes: list[str]) -> list[Model]:
    """The folder's numbered series or, if it has none, all its models."""
    entries = sorted({_checkpoint(path) for path in folder.iterdir() if not path.name.startswith(".")}, key=_by_number)
    if any(_SHARD.search(path.name) for path in entries):
        raise RequestError(f"{folder} holds one sharded model; name a second model to compare it with")
    found: dict[Path, Model | TensorwrightError] = {}
    for path in entries:
        try:
            found[path] = open_model(path)
        except TensorwrightError as error:
            found[path] = error
    _drop_parts(found)
    chosen = _choose(folder, found)
    if left_out := [path for path in found if path not in chosen]:
        for is_model, words in ((True, "Left out, as not of the series"), (False, "Passed over, as not models")):
            if names := [path.name for path in left_out if isinstance(found[path], Model) == is_model]:
                notes.append(f"{words}: {', '.join(names[:5])}{f' and {len(names) - 5} more' if names[5:] else ''}.")
    models = []
    for path in chosen:
        if isinstance(model := found[path], TensorwrightError):
            raise model
        models.append(model)
    if len(models) < 2:
        raise RequestError(f"{folder} holds {'only one model' if models else 'no model'}; diff needs two or more")
    notes.append("The files were sorted by the numbers in their names.")
    return models


def _drop_parts(found: dict[Path, Model | TensorwrightError]) -> None:
    """Forget entries that are another's side files, or a second way into the same model."""
    models = [(path, model) for path, model in found.items() if isinstance(model, Model)]
    # TensorFlow's `checkpoint` file and OpenVINO's .bin open a model that has a better name, so they come last.
    for path, model in sorted(models, key=lambda item: item[0].name == "checkpoint" or item[0].suffix == ".bin"):
        parts = [file for file in model.files if file != path and file in found]
        if path.name == "checkpoint" and parts:
            parts = [path]
        for file in parts if path in found else ():
            found.pop(file, None)


def _choose(folder: Path, found: dict[Path, Model | TensorwrightError]) -> list[Path]:
    groups = defaultdict(list)
    for path in found:
        groups[_pattern(path.name)].append(path)

    def holds_weights(path: Path) -> bool:
        model = found[path]
        return isinstance(model, Model) and any(tensor.role == "weight" for tensor in model.values())

    series = {name: paths for name, paths in groups.items() if len(paths) > 1 and any(map(holds_weights, paths))}
    if len(series) > 1:
        raise RequestError(
            f"{folder} holds {len(series)} series ({', '.join(series)}); name one, as in {folder / next(iter(series))}"
        )
    if series:
        return next(iter(series.values()))
    # With no series to measure it against, a damaged file is an error and only an unknown one is a stray.
    return [path for path, model in found.items() if not isinstance(model, NotAModelError)]
