"""edit: each network that changed, its nodes numbered as they ran before and as they run now."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from tensorwright.core.graph import Graph, Node
from tensorwright.editing import Edit
from tensorwright.editing.planning import Plan
from tensorwright.editing.request import short_name
from tensorwright.report import words
from tensorwright.report.page import Cell, Page, Styled

_CONTEXT = 2  # unchanged nodes shown on each side of a change


def page(edit: Edit) -> Page:
    page = Page()
    page.say(_verdict(edit), "strong")
    for plan in edit.plans:
        page.gap()
        before, after = len(plan.before.nodes), len(plan.after.nodes)
        page.say(f"Network {plan.before.name}: {words.count(before, 'node')} before, {after:,} after")
        page.table(["  node", "op", "before", "after", ""], list(_rows(plan)), "<<>><")
        for note in (*_reshaped(plan), *plan.notes):
            page.say(note, "warn", indent=2)
    notes = list(edit.notes)
    if edit.orphans:
        notes.insert(0, f"No network uses {words.listing(edit.orphans)} any more; the values are still in the file.")
    if edit.untouched:
        notes.insert(0, f"Not changed: {_networks(edit.untouched)}.")
    if notes:
        page.gap()
    for note in notes:
        page.say(note)
    return page


def _verdict(edit: Edit) -> str:
    removed = dict.fromkeys(short_name(node, plan.before) for plan in edit.plans for node in plan.removed)
    inserted = dict.fromkeys(node.name for plan in edit.plans for node in plan.inserted)
    done = [
        f"{verb} {words.listing([*names])}" for verb, names in (("removed", removed), ("inserted", inserted)) if names
    ]
    networks = _networks([plan.before.name for plan in edit.plans])
    return f"Wrote {edit.output}: {', and '.join(done)}{',' * (len(done) - 1)} in {networks}."


def _networks(names: list[str]) -> str:
    return f"network{'s' if len(names) > 1 else ''} {words.listing(names)}"


def _rows(plan: Plan) -> Iterator[list[Cell]]:
    before, after = ({node.name: k for k, node in enumerate(g.nodes, 1)} for g in (plan.before, plan.after))
    old = {node.name: node for node in plan.before.nodes}
    nodes = _merged(plan, before)
    changed = [k for k, node in enumerate(nodes) if node.name not in after or node != old.get(node.name)]
    near = {k + step for k in changed for step in range(-_CONTEXT, _CONTEXT + 1)}
    for is_near, group in groupby(enumerate(nodes), lambda item: item[0] in near):
        run = [node for _, node in group]
        if not is_near and len(run) > 1:
            yield [Styled(f"  … {len(run):,} unchanged", "dim")]
            continue
        for node in run:
            name, numbers = short_name(node, plan.before), [str(side.get(node.name, "")) for side in (before, after)]
            if node.name not in after:
                yield [Styled(text, "bad") for text in (f"- {name}", node.op, *numbers, "removed")]
                continue
            if node.name not in before:
                yield [Styled(text, "good") for text in (f"+ {name}", node.op, *numbers, "inserted")]
                detail = " ".join(f"{key}={json.dumps(value)}" for key, value in node.attributes.items())
            else:
                yield [f"  {name}", node.op, *numbers]
                detail = _rewiring(old[node.name], node, plan.after)
            if detail:
                yield [Styled(f"    {detail}", "dim")]


def _merged(plan: Plan, before: dict[str, int]) -> list[Node]:
    """The nodes as they run now, with each removed one where it used to be."""
    merged, removed = [], plan.removed[::-1]
    for node in plan.after.nodes:
        while removed and before[removed[-1].name] < before.get(node.name, 0):
            merged.append(removed.pop())
        merged.append(node)
    return merged + removed[::-1]


def _rewiring(old: Node, new: Node, graph: Graph) -> str:
    changes = [
        f"now {verb} {', '.join(name.removeprefix(f'@{graph.name}/') for name in names)}"
        for verb, was, now in (("reads", old.inputs, new.inputs), ("gives", old.outputs, new.outputs))
        if (names := [name for name in dict.fromkeys(now) if name not in was])
    ]
    return "; ".join(changes)


def _reshaped(plan: Plan) -> Iterator[str]:
    for old, new in zip(plan.before.outputs, plan.after.outputs, strict=True):
        if old.shape is not None and new.shape is not None and old.shape != new.shape:
            yield f"The output {new.name} now has the shape {words.shape(new.shape)}, not {words.shape(old.shape)}."


def data(edit: Edit) -> dict[str, Any]:
    networks = [
        {
            "name": plan.before.name,
            "removed": [node.name for node in plan.removed],
            "inserted": [node.name for node in plan.inserted],
            "before": plan.before.nodes,
            "after": plan.after.nodes,
            "outputs": plan.after.outputs,
            "notes": [*_reshaped(plan), *plan.notes],
        }
        for plan in edit.plans
    ]
    return {
        "source": edit.source,
        "output": edit.output,
        "networks": networks,
        "untouched": edit.untouched,
        "orphans": edit.orphans,
        "notes": edit.notes,
    }
