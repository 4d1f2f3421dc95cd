"""Moving weights to another file format, another framework's names and layouts, or both."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from tensorwright import frameworks
from tensorwright.core.errors import RequestError
from tensorwright.core.model import Model
from tensorwright.formats.writers import writer_for
from tensorwright.porting.planning import Request, plan_port
from tensorwright.porting.result import Port, Written
from tensorwright.porting.targets import TARGETS
from tensorwright.porting.writing import content_of
from tensorwright.storage.output import Outputs

SOURCES = (*frameworks.FRAMEWORKS, "cudnn")
_ANY_LAYOUTS = ("safetensors", "pytorch")  # formats that name a framework, yet are filled from all of them
_OWN_LAYOUTS = ("tflite", "openvino", "gguf")  # formats that name none, and rearrange what they are made from

__all__ = ["SOURCES", "TARGETS", "Port", "port"]


def port(
    source: str | os.PathLike[str] | Model,
    output: str | os.PathLike[str],
    *,
    from_: str | None = None,
    to: str | None = None,
    raw: bool = False,
    only: str | Sequence[str] = (),
    copy: str | Sequence[str] = (),
    optimizer: bool = False,
    cell: str | None = None,
    input_size: int | None = None,
    hidden_size: int | None = None,
    layers: int | None = None,
    bidirectional: bool | None = None,
    projection: int | None = None,
    forget_bias: float | None = None,
    gate_activation: str | None = None,
    force: bool = False,
) -> Port:
    """Write a model's weights to `output`, whose suffix picks the format, in the names and layouts of `to`.

    The arguments are the command's options. Nothing is written unless everything can be.
    """
    output = Path(output)
    writer = writer_for(output)
    given = {"cell": cell, "input_size": input_size, "hidden_size": hidden_size, "layers": layers}
    given |= {"bidirectional": bidirectional, "projection": projection}
    sizes = {field: value for field, value in given.items() if value is not None}
    translating = bool(sizes) or forget_bias is not None or gate_activation is not None
    _check_choices(from_, to, raw, translating)
    target = None if raw else to or ("pytorch" if writer.format == "pytorch" or translating else None)
    with nullcontext(source) if isinstance(source, Model) else frameworks.open(source) as model:
        outputs = Outputs(model.files, force)
        outputs.check(output)
        framework = _framework(model, from_)
        if not raw and framework == "pytorch":
            target = target or framework
        request = Request(
            framework,
            target,
            _patterns(only),
            _patterns(copy),
            optimizer,
            sizes,
            forget_bias,
            gate_activation,
            single=writer.format == "npy",
        )
        plan = plan_port(model, request)
        # With no layer translated, the layouts are still the source's, and the file must not claim otherwise.
        content = content_of(plan, writer, output, target if plan.layers else framework or target)
        with outputs:
            writer.write(outputs.stage(output), content)
    return Port(
        source=model.path,
        output=output,
        format=writer.format,
        source_framework=framework,
        framework=target or framework,
        tensors=[Written(name, t.shape, t.element.name, content.ties.get(name)) for name, t in content.tensors.items()],
        parameters=sum(tensor.size for name, tensor in content.tensors.items() if name not in content.ties),
        layers=plan.layers,
        copied=plan.copied,
        left_out=plan.left_out,
        notes=list(dict.fromkeys(plan.notes)),
    )


def _check_choices(source: str | None, target: str | None, raw: bool, translating: bool) -> None:
    for option, choice, choices in (("--from", source, SOURCES), ("--to", target, TARGETS)):
        if choice is not None and choice not in choices:
            raise RequestError(f"{option} must be one of {', '.join(choices)}, not {choice!r}")
    if raw and (target or translating):
        raise RequestError("--raw copies tensors as they are stored, so it takes no --to and no options for RNNs")


def _framework(model: Model, given: str | None) -> str | None:
    """Whose layouts the source has. Only a file that may hold anyone's arrays takes the user's word for it."""
    settled = model.format in _OWN_LAYOUTS or (model.framework and model.format not in _ANY_LAYOUTS)
    if (
        settled
        and given not in (None, "cudnn", model.framework)
        and {given, model.framework} != {"keras", "tensorflow"}
    ):
        raise RequestError(
            f"--from {given} does not apply to {model.path}: it has the layouts of "
            f"{model.framework or model.format}; drop the option"
        )
    return given or model.framework


def _patterns(patterns: str | Sequence[str]) -> Sequence[str]:
    return [patterns] if isinstance(patterns, str) else patterns
