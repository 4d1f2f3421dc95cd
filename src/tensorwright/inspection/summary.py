"""What `show` returns."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorwright.core.elements import Array
from tensorwright.core.result import Result
from tensorwright.core.tensor import Role

if TYPE_CHECKING:
    from tensorwright.core.graph import Graph
    from tensorwright.inspection.excerpts import Corners
    from tensorwright.inspection.recurrent import Recurrent
    from tensorwright.inspection.tally import Stats


@dataclass(frozen=True, slots=True)
class Remark:
    """Something unusual in a tensor's values."""

    problem: str  # "nonfinite", "zeros", "empty" or "unreadable"
    text: str
    unhealthy: bool  # False where it is ordinary for such a tensor


@dataclass(slots=True)
class Entry:
    """One listed tensor."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    role: Role
    nbytes: int
    encoding: str | None = None
    scale: str | None = None  # where the values are quantized codes, the name of the tensor that scales them
    tied_to: str | None = None
    stats: Stats | None = None
    remark: Remark | None = None
    values: Array | Corners | None = None

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def unhealthy(self) -> bool:
        return self.remark is not None and self.remark.unhealthy


@dataclass(slots=True)
class Total:
    """The tensors of one role, each tie counted once."""

    tensors: int = 0
    elements: int = 0
    nbytes: int = 0


class Request(NamedTuple):
    patterns: tuple[str, ...]
    stats: bool
    values: bool
    graph: bool
    all: bool


@dataclass(repr=False)
class Summary(Result):
    """What a model file holds. `tensors` are those asked for; `totals` and `ties` cover the whole file."""

    command = "show"

    path: Path
    request: Request
    format: str
    framework: str | None
    producer: str | None
    totals: dict[Role, Total]
    tensors: list[Entry]
    ties: dict[str, str]
    metadata: dict[str, Any]
    outlines: list[Graph]  # for their inputs and outputs
    graphs: list[Graph]  # with their nodes, if those were asked for
    recurrent: list[Recurrent]
    notes: list[str]

    @property
    def parameters(self) -> int:
        """The number of learned values."""
        return self.totals.get("weight", Total()).elements

    @property
    def unhealthy(self) -> list[Entry]:
        return [entry for entry in self.tensors if entry.unhealthy]

    @property
    def finding(self) -> bool:
        return bool(self.unhealthy)

    def __repr__(self) -> str:
        return f"Summary({str(self.path)!r}, format={self.format!r}, parameters={self.parameters})"
