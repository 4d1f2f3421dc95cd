"""What a cell does that its variables do not show: the forget bias, the activation, clipping."""

import re

from tensorwright.core.graph import Node
from tensorwright.frameworks.tensorflow.cells import Cell
from tensorwright.frameworks.tensorflow.dataflow import Dataflow, scope_of

_ADDING = ("BiasAdd", "Add", "AddV2")
_FUSED = ("LSTMBlockCell", "BlockLSTM")
_ARITHMETIC = {*_ADDING, "Concat", "ConcatV2", "MatMul", "Mul", "Sigmoid", "Slice", "Split", "Sub"}
_CLIPPING = {"Minimum", "Maximum", "ClipByValue"}
_CLIPS = "it clips its cell state or its projection"
_IN_STACK = re.compile(r"/cell_\d+(_\d+)?$")
_INNER_SCOPES = re.compile(r"(/(gates|linear)(_\d+)?){1,2}$", re.IGNORECASE)


def settle(cell: Cell, flow: Dataflow) -> None:
    """Fill in a cell's settings from the graph, or else from its class."""
    bias = next(tensor for part, tensor in cell.parts.items() if part in ("bias", "gates/bias"))
    users = flow.users(bias.name)
    fused = [node for node in users if node.op in _FUSED]
    sums = [node for node in users if node.op in _ADDING and flow.reads(node, "MatMul")]
    if fused:
        _from_op(cell, fused)
    elif sums:
        _from_arithmetic(cell, sums, flow)
    else:
        _from_class(cell)
    # ResidualWrapper has no variables; it shows only as an addition beside the cell.
    beside = {scope_of(_cell_scope(node)) for node in (*fused, *sums)}
    cell.residual = any(_IN_STACK.search(scope) for scope in beside & flow.adding_scopes)


def _cell_scope(node: Node) -> str:
    """The name scope of the call of a cell that made a node."""
    return _INNER_SCOPES.sub("", scope_of(node.name))


def _from_class(cell: Cell) -> None:
    fixed = cell.origin.startswith("CudnnCompatible")
    if cell.rnn.cell == "lstm":
        cell.settings["forget_bias"] = 0.0 if fixed else None
    if cell.rnn.cell == "tanh":
        cell.settings["nonlinearity"] = None
    elif not fixed:
        cell.notes.append("No graph shows the cell at work, so it is taken to be plain: tanh, no clipping, no wrapper.")


def _from_op(cell: Cell, nodes: list[Node]) -> None:
    # An export may leave out attributes that have the op's default values.
    cell.settings["forget_bias"] = _agreed({node.attributes.get("forget_bias", 1.0) for node in nodes})
    if any(float(node.attributes.get("cell_clip", 3.0)) > 0 for node in nodes):
        cell.obstacle = _CLIPS


def _from_arithmetic(cell: Cell, sums: list[Node], flow: Dataflow) -> None:
    ops = flow.ops_after(sums, tuple({f"{_cell_scope(node)}/" for node in sums})) - _ARITHMETIC
    if cell.rnn.cell == "lstm":
        splits = [node for total in sums for node in flow.consumers(total.name) if node.op == "Split"]
        cell.settings["forget_bias"] = _agreed({_added(f"{split.name}:2", flow) for split in splits})
    if cell.rnn.cell == "tanh" and ops in ({"Tanh"}, {"Relu"}):
        cell.settings["nonlinearity"] = ops.pop().lower()
    elif ops & _CLIPPING:
        cell.obstacle = _CLIPS
    elif ops != {"Tanh"}:
        cell.obstacle = f"its activation is not tanh, but {' and '.join(sorted(ops)) or 'linear or sigmoid'}"


def _added(gate: str, flow: Dataflow) -> float | None:
    """The constant that is added to a gate on its way to the sigmoid."""
    for node in flow.consumers(gate):
        if node.op == "Sigmoid":
            return 0.0
        if node.op in _ADDING:
            others = [flow.constant(value) for value in node.inputs if value != gate]
            return others[0] if others and isinstance(others[0], float) else None
    return None


def _agreed(values: set[float | None]) -> float | None:
    return values.pop() if len(values) == 1 else None
