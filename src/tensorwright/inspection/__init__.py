"""What is in a model file. NumPy is imported only if values are asked for."""

import os
from collections.abc import Sequence

from tensorwright import frameworks
from tensorwright.core.errors import RequestError
from tensorwright.core.model import Model
from tensorwright.core.patterns import select
from tensorwright.core.tensor import MODEL_ROLES, Role, Tensor
from tensorwright.inspection.summary import Entry, Request, Summary, Total

__all__ = ["Summary", "show"]


def show(
    path: str | os.PathLike[str],
    *patterns: str,
    stats: bool = False,
    values: bool = False,
    graph: bool = False,
    all: bool = False,
) -> Summary:
    """Describe a model file, or those of its tensors that the patterns pick.

    `stats` reads every listed tensor once and judges its health. `values` fetches the values, or the corners of
    big tensors. `graph` lists the nodes. `all` lists optimizer state, gradients and work buffers too.
    """
    with frameworks.open(path) as model:
        if graph and not model.graphs:
            raise RequestError(f"{model.path} holds no graph, only tensors; leave out --graph to list them")
        if (stats or values) and not model:
            raise RequestError(f"{model.path} holds no tensors, so there are no values to read")
        entries = [_entry(model[name], model.ties.get(name)) for name in _chosen(model, patterns, all)]
        if stats:
            from tensorwright.inspection.health import examine

            examine(model, entries)
        if values:
            from tensorwright.inspection.excerpts import fetch

            for entry, found in zip(entries, fetch([model[entry.name] for entry in entries]), strict=True):
                entry.values = found
        recurrent = []
        if layers := [layer for layer in model.layers if layer.kind == "recurrent"]:
            from tensorwright.inspection.recurrent import explain

            listed = {entry.name for entry in entries}
            recurrent = [explain(model, layer) for layer in layers if not listed.isdisjoint(layer.sources)]
        return Summary(
            path=model.path,
            request=Request(patterns, stats, values, graph, all),
            format=model.format,
            framework=model.framework,
            producer=model.producer,
            totals=_totals(model),
            tensors=entries,
            ties=model.ties,
            metadata=model.metadata,
            outlines=model.outlines,
            graphs=model.graphs if graph else [],
            recurrent=recurrent,
            notes=model.notes,
        )


def _chosen(model: Model, patterns: Sequence[str], everything: bool) -> list[str]:
    """Training state is left out, unless it is asked for or nothing else was picked."""

    def preferred(names: list[str]) -> list[str]:
        return names if everything else [name for name in names if model[name].role in MODEL_ROLES] or names

    if not patterns:
        return preferred(list(model))
    saved_as = model.aliases | {name: name for name in model}
    chosen: set[str] = set()
    for pattern in patterns:
        chosen.update(preferred([saved_as[name] for name in select(saved_as, [pattern], model.path)]))
    return [name for name in model if name in chosen]


def _entry(tensor: Tensor, tied_to: str | None) -> Entry:
    scale = tensor.quantization.scale.name if tensor.quantization else None
    element = tensor.element.name
    return Entry(tensor.name, tensor.shape, element, tensor.role, tensor.nbytes, tensor.encoding, scale, tied_to)


def _totals(model: Model) -> dict[Role, Total]:
    # A tie is counted under a weight's name if it has one: an optimizer may name the same tensor first.
    counted: dict[str, Tensor] = {}
    for tensor in model.values():
        owner = model.ties.get(tensor.name, tensor.name)
        if owner not in counted or tensor.role == "weight":
            counted[owner] = tensor
    totals = {role: Total() for role in dict.fromkeys(tensor.role for tensor in counted.values())}
    for tensor in counted.values():
        total = totals[tensor.role]
        total.tensors += 1
        total.elements += tensor.size
        total.nbytes += tensor.nbytes
    return totals
