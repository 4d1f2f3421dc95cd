"""Files that a model names must lie in its own folder."""

import os
from pathlib import Path

from tensorwright.core.errors import FormatError


def side_file(owner: Path, name: str) -> Path:
    """The path of the file that `owner` calls `name`. It may not exist."""
    folder = owner.parent
    path = folder / name
    if "\0" not in name and Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder)):
        target = Path(os.path.realpath(path))
        if any(target.is_relative_to(home) for home in _homes(owner)):
            return path
    raise FormatError(f"{owner} names the file {name!r}, which lies outside its folder; move or copy it there")


def _homes(owner: Path) -> list[Path]:
    """Where a link may lead: the model's folder, the folder that the model itself links into, a hub cache's blobs."""
    folder = Path(os.path.realpath(owner.parent))
    homes = [folder, Path(os.path.realpath(owner)).parent]
    for parent in folder.parents:
        if parent.name == "snapshots":
            homes += [parent.parent / "blobs", parent.parent.parent / "blobs"]
    return homes
