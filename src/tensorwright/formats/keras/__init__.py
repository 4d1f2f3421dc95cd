"""Keras 1, 2 and 3: `.h5` whole or weights only, `.keras` as a zip or a folder, `.weights.h5` whole or in shards.

A tensor is named by the layers around it and its own name, `hidden_1/bias` or `tower/dense/kernel`, in every container.
"""

import re
from contextlib import suppress

from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.model import Model
from tensorwright.formats.folders import holds_series
from tensorwright.formats.probe import Probe

_INDEX = re.compile(r'"weight_map"\s*:\s*\{\s*"([^"]*/)?vars"')
_SHARD = re.compile(r"(.+)_\d{5}\.weights\.h5")
_WEIGHTS = ("model.weights.h5", "model.weights.npz")


def matches(probe: Probe) -> bool:
    if probe.is_folder:
        return _weights_in(probe) is not None
    # A damaged container does not show whose it is. The zip's first member does; plain HDF5 reports the other.
    with suppress(FormatError), parsing(probe.path):
        if probe.is_zip:
            return _folder_in_zip(probe) is not None
        if probe.is_hdf5:
            from tensorwright.formats.keras.containers import is_keras

            return _index_of(probe) is not None or is_keras(probe)
    return bool(_INDEX.search(probe.text)) or (probe.is_zip and probe.head.startswith(b"metadata.json", 30))


def read(probe: Probe) -> Model:
    from tensorwright.formats.keras import containers

    if weights := _weights_in(probe):
        return containers.read_folder(probe, weights)
    if probe.is_zip:
        return containers.read_zip(probe, _folder_in_zip(probe) or "")
    if not probe.is_hdf5:
        return containers.read_shards(probe)
    if index := _index_of(probe):  # one shard may hold half a layer, whose variables could not be named
        model = containers.read_shards(index)
        model.notes.append(f"{probe.path.name} is one shard; this is the whole of {index.path.name}.")
        return model
    return containers.read_hdf5(probe)


def _index_of(probe: Probe) -> Probe | None:
    """The index beside a file that lists it as a shard."""
    if shard := _SHARD.fullmatch(probe.path.name):
        index = probe.at(probe.path.with_name(f"{shard[1]}.weights.json"))
        if index.is_file and f'"{shard[0]}"'.encode() in index.source.read():
            return index
    return None


def _folder_in_zip(probe: Probe) -> str | None:
    """Where the members lie. Zipping an unpacked model again often puts them in a folder."""
    places = [name.rpartition("/") for name in probe.archive]
    folders = [folder + slash for folder, slash, name in places if name in _WEIGHTS]
    return folders[0] if len(folders) == 1 else None


def _weights_in(probe: Probe) -> str | None:
    """The weights, or the index of the shards, of a folder that is one model."""
    found = [name for name in probe.names if name.endswith(".weights.json")]
    if "config.json" in probe.names and "model.weights.h5" in probe.names:
        found.append("model.weights.h5")
    if len(found) != 1:
        return None
    stem = found[0].removesuffix(".weights.json")
    others = [name for name in probe.names if not ((shard := _SHARD.fullmatch(name)) and shard[1] == stem)]
    return None if holds_series(probe, others) else found[0]
