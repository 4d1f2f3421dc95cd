"""Recurrent layers by layer, direction and gate, and where the file keeps each part."""

from dataclasses import dataclass
from typing import Any

from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.core.rnn import RNN, Block
from tensorwright.core.tensor import Tensor
from tensorwright.core.values import Stored


@dataclass(slots=True)
class Part:
    """One matrix or bias, under PyTorch's name and in its layout. Its gates share its rows equally, in order."""

    name: str
    layer: int
    reverse: bool
    gates: str
    shape: tuple[int, ...]
    tensors: list[str]  # where the file holds it in this layout: one tensor, or one for each gate
    offset: int | None = None  # in elements, where that one tensor is a packed buffer


@dataclass(slots=True)
class Recurrent:
    name: str
    origin: str
    rnn: RNN | None  # None where the file does not settle the sizes; `obstacle` says so
    sources: tuple[str, ...]
    parts: list[Part]
    settings: dict[str, Any]
    notes: list[str]
    obstacle: str | None


def explain(model: Model, layer: Layer) -> Recurrent:
    sources = [model[name] for name in layer.sources]
    blocks = [block for block in layer.rnn.blocks if block.name in layer.weights] if layer.rnn else []
    names = {(source.values.place, source.shape): source.name for source in sources}
    per_gate = _per_gate(blocks, sources)
    parts = []
    for block in sorted(blocks, key=lambda block: (block.layer, block.reverse)):
        weight = layer.weights[block.name]
        part = Part(block.name, block.layer, block.reverse, block.gates, weight.shape, per_gate.get(block.name, []))
        if (key := (weight.values.place, weight.shape)) in names:
            part.tensors = [names[key]]
        elif len(sources) == 1 and (offset := _offset_in(sources[0], weight)) is not None:
            part.tensors, part.offset = [sources[0].name], offset
        parts.append(part)
    return Recurrent(
        layer.name, layer.origin, layer.rnn, layer.sources, parts, layer.settings, layer.notes, layer.obstacle
    )


def _per_gate(blocks: list[Block], sources: list[Tensor]) -> dict[str, list[str]]:
    """The tensors of each block, where the sources are the packed buffer cut flat at every gate, as Torch7 cuts it."""
    gates = [(block.name, block.size // len(block.gates)) for block in blocks for _ in block.gates]
    if [source.shape for source in sources] != [(size,) for _, size in gates[: len(sources)]]:
        return {}
    found: dict[str, list[str]] = {}
    for (name, _), source in zip(gates, sources, strict=False):
        found.setdefault(name, []).append(source.name)
    return found


def _offset_in(buffer: Tensor, weight: Tensor) -> int | None:
    whole, part = buffer.values, weight.values
    if isinstance(whole, Stored) and isinstance(part, Stored) and whole.strides is None is part.strides:
        offset = (part.offset - whole.offset) // buffer.element.itemsize
        if part.source is whole.source and 0 <= offset <= buffer.size - weight.size:
            return offset
    return None
