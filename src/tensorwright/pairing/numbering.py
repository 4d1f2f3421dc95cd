"""Keras numbers its layers per process, so a model built again has `dense_4` where it had `dense`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

from tensorwright.core.tensor import Tensor
from tensorwright.pairing.alignment import align
from tensorwright.pairing.pairs import Pairing

_NUMBERED = re.compile(r"(.*?)(?:_(\d{1,9}))?", re.DOTALL)
Family: TypeAlias = dict[int, list[tuple[int, ...]]]  # number -> the shapes of the tensors under that layer


def through_numbering(pairing: Pairing) -> None:
    """Comes before exact names: when numbers drift by less than their range, an equal name is another layer."""
    if pairing.left.keys() == pairing.right.keys():
        return
    before, after = (_families(side.values()) for side in pairing.sides)
    drift = {stem: _drift(family, after[stem]) for stem, family in before.items() if stem in after}
    current = {tuple(_parts(name)): name for name in pairing.right}
    for name in list(pairing.left):
        moved = tuple((stem, drift.get(stem, {}).get(number, number)) for stem, number in _parts(name))
        partner = current.get(moved, name)
        if partner != name and partner in pairing.right:
            pairing.join(name, partner, "numbering")


def _parts(name: str) -> list[tuple[str, int]]:
    """Each layer in a path as (stem, number), and last the variable's own name."""
    *layers, variable = name.split("/")
    found = filter(None, map(_NUMBERED.fullmatch, layers))
    return [*((match[1], int(match[2] or 0)) for match in found), (f"/{variable}", 0)]


def _families(tensors: Iterable[Tensor]) -> dict[str, Family]:
    families: dict[str, Family] = defaultdict(lambda: defaultdict(list))
    for tensor in tensors:
        if tensor.role != "optimizer":
            for stem, number in _parts(tensor.name)[:-1]:
                families[stem][number].append(tensor.shape)
    return families


def _drift(before: Family, after: Family) -> dict[int, int]:
    """Old number -> new: unmoved, moved by one amount, or in order, whichever fits the most shapes."""
    old, new = sorted(before), sorted(after)
    options = [{n: n + shift for n in old} for shift in (0, new[0] - old[0])]
    if len(old) == len(new) and not before.keys() & after.keys():
        options.append(dict(zip(old, new, strict=True)))
    shapes = [str(sorted(before[n])) for n in old], [str(sorted(after[n])) for n in new]
    options.append({old[i]: new[j] for i, j in align(*shapes)})  # a layer put in renumbers those after it

    def fit(option: dict[int, int]) -> tuple[int, int]:
        matches = [sorted(before[a]) == sorted(after[b]) for a, b in option.items() if b in after]
        return sum(matches), len(matches)

    return max(options, key=fit)
