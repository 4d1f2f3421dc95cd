"""Gathering the tensors of each layer, with whatever the file says about that layer."""

import re
from dataclasses import dataclass, replace
from typing import Any

from tensorwright.core.layers import Layer, LayerKind
from tensorwright.core.model import Model
from tensorwright.core.tensor import Tensor
from tensorwright.formats.keras.architecture import Architecture, Spec, stock_class

# Parts of a name that lie inside one layer: a direction, a cell, a projection of attention.
_INSIDE = re.compile(
    r"(/(forward|backward)_[^/]+(?=(/[^/]*cell[^/]*)?/(kernel|recurrent_kernel|bias|[WUb](_.)?)$))?"
    r"(/((lstm|gru|simple_rnn)_)?cell(_\d+)?|/(query|key|value|attention_output))?/[^/]+$"
)


@dataclass(slots=True)
class Scope:
    path: str
    tensors: dict[str, Tensor]  # by the rest of their names: "kernel", "forward_lstm/lstm_cell/bias"
    spec: Spec  # its kind is "" where nothing says
    architecture: Architecture

    def layer(self, kind: LayerKind, weights: dict[str, Tensor | None], origin: str, **settings: Any) -> Layer:
        """A layer that accounts for all the tensors here. Weights and settings that are None are left out."""
        return Layer(
            self.path,
            kind,
            {name: tensor for name, tensor in weights.items() if tensor is not None},
            tuple(tensor.name for tensor in self.tensors.values()),
            origin,
            {name: value for name, value in settings.items() if value is not None},
        )


def scopes(model: Model, architecture: Architecture) -> list[Scope]:
    specs = architecture.specs()
    groups: dict[str, dict[str, Tensor]] = {}
    for name, tensor in model.items():
        if tensor.role in ("weight", "buffer"):
            name = "/" + (name if "/" in name else "/".join(name.rsplit(".", 1))).removesuffix(":0")
            inside = _INSIDE.search(name)
            cut = inside.start() if inside else len(name)
            groups.setdefault(name[1:cut], {})[name[cut + 1 :]] = tensor
    found = []
    for path, tensors in groups.items():
        for where, own in _separated(path, tensors, specs):
            found.append(Scope(where, own, _spec(where, specs), architecture))
    return found


def _separated(path: str, tensors: dict[str, Tensor], specs: dict[str, Spec]) -> list[tuple[str, dict[str, Tensor]]]:
    """Layers that only happen to be called "query" or "forward_lstm" are layers of their own."""
    parts: dict[str, dict[str, Tensor]] = {}
    for name, tensor in tensors.items():
        first, slash, rest = name.partition("/")
        parts.setdefault(first if slash else "", {})[rest or first] = tensor
    directions = sorted(part.partition("_")[0] for part in parts)
    is_attention = parts.keys() == {"query", "key", "value", "attention_output"}
    is_rnn = directions == ["backward", "forward"] or (len(parts) == 1 and "cell" in min(parts))
    is_layer = bool(path) and not (path in specs and specs[path].is_model)
    if is_layer and (is_attention or is_rnn):
        return [(path, tensors)]
    return [("/".join(filter(None, [path, part])), own) for part, own in parts.items()]


def _spec(path: str, specs: dict[str, Spec]) -> Spec:
    spec = specs.get(path)
    while spec and spec.kind == "TimeDistributed" and spec.children:  # Keras 2 gives the wrapper the weights
        spec = spec.children["layer"]
    name = path.rpartition("/")[2]
    if spec is None or not (spec.kind or spec.config):
        return Spec(name, stock_class(name) or "", path=path)
    return replace(spec, name=name, kind=stock_class(spec.kind) or spec.kind, path=path)
