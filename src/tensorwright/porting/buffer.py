"""What the `rnn` command does: lay out a packed buffer, write a new one, or list the stacks that fit a length."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tensorwright.core.errors import RequestError
from tensorwright.core.result import Result
from tensorwright.core.rnn import RNN
from tensorwright.storage.output import Outputs


@dataclass(frozen=True)
class NewBuffer:
    path: Path
    init: str
    recurrent_init: str | None
    forget_bias: float
    seed: int


@dataclass
class Layout(Result):
    command = "rnn"

    rnn: RNN
    written: NewBuffer | None = None


@dataclass
class Fits(Result):
    command = "rnn"

    length: int
    given: dict[str, Any]
    candidates: list[RNN]
    everything: bool  # whether the report lists them all


def fits(length: int, given: dict[str, Any], everything: bool) -> Fits:
    return Fits(length, given, RNN.candidates(length, **given), everything)


def write_buffer(rnn: RNN, new: NewBuffer, force: bool) -> Layout:
    if new.path.suffix.lower() != ".npy":
        raise RequestError(f"cannot write {new.path}: a buffer is written as .npy")
    with Outputs(force=force) as outputs, outputs.stage(new.path).open("wb") as file:
        values = rnn.initialize(new.init, recurrent_init=new.recurrent_init, forget_bias=new.forget_bias, seed=new.seed)
        np.save(file, values)
    return Layout(rnn, new)
