"""Quantized codes and the scales saved beside them are one tensor, and are compared by value."""

from tensorwright.core import views
from tensorwright.core.conversions import Dequantized, dequantized, numbers
from tensorwright.core.elements import ELEMENTS
from tensorwright.core.model import Model
from tensorwright.core.tensor import Quantization, Tensor
from tensorwright.pairing.pairs import Pairing

# For codes named `x.weight`. DeepSeek's `_scale_inv` multiplies too, whatever its name suggests.
_SCALES = ("{weight}_scale", "{weight}_scale_inv", "{weight}.scale", "{weight}._scale", "{layer}scale_weight")
_ABSMAX = "{layer}SCB"  # bitsandbytes: each row's largest magnitude, which has the code 127
_USUAL_BLOCK = 128


def by_value(model: Model) -> Model:
    """The model with each quantized tensor standing for its real values."""
    found = [
        dequantized(tensor, quantization)
        for tensor in model.values()
        if (tensor.quantization or tensor.element.bits <= 8 or tensor.element.name == "int32")
        and (quantization := _quantization(model, tensor))
    ]
    return model.replacing(found) if found else model


def pass_over_scales(pairing: Pairing) -> None:
    ours, theirs = map(_scales_used, pairing.models)
    used = ours | theirs
    pairing.pass_over("scales that went into the values compared", lambda tensor: tensor.name in used)
    if bool(ours) != bool(theirs):
        quantized = set(pairing.sides[not ours].values())
        pairing.pass_over(
            "the scales of activations",
            lambda t: t in quantized and t.size == 1 and t.name.endswith(("_scale", "_zero_point")),
        )


def _scales_used(model: Model) -> set[str]:
    return {
        part.name
        for tensor in model.values()
        if isinstance(tensor.values, Dequantized)
        for part in (tensor.values.quantization.scale, tensor.values.quantization.zero_point)
        if part
    }


def _quantization(model: Model, codes: Tensor) -> Quantization | None:
    if codes.quantization or codes.element.kind == "bool" or not codes.ndim:
        return codes.quantization
    weight = codes.name.removesuffix("._data")
    spelling = {"weight": weight, "layer": weight.removesuffix("weight")}
    scale = next(filter(None, (model.get(pattern.format(**spelling)) for pattern in _SCALES)), None)
    if scale is None and (absmax := model.get(_ABSMAX.format(**spelling))):
        scale = views.derive(absmax, absmax.shape, lambda: numbers(absmax) / 127, ELEMENTS["float64"])
    if scale is None or scale.element.kind != "float" or not scale.size:
        return None
    if scale.size > 1 and scale.ndim < codes.ndim:
        scale = views.reshape(scale, scale.shape + (1,) * (codes.ndim - scale.ndim))
    zero_point = model.get(f"{weight}_zero_point")
    if zero_point:
        if zero_point.size != scale.size:
            return None
        zero_point = views.reshape(zero_point, scale.shape)
    if scale.size == 1:
        return Quantization(scale, zero_point)
    block = tuple(map(_block_length, codes.shape, scale.shape))
    return Quantization(scale, zero_point, block) if scale.ndim == codes.ndim and all(block) else None


def _block_length(length: int, entries: int) -> int:
    """How many codes along an axis share a scale; 0 if none fits. The last block of 128 may be short."""
    if entries > 1 and entries == -(-length // _USUAL_BLOCK):
        return _USUAL_BLOCK
    return 0 if length % entries else length // entries
