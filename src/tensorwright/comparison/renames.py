"""Pairing by content: the same values under a new name, or under two names in one file and one in the other."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from os.path import commonprefix
from typing import TypeAlias

from tensorwright.comparison.measuring import equal, measure
from tensorwright.core import blocks
from tensorwright.core.tensor import Tensor
from tensorwright.pairing import Pairing, names
from tensorwright.pairing.places import Place, misplaced, place

# Ties are looked for only among these: two equal layers elsewhere are more often a copy than a tie.
_EMBEDDING = re.compile(r"emb|wte|shared|head|output|decoder\.weight", re.IGNORECASE)
_COUNTED = re.compile(r"(onnx::\w+_|val_|Constant_|initializer_|_v_)?\d+(_compressed)?|/.*Constant(_\d+)?(_output_0)?")
_Group: TypeAlias = tuple[list[Tensor], list[Tensor]]


def through_graphs(pairing: Pairing) -> None:
    """Exporters count off names such as `onnx::MatMul_37`, so after an edit an equal name is another tensor."""
    from tensorwright.comparison.graphs import matched_nodes

    counted = [[t for t in side.values() if _COUNTED.fullmatch(t.name)] for side in pairing.sides]
    _join_equal(pairing, _twins(*counted)[0])
    before, after = (model.graph for model in pairing.models)
    for ours, theirs in matched_nodes(before, after) if before and after else ():
        for a, b in zip(ours.inputs, theirs.inputs, strict=False):
            if a in pairing.left and b in pairing.right and _COUNTED.fullmatch(a) and _COUNTED.fullmatch(b):
                pairing.join(a, b, "name" if a == b else "graph")


def by_content(pairing: Pairing) -> None:
    sure, unsure = _twins(list(pairing.left.values()), list(pairing.right.values()))
    moves = _join_equal(pairing, sure)
    pairing.conflicts += misplaced(
        (_place(a), _place(b), a.shape) for a, b in sure if a.role == "weight" and a.name not in pairing.left
    )
    _follow_moves(pairing, moves)
    if moves or not pairing.pairs:
        for a, b in unsure:
            a, b = [t for t in a if t.name in pairing.left], [t for t in b if t.name in pairing.right]
            _join_equal(pairing, list(zip(a, b, strict=False)))
    for side in (0, 1):
        _saved_twice(pairing, side)


def _place(tensor: Tensor) -> Place:
    return place(tensor.name.replace("/", ".").rpartition(".")[0])


def _form(tensor: Tensor) -> Hashable:
    return tensor.shape, tensor.element


def _grouped(tensors: Sequence[Tensor]) -> dict[Hashable, list[Tensor]]:
    """By a fingerprint that equal tensors share."""
    groups: dict[Hashable, list[Tensor]] = defaultdict(list)
    for tensor, measures in zip(tensors, measure([(tensor,) for tensor in tensors]), strict=True):
        groups[_form(tensor), measures.contents[0]].append(tensor)
    return groups


def _twins(left: list[Tensor], right: list[Tensor]) -> tuple[list[tuple[Tensor, Tensor]], list[_Group]]:
    """Tensors that share a fingerprint: the pairs for which that tells something, and the other groups."""
    shared = set(map(_form, left)) & set(map(_form, right))
    ours, theirs = (_grouped([t for t in side if _form(t) in shared]) for side in (left, right))
    sure, unsure = [], []
    for a, b in [(ours[key], theirs[key]) for key in ours if key in theirs]:
        if len(a) == len(b) == 1 and not _is_uniform(a[0]):  # zeros, ones and single numbers are equal by chance
            sure.append((a[0], b[0]))
        else:
            unsure.append((a, b))
    return sure, unsure


def _is_uniform(tensor: Tensor) -> bool:
    first = next(blocks.blocks(tensor), None)
    return first is None or (tensor.size <= blocks.BLOCK and bool((first == first[0]).all()))


def _join_equal(pairing: Pairing, candidates: list[tuple[Tensor, Tensor]]) -> Counter[tuple[str, str]]:
    """Pair those that are really equal, and count how the starts of their names changed."""
    moves: Counter[tuple[str, str]] = Counter()
    for (a, b), measures in zip(candidates, measure(candidates), strict=True):
        if not measures.changes[0].changed:
            pairing.join(a.name, b.name, "name" if a.name == b.name else "content")
            kept = len(commonprefix([_reversed_parts(a.name), _reversed_parts(b.name)]))
            moves[_head(a.name, kept), _head(b.name, kept)] += 1
    return moves


def _reversed_parts(name: str) -> list[str]:
    return name.replace("/", ".").split(".")[::-1]


def _head(name: str, dropped: int) -> str:
    return name[: len(name) - len(".".join(_reversed_parts(name)[:dropped]))]


def _follow_moves(pairing: Pairing, moves: Counter[tuple[str, str]]) -> None:
    """Where `encoder.a` is known to have become `backbone.a`, `encoder.b` is `backbone.b`, changed or not."""
    new_heads = {old: new for (old, new), _ in reversed(moves.most_common())}
    for name in list(pairing.left):
        heads = (_head(name, dropped) for dropped in range(1, len(_reversed_parts(name)) + 1))
        moved = (new_heads[head] + name[len(head) :] for head in heads if head in new_heads)
        if partner := next((new for new in moved if new in pairing.right), None):
            pairing.join(name, partner, "renamed")


def _saved_twice(pairing: Pairing, side: int) -> None:
    """A file that writes out both names of a tied matrix keeps no other sign of the tie than equal values."""
    model = pairing.models[side]
    leftovers = [
        t for t in pairing.sides[side].values() if t.ndim > 1 and t.role == "weight" and model.get(t.name) is t
    ]
    if not leftovers:
        return
    partners = names.partners_of(pairing, side)
    embeddings = [model[name] for name in partners if _EMBEDDING.search(name)]
    sure, unsure = _twins(leftovers, embeddings)
    for tensor, other in [*sure, *((tensor, others[0]) for tensors, others in unsure for tensor in tensors)]:
        if equal(other, tensor) and not _is_uniform(tensor):
            names.tie(pairing, side, tensor.name, partners[other.name])
