"""The tensors of an IR: Const layers from version 10 on, and shapeless blobs inside layers before that."""

import struct
from collections.abc import Sequence
from itertools import pairwise
from math import prod
from xml.etree.ElementTree import Element

from tensorwright.core.elements import ELEMENTS, Array
from tensorwright.core.errors import FormatError
from tensorwright.core.graph import Names
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor, checked_shape, packed, stored
from tensorwright.core.values import Computed, Encoded
from tensorwright.formats.datafiles import DataFiles
from tensorwright.formats.probe import Probe
from tensorwright.storage.bitstream import BitStream

# Both vocabularies, in lower case: a Const's `element_type` and a port's `precision`.
TYPES = {
    **{f"{prefix}{bits}": f"float{bits}" for prefix in ("f", "fp") for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (1, 2, 4, 8, 16, 32, 64)},
    "boolean": "bool",
    "bool": "bool",
    "bin": "uint1",
    "bf16": "bfloat16",
    "q78": "int16",
    "string": "string",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
    "f4e2m1": "float4_e2m1fn",
    "u3": "uint8",
    "u6": "uint8",
    "nf4": "float32",
    **dict.fromkeys(("dynamic", "undefined"), "uint8"),  # of an empty Const that stands for an absent input
}
_ENCODED_BITS = {"u3": 3, "u6": 6, "nf4": 4}  # types that no array has, and that are widened on reading
_NF4 = (
    *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635),
    *(-0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725),
    *(0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
)


class Weights:
    def __init__(self, probe: Probe, precision: str | None) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.names = Names()  # of tensors and of the values between nodes, which must not be taken for each other
        self.data_files = DataFiles(probe)
        self._file, self._bin, self._precision = probe.path, probe.path.with_suffix(".bin").name, precision

    def add_constant(self, name: str, layer: Element) -> str:
        data = layer.find("data[@offset]")
        if data is None:
            [blob] = _blobs(layer)
            return self._add(name, blob, self._blob_type(blob, layer), _dims(layer.find("output/port")))
        shape = _numbers(data.attrib["shape"]) if "shape" in data.attrib else _dims(layer.find("output/port"))
        return self._add(name, data, data.get("element_type") or self._blob_type(data, layer), shape)

    def add_blobs(self, name: str, layer: Element, settings: dict[str, str]) -> list[str]:
        added = []
        for blob in _blobs(layer):
            kind = self._blob_type(blob, layer)
            count = int(blob.attrib["size"]) * 8 // self._bits(name, kind)
            shape = _kernel_shape(layer, settings, count) if blob.tag == "weights" else []
            added.append(self._add(f"{name}/{blob.tag}", blob, kind, shape if shape else [count]))
        return added

    def add_mean_images(self, net: Element) -> None:
        for step in net.iterfind("pre-process"):
            kind = step.get("mean-precision", "FP32")
            for channel, blob in enumerate(step.iterfind("channel/mean[@offset]")):
                name = f"pre-process/mean_{channel}"
                self._add(name, blob, kind, [int(blob.attrib["size"]) * 8 // self._bits(name, kind)])

    def _blob_type(self, blob: Element, layer: Element) -> str:
        """Each version has it in another place."""
        places = (blob, layer, *layer.iterfind("output/port"))
        return next(filter(None, (place.get("precision") for place in places)), self._precision or "FP32")

    def _bits(self, name: str, kind: str) -> int:
        if kind.lower() not in TYPES:
            raise FormatError(f"{self._file}: tensor {name!r} has the unknown type {kind!r}")
        return _ENCODED_BITS.get(kind.lower()) or ELEMENTS[TYPES[kind.lower()]].bits

    def _add(self, name: str, place: Element, kind: str, dims: Sequence[int]) -> str:
        name = self.names.unique(name)
        shape, size = checked_shape(self._file, name, dims), int(place.attrib["size"])
        needed = size if kind.lower() == "string" else (prod(shape) * self._bits(name, kind) + 7) // 8
        if size != needed > 0:
            raise FormatError(
                f"{self._file} is damaged: tensor {name!r}, {kind} of shape {shape}, needs {needed:,} bytes, "
                f"and has {size:,}"
            )
        if source := self.data_files.range(self._bin, int(place.attrib["offset"]), needed, name):
            self.tensors[name] = _tensor(name, shape, kind.lower(), source)
        return name


def _tensor(name: str, shape: tuple[int, ...], kind: str, source: Source) -> Tensor:
    element = ELEMENTS[TYPES[kind]]
    if kind == "string":
        return Tensor(name, shape, element, Computed(lambda: _strings(source), source.name, source.size))
    if kind == "nf4":
        return Tensor(name, shape, element, Encoded(source, 0, source.size, 2, 1, _from_nf4), encoding=kind)
    if kind in _ENCODED_BITS:
        return Tensor(name, shape, element, BitStream(source, _ENCODED_BITS[kind]), encoding=kind)
    if element.bits == 1:
        return Tensor(name, shape, element, BitStream(source, 1, "big"))
    return (packed if element.bits < 8 else stored)(name, shape, element, source)


def _from_nf4(raw: Array) -> Array:
    import numpy as np

    values: Array = np.array(_NF4, np.float32)[np.hstack([raw & 15, raw >> 4])]
    return values


def _strings(source: Source) -> Array:
    """A count, that many and one more offsets, then the text."""
    import numpy as np

    data = source.read()
    count = int.from_bytes(data[:4], "little")
    edges, text = struct.unpack_from(f"<{count + 1}I", data, 4), data[4 * count + 8 :]
    if list(edges) != sorted(edges) or edges[-1] > len(text):
        raise ValueError("the offsets of a tensor's strings are out of order")
    return np.array([text[start:stop] for start, stop in pairwise(edges)], object)


def _blobs(layer: Element) -> list[Element]:
    return [*layer.iterfind("blobs/*"), *(child for child in layer if child.tag in ("weights", "biases"))]


def _kernel_shape(layer: Element, settings: dict[str, str], count: int) -> list[int]:
    """The shape that the layer's own sizes give its weights; empty for a layer whose layout we do not know."""
    shape = []
    if layer.get("type") == "FullyConnected" and int(settings.get("out-size", 0)) > 0:
        shape = [int(settings["out-size"]), count // int(settings["out-size"])]
    elif layer.get("type") == "Convolution" and len(inputs := _dims(layer.find("input/port"))) > 1:
        kernel = settings.get("kernel") or f"{settings.get('kernel-y', 0)},{settings.get('kernel-x', 0)}"
        shape = [int(settings.get("output", 0)), inputs[1] // int(settings.get("group", 1)), *_numbers(kernel)]
    return shape if prod(shape) == count else []


def _numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",") if part.strip()]


def _dims(port: Element | None) -> list[int]:
    return [] if port is None else [int(dim.text or "") for dim in port.iterfind("dim")]
