"""Element types, described without NumPy so that listing a file does not load it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import numpy as np

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
Kind: TypeAlias = Literal["float", "int", "bool", "complex", "string"]


class Element(NamedTuple):
    """One element type.

    `carrier` is the stock NumPy type that holds its bits in a block. Types that NumPy lacks travel as
    unsigned integers, one value to a byte or more, because ml_dtypes is slow to import and to compute with.
    """

    name: str
    bits: int
    kind: Kind
    carrier: str

    @property
    def itemsize(self) -> int:
        return (self.bits + 7) // 8

    @property
    def dtype(self) -> np.dtype[Any]:
        import numpy as np

        if self.carrier == self.name or self.kind == "string":
            return np.dtype(self.carrier)
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, self.name)
        return np.dtype(scalar)


_FLOAT8 = ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e4m3", "e3m4", "e4m3b11fnuz", "e8m0fnu")
_ALL = (
    Element("bool", 8, "bool", "bool"),
    Element("string", 64, "string", "object"),
    Element("bfloat16", 16, "float", "uint16"),
    Element("float4_e2m1fn", 4, "float", "uint8"),
    Element("float6_e2m3fn", 6, "float", "uint8"),
    Element("float6_e3m2fn", 6, "float", "uint8"),
    *(Element(f"float8_{kind}", 8, "float", "uint8") for kind in _FLOAT8),
    *(Element(f"float{bits}", bits, "float", f"float{bits}") for bits in (16, 32, 64)),
    *(Element(f"complex{bits}", bits, "complex", f"complex{bits}") for bits in (64, 128)),
    *(Element(f"{u}int{bits}", bits, "int", f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)),
    *(Element(f"{u}int{bits}", bits, "int", "uint8") for u in ("", "u") for bits in (1, 2, 4)),
)
ELEMENTS = {element.name: element for element in _ALL}


def element_of(dtype: np.dtype[Any]) -> Element:
    """The element type of a NumPy or ml_dtypes type; KeyError for records, dates and the like."""
    return ELEMENTS["string" if dtype.kind in "OSUT" else dtype.name]
