"""What `diff` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, TypeAlias, get_args

from tensorwright.core.result import Result
from tensorwright.core.tensor import Role

Verdict: TypeAlias = Literal[
    "added", "removed", "reshaped", "nonfinite", "unchanged", "reverted", "stalled", "duplicate", "changed"
]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
RelationKind: TypeAlias = Literal["transposed", "reordered", "cast", "scaled", "shifted", "quantized"]
Symptom: TypeAlias = Literal["exploding", "rounding"]
AdapterStatus: TypeAlias = Literal["applied", "not applied", "misscaled", "differs", "no effect", "no target"]


class Step(NamedTuple):
    """From one file to the next. The figures are None where the two cannot be compared."""

    changed: int | None  # elements
    l2: float | None
    max_abs: float | None
    relative: float | None  # l2 over the norm before the step


class Relation(NamedTuple):
    kind: RelationKind | None  # None for a remark that does not account for the difference
    words: str


@dataclass(slots=True)
class TensorDiff:
    """One tensor through all the files. Names, shapes and types have an entry for each, None where it is missing."""

    name: str
    verdict: Verdict
    at: int | None  # a file, counted from 1
    role: Role
    steps: tuple[Step, ...]
    names: tuple[str | None, ...]
    shapes: tuple[tuple[int, ...] | None, ...]
    dtypes: tuple[str | None, ...]
    paired_by: str | None = None  # None when by name
    relation: RelationKind | None = None
    detail: str | None = None  # the relation or the verdict, in words
    symptom: Symptom | None = None
    nans: int = 0  # the most in any file
    infinities: int = 0

    @property
    def also_holds(self) -> str | None:
        """What is not finite in it, where its verdict does not say. An infinity in a buffer is a mask."""
        if self.verdict == "nonfinite" or self.role == "work":
            return None
        unmatched = self.verdict in ("added", "removed", "reshaped") and self.role not in ("buffer", "constant")
        return "NaN" if self.nans else "infinity" if unmatched and self.infinities else None


class LayerTrend(NamedTuple):
    name: str
    relative: list[float]  # for each step: the change of the layer's weights, over their norm


class GraphChange(NamedTuple):
    change: Literal["added", "removed", "changed"]
    node: str
    op: str
    detail: str
    at: int  # the first file that has the change, counted from 1


class AdapterCheck(NamedTuple):
    """Whether one of a LoRA adapter's updates is in the merged model."""

    name: str
    status: AdapterStatus
    scale: float | None  # that the adapter asks for, if it says
    fitted_scale: float | None  # that best explains the difference


@dataclass(repr=False)
class Diff(Result):
    """What changed between two or more models. `print` gives the report, and `result[name]` one tensor's row.

    `same` says whether nothing differs. `finding`, which sets the exit status, also heeds `fail_on` and an adapter.
    """

    command: ClassVar[str] = "diff"

    files: list[Path]  # in the order compared
    tensors: list[TensorDiff]
    layers: list[LayerTrend] = field(default_factory=list)  # of a series
    graph: list[GraphChange] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)  # how paired layers differ, other than in their values
    adapter: list[AdapterCheck] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    across_frameworks: bool = False
    tolerant: bool = False
    fail_on: tuple[Verdict, ...] = ()
    list_all: bool = False

    def __getitem__(self, name: str) -> TensorDiff:
        for tensor in self.tensors:
            if name == tensor.name or name in tensor.names:
                return tensor
        raise KeyError(name)

    @property
    def same(self) -> bool:
        return not (self.graph or self.conflicts) and all(tensor.verdict == "unchanged" for tensor in self.tensors)

    @property
    def failures(self) -> list[TensorDiff]:
        """The tensors that trip `fail_on`."""
        return [tensor for tensor in self.tensors if _trips(tensor, self.fail_on)] if self.fail_on else []

    @property
    def unexplained(self) -> list[TensorDiff]:
        """With an adapter: the tensors that differ although it does not touch them."""
        targets = {check.name for check in self.adapter}
        return [t for t in self.tensors if t.name not in targets and t.verdict != "unchanged" and t.relation != "cast"]

    @property
    def finding(self) -> bool:
        if self.fail_on:
            return bool(self.failures)
        if self.adapter:
            statuses = {check.status for check in self.adapter}
            return bool(self.unexplained) or statuses - {"no effect"} != {"applied"}
        return not self.same

    def __repr__(self) -> str:
        return f"Diff({len(self.files)} files, {len(self.tensors)} tensors, same={self.same})"


def _trips(tensor: TensorDiff, verdicts: tuple[Verdict, ...]) -> bool:
    if "nonfinite" in verdicts and tensor.also_holds:
        return True
    if tensor.verdict in ("unchanged", "reverted", "stalled", "duplicate") and tensor.role != "weight":
        return False  # only weights are meant to keep moving
    return tensor.verdict in verdicts
