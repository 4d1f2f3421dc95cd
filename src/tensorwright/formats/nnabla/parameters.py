"""Weights and solver state, in each of their three encodings."""

from math import prod
from typing import Any

from tensorwright.core.elements import ELEMENTS, Array
from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source
from tensorwright.core.tensor import Role, Tensor, checked_shape, stored
from tensorwright.core.values import Computed
from tensorwright.storage import prototext
from tensorwright.storage.prototext import Message
from tensorwright.storage.records import Record
from tensorwright.storage.sources import Memory

PARAMETER, OPTIMIZER = 200, 400  # fields of the top message
SOLVER, STATES = 30, 40  # an optimizer's solver, and its map from a weight's name to a step count and slots
_FLOAT32 = ELEMENTS["float32"]


def _role(name: str) -> Role:
    return "buffer" if name.endswith(("/mean", "/var", "spectral-norm/u", "mean_subtraction/t")) else "weight"


def _shape(file: str, name: str, dims: list[int], count: int) -> tuple[int, ...]:
    shape = checked_shape(file, name, dims)
    if prod(shape) != count:
        raise FormatError(f"{file} is damaged: tensor {name!r} has the shape {shape}, and {count:,} values")
    return shape


def from_hdf5(file: Any, source: Source, notes: list[str], optimizer: str | None = None) -> list[Tensor]:
    from h5py import h5d

    from tensorwright.storage import hdf5

    found = [(path, item) for path, item in hdf5.walk(file, notes) if isinstance(item, h5d.DatasetID)]
    if optimizer is not None:
        return [hdf5.tensor(f"{optimizer}/{path}", item, source, "optimizer") for path, item in found]
    found.sort(key=lambda entry: hdf5.attribute(entry[1], "index") or 0)  # the order of creation
    return [hdf5.tensor(path, item, source, _role(path)) for path, item in found]


def from_text(top: Message, file: str) -> list[Tensor]:
    named = [(parameter.string("variable_name"), parameter) for parameter in top.children("parameter")]
    tensors = [_from_tokens(name, parameter, file, _role(name)) for name, parameter in named]
    for optimizer in top.children("optimizer"):
        for entry in optimizer.child("solver").children("states"):
            prefix, state = f"{optimizer.string('name')}/{entry.string('key')}", entry.child("value")
            for slot in state.children("state_parameter"):
                tensors.append(_from_tokens(f"{prefix}/{slot.string('key')}", slot.child("value"), file, "optimizer"))
            tensors.append(_step(prefix, int(state.token("t", "0")), file))
    return tensors


def _step(prefix: str, count: int, file: str) -> Tensor:
    data = Memory(file, count.to_bytes(8, "little", signed=True))
    return stored(f"{prefix}/t", (), ELEMENTS["int64"], data, role="optimizer")


def _from_tokens(name: str, parameter: Message, file: str, role: Role) -> Tensor:
    tokens = parameter.tokens("data")
    shape = _shape(file, name, [*map(int, parameter.child("shape").tokens("dim"))], len(tokens))

    def load() -> Array:
        import numpy as np

        return np.array([*map(prototext.number, tokens)], np.float32)

    return Tensor(name, shape, _FLOAT32, Computed(load, file), role)


def from_binary(top: Record, source: Source) -> list[Tensor]:
    tensors = [_from_record(p.text(1), p, source, _role(p.text(1))) for p in top.children(PARAMETER)]
    for optimizer in top.children(OPTIMIZER):
        for entry in optimizer.child(SOLVER).children(STATES):
            prefix, state = f"{optimizer.text(1)}/{entry.text(1)}", entry.child(2)
            tensors += [
                _from_record(f"{prefix}/{s.text(1)}", s.child(2), source, "optimizer") for s in state.children(2)
            ]
            tensors.append(_step(prefix, state.integer(1), source.name))
    return tensors


def _from_record(name: str, parameter: Record, source: Source, role: Role) -> Tensor:
    data = parameter.source(100, source)
    shape = _shape(source.name, name, parameter.child(20).integers(1), data.size // _FLOAT32.itemsize)
    return stored(name, shape, _FLOAT32, data, role=role)
