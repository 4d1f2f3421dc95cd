"""A pairing in progress: the pairs made, and what is left on each side."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tensorwright.core.model import Model
from tensorwright.core.tensor import Tensor

Method: TypeAlias = Literal[
    "name",
    "numbering",
    "prefix",
    "tied",
    "content",
    "renamed",
    "graph",
    "fused",
    "gguf names",
    "layer values",
    "layer name",
    "layer order",
]


@dataclass(slots=True)
class Pair:
    """Two tensors to compare. Either may be a view of the file's tensors, in the layout that both share."""

    left: Tensor
    right: Tensor
    method: Method
    left_sources: tuple[str, ...]
    right_sources: tuple[str, ...]
    recomputed: bool = False  # arithmetic went into it, so its last bits mean nothing


class Pairing:
    def __init__(self, left: Model, right: Model) -> None:
        self.models = left, right
        self.left = {tensor.name: tensor for tensor in left.values()}
        self.right = {tensor.name: tensor for tensor in right.values()}
        self.pairs: list[Pair] = []
        self.notes: list[str] = []  # conventions relied on, and tensors passed over
        self.conflicts: list[str] = []  # how paired layers differ, other than in their values
        self.across_frameworks = False

    @property
    def sides(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        return self.left, self.right

    def add(self, pair: Pair) -> None:
        self.pairs.append(pair)
        for side, names in zip(self.sides, (pair.left_sources, pair.right_sources), strict=True):
            for name in names:
                side.pop(name, None)

    def join(self, left: str, right: str, method: Method) -> None:
        self.pairs.append(Pair(self.left.pop(left), self.right.pop(right), method, (left,), (right,)))

    def join_by(self, key: Callable[[str], Hashable], method: Method) -> None:
        """Pair names with equal keys, where each side has only one such name."""
        rights = unique(self.right, key)
        for value, name in unique(self.left, key).items():
            if value in rights:
                self.join(name, rights[value], method)

    def pass_over(self, what: str, test: Callable[[Tensor], object]) -> None:
        """Leave out, with a word, unpaired tensors that the other file would not be expected to have."""
        names = [side.pop(name).name for side in self.sides for name in [n for n, t in side.items() if test(t)]]
        if names:
            more = f" and {len(names) - 1:,} more" if names[1:] else ""
            self.notes.append(f"Not compared, being {what}: {names[0]}{more}.")


def unique(names: Iterable[str], key: Callable[[str], Hashable]) -> dict[Hashable, str]:
    """Key -> name, for the keys that only one name has."""
    found: dict[Hashable, str | None] = {}
    for name in names:
        value = key(name)
        found[value] = None if value in found else name
    return {value: name for value, name in found.items() if name is not None}
