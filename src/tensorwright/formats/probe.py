"""What a user pointed at, looked into only as far as the formats ask."""

from __future__ import annotations

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorwright.core.errors import FormatError
from tensorwright.storage.paths import side_file
from tensorwright.storage.sources import File

if TYPE_CHECKING:
    from tensorwright.storage.archive import Archive

HEAD_BYTES = 4096
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class Probe:
    """A file, a folder, or a prefix that is neither. Whatever is opened through it closes with the model."""

    def __init__(self, path: Path, parent: Probe | None = None) -> None:
        self.path = path
        self.is_file, self.is_folder = path.is_file(), path.is_dir()
        self.resources: ExitStack = parent.resources if parent else ExitStack()
        self.opened: dict[Path, File] = parent.opened if parent else {}

    def at(self, path: Path) -> Probe:
        """A probe of another file of the same model."""
        return Probe(path, self)

    def open(self, path: Path) -> File:
        if path not in self.opened:
            if not path.is_file():
                raise FormatError(f"{path} is missing")
            file = self.opened[path] = File(path)
            self.resources.callback(file.close)
            if file.size < 1024 and file.read().startswith(_LFS_POINTER):
                raise FormatError(f"{path} is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`")
        return self.opened[path]

    def side(self, name: str) -> Path:
        """The path of a file that this one names, refused if it lies outside this one's folder."""
        return side_file(self.path, name)

    @cached_property
    def source(self) -> File:
        return self.open(self.path)

    @cached_property
    def head(self) -> bytes:
        """The first bytes of a file; empty for anything else."""
        return self.source.read(0, min(HEAD_BYTES, self.source.size)) if self.is_file else b""

    @cached_property
    def text(self) -> str:
        """The head without a byte-order mark or leading space, if it looks like text; else empty."""
        return "" if b"\0" in self.head else self.head.decode("utf-8-sig", "replace").lstrip()

    @cached_property
    def names(self) -> list[str]:
        """What a folder holds; empty for anything else."""
        return sorted(path.name for path in self.path.iterdir()) if self.is_folder else []

    @property
    def is_zip(self) -> bool:
        return self.head.startswith((b"PK\x03\x04", b"PK\x05\x06"))

    @property
    def is_tar(self) -> bool:
        return self.head.startswith(b"ustar", 257)

    @cached_property
    def is_hdf5(self) -> bool:
        # The signature follows the user block, if there is one. An archive's member can start at such a place too.
        if not self.is_file or self.is_zip or self.is_tar:
            return False
        offsets = (offset for offset in (0, *(512 << k for k in range(16))) if offset + 8 <= self.source.size)
        return any(self.source.read(offset, 8) == b"\x89HDF\r\n\x1a\n" for offset in offsets)

    @cached_property
    def archive(self) -> Archive:
        from tensorwright.storage.archive import Archive

        return Archive(self.source)

    @cached_property
    def hdf5(self) -> Any:
        """The open `h5py.File`."""
        from tensorwright.storage.hdf5 import open_hdf5

        return open_hdf5(self.source, self.resources)
