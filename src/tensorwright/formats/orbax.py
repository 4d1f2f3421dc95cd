"""Orbax checkpoints: a zarr array for each leaf of a tree, in folders or in one OCDBT store, read by tensorstore.

Every store is described here, as files in the checkpoint's folder. The checkpoint supplies only keys.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tensorwright import formats
from tensorwright.core.elements import ELEMENTS, Array
from tensorwright.core.errors import FormatError, require
from tensorwright.core.model import Model
from tensorwright.core.patterns import natural_order
from tensorwright.core.tensor import Tensor, checked_shape
from tensorwright.formats.folders import read_json
from tensorwright.formats.probe import Probe
from tensorwright.formats.pytrees import role_of
from tensorwright.storage.chunks import Chunked

_DRIVERS = {".zarray": "zarr", "zarr.json": "zarr3"}
_STEP = "_CHECKPOINT_METADATA"


def matches(probe: Probe) -> bool:
    return bool(_items(probe))


def _items(probe: Probe) -> list[Probe]:
    """The trees of a checkpoint: the folder itself, or the subfolders of one step of a CheckpointManager."""
    if _is_tree(probe):
        return [probe]
    is_step = _STEP in probe.names or probe.names == ["default"]
    return list(filter(_is_tree, (probe.at(probe.path / name) for name in probe.names))) if is_step else []


def _is_tree(probe: Probe) -> bool:
    if "_METADATA" in probe.names or "manifest.ocdbt" in probe.names:
        return True
    # The first versions had only a file of small leaves beside the arrays.
    return "checkpoint" in probe.names and any((probe.path / name / ".zarray").exists() for name in probe.names)


def read(probe: Probe) -> Model:
    files = _files(probe)
    held = sum(path.stat().st_size for path in files)
    items = _items(probe)
    tensors: list[Tensor] = []
    metadata: dict[str, Any] = {}
    for item in items:
        prefix = (item.path.name,) if len(items) > 1 else ()
        tensors += _tensors(item, prefix, held)
        if "_strings.json" in item.names:
            metadata |= read_json(item, item.path / "_strings.json")
    if _STEP in probe.names:
        facts = read_json(probe, probe.path / _STEP)
        metadata |= {key: facts[key] for key in ("metrics", "custom_metadata") if facts.get(key)}
    if probe.path.name.isdecimal():
        metadata["step"] = int(probe.path.name)
    notes = ["The checkpoint was not finished when it was left."] if ".orbax-checkpoint-tmp" in probe.path.name else []
    tensors.sort(key=lambda tensor: natural_order(tensor.name))
    model = Model("orbax", tensors, framework="flax", producer="Orbax", metadata=metadata, notes=notes)
    model.files = files
    return model


def _files(probe: Probe) -> list[Path]:
    """Every file that tensorstore could open. A link out of the folder is refused."""
    inside, files = probe.at(probe.path / _STEP), []
    for folder, folders, names in os.walk(probe.path):
        for path in (Path(folder, name) for name in (*folders, *names)):
            if path.is_symlink():
                inside.side(str(path.relative_to(probe.path)))
            if path.is_file():
                files.append(path)
    return files


def _tensors(item: Probe, prefix: tuple[str, ...], held: int) -> Iterator[Tensor]:
    tensorstore = require("tensorstore", "orbax")
    facts = read_json(item, item.path / "_METADATA") if "_METADATA" in item.names else {}
    leaves = _leaves(facts)
    place: dict[str, Any] = {"driver": "file", "path": f"{item.path.resolve()}/"}
    if facts.get("use_ocdbt", "manifest.ocdbt" in item.names):
        item.open(item.path / "manifest.ocdbt")  # without it the store would only look empty
        place = {"driver": "ocdbt", "base": place, "cache_pool": "cache_pool#index"}
    with _reading(item.path):
        # The cache keeps the store's index, which would otherwise be read again for every array.
        context = tensorstore.Context({"cache_pool#index": {"total_bytes_limit": 1 << 24}})
        store = tensorstore.KvStore.open(place, context=context).result()
        headers = (key.decode().rpartition("/") for key in store.list().result())
        drivers = {key: _DRIVERS[last] for key, _, last in headers if last in _DRIVERS}
        # Where Orbax wrote every chunk, a missing one is damage, not zeros.
        options = {"fill_missing_data_reads": not facts.get("store_array_data_equal_to_fill_value")}
        opening = {
            key: tensorstore.open({"driver": driver, **options}, kvstore=store / f"{key}/", read=True, open=True)
            for key, driver in drivers.items()
        }
        arrays = {key: future.result() for key, future in opening.items()}
    if lost := [key for key in leaves if key not in arrays]:
        raise FormatError(f"{item.path} is damaged: {len(lost):,} of its arrays are missing, {lost[0]!r} first")
    for key, array in arrays.items():
        yield _tensor(item.path, (*prefix, *leaves.get(key, key.split("."))), array, held)
    if "checkpoint" in item.names:
        with suppress(formats.NotAModelError):  # it may hold nothing but placeholders
            for tensor in formats.read_probe(item.at(item.path / "checkpoint")).values():
                tensor.name = "/".join((*prefix, tensor.name))
                yield tensor


def _leaves(facts: dict[str, Any]) -> dict[str, list[str]]:
    """The keys above each array, by its name in the store, in which a dot may be a key's own."""
    leaves = {}
    for leaf in facts.get("tree_metadata", {}).values():
        value, keys = leaf["value_metadata"], [str(part["key"]) for part in leaf["key_metadata"]]
        if not value.get("skip_deserialize") and value.get("value_type") != "string":
            leaves[".".join(keys)] = keys
    return leaves


def _tensor(folder: Path, keys: tuple[str, ...], array: Any, held: int) -> Tensor:
    name = "/".join(keys)
    what = f"{folder}: tensor {name!r}"
    if array.dtype.name not in ELEMENTS:
        raise FormatError(f"{what} has the unknown type {array.dtype.name!r}")
    shape, element = checked_shape(folder, name, array.shape), ELEMENTS[array.dtype.name]

    def load(box: tuple[slice, ...]) -> Array:
        with _reading(what):
            values: Array = array[box].read().result()
        return values

    chunk = tuple(array.chunk_layout.read_chunk.shape or ())
    return Tensor(name, shape, element, Chunked(what, shape, chunk, element.itemsize, held, load), role_of(keys))


@contextmanager
def _reading(what: object) -> Iterator[None]:
    """tensorstore's messages end with its whole specification and its source lines, in brackets."""
    try:
        yield
    except ValueError as error:
        reason = str(error).partition(" [source locations")[0].partition(" [tensorstore_spec")[0]
        raise FormatError(f"{what} is damaged or cut short: {reason}") from error
