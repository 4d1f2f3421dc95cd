"""Names for kernels and biases. The converter calls them after every op that it fused, joined by semicolons."""

import re
from collections import Counter
from collections.abc import Sequence

from tensorwright.core.tensor import Tensor
from tensorwright.formats.tflite.graphs import Subgraph

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")  # each reads its input, a kernel and a bias
_UNPACKING = ("DEQUANTIZE", "DENSIFY")
_LAYER = re.compile(r"(.+?)/(?:MatMul|Conv[12]D|depthwise|convolution|BiasAdd|Tensordot)_?\d*(?:/\w+){0,2}")


def rename(subgraph: Subgraph, ops: Sequence[str]) -> None:
    """`dense/kernel` and `dense/bias`, where a kernel's stored name gives its layer and no other claims either."""
    constants, wanted = dict(subgraph.constants), list[tuple[Tensor, str]]()
    for operator in subgraph.operators:
        op, inputs = ops[operator.scalar(0, "I")], [constants.get(k) for k in operator.vector(1)]
        if op in _UNPACKING and inputs[0]:
            constants[operator.vector(2)[0]] = inputs[0]
        elif op in _WEIGHTED and (kernel := inputs[1]) and (layer := layer_of(kernel.name)):
            parts = zip(inputs[1:], ("kernel", "bias"), strict=False)
            wanted += [(tensor, f"{layer}/{part}") for tensor, part in parts if tensor]
    pairs = set(wanted)
    claims = Counter(
        [*(tensor.name for tensor in subgraph.constants.values()), *(item for pair in pairs for item in pair)]
    )
    for tensor, name in pairs:
        if claims[tensor] == claims[name] == 1:
            tensor.name = name


def layer_of(name: str) -> str | None:
    """From the first op with weights. Those after it may be other layers', whose equal biases were merged."""
    return next((found[1] for op in name.split(";") if (found := _LAYER.fullmatch(op))), None)
