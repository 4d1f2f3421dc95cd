"""The arrays that a model is fed and held to: from the user, or made from a seed."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tensorwright import formats
from tensorwright.core.elements import ELEMENTS, Array
from tensorwright.core.errors import RequestError
from tensorwright.core.graph import Value
from tensorwright.core.model import Model
from tensorwright.core.patterns import suggestion
from tensorwright.runtimes.process import Arrays

ArraySource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
_FREE_AXIS = 32  # survives five halvings
_UNNAMED = ("array", "arr_0")  # a bare .npy, and an array that savez was given without a name


def load(source: ArraySource, kind: str) -> Arrays:
    """`kind` is "input" or "output": what a lone array with no name is the first of."""
    if isinstance(source, Mapping):
        return {name: np.asarray(value) for name, value in source.items()}
    with formats.read(Path(source)) as file:
        if not file:
            raise RequestError(" ".join([f"{source} holds no arrays of numbers.", *file.notes]))
        is_lone = len(file) == 1 and next(iter(file)) in _UNNAMED
        return {f"{kind}_0" if is_lone else name: np.asarray(tensor) for name, tensor in file.items()}


def keys_for(slots: Sequence[Value], arrays: Arrays, kind: str) -> dict[str, str]:
    """The key that each slot has among the arrays, if any: its name, or else `input_0`, `output_1` and so on."""
    names = {slot.name for slot in slots}
    places = {slot.name: f"{kind}_{k}" for k, slot in enumerate(slots)}
    if not names <= arrays.keys() and {*places.values()} <= arrays.keys():
        names -= {*places.values()}  # Keras counts from 1, so its input_1 is then our input_0
    return {
        name: name if name in names and name in arrays else place
        for name, place in places.items()
        if (name in names and name in arrays) or (place in arrays and place not in names)
    }


def given(model: Model, slots: Sequence[Value], arrays: Arrays) -> Arrays:
    keys = keys_for(slots, arrays, "input")
    for k, slot in enumerate(slots):
        if slot.name not in keys:
            raise RequestError(
                f"{model.path} has the input {slot.name!r}, but the inputs hold only {', '.join(arrays) or 'nothing'}; "
                f"save it as {slot.name!r} or 'input_{k}'"
            )
    return {slot.name: fitted(model, slot, arrays[keys[slot.name]]) for slot in slots}


def fits(slot: Value, shape: tuple[int, ...]) -> bool:
    return slot.shape is None or (
        len(slot.shape) == len(shape)
        and all(n == found for n, found in zip(slot.shape, shape, strict=True) if _is_fixed(n))
    )


def fitted(model: Model, slot: Value, array: Array) -> Array:
    """An array in the type that an input has, if it has the shape and its values survive."""
    if not fits(slot, array.shape):
        raise RequestError(f"{model.path}: the input {slot.name!r} needs the shape {slot.shape}, not {array.shape}")
    dtype = _dtype(model, slot)
    if dtype.hasobject:
        return array
    if array.dtype.kind not in "OSUc":
        with np.errstate(all="ignore"):
            converted = array.astype(dtype, order="C")
        if dtype.kind == "f" or np.array_equal(converted, array):
            return converted
    raise RequestError(f"{model.path}: the input {slot.name!r} is {dtype}, which cannot hold the {array.dtype} given")


def seeded(model: Model, slots: Sequence[Value], shapes: Mapping[str, Sequence[int]], seed: int) -> Arrays:
    """Normal floats, indices within the table that they look up, ones for masks. A free batch axis has length 1."""
    names = [slot.name for slot in slots]
    for name in shapes.keys() - set(names):
        raise RequestError(f"{model.path} has no input {name!r}{suggestion(name, names) or f'; it has {names}'}")
    lengths = {
        axis: length
        for slot in slots
        for axis, length in zip(slot.shape or (), shapes.get(slot.name, ()), strict=False)
        if isinstance(axis, str)
    }
    random = np.random.default_rng(seed)
    arrays = {}
    for slot in slots:
        shape = tuple(shapes[slot.name]) if slot.name in shapes else _shape(model, slot, lengths)
        arrays[slot.name] = fitted(model, slot, np.asarray(_values(model, slot, shape, random)))
    return arrays


def _is_fixed(axis: int | str | None) -> bool:
    return isinstance(axis, int) and axis >= 0


def _dtype(model: Model, slot: Value) -> np.dtype[Any]:
    element = ELEMENTS.get(slot.dtype or "")
    if element is None or element.kind == "complex" or element.carrier not in (element.name, "object"):
        raise RequestError(f"{model.path}: the input {slot.name!r} has the type {slot.dtype}, which we cannot feed")
    return element.dtype


def _shape(model: Model, slot: Value, lengths: dict[str, int]) -> tuple[int, ...]:
    if slot.shape is None:
        raise RequestError(f"{model.path} gives no shape for the input {slot.name!r}; pass --shape or --inputs")
    shape = []
    for k, axis in enumerate(slot.shape):
        free = 1 if k == 0 and len(slot.shape) > 1 else _FREE_AXIS
        if isinstance(axis, str):
            shape.append(lengths.setdefault(axis, free))
        else:
            shape.append(axis if axis is not None and _is_fixed(axis) else free)
    return tuple(shape)


def _values(model: Model, slot: Value, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    dtype = _dtype(model, slot)
    if dtype.hasobject:
        raise RequestError(f"{model.path}: the input {slot.name!r} is text, which we cannot make up; pass --inputs")
    if "mask" in slot.name.lower():
        return np.ones(shape, dtype)
    if dtype.kind == "f":
        return random.standard_normal(shape)
    nodes = model.graph.nodes if model.graph else []
    tables = [
        model[node.inputs[0]].shape[0]
        for node in nodes
        if node.op == "Gather" and node.inputs[1:2] == (slot.name,) and node.inputs[0] in model
    ]
    return random.integers(min(tables, default=256 if dtype == np.uint8 else 2), size=shape)
