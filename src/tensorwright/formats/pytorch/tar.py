"""The layout of PyTorch's first releases: a tar of the storages, the tensors' descriptions and the pickle."""

import struct
import tarfile
from typing import Any

from tensorwright.core import limits
from tensorwright.core.errors import FormatError
from tensorwright.core.model import Model
from tensorwright.core.source import Source
from tensorwright.formats.pytorch.saved import as_model
from tensorwright.storage.sources import Part, stream
from tensorwright.storage.unpickling import Contents, load
from tensorwright.storage.unpickling.records import Record, Storage, integers
from tensorwright.storage.unpickling.storages import dtype_of, holder


def read(source: Source) -> Model:
    members = _members(source)
    objects: dict[int, Any] = _storages(members["storages"])
    objects |= _tensors(members["tensors"], objects)

    def persistent(identity: Any) -> object:
        return identity[0] if isinstance(identity, tuple) else objects[int(identity)]  # a tuple is a module's class

    contents = Contents(source.name, source.size)
    contents.add(load(members["pickle"], persistent=persistent))
    return as_model(contents, "torch.save, tar layout")


def _members(source: Source) -> dict[str, Source]:
    """Header by header: `tarfile.open` would allocate whatever size an extended header claims."""
    members: dict[str, Source] = {}
    offset = 0
    while offset < source.size and any(block := source.read(offset, tarfile.BLOCKSIZE)):
        try:
            entry = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
        except tarfile.TarError as error:
            raise FormatError(f"{source.name} is damaged: at byte {offset:,} of its tar, {error}") from error
        members[entry.name] = Part(source, offset + len(block), entry.size, f"{source.name} (member {entry.name})")
        offset += len(block) + -(-entry.size // len(block)) * len(block)
    if missing := {"storages", "tensors", "pickle"} - members.keys():
        raise FormatError(f"{source.name} is cut short or damaged: it has no member {min(missing)!r}")
    return members


def _storages(source: Source) -> dict[int, Storage]:
    """A count; then for each a pickle, its length and its elements; then a list of those that are part of another."""
    file = stream(source)
    sources: dict[str, Source] = {}
    storages = {}
    for _ in range(load(source, file)):
        key, _, kind = load(source, file)
        (key,), dtype = integers([key]), dtype_of(kind)
        size = int.from_bytes(file.read(8), "little") * holder(dtype).itemsize
        sources[str(key)] = Part(source, file.tell(), size)
        storages[key] = Storage(dtype, str(key), sources.__getitem__)
        file.seek(size, 1)
    for key, whole, start, _ in map(integers, load(source, file)):
        storages[key] = Storage(storages[whole].dtype, storages[whole].key, sources.__getitem__, start=start)
    return storages


def _tensors(source: Source, storages: dict[int, Storage]) -> dict[int, Record]:
    """A count; then for each a pickle, its rank, shape, strides and offset."""
    file = stream(source)
    tensors = {}
    for _ in range(load(source, file)):
        key, storage, _ = load(source, file)
        (rank,) = struct.unpack("<i4x", file.read(8))
        if not 0 <= rank <= limits.RANK:
            raise ValueError(f"a tensor claims {rank} axes")
        *numbers, offset = struct.unpack(f"<{2 * rank + 1}q", file.read(16 * rank + 8))
        # A tensor without axes was empty in those days.
        found = storages[integers([storage])[0]] if rank else None
        tensors[integers([key])[0]] = Record(
            "torch._utils._rebuild_tensor", (found, offset, numbers[:rank], numbers[rank:])
        )
    return tensors
