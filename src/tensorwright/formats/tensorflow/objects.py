"""TensorFlow 2's object checkpoints: a key is a path of attributes, and a graph of objects says what each one is."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorwright.core.tensor import Tensor
from tensorwright.formats.tensorflow.names import natural, role_of
from tensorwright.storage.messages import Message

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
_SLOT = "/.OPTIMIZER_SLOT/"
# Keras numbers its layers and variables, and no author wrote those paths.
_NUMBERED = re.compile(
    r"(?:^|/)(?:layer_with_weights-\d|layer-\d|_functional/|_?(?:\w+_)?(?:variables|weights)/\d+$|_(?:layers|operations)/\d)"
)
_UNNAMED = re.compile(r"(Variable|variable)(_\d+)?|")
_OPTIMIZER_PATH = re.compile(r"(?:^|/)\w*optimi[sz]er\w*/")
_METRIC_PATH = re.compile(r"(?:^|/)(?:keras_api/metrics|_?metrics|_compile_metrics|_loss_tracker)/")


class _Saved(NamedTuple):
    full_name: str  # the variable's own name, which need not be unique
    in_model: bool  # reached without passing through an optimizer


def arrange(tensors: Sequence[Tensor], graph: Message) -> list[Tensor]:
    """Rename the tensors, which come under their keys, give them roles, and put them in the model's order."""
    saved = _walk(graph.children(1))
    rank = {key: k for k, key in enumerate(saved)}
    tensors = sorted(tensors, key=lambda tensor: (rank.get(tensor.name, len(rank)), natural(tensor.name)))
    training = {t.name for t in tensors if _is_training_state(t.name, saved.get(t.name))}
    names = _names([t.name for t in tensors if t.name not in training], saved)
    arranged = []
    for tensor in tensors:
        key = tensor.name
        tensor = replace(tensor, name=names.get(key) or _state_name(key, saved.get(key), names))
        if key in training:
            tensor.role = "optimizer"
        elif _METRIC_PATH.search(key) or key.endswith("/OBJECT_CONFIG_JSON"):
            tensor.role = "work"
        elif tensor.role == "weight":
            tensor.role = role_of(tensor)
        arranged.append(tensor)
    return arranged


def path_of(key: str) -> str:
    """A key without its markers and escapes."""
    path = key.removesuffix(_VALUE).replace("/.ATTRIBUTES/", "/")
    return re.sub(r"\.([.S])", lambda escape: "." if escape[1] == "." else "/", path) if "." in path else path


def _walk(nodes: Sequence[Message]) -> dict[str, _Saved]:
    """Each key, in the order its object was attached: first the model's, then the optimizers'."""
    saved: dict[str, _Saved] = {}
    seen: set[int] = set()
    optimizers: list[int] = []

    def visit(roots: list[int], in_model: bool) -> Iterator[Message]:
        stack = roots[::-1]
        while stack:
            if (k := stack.pop()) not in seen:
                children = {child.text(2): child.integer(1) for child in nodes[k].children(1)}
                if in_model and _is_optimizer(nodes[k], children):
                    optimizers.append(k)
                    continue
                seen.add(k)
                yield nodes[k]
                stack += [slot.integer(3) for slot in nodes[k].children(3)][::-1]
                stack += reversed(children.values())

    for roots, in_model in (([0] if nodes else [], True), (optimizers, False)):
        for node in visit(roots, in_model):
            for attribute in node.children(2):
                saved[attribute.text(3)] = _Saved(attribute.text(2), in_model)
    return saved


def _is_optimizer(node: Message, children: dict[str, int]) -> bool:
    has_slots = 3 in node
    return has_slots or {"_iterations", "_variables"} <= children.keys() or {"iter", "decay"} <= children.keys()


def _is_training_state(key: str, saved: _Saved | None) -> bool:
    """A path through an optimizer does not settle it: Keras 3's refers to the weights that it trains."""
    return not saved.in_model if saved else _SLOT in key or bool(_OPTIMIZER_PATH.search(key))


def _names(keys: Sequence[str], saved: dict[str, _Saved]) -> dict[str, str]:
    """The author's paths; or, where Keras numbered some, the variables' own names, so far as they differ."""
    paths = {key: path_of(key) for key in keys}
    own = {key: saved[key].full_name for key in keys if key in saved and not _UNNAMED.fullmatch(saved[key].full_name)}
    owners = {key: paths[key][: found.start()] for key in own if (found := _NUMBERED.search(paths[key]))}
    if not owners:
        return paths
    chosen = {key: name for key, name in own.items() if key in owners or "/" in name}
    if len(set(chosen.values())) < len(chosen):  # two models in one checkpoint can each have a `dense/kernel`
        chosen = {key: f"{owner}/{own[key]}".lstrip("/") for key, owner in owners.items()}
    repeats = Counter((paths | chosen).values())
    return paths | {key: name for key, name in chosen.items() if repeats[name] == 1}


def _state_name(key: str, saved: _Saved | None, names: dict[str, str]) -> str:
    if _SLOT in key:
        variable, _, slot = key.partition(_SLOT)
        optimizer, _, slot = path_of(slot).rpartition("/")
        return f"{optimizer}/{names.get(variable + _VALUE, path_of(variable))}/{slot}"
    path = path_of(key)
    if saved and (found := _NUMBERED.search(path)) and not _UNNAMED.fullmatch(saved.full_name):
        return f"{path[: found.start()]}/{saved.full_name}"
    return path
