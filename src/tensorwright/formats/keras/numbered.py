"""The layout of `.weights.h5`, alone or inside `.keras`: groups named after classes or attributes, numbered variables.

A layer called "score" may lie in `layers/dense_1`. Its name is in the configuration and, in later files, in an
attribute of its `vars` group.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import h5py

from tensorwright.core.source import Source
from tensorwright.core.tensor import Role, Tensor
from tensorwright.formats.keras import variables
from tensorwright.formats.keras.architecture import Architecture, Spec, join, snake_case, stock_class
from tensorwright.storage import hdf5

_LAYER_LISTS = ("layers", "_layer_checkpoint_dependencies")  # the second in Keras 2.12 and 2.13
_PROJECTIONS = {"query_dense": "query", "key_dense": "key", "value_dense": "value", "output_dense": "attention_output"}
_SLOT_ORDER = {slot: k for k, slot in enumerate(("forward_layer", "backward_layer", *_PROJECTIONS))}
_OPTIMIZER = re.compile(r"(\w*_)?optimizers?")
_OPTIMIZER_HINT = re.compile(r"opt|adam|sgd|rmsprop|adagrad|adadelta|adafactor|ftrl|lion|lamb|muon", re.IGNORECASE)
_METRICS = re.compile(r"_?(compiled?_)?metrics|\w*loss_tracker")


@dataclass(slots=True)
class Group:
    """An object that was saved, or a list of them."""

    name: str | None = None
    saved: bool = False  # it has a `vars` group, which a list has not
    variables: dict[str, Tensor] = field(default_factory=dict)
    children: dict[str, Group] = field(default_factory=dict)
    has_values: bool = False  # it or something inside it has variables
    written: tuple[int, int] = (0, 0)  # the shard and the highest address of anything in it; lower ones get reused


def is_numbered(file: h5py.File) -> bool:
    """Other people name a group "vars" too, but Keras puts nothing but groups beside it."""
    return hdf5.is_group(hdf5.child(file, "vars")) and all(hdf5.is_group(hdf5.child(file, key)) for key in file)


def gather(root: Group, file: h5py.File, source: Source, shard: int = 0) -> set[str]:
    """Add what one file holds to the tree, and return its groups' paths. A layer can straddle two shards."""
    groups = set()
    for path, item in hdf5.walk(file):
        parts = path.replace("\\", "/").split("/")  # Keras 2 joins with the system's separator
        address = h5py.h5o.get_info(item).addr
        around = parts if hdf5.is_group(item) else parts[:-1]
        line = _descend(root, around[:-1] if around[-1:] == ["vars"] else around)
        if not hdf5.is_group(item):
            line[-1].variables[parts[-1]] = hdf5.tensor(path, item, source)
            address = max(address, item.get_offset() or 0)
        elif parts[-1] == "vars":
            groups.add(path)
            line[-1].saved, line[-1].name = True, line[-1].name or hdf5.attribute(item, "name")
        for group in line:
            group.written = max(group.written, (shard, address))
            group.has_values |= bool(line[-1].variables)
    return groups


def _descend(root: Group, keys: list[str]) -> list[Group]:
    line = [root]
    for key in keys:
        line.append(line[-1].children.setdefault("layers" if key in _LAYER_LISTS else key, Group()))
    return line


def tensors(root: Group, architecture: Architecture) -> list[Tensor]:
    """Every variable under its author's name, in the model's order. The classes met go into `architecture`."""
    found = _tensors(root, architecture.root or Spec("", ""), "weight", architecture)
    return sorted(found, key=lambda tensor: tensor.role in ("optimizer", "work"))


