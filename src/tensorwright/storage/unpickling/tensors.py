"""PyTorch's tensors, from the records of the calls that would rebuild them."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tensorwright.core.elements import ELEMENTS, Array
from tensorwright.core.source import Source
from tensorwright.core.tensor import Quantization, Tensor, checked_shape, packed, stored
from tensorwright.core.values import Absent, Computed, Stored
from tensorwright.core.views import derive, reshape
from tensorwright.storage.sources import Memory
from tensorwright.storage.unpickling import ndarrays
from tensorwright.storage.unpickling.records import Global, Record, Storage, integers, mapping, sequence, text
from tensorwright.storage.unpickling.storages import holder, load_legacy

_UTILS = "torch._utils._rebuild_"
_SUBCLASSES = {f"torch.{name}" for name in ("_tensor._rebuild_from_type_v2", "_tensor._rebuild_from_type")}
_SUBCLASSES |= {"torch.tensor._rebuild_from_type"}
_WRAPPERS = {_UTILS + name for name in ("parameter", "parameter_v2", "parameter_with_state", "xla_tensor")}
_WRAPPERS |= {"torch.nn.parameter.Parameter", "torch.autograd.variable.Variable"}
_MOVED = (_UTILS + "device_tensor_from_numpy", _UTILS + "device_tensor_from_cpu_tensor")
_SEVERAL_TO_A_BYTE = {"float4_e2m1fn_x2": "float4_e2m1fn", "quint4x2": "uint4", "quint2x4": "uint2"}


def unwrapped(record: Record) -> tuple[Any, list[Any]]:
    """What a parameter or a tensor subclass wraps, and the attributes that the wrappers add."""
    value: Any = record
    states = []
    for _ in range(4):  # a parameter of a subclass is two; a cycle would be endless
        if not isinstance(value, Record):
            break
        if value.kind in _SUBCLASSES:
            function, _, args, state = value.args
            states.append(state)
            value = Record(text(function), args) if isinstance(function, Global) and type(args) is tuple else args
        elif value.kind in _WRAPPERS:
            states += value.args[3:4] if value.kind.endswith("state") else ()
            # Before 0.4, a variable's data was the first part of its state.
            value = value.state[0] if type(value.state) is tuple else next(iter(value.args), None)
        else:
            break
    return value, states


class Rebuilder:
    """Describes the tensors and arrays of one pickle."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._bytes = ndarrays.ByteSources(file)
        self._embedded: dict[Source, Any] = {}
        self.met_torch = False

    def tensor(self, name: str, value: object) -> Tensor | None:
        """The tensor that an unwrapped value stands for, if any."""
        if isinstance(value, Storage) or (isinstance(value, Record) and value.kind.endswith("._load_from_bytes")):
            storage = self._storage(value)
            count = storage.locate(storage.key).size // holder(storage.dtype).itemsize
            return view(name, storage, storage.dtype, 0, (count - storage.start,), (1,))
        if not isinstance(value, Record):
            return None
        if value.kind in _REBUILDERS:
            self.met_torch = True
            return _REBUILDERS[value.kind](self, name, *value.args[:9])
        if value.kind.startswith("torch.") and value.kind.endswith("Tensor") and type(value.state) is tuple:
            return self._dense(name, *value.state[:4])  # as the first releases pickled them
        if value.kind.startswith("torch.nn.parameter.Uninitialized"):  # of a lazy module that was never run
            return self._dense(name, None, 0, (), ())
        parts = ndarrays.parts(value)
        return ndarrays.array(name, parts, self._bytes) if parts and not isinstance(parts.data, list) else None

    def _storage(self, value: object) -> Storage:
        if isinstance(value, Record) and value.kind == "torch.storage._load_from_bytes":
            # Plain pickle.dump stores each storage as a whole legacy file.
            source = self._bytes.of(value.args[0])
            if source not in self._embedded:
                self._embedded[source] = load_legacy(source)[0]
            value = self._embedded[source]
        if not isinstance(value, Storage):
            raise ValueError("a tensor has no storage")
        return value

    def _part(self, name: str, value: object) -> Tensor:
        """A dense tensor from which another is made."""
        value = unwrapped(value)[0] if isinstance(value, Record) else value
        nested = isinstance(value, Record) and value.kind in _REBUILDERS and _UTILS + "tensor" not in value.kind
        if nested or (tensor := self.tensor(name, value)) is None:
            raise ValueError(f"a part of tensor {name!r} is not a dense tensor")
        return tensor

    def _dense(self, name: str, storage: Any, offset: Any, shape: Any, strides: Any, *rest: Any) -> Tensor:
        if storage is None:  # an empty tensor from before 0.4
            return stored(name, (0,), ELEMENTS["float32"], Memory(self._file, b""))
        found = self._storage(storage)
        tensor = view(name, found, found.dtype, offset, integers(shape), integers(strides))
        return _flagged(tensor, rest[2]) if len(rest) > 2 else tensor

    def _typed(self, name: str, storage: Any, offset: Any, shape: Any, strides: Any, *rest: Any) -> Tensor:
        tensor = view(name, self._storage(storage), _dtype(rest[2]), offset, integers(shape), integers(strides))
        return _flagged(tensor, rest[3]) if len(rest) > 3 else tensor

    def _quantized(self, name: str, storage: Any, offset: Any, shape: Any, strides: Any, how: Any, *_: Any) -> Tensor:
        tensor = self._dense(name, storage, offset, shape, strides)
        axes = [1] * tensor.ndim
        if len(how) > 3:
            axes[how[3]] = tensor.shape[how[3]]
        scale, zero = self._figures(f"{name}.scale", how[1], "d"), self._figures(f"{name}.zero_point", how[2], "q")
        tensor.quantization = Quantization(reshape(scale, axes), reshape(zero, axes))
        return tensor

    def _figures(self, name: str, value: object, code: str) -> Tensor:
        """Scales or zero points, which are a tensor, a list or one number."""
        if isinstance(value, Record):
            return self._part(name, value)
        numbers, element = sequence(value) or [value], ELEMENTS["float64" if code == "d" else "int64"]

        def load() -> Array:
            import numpy as np

            return np.frombuffer(struct.pack(f"{len(numbers)}{code}", *numbers), element.dtype)

        return Tensor(name, (len(numbers),), element, Computed(load, self._file))

    def _sparse(self, name: str, layout: Any, data: Any) -> Tensor:
        from tensorwright.storage.unpickling.sparse import sparse

        kind = text(layout.args[0] if isinstance(layout, Record) else layout).rpartition("_")[2]
        count = 2 if kind == "coo" else 3
        *indices, values = (self._part(name, part) for part in data[:count])
        return sparse(self._file, kind, checked_shape(self._file, name, integers(data[count])), indices, values)

    def _meta(self, name: str, dtype: Any, shape: Any, *_: Any) -> Tensor:
        return meta_tensor(self._file, name, _dtype(dtype), integers(shape))

    def _moved(self, name: str, data: Any, dtype: Any, *_: Any) -> Tensor:
        """A tensor from a device without storages. NumPy lacks bfloat16, so that travels as float32."""
        tensor, element = self._part(name, data), holder(_dtype(dtype))
        if element == tensor.element:
            return tensor
        return derive(tensor, tensor.shape, lambda: tensor.__array__(element.dtype), element)


