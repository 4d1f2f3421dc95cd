"""edit: pick the nodes, plan each graph's changes, have the format apply them, write."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeAlias

from tensorwright import formats
from tensorwright.core.errors import RequestError, parsing
from tensorwright.core.graph import Graph, Shape
from tensorwright.core.model import Model
from tensorwright.core.result import Result
from tensorwright.editing.planning import Draft, Plan, names_in
from tensorwright.editing.request import Insertion, insertions, pick
from tensorwright.storage.output import Outputs

Picks: TypeAlias = str | Sequence[str]
_EDITORS = {"nnabla": "tensorwright.editing.nnabla"}  # Model.format -> the module with its `Editor`


class Editor(Protocol):
    """What a format provides to be edited. It is made from the open model and the output's name."""

    notes: list[str]
    attributes: Callable[[str, dict[str, str], Shape | None], dict[str, Any]]  # of an op to insert, or a refusal

    def apply(self, index: int, plan: Plan) -> None:
        """Change the model's graph of this index, in the format's own document."""

    def write(self, path: Path) -> None: ...


@dataclass
class Edit(Result):
    """What `edit` changed in each network, and where it wrote the result."""

    command: ClassVar[str] = "edit"

    source: Path
    output: Path
    plans: list[Plan]  # one for each network that changed
    untouched: list[str]  # the other networks
    orphans: list[str]  # weights that no network uses any more; they are still in the file
    notes: list[str]


def edit(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    remove: Picks = (),
    insert: Picks = (),
    after: Picks = (),
    before: Picks = (),
    network: Picks = (),
    force: bool = False,
) -> Edit:
    """Write a copy of a model with nodes removed or inserted.

    A node is picked by name, by a glob or as "op:TYPE", in every network or in those named. Each of `insert` is an
    op with its arguments, as in "MulScalar val=2", and goes `after` or `before` a pick. Every pick refers to the
    model as it was, so removing a node and inserting after it replaces it.
    """
    source, target = Path(model), Path(output)
    removals, additions = _listed(remove), insertions(_listed(insert), _listed(after), _listed(before))
    if not removals and not additions:
        raise RequestError("nothing to do: give --remove NODE, or --insert 'MulScalar val=2' --after NODE")
    with formats.read(source) as opened, Outputs(opened.files, force) as outputs:
        editor = _editor(opened, target)
        outputs.check(target)
        plans = _plans(opened, _chosen(opened, _listed(network)), removals, additions, editor)
        with parsing(source):
            for index, plan in plans.items():
                editor.apply(index, plan)
        editor.write(outputs.stage(target))
    graphs = [plans[k].after if k in plans else graph for k, graph in enumerate(opened.graphs)]
    used = {name for graph in graphs for node in graph.walk() for name in node.inputs}
    dropped = dict.fromkeys(name for plan in plans.values() for name in plan.dropped)
    untouched = [graph.name for k, graph in enumerate(graphs) if k not in plans]
    orphans = [name for name in dropped if name in opened and name not in used]
    return Edit(source, target, list(plans.values()), untouched, orphans, editor.notes)


def _listed(picks: Picks) -> list[str]:
    return [picks] if isinstance(picks, str) else list(picks)


def _editor(model: Model, target: Path) -> Editor:
    if model.format not in _EDITORS:
        raise RequestError(f"cannot edit {model.path}: its format is {model.format}, and only NNabla's can be edited")
    if not model.graphs:
        raise RequestError(f"cannot edit {model.path}: it holds weights but no network; name the .nnp or .nntxt file")
    editor: Editor = import_module(_EDITORS[model.format]).Editor(model, target)
    return editor


def _chosen(model: Model, networks: list[str]) -> dict[int, Graph]:
    known = [graph.name for graph in model.graphs]
    if unknown := [name for name in networks if name not in known]:
        raise RequestError(f"{model.path} has no network {unknown[0]!r}; it has {', '.join(map(repr, known))}")
    return {k: graph for k, graph in enumerate(model.graphs) if not networks or graph.name in networks}


def _plans(
    model: Model, chosen: dict[int, Graph], removals: list[str], additions: list[Insertion], editor: Editor
) -> dict[int, Plan]:
    graphs = list(chosen.values())
    doomed = [pick(wanted, graphs, model.path) for wanted in removals]
    places = [(addition, pick(addition.pick, graphs, model.path, addition.side)) for addition in additions]
    taken = set(model).union(*map(names_in, model.graphs))  # so that a new node has one name in every network
    plans = {}
    for position, (index, graph) in enumerate(chosen.items()):
        where = f"network {graph.name!r} of {model.path}" if len(model.graphs) > 1 else str(model.path)
        draft = Draft(graph, where, taken)
        wanted = [(addition, place) for addition, found in places for place in found[position]]
        for addition, place in wanted:
            attributes = editor.attributes(addition.op, addition.arguments, draft.shape_at(place, addition.side))
            draft.insert(addition.op, attributes, place, addition.side)
        names = {node.name for found in doomed for node in found[position]}
        _remove(draft, [node.name for node in graph.nodes if node.name in names], has_others=len(graphs) > 1)
        if names or wanted:
            plans[index] = draft.plan()
    return plans


def _remove(draft: Draft, names: list[str], has_others: bool) -> None:
    """From the end, so that a whole tail can go, whatever its shapes."""
    try:
        for name in reversed(names):
            draft.remove(name)
    except RequestError as error:
        if has_others:
            raise RequestError(f"{error} (to leave this network alone, name the others with --network)") from None
        raise
