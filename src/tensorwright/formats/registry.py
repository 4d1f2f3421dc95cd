"""One row per format. A row's module is imported only if the file could be of that format."""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import NamedTuple, Protocol, cast

from tensorwright.core.model import Model
from tensorwright.formats.probe import Probe

ENTRY_POINTS = "tensorwright.formats"


class Reader(Protocol):
    """What a format's module provides."""

    def matches(self, probe: Probe) -> bool:
        """Whether the content is of this format, sound or damaged."""

    def read(self, probe: Probe) -> Model:
        """Describe the tensors without reading their values."""


class Row(NamedTuple):
    module: str
    could_be: Callable[[Probe], bool]


def _is_json(probe: Probe) -> bool:
    return probe.text.startswith("{")


# Formats with a signature come first, and bare protobuf, which has none, last.
ROWS = (
    # A checkpoint's data shard is raw values, which can start like anything; only its name tells.
    Row("tensorflow", lambda p: ".data-0" in p.path.name),
    Row("gguf", lambda p: p.head.startswith(b"GGUF")),
    Row("tflite", lambda p: p.head[4:8] == b"TFL3"),
    Row("safetensors", lambda p: p.head[5:8] == b"\0\0\0" and p.head[8:].lstrip().startswith(b"{")),
    Row("torch7", lambda p: p.head[1:4] == b"\0\0\0" or p.head[:1].isdigit()),
    Row("pytorch", lambda p: p.is_zip or p.is_folder or p.head[:1] in b"\x80L(]}c" or p.is_tar),
    Row("numpy", lambda p: p.is_zip or p.head.startswith(b"\x93NUMPY")),
    Row("keras", lambda p: p.is_zip or p.is_hdf5 or _is_json(p) or any(n.endswith(".h5") for n in p.names)),
    Row("huggingface", lambda p: p.is_folder or _is_json(p)),
    Row("orbax", lambda p: p.is_folder),
    Row("openvino", lambda p: p.text.startswith("<") or p.path.suffix == ".bin"),
    Row("flax", lambda p: b"\x80" <= p.head[:1] <= b"\x8f" or p.head[:1] in (b"\xde", b"\xdf")),
    Row("onnx", lambda p: p.is_file and not p.is_zip and not p.is_hdf5),
    Row("nnabla", lambda p: p.is_file),
    Row("hdf5", lambda p: p.is_hdf5),
    Row("tensorflow", lambda p: not p.is_zip),
)


def built_in(probe: Probe) -> Iterator[Reader]:
    for row in ROWS:
        if row.could_be(probe):
            yield cast(Reader, import_module(f"tensorwright.formats.{row.module}"))


def plug_ins() -> Iterator[Reader]:
    """Other packages' formats. Looking for them is slow, so they are asked only about what we do not know."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS):
        yield entry.load()
