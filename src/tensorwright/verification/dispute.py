"""Outputs that differ by more than rounding explains, and all that is known before the search for why."""

from dataclasses import dataclass, field

from tensorwright.runtimes.judging import Gap, Precision
from tensorwright.runtimes.process import Arrays, Runtime
from tensorwright.verification.baseline import Baseline
from tensorwright.verification.sides import Side


@dataclass
class Dispute:
    baseline: Baseline
    candidate: Side
    found: Arrays  # the candidate's outputs, under the reference's names
    partners: dict[str, str]  # each output's name in the candidate
    wrong: dict[str, Gap]
    precision: Precision  # whose rounding is allowed for
    f32: bool  # False if the outputs agree in float32, and differ in the precision that a runtime chose
    judges: list[Runtime] = field(default_factory=list)  # third runtimes that were asked
