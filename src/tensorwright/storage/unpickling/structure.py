"""What a pickled object holds, under the keys by which its author would reach each part."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any, TypeAlias

from tensorwright.core import limits
from tensorwright.core.roles import role_by_name
from tensorwright.core.tensor import Role
from tensorwright.storage.settings import MOST_CHARACTERS, MOST_ENTRIES
from tensorwright.storage.unpickling import ndarrays
from tensorwright.storage.unpickling.records import Blob, Global, Key, Record, attributes, mapping, sequence

Member: TypeAlias = tuple[str, Any, Role | None]  # a key of "" adds nothing to the name

_SCHEDULE = re.compile(r"(lr_)?schedulers?(_state(_dict)?)?|(grad_|amp_|loss_)scaler(_state(_dict)?)?")
_BOOKKEEPING = re.compile(
    r"callbacks|loops|(datamodule_)?hyper_parameters|hparams|rngs?|(\w+_)?(rng|random)_?states?(_\w+)?"
    r"|loss(es)?|epoch|(global_)?step|iter(ation)?|(best|val|train|test)_?(loss|acc|prec|score|fitness)\w*"
)


def role_of_key(owner: object, key: str, value: object) -> Role | None:
    """The role of all that a checkpoint keeps under a key, where that tells."""
    entries = mapping(value)
    if "param_groups" in entries:
        return "optimizer"
    if "." in key or len(key) > 64:
        return None
    if entries or isinstance(value, list):
        if _SCHEDULE.fullmatch(key) or role_by_name(f"{key}.") == "optimizer":
            return "optimizer"
    elif isinstance(owner, Record) and owner.kind == "collections.OrderedDict":
        return None  # a state dict, in which even "epoch" is part of the model
    if not _BOOKKEEPING.fullmatch(key):
        return None
    # "best_acc_model" and a learned "loss" hold weights.
    return None if any(type(name) is str and name.endswith("weight") for name in islice(entries, 16)) else "work"


def is_module(record: Record) -> bool:
    fields = attributes(record)
    return ("_parameters" in fields and "_modules" in fields) or (record.kind.startswith("__torch__.") and bool(fields))


def module_members(module: Record) -> tuple[list[Member], list[Member]]:
    """What a module's state dict has, and its other attributes."""
    fields = attributes(module)
    if "_parameters" not in fields:  # TorchScript keeps all as attributes, and repeats RNN weights in a list
        found = _labelled(fields)
        return [m for m in found if m[0] != "_flat_weights"], [m for m in found if m[0] == "_flat_weights"]
    buffers = _labelled(mapping(fields.get("_buffers")), "buffer")
    unsaved = sequence(fields.get("_non_persistent_buffers_set")) or ()
    transient = {name for name in unsaved[: len(buffers)] if type(name) is str}
    state = _labelled(mapping(fields["_parameters"]), "weight") + [m for m in buffers if m[0] not in transient]
    others = [
        m for m in _labelled(fields) if m[0] not in ("_parameters", "_buffers", "_modules") and not _is_bare(m[1])
    ]
    # A quantized layer keeps its weights in an attribute.
    state += [m for m in others if m[0].startswith("_packed_")] + _labelled(mapping(fields["_modules"]))
    return state, [(key, value, None) for key, value, _ in buffers if key in transient] + others


def _is_bare(value: object) -> bool:
    """Every module has a dozen empty tables of hooks."""
    return isinstance(value, Record) and value.kind == "collections.OrderedDict" and not (value.entries or value.args)


def members(value: Any) -> list[Member]:
    if isinstance(value, dict):
        return _labelled(value)
    if not isinstance(value, Record):
        return [(str(k), item, None) for k, item in enumerate(value)]
    if (inner := _content(value)) is not value:
        return [("", inner, None)]
    entries, fields = mapping(value), attributes(value)
    found = _labelled(entries) + members(value.items or ())
    if not entries:
        found += members(value.args)
    if value.kind != "collections.OrderedDict":  # whose one attribute is a state dict's table of versions
        found += _labelled(fields) if fields else [("", value.state, None)]
    return found


def plain(value: object) -> object:
    """An object as `storage.settings` wants it."""
    if isinstance(value, Record):
        value = _content(value)
    if isinstance(value, Global):
        return value.name
    if isinstance(value, Blob) and value.is_text:
        return value.source.read(0, 4096).decode("utf-8", "ignore")
    if isinstance(value, Record):
        if value.kind.startswith("pathlib.") and all(type(part) is str for part in value.args[:64]):
            return "/".join(map(_printed, value.args[:64])).replace("//", "/")
        if is_module(value) or value.kind.startswith(("torch._utils.", "torch._tensor.", "numpy.")):
            return ndarrays.scalar(value)
        if len(value.args) == 1 and isinstance(value.args[0], str | int) and _is_choice(value):
            return value.args[0]
        value = value.items or mapping(value) or attributes(value)
    if isinstance(value, Mapping) and len(value) <= MOST_ENTRIES:
        return {key: item for key, item, _ in _labelled(value)}
    return value


def _is_choice(record: Record) -> bool:
    """A member of an enum or a device, as against any call that a file might ask for."""
    return record.state is None and (record.kind == "torch.device" or record.kind.rpartition(".")[2][:1].isupper())


def _label(key: object, position: int) -> str:
    """A key as part of a name. An object that serves as a key, as parameters do in an optimizer, has its position."""
    value = key.value if isinstance(key, Key) else key
    if isinstance(value, Blob):  # too long for a name, which is an error only if a tensor lies under it
        return "?" * (limits.NAME_LENGTH + 1)
    if isinstance(value, Record):
        value = ndarrays.scalar(value)
    parts = value if isinstance(value, tuple) and 0 < len(value) < 9 else (value,)
    if not all(isinstance(part, str | bytes | int | float) for part in parts):
        return str(position)
    return ".".join(_printed(part) for part in parts)


def _printed(part: object) -> str:
    part = part[:MOST_CHARACTERS] if isinstance(part, str | bytes) else part
    return part.decode("utf-8", "backslashreplace") if isinstance(part, bytes) else str(part)


def _labelled(entries: Mapping[Any, Any], role: Role | None = None) -> list[Member]:
    return [(key if type(key) is str else _label(key, k), item, role) for k, (key, item) in enumerate(entries.items())]


def _content(record: Record) -> Any:
    """What a mere container holds, and any other record itself."""
    if record.kind.startswith("torch.jit._pickle.") and record.args:  # TorchScript tags its lists and dicts
        return record.args[0]
    if record.kind.startswith("omegaconf.") and "_parent" in (fields := attributes(record)):
        return fields.get("_content", fields.get("_val"))
    parts = ndarrays.parts(record)
    if parts and isinstance(parts.data, list):  # an array of objects; np.save wraps a dict in one without axes
        return parts.data[0] if parts.shape == () and parts.data else parts.data
    return record if (items := sequence(record)) is None else items
