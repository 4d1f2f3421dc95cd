"""Recurrent layers by layer, direction and gate, and where the file keeps each part."""

from dataclasses import dataclass
from typing import Any

from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import Tensor
from tensorwright.core.values import Stored
from tensorwright.core.views import split


@dataclass(slots=True)
class Part:
    """One matrix or bias, under PyTorch's name and in its layout. Its gates share its rows equally, in order."""

    name: str
    layer: int
    reverse: bool
    gates: str
    shape: tuple[int, ...]
    tensors: list[str]  # where the file holds it in this layout: one tensor, or one for each gate
    offset: int | None  # in elements, where that one tensor is a packed buffer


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
    names = {(source.values.place, source.size): source.name for source in reversed(sources)}
    parts = []
    for block in sorted(layer.rnn.blocks if layer.rnn else (), key=lambda block: (block.layer, block.reverse)):
        if weight := layer.weights.get(block.name):
            tensors, offset = _holders(weight, len(block.gates), names), None
            if not tensors and len(sources) == 1 and (offset := _offset_in(sources[0], weight)) is not None:
                tensors = [sources[0].name]
            parts.append(Part(block.name, block.layer, block.reverse, block.gates, weight.shape, tensors, offset))
    return Recurrent(
        layer.name, layer.origin, layer.rnn, layer.sources, parts, layer.settings, layer.notes, layer.obstacle
    )


def _holders(weight: Tensor, gates: int, names: dict[Any, str]) -> list[str]:
    """The tensor that is this weight, or the tensors that are its gates."""
    if (weight.values.place, weight.size) in names:
        return [names[weight.values.place, weight.size]]
    keys = [(gate.values.place, gate.size) for gate in split(weight, gates or 1)]
    return [names[key] for key in keys] if all(key in names for key in keys) else []


def _offset_in(buffer: Tensor, weight: Tensor) -> int | None:
    whole, part = buffer.values, weight.values
    if isinstance(whole, Stored) and isinstance(part, Stored) and whole.strides is None is part.strides:
        offset = (part.offset - whole.offset) // buffer.element.itemsize
        if part.source is whole.source and 0 <= offset <= buffer.size - weight.size:
            return offset
    return None
