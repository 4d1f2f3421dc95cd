"""The report of `port`."""

import re
from dataclasses import fields
from typing import Any

from tensorwright.porting import Port
from tensorwright.porting.result import Translated
from tensorwright.report import words
from tensorwright.report.page import Page

_MOST_LAYERS = 40  # listed one by one; past this, repeated blocks fold
_MOST_NOTES = 12
_REASONS = {
    "optimizer": "of optimizer state (--optimizer keeps it)",
    "gradient": "of gradients",
    "work": "of work space",
    "constant": "of the graph's constants (--copy keeps them)",
    "text": "of text",
    "unselected": "that --only did not pick",
    "not recurrent": "of other layers (an .npz would keep them)",
}


def page(port: Port) -> Page:
    page = Page()
    page.say(_verdict(port), "strong")
    if port.layers:
        page.gap()
        (_buffers if port.framework == "cudnn" else _constructors)(page, port)
    remarks = Page()
    _account(remarks, port)
    for note in port.notes[:_MOST_NOTES]:
        remarks.say(words.sentence(note))
    if port.notes[_MOST_NOTES:]:
        remarks.say(f"--json has {words.count(len(port.notes) - _MOST_NOTES, 'more note')}.")
    if remarks.blocks:
        page.gap()
        page.blocks += remarks.blocks
    return page


def data(port: Port) -> dict[str, Any]:
    return {field.name: getattr(port, field.name) for field in fields(port)}


def _verdict(port: Port) -> str:
    size = f"{words.count(len(port.tensors), 'tensor')}, {words.count(port.parameters, 'parameter')}"
    if not port.layers:
        return f"Copied {port.source} to {port.output} in its own layouts: {size}."
    what = f"a {port.layers[0].description}" if _one_stack(port) else words.count(len(port.layers), "layer")
    if port.framework == "cudnn":
        return f"Packed {what} for cuDNN in {port.output}: {size}."
    return f"Ported {what} to PyTorch in {port.output}: {size}."


def _one_stack(port: Port) -> bool:
    return len(port.layers) == 1 and port.layers[0].rnn is not None


def _buffers(page: Page, port: Port) -> None:
    rows = [[layer.name, str(layer.rnn.size), layer.description] for layer in port.layers if layer.rnn]
    page.table(["buffer", "values", "holds"], rows, "<><")


def _constructors(page: Page, port: Port) -> None:
    layers = port.layers
    tied = port.format == "safetensors" and any(tensor.tied_to for tensor in port.tensors)
    load = [] if port.copied or tied else [f"model.load_state_dict({_loading(port)})"]
    if len(layers) == 1 and not layers[0].name:
        page.code(f"model = {layers[0].constructor}{_remark(layers[0])}", *load)
    elif len(layers) <= _MOST_LAYERS and all(layer.name and "." not in layer.name for layer in layers):
        page.code("model = nn.ModuleDict({", *map(_entry, layers), "})", *load)
    else:
        page.code("modules = {", *_folded(layers), "}")
    unsettled, partial = any(layer.unknown for layer in layers), not _one_stack(port)
    if unsettled or partial:
        page.gap()
    if unsettled:
        page.say("The weights do not settle what follows 'check': take it from the source model.")
    if partial:
        page.say("Activations, pooling and any other steps that have no weights are not ported.")


def _loading(port: Port) -> str:
    path = ascii(str(port.output))
    if port.format == "pytorch":
        return f"torch.load({path}, weights_only=True)"
    if port.format == "safetensors":
        return f"safetensors.torch.load_file({path})"
    if port.format == "npy":
        return f"{{{port.tensors[0].name!a}: torch.from_numpy(np.load({path}))}}"
    return f"{{k: torch.from_numpy(v) for k, v in np.load({path}).items()}}"


def _remark(layer: Translated, repeats: int = 1) -> str:
    parts = [f"{repeats:,} alike"] * (repeats > 1) + [f"check {', '.join(layer.unknown)}"] * bool(layer.unknown)
    return f"  # {'; '.join(parts)}" if parts else ""


def _entry(layer: Translated, repeats: int = 1) -> str:
    return f"    {layer.name!r}: {layer.constructor},{_remark(layer, repeats)}"


def _folded(layers: list[Translated]) -> list[str]:
    if len(layers) <= _MOST_LAYERS:
        return [_entry(layer) for layer in layers]
    alike: dict[object, list[Translated]] = {}
    for layer in layers:
        alike.setdefault((re.sub(r"\d+", "", layer.name), layer.constructor), []).append(layer)
    groups = list(alike.values())
    lines = [_entry(group[0], len(group)) for group in groups[:_MOST_LAYERS]]
    return [*lines, f"    # --json lists all {len(layers):,}"]


def _account(page: Page, port: Port) -> None:
    """What became of the tensors that were not translated."""
    if port.layers and port.copied:
        copied = f"{words.count(len(port.copied), 'tensor')}, in the source's layout: {words.listing(port.copied)}"
        page.say(f"Copied as stored: {copied}.", "plain" if port.framework == "cudnn" else "warn")
    elif not port.layers and port.framework != port.source_framework:
        unknown = "The file names no framework (for a file of plain arrays, --from does)"
        why = f"No {port.source_framework} layer was translated" if port.source_framework else unknown
        page.say(f"{why}, so no tensor was rearranged for PyTorch.", "warn")
    for reason, names in port.left_out.items():
        page.say(f"Left out {words.count(len(names), 'tensor')} {_REASONS[reason]}: {words.listing(names, 2)}.")
