"""What the readers of a model in several files share."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tensorwright.core import limits
from tensorwright.core.errors import FormatError, parsing
from tensorwright.formats.probe import Probe

SHARD = re.compile(r"(?P<stem>.+)-(?P<number>\d+)-of-(?P<total>\d+)(?P<suffix>\.[\w.]+)")
_CHECKPOINT_FOLDER = re.compile(r"(checkpoint|ckpt|epoch|ep|step|iter|model)?[-_=]?\d+")
WEIGHT_SUFFIXES = (
    ".safetensors",
    ".bin",
    ".pt",
    ".pth",
    ".ckpt",
    ".h5",
    ".hdf5",
    ".keras",
    ".msgpack",
    ".gguf",
    ".npz",
)
_COUNTER = re.compile(r"((?<![a-z])(?:fp|bf|f|int|i?q)\d+)|\d+", re.IGNORECASE)  # a precision is not a count
_PER_PROCESS = ("rng_state", "random_states")


def holds_series(folder: Probe, names: Iterable[str]) -> bool:
    """Whether some of a folder's entries are numbered checkpoints, so that the folder is a run and not one model."""
    patterns: Counter[str] = Counter()
    for name in names:
        if _CHECKPOINT_FOLDER.fullmatch(name) and (folder.path / name).is_dir():
            return True
        if name.endswith(WEIGHT_SUFFIXES) and not SHARD.fullmatch(name) and not name.startswith((".", *_PER_PROCESS)):
            patterns[_COUNTER.sub(lambda number: number[1] or "0", name)] += 1
    return any(count > 1 for count in patterns.values())


def read_json(probe: Probe, path: Path) -> dict[str, Any]:
    """A JSON object in one of a model's files."""
    source = probe.open(path)
    limits.check_header(path, source.size, "JSON")
    with parsing(path):
        document = json.loads(source.read(), parse_constant=str)  # strict JSON has no Infinity
    if not isinstance(document, dict):
        raise FormatError(f"{path} should hold a JSON object, and holds a {type(document).__name__}")
    return document


def shard_names(name: str) -> list[str]:
    """Every file of the set that "model-00002-of-00003.gguf" belongs to; none for a name that is not a shard's."""
    parts = SHARD.fullmatch(name)
    if not parts or len(parts["total"]) > 6:
        return []
    numbers = (str(k + 1).zfill(len(parts["number"])) for k in range(int(parts["total"])))
    return [f"{parts['stem']}-{number}-of-{parts['total']}{parts['suffix']}" for number in numbers]


@contextmanager
def shard(path: Path, tensors: Sequence[str] = ()) -> Iterator[None]:
    """Read one shard. If it is missing or damaged, the error names it and the tensors that it should hold."""
    try:
        if not path.is_file():
            raise FormatError(f"the shard {path} is missing")
        with parsing(path):
            yield
    except FormatError as error:
        more = f" and {len(tensors) - 3:,} more" if len(tensors) > 3 else ""
        lost = f"; lost with it: {', '.join(tensors[:3])}{more}" if tensors else ""
        raise FormatError(f"{error}{lost}") from error
