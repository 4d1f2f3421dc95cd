"""Pairing by name: exactly, through wrappers and prefixes, and through ties."""

import re
from collections import Counter
from os.path import commonprefix

from tensorwright.pairing.pairs import Pair, Pairing, unique

# What DataParallel, torch.compile, FSDP, activation checkpointing, PEFT and quantizers add to a name.
_WRAPPERS = re.compile(
    r"(?<![^.])(module|_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module|base_model\.model|base_layer)\."
    r"|(:0|_quantized|\._data)$"
)
_DEEPEST_PREFIX = 6


def by_name(pairing: Pairing) -> None:
    for name in [name for name in pairing.left if name in pairing.right]:
        pairing.join(name, name, "name")


def unwrapped(name: str) -> str:
    return _WRAPPERS.sub("", name.replace("/", "."))


def through_prefixes(pairing: Pairing) -> None:
    pairing.join_by(unwrapped, "prefix")
    while pairing.left and pairing.right and _through_one_prefix(pairing):
        pass


def _through_one_prefix(pairing: Pairing) -> bool:
    """One side has a prefix that the other lacks (`state_dict.`, `transformer.`), or each has its own root."""
    left, right = ({str(key): name for key, name in unique(side, unwrapped).items()} for side in pairing.sides)
    options = [(prefix, "") for prefix in _extra_prefixes(left, right)]
    options += [("", prefix) for prefix in _extra_prefixes(right, left)]
    if not pairing.pairs and min(len(left), len(right)) > 2:
        options.append((_root(left), _root(right)))
    best: list[tuple[str, str]] = []
    for old, new in options:
        renamed = ((name, right.get(new + key[len(old) :])) for key, name in left.items() if key.startswith(old))
        best = max(best, [(a, b) for a, b in renamed if b is not None], key=len)
    fitting = sum(pairing.left[a].shape == pairing.right[b].shape for a, b in best)
    # A prefix that explains only a few of the leftovers is a coincidence: `head.fc.bias` is not `fc.bias`.
    if not fitting or 2 * fitting < min(sum(t.role == "weight" for t in side.values()) for side in pairing.sides):
        return False
    for a, b in best:
        pairing.join(a, b, "prefix")
    return True


def _extra_prefixes(longer: dict[str, str], shorter: dict[str, str]) -> list[str]:
    """The prefix whose removal pairs the most names; none if two do equally well, as a model and its average do."""
    votes: Counter[str] = Counter()
    for key in longer:
        parts = key.split(".", _DEEPEST_PREFIX)
        for depth in range(1, len(parts)):
            if ".".join(parts[depth:]) in shorter:
                votes[".".join(parts[:depth]) + "."] += 1
    most = max(votes.values(), default=0)
    best = [prefix for prefix, count in votes.items() if count == most]
    if len(best) > 1:
        best = [prefix for prefix in best if prefix in ("state_dict.", "model.", "model_state_dict.")]
    return best if len(best) == 1 else []


def _root(names: dict[str, str]) -> str:
    common = commonprefix(list(names))
    return common[: common.rfind(".") + 1]


def through_ties(pairing: Pairing) -> None:
    """A name that one file lacks because it saved a tied tensor once is compared with that tensor."""
    for side in (0, 1):
        own, other = pairing.models[side], pairing.models[1 - side]
        if not pairing.sides[side]:
            continue
        partners = partners_of(pairing, side)
        dropped = {unwrapped(name): kept for name, kept in other.aliases.items()}
        owners = {own.ties.get(name, name): partner for name, partner in partners.items()}
        for name in list(pairing.sides[side]):
            partner = dropped.get(unwrapped(name)) or owners.get(own.ties.get(name, name))
            if partner is not None and partner in other:
                tie(pairing, side, name, partner)


def partners_of(pairing: Pairing, side: int) -> dict[str, str]:
    """For each tensor of one side that is paired as it is stored, its partner's name."""
    left, right = pairing.models
    plain = [
        (pair.left.name, pair.right.name)
        for pair in pairing.pairs
        if left.get(pair.left.name) is pair.left and right.get(pair.right.name) is pair.right
    ]
    return {names[side]: names[1 - side] for names in plain}


def tie(pairing: Pairing, side: int, name: str, partner: str) -> None:
    a, b = (partner, name) if side else (name, partner)
    pairing.add(Pair(pairing.models[0][a], pairing.models[1][b], "tied", (a,), (b,)))
