"""The NNabla functions that can be inserted: one input, no weights, and an output of the input's shape."""

from collections.abc import Callable
from math import isfinite
from typing import Any

from tensorwright.core.errors import RequestError
from tensorwright.core.graph import Shape
from tensorwright.core.patterns import suggestion
from tensorwright.formats.nnabla.signatures import signatures

_PLAIN = """
    Abs ACos ACosh ASin ASinh ATan ATanh BinarySigmoid BinaryTanh Ceil Cos Cosh Erf Exp Floor GELU HardSigmoid HardTanh
    Identity IsInf IsNaN Log LogicalNot LogSigmoid Mish ReLU ReLU6 Round Sigmoid Sin Sinc Sinh SoftSign Swish Tan Tanh
    TanhShrink Unlink
"""
_SCALAR = "Add Mul Pow RSub RDiv RPow Minimum Maximum Equal NotEqual Greater GreaterEqual Less LessEqual"
# The defaults of nnabla's Python calls, as a user would type them. An inplace or other flag is false.
DEFAULTS: dict[str, dict[str, str]] = {
    **{name: {} for name in _PLAIN.split()},
    **{f"{name}Scalar": {"val": "1"} for name in _SCALAR.split()},
    **{name: {"val": "0"} for name in ("ResetNaN", "ResetInf")},
    **{name: {"axis": "-1"} for name in ("Softmax", "LogSoftmax")},
    **{name: {"axis": "0"} for name in ("CumSum", "CumProd")},
    "Dropout": {"p": "0.5", "seed": "-1"},
    "ELU": {"alpha": "1"},
    "FixedPointQuantize": {"sign": "true", "n": "8", "delta": "0.0625", "ste_fine_grained": "true"},
    "Flip": {"axes": "-1"},
    "LeakyReLU": {"alpha": "0.1"},
    "SELU": {"scale": "1.05070098735548", "alpha": "1.673263242354377"},
    "Sign": {"alpha": "1"},
    "SoftPlus": {"beta": "1"},
}
# What nnabla would refuse only when it builds the network.
_RANGES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "p": (lambda p: 0 <= p < 1, "at least 0 and less than 1"),
    "n": (lambda n: 2 <= n <= 32, "from 2 to 32"),
    "delta": (lambda delta: delta > 0, "more than 0"),
    "beta": (lambda beta: beta != 0, "other than 0"),
    "seed": (lambda seed: -1 <= seed < 1 << 31, "from -1 to 2147483647"),
}
_WORDS = {"bool": "true or false", "int": "a whole number", "ints": "whole numbers, as in 1,2"}


def arguments(op: str, given: dict[str, str], shape: Shape | None) -> dict[str, Any]:
    """A value for every argument. nnabla reads one that is left out as zero, not as its default."""
    if op not in signatures():
        raise RequestError(f"nnabla has no function {op!r}{suggestion(op, sorted(DEFAULTS))}")
    if op not in DEFAULTS:
        raise RequestError(
            f"cannot insert {op}: only functions that take one input, have no weights and keep its shape can be "
            "inserted, such as activations, MulScalar, Softmax and Dropout"
        )
    kinds = signatures()[op]
    if unknown := [name for name in given if name not in kinds]:
        raise RequestError(f"{op} has no argument {unknown[0]!r}; it takes {', '.join(kinds) or 'none'}")
    texts = DEFAULTS[op] | given
    return {name: _checked(op, name, kind, texts.get(name, "false"), shape) for name, kind in kinds.items()}


def _checked(op: str, name: str, kind: str, text: str, shape: Shape | None) -> Any:
    try:
        value = _typed(kind, text)
    except (ValueError, KeyError):
        raise RequestError(f"{op}'s {name} must be {_WORDS.get(kind, 'a finite number')}, not {text!r}") from None
    if name in _RANGES and not _RANGES[name][0](value):
        raise RequestError(f"{op}'s {name} must be {_RANGES[name][1]}, not {text}")
    if name == "axes":
        return [_axis(op, axis, shape) for axis in value]
    return _axis(op, value, shape) if name == "axis" else value


def _typed(kind: str, text: str) -> Any:
    if kind == "bool":
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    if kind == "ints":
        return [int(part) for part in text.strip("[](),").split(",")]
    if kind == "int":
        return int(text)
    if not isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _axis(op: str, axis: int, shape: Shape | None) -> int:
    """Counted from the front, since older releases of nnabla do not count from the back."""
    if shape is None:
        raise RequestError(f"cannot insert {op}: the file records no shape there to check its axis by")
    if not -len(shape) <= axis < len(shape):
        raise RequestError(f"cannot insert {op}: it would work on axis {axis}, and its input has {len(shape)} axes")
    return axis % len(shape)
