"""`verify`: the verdict, the faults, then each output."""

import shlex
from dataclasses import asdict
from math import isfinite, prod
from typing import Any

from tensorwright.report import words
from tensorwright.report.page import Cell, Page, Style, Styled
from tensorwright.verification.results import Fault, Output, Run, Verdict, Verification

_STYLES: dict[Verdict, Style] = {"match": "good", "precision": "warn", "mismatch": "bad"}
_MOST_OUTPUTS = 12


def data(result: Verification) -> dict[str, Any]:
    return {"verdict": result.verdict, "first_index": result.first_index, **asdict(result)}


def page(result: Verification) -> Page:
    page = Page()
    page.say(_verdict(result), _STYLES[result.verdict])
    page.gap()
    sides = {"reference": result.reference, "candidate": result.candidate}
    page.table((), [(Styled(role, "dim"), _run(run)) for role, run in sides.items() if run], "<<")
    for group in _alike(result.faults):
        page.gap()
        _fault(page, group)
    page.gap()
    _outputs(page, result.outputs)
    if result.notes:
        page.gap()
    for note in result.notes:
        page.say(note, "dim")
    return page


def _verdict(result: Verification) -> str:
    others = " and the ".join(dict.fromkeys(o.against for o in result.outputs if o.verdict == result.verdict))
    if result.verdict == "match":
        return f"Match: the reference agrees with the {others}, up to rounding."
    if result.verdict == "precision":
        return f"No fault found: the reference differs from the {others} only as much as {result.precision} explains."
    located = [fault for fault in result.faults if fault.nodes]
    if not located:
        if lost := [output.name for output in result.outputs if output.found_shape is None]:
            return f"Mismatch: the candidate lacks the output {words.listing(lost)}."
        searched = ", and the fault could not be localised" if "candidate" in others else ""
        return f"Mismatch: the reference differs from the {others}{searched}."
    if len(located) > 1:
        return f"Mismatch: {len(located)} faults, the first at {words.listing(located[0].nodes)}."
    return f"Mismatch: the fault is at {words.listing(located[0].nodes)}."


def _run(run: Run) -> str:
    return f"{run.file.name} on {run.runtime}" + ("" if run.precision == "float32" else f", in {run.precision}")


def _alike(faults: list[Fault]) -> list[list[Fault]]:
    """A runtime that gets an op wrong does so in every block."""
    groups: dict[object, list[Fault]] = {}
    for k, fault in enumerate(faults):
        repeats = fault.nodes and fault.cause not in ("weights", "attribute", "unknown")
        groups.setdefault((*fault.ops, fault.cause, fault.wrong_side) if repeats else k, []).append(fault)
    return list(groups.values())


def _fault(page: Page, group: list[Fault]) -> None:
    fault = group[0]
    nodes = [name if op in name else f"{name} ({op})" for name, op in zip(fault.nodes, fault.ops, strict=True)]
    page.say(", ".join(nodes) or "Not localised", "strong")
    if fault.nodes or fault.cause != "unknown":
        side = f"The {fault.wrong_side} is wrong." if fault.wrong_side else "Which side is wrong is not known."
        page.say(f"Cause: {fault.cause}. {side}", indent=2)
    page.say(fault.detail, indent=2)
    if len(group) > 1:
        page.say(f"Likewise at {words.listing([other.nodes[0] for other in group[1:]])}.", indent=2)
    if fault.repro:
        page.say("This fails on the saved piece alone:", indent=2)
        page.code(f"  {shlex.join(fault.repro)}")


def _outputs(page: Page, outputs: list[Output]) -> None:
    shown = sorted(outputs, key=lambda output: output.verdict != "mismatch")[:_MOST_OUTPUTS]
    both = len({output.against for output in outputs}) > 1
    rows: list[list[Cell]] = [
        [
            f"{output.name} ({output.against})" if both else output.name,
            words.shape(output.shape),
            Styled(output.verdict, _STYLES[output.verdict]),
            *_errors(output),
        ]
        for output in shown
    ]
    if rest := len(outputs) - len(shown):
        rows.append([Styled(f"and {rest:,} more", "dim")])
    page.table(("output", "shape", "verdict", "max error", "of scale"), rows, "<<<>>")
    for output in shown[:3]:
        if output.verdict == "mismatch" and output.found_shape is not None:
            page.gap()
            page.say(_onset(output))


def _errors(output: Output) -> list[str]:
    if not isfinite(output.max_abs) or not isfinite(output.relative):
        return []
    return [f"{output.max_abs:.3g}", f"{output.relative:.1%}" if output.relative >= 1e-3 else f"{output.relative:.1g}"]


def _onset(output: Output) -> str:
    if output.first_position is None:
        return f"In the {output.against}, {output.name} has the shape {words.shape(output.found_shape or ())}."
    text = (
        f"In {output.name}, {output.wrong:,} of {prod(output.shape):,} values are wrong. The error starts at flat "
        f"index {output.first_index}, position [{','.join(map(str, output.first_position))}]."
    )
    if output.equals_axis is not None:
        text += f" That index equals the length of axis {output.equals_axis}, which points to a wrong shape."
    if output.zeros_from is not None:
        text += f" From index {output.zeros_from} on, the {output.against} gives about zero."
    if output.first_wrong != output.first_index:
        text += f" Before that it is off too, first at index {output.first_wrong}."
    return text
