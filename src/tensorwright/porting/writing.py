"""A plan as a file: the types and ties that its format can hold, and a word on what it cannot."""

import re
from dataclasses import replace
from pathlib import Path

from tensorwright.core.errors import RequestError
from tensorwright.core.model import Model
from tensorwright.formats.safetensors import FRAMEWORKS
from tensorwright.formats.writers import Content, Writer
from tensorwright.porting.plan import Plan

_TAGS = {framework: tag for tag, framework in FRAMEWORKS.items()}
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON and pickles can hold one alone, and UTF-8 cannot
_TIES = {
    "pytorch": "Tied tensors still share one storage ({}).",
    "safetensors": "Tied tensors are saved once, with their other names in the metadata ({}); load the file with "
    "safetensors.torch.load_model.",
    "npz": "An .npz cannot tie tensors, so each name has a copy ({}).",
}


def content_of(plan: Plan, writer: Writer, output: Path, framework: str | None) -> Content:
    names = list(plan.tensors)
    if writer.format == "npy" and len(names) > 1:
        raise RequestError(
            f"{output} can hold one tensor, and there are {len(names):,} ({names[0]!r}, {names[1]!r}"
            f"{', ...' if names[2:] else ''}); pick one with --only, or write .npz"
        )
    if broken := next((name for name in names if _SURROGATE.search(name)), None):
        raise RequestError(f"{plan.model.path}: the name {broken!a} is not valid text; leave it out with --only")
    tensors = {name: writer.hold(tensor) for name, tensor in plan.tensors.items()}
    for name, tensor in plan.tensors.items():
        if (wide := tensors[name].element) != tensor.element:
            plan.notes.append(f"{tensor.element.name} is written as {wide.name}, exactly: the format lacks that type.")
    if ties := Model(writer.format, (replace(tensor, name=name) for name, tensor in plan.tensors.items())).ties:
        tied, owner = next(iter(ties.items()))
        more = f", and {len(ties) - 1:,} more" if len(ties) > 1 else ""
        plan.notes.append(_TIES[writer.format].format(f"{tied} is {owner}{more}"))
    return Content(tensors, ties, _metadata(plan, framework))


def _metadata(plan: Plan, framework: str | None) -> dict[str, str]:
    """Only safetensors has room for any, and only its own is known to mean the same there."""
    model = plan.model
    own = model.metadata if model.format == "safetensors" else {}
    metadata = {key: value for key, value in own.items() if isinstance(value, str)}
    if framework != model.framework:
        metadata.pop("format", None)
    return metadata | ({"format": _TAGS[framework]} if framework in _TAGS else {})
