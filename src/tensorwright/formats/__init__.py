"""File formats. They know bytes; what the tensors mean is for `frameworks/`."""

from itertools import chain
from pathlib import Path

from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.model import Model
from tensorwright.formats import registry
from tensorwright.formats.folders import holds_series
from tensorwright.formats.probe import Probe

_MOST_ENTRIES = 200  # a folder of more is a data set, and looking into each file would be slow


class NotAModelError(FormatError):
    """No format claims the file, as against one that claims it and finds it damaged."""


def read(path: Path) -> Model:
    """Open a file, folder or checkpoint prefix, by its content."""
    with parsing(path):
        probe = Probe(path)
        with probe.resources:
            model = read_probe(probe)
            model.path, model.files = path, [*probe.opened, *model.files]
            model.resources = probe.resources.pop_all()
    return model


def read_probe(probe: Probe) -> Model:
    """Read with whichever format claims the content. A sharded model reads each shard through this."""
    with parsing(probe.path):
        if probe.is_file and not probe.head:
            raise NotAModelError(f"{probe.path} is empty")
        for reader in chain(registry.built_in(probe), registry.plug_ins()):
            if reader.matches(probe):
                return reader.read(probe)
        if "snapshots" in probe.names and (main := probe.at(probe.path / "refs/main")).is_file:  # a hub cache's entry
            return read_probe(probe.at(probe.at(probe.path / "snapshots/_").side(main.text.strip())))
        if probe.is_folder and (model := _only_model(probe)) is not None:
            return model
        raise _unclaimed(probe)


def _only_model(folder: Probe) -> Model | None:
    """The model of a folder in which every file that some format claims is part of the same one."""
    if len(folder.names) > _MOST_ENTRIES or holds_series(folder, folder.names):
        return None
    claimed = [folder.path / name for name in folder.names if name[0] != "." and _is_claimed(folder.path / name)]
    if not claimed:
        return None
    model = read_probe(folder.at(claimed[0]))
    return model if {*claimed} <= {*folder.opened, *model.files} else None


def _is_claimed(path: Path) -> bool:
    probe = Probe(path)
    with probe.resources, parsing(path):
        readers = chain(registry.built_in(probe), registry.plug_ins())
        return bool(probe.head) and any(reader.matches(probe) for reader in readers)


def _unclaimed(probe: Probe) -> FormatError:
    path = probe.path
    if probe.is_folder:
        return NotAModelError(f"{path} is a folder that does not hold one model; name a file or folder inside it")
    if not probe.is_file:
        return FormatError(f"{path} is not a plain file" if path.exists() else f"{path} does not exist")
    if probe.text[:14].lower().startswith(("<!doctype html", "<html")):
        return NotAModelError(f"{path} is a web page, not a model; download the file itself")
    if probe.head.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")) or probe.is_zip or probe.is_tar:
        return NotAModelError(f"{path} is an archive, not a model; unpack it and name the model inside")
    return NotAModelError(f"{path} is not a model in any known format: it starts with {probe.head[:16]!r}")
