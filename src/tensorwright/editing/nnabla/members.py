"""The members of an edited .nnp. One that the edit does not reach is copied byte for byte."""

import shutil
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from io import BytesIO
from pathlib import Path

from tensorwright.core.source import Source
from tensorwright.formats.nnabla.document import Document, optimizer_of
from tensorwright.formats.nnabla.parameters import OPTIMIZER, PARAMETER, SOLVER, STATES
from tensorwright.storage import wire
from tensorwright.storage.records import Record
from tensorwright.storage.sources import Memory, stream

Retired = Mapping[str, Collection[str]]  # an optimizer -> the weights that it no longer trains


def write_archive(path: Path, document: Document, changed: Mapping[str, bytes], retired: Retired) -> None:
    """`changed` has the new text of each part that was edited."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, source in _members(document, changed, retired):
            entry = zipfile.ZipInfo(name)
            if document.archive and (old := document.archive.entries.get(name)):
                entry.date_time, entry.compress_type = old.date_time, old.compress_type
                entry.create_system, entry.external_attr = old.create_system, old.external_attr
            entry.file_size = source.size  # so that zipfile knows whether it needs 64-bit sizes
            with archive.open(entry, "w") as member:
                shutil.copyfileobj(stream(source), member)
            source.verify()


def _members(document: Document, changed: Mapping[str, bytes], retired: Retired) -> Iterator[tuple[str, Source]]:
    if document.archive is None:
        yield "nnp_version.txt", Memory("", b"0.1\n")
    for name in document.archive or changed:
        if document.archive and name not in changed:
            yield name, _without_state(name, document.archive[name], retired)
        elif name in document.binaries:  # its graph becomes text, which every release of nnabla reads alike
            yield f"{name}.nntxt" if document.archive else "network.nntxt", Memory(name, changed[name])
            weights = _rewritten(_whole(document.binaries[name]), lambda n, data: data if n == PARAMETER else None)
            yield name, Memory(name, weights)
        else:
            yield name, Memory(name, changed[name])


def _without_state(name: str, member: Source, retired: Retired) -> Source:
    """nnabla refuses a file whose solver has state for a weight that its optimizer does not train."""
    if retired and name.endswith(".protobuf.optimizer"):
        return Memory(name, _prune_protobuf(_whole(member), retired))
    if name.endswith(".h5.optimizer") and (weights := retired.get(optimizer_of(name))):
        return Memory(name, _prune_hdf5(_whole(member), weights))
    return member


def _whole(source: Source) -> bytes:
    data = source.read()
    source.verify()
    return data


def _prune_hdf5(data: bytes, weights: Collection[str]) -> memoryview:
    import h5py

    from tensorwright.storage.hdf5 import datasets

    buffer = BytesIO(data)
    with h5py.File(buffer, "r+") as file:
        for path in [path for path, _ in datasets(file, []) if path.rpartition("/")[0] in weights]:
            del file[path]
    return buffer.getbuffer()


def _prune_protobuf(data: bytes, retired: Retired) -> bytes:
    def optimizer(proto: bytes) -> bytes:
        weights = retired.get(Record.parse(proto).text(1), ())

        def keep(number: int, entry: bytes) -> bytes | None:
            return None if number == STATES and Record.parse(entry).text(1) in weights else entry

        return _rewritten(proto, lambda number, solver: _rewritten(solver, keep) if number == SOLVER else solver)

    return _rewritten(data, lambda number, proto: optimizer(proto) if number == OPTIMIZER else proto)


def _rewritten(message: bytes, change: Callable[[int, bytes], bytes | None]) -> bytes:
    """A binary message in which each string or message field is what `change` makes of it, or is left out."""
    pieces, start = [], 0
    for field in wire.scan(Memory("a protobuf message", message)):
        if field.kind != wire.BYTES:
            pieces.append(message[start : field.stop])
        elif (payload := change(field.number, message[field.start : field.stop])) is not None:
            pieces += [wire.varint_bytes(field.number << 3 | wire.BYTES), wire.varint_bytes(len(payload)), payload]
        start = field.stop
    return b"".join(pieces)
