"""Which unit of one model is which of another: by name, then by values, then by order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from tensorwright.core.elements import Array
from tensorwright.pairing.pairs import Method
from tensorwright.pairing.units import Unit


class Match(NamedTuple):
    left: Unit
    right: Unit
    method: Method


def match_units(left: list[Unit], right: list[Unit]) -> list[Match]:
    matches: list[Match] = []

    def groups(key: Callable[[Unit], Hashable]) -> list[tuple[list[Unit], list[Unit]]]:
        taken = {unit for match in matches for unit in (match.left, match.right)}
        found: dict[Hashable, tuple[list[Unit], list[Unit]]] = defaultdict(lambda: ([], []))
        for side, units in enumerate((left, right)):
            for unit in units:
                if unit not in taken:
                    found[key(unit)][side].append(unit)
        return [group for group in found.values() if all(group)]

    def in_order(key: Callable[[Unit], Hashable], method: Method) -> None:
        matches.extend(Match(a, b, method) for ours, theirs in groups(key) for a, b in zip(ours, theirs, strict=False))

    # Numbers that start elsewhere or drift make an equal name another layer, so a family must agree as a whole.
    for ours, theirs in groups(lambda unit: (unit.place.family, unit.form)):
        if sorted(unit.place.numbers for unit in ours) == sorted(unit.place.numbers for unit in theirs):
            both = (sorted(units, key=lambda unit: unit.place.numbers) for units in (ours, theirs))
            matches.extend(Match(a, b, "layer name") for a, b in zip(*both, strict=True))
    for ours, theirs in groups(lambda unit: unit.form):
        matches.extend(_by_values(ours, theirs))
    in_order(lambda unit: (unit.key, unit.form), "layer name")
    in_order(lambda unit: (unit.form, unit.place.part), "layer order")
    in_order(lambda unit: unit.form, "layer order")
    # What is left differs in shape: a port that forgot to transpose, a layer of another size.
    in_order(lambda unit: (unit.key, unit.form[2]), "layer name")
    in_order(lambda unit: (tuple(sorted(unit.main.shape)), unit.form[2]), "layer order")
    return matches


def _by_values(ours: list[Unit], theirs: list[Unit]) -> Iterator[Match]:
    """Each unit's nearest, if it is near. Among equals, such as untrained norms, the first still free."""
    is_matrix = ours[0].main.ndim > 1 and len(ours[0].sample) >= 8
    candidates = np.stack([_direction(unit.sample) if is_matrix else unit.sample for unit in theirs])
    free = np.ones(len(theirs), bool)
    for unit in ours:
        if is_matrix:  # by direction, which survives quantizing and a folded batch norm
            distances, limit = 1 - np.abs(candidates @ _direction(unit.sample)), 0.005
        else:
            distances, limit = np.abs(candidates - unit.sample).max(axis=1), 1e-4 * np.abs(unit.sample).max()
        nearest = int(np.argmin(np.where(free, distances, np.inf)))
        if free[nearest] and distances[nearest] <= limit:
            free[nearest] = False
            yield Match(unit, theirs[nearest], "layer values")


def _direction(sample: Array) -> Array:
    return sample / (np.linalg.norm(sample) or 1)
