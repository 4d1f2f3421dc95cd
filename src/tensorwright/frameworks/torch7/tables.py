"""The tables that a cuDNN RNN's `weights()` and `biases()` return, saved without the module.

Each has a row for every layer and direction. A row lists one flat tensor for each gate on the input, then one for
each gate on the hidden state. Their lengths give every size, and read in order they are the packed buffer.
"""

import re
from dataclasses import dataclass, replace
from itertools import accumulate
from math import isqrt, prod

from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import concatenate
from tensorwright.formats.torch7.naming import tensor_at
from tensorwright.formats.torch7.objects import View

_ENTRY = re.compile(r"(?:(.*)\.)?([1-9]\d{0,8})\.([1-8])", re.DOTALL)
_CELLS = {8: ("lstm",), 6: ("gru",), 2: ("tanh", "relu")}  # by the length of a row
_CONVENTION = "A weights() table is cuDNN's, so time-major; it does not record batchFirst or dropout."


@dataclass(slots=True, eq=False)
class _Table:
    path: str
    columns: int
    entries: list[Tensor]  # row after row
    run: View | None  # all of them as one view, if they lie end to end in one storage

    @property
    def sizes(self) -> list[int]:
        return [entry.size for entry in self.entries]


def table_layers(model: Model, views: dict[str, View]) -> list[Layer]:
    tables = _tables(model, views)
    # Biases of length 16 would also pass for 4 × 4 matrices, so larger entries choose first.
    fitted = {table: fits for table in sorted(tables, key=lambda t: -t.entries[-1].size) if (fits := _fits(table))}
    by_path = {table.path: table for table in tables}
    by_start = {(table.run.storage, table.run.start): table for table in tables if table.run}
    lengths = {(view.storage, view.start): prod(view.shape) for view in views.values()}
    found: dict[str, Layer] = {}
    taken: set[_Table] = set()
    for table, fits in fitted.items():
        if table in taken or "bias" in table.path.rpartition(".")[2].lower():
            continue
        behind = (table.run.storage, table.run.start + table.run.shape[0]) if table.run else (None, -1)
        partners = [
            by_path.get(table.path.replace("weights", "biases")),
            by_path.get(table.path.replace("weight", "bias")),
            by_start.get(behind),
            *(tables if len(tables) == 2 else ()),
        ]
        biases = next((other for other in partners if other and _are_biases(other, table, fits[0])), None)
        # Matrices that were flattened anew are followed by some other tensor, not by their biases.
        intact = lengths.get(behind) in (None, fits[0].hidden_size)
        if layer := _layer(table, biases, fits, intact):
            found[table.path] = layer
            taken.update(filter(None, [biases]))
    return _named(found)


def _tables(model: Model, views: dict[str, View]) -> list[_Table]:
    groups: dict[str, dict[tuple[int, int], Tensor]] = {}
    for name, tensor in model.items():
        if name[-1:].isdigit() and tensor.role == "weight" and (match := _ENTRY.fullmatch(name)):
            groups.setdefault(match[1] or "", {})[int(match[2]), int(match[3])] = tensor
    tables = []
    for path, group in groups.items():
        rows, columns = map(max, zip(*group, strict=True))
        entries = [group[key] for key in sorted(group)]
        element = entries[0].element
        flat = element.kind == "float" and all(e.ndim == 1 and e.size and e.element == element for e in entries)
        if flat and columns in _CELLS and len(entries) == rows * columns:
            tables.append(_Table(path, columns, entries, _run([views.get(entry.name) for entry in entries])))
    return tables


def _run(found: list[View | None]) -> View | None:
    views = [view for view in found if view and (view.strides == (1,) or view.shape == (1,))]
    if len(views) != len(found):
        return None
    *starts, end = accumulate((view.shape[0] for view in views), initial=views[0].start)
    if any((view.storage, view.start) != (views[0].storage, start) for view, start in zip(views, starts, strict=True)):
        return None
    return replace(views[0], shape=(end - starts[0],), strides=(1,))


def _fits(table: _Table) -> list[RNN]:
    """The stacks whose matrices have these lengths."""
    sizes, rows = table.sizes, len(table.entries) // table.columns
    hidden = isqrt(sizes[-1])
    if sizes[0] < hidden:
        return []
    stacks = [
        RNN(cell, sizes[0] // hidden, hidden, rows // directions, directions == 2)
        for cell in _CELLS[table.columns]
        for directions in (1, 2)
        if rows % directions == 0
    ]
    return [
        rnn
        for rnn in stacks
        if sizes == [b.size // len(b.gates) for b in rnn.blocks if len(b.shape) == 2 for _ in b.gates]
    ]


def _are_biases(table: _Table, weights: _Table, rnn: RNN) -> bool:
    alike = (table.columns, table.entries[0].element) == (weights.columns, weights.entries[0].element)
    return alike and table is not weights and table.sizes == [rnn.hidden_size] * len(weights.entries)


def _layer(table: _Table, biases: _Table | None, fits: list[RNN], intact: bool) -> Layer | None:
    entries = table.entries + (biases.entries if biases else [])
    layer = Layer("", "recurrent", {}, tuple(e.name for e in entries), "cudnn weights()", notes=[_CONVENTION])
    run, size = table.run, fits[0].size
    room = run.storage.count - run.start if run and run.storage and intact else 0
    uniform = len(set(table.sizes)) == 1 and "weight" not in table.path.lower()
    if biases:
        buffer = concatenate(entries)
    elif uniform and run and run.start >= run.shape[0] * (entries[0].size + 1) // 2:
        return None  # as likely a biases() table: its storage has room for the matrices before it
    elif run and run.storage and room >= size:
        buffer = tensor_at(entries[0].name, replace(run, shape=(size,)), run.storage.source, "weight")
        layer.notes.append("The biases were not saved as a table; they are taken from the storage behind the weights.")
    elif uniform and (table.columns == 2 or run):
        return None  # pairs of vectors, or a biases() table on its own
    else:
        layer.obstacle = (
            f"it is the weights() table of a {fits[0]}, and its biases are neither in a table nor in the storage "
            "behind it; in Torch7, save rnn:biases() beside it, or the module itself"
        )
        return layer
    if run and not run.start and room > size:
        layer.notes.append(
            "The table starts a storage that is longer than this RNN, as after getParameters(). Before November 2016 "
            "weights() then pointed at the wrong place, unless the RNN was the model's first layer."
        )
    if len(fits) == 1:
        layer.rnn, layer.weights = fits[0], fits[0].views(buffer)
    else:
        layer.weights, layer.settings, layer.obstacle = {"buffer": buffer}, {"candidates": fits}, _ambiguity(fits)
    return layer


def _ambiguity(fits: list[RNN]) -> str:
    options = []
    if len({rnn.cell for rnn in fits}) > 1:
        options.append("--cell tanh or --cell relu")
    if len({rnn.bidirectional for rnn in fits}) > 1:
        options.append("--bidirectional or --layers 2")
    return f"its sizes fit {' and '.join(f'a {rnn}' for rnn in fits)}; give {', and '.join(options)}"


def _named(layers: dict[str, Layer]) -> list[Layer]:
    """A table is named after the table that holds it, where it is the only one there."""
    parents = [path.rpartition(".")[0] for path in layers]
    distinct = len(set(parents)) == len(parents)
    for parent, (path, layer) in zip(parents, layers.items(), strict=True):
        layer.name = parent if distinct else path
    return list(layers.values())
