"""One fused projection (`qkv`) against its separate parts (`q`, `k`, `v`)."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from os.path import commonprefix

from tensorwright.core import views
from tensorwright.core.tensor import Tensor
from tensorwright.pairing.names import unwrapped
from tensorwright.pairing.pairs import Pair, Pairing

PROJECTIONS = {
    word: rf"(?:to_|w_?|linear_)?(?:{word[0]}|{word})(?:_proj|_lin|_linear)?" for word in ("query", "key", "value")
}
_Q, _K, _V = PROJECTIONS.values()
# The fused name, then its parts in the order in which they are stacked.
_FAMILIES = (
    (r"(?:to_|w_?)?qkv(?:_proj)?|in_proj|c_attn|query_key_value|w_pack", (_Q, _K, _V)),
    (r"(?:to_|w_?)?kv(?:_proj)?|key_value", (_K, _V)),
    (r"gate_up(?:_proj)?|w13", (r"gate(?:_proj)?|w1", r"up(?:_proj)?|w3")),
)


def fused_with_split(pairing: Pairing) -> None:
    for side in (0, 1):
        for fused_pattern, part_patterns in _FAMILIES:
            groups: dict[tuple[str, ...], dict[str, list[Tensor]]] = defaultdict(lambda: defaultdict(list))
            for pattern in part_patterns:
                for tensor, parent, place in _named(pairing.sides[1 - side], pattern):
                    groups[place][parent].append(tensor)
            for fused, parent, place in list(_named(pairing.sides[side], fused_pattern)):
                parts = _nearest(groups[place], parent)
                if len(parts) == len(part_patterns) and parts[0].name in pairing.sides[1 - side]:
                    _join(pairing, side, fused, parts)


def _named(tensors: dict[str, Tensor], pattern: str) -> Iterator[tuple[Tensor, str, tuple[str, ...]]]:
    """Each tensor of a projection so named, its parent's name, and the numbers and the ending that place it."""
    search = re.compile(rf"(?<![^.])(?:{pattern})(?:[._](weight|bias|kernel))?$", re.IGNORECASE).search
    for name, tensor in tensors.items():
        if match := search(plain := unwrapped(name)):
            parent = plain[: match.start()]
            yield tensor, parent, (*re.findall(r"\d+", parent), match[1] or "")


def _nearest(groups: dict[str, list[Tensor]], parent: str) -> list[Tensor]:
    """The one group whose parent's name is most like `parent`: a block may have both self and cross attention."""
    if parent in groups:
        return groups[parent]
    likeness = {name: len(commonprefix([name, parent])) for name in groups}
    most = max(likeness.values(), default=0)
    best = [name for name, score in likeness.items() if score == most]
    return groups[best[0]] if len(best) == 1 else []


def _join(pairing: Pairing, side: int, fused: Tensor, parts: list[Tensor]) -> None:
    for axis in (0, -1) if fused.ndim else ():
        try:
            stacked = views.concatenate(parts, axis)
        except (ValueError, ZeroDivisionError):
            continue
        if stacked.shape in (fused.shape, fused.shape[::-1]):
            names = tuple(part.name for part in parts)
            stacked = replace(stacked, name=_braced(names))
            if side:
                pairing.add(Pair(stacked, fused, "fused", names, (fused.name,)))
            else:
                pairing.add(Pair(fused, stacked, "fused", (fused.name,), names))
            return


def _braced(names: tuple[str, ...]) -> str:
    """As in `attn.{q,k,v}_proj.weight`."""
    head = commonprefix(names)
    tail = commonprefix([name[len(head) :][::-1] for name in names])[::-1]
    return f"{head}{{{','.join(name[len(head) : len(name) - len(tail)] for name in names)}}}{tail}"
