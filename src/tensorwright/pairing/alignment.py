"""Lining up two sequences with the fewest insertions and deletions.

difflib takes the longest common run first, which pairs a network's third block with its second.
"""

from collections.abc import Sequence

MOST_EDITS = 1000  # time grows with the square of the edits; past this, two graphs are not versions of one


def align(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The indices of the items kept, by Myers's method; none if that would take too many edits."""
    # For each number of edits and each diagonal i - j: where its run of equal items starts and ends in `old`.
    rounds: list[dict[int, tuple[int, int]]] = []
    reached = {1: (0, 0)}
    for edits in range(min(MOST_EDITS, len(old) + len(new)) + 1):
        previous, reached = reached, {}
        rounds.append(reached)
        for diagonal in range(-edits, edits + 1, 2):
            origin = _origin(previous, diagonal)
            start = end = previous[origin][1] + (origin < diagonal)
            while end < len(old) and end - diagonal < len(new) and old[end] == new[end - diagonal]:
                end += 1
            reached[diagonal] = start, end
            if end >= len(old) and end - diagonal >= len(new):
                return _kept(rounds, diagonal)
    return []


def _origin(previous: dict[int, tuple[int, int]], diagonal: int) -> int:
    below, above = previous.get(diagonal - 1), previous.get(diagonal + 1)
    return diagonal + 1 if below is None or (above is not None and below[1] < above[1]) else diagonal - 1


def _kept(rounds: list[dict[int, tuple[int, int]]], diagonal: int) -> list[tuple[int, int]]:
    kept = []
    while rounds:
        start, end = rounds.pop()[diagonal]
        kept += [(i, i - diagonal) for i in reversed(range(start, end))]
        if rounds:
            diagonal = _origin(rounds[-1], diagonal)
    return kept[::-1]
