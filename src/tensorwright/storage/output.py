"""Outputs appear whole or not at all, and never in place of an input."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from tensorwright.core.errors import RequestError


class Outputs:
    """The files of one job. Write to the paths that `stage` gives; they take their names when the block ends well."""

    def __init__(self, inputs: Iterable[Path] = (), force: bool = False) -> None:
        self._inputs, self._force = list(inputs), force
        self._staged: dict[Path, Path] = {}

    def check(self, target: Path) -> None:
        """Refuse a target that may not be written. Worth calling before long work."""
        if not target.parent.is_dir():
            raise RequestError(f"cannot write {target}: the folder {target.parent} does not exist")
        if not target.exists():
            return
        if any(path.exists() and target.samefile(path) for path in self._inputs):
            raise RequestError(f"{target} is one of the input's files, which are never changed; choose another name")
        if not target.is_file():
            raise RequestError(f"cannot write {target}: it is not a plain file; choose another name")
        if not self._force:
            raise RequestError(f"{target} exists; pass --force to replace it")

    def stage(self, target: Path) -> Path:
        self.check(target)
        self._staged[target] = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
        return self._staged[target]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            if error is None:
                for target, staged in self._staged.items():
                    staged.replace(target)
            elif isinstance(error, OSError) and self._staged:
                names = ", ".join(map(str, self._staged))
                raise RequestError(f"cannot write {names}: {error.strerror or error}") from error
        finally:
            for staged in self._staged.values():
                staged.unlink(missing_ok=True)
