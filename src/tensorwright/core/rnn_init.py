"""Filling a packed buffer gate by gate. An initializer run over the flat buffer would get every fan wrong."""

import inspect
from collections.abc import Callable
from functools import partial
from math import isfinite, sqrt
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tensorwright.core.elements import Array
from tensorwright.core.errors import RequestError
from tensorwright.core.rnn import RNN

Initializer: TypeAlias = Callable[..., ArrayLike]
Shape: TypeAlias = tuple[int, ...]


def _uniform(limit: float, shape: Shape, rng: np.random.Generator) -> Array:
    return rng.uniform(-limit, limit, shape)


def _orthogonal(shape: Shape, rng: np.random.Generator) -> Array:
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    q *= np.sign(np.diagonal(r))  # QR's own choice of signs is not uniform
    return q if q.shape == shape else q.T


_FOR_MATRICES: dict[str, Initializer] = {
    "glorot": lambda shape, rng: _uniform(sqrt(6 / sum(shape)), shape, rng),
    "glorot_normal": lambda shape, rng: rng.normal(0, sqrt(2 / sum(shape)), shape),
    "he": lambda shape, rng: _uniform(sqrt(6 / shape[1]), shape, rng),
    "he_normal": lambda shape, rng: rng.normal(0, sqrt(2 / shape[1]), shape),
    "orthogonal": _orthogonal,
}
_SYNONYMS = {"xavier": "glorot", "glorot_uniform": "glorot", "he_uniform": "he"}


def initialize(
    rnn: RNN,
    init: str | Initializer,
    recurrent_init: str | Initializer,
    bias_init: str | Initializer,
    forget_bias: float,
    seed: int | None,
    dtype: DTypeLike,
) -> Array:
    if forget_bias and rnn.cell != "lstm":
        raise RequestError(f"a {rnn} has no forget gate, so it takes no forget bias")
    with np.errstate(over="ignore"):
        if not isfinite(forget_bias) or not np.isfinite(np.float64(forget_bias).astype(dtype)):
            raise RequestError(f"the forget bias must be a finite number in {np.dtype(dtype)}, not {forget_bias}")
    if np.dtype(dtype).kind in "biu":
        raise RequestError(f"a buffer holds floating-point values, not {np.dtype(dtype)}")
    if rnn.size >= 1 << 59:
        raise RequestError(f"a {rnn} has {rnn.size:,} values, which no array can hold")
    rng = np.random.default_rng(seed)
    for_biases: dict[str, Initializer] = {"zeros": np.zeros, "uniform": partial(_uniform, 1 / sqrt(rnn.hidden_size))}
    inputs, recurrent = (_drawing(choice, _FOR_MATRICES | for_biases, rng) for choice in (init, recurrent_init))
    bias = _drawing(bias_init, for_biases, rng)
    draw = {"weight_ih": inputs, "weight_hh": recurrent, "weight_hr": inputs, "bias_ih": bias, "bias_hh": bias}
    buffer = np.empty(rnn.size, dtype)
    for block in rnn.blocks:
        values = buffer[block.offset : block.offset + block.size].reshape(block.shape)
        gates = np.split(values, len(block.gates) or 1)
        for gate in gates:
            drawn = np.asarray(draw[block.kind](gate.shape))
            if drawn.shape != gate.shape:
                raise RequestError(f"the initializer of {block.name} was asked for {gate.shape} and gave {drawn.shape}")
            gate[...] = drawn
        if block.kind == "bias_ih" and forget_bias:  # the cell adds its two biases, so one takes all of it
            gates[block.gates.index("f")] += forget_bias
    return buffer


def _drawing(
    choice: str | Initializer, named: dict[str, Initializer], rng: np.random.Generator
) -> Callable[[Shape], ArrayLike]:
    function = named.get(_SYNONYMS.get(choice, choice)) if isinstance(choice, str) else choice
    if not callable(function):
        raise RequestError(f"the initializer must be one of {', '.join(named)}, not {choice!r}")
    try:
        wants_rng = "rng" in inspect.signature(function).parameters
    except ValueError:  # a built-in that declares none
        wants_rng = False
    return partial(function, rng=rng) if wants_rng else function
