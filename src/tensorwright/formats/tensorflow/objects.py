"""TensorFlow 2's object checkpoints: a key is a path of attributes, and a graph of objects says what each one is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorwright.core.patterns import natural_order
from tensorwright.core.tensor import Tensor
from tensorwright.formats.tensorflow.names import role_of
from tensorwright.storage.records import Record

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
_SLOT = "/.OPTIMIZER_SLOT/"
_CHILDREN, _ATTRIBUTES, _SLOTS = 1, 2, 3  # TrackableObject
_LONGEST_PATH = 1024  # that we keep for an object; a chain of modules would otherwise take quadratic room
# Keras numbers its layers and variables, and no author wrote those paths.
_NUMBERED = re.compile(
    r"(?:^|/)(?:layer(?:_with_weights)?-\d|_functional/|_(?:layers|operations)/\d|(?:\w*_)?(?:variables|weights)/\d+$)"
)
_UNNAMED = re.compile(r"([Vv]ariable(_\d+)?)?")
_OPTIMIZER_PATH = re.compile(r"optimi[sz]er[^/]*/")
_NOT_MODEL = re.compile(r"(?:^|/)(?:_?metrics|_compile_metrics|_loss_tracker)/|/OBJECT_CONFIG_JSON$")


class _Saved(NamedTuple):
    name: str  # the variable's own, which need not be unique; empty if it has none
    path: str | None  # a way to it that passes through no optimizer; None if there is none


def arrange(tensors: Sequence[Tensor], graph: Record) -> list[Tensor]:
    """Rename the tensors, which come under their keys, give them roles, and put them in the model's order."""
    saved = _walk(graph.children(1))
    rank = {key: k for k, key in enumerate(saved)}
    tensors = sorted(tensors, key=lambda tensor: (rank.get(tensor.name, len(rank)), natural_order(tensor.name)))
    names = _names([tensor.name for tensor in tensors if not _is_training_state(tensor.name, saved)], saved)
    arranged = []
    for tensor in tensors:
        key = tensor.name
        if key not in names:
            tensor = replace(tensor, name=_state_name(key, saved, names), role="optimizer")
        elif _NOT_MODEL.search(key) or tensor.role == "work":
            tensor = replace(tensor, name=names[key], role="work")
        else:
            tensor = replace(tensor, name=names[key])
            tensor.role = role_of(tensor)
        arranged.append(tensor)
    return arranged


def path_of(key: str) -> str:
    """A key without its markers and escapes."""
    path = key.removesuffix(_VALUE).replace("/.ATTRIBUTES/", "/")
    return re.sub(r"\.([.S])", lambda escape: "." if escape[1] == "." else "/", path) if "." in path else path


def _walk(nodes: Sequence[Record]) -> dict[str, _Saved]:
    """Each key, in the order in which its object was attached: first the model's, then the optimizers'."""
    saved: dict[str, _Saved] = {}
    seen: set[int] = set()
    stack: list[tuple[int, str | None]] = [(0, "")] if nodes else []
    optimizers: list[tuple[int, str | None]] = []
    while stack or optimizers:
        k, path = (stack or optimizers).pop()
        if k in seen:
            continue
        children = {child.text(2): child.integer(1) for child in nodes[k].children(_CHILDREN)}
        if path is not None and _is_optimizer(nodes[k], children):
            optimizers.append((k, None))
            continue
        seen.add(k)
        for attribute in nodes[k].children(_ATTRIBUTES):
            name = attribute.text(2)
            saved[attribute.text(3)] = _Saved("" if _UNNAMED.fullmatch(name) else name, path)
        stack += [(slot.integer(3), None) for slot in reversed(nodes[k].children(_SLOTS))]
        stack += [(child, _extended(path, name)) for name, child in reversed(children.items())]
    return saved


def _extended(path: str | None, name: str) -> str | None:
    return None if path is None else f"{path}/{name}".removeprefix("/")[:_LONGEST_PATH]


def _is_optimizer(node: Record, children: dict[str, int]) -> bool:
    return _SLOTS in node or {"_iterations", "_variables"} <= children.keys() or {"iter", "decay"} <= children.keys()


def _is_training_state(key: str, saved: dict[str, _Saved]) -> bool:
    """The key alone does not settle it: Keras 3's optimizer refers to the weights, and may be their shortest path."""
    return saved[key].path is None if key in saved else _SLOT in key or bool(_OPTIMIZER_PATH.search(key))


def _names(keys: Sequence[str], saved: dict[str, _Saved]) -> dict[str, str]:
    """The author's paths; or, where Keras numbered some, the variables' own names, so far as they differ."""
    paths = {key: path_of(key) for key in keys}
    own = {key: saved[key].name for key in keys if key in saved and saved[key].name}
    paths |= {key: saved[key].path or paths[key] for key in own if _NUMBERED.search(paths[key])}
    owners = {key: paths[key][: found.start()] for key in own if (found := _NUMBERED.search(paths[key]))}
    if not owners:
        return paths
    chosen = {key: name for key, name in own.items() if key in owners or "/" in name}
    if len(set(chosen.values())) < len(chosen):  # two models in one checkpoint can each have a `dense/kernel`
        chosen = {key: f"{owner}/{own[key]}".lstrip("/") for key, owner in owners.items()}
    repeats = Counter((paths | chosen).values())
    return paths | {key: name for key, name in chosen.items() if repeats[name] == 1}


def _state_name(key: str, saved: dict[str, _Saved], names: dict[str, str]) -> str:
    """As in `optimizer/dense/kernel/m`."""
    if _SLOT in key:
        variable, _, slot = key.partition(_SLOT)
        optimizer, _, slot = path_of(slot).rpartition("/")
        return f"{optimizer}/{names.get(variable + _VALUE, path_of(variable))}/{slot}"
    path = path_of(key)
    if key in saved and saved[key].name and (found := _NUMBERED.search(path)):
        return f"{path[: found.start()]}/{saved[key].name}"
    return path
