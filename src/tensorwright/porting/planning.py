"""From a request to a plan: what is translated, what is copied and what is left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tensorwright import frameworks
from tensorwright.core.errors import RequestError, parsing
from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.porting import selection, settling, targets
from tensorwright.porting.plan import Plan


@dataclass(frozen=True)
class Request:
    framework: str | None  # the source's
    target: str | None  # None copies tensors as they are stored
    only: Sequence[str]
    copy: Sequence[str]
    optimizer: bool
    sizes: settling.Sizes
    forget_bias: float | None
    gate_activation: str | None
    single: bool  # whether the output has room for only one tensor


def plan_port(model: Model, request: Request) -> Plan:
    layers = _recognised(model, request)
    only, as_stored = (selection.pick(model, layers, patterns) for patterns in (request.only, request.copy))
    kept, left_out = selection.sort_out(model, only, {*request.only, *request.copy}, request.optimizer)
    plan = Plan(model, left_out=left_out, notes=list(model.notes))
    layers = _settled(model, layers, [name for name in kept if name not in as_stored], request)
    with parsing(model.path):
        if request.target == "cudnn":
            targets.to_cudnn(plan, layers)
        else:
            targets.to_pytorch(plan, layers + _repeated(plan, layers), request.framework)
    claimed = {name for layer in layers for name in layer.sources}
    rest = [name for name in kept if name not in claimed]
    if request.target == "cudnn" and request.single:
        rest = plan.leave_out(rest, "not recurrent", lambda name: True)
    elif layers:  # a graph's shapes and axes mean nothing to the modules that replace it
        rest = plan.leave_out(rest, "constant", lambda name: model[name].role == "constant" and name not in as_stored)
    wrapper = selection.wrapper_of(model) if request.framework == request.target == "pytorch" else ""
    if wrapper:
        plan.notes.append(f"The state dict was under the key {wrapper[:-1]!r}, which its names no longer start with.")
    plan.copy(rest, wrapper)
    return plan


def _recognised(model: Model, request: Request) -> list[Layer]:
    """The layers that the target stores otherwise than the source does."""
    if request.target in (None, request.framework):
        return []
    # No other framework has names like weight_ih_l0, so packing needs no word on whose they are.
    framework = request.framework or ("pytorch" if request.target == "cudnn" else None)
    with parsing(model.path):
        layers = frameworks.recognise(model, framework)
    return [layer for layer in layers if request.target != "cudnn" or layer.kind == "recurrent"]


def _settled(model: Model, layers: list[Layer], names: list[str], request: Request) -> list[Layer]:
    """The layers of these tensors, once nothing about them is left open."""
    if request.target is None:
        return []
    wanted = set(names)
    layers = [settling.choose(layer, request.sizes) for layer in layers if not wanted.isdisjoint(layer.sources)]
    layers = settling.apply_gate_activation(model, layers, request.gate_activation)
    for layer in layers:
        targets.check_exact(model, layer, request.target)
    if request.target == "pytorch" and (request.framework != "pytorch" or request.sizes):
        claimed = {name for layer in layers for name in layer.sources}
        loose = [name for name in names if name not in claimed]
        layers += settling.unpack_buffers(model, loose, request.framework, request.sizes)
    if request.target == "cudnn" and not layers:
        raise RequestError(f"{model.path} has no recurrent layer to pack; `tensorwright show` lists what it holds")
    return settling.apply_forget_bias(model, settling.apply_sizes(model, layers, request.sizes), request.forget_bias)


def _repeated(plan: Plan, layers: list[Layer]) -> list[Layer]:
    """A module that is listed twice is saved once, but a state dict needs it under both names."""
    model, owners = plan.model, {name: layer for layer in layers for name in layer.sources}
    again: dict[str, Layer] = {}
    for alias, name in model.aliases.items():
        if (layer := owners.get(name)) and alias not in model:
            prefix = alias.removesuffix(name.removeprefix(layer.name))
            if all(model.aliases.get(prefix + own.removeprefix(layer.name)) == own for own in layer.sources):
                again[prefix] = replace(layer, name=prefix)
            else:
                plan.notes.append(f"{alias!r} is only another name for {name!r}, and is not written.")
    return list(again.values())
