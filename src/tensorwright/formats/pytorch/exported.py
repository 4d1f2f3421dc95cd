"""`torch.export.save` (.pt2): a JSON graph, and weights that are raw members or, before 2.9, a `torch.save` file."""

import json
import re
from typing import Any

from tensorwright.core.errors import FormatError
from tensorwright.core.graph import Graph
from tensorwright.core.model import Model
from tensorwright.core.source import Source
from tensorwright.core.tensor import Role, Tensor
from tensorwright.formats.pytorch.program import DTYPES, graph, stored_inputs
from tensorwright.formats.pytorch.saved import as_model, is_big_endian, load_nested, member, member_name
from tensorwright.storage.archive import Archive
from tensorwright.storage.unpickling import Contents
from tensorwright.storage.unpickling.records import Storage
from tensorwright.storage.unpickling.tensors import meta_tensor, view

_OLD_PROGRAM = "serialized_exported_program.json"


def read(archive: Archive, root: str) -> Model:
    pattern = re.compile(re.escape(member_name(root, "")) + rf"(?:models/([^/]+)\.json|{_OLD_PROGRAM})")
    programs = {m[1] or "": json.loads(archive.read(m[0])) for name in archive if (m := pattern.fullmatch(name))}
    if not programs:
        raise FormatError(f"{archive.source.name} holds compiled code only; open the file from torch.export.save")
    contents = Contents(archive.source.name, archive.source.size)
    prefixes = {name: name if len(programs) > 1 else "" for name in programs}
    for name, program in programs.items():
        first = len(contents.tensors)
        for kind in ("weights", "constants"):
            contents.add(_payloads(archive, root, name, kind), prefixes[name])
        roles: dict[str, Role] = dict(stored_inputs(program, prefixes[name]).values())
        for tensor in contents.tensors[first:]:
            tensor.role = roles.get(tensor.name, tensor.role)

    def graphs() -> list[Graph]:
        return [graph(name or "model", program, prefixes[name]) for name, program in programs.items()]

    version = next(iter(programs.values())).get("torch_version")
    return as_model(contents, f"torch.export {version}" if version else "torch.export", graphs)


def _payloads(archive: Archive, root: str, model: str, kind: str) -> Any:
    """A model's "weights" or "constants", by name."""
    folder = member_name(root, f"data/{kind}/")
    config = f"{folder}{model}_{kind}_config.json"
    if config not in archive:
        old = member_name(root, "serialized_state_dict" if kind == "weights" else "serialized_constants")
        files = [archive[name] for name in (f"{folder}{model}.pt", f"{old}.pt", f"{old}.json") if name in archive]
        if not files and kind == "weights":
            raise FormatError(f"{archive.source.name} is damaged: it has no member {config!r}")
        return load_nested(files[0]) if files and files[0].size else {}
    big_endian, loaded, payloads = is_big_endian(archive, root), {}, {}
    for name, entry in json.loads(archive.read(config))["config"].items():
        source = member(archive, folder + entry["path_name"])
        if not entry["use_pickle"]:
            payloads[name] = _raw(name, entry["tensor_meta"], source, big_endian)
        elif source.read(0, 2) == b"PK":  # a tensor subclass; a script object is a bare pickle
            if source not in loaded:
                loaded[source] = load_nested(source)
            payloads[name] = loaded[source]
    return payloads


def _raw(name: str, meta: dict[str, Any], source: Source, big_endian: bool) -> Tensor:
    dtype = DTYPES[meta["dtype"]]
    shape, strides = ([n["as_int"] for n in meta[key]] for key in ("sizes", "strides"))
    if not source.size and 0 not in shape:
        return meta_tensor(source.name, name, dtype, shape)
    storage = Storage(dtype, name, lambda key: source, big_endian)
    return view(name, storage, dtype, meta["storage_offset"]["as_int"], shape, strides)
