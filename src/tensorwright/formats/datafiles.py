"""Headerless files of raw values beside a graph: ONNX's external data, OpenVINO's .bin."""

from pathlib import Path

from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source
from tensorwright.formats.probe import Probe
from tensorwright.storage.sources import Memory, Part


class DataFiles:
    """Hands out ranges, and keeps those that are not there for `check`, so that one error names every tensor lost."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._files: dict[str, tuple[Path, Source | None]] = {}
        self._ranges: dict[tuple[int, int, int], Source] = {}
        self._lost: dict[str, list[tuple[str, int]]] = {}

    def range(self, location: str, offset: int, size: int, tensor: str) -> Source | None:
        """One tensor's bytes; None if they are lost. The same range gives the same source, so that ties show."""
        if not size:
            return Memory(location, b"")
        if location not in self._files:
            path = self._probe.side(location)
            self._files[location] = path, self._probe.open(path) if path.is_file() else None
        file = self._files[location][1]
        if file is None or offset + size > file.size:
            self._lost.setdefault(location, []).append((tensor, offset + size))
            return None
        return self._ranges.setdefault((id(file), offset, size), Part(file, offset, size))

    def check(self) -> None:
        if not self._lost:
            return
        path, file = self._files[location := next(iter(self._lost))]
        needed = max(end for _, end in self._lost[location])
        state = "is missing" if file is None else f"is cut short, at {file.size:,} bytes of {needed:,}"
        others = f", as are {len(self._lost) - 1:,} more of its data files" if len(self._lost) > 1 else ""
        names = [repr(name) for losses in self._lost.values() for name, _ in losses]
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        raise FormatError(
            f"{path} {state}{others}, so {self._probe.path.name} has lost {', '.join(names[:3])}{more}; "
            "put a whole copy beside it"
        )
