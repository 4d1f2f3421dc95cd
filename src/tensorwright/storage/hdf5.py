"""HDF5 through h5py, which finds the datasets. Contiguous ones are then read by offset, outside its global lock.

The library is handed a stream, never a path, and only hard links are followed, so nothing that a file names is opened.
Listing uses h5py's low-level objects, which are much cheaper than its high-level ones.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import lru_cache
from io import BufferedIOBase
from math import prod
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5t

from tensorwright.core import limits
from tensorwright.core.elements import ELEMENTS, Array, Element, element_of
from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source
from tensorwright.core.tensor import Role, Tensor, checked_shape, stored
from tensorwright.storage.chunks import Chunked
from tensorwright.storage.sources import spooled, stream

# How an attribute whose type takes 20 bytes starts, in the layout that has no checksum.
_ATTRIBUTE = re.compile(rb"\x01\0..\x14\0", re.DOTALL)
_LONGEST_HEADER = 1 << 18  # a longer read is of values, and searching it would only cost time


class NotATensorError(FormatError):
    """A sound dataset that holds records or references, or whose values lie in another file."""


def open_hdf5(source: Source, resources: ExitStack) -> h5py.File:
    """Open the file for as long as `resources` lasts."""
    file = stream(resources.enter_context(closing(spooled(source))) if source.sequential else source)
    try:
        # Each dataset would keep a chunk cache of its own, and `Chunked` has no use for one.
        return resources.enter_context(h5py.File(_Guarded(file, source), "r", rdcc_nbytes=0))
    except OSError as error:
        raise FormatError(f"{source.name} is cut short or damaged: {error}") from error


class _Guarded:
    """The file as the library sees it, checked for two things that it believes.

    A heap of strings in which an object has no length would hold it for ever. It allocates and clears whatever length
    a string claims before it looks in that heap.
    """

    def __init__(self, file: BufferedIOBase, source: Source) -> None:
        self._file, self._name, self._size = file, source.name, source.size
        self.seek, self.tell, self.read = file.seek, file.tell, file.read

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer)
        data, end = memoryview(buffer)[:count], self.tell()
        if count >= 16 and bytes(data[:5]) == b"GCOL\x01":
            self._check_heap(end - count)
        elif count <= _LONGEST_HEADER:
            for found in _ATTRIBUTE.finditer(data):
                self._check_attribute(end - count + found.start())
        self.seek(end)
        return count

    def _check_attribute(self, start: int) -> None:
        """Its message has a kind and a size; then come its name, type and shape, each padded to 8, and its values."""
        self.seek(max(start - 8, 0))
        kind, size, name, shape = struct.unpack("<HH6xH2xH", self.read(16).ljust(16))
        message, name, shape = self.read(max(size - 8, 0) if kind == 12 else 0), name + -name % 8, shape + -shape % 8
        if message[name : name + 1] == b"\x19" and message[name + 4 : name + 8] == b"\x10\0\0\0":
            _check_lengths(self._name, message[name + 24 + shape :], self._size)

    def _check_heap(self, start: int) -> None:
        """The heap's header and each object's take 16 bytes, and end with a length."""
        self.seek(start + 8)
        size, position = int.from_bytes(self.read(8), "little"), 16
        while position + 16 <= size:
            self.seek(start + position)
            header = self.read(16)
            length = int.from_bytes(header[8:], "little")
            step = 16 + length + -length % 8 if any(header[:2]) else length  # object 0 is the free space
            if not 0 < step <= size - position:
                raise FormatError(f"{self._name} is damaged: its heap of strings at byte {start:,} does not add up")
            position += step


def _check_lengths(what: str, references: bytes, most: int) -> None:
    """A string of variable length is stored as 16 bytes: its length, then its place in a heap."""
    for (length,) in struct.iter_unpack("<I12x", references[: len(references) // 16 * 16]):
        if length > most:
            raise FormatError(f"{what} is damaged: a string claims {length:,} bytes, and there are {most:,}")


def walk(group: h5py.Group, notes: list[str] | None = None) -> Iterator[tuple[str, h5g.GroupID | h5d.DatasetID]]:
    """Every group and dataset below a group, each group before what it holds.

    Links that are not followed are added to `notes`. Without `notes`, a link to another file is a ValueError.
    """
    seen = {h5o.get_info(group.id).addr}
    stack = [("", group.id, iter(_links(group.id)))]
    while stack:
        prefix, parent, links = stack[-1]
        for name, kind, address in links:
            path = prefix + name.decode(errors="replace")
            if kind != h5l.TYPE_HARD or address in seen:
                inside = kind in (h5l.TYPE_HARD, h5l.TYPE_SOFT)
                note = f"{path} is a link to another {'part of the file' if inside else 'file'}, and was not followed"
                if notes is not None:
                    notes.append(note)
                elif not inside:
                    raise ValueError(note)
                continue
            child = h5o.open(parent, name)
            if isinstance(child, h5d.DatasetID):
                yield path, child
            elif isinstance(child, h5g.GroupID):
                if len(stack) > limits.NESTING:
                    raise RecursionError
                seen.add(address)
                yield path, child
                stack.append((f"{path}/", child, iter(_links(child))))
                break
        else:
            stack.pop()


def _links(group: h5g.GroupID) -> list[tuple[bytes, int, int]]:
    links: list[tuple[bytes, int, int]] = []
    group.links.iterate(lambda name, link: links.append((name, link.type, link.u)), info=True)
    return links


def child(group: h5py.Group, name: str) -> h5g.GroupID | h5d.DatasetID | None:
    """What a group holds under that name, unless it is only a link."""
    links, key = group.id.links, name.encode()
    return h5o.open(group.id, key) if links.exists(key) and links.get_info(key).type == h5l.TYPE_HARD else None


def is_group(item: object) -> bool:
    return isinstance(item, h5g.GroupID)


def datasets(group: h5py.Group, notes: list[str] | None = None) -> Iterator[tuple[str, h5py.Dataset]]:
    """Every dataset below a group, with its path from there, in text order."""
    for path, item in walk(group, notes):
        if isinstance(item, h5d.DatasetID):
            yield path, h5py.Dataset(item, readonly=True)


def attribute(item: h5g.GroupID | h5d.DatasetID, name: str) -> Any:
    """An attribute as a plain value, text as str. None if there is none, or if it is neither numbers nor text."""
    if not h5a.exists(item, name.encode()):
        return None
    found = h5a.open(item, name.encode())
    dtype, shape = _type(found.get_type().encode())[0], found.shape
    if shape is None or not (dtype.kind in "biuf" or h5py.check_string_dtype(dtype)):
        return None
    limits.check_header(f"attribute {name!r}", prod(shape) * dtype.itemsize, "value")
    values = np.zeros(shape, dtype)
    found.read(values)
    if dtype.kind in "biuf":
        return (values if np.isfinite(values).all() else values.astype(str)).tolist()  # JSON has no NaN
    texts = [text.decode(errors="replace") for text in values.ravel().tolist()]
    return texts if shape else texts[0]


def tensor(
    name: str, dataset: h5py.Dataset | h5d.DatasetID, source: Source, role: Role = "weight", opaque: str = ""
) -> Tensor:
    """Describe a dataset of the file opened from `source`. `opaque` is the element that unlabelled bytes hold."""
    item = dataset if isinstance(dataset, h5d.DatasetID) else dataset.id
    dtype, element, standard = _type(item.get_type().encode())
    if dtype.kind == "V" and not dtype.names and not dtype.shape:
        # h5py stores the types of ml_dtypes as opaque bytes, and Keras 3 names the type in an attribute.
        element = ELEMENTS.get(str(attribute(item, "dtype") or opaque))
        if element and (element.carrier == element.name or element.itemsize != dtype.itemsize):
            element = None
    if element is None:
        raise NotATensorError(f"{source.name}: {name!r} holds {str(dtype)[:60]}, not numbers or text")
    shape = item.shape
    shape = (0,) if shape is None else checked_shape(source.name, name, shape)
    if standard and not source.sequential:
        offset = item.get_offset()
        if offset is not None and item.get_storage_size() == prod(shape) * dtype.itemsize > 0:
            return stored(name, shape, element, source, offset, big_endian=dtype.byteorder == ">", role=role)
    return Tensor(name, shape, element, _through_library(name, item, shape, element, source), role)


def _through_library(
    name: str, item: h5d.DatasetID, shape: tuple[int, ...], element: Element, source: Source
) -> Chunked:
    layout = item.get_create_plist()
    if layout.get_external_count() or layout.get_layout() == h5d.VIRTUAL:
        raise NotATensorError(f"{source.name}: the values of {name!r} lie in another file, which was not opened")
    chunk = layout.get_chunk() if layout.get_layout() == h5d.CHUNKED else (1,) * len(shape)
    if len(chunk) != len(shape):
        raise FormatError(f"{source.name} is damaged: {name!r} has the shape {shape}, in chunks of {chunk}")

    def load(box: tuple[slice, ...]) -> Array:
        if not item.valid:
            source.read(0, 1)  # raises the error for a closed file
        if element.name == "string" and item.dtype.hasobject and (offset := item.get_offset()):
            _check_lengths(source.name, source.read(offset, item.get_storage_size()), source.size)
        # Slices would turn a lone opaque value or string into a Python object.
        values: Array = h5py.Dataset(item, readonly=True)[box or ...]
        return values.view(element.carrier) if values.dtype.kind == "V" else values

    return Chunked(f"{source.name}: tensor {name!r}", shape, chunk, item.dtype.itemsize, source.size, load, source)


@lru_cache(maxsize=64)
def _type(encoded: bytes) -> tuple[np.dtype[Any], Element | None, bool]:
    """A stored type's dtype and element, and whether its bytes are the dtype's own. Working these out is slow."""
    stored_type = h5t.decode(encoded)
    dtype = stored_type.dtype
    if dtype.hasobject or dtype.kind == "S":
        return dtype, ELEMENTS["string"] if h5py.check_string_dtype(dtype) else None, False
    element = element_of(dtype) if dtype.name in ELEMENTS else None
    return dtype, element, stored_type == h5t.py_create(dtype, logical=True)
