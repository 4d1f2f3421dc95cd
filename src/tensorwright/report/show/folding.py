"""Names as a tree, in which siblings that differ only in their numbers become one."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from math import prod

from tensorwright.core.patterns import natural_order
from tensorwright.inspection.summary import Entry
from tensorwright.report import words

_DEPTH = 24  # the rest of a deeper name stays in one piece
_PART = re.compile(r"(?<=[^./][./])(?=.)")
_NUMBER = re.compile(r"([1-9][0-9]{0,11}|0)")
_LONGEST_RANGES = 20
_LEAF = "\0"  # ends a tensor's label, as a separator ends a group's


@dataclass(slots=True)
class Branch:
    """A tensor, if it has `entries`, or else a group. A group's label ends with its separator."""

    label: str
    entries: list[Entry]  # more than one if it is folded, or lies in a folded group
    children: list["Branch"] = field(default_factory=list)
    copies: int = 1

    def walk(self) -> Iterator[Entry]:
        yield from self.entries
        for child in self.children:
            yield from child.walk()


@dataclass(slots=True)
class _Group:
    members: dict[str, "_Group | Entry"] = field(default_factory=dict)
    kind: int = 0  # equal for groups whose members have the same names, shapes, types and remarks


def tree(entries: Sequence[Entry], fold: bool) -> list[Branch]:
    root = _Group()
    groups, previous, visits = {"": root}, None, 0
    for entry in entries:
        # Most names share all but their last part with another, and that path is then walked once.
        cut = max(entry.name.rfind(".", 0, -1), entry.name.rfind("/", 0, -1)) + 1
        path = entry.name[:cut]
        if path not in groups:
            groups[path] = _descend(root, path)
        groups[path].members[entry.name[cut:] + _LEAF] = entry
        previous, visits = path, visits + (path != previous)
    _classify(root, {})
    # Where each layer's tensors lie scattered, by type or by hash, the file's order means nothing.
    return _branches([root], fold, scattered=visits > 1.2 * len(groups))


def _descend(group: _Group, path: str) -> _Group:
    for part in _PART.split(path, _DEPTH):
        inner = group.members.get(part)
        if not isinstance(inner, _Group):
            inner = group.members[part] = _Group()
        group = inner
    return group


def _classify(group: _Group, kinds: dict[Hashable, int]) -> None:
    for member in group.members.values():
        if isinstance(member, _Group):
            _classify(member, kinds)
    group.kind = kinds.setdefault(
        frozenset(zip(group.members, map(_kind, group.members.values()), strict=True)), len(kinds)
    )


def _kind(member: _Group | Entry) -> Hashable:
    if isinstance(member, _Group):
        return member.kind
    quantized, tied = member.scale is not None, member.tied_to is not None
    remark = member.remark and (member.remark.problem, member.remark.unhealthy)
    return member.shape, member.dtype, member.role, member.encoding, quantized, tied, remark


def _branches(twins: list[_Group], fold: bool, scattered: bool) -> list[Branch]:
    """The branches that groups of one kind have in common."""
    branches = []
    members = twins[0].members
    labels = _in_order(list(members), scattered)
    for label, family in _families(labels, members) if fold else ((label, [label]) for label in labels):
        found = [twin.members[name] for twin in twins for name in family]
        inner = [member for member in found if isinstance(member, _Group)]
        entries = [member for member in found if isinstance(member, Entry)]
        children = _branches(inner, fold, scattered) if inner else []
        branch = Branch(label.removesuffix(_LEAF), entries, children, len(family))
        if len(branch.children) == 1:
            only = branch.children[0]
            branch = Branch(branch.label + only.label, only.entries, only.children, branch.copies * only.copies)
        branches.append(branch)
    return branches


@lru_cache(maxsize=4096)
def _parse(label: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """The words of a label, and the numbers between them."""
    pieces = _NUMBER.split(label)
    return tuple(pieces[::2]), tuple(map(int, pieces[1::2]))


def _in_order(labels: list[str], scattered: bool) -> list[str]:
    """The file's order, unless that is only alphabetical, which puts 10 before 2."""
    if scattered or labels == sorted(labels) or all(label[:-1].isdigit() for label in labels):
        return sorted(labels, key=natural_order)
    return labels


def _families(labels: list[str], members: dict[str, _Group | Entry]) -> list[tuple[str, list[str]]]:
    """Each label that is shown, with the labels that it stands for."""
    alike: dict[Hashable, list[str]] = {}
    for label in labels:
        alike.setdefault((_parse(label)[0], _kind(members[label])), []).append(label)
    position = {label: k for k, label in enumerate(labels)}
    families = [family for similar in alike.values() for family in _grids(similar)]
    return sorted(families, key=lambda family: position[family[1][0]])


def _grids(labels: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Split labels until the numbers of each set run through every combination, so that braces describe it."""
    if len(labels) == 1:
        yield labels[0], labels
        return
    axes = [sorted(set(axis)) for axis in zip(*(_parse(label)[1] for label in labels), strict=True)]
    varying = [k for k, axis in enumerate(axes) if len(axis) > 1]
    if prod(map(len, axes)) == len(labels):
        texts = _parse(labels[0])[0]
        yield "".join(text + _braces(axis) for text, axis in zip(texts, axes, strict=False)) + texts[-1], labels
    elif len(varying) > _DEPTH:
        yield from ((label, [label]) for label in labels)
    else:
        slices: dict[int, list[str]] = {}
        for label in labels:
            slices.setdefault(_parse(label)[1][varying[0]], []).append(label)
        for part in slices.values():
            yield from _grids(part)


def _braces(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return str(numbers[0])
    text = words.ranges(numbers)
    if len(text) > _LONGEST_RANGES and len(numbers) > 4:
        evenly = len({b - a for a, b in pairwise(numbers)}) == 1
        text = (
            f"{numbers[0]},{numbers[1]},…,{numbers[-1]}" if evenly else f"{len(numbers)} of {numbers[0]}-{numbers[-1]}"
        )
    return f"{{{text}}}"


def braced(names: Sequence[str]) -> str:
    """As in "weights.1.{1-4}", for names that count upwards; otherwise each in turn."""
    numbers = [_parse(name)[1] for name in names]
    if len({_parse(name)[0] for name in names}) > 1 or numbers != sorted(set(numbers)):
        return ", ".join(names)
    return ", ".join(label for label, _ in _grids(list(names)))
