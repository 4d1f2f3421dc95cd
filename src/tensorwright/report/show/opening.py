"""The first sentences: the verdict, what the file is, and what is wrong with it."""

from collections.abc import Sequence

from tensorwright.core.tensor import Role
from tensorwright.inspection.summary import Entry, Remark, Summary, Total
from tensorwright.report import words
from tensorwright.report.page import Page, Style

_MOST_REMARKS = 10
_NOUNS: dict[Role, str] = {
    "buffer": "buffer",
    "constant": "constant",
    "optimizer": "optimizer tensor",
    "gradient": "gradient",
    "work": "work buffer",
}


def add_opening(page: Page, summary: Summary) -> None:
    if summary.request.stats:
        _add_health(page, summary)
    page.say(_headline(summary), "plain" if summary.request.stats else "strong")
    if others := {role: summary.totals[role] for role in _NOUNS if role in summary.totals}:
        parts = [
            f"{words.count(total.tensors, _NOUNS[role])} ({words.size(total.nbytes)})" for role, total in others.items()
        ]
        listed = {entry.role for entry in summary.tensors}
        hint = "" if summary.request.patterns or listed.issuperset(others) else " --all lists them too."
        page.say(f"Counted apart: {words.listing(parts, len(parts))}.{hint}")
    for note in summary.notes:
        page.say(f"Note: {words.sentence(note)}", "warn")


def _headline(summary: Summary) -> str:
    weights = summary.totals.get("weight", Total())
    origin = f"{summary.format}, written by {summary.producer}" if summary.producer else summary.format
    amount = f"{words.count(weights.elements, 'parameter')} ({words.size(weights.nbytes)})"
    holds = f"{amount} in {words.count(weights.tensors, 'tensor')}" if weights.tensors else "no parameters"
    return f"{summary.path.name or summary.path} ({origin}) holds {holds}."


def _add_health(page: Page, summary: Summary) -> None:
    ill, checked = summary.unhealthy, words.count(len(summary.tensors), "tensor")
    if ill:
        page.say(f"{len(ill):,} of {checked} {'is' if len(ill) == 1 else 'are'} unhealthy.", "bad")
    else:
        page.say(f"No ill health in {checked}.", "good")
    most = None if summary.request.all else _MOST_REMARKS
    _add_remarks(page, ill, "bad", "", most)
    ordinary = [entry for entry in summary.tensors if not entry.unhealthy]
    _add_remarks(page, ordinary, "dim", "Ordinary: ", most and most // 2)
    page.gap()


def _add_remarks(page: Page, entries: Sequence[Entry], style: Style, lead: str, most: int | None) -> None:
    names: dict[Remark, list[str]] = {}
    for entry in entries:
        if entry.remark:
            names.setdefault(entry.remark, []).append(entry.name)
    groups = list(names.items())
    for remark, group in groups[:most]:
        page.say(f"{lead}{words.listing(group, (most and 2) or len(group))}: {remark.text}", style, 2)
    if most and (rest := sum(len(group) for _, group in groups[most:])):
        page.say(f"… and {rest:,} more, which --all lists.", style, 2)
