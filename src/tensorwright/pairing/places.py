"""Equal values find a layer wherever a conversion put it, so the names must say whether that is the right place."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from tensorwright.pairing.fused import PROJECTIONS

_PARTS = re.compile("|".join(f"(?P<{k}>{v})" for k, v in (PROJECTIONS | {"output": "(?:out|o)(?:_proj)?"}).items()))


class Place(NamedTuple):
    label: str
    family: tuple[str, ...]  # the words of its name, whatever the framework's punctuation
    numbers: tuple[int, ...]
    part: str | None  # what it does in an attention or a bidirectional layer


def place(layer: str, piece: str = "", part: str | None = None) -> Place:
    label = f"{layer} {piece}".strip()
    projection = _PARTS.fullmatch(re.split("[./ ]", label)[-1].lower())
    return Place(
        label or "the layer",
        tuple(re.findall("[a-z]+", label.lower())),
        tuple(map(int, re.findall("[0-9]{1,18}", label))),
        part or (projection.lastgroup if projection else None),
    )


def misplaced(pairs: Iterable[tuple[Place, Place, Hashable]]) -> Iterator[str]:
    """Each pair holds equal values. Its last item is equal for those that could have been mistaken for each other."""
    families = defaultdict(list)
    for a, b, form in pairs:
        if a.part and b.part and a.part != b.part:
            yield f"The {a.part} weights of {a.label} are the {b.part} weights of {b.label} in the second file"
        else:
            families[a.family, b.family, form].append((a, b))
    for family in families.values():
        for (a, b), (next_a, next_b) in pairwise(sorted(family, key=lambda pair: (pair[0].numbers, pair[1].numbers))):
            if b.numbers > next_b.numbers:
                yield (
                    f"{a.label} and {next_a.label} are in the opposite order in the second file, "
                    f"as {b.label} and {next_b.label}"
                )
