"""File formats. They know bytes; what the tensors mean is for `frameworks/`."""

from itertools import chain
from pathlib import Path

from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.model import Model
from tensorwright.formats import registry
from tensorwright.formats.probe import Probe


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
        raise _unclaimed(probe)


def _unclaimed(probe: Probe) -> FormatError:
    path = probe.path
    if probe.is_folder:
        return NotAModelError(f"{path} is a folder that does not hold one model; name a file inside it")
    if not probe.is_file:
        return FormatError(f"{path} is not a plain file" if path.exists() else f"{path} does not exist")
    if probe.text[:14].lower().startswith(("<!doctype html", "<html")):
        return NotAModelError(f"{path} is a web page, not a model; download the file itself")
    if probe.head.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")) or probe.is_zip:
        return NotAModelError(f"{path} is an archive, not a model; unpack it and name the model inside")
    return NotAModelError(f"{path} is not a model in any known format: it starts with {probe.head[:16]!r}")
