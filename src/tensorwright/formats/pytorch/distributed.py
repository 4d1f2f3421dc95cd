"""`torch.distributed.checkpoint`: a pickled `.metadata`, and each rank's `torch.save` zips laid end to end."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.model import Model
from tensorwright.core.roles import role_by_name
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor, checked_shape
from tensorwright.core.values import Fill, Values
from tensorwright.core.views import concatenate
from tensorwright.formats.probe import Probe
from tensorwright.formats.pytorch.saved import as_model, load_nested
from tensorwright.storage.sources import Part
from tensorwright.storage.unpickling import Contents, load
from tensorwright.storage.unpickling.records import attributes, integers, mapping, text
from tensorwright.storage.unpickling.storages import holder

_OPTIMIZER = re.compile(r"(^|\.)(optim\w*\.(\d+\.)?state|param_groups)\.")


class _Chunk(NamedTuple):
    corner: tuple[int, ...]  # where it starts in the whole tensor
    source: Source


def read(index: Probe) -> Model:
    metadata = attributes(load(index.source))
    chunks = _chunks(index, mapping(metadata["storage_data"]))
    contents = Contents(index.source.name, sum(file.size for file in index.opened.values()))
    for name, entry in mapping(metadata["state_dict_metadata"]).items():
        fields = attributes(entry)
        role = "optimizer" if _OPTIMIZER.search(text(name)) else role_by_name(name)
        if "size" in fields:
            contents.tensors.append(_tensor(index.source.name, name, fields, chunks.get(name, [])))
            contents.tensors[-1].role = role
        elif "param_groups" not in name:  # any other object is a small file of its own; these are a great many
            contents.add(load_nested(chunks[name][0].source), name, role)
    ranks = len({path.name.split("_")[2] for path in index.opened if re.match(r"__\d+_", path.name)})
    return as_model(contents, f"torch.distributed.checkpoint, {ranks} rank{'s' * (ranks != 1)}")


def _chunks(index: Probe, places: dict[Any, Any]) -> dict[str, list[_Chunk]]:
    by_file: dict[str, list[tuple[str, tuple[int, ...], int, int]]] = {}
    for key, place in places.items():
        what, where = attributes(key.value), attributes(place)
        if where.get("transform_descriptors"):
            raise FormatError(f"{index.path}: its chunks are compressed or encrypted; save it without extensions")
        offset, length = integers([where["offset"], where["length"]])
        entry = text(what["fqn"]), integers(what.get("offset") or ()), offset, length
        by_file.setdefault(text(where["relative_path"]), []).append(entry)
    chunks: dict[str, list[_Chunk]] = {}
    for file, entries in by_file.items():
        path = index.side(file)
        size = index.open(path).size if path.is_file() else -1
        if lost := list(dict.fromkeys(name for name, _, offset, length in entries if offset + length > size)):
            more = f" and {len(lost) - 3:,} more" if lost[3:] else ""
            state = "is missing" if size < 0 else "is cut short"
            raise FormatError(f"{path} {state}, and with it all or part of {', '.join(map(repr, lost[:3]))}{more}")
        if sum(length for *_, length in entries) > size:
            raise FormatError(f"{index.path} is damaged: the chunks that it lists in {file} overlap")
        for name, corner, offset, length in entries:
            chunks.setdefault(name, []).append(_Chunk(corner, Part(index.open(path), offset, length)))
    return chunks


def _tensor(file: str, name: str, fields: Mapping[str, Any], chunks: list[_Chunk]) -> Tensor:
    properties = fields["properties"]
    dtype = text(attributes(properties).get("dtype") or properties.state[0]).removeprefix("torch.")
    shape, element = checked_shape(file, name, integers(fields["size"])), holder(dtype)

    def assemble() -> Tensor:
        with parsing(file):
            pieces = [(chunk.corner, piece) for chunk in chunks if (piece := _piece(name, chunk.source)).size]
            whole = _join(sorted(pieces, key=lambda piece: piece[0]), 0)
            if (whole.shape, whole.element) != (shape, element):
                raise ValueError(f"the chunks of {name!r} make {whole!r}, and its shape should be {shape}")
            return whole

    return Tensor(name, shape, element, _Deferred(assemble))


def _piece(name: str, source: Source) -> Tensor:
    contents = Contents(source.name, source.size)
    contents.add(load_nested(source), name)
    return contents.tensors[0]


def _join(pieces: list[tuple[tuple[int, ...], Tensor]], axis: int) -> Tensor:
    """Pieces, sorted by their corners, that agree on the axes before `axis`."""
    corner, first = pieces[0]
    if axis == len(corner):
        return first
    slabs, reached = [], 0
    for start, group in groupby(pieces, lambda piece: piece[0][axis]):
        if start != reached:
            raise ValueError(f"the chunks of {first.name!r} leave a gap or overlap at {reached} on axis {axis}")
        slabs.append(_join(list(group), axis + 1))
        reached += slabs[-1].shape[axis]
    return concatenate(slabs, axis)


@dataclass(slots=True, eq=False)
class _Deferred(Values):
    """Each chunk has a zip directory and a pickle of its own, and listing the tensors needs neither."""

    assemble: Callable[[], Tensor]
    whole: Tensor | None = None

    def reader(self) -> Fill:
        self.whole = self.whole or self.assemble()
        return self.whole.reader()

    def verify(self) -> None:
        if self.whole:
            self.whole.values.verify()
