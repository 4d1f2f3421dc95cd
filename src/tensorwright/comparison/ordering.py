"""What checkpoints' names say: which belong to one series, and in what order."""

import re
from collections.abc import Sequence
from pathlib import Path

_NUMBER = re.compile(
    r"(?<=v)\d+"  # `v1.10` is two counts
    # A sign is told from a dash by what comes before it: `reward_-3.5`, but `ckpt-3`.
    r"|(?:(?<=[_=-])-)?(?:\d+(?:\.\d+(?!\.?\d))?(?:e[+-]\d+)?(?:[kKM](?![a-zA-Z]))?|(?<![a-z])(?:nan|inf)(?![a-z]))"
)
_NUMBERED_SUFFIX = re.compile(r"\.(h5|hdf5|t7)$")
_UNITS = {"k": 1e3, "K": 1e3, "M": 1e6}
_RUN = re.compile(r"(?<![a-z])(seed|rank|fold|run|trial|worker)[_=-]?$", re.IGNORECASE)
_METRIC = re.compile(r"(acc|accuracy|loss|score|reward|err|error|auc|iou|map|wer|ppl)[_=-]?$", re.IGNORECASE)
_TENSORFLOW_PART = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")
SORTED = "The files were sorted by the numbers in their names."


def _numbers(name: str) -> list[re.Match[str]]:
    found = list(_NUMBER.finditer(_NUMBERED_SUFFIX.sub("", name)))
    # A loss of `nan` stands beside a count; `model_inf.pt` is only a name.
    return found if any(match[0][0].isdigit() for match in found) else []


def _starred(name: str, numbers: list[re.Match[str]]) -> str:
    for match in reversed(numbers):
        name = f"{name[: match.start()]}*{name[match.end() :]}"
    return name


def pattern(name: str) -> str:
    """The glob of the series that a name belongs to. A seed or a rank beside a count tells two series apart."""
    numbers = _numbers(name)
    return _starred(name, [match for match in numbers if not _RUN.search(name, 0, match.start())] or numbers)


def by_number(paths: Sequence[Path]) -> list[Path]:
    """Sort names of one pattern. Epochs and steps come before a loss or an accuracy, wherever that stands."""
    numbers = {path: _numbers(str(path)) for path in paths}
    is_metric = [
        any(not match[0].rstrip("kKM").isdigit() or _METRIC.search(match.string, 0, match.start()) for match in column)
        for column in zip(*numbers.values(), strict=False)
    ]
    columns = sorted(range(len(is_metric)), key=is_metric.__getitem__)
    return sorted(paths, key=lambda path: [_value(numbers[path][k][0]) for k in columns])


def _value(number: str) -> float:
    return float(number.replace("nan", "inf").rstrip("kKM")) * _UNITS.get(number[-1], 1)


def checkpoint(path: Path) -> Path:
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
    checkpoints = list(dict.fromkeys(map(checkpoint, paths)))
    is_glob = (names == sorted(names) or collated == sorted(collated)) and len(checkpoints) > 1
    if not is_glob or len({_starred(name, _numbers(name)) for name in map(str, checkpoints)}) > 1:
        return list(paths)
    ordered = by_number(checkpoints)
    if ordered != checkpoints:
        notes.append(SORTED)
    return ordered
