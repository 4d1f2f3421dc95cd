"""The architecture JSON of Keras 1, 2 and 3 as one tree of layers. It is data: no class or function in it is loaded."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tensorwright.core import limits

_RANKED = ("Conv{}D", "Conv{}DTranspose", "DepthwiseConv{}D", "SeparableConv{}D", "ConvLSTM{}D")
_STOCK = (
    *(pattern.format(rank) for pattern in _RANKED for rank in (1, 2, 3)),
    *("Dense", "EinsumDense", "Embedding", "PReLU", "MultiHeadAttention", "Bidirectional", "Normalization"),
    *("BatchNormalization", "LayerNormalization", "GroupNormalization", "RMSNormalization"),
    *("LSTM", "GRU", "SimpleRNN", "LSTMCell", "GRUCell", "SimpleRNNCell", "ConvLSTMCell", "CuDNNLSTM", "CuDNNGRU"),
)
_SPELLINGS = {name.lower(): name for name in _STOCK} | {
    **{f"{atrous}convolution{rank}d": f"Conv{rank}D" for atrous in ("", "atrous") for rank in (1, 2, 3)},
    "deconvolution2d": "Conv2DTranspose",
    "separableconvolution2d": "SeparableConv2D",
    "syncbatchnormalization": "BatchNormalization",
    "batchnormalizationv1": "BatchNormalization",
    "batchnormalizationv2": "BatchNormalization",
}


def stock_class(name: str) -> str | None:
    """The Keras class with weights that a class name or an automatic name stands for: "conv2d_3" gives "Conv2D"."""
    return _SPELLINGS.get(re.sub(r"_\d+$", "", name).replace("_", "").lower())


@dataclass(slots=True, eq=False)
class Spec:
    """A layer or a model, as far as the file describes it."""

    name: str
    kind: str  # its class
    config: dict[str, Any] | None = None  # None where the file gives only the class
    path: str = ""  # what its tensors' names start with: the names of the layers around it, then its own
    calls: list[Any] = field(default_factory=list)  # inbound nodes, in the writer's dialect
    built_for: Any = None  # the input shape, where it is recorded
    children: dict[str, Spec] = field(default_factory=dict)  # by the group that a .keras file keeps each in

    @property
    def is_model(self) -> bool:
        return isinstance(self.get("layers"), list)

    def get(self, *keys: str, default: Any = None) -> Any:
        """A setting, by any of the names that it has had."""
        config = self.config or {}
        return next((config[key] for key in keys if config.get(key) is not None), default)

    def walk(self) -> Iterator[Spec]:
        yield self
        for child in self.children.values():
            yield from child.walk()


@dataclass(slots=True)
class Architecture:
    """What a Keras file says beside its tensors. It is the `native` of the model."""

    root: Spec | None = None
    version: str | None = None
    backend: str | None = None
    classes: dict[str, Spec] = field(default_factory=dict)  # by path: layers known only from their groups' names

    @property
    def major(self) -> int | None:
        return int(self.version[0]) if self.version and self.version[0] in "0123456789" else None

    def specs(self) -> dict[str, Spec]:
        return self.classes | {spec.path: spec for spec in (self.root.walk() if self.root else ())}


def join(*parts: str) -> str:
    return "/".join(filter(None, parts))


def parse(document: dict[str, Any], file: object) -> Spec:
    """The tree of what `model.to_json()` writes. The model's own name is no part of any path."""
    return _spec(document, None, file, 0)


def _spec(entry: dict[str, Any], around: str | None, file: object, depth: int, prefix: str = "") -> Spec:
    limits.check_nesting(file, depth)
    config = entry.get("config") or {}
    if isinstance(config, list):  # an early Sequential
        config = {"layers": config}
    kind = str(entry["class_name"]).rpartition(">")[2]
    name = str(entry.get("name") or config.get("name") or snake_case(kind))
    name = prefix + name.removeprefix(prefix)
    path = "" if around is None else join(around, name)
    built_for = (entry.get("build_config") or {}).get("input_shape")
    spec = Spec(name, kind, config, path, entry.get("inbound_nodes") or [], built_for)
    # Bidirectional doubles what it wraps, so a chain of them must reach the limit long before it fills memory.
    depth += limits.NESTING // 4 if kind == "Bidirectional" else 1
    for slot, child, direction in _members(spec):
        spec.children[slot] = _spec(child, path, file, depth, direction)
    return spec


def _members(spec: Spec) -> Iterator[tuple[str, dict[str, Any], str]]:
    """The layers inside one: the group of each, its entry, and what Keras puts before its name."""
    if _is_layer(inner := spec.get("layer")):
        if spec.kind == "Bidirectional":
            yield "forward_layer", inner, "forward_"
            yield "backward_layer", spec.get("backward_layer", default=inner), "backward_"
        else:
            yield "layer", inner, ""
    if _is_layer(cell := spec.get("cell")):
        yield "cell", cell, ""
    elif spec.kind in ("LSTM", "GRU", "SimpleRNN"):
        name = f"{snake_case(spec.kind)}_cell"
        yield "cell", {"class_name": f"{spec.kind}Cell", "name": name, "config": spec.config}, ""
    for container in ("layers", "cells"):
        entries = spec.get(container)
        counts: Counter[str] = Counter()
        for entry in filter(_is_layer, entries if isinstance(entries, list) else ()):
            group = snake_case(entry["class_name"].rpartition(">")[2])
            yield f"{container}/{group}_{counts[group]}" if counts[group] else f"{container}/{group}", entry, ""
            counts[group] += 1


def _is_layer(entry: Any) -> bool:
    return isinstance(entry, dict) and "class_name" in entry


def snake_case(name: str) -> str:
    """As Keras names a class's groups: "Conv2DTranspose" gives "conv2d_transpose", and "PReLU" "p_re_lu"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()
