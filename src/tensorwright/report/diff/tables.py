"""The tables of `diff`. Rows that differ only in the numbers in their names, and say the same, fold into one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from math import hypot, inf, isfinite, prod
from textwrap import wrap
from typing import TypeVar

from tensorwright.comparison.results import AdapterCheck, Diff, TensorDiff
from tensorwright.report.diff.sentences import partners
from tensorwright.report.page import Cell, Page, Style, Styled
from tensorwright.report.words import count, ranges, sparkline

_SCREEN = 32  # rows that are listed one by one
_MOST_OF_A_KIND = 16  # folded rows with one verdict
_MOST_BARS = 16
_INCOMPARABLE = -1.0  # the height of a step across which a tensor is missing or reshaped
_SHORT_DETAIL = 16  # characters that fit beside the figures
_NUMBER = re.compile(r"(?<![0-9A-Za-z])(0|[1-9]\d{0,8})(?!\d)")
_FIGURE = re.compile(r"\d[\d.,e+-]*")
_STYLES: dict[str, Style] = {"nonfinite": "bad", "changed": "plain", "applied": "good"}
Row = TypeVar("Row", TensorDiff, AdapterCheck)


def _fold(rows: Iterable[Row], says: Callable[[Row], Hashable]) -> list[list[Row]]:
    groups: dict[Hashable, list[Row]] = defaultdict(list)
    for row in rows:
        groups[_NUMBER.sub("\0", row.name), says(row)].append(row)
    return list(groups.values())


def _label(names: Sequence[str]) -> str:
    """As in `h.{0-11}.attn.weight ×12`."""
    if len(names) == 1:
        return names[0]
    columns = zip(*map(_NUMBER.split, names), strict=False)
    parts = (part[0] if len(set(part)) == 1 else f"{{{ranges(set(map(int, part)))}}}" for part in columns)
    return f"{''.join(parts)} ×{len(names)}"


def tensors(page: Page, result: Diff) -> None:
    series = len(result.files) > 2
    rows = result.tensors if result.list_all else _worth_listing(result)
    folding = len(rows) > _SCREEN and not result.list_all
    groups = _fold(rows, _says) if folding else [[row] for row in rows]
    groups, omitted = _fit(groups) if folding else (groups, Counter())
    if not groups:
        return
    header = ("tensor", "verdict", "trend", "last step") if series else ("tensor", "verdict", "elements", "L2", "max")
    lines: list[Sequence[Cell]] = []
    for group in groups:
        worst = max(group, key=_size_of_change)
        name = _label([row.name for row in group]) + ("" if worst.role == "weight" else f" [{worst.role}]")
        cells = [name, _verdict(worst, series), *(_trend(group) if series else _figures(group, worst))]
        detail = Styled(worst.detail or "", "warn" if worst.symptom else "dim")
        if len(detail.text) <= _SHORT_DETAIL:
            lines.append([*cells, detail])
        else:
            lines += [cells, *([Styled(f"  {part}", detail.style)] for part in wrap(detail.text, 76))]
        if worst.paired_by and (result.list_all or worst.paired_by in ("tied", "content", "renamed", "layer order")):
            lines.append([Styled(f"  paired ({worst.paired_by}): {partners(worst)}", "dim")])
    page.gap()
    page.table(header, lines, "<<<><" if series else "<<>>><")
    if omitted:
        tally = ", ".join(f"{number:,} {verdict}" for verdict, number in omitted.items())
        page.say(f"Not listed: {tally}. --all lists every tensor.", "dim")


def _worth_listing(result: Diff) -> list[TensorDiff]:
    """Other roles are counted in the opening lines, and listed only when something is wrong with them."""
    if result.adapter:
        return result.unexplained
    if len(result.files) == 2 or result.same:
        rows = [row for row in result.tensors if row.verdict != "unchanged" or row.nans]
        main = [row for row in rows if row.role in ("weight", "buffer", "constant") or row.verdict == "nonfinite"]
        return main or rows
    weights = [row for row in result.tensors if row.role == "weight"] or result.tensors
    if len(weights) > _SCREEN and result.layers:
        weights = [row for row in weights if row.verdict != "changed" or row.detail or row.nans]
    odd = ("nonfinite", "added", "removed", "reshaped")
    listed = set(map(id, weights))
    return weights + [row for row in result.tensors if row.verdict in odd and id(row) not in listed]


def _says(row: TensorDiff) -> Hashable:
    # A scale or an order is the finding itself; other figures in the words vary from tensor to tensor.
    exact = row.relation not in (None, "quantized") or row.verdict in ("reshaped", "reverted", "added", "removed")
    words = row.detail if exact or not row.detail else (_FIGURE.sub("", row.detail), row.dtypes[-1])
    return row.verdict, row.at, row.role, row.paired_by, words


def _fit(groups: list[list[TensorDiff]]) -> tuple[list[list[TensorDiff]], Counter[str]]:
    """Of each kind of finding, the largest, in their own order; and a count of the tensors left out."""
    taken: Counter[Hashable] = Counter()
    omitted: Counter[str] = Counter()
    kept = set()
    for k in sorted(range(len(groups)), key=lambda k: -max(map(_size_of_change, groups[k]))):
        row = groups[k][0]
        kind = row.verdict, row.at, row.relation, row.symptom, row.detail is None
        taken[kind] += 1
        if taken[kind] <= _MOST_OF_A_KIND or len(groups) <= _SCREEN:
            kept.add(k)
        else:
            omitted[row.verdict] += len(groups[k])
    return [group for k, group in enumerate(groups) if k in kept], omitted


def _size_of_change(row: TensorDiff) -> float:
    relative = row.steps[-1].relative or 0
    return relative if isfinite(relative) else inf


def _verdict(row: TensorDiff, series: bool) -> Styled:
    words = row.verdict + (
        "" if row.at is None or not series else f" {'after' if row.verdict == 'stalled' else 'at'} {row.at}"
    )
    return Styled(words, _STYLES.get(row.verdict, "warn"))


def _figures(group: list[TensorDiff], worst: TensorDiff) -> list[Cell]:
    steps = [row.steps[0] for row in group]
    if steps[0].changed is None or worst.verdict == "unchanged":
        return ["", "", ""]
    changed, size = sum(step.changed or 0 for step in steps), sum(prod(row.shapes[0] or ()) for row in group)
    share = "all" if changed == size else f"{changed:,}" if 100 * changed < size else f"{100 * changed // size}%"
    return [share, _percent(worst.steps[0].relative), _figure(max(step.max_abs or 0 for step in steps))]


def _trend(group: list[TensorDiff]) -> list[Cell]:
    heights = [
        _INCOMPARABLE if steps[0].l2 is None else hypot(*(step.l2 or 0 for step in steps))
        for steps in zip(*(row.steps for row in group), strict=True)
    ]
    return [_bars(heights), _percent(max(group, key=_size_of_change).steps[-1].relative)]


def _bars(heights: Sequence[float]) -> str:
    """A long series is shown by the highest of each few steps."""
    each = -(-len(heights) // _MOST_BARS)
    heights = [height if isfinite(height) else inf for height in heights]
    peaks = [max(heights[k : k + each]) for k in range(0, len(heights), each)]
    bars = sparkline([max(peak, 0) for peak in peaks])
    return "".join("?" if peak == _INCOMPARABLE else bar for peak, bar in zip(peaks, bars, strict=True))


def _percent(share: float | None) -> str:
    if share is None or not isfinite(share):
        return "-"
    return f"{100 * share:.2g}%" if share < 0.995 else f"{100 * share:.3g}%" if share < 9.995 else f"{share:.3g}×"


def _figure(value: float) -> str:
    return f"{value:.3g}" if isfinite(value) else "-"


def layers(page: Page, result: Diff) -> None:
    """The trend of each layer, where there are too many tensors to give each its own."""
    if result.same or result.list_all or sum(row.role == "weight" for row in result.tensors) <= _SCREEN:
        return
    each = -(-len(result.layers) // (2 * _SCREEN)) or 1
    lines: list[Sequence[Cell]] = []
    for k in range(0, len(result.layers), each):
        group = result.layers[k : k + each]
        heights = [max(step) for step in zip(*(trend.relative for trend in group), strict=True)]
        name = group[0].name if len(group) == 1 else f"{group[0].name} to {group[-1].name}"
        lines.append([name, _bars(heights), _percent(heights[-1])])
    if lines:
        page.gap()
        page.table(("layer", "trend", "last step"), lines, "<<>")


def adapter(page: Page, result: Diff) -> None:
    def cells(check: AdapterCheck) -> tuple[Cell, ...]:
        scales = ("-" if scale is None else f"{scale:.3g}" for scale in (check.scale, check.fitted_scale))
        return Styled(check.status, _STYLES.get(check.status, "warn")), *scales

    if result.adapter:
        groups = _fold(result.adapter, lambda check: check.name if result.list_all else (check.status, check.scale))
        lines = [[_label([check.name for check in group]), *cells(group[0])] for group in groups]
        page.gap()
        page.table(("update of", "status", "scale asked", "found"), lines, "<<>>")


def graph(page: Page, result: Diff) -> None:
    shown = result.graph if result.list_all else result.graph[:_SCREEN]
    lines: list[Sequence[Cell]] = []
    for change in shown:
        when = f" at {change.at}" if len(result.files) > 2 else ""
        lines.append([change.node, change.op, Styled(change.change + when, "warn")])
        if change.detail:
            lines.append([Styled(f"  {change.detail}", "dim")])
    if lines:
        page.gap()
        page.table(("node", "op", "change"), lines, "<<<")
    if len(shown) < len(result.graph):
        page.say(f"Not listed: {count(len(result.graph) - len(shown), 'change')}. --all lists every one.", "dim")