def _tensors(group: Group, spec: Spec, role: Role, architecture: Architecture) -> Iterator[Tensor]:
    yield from _own(group, spec, role, architecture.major)
    rank = {slot: k for k, slot in enumerate(spec.children)} or _SLOT_ORDER
    # Keras writes layers in the model's order, so without a configuration their addresses are the best guide.
    for slot, child in sorted(_members(group), key=lambda m: (rank.get(m[0].lstrip("_"), len(rank)), m[1].written)):
        key, inner = slot.partition("/")[0], role
        if role == "weight":
            inner = "optimizer" if _is_optimizer(key, child) else "work" if _METRICS.fullmatch(key) else role
        known = _configured(spec, slot, child) if inner == "weight" else Spec(slot, "", path=join(spec.path, slot))
        if known is None:
            known = _unconfigured(spec, slot, child)
            architecture.classes[known.path] = known
        yield from _tensors(child, known, inner, architecture)


def _is_optimizer(key: str, group: Group) -> bool:
    """A subclassed model keeps its optimizers under any attribute, as `g_opt`. Each starts with its count of steps."""
    first = group.variables.get("0")
    counts = first is not None and not first.shape and first.element.kind == "int"
    return bool(_OPTIMIZER.fullmatch(key) or (counts and _OPTIMIZER_HINT.search(f"{key} {group.name}")))


def _members(group: Group, prefix: str = "") -> Iterator[tuple[str, Group]]:
    """The objects inside one that hold variables, through any lists: ("layers/dense_1", its group)."""
    for key, child in group.children.items():
        if child.has_values and (child.saved or child.variables or prefix):
            yield prefix + key, child
        elif child.has_values:
            yield from _members(child, f"{key}/")


def _configured(parent: Spec, slot: str, group: Group) -> Spec | None:
    spec = parent.children.get(slot)
    if spec and group.name and parent.is_model and spec.name != group.name:
        return next((other for other in parent.children.values() if other.name == group.name), None)
    return spec


def _unconfigured(parent: Spec, slot: str, group: Group) -> Spec:
    """A layer that the configuration does not describe. In a list its group's name is its class."""
    container, _, key = slot.lstrip("_").rpartition("/")
    name = str(group.name or "")
    if container:
        kind = stock_class(key) or ("" if key.startswith("container") else key)
        name = name or (key if container == "layers" else f"{container}/{key}")
    elif key in _PROJECTIONS:
        kind, name = "EinsumDense", name or _PROJECTIONS[key]
    elif key == "cell" and (parent.kind in ("LSTM", "GRU", "SimpleRNN") or parent.kind.startswith("ConvLSTM")):
        kind = f"{parent.kind.rstrip('123D')}Cell"
        name = name or snake_case(kind)
    else:
        kind, name = stock_class(name.removeprefix("forward_").removeprefix("backward_") or key) or "", name or key
    return Spec(name, kind, path=join(parent.path, name))


def _own(group: Group, spec: Spec, role: Role, major: int | None) -> list[Tensor]:
    keys = sorted(group.variables, key=lambda key: (len(key), key))
    own, names = [group.variables[key] for key in keys], None
    if own and keys == [str(k) for k in range(len(keys))]:
        if role == "optimizer":
            names = _optimizer_names(own)
        elif kind := stock_class(spec.kind) or (spec.name == "cell" and len(own) > 1 and "Cell"):
            names = variables.names_of(Spec(spec.name, kind, spec.config), own, major)
    for tensor, name in zip(own, names or keys, strict=True):
        tensor.name = join(spec.path, name)
        tensor.role = variables.role_of(name) if role == "weight" else role
    if names and names[-1].endswith("_scale"):
        variables.attach_scale(spec, own[0], own[-1])
    return own


def _optimizer_names(own: list[Tensor]) -> list[str]:
    """The step count comes first and then, in Keras 3, the learning rate. The slots keep their numbers."""
    names = [str(k) for k in range(len(own))]
    if not own[0].shape and own[0].element.kind == "int":
        names[0] = "iterations"
        if len(own) > 1 and not own[1].shape and (len(own) == 2 or own[2].shape):
            names[1] = "learning_rate"
    return names
