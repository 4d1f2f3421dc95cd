"""The one path that touches values: small reused buffers, positional reads, a thread per core."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from tensorwright.core import progress
from tensorwright.core.elements import Array
from tensorwright.core.tensor import Tensor
from tensorwright.core.values import Stored

# Elements. A few blocks fit the last-level cache; with smaller ones, threads queue for the interpreter lock.
BLOCK = 1 << 19
SPAN = 1 << 23  # elements that one thread takes at a time
MAX_THREADS = 4  # memory bandwidth and the interpreter lock leave nothing for more

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.buffers: dict[str, Array] = {}


_scratch = _Scratch()


def scratch(slot: str, dtype: DTypeLike, count: int = BLOCK) -> Array:
    """This thread's reusable buffer of that name, valid until the slot is next asked for."""
    dtype = np.dtype(dtype)
    if dtype.hasobject:
        return np.empty(count, dtype)
    size = count * dtype.itemsize
    buffer = _scratch.buffers.get(slot)
    if buffer is None or len(buffer) < size:
        raw = np.empty(size + 64, np.uint8)
        # Vector stores that straddle cache lines cost double.
        buffer = _scratch.buffers[slot] = raw[-raw.ctypes.data % 64 :][:size]
    return buffer[:size].view(dtype)


def blocks(tensor: Tensor, start: int = 0, stop: int | None = None, slot: str = "block") -> Iterator[Array]:
    """A range of a tensor's elements, in C order and in their carrier type. Each block overwrites the last.

    Call `verify` once the job has read all it wants: checksums are gathered on the way and judged there.
    """
    stop = tensor.size if stop is None else stop
    if start >= stop:
        return
    fill = tensor.reader()
    buffer = scratch(slot, tensor.element.carrier, min(BLOCK, stop - start))
    for position in range(start, stop, BLOCK):
        block = buffer if stop - position >= BLOCK else buffer[: stop - position]
        fill(position, block)
        yield block


def read_together(tensors: Sequence[Tensor], slot: str = "block") -> Array:
    """Small tensors of one element type, end to end in one block. Neighbours in a file take one read."""
    sizes = [tensor.size for tensor in tensors]
    block = scratch(slot, tensors[0].element.carrier, sum(sizes))
    reads: list[tuple[Tensor, int]] = []
    position, next_byte = 0, None
    for tensor, size in zip(tensors, sizes, strict=True):
        values = tensor.values
        if type(values) is Stored and values.strides is None and not values.big_endian:
            joins = next_byte == (values.source, values.offset)
            next_byte = values.source, values.offset + size * block.itemsize
        else:
            joins, next_byte = False, None
        if not joins:
            reads.append((tensor, position))
        position += size
    for (tensor, start), (_, stop) in pairwise([*reads, (tensors[0], position)]):
        if start < stop:
            tensor.reader()(0, block[start:stop])
    return block


def spans(*tensors: Tensor) -> list[tuple[int, int]]:
    """Ranges in which threads can share the reading of tensors of one size."""
    size = tensors[0].size
    if size <= SPAN or not all(tensor.values.splittable for tensor in tensors):
        return [(0, size)]
    for tensor in tensors:
        tensor.reader()  # refuses a size past the limits before a range is listed for each part of it
    return [(start, min(start + SPAN, size)) for start in range(0, size, SPAN)]


def verify(tensors: Iterable[Tensor]) -> None:
    # Many tensors share one source, which need be asked only once.
    for checked in dict.fromkeys(t.values.source if type(t.values) is Stored else t.values for t in tensors):
        checked.verify()


def read_whole(tensor: Tensor) -> Array:
    if not tensor.size:
        return np.empty(tensor.shape, tensor.element.carrier)
    ranges, first = spans(tensor), tensor.reader()
    flat = np.empty(tensor.size, tensor.element.carrier)

    def read(span: tuple[int, int]) -> None:
        fill = tensor.reader() if span[0] else first
        for start in range(*span, BLOCK):
            fill(start, flat[start : min(start + BLOCK, span[1])])

    run(read, ranges)
    tensor.values.verify()
    return flat.reshape(tensor.shape)


def run(
    work: Callable[[Task], Outcome], tasks: Sequence[Task], cost: Callable[[Task], int] | None = None
) -> list[Outcome]:
    """Do every task, on a thread per core, and return the outcomes in order. With `cost`, report progress."""
    report = progress.listener.get() if cost else None
    costs = [cost(task) for task in tasks] if cost and report else []
    total, done = sum(costs), 0
    queue = iter(range(len(tasks)))
    outcomes: dict[int, Outcome] = {}
    errors: list[BaseException] = []

    def worker() -> None:
        nonlocal done
        try:
            with np.errstate(all="ignore"):  # NaN and overflow in a file are findings, not warnings
                for k in queue:
                    if errors:
                        return
                    outcomes[k] = work(tasks[k])
                    if report:
                        done += costs[k]
                        report(done, total)
        except BaseException as error:
            errors.append(error)

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    helpers = [threading.Thread(target=worker) for _ in range(min(cores, MAX_THREADS, len(tasks)) - 1)]
    for thread in helpers:
        thread.start()
    worker()
    for thread in helpers:
        thread.join()
    if errors:
        raise errors[0]
    return [outcomes[k] for k in range(len(tasks))]
