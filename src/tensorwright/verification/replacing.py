"""Proving where a fault lies: the candidate's value is put in the reference, and what follows must then agree."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from tensorwright.core.elements import Array
from tensorwright.core.graph import Node
from tensorwright.editing.cutting import Piece, tag
from tensorwright.runtimes.judging import is_float
from tensorwright.runtimes.process import Arrays
from tensorwright.verification.frontier import REACH, Frontier
from tensorwright.verification.matching import arrangements
from tensorwright.verification.topology import REARRANGING
from tensorwright.verification.trials import Trial

_MOST_LAYOUTS = 6


class Replacement(NamedTuple):
    name: str  # of a value of the reference
    source: str  # of the candidate's value that stands in its place
    value: Array  # that value, in the reference's layout


def first_replacement(frontier: Frontier) -> Replacement | None:
    """The earliest value of the reference that, replaced by one of the candidate, brings the two together again."""
    reference = frontier.reference
    if frontier.dispute.baseline.side.cutter is None:
        return None
    fed = [name for node in frontier.ours for name in node.inputs if name in frontier.telling]
    results = [name for node in frontier.ours for name in reference.used(node) if name in frontier.values]
    names = list(dict.fromkeys([*(name for name in fed if _is_doubtful(frontier, name)), *results]))
    # A node that the candidate lacks is stood in for by its own input.
    sources = [name for node in frontier.theirs for name in (*node.outputs, *node.inputs)]
    sources = [name for name in sources if name in frontier.pool.values]
    sources += [match.name for name in fed for match in frontier.matches.get(name, ())]
    best: dict[str, tuple[int, Replacement]] = {}
    for score, replacement in _scored(frontier, names, list(dict.fromkeys(sources))):
        if score > (best[replacement.name][0] if replacement.name in best else 0):
            best[replacement.name] = score, replacement
    for name in names:
        if name in frontier.wrong:
            return Replacement(name, frontier.dispute.partners[name], frontier.found[name])
        if name in best:
            return best[name][1]
    return None


def _is_doubtful(frontier: Frontier, name: str) -> bool:
    """Whether a cleared value may be wrong after all: in its layout, or in what its square does not show."""
    node = frontier.reference.producer.get(name)
    if node is None or node in frontier.ours or name in frontier.replaced:
        return False
    return name not in frontier.matches or node.op in REARRANGING


def replaced(frontier: Frontier, replacement: Replacement) -> Arrays:
    """All the reference's values, computed again from the replacement on."""
    values = frontier.values | {replacement.name: replacement.value}
    later = frontier.reference.downstream([replacement.name])
    trial = _trial(frontier, [_exposing(frontier, later, values)] if later else [])
    return values | (trial.run()[0] if trial else {})


def _scored(frontier: Frontier, names: list[str], sources: list[str]) -> Iterator[tuple[int, Replacement]]:
    """Each source in each place that it fits, with how many of the next results then turn up after it."""
    values = frontier.values
    windows = {name: frontier.reference.downstream([name])[:REACH] for name in names if is_float(values[name])}
    names = [name for name, window in windows.items() if window]
    trial = _trial(frontier, [_exposing(frontier, windows[name], values) for name in names])
    if trial is None:
        return
    for source in sources:
        later = {name for node in frontier.candidate.downstream([source]) for name in node.outputs}
        layouts = [_layouts(frontier, name, frontier.pool.values[source]) for name in names]
        for turn in range(max(map(len, layouts))):
            tried = {k: options[turn] for k, options in enumerate(layouts) if turn < len(options)}
            results = trial.run({tag(k) + names[k]: value for k, value in tried.items()})
            for k, value in tried.items():
                score = _score(frontier, names[k], source, results[k], later)
                yield score, Replacement(names[k], source, value)


def _layouts(frontier: Frontier, name: str, source: Array) -> list[Array]:
    own = frontier.values[name]
    layouts = islice(arrangements(source, own.shape), _MOST_LAYOUTS)
    return [layout.astype(own.dtype) for layout in layouts if frontier.gap(name, layout).wrong]


def _score(frontier: Frontier, name: str, source: str, results: Arrays, later: set[str]) -> int:
    """How many results newly turn up. A Relu or a Reshape fits after any layer, so theirs count only for a twin."""
    producer = frontier.reference.producer
    agreeing = [
        result
        for result, value in results.items()
        if result not in frontier.matches and frontier.is_telling(result, value)
        if frontier.pool.find(value, frontier.drift(result), later)
    ]
    twin = frontier.twin(producer[name])
    if twin and source in twin.outputs:
        return sum(producer[result].op not in REARRANGING for result in agreeing)
    return sum(
        result in frontier.wrong or (producer[result].op not in REARRANGING and len(producer[result].inputs) > 1)
        for result in agreeing
    )


def _exposing(frontier: Frontier, nodes: Sequence[Node], values: Arrays) -> Piece:
    results = [name for node in nodes for name in frontier.reference.used(node)]
    return frontier.dispute.baseline.piece(nodes, results, values)


def _trial(frontier: Frontier, pieces: list[Piece]) -> Trial | None:
    side = frontier.dispute.baseline.side
    return Trial(side.runtime, side.cutter, pieces) if pieces and side.cutter else None
