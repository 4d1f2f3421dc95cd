"""The `.h5` layout of Keras 1 and 2, which Keras 3 calls legacy: a group per layer, and attributes that list names."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any

import h5py

from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor
from tensorwright.formats.keras.architecture import Architecture, Spec, join
from tensorwright.formats.keras.variables import role_of
from tensorwright.storage import hdf5

# Keras 1 has no scopes: "lstm_1_W_i". TensorFlow adds a number to a name that is taken.
_KERAS_1 = re.compile(
    r"([^/]+?)_([WUb](?:_[ifcozrh])?|gamma|beta|running_mean|running_std|alphas|(?:depth|point)wise_kernel)(?:_\d+)?"
)
_CELL_NUMBER = re.compile(r"(?<=_cell)_\d+(?=/)")


def layer_group(file: h5py.File) -> str | None:
    """The path of the group that lists the layers, if the file has one."""
    for path in ("", "model_weights"):
        group = hdf5.child(file, path) if path else file.id
        if group is not None and any(hdf5.attribute(group, key) is not None for key in ("layer_names", "layer_names0")):
            return path
    return None


def read(file: h5py.File, source: Source, architecture: Architecture, notes: list[str]) -> list[Tensor]:
    home = layer_group(file) or ""
    layers = _names(hdf5.child(file, home) if home else file.id, "layer_names")
    lists, unlisted = {}, {}
    for path, item in hdf5.walk(file):
        if hdf5.is_group(item):
            lists[path] = _names(item, "weight_names")
        else:
            try:
                unlisted[path] = hdf5.tensor(path, item, source, opaque="bfloat16")
            except hdf5.NotATensorError as error:
                notes.append(str(error))

    def take(group: str) -> list[Tensor]:
        """The group's weights in the order listed, under the names listed."""
        tensors = []
        for name in dict.fromkeys(lists.get(group, ())):
            if (tensor := unlisted.pop(join(group, *name.split("/")), None)) is None:
                raise FormatError(f"{source.name} lists the weight {name!r} in {group!r}, but does not hold its values")
            tensor.name = name.removesuffix(":0")
            tensors.append(tensor)
        return tensors

    if not architecture.backend and architecture.major in (None, 1):
        # Keras 1 does not record its backend, but only TensorFlow numbers a variable's name.
        architecture.backend = "tensorflow" if any(path.endswith(":0") for path in unlisted) else "theano"
    specs = architecture.specs()
    weights = []
    for layer in layers:
        if (group := join(home, *layer.split("/"))) not in lists and group not in unlisted:
            raise FormatError(f"{source.name} is damaged: it lists the layer {layer!r}, but does not hold it")
        weights += _renamed(take(group), specs.get(layer) or Spec(layer, "", path=layer))
    weights += take(join(home, "top_level_model_weights"))
    for tensor in weights:
        tensor.role = role_of(tensor.name)
    slots = take("optimizer_weights")
    for tensor in slots:
        tensor.name, tensor.role = f"optimizer/{tensor.name}", "optimizer"
    if unlisted:
        notes.append(f"Datasets that no layer lists, such as {next(iter(unlisted))}, keep their paths as names.")
    return [*weights, *unlisted.values(), *slots]


def _names(group: Any, key: str) -> list[str]:
    """A list of names. One that is too long for an attribute is split into `key`0, `key`1 and so on."""
    names = hdf5.attribute(group, key)
    if names is None:
        names = []
        for k in count():
            if (part := hdf5.attribute(group, f"{key}{k}")) is None:
                break
            names += part
    return list(names)


def _renamed(tensors: list[Tensor], layer: Spec) -> list[Tensor]:
    """A layer's weights, each named by its layer's path and its own name, whatever scopes it was made under."""
    stored = [f"{old[1]}/{old[2]}" if (old := _KERAS_1.fullmatch(t.name)) else t.name for t in tensors]
    names = _in_model(stored, layer) if _holds_model(layer) else _in_layer(stored, layer)
    # A cell's number counts every cell that the process had made, and a .keras file does not keep it.
    if len(set(plain := [_CELL_NUMBER.sub("", name) for name in names])) == len(names):
        names = plain
    for tensor, name in zip(tensors, names, strict=True):
        tensor.name = name
    # A nested model lists trainable weights first, so freezing a layer would change the order.
    scopes = [name.rpartition("/")[0] for name in names]
    rank = {scope: k for k, scope in enumerate(dict.fromkeys([*(spec.path for spec in layer.walk()), *scopes]))}
    return sorted(tensors, key=lambda tensor: rank[tensor.name.rpartition("/")[0]])


def _in_layer(stored: list[str], layer: Spec) -> list[str]:
    scopes = {name.partition("/")[0] for name in stored}
    # The layer was renamed after it was built, or TensorFlow found its scope's name taken.
    other_scope = len(scopes) == 1 and (layer.config is not None or _unnumbered(min(scopes)) == layer.name)
    names = []
    for name in stored:
        _, found, tail = f"/{name}".partition(f"/{layer.name}/")
        names.append(join(layer.path, tail if found else name.split("/", 1)[-1] if other_scope else name))
    return names


def _in_model(stored: list[str], model: Spec) -> list[str]:
    """A nested model is one group. Its weights' scopes name its layers, or all have a number added to those names."""
    leaves = list(_leaves(model))
    repeats = Counter(leaf.name for leaf in leaves)
    paths = {leaf.name: leaf.path for leaf in leaves if repeats[leaf.name] == 1}
    readings = [[_place(name, paths, numbered) for name in stored] for numbered in (False, True)]
    best = min(readings, key=lambda names: names.count(None))
    return [
        placed or _in_layer([name], Spec(model.name, "", path=model.path))[0]
        for placed, name in zip(best, stored, strict=True)
    ]


def _holds_model(layer: Spec) -> bool:
    return any(spec.is_model for spec in layer.walk())


def _leaves(model: Spec) -> Iterator[Spec]:
    for child in model.children.values():
        if _holds_model(child):
            yield from _leaves(child)
        else:
            yield child


def _place(name: str, paths: dict[str, str], numbered: bool) -> str | None:
    """A weight's name under the path of the layer that its scopes name. A layer's name may hold slashes."""
    parts = name.split("/")
    for start in range(len(parts)):
        for stop in range(len(parts) - 1, start, -1):
            scope = "/".join(parts[start:stop])
            if path := paths.get(_unnumbered(scope) if numbered else scope):
                return join(path, *parts[stop:])
    return None


def _unnumbered(scope: str) -> str:
    return re.sub(r"_\d+$", "", scope)
