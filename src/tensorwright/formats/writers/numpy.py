""".npy and .npz, in version 1.0 of the format, which every NumPy reads."""

import io
from pathlib import Path

from numpy.lib.format import write_array_header_1_0

from tensorwright.core.elements import ELEMENTS
from tensorwright.core.tensor import Tensor
from tensorwright.formats.writers.archive import Member, write_archive
from tensorwright.formats.writers.streaming import Content, patch, stream

ELEMENT_NAMES = frozenset(name for name, element in ELEMENTS.items() if element.carrier == name)


def write_npy(path: Path, content: Content) -> None:
    (tensor,) = content.tensors.values()
    header = _header(tensor)
    stream(path, [tensor], [len(header)])
    patch(path, [(0, header)])


def write_npz(path: Path, content: Content) -> None:
    """The format knows no ties, so each name gets a copy."""
    write_archive(path, [Member(f"{name}.npy", _header(tensor), tensor) for name, tensor in content.tensors.items()])


def _header(tensor: Tensor) -> bytes:
    header = io.BytesIO()
    write_array_header_1_0(header, {"descr": tensor.dtype.str, "fortran_order": False, "shape": tensor.shape})
    return header.getvalue()