_REBUILDERS: dict[str, Callable[..., Tensor]] = {
    _UTILS + "tensor": Rebuilder._dense,
    _UTILS + "tensor_v2": Rebuilder._dense,
    _UTILS + "tensor_v3": Rebuilder._typed,
    _UTILS + "qtensor": Rebuilder._quantized,
    _UTILS + "sparse_tensor": Rebuilder._sparse,
    _UTILS + "sparse_csr_tensor": Rebuilder._sparse,
    _UTILS + "meta_tensor_no_storage": Rebuilder._meta,
    **dict.fromkeys(_MOVED, Rebuilder._moved),
}


def view(name: str, storage: Storage, dtype: str, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    """A strided view of a storage. The offset and the strides count elements of `dtype`."""
    if type(offset) is not int:
        raise ValueError(f"the offset of tensor {name!r} is not a whole number")
    source, element = storage.locate(storage.key), holder(dtype)
    start = (storage.start + offset) * element.itemsize
    if dtype == "complex32":  # NumPy has no such type, so real and imaginary parts get an axis
        shape, strides, element = (*shape, 2), (*(2 * stride for stride in strides), 1), ELEMENTS["float16"]
    if dtype.startswith("quint") and dtype in _SEVERAL_TO_A_BYTE:  # these shapes count codes, not bytes
        return packed(name, shape, ELEMENTS[_SEVERAL_TO_A_BYTE[dtype]], source, start)
    tensor = stored(name, shape, element, source, start, strides=strides, big_endian=storage.big_endian)
    if dtype in _SEVERAL_TO_A_BYTE and shape and isinstance(tensor.values, Stored) and tensor.values.strides is None:
        return packed(name, (*shape[:-1], 2 * shape[-1]), ELEMENTS[_SEVERAL_TO_A_BYTE[dtype]], source, start)
    if dtype != element.name and not dtype.startswith("q"):
        tensor.encoding = dtype
    return tensor


def meta_tensor(file: str, name: str, dtype: str, shape: Sequence[int]) -> Tensor:
    reason = f"{file}: tensor {name!r} was saved from the meta device, so it has a shape but no values"
    return Tensor(name, checked_shape(file, name, shape), holder(dtype), Absent(reason), encoding="meta")


def _dtype(value: object) -> str:
    return text(value).removeprefix("torch.")


def _flagged(tensor: Tensor, metadata: object) -> Tensor:
    """PyTorch conjugates and negates lazily, by a flag."""
    conjugate, negate = (mapping(metadata).get(flag) is True for flag in ("conj", "neg"))
    if not (conjugate or negate):
        return tensor

    def load() -> Array:
        values = tensor.__array__()
        if conjugate and tensor.encoding == "complex32":
            values[..., 1] *= -1
        elif conjugate:
            values = values.conj()
        return -values if negate else values

    return replace(derive(tensor, tensor.shape, load), encoding=tensor.encoding)
