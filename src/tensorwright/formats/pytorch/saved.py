"""What `torch.save`, `torch.jit.save` and `pickle.dump` write."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tensorwright.core.errors import FormatError
from tensorwright.core.graph import Graph
from tensorwright.core.model import Model
from tensorwright.core.source import Source
from tensorwright.storage.archive import Archive
from tensorwright.storage.sources import stream
from tensorwright.storage.unpickling import Contents, load
from tensorwright.storage.unpickling.storages import load_legacy, persistent


def as_model(contents: Contents, producer: str, graphs: Callable[[], list[Graph]] = list) -> Model:
    metadata = contents.metadata
    if "" in contents.modules and contents.modules[""].kind != "?":  # dill pickles a class by value
        metadata = {"class": contents.modules[""].kind} | metadata
    return Model(
        "pytorch",
        contents.tensors,
        framework="pytorch",
        producer=producer,
        metadata=metadata,
        graphs=graphs,
        notes=contents.notes,
        native=contents.modules,
    )


def read_zip(archive: Archive, root: str) -> Model:
    contents = Contents(archive.source.name, archive[member_name(root, "data.pkl")].size)
    contents.add(load_member(archive, root, "data"))
    if member_name(root, "constants.pkl") not in archive:
        model = as_model(contents, "torch.save")
        if start := min(entry.header_offset for entry in archive.entries.values()):
            model.notes.append(f"the {start:,} bytes before its last save were passed over; torch.load refuses it")
        return model
    # Freezing turns every weight into a constant, which the code calls CONSTANTS.c0, CONSTANTS.c1 and so on.
    first, frozen = len(contents.tensors), not contents.tensors
    constants = load_member(archive, root, "constants")
    contents.add({f"c{k}": constant for k, constant in enumerate(constants)}, "CONSTANTS", "constant")
    for tensor in contents.tensors[first:] if frozen else ():
        if tensor.ndim and (tensor.element.kind == "float" or tensor.quantization):
            tensor.role = "weight"
    return as_model(contents, "TorchScript")


def read_legacy(source: Source) -> Model:
    contents = Contents(source.name, source.size)
    root, end = load_legacy(source)
    contents.add(root)
    model = as_model(contents, "torch.save, legacy layout")
    if end < source.size:
        model.notes.append(f"{source.size - end:,} bytes after the first object were passed over, as torch.load does")
    return model


def read_pickle(source: Source) -> Model:
    file, roots = stream(source), []
    while source.size - file.tell() > 2:  # people dump one array after another; two bytes are a line's end
        roots.append(load(source, file))
    contents = Contents(source.name, source.size)
    contents.add(roots[0] if len(roots) == 1 else roots)
    model = as_model(contents, "pickle")
    if not contents.rebuilder.met_torch:
        model.format, model.framework = "pickle", None
    return model


def load_nested(source: Source) -> Any:
    """The object in a whole `torch.save` zip that lies inside another file."""
    archive = Archive(source)
    return load_member(archive, next(iter(archive), "").partition("/")[0], "data")


def load_member(archive: Archive, root: str, stem: str) -> Any:
    """The object in `stem.pkl`, whose storages are the members of the folder `stem`."""
    folder = member_name(root, stem)

    def locate(key: str) -> Source:
        return member(archive, f"{folder}/{key}")

    source = member(archive, f"{folder}.pkl")
    found = load(source, persistent=partial(persistent, locate=locate, big_endian=is_big_endian(archive, root)))
    source.verify()
    return found


def is_big_endian(archive: Archive, root: str) -> bool:
    name = member_name(root, "byteorder")
    return name in archive and archive.read(name) == b"big"


def member(archive: Archive, name: str) -> Source:
    if name not in archive:
        raise FormatError(f"{archive.source.name} is damaged: it has no member {name!r}")
    return archive[name]


def member_name(root: str, name: str) -> str:
    return f"{root}/{name}" if root else name
