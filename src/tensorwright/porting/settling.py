"""Settling from the user's options what a file leaves open, and refusing where they do not."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isclose, isfinite
from typing import Any, TypeAlias

from tensorwright.core.errors import RequestError
from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import Tensor
from tensorwright.frameworks import cudnn
from tensorwright.frameworks.pytorch import fold_forget_bias

Sizes: TypeAlias = Mapping[str, Any]  # those fields of an RNN that the user gave
_OPTIONS = "--cell, --input-size, --hidden-size, --layers and --bidirectional"
_SHOWN = 3


def unpack_buffers(model: Model, loose: Sequence[str], framework: str | None, sizes: Sizes) -> list[Layer]:
    """A layer for each tensor of `loose` that is, or may be, a packed buffer."""
    suspects = set(cudnn.suspects(model, loose, framework))
    # Some stack fits almost any vector, so it takes all three sizes to pick out one that nothing else marks.
    specific = {"cell", "input_size", "hidden_size"} <= sizes.keys()
    layers = []
    for name in loose:
        if name in suspects or (specific and cudnn.is_flat(model[name])):
            fitting = RNN.candidates(model[name].size, **sizes)
            if sizes and len(fitting) == 1:
                layers.append(cudnn.unpack(name if len(model) > 1 else "", model[name], fitting[0]))
            elif name in suspects or fitting:
                raise _unsettled(model, model[name], sizes, fitting)
    return layers


def _unsettled(model: Model, tensor: Tensor, sizes: Sizes, fitting: list[RNN]) -> RequestError:
    what = f"{model.path}: tensor {tensor.name!r} may be a packed cuDNN buffer, but"
    if fitting or not sizes:
        what += f" its {tensor.size:,} values do not settle its sizes; give {_OPTIONS}."
    else:
        what += f" no stack with {_spelt(sizes)} has its {tensor.size:,} values."
        fitting = RNN.candidates(tensor.size)
    if fitting:
        what += f" The length fits {'; '.join(f'a {rnn}' for rnn in fitting[:_SHOWN])}"
        what += f"; and more, which `tensorwright rnn --length {tensor.size}` lists." if fitting[_SHOWN:] else "."
    return RequestError(f"{what} If it is not one, name it with --copy")


def choose(layer: Layer, sizes: Sizes) -> Layer:
    """A layer whose sizes fit several stacks, as the one that the options leave; any other layer as it is."""
    candidates = layer.settings.get("candidates", ())
    fitting = [rnn for rnn in candidates if all(getattr(rnn, field) == value for field, value in sizes.items())]
    if len(fitting) != 1:
        return layer
    return replace(layer, rnn=fitting[0], weights=fitting[0].views(layer.weights["buffer"]), settings={}, obstacle=None)


def apply_sizes(model: Model, layers: list[Layer], sizes: Sizes) -> list[Layer]:
    """Options that found no buffer must describe a recurrent layer, and may tell its tanh from ReLU."""
    if sizes.get("cell") in ("tanh", "relu"):
        layers = [_with_cell(layer, sizes["cell"]) for layer in layers]
    stacks = [layer.rnn for layer in layers if layer.rnn]
    if sizes and not any(all(getattr(rnn, field) == value for field, value in sizes.items()) for rnn in stacks):
        found = f"it holds a {stacks[0]}" if stacks else "no recurrent layer needs translating, and no flat tensor fits"
        raise RequestError(f"{model.path} has nothing with {_spelt(sizes)}: {found}; correct or drop those options")
    return layers


def _with_cell(layer: Layer, cell: str) -> Layer:
    if layer.rnn is None or not _is_open(layer, "nonlinearity"):
        return layer
    return replace(_filling(layer, "nonlinearity", cell), rnn=replace(layer.rnn, cell=cell))


def apply_gate_activation(model: Model, layers: list[Layer], given: str | None) -> list[Layer]:
    """A Keras file of weights alone does not record it, and that is then the layer's obstacle."""
    waiting = [layer for layer in layers if _is_open(layer, "gate_activation")]
    if given is None and waiting:
        raise RequestError(
            f"{model.path}: a file of weights alone does not say whether the gates of {waiting[0].name!r} use sigmoid "
            "(the default since TensorFlow 2) or hard_sigmoid (before it); give --gate-activation, "
            "or port the whole model"
        )
    if given is not None and not waiting:
        raise RequestError(f"{model.path} has no layer whose gate activation is unknown; drop --gate-activation")
    cleared = (replace(layer, obstacle=None) if _is_open(layer, "gate_activation") else layer for layer in layers)
    return [_filling(layer, "gate_activation", given) for layer in cleared]


def apply_forget_bias(model: Model, layers: list[Layer], given: float | None) -> list[Layer]:
    """The layers with TensorFlow 1's forget bias folded in. The option fills in only what the file lacks."""
    waiting = [layer for layer in layers if _is_open(layer, "forget_bias")]
    if given is None and waiting:
        raise RequestError(
            f"{model.path}: the LSTM {waiting[0].name!r} adds a forget bias at run time, which the file does not "
            "record; give --forget-bias X (TensorFlow's default is 1.0), or put the .meta file beside it"
        )
    if given is not None and not isfinite(given):
        raise RequestError(f"the forget bias must be a finite number, not {given}")
    if given is not None and not waiting:
        known = [layer.settings.get("forget_bias", 0) for layer in layers if layer.rnn and layer.rnn.cell == "lstm"]
        if not any(isclose(given, value, rel_tol=1e-6) for value in known):
            found = f"its LSTM adds {known[0]:g} at run time" if known else "it has no LSTM to translate"
            raise RequestError(f"--forget-bias {given:g} does not apply to {model.path}: {found}; drop the option")
    return [fold_forget_bias(_filling(layer, "forget_bias", given)) for layer in layers]


def _is_open(layer: Layer, setting: str) -> bool:
    """Whether the layer has the setting, and the file does not give its value."""
    return setting in layer.settings and layer.settings[setting] is None


def _filling(layer: Layer, setting: str, value: object) -> Layer:
    return replace(layer, settings=layer.settings | {setting: value}) if _is_open(layer, setting) else layer


def _spelt(sizes: Sizes) -> str:
    flags = {True: "--bidirectional", False: "--no-bidirectional"}
    return " ".join(
        flags[value] if field == "bidirectional" else f"--{field.replace('_', '-')} {value}"
        for field, value in sizes.items()
    )
