"""What a layer's variables are called. Keras 3 stores only their positions, which each stock class fixes."""

from tensorwright.core.elements import ELEMENTS
from tensorwright.core.tensor import Quantization, Role, Tensor
from tensorwright.core.views import derive, reshape
from tensorwright.formats.keras.architecture import Spec

_STATISTICS = ("moving_mean", "moving_variance")
_RENORM = ("moving_stddev", "renorm_mean", "renorm_stddev")
_BUFFERS = {*_STATISTICS, *_RENORM, "running_mean", "running_std", "mean", "variance", "count", "vector_u"}


def role_of(name: str) -> Role:
    last = name.rpartition("/")[2]
    return "buffer" if last in _BUFFERS else "work" if last == "seed_generator_state" else "weight"


def names_of(spec: Spec, variables: list[Tensor], major: int | None) -> list[str] | None:
    """The names of a layer's variables, in order; None where its class and their shapes do not settle them."""
    kind, first = spec.kind, variables[0]
    if kind.endswith("Normalization"):
        return _norm(spec, len(variables))
    if kind == "PReLU":
        names = ["alpha"]
    elif first.ndim < 2:
        return None
    elif kind == "Embedding":
        names = ["embeddings"]
    elif kind.endswith("Cell") or kind.startswith("CuDNN"):
        names = ["kernel", "recurrent_kernel", "bias"]
    elif kind.startswith("SeparableConv"):
        names = ["depthwise_kernel", "pointwise_kernel", "bias"]
    elif kind.startswith(("Conv", "DepthwiseConv")) or kind.endswith("Dense"):
        names = ["depthwise_kernel" if kind.startswith("Depthwise") and major == 2 else "kernel", "bias"]
    else:
        return None
    if first.element.kind == "int":  # quantized: the scale comes last
        return [*names[: len(variables) - 1], f"{names[0]}_scale"] if 1 < len(variables) <= len(names) + 1 else None
    return names[: len(variables)] if len(variables) <= len(names) else None


def _norm(spec: Spec, count: int) -> list[str] | None:
    if spec.kind in ("Normalization", "RMSNormalization"):
        names = ["mean", "variance", "count"] if spec.kind == "Normalization" else ["scale"]
        return names if len(names) == count else None
    fixed = [*_STATISTICS, *(_RENORM if count > 4 else ())] if spec.kind == "BatchNormalization" else []
    learned = count - len(fixed)
    if learned == 1:
        # Either of the two may be switched off, and only the configuration says which was.
        scaled = spec.get("scale") or spec.get("rms_scaling")
        return ["gamma_or_beta" if spec.config is None else "gamma" if scaled else "beta", *fixed]
    return [*("gamma", "beta")[:learned], *fixed] if learned in (0, 2) else None


def attach_scale(spec: Spec, codes: Tensor, scale: Tensor) -> None:
    """Describe int8 quantization. Keras divides by its scale, which runs along a kernel's outputs or a table's rows."""
    axis = {"Dense": 1, "Embedding": 0}.get(spec.kind)
    # int4 is stored as int8 too, two values to a byte, which only the configuration shows.
    policy = str(spec.get("dtype", default=""))
    if axis is None or "int8" not in policy or codes.ndim != 2 or scale.shape != (codes.shape[axis],):
        return
    inverse = derive(scale, scale.shape, lambda: 1 / scale.__array__("float32"), ELEMENTS["float32"])
    codes.quantization = Quantization(reshape(inverse, (1, -1) if axis else (-1, 1)))
