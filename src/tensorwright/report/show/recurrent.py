"""Recurrent layers, by layer, direction and gate."""

from collections.abc import Sequence

from tensorwright.inspection.recurrent import Part, Recurrent
from tensorwright.report import words
from tensorwright.report.page import Cell, Page
from tensorwright.report.show.folding import braced

_GATES = {"i": "input", "f": "forget", "g": "candidate", "o": "output", "r": "reset", "z": "update", "n": "new"}
_MOST = 4


def add_recurrent(page: Page, layers: Sequence[Recurrent], everything: bool) -> None:
    alike: dict[str, list[Recurrent]] = {}
    for layer in layers:
        table = _rows(layer) if layer.parts else None
        alike.setdefault(
            repr((layer.origin, layer.rnn, layer.settings, layer.notes, layer.obstacle, table)), []
        ).append(layer)
    groups = list(alike.values())
    for group in groups if everything else groups[:_MOST]:
        _add_layer(page, group[0], [layer.name for layer in group])
    if not everything and (rest := [layer.name for group in groups[_MOST:] for layer in group]):
        page.gap()
        page.say(f"Also recurrent: {words.listing(rest)}. --all explains each.", "dim")


def _add_layer(page: Page, layer: Recurrent, names: list[str]) -> None:
    subject = (words.listing(names) or "The model") + (f" ({layer.origin})" if layer.origin else "")
    page.gap()
    page.say(f"{subject} {'is' if len(names) == 1 else 'are each'} a {layer.rnn or 'recurrent layer'}.", "strong")
    if layer.rnn and (settings := [f"{key}={value}" for key, value in layer.settings.items() if value is not None]):
        page.say(f"Settings: {', '.join(settings)}.")
    for note in layer.notes:
        page.say(f"Note: {words.sentence(note)}")
    if layer.obstacle:
        page.say(f"Unsettled: {words.sentence(layer.obstacle)}", "warn")
    if not layer.rnn or not layer.parts:
        return
    gates = [f"{_GATES[gate]} ({gate})" for gate in layer.rnn.gates if gate in _GATES]
    order = f", whose rows hold the gates in the order {', '.join(gates)}" if gates else ""
    first = layer.parts[0]
    if len(names) == 1 and not first.tensors:
        page.say(f"The file keeps it as {words.listing(layer.sources, 2)}, in its own layout.")
    page.say(f"In PyTorch's layout it has these parameters{order}.")
    if len(first.tensors) > 1:
        examples = ", ".join(f"{name} is {gate}" for name, gate in zip(first.tensors, first.gates, strict=True))
        page.say(f"The file has a tensor for each gate, in that order: {examples}.")
    page.gap()
    rows = _rows(layer)
    where = "offset" if first.offset is not None else "stored as" if any(row[-1] for row in rows) else ""
    header = ["layer", "parameter", "shape", "each gate" if gates else "", where]
    page.table(header, rows, "<<<<" + (">" if where == "offset" else "<"))


def _rows(layer: Recurrent) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    previous = None
    for part in layer.parts:
        title = f"{part.layer} {'backward' if part.reverse else 'forward'}"
        gate = words.shape((part.shape[0] // len(part.gates), *part.shape[1:])) if len(part.gates) > 1 else ""
        rows.append([title if title != previous else "", part.name, words.shape(part.shape), gate, _where(layer, part)])
        previous = title
    return rows


def _where(layer: Recurrent, part: Part) -> str:
    if part.offset is not None:
        return f"{part.offset:,}"
    names = [name.removeprefix(layer.name).lstrip("./") for name in part.tensors]
    # Of a layer in another layout, only a bias may happen to be stored as it is.
    return braced(names) if layer.parts[0].tensors and names not in ([], [part.name]) else ""
