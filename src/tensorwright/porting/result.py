"""What a port did. Every tensor of the source is in a layer's `sources`, in `copied` or in `left_out`."""

from dataclasses import dataclass
from pathlib import Path

from tensorwright.core.layers import LayerKind
from tensorwright.core.result import Result
from tensorwright.core.rnn import RNN


@dataclass(frozen=True, slots=True)
class Written:
    name: str
    shape: tuple[int, ...]
    dtype: str
    tied_to: str | None


@dataclass(frozen=True, slots=True)
class Translated:
    name: str  # in the output
    source: str  # its name in the source
    kind: LayerKind
    origin: str  # its class in the source
    sources: tuple[str, ...]  # the source's tensors that went into it
    rnn: RNN | None
    description: str
    constructor: str | None = None  # the PyTorch call
    unknown: tuple[str, ...] = ()  # arguments of that call that the user must supply


@dataclass(repr=False)
class Port(Result):
    """What `port` wrote, the PyTorch calls that hold it, and what became of each of the source's tensors."""

    command = "port"

    source: Path
    output: Path
    format: str
    source_framework: str | None
    framework: str | None  # whose names and layouts the output has, as far as is known
    tensors: list[Written]
    parameters: int  # values written, counting a tied tensor once
    layers: list[Translated]
    copied: list[str]  # the source's tensors whose values and layout were kept
    left_out: dict[str, list[str]]  # by reason: a role such as "optimizer", "text", or "unselected"
    notes: list[str]

    def __repr__(self) -> str:
        return f"Port({str(self.output)!r}, {len(self.tensors)} tensors, {len(self.layers)} layers translated)"
