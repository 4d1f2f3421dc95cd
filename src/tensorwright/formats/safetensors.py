"""safetensors: the length of a JSON header, the header, then the tensors end to end."""

import json
import re
from itertools import groupby, pairwise
from sys import intern
from typing import Any, TypeAlias

from tensorwright.core import limits
from tensorwright.core.elements import ELEMENTS
from tensorwright.core.errors import FormatError
from tensorwright.core.model import Model
from tensorwright.core.patterns import natural_order
from tensorwright.core.roles import role_by_name
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor, packed, stored
from tensorwright.formats.folders import read_json
from tensorwright.formats.probe import Probe

DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F4": "float4_e2m1fn",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
FRAMEWORKS = {"pt": "pytorch", "tf": "tensorflow", "flax": "flax"}
Entry: TypeAlias = tuple[str, tuple[int, ...], int, int]  # type, shape, first byte, end
_AFTER_A_NUMBER = re.compile(r"(?<=\d)[./]")


def matches(probe: Probe) -> bool:
    # The registry saw a length and a brace. So starts a Torch7 table of 123 entries, but JSON holds no zeros.
    return b"\0" not in probe.head[8:12]


def read(probe: Probe) -> Model:
    source = probe.source
    length = int.from_bytes(source.read(0, 8), "little")
    limits.check_header(source.name, length)
    source.check_range(8, length, "its header")
    header = json.loads(source.read(8, length).decode(), object_hook=_compact)
    stated = header.pop("__metadata__", None) or {}
    tensors = [_tensor(name, entry, source, 8 + length) for name, entry in header.items()]
    spare = source.size - 8 - length - _bytes_used(header, source)
    if not _in_model_order(tensors):
        tensors.sort(key=lambda tensor: natural_order(tensor.name))
    # save_model drops all but one name of a tied tensor, and records them here.
    aliases = {k: v for k, v in stated.items() if isinstance(v, str) and v in header and k not in header}
    metadata = {key: value for key, value in stated.items() if key not in aliases}
    if (
        probe.path.name == "adapter_model.safetensors"
        and (config := probe.path.with_name("adapter_config.json")).is_file()
    ):
        metadata["adapter_config"] = read_json(probe, config)
    return Model(
        "safetensors",
        tensors,
        framework=FRAMEWORKS.get(stated.get("format", "")),
        metadata=metadata,
        aliases=aliases,
        notes=[f"{spare:,} bytes belong to no tensor, so the safetensors library refuses this file."] if spare else [],
    )


def _compact(table: dict[str, Any]) -> Any:
    """Each entry becomes a tuple as it is parsed: 100,000 dicts of lists would take more room than the tensors."""
    offsets = table.get("data_offsets")
    return (intern(table["dtype"]), tuple(table["shape"]), *offsets) if type(offsets) is list else table


def _in_model_order(tensors: list[Tensor]) -> bool:
    """The library sorts by type and then as text, layer 10 before layer 2. Its first releases scattered the blocks."""
    if all(a.name < b.name or a.element is not b.element for a, b in pairwise(tensors)):
        return False
    runs = [block for block, _ in groupby(_AFTER_A_NUMBER.split(tensor.name, 1)[0] for tensor in tensors)]
    return len(runs) <= 2 * len(set(runs))


def _tensor(name: str, entry: Entry, source: Source, base: int) -> Tensor:
    dtype, shape, start, stop = entry
    if dtype not in DTYPES:
        raise FormatError(f"{source.name}: tensor {name!r} has the unknown type {dtype!r}")
    element = ELEMENTS[DTYPES[dtype]]
    describe = packed if element.bits < 8 else stored
    tensor = describe(name, shape, element, source, base + start, role=role_by_name(name))
    if type(start) is not int or start < 0 or stop - start != (tensor.size * element.bits + 7) // 8:
        raise FormatError(f"{source.name} is damaged: bytes {start} to {stop} do not fit {tensor!r}")
    return tensor


def _bytes_used(header: dict[str, Entry], source: Source) -> int:
    """Two names may share a whole range, as a tie, but not part of one."""
    used, begin, end, last = 0, 0, 0, ""
    for name in sorted(header, key=lambda name: header[name][2]):
        _, _, start, stop = header[name]
        if start < stop and (start, stop) != (begin, end):
            if start < end:
                raise FormatError(f"{source.name} is damaged: the bytes of {last!r} and {name!r} overlap")
            used, begin, end, last = used + stop - start, start, stop, name
    return used
