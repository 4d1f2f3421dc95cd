"""What a tensor is for. ONNX does not say, so it is told from the nodes that use it."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from tensorwright.core.graph import Graph, Node
from tensorwright.core.tensor import Quantization, Role, Tensor
from tensorwright.core.views import reshape

Uses: TypeAlias = Sequence[tuple[Node, int]]  # each node that takes a tensor, and as which input

# The inputs that hold something learned, whatever its size or source.
_LEARNED = {
    **dict.fromkeys(("Conv", "ConvTranspose", "Gemm", "BatchNormalization", "InstanceNormalization"), (1, 2)),
    **dict.fromkeys(("LayerNormalization", "GroupNormalization", "RMSNormalization", "PRelu"), (1, 2)),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), (1, 2, 3, 7)),
    "MatMul": (0, 1),
    "QLinearConv": (3, 8),
    "QGemm": (3, 6),
}
# The inputs that hold statistics, or the scales and zero points of codes.
_DERIVED = {
    "BatchNormalization": (3, 4),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), (1, 2)),
    **dict.fromkeys(("MatMulInteger", "ConvInteger", "MatMulNBits", "GatherBlockQuantized"), (2, 3)),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), (1, 2, 4, 5, 6, 7)),
}
# Ops whose stored inputs are only settings and fillers.
_UNLEARNED = {"Resize", "Upsample", "Clip", "Pad", "Range", "Pow", "Where", "OneHot", "NonMaxSuppression", "Shape"}


def classify(tensors: Mapping[str, Tensor], graphs: Sequence[Graph]) -> list[Tensor]:
    """Set each tensor's role and quantization, and return them in the order of first use."""
    uses: dict[str, list[tuple[Node, int]]] = {}
    literals: set[str] = set()
    for position, graph in enumerate(graphs):
        for node in graph.walk():
            if node.op == "Constant":
                literals.update(node.outputs)
            for slot, name in enumerate(node.inputs):
                # A function's own names may happen to equal those of the main graph's tensors.
                if name in tensors and (not position or name.startswith(graph.name)):
                    uses.setdefault(name, []).append((node, slot))
    ordered = [tensors[name] for name in {**uses, **tensors}]
    for tensor in ordered:
        used = uses.get(tensor.name, ())
        tensor.quantization = _dequantized(tensor, used, tensors) or _by_suffix(tensor, used, tensors)
        tensor.role = _role(tensor, used, tensor.name in literals)
    for codes in ordered:
        for part in (codes.quantization.scale, codes.quantization.zero_point) if codes.quantization else ():
            if part is not None:
                tensors[part.name].role = "buffer"
    return ordered


def _op(node: Node) -> str:
    return node.op.removeprefix("com.microsoft.")


def _role(tensor: Tensor, uses: Uses, is_literal: bool) -> Role:
    if tensor.quantization or any(slot in _LEARNED.get(_op(node), ()) for node, slot in uses):
        return "weight"
    if any(slot in _DERIVED.get(_op(node), ()) for node, slot in uses):
        return "buffer"
    if tensor.element.kind not in ("float", "complex"):
        return "weight" if tensor.element.kind == "int" and tensor.element.bits <= 8 and tensor.ndim > 1 else "constant"
    # One number is a weight only as an initializer that is added: the bias of a layer with one output.
    if tensor.size <= 1 and (is_literal or not tensor.ndim or not any(node.op == "Add" for node, _ in uses)):
        return "constant"
    # A recurrent layer's initial state is learned if it has a name of its own, and exporters fill in the others.
    is_filler = is_literal or tensor.name.startswith(("/", "onnx::", "val_")) or tensor.name.isdigit()
    is_setting = uses and all(n.op in _UNLEARNED or (is_filler and n.op in ("LSTM", "GRU", "RNN")) for n, _ in uses)
    return "constant" if is_setting else "weight"


def _dequantized(codes: Tensor, uses: Uses, tensors: Mapping[str, Tensor]) -> Quantization | None:
    node = next((node for node, slot in uses if _op(node) == "DequantizeLinear" and slot == 0), None)
    if node is None or len(node.inputs) < 2 or any(name and name not in tensors for name in node.inputs):
        return None
    scale, zero_point = (tensors.get(name) for name in (*node.inputs, "")[1:3])
    axis, length = node.attributes.get("axis", 1) % max(1, codes.ndim), node.attributes.get("block_size", 0)
    if scale is not None and length and scale.ndim == codes.ndim:
        return Quantization(scale, zero_point, tuple(length if k == axis else 1 for k in range(codes.ndim)))
    return _along(codes, scale, zero_point, axis)


def _by_suffix(codes: Tensor, uses: Uses, tensors: Mapping[str, Tensor]) -> Quantization | None:
    """onnxruntime's quantizer turns W into W_quantized, W_scale and W_zero_point, and records no axis."""
    stem = codes.name.removesuffix("_quantized")
    if stem == codes.name:
        return None
    scale = tensors.get(f"{stem}_scale") or tensors.get(f"{stem}_quantized_scale")
    zero_point = tensors.get(f"{stem}_zero_point") or tensors.get(f"{stem}_quantized_zero_point")
    axes = [k for k, n in enumerate(codes.shape) if scale is not None and n == scale.size]
    if len(axes) > 1:  # a scale belongs to an output channel
        axes = [k for k in axes if any(k == _output_axis(node, codes) for node, _ in uses)]
    return _along(codes, scale, zero_point, axes[0] if len(axes) == 1 else None)


def _output_axis(node: Node, codes: Tensor) -> int | None:
    if "Conv" in node.op or node.attributes.get("transB"):
        return 0
    return codes.ndim - 1 if any(word in node.op for word in ("MatMul", "Gemm", "Attention")) else None


def _along(codes: Tensor, scale: Tensor | None, zero_point: Tensor | None, axis: int | None) -> Quantization | None:
    """One scale for the whole tensor, or one for each index of an axis."""
    if scale is None or (zero_point is not None and zero_point.size != scale.size):
        return None
    if scale.size == 1:
        return Quantization(scale, zero_point)
    if axis is None or codes.shape[axis : axis + 1] != (scale.size,):
        return None
    shape = [scale.size if k == axis else 1 for k in range(codes.ndim)]
    return Quantization(reshape(scale, shape), zero_point and reshape(zero_point, shape))
