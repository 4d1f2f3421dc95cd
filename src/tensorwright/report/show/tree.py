"""The table of tensors. It says less about each as there are more of them, but never hides ill health."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorwright.inspection.summary import Entry, Summary
from tensorwright.report import words
from tensorwright.report.page import Cell, Page, Styled
from tensorwright.report.show import figures
from tensorwright.report.show.folding import Branch, tree

_UNFOLDED = 32  # tensors that are listed one by one
_SCREEN = 60  # rows past which a layer gets only one
_MOST = 100  # rows past which the middle is left out
_LONGEST = 300  # characters past which a label is cut


class _Row(NamedTuple):
    guide: str
    branch: Branch
    hidden: Sequence[Branch] = ()  # the smaller tensors of its layer


def add_tree(page: Page, summary: Summary) -> None:
    request, entries = summary.request, summary.tensors
    if request.patterns:
        rows = [_Row("", Branch(entry.name, [entry])) for entry in entries]
    elif request.all:
        rows = list(_rows(tree(entries, fold=len(entries) > _UNFOLDED), None, brief=False))
    else:
        if len(entries) > _UNFOLDED:
            entries = [entry for entry in entries if entry.role != "constant" or entry.unhealthy] or entries
        rows = _overview(tree(entries, fold=len(entries) > _UNFOLDED))
    last = ["min", "max", "mean", "std", "histogram"] if request.stats else ["type", "parameters"]
    shown = rows if request.patterns or request.all or len(rows) <= _MOST else _ends(rows)
    lines = [line for row in shown for line in _lines(row, request.stats)]
    page.table(["tensor", "shape", *last], lines, "<<>>>><" if request.stats else "<<<>")
    if legend := list(_legend(rows, len(summary.tensors) - len(entries))):
        page.gap()
        for text in legend:
            page.say(text, "dim")


def _legend(rows: Sequence[_Row], constants: int) -> Iterator[str]:
    if any(row.branch.copies > 1 for row in rows):
        yield "Braces fold what is alike, and the figures cover all of it; a PATTERN unfolds."
    if any(row.hidden for row in rows):
        yield "+N is the rest of a layer's tensors, which --all lists."
    if constants:
        yield f"The table leaves out {words.count(constants, 'constant')}, which --all lists."


def _overview(branches: Sequence[Branch]) -> list[_Row]:
    rows = list(_rows(branches, None, brief=False))
    return rows if len(rows) <= _SCREEN else list(_rows(branches, None, brief=True))


def _rows(branches: Sequence[Branch], margin: str | None, brief: bool) -> Iterator[_Row]:
    for k, branch in enumerate(branches, 1):
        last = k == len(branches)
        guide = "" if margin is None else margin + ("└ " if last else "├ ")
        if brief and _is_plain_layer(branch):
            lead = max(branch.children, key=_prominence)
            others = [child for child in branch.children if child is not lead]
            yield _Row(guide, Branch(branch.label + lead.label, lead.entries, [], branch.copies), others)
        else:
            yield _Row(guide, branch)
            yield from _rows(branch.children, "" if margin is None else margin + ("  " if last else "│ "), brief)


def _is_plain_layer(branch: Branch) -> bool:
    """A few healthy tensors, of which one at most is a matrix."""
    firsts = [child.entries[0] for child in branch.children if child.entries and child.copies == 1]
    if not 1 < len(firsts) == len(branch.children) <= 6 or any(entry.unhealthy for entry in firsts):
        return False
    return sum(entry.size > max(entry.shape, default=1) for entry in firsts) <= 1


def _prominence(branch: Branch) -> tuple[bool, int, bool]:
    entry = branch.entries[0]
    return entry.role == "weight", entry.size, branch.label.lower() in ("weight", "gamma", "scale")


def _ends(rows: list[_Row]) -> list[_Row | int]:
    """The first and last rows, and between them those that lead to ill health. A number counts rows left out."""
    kept: list[_Row | int] = []
    alarms = 0
    for k, row in enumerate(rows):
        end = k < _MOST - 20 or k >= len(rows) - 15
        if end or (alarms < _MOST and any(entry.unhealthy for entry in row.branch.walk())):
            alarms += not end
            kept.append(row)
        elif isinstance(kept[-1], int):
            kept[-1] += 1
        else:
            kept.append(1)
    return kept


def _lines(row: _Row | int, stats: bool) -> Iterator[list[Cell]]:
    if isinstance(row, int):
        yield [Styled(f"… {words.count(row, 'more row')}, which --all lists", "dim")]
        return
    branch = row.branch
    label = branch.label if len(branch.label) <= _LONGEST else f"{branch.label[:40]}…{branch.label[-30:]}"
    name = row.guide + label + (f" +{len(row.hidden)}" if row.hidden else "")
    if not branch.entries:
        name += f" ×{branch.copies:,}" if branch.copies > 1 else ""
        count = 0 if stats else _parameters([branch])
        yield [Styled(name, "strong"), "", "", Styled(f"{count:,}", "dim")] if count else [Styled(name, "strong")]
        return
    entry = branch.entries[0]
    cells: list[Cell] = [Styled(name, "bad") if entry.unhealthy else name, words.shape(entry.shape)]
    if stats:
        yield cells + figures.cells([entry.stats for entry in branch.entries if entry.stats])
        if aside := _aside(entry):
            margin = row.guide.replace("├", "│").replace("└", " ")
            yield [Styled(f"{margin}  ↳ {aside}", "bad" if entry.unhealthy else "dim")]
    else:
        counted = entry.role == "weight" and not entry.tied_to
        what = "tied" if entry.tied_to else entry.role
        yield [*cells, type_of(entry), f"{_parameters([branch, *row.hidden]):,}" if counted else Styled(what, "dim")]


def _parameters(branches: Sequence[Branch]) -> int:
    return sum(e.size for branch in branches for e in branch.walk() if e.role == "weight" and not e.tied_to)


def _aside(entry: Entry) -> str:
    """What the figures of a row do not show."""
    codes = [type_of(entry)] if entry.scale is not None else []
    problems = {"nonfinite": "NaN or infinity, left out of the figures", "unreadable": "no values"}
    if entry.remark and (entry.unhealthy or entry.remark.problem != "zeros"):
        return "; ".join([*codes, problems.get(entry.remark.problem) or entry.remark.text])
    return "; ".join(codes)


def type_of(entry: Entry) -> str:
    if entry.scale is not None:
        return f"{entry.dtype} codes"
    if entry.encoding and entry.encoding.isupper():  # a block type such as Q4_K
        return entry.encoding
    return f"{entry.dtype} {entry.encoding}" if entry.encoding else entry.dtype
