"""LSTM, GRU and SimpleRNN in all of Keras's storages: a matrix per gate, fused, and CuDNN's."""

from collections.abc import Iterator

from tensorwright.core.gates import NEUTRAL, ORDERS, reorder
from tensorwright.core.layers import Layer
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import concatenate, reshape, split, transpose
from tensorwright.formats.keras.architecture import Spec, stock_class
from tensorwright.frameworks.keras.scopes import Scope

_CLASSES = {"lstm": "LSTM", "gru": "GRU", "tanh": "SimpleRNN", "relu": "SimpleRNN"}
_CELLS = {4: "lstm", 3: "gru", 1: "tanh"}  # by the number of gates
_STOCK = {
    "",
    "RNN",
    "Bidirectional",
    "CuDNNLSTM",
    "CuDNNGRU",
    *_CLASSES.values(),
    *(f"{c}Cell" for c in _CLASSES.values()),
}
_FUSED = {"W": "kernel", "U": "recurrent_kernel", "b": "bias"}
_SHARED = ("units", "activation", "recurrent_activation", "reset_after")


def layers(scope: Scope) -> list[Layer]:
    directions = _directions(scope)
    specs = [_cell_spec(spec) for spec in _direction_specs(scope.spec)]
    if not all("recurrent_kernel" in own for own in directions) or not {s.kind for s in (scope.spec, *specs)} <= _STOCK:
        return []
    spec, first = specs[0], directions[0]
    (inputs, width), (hidden, _) = first["kernel"].shape, first["recurrent_kernel"].shape
    if not inputs or not hidden:
        return []
    cell = _CELLS[width // hidden]
    if cell == "tanh" and spec.get("activation") == "relu":
        cell = "relu"
    rnn = RNN(cell, inputs, hidden, bidirectional=len(directions) == 2)
    # Without a class, only the doubled bias gives a CuDNN layer away.
    is_cudnn = spec.kind.startswith("CuDNN") or ("bias" in first and first["bias"].shape == (2 * width,))
    weights: dict[str, Tensor | None] = {}
    for own, suffix in zip(directions, ("_l0", "_l0_reverse"), strict=False):
        for name, tensor in _neutral(own, rnn, is_cudnn).items():
            if tensor.shape != rnn.shapes[name + suffix]:
                return []
            weights[name + suffix] = tensor
    origin = f"CuDNN{_CLASSES[cell]}" if is_cudnn else _CLASSES[cell]
    layer = scope.layer("recurrent", weights, f"Bidirectional({origin})" if rnn.bidirectional else origin)
    layer.rnn = rnn
    outer = _direction_specs(scope.spec)[0]
    layer.settings["batch_first"] = not outer.get("time_major")
    if cell == "gru":
        stated = spec.get("reset_after", default=False) if spec.config else None
        layer.settings["reset_after"] = "bias_hh_l0" in weights if "bias" in first else stated
    _settle_activations(layer, spec, is_cudnn, scope.architecture.major)
    if any(other.get(key) != spec.get(key) for other in specs for key in _SHARED):
        layer.obstacle = "its two directions have different settings"
    if outer.get("go_backwards"):
        layer.obstacle = "it has go_backwards, so it reads its sequence from the end"
    layer.notes += _habits(layer.name, scope.spec, outer)
    return [layer]


def _habits(name: str, whole: Spec, direction: Spec) -> Iterator[str]:
    """What a layer does with its states, which the weights leave to whoever calls it."""
    if direction.get("stateful"):
        yield f"{name!r} is stateful: each call starts from the state that the last one left."
    if whole.kind == "Bidirectional" and whole.config:
        if (mode := whole.config.get("merge_mode", "concat")) != "concat":
            yield f"{name!r} merges its directions by {mode or 'no rule'}; PyTorch concatenates them."
        if not direction.get("return_sequences"):
            yield f"{name!r} returns each direction's final state: PyTorch's h_n, not the last step of its output."


def _directions(scope: Scope) -> list[dict[str, Tensor]]:
    """The fused matrices and bias of each direction, forward first."""
    found: dict[bool, dict[str, Tensor]] = {}
    for name, tensor in scope.tensors.items():
        found.setdefault(name.startswith("backward_"), {})[name.rpartition("/")[2]] = tensor
    return [_fused(found[backward]) for backward in sorted(found)]


def _fused(own: dict[str, Tensor]) -> dict[str, Tensor]:
    """Keras 1 has a W, a U and a b for each gate, or under consume_less="gpu" one for all."""
    gates = "ifco" if "W_i" in own else "zrh" if "W_z" in own else ""
    if gates and len(own) == 3 * len(gates):
        return {new: concatenate([own[f"{old}_{gate}"] for gate in gates], -1) for old, new in _FUSED.items()}
    own = {_FUSED.get(name, name): tensor for name, tensor in own.items()}
    return own if own.keys() <= set(_FUSED.values()) else {}


def _direction_specs(spec: Spec) -> list[Spec]:
    return list(spec.children.values()) if spec.kind == "Bidirectional" and spec.children else [spec]


def _cell_spec(spec: Spec) -> Spec:
    cell = spec.children.get("cell", spec)
    return Spec(cell.name, stock_class(cell.kind) or cell.kind, cell.config if cell.kind != "Bidirectional" else None)


def _neutral(own: dict[str, Tensor], rnn: RNN, is_cudnn: bool) -> dict[str, Tensor]:
    weights = {}
    for name, kernel in (("weight_ih", own["kernel"]), ("weight_hh", own["recurrent_kernel"])):
        if is_cudnn:
            # Each gate's block of columns holds cuDNN's (hidden, in) matrix in C order, so it is not transposed.
            blocks = split(kernel, len(rnn.gates), axis=1)
            weights[name] = concatenate([reshape(block, (rnn.hidden_size, -1)) for block in blocks])
        else:
            weights[name] = transpose(kernel)
    if "bias" in own:
        halves = own["bias"].size // own["kernel"].shape[1]
        weights |= zip(("bias_ih", "bias_hh")[:halves], split(reshape(own["bias"], (-1,)), halves), strict=True)
    return {name: reorder(tensor, ORDERS["keras"][rnn.cell], NEUTRAL[rnn.cell]) for name, tensor in weights.items()}


def _settle_activations(layer: Layer, spec: Spec, is_cudnn: bool, major: int | None) -> None:
    """Record the gates' activation, as None where the file does not say."""
    assert layer.rnn
    gated = len(layer.rnn.gates) > 1
    if is_cudnn:
        layer.settings["gate_activation"] = "sigmoid"
    elif spec.config is None and gated:
        layer.settings["gate_activation"] = None
        layer.obstacle = (
            "a file of weights alone does not say whether its gates use sigmoid or hard_sigmoid; "
            "use the whole model, saved with its architecture"
        )
        layer.notes.append("Recurrent layers are taken to have Keras's defaults: activation tanh, no go_backwards.")
    elif spec.config is None:
        layer.settings["nonlinearity"] = None
        layer.notes.append(f"The file does not record the activation of {layer.name!r}; Keras's default is tanh.")
    else:
        if gated:
            gate = str(spec.get("recurrent_activation", "inner_activation", default="linear"))
            formula = "x/6 + 0.5" if major and major >= 3 else "0.2x + 0.5"
            layer.settings["gate_activation"] = f"{gate} ({formula})" if gate == "hard_sigmoid" else gate
        activation = spec.get("activation", default="linear")
        if activation != ("relu" if layer.rnn.cell == "relu" else "tanh"):
            layer.obstacle = f"its activation is {activation}, not tanh"
