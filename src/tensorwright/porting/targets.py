"""Neutral layers into each framework that a port can write."""

from collections.abc import Iterator

from tensorwright.core.errors import RequestError
from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.frameworks import CHANNELS_LAST, cudnn, pytorch
from tensorwright.porting.plan import Plan
from tensorwright.porting.result import Translated

TARGETS = ("pytorch", "cudnn")


def check_exact(model: Model, layer: Layer, target: str) -> None:
    """Refuse a layer that the target would not compute as its source did."""
    if any(model[name].quantization for name in layer.sources if name in model):
        reason: str | None = "its weights are quantized"
    else:
        reason = layer.obstacle or pytorch.inexact(layer)
    if reason:
        what = f"layer {layer.name!r}" if layer.name else "its layer"
        way = "name it with --copy, or pass --raw" if layer.name else "pass --raw"
        raise RequestError(
            f"{model.path}: {what} ({layer.origin or layer.kind}) cannot be ported to {target} exactly: "
            f"{reason.rstrip('.')}. To write its tensors as stored, {way}"
        )


def to_pytorch(plan: Plan, layers: list[Layer], framework: str | None) -> None:
    for previous, layer in zip([None, *layers], map(pytorch.order_columns, layers), strict=False):
        name = pytorch.module_name(layer.name, framework)
        for key, tensor in pytorch.state_dict(layer).items():
            plan.add(f"{name}.{key}" if name else key, tensor)
        if layer.rnn and pytorch.has_bias(layer) and "bias_hh_l0" not in layer.weights:
            plan.notes.append("The source has one recurrent bias and PyTorch adds two, so bias_hh is zeros.")
        _record(plan, layer, name, *pytorch.constructor(layer, previous))
    if framework in CHANNELS_LAST:
        plan.notes += _flattening_notes(layers)


def _flattening_notes(layers: list[Layer]) -> Iterator[str]:
    """The shapes fit in either order, so a map that is flattened channels first gives wrong results and no error."""
    kinds = {layer.kind for layer in layers}
    if kinds.isdisjoint(("conv", "conv_transpose")):
        return
    if "dense" in kinds and not any("flattened" in layer.settings for layer in layers):
        yield (
            "No dense layer's columns were reordered. If the source flattens a channels-last map, flatten in that "
            "order too: x.movedim(1, -1).flatten(1)."
        )
    if "recurrent" in kinds:
        yield (
            "No recurrent layer's columns were reordered. If the source reshapes a channels-last map into steps, "
            "move the channels last first: x.movedim(1, -1)."
        )


def to_cudnn(plan: Plan, layers: list[Layer]) -> None:
    for layer in layers:
        assert layer.rnn
        name = layer.name or "weight"
        plan.add(name, cudnn.pack(layer.rnn, pytorch.recurrent_weights(layer), name))
        if len(layer.weights) < len(layer.rnn.blocks):
            plan.notes.append("The buffer has room for two biases a gate; those that the source lacks are zeros.")
        if layer.rnn.projection:
            plan.notes.append("Where cuDNN keeps a projection's matrix has not been confirmed on a buffer from a GPU.")
        _record(plan, layer, name)


def _record(plan: Plan, layer: Layer, name: str, call: str | None = None, unknown: tuple[str, ...] = ()) -> None:
    description = str(layer.rnn or layer.kind.replace("_", " "))
    if layer.settings.get("nonlinearity", "") is None:
        description = description.replace("tanh", "tanh or relu")
    plan.layers.append(
        Translated(name, layer.name, layer.kind, layer.origin, layer.sources, layer.rnn, description, call, unknown)
    )
    plan.notes += layer.notes
