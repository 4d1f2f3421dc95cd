"""Cells joined into recurrent layers, as their scopes say that they were run."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tensorwright.core.layers import Layer
from tensorwright.core.tensor import Tensor
from tensorwright.frameworks.tensorflow.cells import Cell
from tensorwright.frameworks.tensorflow.dataflow import scope_of

# Where a cell sits. MultiRNNCells under `fw` and `bw` fall to the second row and make two layers: each direction
# then feeds only itself, which is not what PyTorch and cuDNN mean by a deep bidirectional layer.
_PLACES = [
    re.compile(r"(?P<stack>.*)/cell_(?P<depth>\d{1,6})/bidirectional_rnn/(?P<side>fw|bw)"),
    re.compile(r"(?P<stack>.*?)/?(?:multi_rnn_cell/cell_|MultiRNNCell/Cell)(?P<depth>\d{1,6})"),
    re.compile(r"(?P<stack>.*)/(?P<side>fw|bw|FW|BW)"),
]
_BACKWARD = re.compile(r"(^|/)bw(/|$)", re.IGNORECASE)
_CUDNN_SCOPE = re.compile(r"(rnn|stack_bidirectional_rnn)$")


def layers(cells: Sequence[Cell], variables: Mapping[str, Tensor]) -> list[Layer]:
    stacks: dict[str, dict[int, list[Cell]]] = defaultdict(lambda: defaultdict(list))
    for cell in sorted(cells, key=lambda cell: _place(cell)[2]):
        stack, depth, _ = _place(cell)
        stacks[stack][depth].append(cell)
    found = [layer for name, levels in stacks.items() for layer in _split(name, levels)]
    for layer in found:
        _claim_buffer(layer, variables)
    return found


def _place(cell: Cell) -> tuple[str, int, str]:
    """(its stack, its depth, "f" or "r" for a direction of a pair, or "")."""
    found = next(filter(None, (place.fullmatch(scope_of(cell.scope)) for place in _PLACES)), None)
    parts = found.groupdict() if found else {}
    side = {"fw": "f", "bw": "r"}.get(parts.get("side", "").lower(), "")
    return parts.get("stack", cell.scope), int(parts.get("depth", 0)), side


def _split(name: str, levels: Mapping[int, list[Cell]]) -> list[Layer]:
    """One layer if the cells are alike and feed each other; else one for each level, or for each cell."""
    if sorted(levels) == list(range(len(levels))) and (whole := _joined(name, [levels[k] for k in sorted(levels)])):
        return [whole]
    found = []
    for level in levels.values():
        pair = len(level) == 2 and _joined(scope_of(scope_of(level[0].scope)), [level])
        found += [pair] if pair else [_layer(cell.scope, [[cell]]) for cell in level]
    return found


def _joined(name: str, levels: Sequence[Sequence[Cell]]) -> Layer | None:
    first = levels[0][0]
    sides = ["f", "r"] if len(levels[0]) > 1 else [""]
    for depth, level in enumerate(levels):
        inputs = len(sides) * first.rnn.output_size if depth else first.rnn.input_size
        expected = (replace(first.rnn, input_size=inputs), first.settings, False)
        if [_place(cell)[2] for cell in level] != sides or any(
            (c.rnn, c.settings, c.residual) != expected for c in level
        ):
            return None
    return _layer(name, levels)


def _layer(name: str, levels: Sequence[Sequence[Cell]]) -> Layer:
    cells = [cell for level in levels for cell in level]
    first, weights = cells[0], dict[str, Tensor]()
    rnn = replace(first.rnn, layers=len(levels), bidirectional=len(levels[0]) > 1)
    if first.settings.get("nonlinearity") == "relu":
        rnn = replace(rnn, cell="relu")
    for depth, level in enumerate(levels):
        for cell, suffix in zip(level, ("", "_reverse"), strict=False):
            weights |= {f"{kind}_l{depth}{suffix}": weight for kind, weight in cell.weights.items()}
    notes = list(first.notes)
    if _BACKWARD.search(name):
        notes.append(f"{name!r} is a backward direction alone: reverse its input in time, and its output again.")
    if first.residual:
        notes.append(f"The graph adds the input of {name!r} to its output, which is not part of the layer.")
    sources = tuple(tensor.name for cell in cells for tensor in cell.parts.values())
    obstacle = next((cell.obstacle for cell in cells if cell.obstacle), None)
    return Layer(name, "recurrent", weights, sources, first.origin, dict(first.settings), rnn, notes, obstacle)


def _claim_buffer(layer: Layer, variables: Mapping[str, Tensor]) -> None:
    """A cuDNN layer saves its flat buffer and these cells, and is restored from the cells."""
    buffer = variables.get(_CUDNN_SCOPE.sub("opaque_kernel", layer.name))
    if buffer is not None and buffer.ndim == 1:
        layer.sources += (buffer.name,)
        layer.notes.append(f"{buffer.name!r} holds the same weights again, packed for cuDNN.")
