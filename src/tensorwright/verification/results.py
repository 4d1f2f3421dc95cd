"""What `verify` found."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias

from tensorwright.core.result import Result

Verdict: TypeAlias = Literal["match", "precision", "mismatch"]
Role: TypeAlias = Literal["reference", "candidate"]
Cause: TypeAlias = Literal[
    "semantics", "fusion", "precision", "overflow", "underflow", "shape", "weights", "attribute", "unknown"
]


@dataclass
class Run:
    """One side of the comparison."""

    file: Path
    runtime: str  # with its version
    precision: str  # the type that the runtime computes in when it is left to choose


@dataclass
class Output:
    """One output of the reference, against the candidate's or a recorded one."""

    name: str
    against: Literal["candidate", "recording"]
    verdict: Verdict
    shape: tuple[int, ...]
    found_shape: tuple[int, ...] | None  # None if the candidate lacks this output
    max_abs: float
    relative: float  # `max_abs` as a share of the reference's largest value
    wrong: int  # how many values are beyond tolerance
    # Where the error starts, flat and in C order: `zeros_from` if that run is most of the error, else `first_wrong`.
    first_index: int | None = None
    first_position: tuple[int, ...] | None = None
    first_wrong: int | None = None  # the flat index of the first value beyond tolerance
    zeros_from: int | None = None  # the flat index from which all that was found is about zero, and should not be
    # An axis whose length is `first_index`: a count of rows was taken for a count of values.
    equals_axis: int | None = None


@dataclass
class Fault:
    nodes: list[str]  # in the reference model; empty if it could not be localised
    ops: list[str]
    cause: Cause
    wrong_side: Role | None
    detail: str  # the evidence, in a sentence or two
    repro: list[str] | None = None  # a command that fails on the saved piece


@dataclass
class Verification(Result):
    """What `verify` found: a `verdict` over all the `outputs` and, for a mismatch, the `faults` behind it.

    `candidate` is None when the reference was held only to recorded outputs. `notes` say what limits the verdict.
    """

    command: ClassVar[str] = "verify"

    reference: Run
    candidate: Run | None
    outputs: list[Output]
    faults: list[Fault]
    precision: str | None  # the lower precision that explains the verdict "precision"
    compilations: int
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        verdicts = {output.verdict for output in self.outputs}
        return "mismatch" if "mismatch" in verdicts else "precision" if "precision" in verdicts else "match"

    @property
    def first_index(self) -> int | None:
        """Where the error starts in the first wrong output; None if that has another shape, or none is wrong."""
        return next((output.first_index for output in self.outputs if output.verdict == "mismatch"), None)

    @property
    def finding(self) -> bool:
        return self.verdict == "mismatch"
