"""TensorFlow 1's recurrent cells: one layer in one direction, with input and recurrent rows in one kernel."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tensorwright.core.gates import NEUTRAL, ORDERS, reorder
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import Tensor, stored
from tensorwright.core.views import concatenate, narrow, transpose
from tensorwright.storage.sources import Memory

Parts: TypeAlias = Mapping[str, Tensor]  # a cell's variables, by their names inside its scope

# The scope that each class makes, in the snake case of version 1.0 on, or as the class is spelt before that.
_CLASSES = ["BasicLSTMCell", "LSTMCell", "LSTMFusedCell", "CudnnCompatibleLSTMCell"]
_CLASSES += ["GRUCell", "CudnnCompatibleGRUCell", "BasicRNNCell"]
_ORIGINS = {name.lower(): name for name in _CLASSES}
_VARIABLE = re.compile(r"(?P<scope>(?:.*/)?(?P<cell>\w+?cell)(?:_\d+)?)/(?P<part>.+)", re.IGNORECASE)
_OLD_NAMES = {"weights": "kernel", "biases": "bias", "linear/matrix": "kernel", "linear/bias": "bias"}
_OLD_NAMES |= {"w_0": "kernel", "b": "bias", "w_p_0": "projection/kernel"}
_OLD_NAME = re.compile(rf"\b({'|'.join(_OLD_NAMES)})$")
_PEEPHOLES = {"w_f_diag", "w_i_diag", "w_o_diag"}


@dataclass
class Cell:
    scope: str
    origin: str
    parts: Parts
    rnn: RNN
    weights: dict[str, Tensor]  # "weight_ih" and the like
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    obstacle: str | None = None
    residual: bool = False


def find(variables: Mapping[str, Tensor]) -> list[Cell]:
    scopes: dict[tuple[str, str], dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in variables.items():
        found = _VARIABLE.fullmatch(name) if "ell" in name and tensor.role == "weight" else None
        if found and (origin := _ORIGINS.get(found["cell"].replace("_", "").lower())):
            part = _OLD_NAME.sub(lambda old: _OLD_NAMES[old[0]], found["part"].lower())
            scopes[found["scope"], origin][part] = tensor
    return [cell for (scope, origin), parts in scopes.items() if (cell := _cell(scope, origin, parts))]


def _cell(scope: str, origin: str, parts: Parts) -> Cell | None:
    kind = "lstm" if "LSTM" in origin else "gru" if "GRU" in origin else "tanh"
    kernel = parts.get("gates/kernel" if kind == "gru" else "kernel")
    projection = parts.get("projection/kernel") if kind == "lstm" else None
    if kernel is None or kernel.ndim != 2 or len({tensor.element for tensor in parts.values()}) > 1:
        return None
    hidden = kernel.shape[1] // {"lstm": 4, "gru": 2, "tanh": 1}[kind]
    projected = projection.shape[-1] if projection and projection.ndim else 0
    if not hidden or (inputs := kernel.shape[0] - (projected or hidden)) < 1:
        return None
    rnn = RNN(kind, inputs, hidden, projection=projected)
    shapes, translate = _layout(rnn, after="candidate/input_projection/kernel" in parts)
    if {part: tensor.shape for part, tensor in parts.items() if part not in _PEEPHOLES} != shapes:
        return None
    cell = Cell(scope, origin, parts, rnn, translate(rnn, parts))
    if kind == "gru":
        cell.settings["reset_after"] = translate is _gru_reset_after
    if parts.keys() & _PEEPHOLES:
        cell.obstacle = "it has peepholes, through which its gates see the cell state"
    return cell


def _layout(rnn: RNN, after: bool) -> tuple[dict[str, tuple[int, ...]], Callable[[RNN, Parts], dict[str, Tensor]]]:
    """The variables that such a cell has, and their translation."""
    hidden, rows = rnn.hidden_size, rnn.input_size + rnn.output_size

    def linear(scope: str, inputs: int, outputs: int) -> dict[str, tuple[int, ...]]:
        return {f"{scope}kernel": (inputs, outputs), f"{scope}bias": (outputs,)}

    if rnn.cell != "gru":
        projection = {"projection/kernel": (hidden, rnn.projection)} if rnn.projection else {}
        return linear("", rows, len(rnn.gates) * hidden) | projection, _fused
    gates = linear("gates/", rows, 2 * hidden)
    if not after:
        return gates | linear("candidate/", rows, hidden), _gru_reset_before
    gates |= linear("candidate/input_projection/", rnn.input_size, hidden)
    return gates | linear("candidate/hidden_projection/", hidden, hidden), _gru_reset_after


def _linear(rnn: RNN, parts: Parts, scope: str = "") -> dict[str, Tensor]:
    kernel = transpose(parts[f"{scope}kernel"])
    return {
        "weight_ih": narrow(kernel, 1, 0, rnn.input_size),
        "weight_hh": narrow(kernel, 1, rnn.input_size, kernel.shape[1]),
        "bias_ih": parts[f"{scope}bias"],
    }


def _fused(rnn: RNN, parts: Parts) -> dict[str, Tensor]:
    stored_order = ORDERS["tensorflow"][rnn.cell]
    weights = {kind: reorder(w, stored_order, NEUTRAL[rnn.cell]) for kind, w in _linear(rnn, parts).items()}
    if rnn.projection:
        weights["weight_hr"] = transpose(parts["projection/kernel"])
    return weights


def _gru_reset_before(rnn: RNN, parts: Parts) -> dict[str, Tensor]:
    gates, candidate = _linear(rnn, parts, "gates/"), _linear(rnn, parts, "candidate/")
    return {kind: concatenate([gates[kind], candidate[kind]]) for kind in gates}


def _gru_reset_after(rnn: RNN, parts: Parts) -> dict[str, Tensor]:
    gates = _linear(rnn, parts, "gates/")
    # The gates have one bias, and the candidate two, which cannot be added: the reset gate scales one of them.
    bias = gates["bias_ih"]
    gates["bias_hh"] = stored(bias.name, bias.shape, bias.element, Memory(bias.name, bytes(16)), strides=[0])
    candidate: dict[str, Tensor] = {}
    for side, scope in (("ih", "candidate/input_projection"), ("hh", "candidate/hidden_projection")):
        candidate |= {f"weight_{side}": transpose(parts[f"{scope}/kernel"]), f"bias_{side}": parts[f"{scope}/bias"]}
    return {kind: concatenate([gates[kind], candidate[kind]]) for kind in gates}
