"""safetensors: the length of a JSON header, the header, then the tensors end to end."""

import json

from tensorwright.core import limits
from tensorwright.core.elements import ELEMENTS
from tensorwright.core.errors import FormatError
from tensorwright.core.model import Model
from tensorwright.core.roles import role_by_name
from tensorwright.core.tensor import packed, stored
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


def matches(probe: Probe) -> bool:
    return True  # the registry's test of the first bytes is all the signature there is


def read(probe: Probe) -> Model:
    source = probe.source
    length = int.from_bytes(source.read(0, 8), "little")
    limits.check_header(source.name, length)
    source.check_range(8, length, "its header")
    header = json.loads(source.read(8, length))
    metadata = header.pop("__metadata__", None) or {}
    tensors = []
    for name, entry in header.items():
        if entry["dtype"] not in DTYPES:
            raise FormatError(f"{source.name}: tensor {name!r} has the unknown type {entry['dtype']!r}")
        element, (start, stop) = ELEMENTS[DTYPES[entry["dtype"]]], entry["data_offsets"]
        describe = packed if element.bits < 8 else stored
        tensor = describe(name, entry["shape"], element, source, 8 + length + start, role=role_by_name(name))
        if type(start) is not int or start < 0 or stop - start != (tensor.size * element.bits + 7) // 8:
            raise FormatError(f"{source.name} is damaged: bytes {start} to {stop} do not fit {tensor!r}")
        tensors.append(tensor)
    # save_model drops all but one name of a tied tensor, and records them here.
    aliases = {k: v for k, v in metadata.items() if isinstance(v, str) and v in header and k not in header}
    return Model(
        "safetensors",
        tensors,
        framework=FRAMEWORKS.get(metadata.get("format", "")),
        metadata={key: value for key, value in metadata.items() if key not in aliases},
        aliases=aliases,
    )
