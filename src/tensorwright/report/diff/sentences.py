"""The verdict of `diff`, and what else must be said in words."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from os.path import commonprefix, dirname

from tensorwright.comparison.results import VERDICTS, Diff, TensorDiff
from tensorwright.report.page import Style
from tensorwright.report.words import count, listing

_ROLES = {
    "weight": "Weights",
    "buffer": "Buffers",
    "constant": "Constants",
    "optimizer": "Optimizer state",
    "gradient": "Gradients",
    "work": "Work buffers",
}
_METHODS = {
    "numbering": "through Keras's drifting numbers",
    "prefix": "through a prefix",
    "tied": "as tied, and saved once in one file",
    "content": "by equal content",
    "renamed": "by the renaming that equal content showed",
    "graph": "by their place in the graph",
    "fused": "as fused against split",
    "gguf names": "by GGUF's name map",
    "layer name": "by their layer's name",
    "layer values": "by their layer's values",
    "layer order": "by their layer's shape and order",
}
_MOST_FILES = 12
_MOST_CONFLICTS = 6


def verdict(result: Diff) -> tuple[str, Style]:
    sentence = _adapter(result) if result.adapter else _sameness(result) if result.same else _differences(result)
    held = [row for row in result.tensors if row.also_holds]
    if held:
        what = " or ".join(sorted({str(row.also_holds) for row in held}))
        sentence += f", and {listing([row.name for row in held], 1)} {'holds' if len(held) == 1 else 'hold'} {what}"
    if held or any(row.verdict == "nonfinite" for row in result.tensors):
        return f"{sentence}.", "bad"
    return f"{sentence}.", "strong" if result.finding else "good"


def _sameness(result: Diff) -> str:
    tensors = count(len(result.tensors), "tensor")
    within = " within the tolerance" if result.tolerant else ""
    if result.across_frameworks:
        return f"The models are equivalent{within}: no difference in {tensors}, compared in one layout"
    if not result.tensors:
        return "The graphs are the same, and there are no tensors"
    where = "" if len(result.files) == 2 else f" across {len(result.files)} files"
    cast = sum(row.relation == "cast" for row in result.tensors)
    return f"No difference{within} in {tensors}{where}" + (f", though the type of {cast:,} changed" if cast else "")


def _differences(result: Diff) -> str:
    differing = [row for row in result.tensors if row.verdict != "unchanged"]
    others = [f"the graphs differ in {count(len(result.graph), 'place')}"] if result.graph else []
    others += [f"the layers differ in {count(len(result.conflicts), 'way')}"] if result.conflicts else []
    if not differing:
        return f"The tensors are the same, but {listing(others)}" if result.tensors else listing(others).capitalize()
    if len(result.files) > 2:
        return "; ".join([_series(result), *others])
    kinds = Counter(row.relation or row.verdict for row in differing)
    if kinds["quantized"] and set(kinds) <= {"quantized", "cast"}:
        summary = f"A faithful quantization: the error in {count(len(differing), 'tensor')} is what the types cost"
    else:
        tally = ", ".join(f"{number:,} {kind}" for kind, number in kinds.most_common())
        total = count(len(result.tensors), "tensor")
        summary = f"{len(differing):,} of {total} {'differs' if len(differing) == 1 else 'differ'}: {tally}"
    return "; ".join([summary, *others])


def _series(result: Diff) -> str:
    weights = [row for row in result.tensors if row.role == "weight"]
    rows, noun = (weights, "weight") if weights else (result.tensors, "tensor")
    moving = sum(row.verdict == "changed" for row in rows)
    if moving == len(rows):
        sentence = f"Every {noun} changes at every step ({count(moving, 'tensor')}, {len(result.files)} files)"
    else:
        rest = _tally([row for row in rows if row.verdict != "changed"])
        sentence = f"{moving:,} of {count(len(rows), noun)} {'changes' if moving == 1 else 'change'} at every step"
        sentence += f"; {rest}"
    broken = [row for row in result.tensors if row.verdict == "nonfinite" and row.role != "work"]
    if broken:
        first = min(broken, key=lambda row: (row.at, row.role != "weight"))
        sentence = f"{first.name} is the first to go non-finite, in {_name(result, first.at)}. {sentence}"
    return sentence


def _name(result: Diff, at: int | None) -> str:
    return f"file {at} ({_short_names(result)[(at or 1) - 1]})"


def _tally(rows: Sequence[TensorDiff]) -> str:
    numbers = Counter(row.verdict for row in rows)
    return ", ".join(f"{numbers[verdict]:,} {verdict}" for verdict in VERDICTS if numbers[verdict])


def _adapter(result: Diff) -> str:
    statuses = Counter(check.status for check in result.adapter)
    total, idle = count(len(result.adapter), "update"), statuses.pop("no effect", 0)
    if not statuses:
        sentence = f"The adapter does nothing: its {total} leave the base as it is"
    elif set(statuses) == {"applied"}:
        sentence = f"The adapter was applied: the merged model has its {total}"
        sentence += f", of which {idle:,} change nothing" if idle else ""
    elif set(statuses) == {"not applied"}:
        sentence = f"The adapter was not applied: the merged model has none of its {total}"
    else:
        tally = ", ".join(f"{number:,} {status}" for status, number in statuses.most_common())
        sentence = f"The adapter was not applied as it asks: of its {total}, {tally}"
    others = result.unexplained
    return sentence + (f"; {count(len(others), 'tensor')} that it does not update changed too" if others else "")


def remarks(result: Diff) -> Iterator[str]:
    by_role: dict[str, list[TensorDiff]] = defaultdict(list)
    for row in result.tensors:
        by_role[row.role].append(row)
    if len(by_role) > 1 and not result.same:
        yield " ".join(f"{name}: {_tally(by_role[role])}." for role, name in _ROLES.items() if role in by_role)
    applied = [check for check in result.adapter if check.status == "applied" and check.scale]
    if faint := sum(1 for check in applied if (check.fitted_scale or 0) / (check.scale or 1) < 0.9):
        yield f"Rounding to the merged model's type lost part of {count(faint, 'update')}: see the scale found."
    symptoms = Counter(() if result.adapter else (row.symptom for row in result.tensors))
    if symptoms["exploding"]:
        yield f"The updates of {count(symptoms['exploding'], 'weight')} explode."
    if symptoms["rounding"]:
        yield f"The updates of {count(symptoms['rounding'], 'weight')} seem to be lost to rounding."
    shown = result.conflicts if result.list_all else result.conflicts[:_MOST_CONFLICTS]
    yield from (f"{conflict}." for conflict in shown)
    if len(shown) < len(result.conflicts):
        yield f"Not listed: {len(result.conflicts) - len(shown):,} more. --all lists every one."
    if result.fail_on:
        failures = [row.name for row in result.failures]
        outcome = f"fails for {listing(failures, 2)}" if failures else "passes"
        yield f"The check for {', '.join(result.fail_on)} {outcome}."
        if len(result.files) == 2 and (
            idle := [v for v in result.fail_on if v in ("reverted", "stalled", "duplicate")]
        ):
            yield f"It takes three files to find a tensor {' or '.join(idle)}."


def _short_names(result: Diff) -> list[str]:
    """Without the folder that they share."""
    names = [str(path) for path in result.files]
    folder = dirname(commonprefix(names)).rstrip("/")
    return [name[len(folder) + 1 :] if folder else name for name in names]


def files(result: Diff) -> str:
    names = _short_names(result)
    if len(names) == 2:
        return " against ".join(names)
    named = {1, 2, len(names), *(row.at for row in result.tensors)}
    shown = [f"{k}={name}" for k, name in enumerate(names, 1) if len(names) <= _MOST_FILES or k in named]
    return f"Files: {', '.join(shown)}" + (f", of {len(names)}" if len(shown) < len(names) else "")


def pairings(result: Diff) -> Iterator[str]:
    by_method = defaultdict(list)
    for row in result.tensors:
        if row.paired_by:
            by_method[row.paired_by].append(row)
    for method, rows in by_method.items():
        example = "" if len(rows) == 1 else "as in "
        yield f"{count(len(rows), 'tensor')} paired {_METHODS[method]}: {example}{partners(rows[0])}."


def partners(row: TensorDiff) -> str:
    names = list(dict.fromkeys(filter(None, row.names)))
    return f"{names[0]} = {names[-1]}"
