"""cuDNN's flat buffers, whose sizes only the graph knows."""

from collections.abc import Iterator, Mapping

from tensorwright.core.graph import Node
from tensorwright.core.layers import Layer
from tensorwright.core.rnn import RNN
from tensorwright.core.tensor import Tensor
from tensorwright.frameworks import cudnn
from tensorwright.frameworks.tensorflow.dataflow import Dataflow

_RUNNING = ("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3")
_SIZED = ("CudnnRNNParamsSize", "CudnnRNNCanonicalToParams", "CudnnRNNParamsToCanonical")  # and their V2s
_CELLS = {"lstm": "lstm", "gru": "gru", "rnn_tanh": "tanh", "rnn_relu": "relu"}
_DEFAULTS = {"rnn_mode": "lstm", "direction": "unidirectional", "input_mode": "linear_input", "num_proj": 0}
_SKIPS = "cuDNN skips the matrices on its input (skip_input), and where that leaves its other weights is not known"


def layers(variables: Mapping[str, Tensor], flow: Dataflow) -> list[Layer]:
    if not flow.may_use(_RUNNING):
        return []
    # Biases and the like are as long as a side of some matrix; ruling them out spares most files their graph.
    sides = {n for tensor in variables.values() if tensor.ndim > 1 for n in tensor.shape}
    flat = [tensor for tensor in variables.values() if tensor.ndim == 1 and cudnn.is_flat(tensor)]
    found = []
    for buffer in (tensor for tensor in flat if tensor.size not in sides):
        if (run := next((node for node in flow.users(buffer.name) if node.op in _RUNNING), None)) is not None:
            found.append(_layer(buffer, run, flow))
    return [layer for layer in found if layer]


def _layer(buffer: Tensor, run: Node, flow: Dataflow) -> Layer | None:
    name, described = buffer.name.removesuffix("/opaque_kernel"), set(_stacks(run, flow))
    fitting = [rnn for rnn in described if rnn.size == buffer.size]
    mode = _mode(run)["input_mode"]
    if mode == "skip_input" or (mode == "auto_select" and {r.input_size - r.hidden_size for r in described} == {0}):
        rnn = next(iter(fitting or described), None)
        return Layer(name, "recurrent", {}, (buffer.name,), run.op, rnn=rnn, obstacle=_SKIPS) if rnn else None
    if len(fitting) != 1:
        return None
    layer = cudnn.unpack(name, buffer, fitting[0])
    layer.origin = run.op
    layer.settings["batch_first"] = not run.attributes.get("time_major", True)
    if dropout := run.attributes.get("dropout"):
        layer.settings["dropout"] = round(dropout, 6)
    return layer


def _mode(node: Node) -> dict[str, object]:
    return {key: node.attributes.get(key, default) for key, default in _DEFAULTS.items()}


def _stacks(run: Node, flow: Dataflow) -> Iterator[RNN]:
    """The op that runs a buffer takes no sizes. Those that measure or convert one of the same kind do."""
    mode = _mode(run)
    cell, projection = _CELLS.get(str(mode["rnn_mode"])), mode["num_proj"]
    for node in flow.nodes.values():
        if cell and node.op.startswith(_SIZED) and _mode(node) == mode and isinstance(projection, int):
            sizes = [flow.constant(value) for value in node.inputs[:3]]
            if len(sizes) == 3 and all(type(n) is int and n > 0 for n in sizes):
                depth, hidden, inputs = sizes
                both = mode["direction"] == "bidirectional"
                yield RNN(cell, inputs, hidden, depth, both, max(projection, 0) if cell == "lstm" else 0)
