"""Running pieces of the reference model, many to a compilation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from tensorwright.core.elements import Array
from tensorwright.core.graph import Node
from tensorwright.editing.cutting import Cutter, Piece, tag
from tensorwright.runtimes.judging import Gap
from tensorwright.runtimes.process import Arrays, Runtime, in_batches
from tensorwright.verification.results import Cause, Fault, Role

T = TypeVar("T")


@dataclass
class Evidence:
    """Nodes that were fed the same values on both sides, and the output on which the sides then differed."""

    nodes: list[Node]
    piece: Piece
    output: str
    expected: Array
    found: Array
    gap: Gap


@dataclass
class Finding:
    fault: Fault
    evidence: Evidence | None = None
    recorded: bool = False  # the piece fails against the candidate's recorded value, not on the candidate's runtime


def blame(evidence: Evidence, cause: Cause, side: Role | None, detail: str, recorded: bool = False) -> Finding:
    names, ops = [node.name for node in evidence.nodes], [node.op for node in evidence.nodes]
    return Finding(Fault(names, ops, cause, side, detail), evidence, recorded)


def unlocalised(detail: str, cause: Cause = "unknown", side: Role | None = None) -> Finding:
    return Finding(Fault([], [], cause, side, detail))


class Trial:
    """Pieces compiled together. It lasts until its runtime compiles something else."""

    def __init__(self, runtime: Runtime, cutter: Cutter, pieces: Sequence[Piece], f32: bool = True) -> None:
        cut = cutter.cut(pieces)
        runtime.compile(cut.path, cut.inputs, cut.outputs, f32=f32)
        self.runtime, self.pieces, self.inputs = runtime, pieces, cut.inputs

    def run(self, changes: Arrays | None = None) -> list[Arrays]:
        """Each piece's outputs. `changes` replace inputs, under their tagged names."""
        return self.split(self.runtime.run(self.inputs | (changes or {})))

    def split(self, tagged: dict[str, T]) -> list[dict[str, T]]:
        return [
            {name: tagged[tag(k) + name] for name in piece.outputs if tag(k) + name in tagged}
            for k, piece in enumerate(self.pieces)
        ]


def attempt(runtime: Runtime, cutter: Cutter, pieces: Sequence[Piece], f32: bool = True) -> list[Arrays]:
    """Each piece's outputs, or none for a piece that the runtime will not run by itself."""
    results: list[Arrays] = [{} for _ in pieces]

    def run(batch: Sequence[int]) -> None:
        for k, outputs in zip(batch, Trial(runtime, cutter, [pieces[k] for k in batch], f32).run(), strict=True):
            results[k] = outputs

    if wanted := [k for k, piece in enumerate(pieces) if piece.outputs]:
        in_batches(wanted, run)
    return results
