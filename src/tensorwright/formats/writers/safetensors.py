"""safetensors. It forbids two names for the same bytes, so ties go in the metadata, as `save_model` puts them."""

import json
from itertools import accumulate
from pathlib import Path

from tensorwright.core.elements import ELEMENTS
from tensorwright.core.errors import RequestError
from tensorwright.formats.safetensors import DTYPES
from tensorwright.formats.writers.streaming import Content, byte_size, patch, stream

CODES = {element: code for code, element in DTYPES.items() if ELEMENTS[element].bits >= 8}
_METADATA = "__metadata__"


def write(path: Path, content: Content) -> None:
    if _METADATA in content.tensors:
        raise RequestError(f"safetensors keeps the name {_METADATA!r} for itself; write .pt or .npz")
    tensors = {name: tensor for name, tensor in content.tensors.items() if name not in content.ties}
    # No gaps are allowed, so only putting the widest types first keeps every tensor aligned.
    order = sorted(tensors, key=lambda name: -tensors[name].element.itemsize)
    starts = dict(zip(order, accumulate((byte_size(tensors[name]) for name in order), initial=0), strict=False))
    metadata = {**content.metadata, **content.ties}
    entries: dict[str, object] = {_METADATA: metadata} if metadata else {}
    for name, tensor in tensors.items():
        span = (starts[name], starts[name] + byte_size(tensor))
        entries[name] = {"dtype": CODES[tensor.element.name], "shape": tensor.shape, "data_offsets": span}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    stream(path, list(tensors.values()), [8 + len(header) + starts[name] for name in tensors])
    patch(path, [(0, len(header).to_bytes(8, "little") + header)])
