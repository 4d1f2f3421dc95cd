"""A state dict as `torch.save` writes one, within what `torch.load(weights_only=True)` accepts."""

import pickle
from pathlib import Path

from tensorwright.core.tensor import Tensor, c_strides
from tensorwright.formats.writers.archive import Member, write_archive
from tensorwright.formats.writers.streaming import Content, byte_size

_STORAGES = {
    "float16": "Half",
    "bfloat16": "BFloat16",
    "float32": "Float",
    "float64": "Double",
    "int8": "Char",
    "uint8": "Byte",
    "int16": "Short",
    "int32": "Int",
    "int64": "Long",
    "bool": "Bool",
    "complex64": "ComplexFloat",
    "complex128": "ComplexDouble",
}
# Newer types have no storage class. They are named beside a storage of plain bytes.
_UNTYPED = (
    "uint16",
    "uint32",
    "uint64",
    *(f"float8_{k}" for k in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
)
ELEMENT_NAMES = frozenset([*_STORAGES, *_UNTYPED])


def write(path: Path, content: Content) -> None:
    """Tied names share a storage, as they did in the model."""
    keys = {name: str(k) for k, name in enumerate(name for name in content.tensors if name not in content.ties)}
    items = b"".join(
        _plain(name) + _tensor(tensor, keys[content.ties.get(name, name)]) for name, tensor in content.tensors.items()
    )
    state = pickle.PROTO + b"\x02" + pickle.EMPTY_DICT + pickle.MARK + items + pickle.SETITEMS + pickle.STOP
    members = [Member("archive/data.pkl", state), Member("archive/byteorder", b"little")]
    members += [Member(f"archive/data/{key}", tensor=content.tensors[name]) for name, key in keys.items()]
    write_archive(path, [*members, Member("archive/version", b"3\n")])


def _tensor(tensor: Tensor, key: str) -> bytes:
    element = tensor.element.name
    if element in _STORAGES:
        version, kind, count, dtype = 2, _global("torch", f"{_STORAGES[element]}Storage"), tensor.size, b""
    else:
        version, kind, count = 3, _global("torch.storage", "UntypedStorage"), byte_size(tensor)
        dtype = _global("torch", element)
    storage = _tuple(_plain("storage"), kind, *map(_plain, (key, "cpu", count))) + pickle.BINPERSID
    offset_shape_strides_grad = map(_plain, (0, tensor.shape, c_strides(tensor.shape), False))
    hooks = _global("collections", "OrderedDict") + pickle.EMPTY_TUPLE + pickle.REDUCE
    arguments = _tuple(storage, *offset_shape_strides_grad, hooks, dtype)
    return _global("torch._utils", f"_rebuild_tensor_v{version}") + arguments + pickle.REDUCE


def _plain(value: object) -> bytes:
    """A value's opcodes. Protocol 2 is the one that torch's safe loader reads."""
    return pickle.dumps(value, 2)[2:-1]


def _global(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE
