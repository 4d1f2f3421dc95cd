"""Reading every byte once: a block from each file in turn, compared with the block before it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from tensorwright.comparison.figures import EXACT, SAME, Block, Change, Contents, Tolerance, changes, contents
from tensorwright.comparison.segments import Segments, Shared, Whole
from tensorwright.core import blocks, views
from tensorwright.core.elements import Array
from tensorwright.core.tensor import Tensor
from tensorwright.core.values import Encoded, Stored

Run: TypeAlias = Sequence[Tensor]  # one tensor through neighbouring files, in one shape
_SLOTS = ("even", "odd")
_BATCH = blocks.BLOCK // 2  # elements of small tensors that are measured together


class Measures(NamedTuple):
    contents: Sequence[Contents]  # for each file
    changes: Sequence[Change]  # for each step


class _Task(NamedTuple):
    runs: Sequence[int]
    work: Callable[[], list[Measures]]  # one for each of those runs
    cost: int


def measure(runs: Sequence[Run], tolerance: Tolerance = EXACT) -> list[Measures]:
    tasks, twins = _plan(runs, tolerance)
    found: dict[int, Measures] = {}
    pieces = defaultdict(list)  # of the runs that threads shared
    for task, outcome in zip(tasks, blocks.run(lambda task: task.work(), tasks, lambda task: task.cost), strict=True):
        for index, measures in zip(task.runs, outcome, strict=True):
            if found.setdefault(index, measures) is not measures:
                pieces[index].append(measures)
    blocks.verify(tensor for run in runs for tensor in run)
    for index, later in pieces.items():
        found[index] = _total([found[index], *later], runs[index])
    return [found.get(twins.get(index, index)) or _of_nothing(len(run)) for index, run in enumerate(runs)]


def _of_nothing(files: int) -> Measures:
    return Measures([Contents()] * files, [SAME] * (files - 1))


def equal(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors of one shape hold the same values. A first block that differs spares reading the rest."""
    if a.size > blocks.BLOCK:
        (first,) = blocks.run(lambda run: _measure_span(run, 0, blocks.BLOCK, EXACT), [(a, b)])
        if first[0].changes[0].changed:
            return False
    return not measure([(a, b)])[0].changes[0].changed


def _plan(runs: Sequence[Run], tolerance: Tolerance) -> tuple[list[_Task], dict[int, int]]:
    """The tasks, and for a run that is tied to an earlier one in every file, that one."""
    tasks, twins = [], {}
    small: dict[Hashable, list[int]] = {}
    seen: dict[Hashable, int] = {}
    for index, run in enumerate(runs):
        size = run[0].size
        if 0 < size <= _BATCH:
            small.setdefault(tuple([tensor.element.name for tensor in run]), []).append(index)
        elif (first := seen.setdefault(tuple((t.values.place, t.shape, t.element) for t in run), index)) != index:
            twins[index] = first
        elif size:
            run = _in_storage_order(run)
            checksums = len(run) != 2  # they find reverts and renames, and would add a seventh to a pair's time
            for start, stop in blocks.spans(*run):
                work = partial(_measure_span, run, start, stop, tolerance, checksums)
                tasks.append(_Task([index], work, stop - start))
    for indices in small.values():
        for batch, size in _batches(indices, runs):
            tasks.append(_Task(batch, partial(_measure_batch, [runs[k] for k in batch], tolerance), size))
    return tasks, twins


def _batches(indices: list[int], runs: Sequence[Run]) -> Iterator[tuple[list[int], int]]:
    batch: list[int] = []
    filled = 0
    for index in indices:
        size = runs[index][0].size
        if filled + size > _BATCH:
            yield batch, filled
            batch, filled = [], 0
        batch.append(index)
        filled += size
    yield batch, filled


def _in_storage_order(run: Run) -> Run:
    """No figure depends on the order of the elements, so views with a common layout are read as they lie."""
    strides = views.strides_of(run[0])
    if strides is None or any(views.strides_of(tensor) != strides for tensor in run):
        return run
    axes = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    return [views.transpose(tensor, axes) for tensor in run]


def _measure_span(run: Run, start: int, stop: int, tolerance: Tolerance, checksums: bool = False) -> list[Measures]:
    if len(run) > 2 and not all(map(_holds_no_buffer, run)):
        steps = [_measure_span(pair, start, stop, tolerance, checksums)[0] for pair in pairwise(run)]
        return [Measures([steps[0].contents[0], *(s.contents[1] for s in steps)], [s.changes[0] for s in steps])]
    streams = [blocks.blocks(tensor, start, stop, _SLOTS[k % 2]) for k, tensor in enumerate(run)]
    whole, parts = Whole(checksums), []
    for _ in range(start, stop, blocks.BLOCK):
        parts += _follow((next(stream) for stream in streams), run, whole, tolerance)
    return [_total(parts, run)]


def _holds_no_buffer(tensor: Tensor) -> bool:
    """Whether a reader can be open in every file of a long series at once."""
    return isinstance(tensor.values, Encoded) or (isinstance(tensor.values, Stored) and tensor.values.strides is None)


def _measure_batch(batch: Sequence[Run], tolerance: Tolerance) -> list[Measures]:
    files = (blocks.read_together(tensors, _SLOTS[k % 2]) for k, tensors in enumerate(zip(*batch, strict=True)))
    return _follow(files, batch[0], Shared([run[0].size for run in batch]), tolerance)


def _follow(files: Iterator[Array], run: Run, segments: Segments, tolerance: Tolerance) -> list[Measures]:
    """One block through all the files. Only two are held at a time."""
    held: list[list[Contents]] = []
    steps: list[list[Change]] = []
    before = None
    for k, raw in enumerate(files):
        block = Block(raw, run[k].element, _SLOTS[k % 2] + " wide")
        if before:
            steps.append(changes(before, block, segments, tolerance))
        same = before and before.element is block.element and all(change is SAME for change in steps[-1])
        held.append(held[-1] if same else contents(block, segments))
        before = block
    per_tensor = zip(*steps, strict=True) if steps else [()] * len(held[0])
    return list(map(Measures, zip(*held, strict=True), per_tensor))


def _total(parts: list[Measures], run: Run) -> Measures:
    if len(parts) == 1:
        return parts[0]
    files = zip(*(part.contents for part in parts), strict=True)
    return Measures(
        [Contents.total(pieces, tensor.element) for pieces, tensor in zip(files, run, strict=True)],
        [Change.total(pieces) for pieces in zip(*(part.changes for part in parts), strict=True)],
    )
