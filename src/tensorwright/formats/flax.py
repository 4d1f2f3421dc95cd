"""Flax's msgpack: nested maps whose arrays are an extension type holding (shape, dtype, bytes).

msgpack decodes everything but those bytes, which it could not skip without reading.
"""

import re
from collections.abc import Callable
from typing import Any

from tensorwright.core import limits
from tensorwright.core.elements import ELEMENTS
from tensorwright.core.errors import FormatError
from tensorwright.core.graph import finite
from tensorwright.core.model import Model
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor, checked_shape, stored
from tensorwright.core.views import concatenate, reshape
from tensorwright.formats.probe import Probe
from tensorwright.formats.pytrees import role_of
from tensorwright.storage.sources import stream

_MAP_WITH_A_NAME = re.compile(rb"([\x81-\x8f]|\xde..|\xdf....)[\xa1-\xbf\xd9]", re.DOTALL)
_PARAMS = re.compile(rb"\xa6params[\x81-\x8f\xde]")
_ARRAY = re.compile(rb"[\x01\x03]\x93[\x90-\x9f].{0,80}?[\xa4-\xb3](b?float|u?int|bool|complex)", re.DOTALL)
_REACH = 1 << 18  # a configuration may come before the first array
_ARRAY_TYPES = (1, 3)  # an array, and a NumPy scalar
_EXTENSIONS = {0xC7: 1, 0xC8: 2, 0xC9: 4, 0xD4: 0, 0xD5: 0, 0xD6: 0, 0xD7: 0, 0xD8: 0}  # the bytes of each one's length
_BINARIES = {0xC4: 1, 0xC5: 2, 0xC6: 4}
_CHUNKED = "__msgpack_chunked_array__"


def matches(probe: Probe) -> bool:
    if not _MAP_WITH_A_NAME.match(probe.head):
        return False
    return bool(_PARAMS.search(probe.head) or _ARRAY.search(probe.source.read(0, min(_REACH, probe.source.size))))


def read(probe: Probe) -> Model:
    scanner = _Scanner(probe.source)
    tensors: list[Tensor] = []
    metadata: dict[str, Any] = {}

    def collect(keys: tuple[str, ...], item: Any) -> None:
        name = "/".join(keys)
        limits.check_name(probe.path, len(name))
        if isinstance(item, dict) and _CHUNKED in item:  # an array past 1 GiB
            shape = checked_shape(probe.path, name, list(item["shape"].values()))
            item = reshape(concatenate(list(item["chunks"].values())), shape)
        if isinstance(item, Tensor):
            item.name, item.role = name, role_of(keys)
            tensors.append(item)
        elif isinstance(item, dict):
            for key, inner in item.items():
                collect((*keys, key), inner)
        elif isinstance(item, int | float | str):
            metadata[name] = finite(item) if isinstance(item, float) else item

    collect((), scanner.item(""))
    spare = probe.source.size - scanner.position
    notes = [f"The last {spare:,} bytes of the file are no part of its tree."] if spare else []
    return Model("flax-msgpack", tensors, framework="flax", metadata=metadata, notes=notes)


class _Scanner:
    def __init__(self, source: Source) -> None:
        self._source, self._file, self.position = source, stream(source), 0

    def item(self, name: str, depth: int = 0) -> Any:
        """The next value. Lists come as maps keyed by position, and arrays as tensors."""
        limits.check_nesting(self._source.name, depth)
        start, first = self.position, self._number(1)
        if first in _EXTENSIONS:
            size = self._number(_EXTENSIONS[first]) if _EXTENSIONS[first] else 1 << (first - 0xD4)
            kind, end = self._number(1), self.position + size
            self._source.check_range(self.position, size, f"tensor {name!r}")
            tensor = self._array(name, end) if kind in _ARRAY_TYPES else None
            self.position = end
            return tensor
        self.position = start
        if first >> 4 == 8 or first in (0xDE, 0xDF):
            keys = (str(self._plain()) for _ in range(self._decode(lambda u: u.read_map_header())))
        elif first >> 4 == 9 or first in (0xDC, 0xDD):
            keys = (str(k) for k in range(self._decode(lambda u: u.read_array_header())))
        else:
            return self._plain()
        return {key: self.item(f"{name}/{key}"[-limits.NAME_LENGTH :].lstrip("/"), depth + 1) for key in keys}

    def _array(self, name: str, end: int) -> Tensor:
        _, shape, dtype = self._decode(lambda u: (u.read_array_header(), u.unpack(), u.unpack()))
        if dtype not in ELEMENTS or dtype == "string":
            raise FormatError(f"{self._source.name}: tensor {name!r} has the unknown type {str(dtype)[:40]!r}")
        size = self._number(_BINARIES[self._number(1)])
        tensor = stored(name, shape, ELEMENTS[dtype], self._source, self.position)
        if size != tensor.nbytes or self.position + size != end:
            raise FormatError(f"{self._source.name} is damaged: {size:,} bytes do not fit {tensor!r}")
        return tensor

    def _number(self, size: int) -> int:
        self._source.check_range(self.position, size)
        self._file.seek(self.position)
        self.position += size
        return int.from_bytes(self._file.read(size))

    def _plain(self) -> Any:
        return self._decode(lambda unpacker: unpacker.unpack())

    def _decode(self, step: Callable[[Any], Any]) -> Any:
        import msgpack

        self._file.seek(self.position)
        unpacker = msgpack.Unpacker(self._file, read_size=256, max_array_len=limits.RANK, max_map_len=0)
        try:
            value = step(unpacker)
        except msgpack.UnpackException as error:
            raise FormatError(f"{self._source.name} is cut short or damaged at byte {self.position:,}") from error
        self.position += unpacker.tell()
        return value
