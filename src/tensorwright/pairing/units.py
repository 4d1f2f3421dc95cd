"""Layers cut into the pieces that every framework has, each in one form.

One framework's attention layer is four dense layers in another, and its two-layer bidirectional LSTM is four LSTMs.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tensorwright.core import views
from tensorwright.core.conversions import numbers
from tensorwright.core.elements import ELEMENTS, Array
from tensorwright.core.layers import Layer
from tensorwright.core.tensor import Tensor
from tensorwright.pairing.fused import PROJECTIONS
from tensorwright.pairing.places import Place, place

DEFAULT_EPSILON = 1e-5  # PyTorch's, whose state dicts do not record it
_SAMPLE = 256
_PIECES = {
    "recurrent": re.compile(r"(?P<slot>.*)_(?P<piece>l\d+(_reverse)?)"),
    "attention": re.compile(r"(?P<piece>[a-z]+)_(?P<slot>.*)"),
}


@dataclass(eq=False)
class Unit:
    layer: Layer
    piece: str
    weights: dict[str, Tensor]
    recomputed: set[str] = field(default_factory=set)  # slots that are the result of arithmetic
    absorbed: tuple[str, ...] = ()  # the tensors of a batch norm that was folded in

    @property
    def main(self) -> Tensor:
        slots = ("weight", "weight_ih", *self.weights)
        return next(self.weights[slot] for slot in slots if slot in self.weights)

    @property
    def form(self) -> tuple[object, ...]:
        """Equal for units that could be the same. A state dict does not tell an embedding from a dense layer."""
        hidden = self.weights.get("weight_hh")
        return self.main.shape, hidden and hidden.shape, self.layer.kind == "batch_norm"

    @cached_property
    def place(self) -> Place:
        direction = "backward" if "reverse" in self.piece else "forward"
        return place(
            self.layer.name, self.piece, direction if self.layer.rnn and self.layer.rnn.bidirectional else None
        )

    @property
    def key(self) -> tuple[object, ...]:
        """Its name, whatever the framework's punctuation."""
        return self.place.family, self.place.numbers

    @property
    def is_constant(self) -> bool:
        """Whether it is as untrained norms are, which values cannot tell apart."""
        return bool(np.ptp(self.sample) == 0)

    @cached_property
    def sample(self) -> Array:
        """A few values to know it by: of a matrix, its last row, since an embedding's first is often padding."""
        tensor = self.weights.get("running_mean", self.main)
        if tensor.ndim > 1:
            tensor = views.narrow(tensor, 0, tensor.shape[0] - 1, tensor.shape[0])
        flat = views.reshape(tensor, (-1,))
        return np.nan_to_num(numbers(views.narrow(flat, 0, 0, min(_SAMPLE, flat.size))), posinf=0, neginf=0)


def units(layer: Layer) -> Iterator[Unit]:
    pieces: dict[str, dict[str, Tensor]] = {}
    uses = Counter(tensor.name for tensor in layer.weights.values())
    for key, tensor in layer.weights.items():
        if tensor.name not in layer.sources or uses[tensor.name] > 1:
            tensor = replace(tensor, name=f"{layer.name}.{key}".lstrip("."))
        match = _PIECES[layer.kind].fullmatch(key) if layer.kind in _PIECES else None
        piece, slot = (match["piece"], match["slot"]) if match else ("", key)
        pieces.setdefault(piece, {})[slot] = tensor
    for piece, weights in pieces.items():
        unit = Unit(layer, piece, weights)
        if layer.kind == "recurrent":
            _add_biases(unit)
        if unit.main.size:
            yield unit


def split_projections(own: list[Unit], other: list[Unit]) -> Iterator[Unit]:
    """Cut in three each dense layer that is the other model's query, key and value, stacked."""
    projections = [unit for unit in other if unit.place.part in PROJECTIONS and unit.main.ndim == 2]
    stacked = {(3 * unit.main.shape[0], *unit.main.shape[1:]) for unit in projections}
    endings = {unit.sample.tobytes() for unit in projections}
    whole = {unit.main.shape for unit in other if unit.layer.kind == "dense"}
    for unit in own:
        fits = unit.layer.kind == "dense" and unit.main.shape in stacked
        if not fits or (unit.main.shape in whole and unit.sample.tobytes() not in endings):
            yield unit
            continue
        for k, piece in enumerate("qkv"):
            thirds = {slot: views.split(tensor, 3)[k] for slot, tensor in unit.weights.items()}
            yield Unit(unit.layer, piece, {slot: replace(t, name=f"{t.name} ({piece})") for slot, t in thirds.items()})


def _add_biases(unit: Unit) -> None:
    """Only the sum of a gate's two biases matters, except for a GRU's new gate when reset comes after the product."""
    layer, parts = unit.layer, [unit.weights.pop(slot) for slot in ("bias_ih", "bias_hh") if slot in unit.weights]
    if not parts or layer.rnn is None:
        return
    size = layer.rnn.hidden_size
    apart = layer.rnn.cell == "gru" and len(parts) == 2 and layer.settings.get("reset_after", True)

    def total() -> Array:
        first, *second = map(numbers, parts)
        if apart:
            second[0][-size:] = 0
        return sum(second, first)

    unit.weights["bias"] = views.derive(parts[0], parts[0].shape, total, ELEMENTS["float64"])
    unit.recomputed.add("bias")
    if apart:
        new_gate = views.narrow(parts[1], 0, 2 * size, 3 * size)
        unit.weights["new_gate_bias"] = replace(new_gate, name=f"{parts[1].name} (new gate)")


def norm_effect(norm: Unit) -> tuple[Array, Array]:
    """What a batch norm multiplies each channel by at inference, and what it then adds."""
    held = {slot: numbers(tensor) for slot, tensor in norm.weights.items()}
    factors = held.get("weight", 1) / np.sqrt(held["running_var"] + norm.layer.settings.get("epsilon", DEFAULT_EPSILON))
    return factors, held.get("bias", 0) - held["running_mean"] * factors


def fold_norm(unit: Unit, norm: Unit) -> None:
    """Make `unit` compute what it and the batch norm after it did, as exporters do."""
    weight, bias, shift = unit.weights["weight"], unit.weights.get("bias"), norm.weights.get("bias")
    factors, offsets = norm_effect(norm)

    def new_bias() -> Array:
        return numbers(bias) * factors + offsets if bias else offsets

    wide = ELEMENTS["float64"]
    unit.weights["weight"] = views.derive(weight, weight.shape, lambda: (numbers(weight).T * factors).T, wide)
    unit.weights["bias"] = views.derive(bias or shift or norm.weights["running_mean"], factors.shape, new_bias, wide)
    unit.recomputed |= {"weight", "bias"}
    unit.absorbed = norm.layer.sources
