"""What a Const is for. Most are shapes and axes, and only their consumers tell those from weights."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from tensorwright.core.graph import Graph, Node
from tensorwright.core.tensor import Quantization, Role, Tensor

Use: TypeAlias = tuple[Node, int]  # a node that takes a value, and as which input

_UNLEARNED = {"Interpolate", "Select", "Pad", "Range", "Power", "Broadcast", "OneHot", "ShapeOf", "ReadValue"}
_STATES = {"LSTM": (1, 2), "GRU": (1,), "RNN": (1,)}  # the inputs of a cell or a sequence that are initial states


def classify(tensors: Mapping[str, Tensor], graph: Graph) -> list[Tensor]:
    """Set each tensor's role and quantization, and return them in the order of first use."""
    consumers: dict[str, list[Use]] = {}
    producers: dict[str, Node] = {}
    for node in graph.walk():
        producers.update(dict.fromkeys(node.outputs, node))
        for slot, name in enumerate(node.inputs):
            consumers.setdefault(name, []).append((node, slot))
    ordered = [tensors[name] for name in {**consumers, **tensors} if name in tensors]
    for tensor in ordered:
        tensor.role = _role(tensor, consumers.get(tensor.name, ()), producers)
    for codes in ordered:
        if codes.element.bits <= 8 or codes.encoding:
            codes.quantization = found = _quantization(codes, tensors, consumers, producers)
            for part in filter(None, (found.scale, found.zero_point)) if found else ():
                part.role = "buffer"
    return ordered


def _role(tensor: Tensor, uses: Sequence[Use], producers: Mapping[str, Node]) -> Role:
    if tensor.element.kind != "float":
        is_narrow = tensor.element.kind == "int" and tensor.element.bits <= 8
        # Codes are widened to 32 bits where their zero point has been subtracted ahead of time.
        is_codes = is_narrow or any(_is_linear(node) for node, _ in uses)
        return "weight" if is_codes and tensor.ndim > 1 else "constant"
    roles = {_role_in(tensor, node, slot, producers) for node, slot in uses}
    return "weight" if "weight" in roles else "buffer" if "buffer" in roles else "constant"


def _role_in(tensor: Tensor, node: Node, slot: int, producers: Mapping[str, Node]) -> Role:
    if node.op == "FakeQuantize" and slot:
        return "buffer"
    if node.op in _UNLEARNED or slot in _STATES.get(node.op.removesuffix("Sequence").removesuffix("Cell"), ()):
        return "constant"
    if tensor.size > 1 or _is_linear(node):
        return "weight"
    # One number is a weight only as the bias of a layer with one output.
    is_bias = node.op == "Add" and any(_is_linear(producers[name]) for name in node.inputs if name in producers)
    return "weight" if is_bias else "constant"


def _is_linear(node: Node) -> bool:
    return node.op in ("MatMul", "FullyConnected") or "convolution" in node.op.lower()


def _quantization(
    codes: Tensor, tensors: Mapping[str, Tensor], consumers: Mapping[str, list[Use]], producers: Mapping[str, Node]
) -> Quantization | None:
    """Compressed weights go through Convert, perhaps Subtract, and Multiply."""
    value = codes.name
    operands: dict[str, str] = {}
    for op in ("Convert", "Subtract", "Multiply"):
        match consumers.get(value):
            case [(node, 0)] if node.op == op and node.outputs:
                operands[op], value = node.inputs[-1], node.outputs[0]

    def operand(op: str) -> Tensor | None:
        source = producers.get(operands[op])
        found = tensors.get(source.inputs[0] if source and source.op == "Convert" else operands[op])
        fits = found and (found.size == 1 or found.ndim == codes.ndim)
        return found if fits else None

    if "Convert" not in operands or "Multiply" not in operands or not (scale := operand("Multiply")):
        return None
    if any(n not in (1, m) for n, m in zip(scale.shape, codes.shape, strict=False)):
        return None
    if "Subtract" not in operands:
        return Quantization(scale)
    return Quantization(scale, zero_point) if (zero_point := operand("Subtract")) else None
