"""Which of the source's tensors a port takes."""

from collections.abc import Sequence

from tensorwright.core.errors import RequestError
from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.core.patterns import select
from tensorwright.core.tensor import MODEL_ROLES

_STATE_KEYS = ("state_dict.", "model_state_dict.", "model_state.")
_MODEL_KEYS = ("model.", "net.")  # also the names of a model's own children


def pick(model: Model, layers: Sequence[Layer], patterns: Sequence[str]) -> set[str]:
    """The tensors that the patterns name. A layer goes whole, and codes go with their scales."""
    if not patterns:
        return set()
    picked = set(select(dict.fromkeys([*model, *(layer.name for layer in layers)]), patterns, model.path))
    whole = (layer.sources for layer in layers if layer.name in picked or not picked.isdisjoint(layer.sources))
    picked = picked.union(*whole)
    schemes = [how for name in picked if name in model and (how := model[name].quantization)]
    return picked | {tensor.name for how in schemes for tensor in (how.scale, how.zero_point) if tensor}


def sort_out(model: Model, only: set[str], named: set[str], optimizer: bool) -> tuple[list[str], dict[str, list[str]]]:
    """The tensors to keep, and the others by the reason for leaving them out. One `named` in full may have any role."""
    kept: list[str] = []
    left_out: dict[str, list[str]] = {}
    roles = (*MODEL_ROLES, "optimizer") if optimizer else MODEL_ROLES
    for name, tensor in model.items():
        if tensor.role not in roles and name not in named:
            left_out.setdefault(tensor.role, []).append(name)
        elif tensor.element.kind == "string":
            left_out.setdefault("text", []).append(name)
        elif only and name not in only:
            left_out.setdefault("unselected", []).append(name)
        else:
            kept.append(name)
    if not kept:
        why = "; --optimizer keeps optimizer state" if "optimizer" in left_out else ""
        raise RequestError(f"{model.path} has no weights to port{' among those picked' if only else ''}{why}")
    return kept, left_out


def wrapper_of(model: Model) -> str:
    """The key under which a PyTorch training checkpoint keeps its one state dict; empty for any other file."""
    weights = [name for name, tensor in model.items() if tensor.role == "weight" and tensor.element.kind == "float"]
    keys = [key for key in _STATE_KEYS if any(name.startswith(key) for name in weights)]
    if not keys and any(tensor.role == "optimizer" for tensor in model.values()):
        keys = [key for key in _MODEL_KEYS if weights and all(name.startswith(key) for name in weights)]
    if len(keys) != 1 or any(name.startswith(keys[0]) and name.removeprefix(keys[0]) in model for name in model):
        return ""
    return keys[0]
