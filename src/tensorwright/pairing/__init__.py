"""Which tensor or layer of one model is which of another."""

import re

from tensorwright.core.model import Model
from tensorwright.pairing import names
from tensorwright.pairing.pairs import Pair, Pairing

__all__ = ["Pair", "Pairing", "pair"]

_PYTORCH_NAME = re.compile(r"(^|\.)weight(_ih_l0)?$")


def pair(pairing: Pairing, rearrange: bool = True) -> None:
    """Pair what can be paired, the surest way first. Without `rearrange`, only tensors as they are stored."""
    if pairing.left.keys() != pairing.right.keys():
        ours, theirs = map(_framework, pairing.models)
        if rearrange and ours and theirs and ours != theirs:
            from tensorwright.pairing.layers import layer_by_layer

            pairing.across_frameworks = True
            layer_by_layer(pairing, (ours, theirs))
        elif {ours, theirs} <= {"keras", "tensorflow", None}:
            from tensorwright.pairing.numbering import through_numbering

            through_numbering(pairing)
    names.by_name(pairing)
    if pairing.left or pairing.right:
        _pair_leftovers(pairing, rearrange)


def _framework(model: Model) -> str | None:
    """safetensors and npz files often do not say, but PyTorch's names are its own."""
    if model.framework is None and model.format != "gguf" and any(map(_PYTORCH_NAME.search, model)):
        return "pytorch"
    return model.framework


def _pair_leftovers(pairing: Pairing, rearrange: bool) -> None:
    from tensorwright.core.blocks import blocks
    from tensorwright.pairing import fused, llama_cpp, scales

    names.through_prefixes(pairing)
    if rearrange:
        llama_cpp.through_gguf_names(pairing)
        fused.fused_with_split(pairing)
    names.through_ties(pairing)
    scales.pass_over_scales(pairing)
    if pairing.across_frameworks:
        pairing.pass_over("training state and work buffers", lambda t: t.role in ("optimizer", "gradient", "work"))
        pairing.pass_over("step counters", lambda t: t.name.endswith("num_batches_tracked"))
        pairing.pass_over("constants of a graph", lambda t: t.role == "constant")
        in_graphs = {tensor for model in pairing.models if model.framework == "onnx" for tensor in model.values()}
        pairing.pass_over("a graph's zero states", lambda t: t in in_graphs and not any(b.any() for b in blocks(t)))
