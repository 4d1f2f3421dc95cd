"""Writing named tensors. A writer lays its file out from the shapes, and `streaming` fills in the values."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from tensorwright.core.conversions import cast
from tensorwright.core.elements import ELEMENTS
from tensorwright.core.errors import RequestError
from tensorwright.core.tensor import Tensor
from tensorwright.formats.writers import numpy, pytorch, safetensors
from tensorwright.formats.writers.streaming import Content


class Writer(NamedTuple):
    format: str
    write: Callable[[Path, Content], None]
    elements: Collection[str]  # the element types that the format holds

    def hold(self, tensor: Tensor) -> Tensor:
        """The tensor itself, or its exact values in a wider type where the format lacks its own."""
        element = tensor.element
        if element.name in self.elements:
            return tensor
        if element.carrier == element.name:
            raise RequestError(
                f"tensor {tensor.name!r} is {element.name}, which {self.format} cannot hold; write .pt or .npz"
            )
        wide = "float32" if element.kind == "float" else "uint8" if element.name.startswith("u") else "int8"
        return cast(tensor, ELEMENTS[wide])


_PYTORCH = Writer("pytorch", pytorch.write, pytorch.ELEMENT_NAMES)
WRITERS: Mapping[str, Writer] = {
    ".pt": _PYTORCH,
    ".pth": _PYTORCH,
    ".safetensors": Writer("safetensors", safetensors.write, safetensors.CODES),
    ".npz": Writer("npz", numpy.write_npz, numpy.ELEMENT_NAMES),
    ".npy": Writer("npy", numpy.write_npy, numpy.ELEMENT_NAMES),
}


def writer_for(path: Path) -> Writer:
    if path.suffix.lower() not in WRITERS:
        raise RequestError(f"cannot write {path}: its suffix picks the format, and must be one of {', '.join(WRITERS)}")
    return WRITERS[path.suffix.lower()]


__all__ = ["WRITERS", "Content", "Writer", "writer_for"]
