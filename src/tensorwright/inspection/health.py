"""Which unusual values are ill health, and which are ordinary for a tensor of that kind."""

import re
from collections.abc import Sequence

from tensorwright.core.errors import FormatError
from tensorwright.core.model import Model
from tensorwright.core.values import Absent
from tensorwright.inspection.statistics import measure
from tensorwright.inspection.summary import Entry, Remark
from tensorwright.inspection.tally import Stats

_STARTS_AT_ZERO = re.compile(r"bias|beta|zero|offset|mask|(^|[./_])(b|[hc]_?0)\d*($|[./_:])", re.IGNORECASE)
_MULTIPLIES = re.compile(r"(weights?|kernel|gamma|scales?|(^|[./_])w)$", re.IGNORECASE)
_STATISTIC = re.compile(r"(running|moving)_|(^|[./])(mean|var)(iance)?$")
_MASK_OR_BOUND = re.compile(r"mask|(min|max)_vals?$", re.IGNORECASE)


def examine(model: Model, entries: Sequence[Entry]) -> None:
    """Give each entry its figures and its remark. A tensor with several names is read once."""
    absent = {e.name: values.reason for e in entries if isinstance(values := model[e.name].values, Absent)}
    if len(absent) == len(entries):
        raise FormatError(absent[entries[0].name])
    numeric = [entry for entry in entries if entry.size and entry.dtype != "string" and entry.name not in absent]
    found = measure([model[name] for name in dict.fromkeys(entry.tied_to or entry.name for entry in numeric)])
    for entry in numeric:
        entry.stats = found[entry.tied_to or entry.name]
    in_layers = {name for layer in model.layers for name in layer.sources}
    for entry in entries:
        if entry.name in absent:
            entry.remark = Remark("unreadable", absent[entry.name], entry.role == "weight")
        else:
            entry.remark = _remark(entry, entry.name in in_layers)


def _remark(entry: Entry, in_layer: bool) -> Remark | None:
    stats = entry.stats
    if not entry.size:
        # Layers that keep no extra state save an empty tensor for it.
        if entry.role == "weight" and not entry.name.endswith("_extra_state"):
            return Remark("empty", "empty; were its shards gathered before it was saved?", True)
        return Remark("empty", "empty", False)
    if stats and stats.first_nonfinite is not None:
        kinds = {"NaN": stats.nan, "+inf": stats.posinf, "-inf": stats.neginf}
        found = " and ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
        where = f" in {entry.size:,} values, the first at {list(stats.first_nonfinite)}" if entry.shape else ""
        return Remark("nonfinite", found + where, not _may_be_nonfinite(entry, stats))
    if stats and stats.min == 0 == stats.max:
        effect = ", so the adapter does nothing" if re.search(r"lora[._](b|up)\b", entry.name.lower()) else ""
        silences = bool(effect) or _multiplies(entry, in_layer)
        return Remark("zeros", "all zeros" + effect, entry.role == "weight" and silences)
    return None


def _may_be_nonfinite(entry: Entry, stats: Stats) -> bool:
    if entry.role == "work":  # scratch memory need never have been written
        return True
    if stats.nan:
        return entry.role == "constant" and entry.size == 1
    if entry.role == "constant" or _MASK_OR_BOUND.search(entry.name):
        return True
    if entry.role == "buffer":
        return not _STATISTIC.search(entry.name) and (entry.size == 1 or not stats.posinf)
    # Many formats store an attention mask as they do a weight: a matrix of 0 and -inf alone.
    is_mask = not stats.posinf and stats.min == 0 == stats.max and len(entry.shape) > 1
    return is_mask and entry.role == "weight" and not _MULTIPLIES.search(entry.name)


def _multiplies(entry: Entry, in_layer: bool) -> bool:
    """Whether a weight scales its input, so that zeros silence it. What is added often starts at zero."""
    if _MULTIPLIES.search(entry.name):
        return True
    if not in_layer and "const" in entry.name.lower():  # a graph's initial state or padding
        return False
    is_matrix = sum(length > 2 for length in entry.shape) > 1  # a recurrent bias may have two rows
    is_number = "float" in entry.dtype or entry.scale is not None
    return is_matrix and is_number and not _STARTS_AT_ZERO.search("/".join(re.split(r"[./]", entry.name)[-2:]))
