"""NumPy's .npy, a header and one array, and .npz, a zip of them."""

import ast
import re
from functools import lru_cache
from typing import Any

from tensorwright.core.errors import FormatError
from tensorwright.core.model import Model
from tensorwright.core.roles import role_by_name
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor
from tensorwright.formats.probe import Probe
from tensorwright.storage.arrays import array_tensors
from tensorwright.storage.sources import stream

MAGIC = b"\x93NUMPY"
_MOST_HEADER_BYTES = 1 << 18  # it is parsed as Python, which is slow; NumPy itself stops at 10,000
_OBJECTS = re.compile(r"'\|O\d?'")


def matches(probe: Probe) -> bool:
    if not probe.is_zip:
        return probe.head.startswith(MAGIC)
    try:
        names = _members(probe)
    except FormatError:
        return probe.head[30 : 30 + int.from_bytes(probe.head[26:28], "little")].endswith(b".npy")
    # Keras and others keep an array or two in their own archives, beside a configuration.
    return not probe.archive or 2 * sum(name.endswith(".npy") for name in names) > len(names)


def read(probe: Probe) -> Model:
    found = Model("npz" if probe.is_zip else "npy", ())
    if not probe.is_zip:
        tensors = _arrays(probe.source, "", found)
    else:
        tensors = []
        for name in _members(probe):
            if name.endswith(".npy"):
                tensors += _arrays(probe.archive[name], name.removesuffix(".npy"), found)
            else:
                found.notes.append(f"the member {name!r} is not an array, and was passed over")
    return Model(found.format, tensors, metadata=found.metadata, notes=found.notes)


def _members(probe: Probe) -> list[str]:
    return [name for name in probe.archive if not name.startswith("__MACOSX/") and not name.endswith(".DS_Store")]


def _arrays(source: Source, name: str, found: Model) -> list[Tensor]:
    """The tensors of one .npy. Its plain values and anything worth a note go into `found`."""
    header, offset = _header(source)
    if not _OBJECTS.search(repr(header["descr"])):
        return _plain(source, offset, name or "array", header, found)
    from tensorwright.storage.unpickling import Contents, load

    file, contents = stream(source), Contents(source.name, source.size)
    file.seek(offset)
    contents.add(load(source, file), name)
    source.verify()
    found.metadata.update(contents.metadata)
    found.notes += contents.notes
    if not contents.tensors and not contents.metadata:
        found.notes.append(f"{name or 'the array'!r} holds Python objects, with no arrays among them")
    return contents.tensors


def _plain(source: Source, offset: int, name: str, header: dict[str, Any], found: Model) -> list[Tensor]:
    tensors = array_tensors(name, header["descr"], header["shape"], header["fortran_order"], source, offset)
    for tensor in tensors:
        tensor.role = role_by_name(tensor.name)
    end = offset + sum(tensor.nbytes for tensor in tensors)
    if end + len(MAGIC) < source.size and source.read(end, len(MAGIC)) == MAGIC:
        found.notes.append("more arrays were saved to the same open file; like numpy.load, this reads the first")
    return tensors


def _header(source: Source) -> tuple[dict[str, Any], int]:
    start = source.read(0, 12)
    if not start.startswith(MAGIC):
        raise FormatError(f"{source.name} is damaged: it does not start as an .npy file does")
    offset = 10 if start[6] == 1 else 12
    size = int.from_bytes(start[8:offset], "little")
    if size > _MOST_HEADER_BYTES:
        raise FormatError(f"{source.name}: its header claims {size:,} bytes, and the limit is {_MOST_HEADER_BYTES:,}")
    text = (start[offset:] + source.read(12, offset + size - 12)).decode("utf-8" if start[6] >= 3 else "latin-1")
    try:
        return _literal(text), offset + size
    except (SyntaxError, MemoryError) as error:  # the second is the parser's word for too much nesting
        raise FormatError(f"{source.name} is damaged: its header is not a Python literal") from error


@lru_cache(maxsize=64)  # a model's arrays have few shapes
def _literal(text: str) -> Any:
    return ast.literal_eval(re.sub(r"(?<=\d)L(?=[,)])", "", text))  # Python 2 wrote 3L for a long
