"""The report of `show`. A section that needs NumPy, or that few files have, is imported only when it is used."""

from typing import Any

from tensorwright.inspection.summary import Entry, Summary
from tensorwright.report import words
from tensorwright.report.page import Page
from tensorwright.report.show.metadata import add_metadata
from tensorwright.report.show.opening import add_opening
from tensorwright.report.show.tree import add_tree

_FEW = 6  # ties, graphs, inputs or outputs that are shown without --all


def page(summary: Summary) -> Page:
    page, request = Page(), summary.request
    overview = not (request.patterns or request.values or request.graph)
    add_opening(page, summary)
    if summary.tensors and (overview or request.stats or (request.patterns and not request.values)):
        page.gap()
        add_tree(page, summary)
    if summary.ties and overview:
        _add_ties(page, summary)
    if summary.recurrent and not (request.values or request.graph):
        from tensorwright.report.show.recurrent import add_recurrent

        add_recurrent(page, summary.recurrent, request.all)
    if request.graph:
        _add_graphs(page, summary)
    elif summary.outlines and overview:
        _add_outlines(page, summary)
    if summary.metadata and overview:
        add_metadata(page, summary.metadata, request.all)
    if request.values:
        from tensorwright.report.show.values import add_values

        for entry in summary.tensors:
            add_values(page, entry, request.all)
    return page


def _add_ties(page: Page, summary: Summary) -> None:
    # A writer that stores equal values once ties hundreds of shapes and axes.
    listed = {entry.name for entry in summary.tensors if summary.request.all or entry.role != "constant"}
    ties = [f"{name} = {owner}" for name, owner in summary.ties.items() if name in listed or owner in listed]
    shown = ties if summary.request.all else ties[:_FEW]
    if ties:
        page.gap()
        page.say("Tied, and counted once", "strong")
    for tie in shown:
        page.say(tie, indent=2)
    if len(ties) > len(shown):
        page.say(f"… {len(ties) - len(shown):,} more, which --all lists", "dim", 2)


def _add_graphs(page: Page, summary: Summary) -> None:
    from tensorwright.report.graph import add_interface, add_nodes

    for graph in summary.graphs:
        page.gap()
        page.say(f"{_title(graph.name)}: {words.count(len(graph.nodes), 'node')}, in running order", "strong")
        add_interface(page, graph)
        if graph.nodes:
            page.gap()
            add_nodes(page, graph)


def _add_outlines(page: Page, summary: Summary) -> None:
    from tensorwright.report.graph import add_interface

    everything = summary.request.all
    shown = summary.outlines if everything else summary.outlines[:1]
    for graph in shown:
        page.gap()
        page.say(f"{_title(graph.name)}: --graph lists its nodes", "strong")
        add_interface(page, graph, None if everything else _FEW)
    if others := [graph.name for graph in summary.outlines[len(shown) :]]:
        page.say(f"Other graphs: {words.listing(others)}", "dim", 2)


def _title(name: str) -> str:
    return "Graph" if name in ("", "graph") else f"Graph {name}"


def data(summary: Summary) -> dict[str, Any]:
    graph = summary.outlines[0] if summary.outlines else None
    result = {
        "file": summary.path,
        "format": summary.format,
        "framework": summary.framework,
        "producer": summary.producer,
        "parameters": summary.parameters,
        "totals": summary.totals,
        "tensors": list(map(_tensor, summary.tensors)),
        "ties": summary.ties,
        "recurrent": summary.recurrent,
        "inputs": graph.inputs if graph else [],
        "outputs": graph.outputs if graph else [],
        "metadata": summary.metadata,
        "notes": summary.notes,
    }
    if summary.request.stats:
        result["unhealthy"] = [entry.name for entry in summary.unhealthy]
    if summary.request.graph:
        result["graphs"] = summary.graphs
    return result


def _tensor(entry: Entry) -> dict[str, Any]:
    item: dict[str, Any] = {
        "name": entry.name,
        "shape": entry.shape,
        "dtype": entry.dtype,
        "role": entry.role,
        "nbytes": entry.nbytes,
    }
    for key in ("encoding", "scale", "tied_to", "stats", "remark"):
        if (value := getattr(entry, key)) is not None:
            item[key] = value
    if entry.values is not None:
        from tensorwright.report.show import values

        item |= values.data(entry.values)
    return item
