"""Dense, convolutional, embedding, normalising and attention layers."""

import re
from dataclasses import replace

from tensorwright.core.layers import Layer, LayerKind
from tensorwright.core.tensor import Tensor
from tensorwright.core.views import derive, reshape, transpose
from tensorwright.formats.keras.architecture import Spec
from tensorwright.frameworks.channels_last import attention_weights, conv_weight
from tensorwright.frameworks.keras.scopes import Scope

# Keras 1's names. Its running_std holds the variance.
_OLD_NAMES = {
    "W": "kernel",
    "b": "bias",
    "alphas": "alpha",
    "running_mean": "moving_mean",
    "running_std": "moving_variance",
}
_CONVOLUTION = re.compile(r"(Depthwise|Separable)?Conv\dD(Transpose)?")
_NORMS = {"BatchNormalization", "LayerNormalization", "GroupNormalization", "RMSNormalization"}
_NORM_WEIGHTS = {
    **dict.fromkeys(("gamma", "scale", "gamma_or_beta"), "weight"),
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}
_PROJECTIONS = ("query", "key", "value", "attention_output")


def layers(scope: Scope) -> list[Layer]:
    own = {_OLD_NAMES.get(name, name): tensor for name, tensor in scope.tensors.items()}
    kind, names = scope.spec.kind, own.keys() - {"bias"}
    if not kind and scope.tensors.keys() == {"W"} and own["kernel"].ndim == 2:
        return []  # in Keras 1, an embedding or a dense layer with no bias
    if kind in ("", "Embedding") and list(scope.tensors) in (["embeddings"], ["W"] if kind else None):
        (table,) = own.values()
        return [_embedding(scope, table)] if table.ndim == 2 else []
    if kind in ("", "Dense") and names == {"kernel"} and own["kernel"].ndim == 2:
        bias = _bias(own, own["kernel"].shape[1])
        return [scope.layer("dense", {"weight": transpose(own["kernel"]), "bias": bias}, "Dense")]
    if not kind or _CONVOLUTION.fullmatch(kind):
        if names == {"depthwise_kernel", "pointwise_kernel"}:
            return _separable(scope, own)
        if names == {"depthwise_kernel"} or (names == {"kernel"} and kind.startswith("Depthwise")):
            return [_depthwise(scope, own[names.pop()], own)]
        if names == {"kernel"}:
            return _conv(scope, own)
    if (kind in _NORMS or (not kind and "scale" not in own)) and own.keys() <= _NORM_WEIGHTS.keys():
        return [_norm(scope, own)]
    if kind == "PReLU" and own.keys() == {"alpha"}:
        return [_prelu(scope, own["alpha"])]
    if kind in ("", "MultiHeadAttention") and "query/kernel" in own:
        return [_attention(scope, own)]
    return []


def _embedding(scope: Scope, table: Tensor) -> Layer:
    layer = scope.layer("embedding", {"weight": table}, "Embedding")
    if scope.spec.get("mask_zero"):
        layer.notes.append(f"{layer.name!r} has mask_zero: the layers after it skip the steps whose index is 0.")
    return layer


def _bias(own: dict[str, Tensor], outputs: int) -> Tensor | None:
    if "bias" in own and own["bias"].shape != (outputs,):
        raise ValueError("the bias does not fit the kernel")
    return own.get("bias")


def _conv(scope: Scope, own: dict[str, Tensor]) -> list[Layer]:
    kernel, origin = own["kernel"], scope.spec.kind
    if "W" in scope.tensors:
        kernel = _keras_1_kernel(scope, kernel, own.get("bias"))
    if not 3 <= kernel.ndim <= 5:
        return []
    # A transposed kernel is (*size, out, in), so the same transposition serves both.
    weight = conv_weight(_unflipped(scope, kernel))
    if not origin and "bias" in own and kernel.shape[-1] != kernel.shape[-2]:
        # Only a bias tells the two apart. Keras 3's depthwise kernel, with one output to a channel, looks the same.
        if own["bias"].size != kernel.shape[-1] and kernel.shape[-1] == 1:
            return []
        origin = f"Conv{kernel.ndim - 2}D{'' if own['bias'].size == kernel.shape[-1] else 'Transpose'}"
    kind: LayerKind = "conv_transpose" if origin.endswith("Transpose") else "conv"
    bias = _bias(own, weight.shape[kind == "conv_transpose"])
    groups = scope.spec.get("groups", default=1) if scope.spec.config else None
    layer = scope.layer(kind, {"weight": weight, "bias": bias}, origin, groups=groups)
    return [_noting_flip(scope, layer)]


def _keras_1_kernel(scope: Scope, kernel: Tensor, bias: Tensor | None) -> Tensor:
    """Keras 1 stores (out, in, *size) under dim_ordering="th", and gives a 1-D kernel a second axis of one."""
    ordering = scope.spec.get("dim_ordering")
    if ordering is None:
        outputs = scope.spec.get("nb_filter") or (bias.size if bias else None)
        if (kernel.shape[0] == outputs) == (kernel.shape[-1] == outputs):
            raise ValueError("either order of axes fits")
        ordering = "th" if kernel.shape[0] == outputs else "tf"
    if ordering == "th":
        kernel = transpose(kernel, (*range(2, kernel.ndim), 1, 0))
    return reshape(kernel, (kernel.shape[0], *kernel.shape[2:])) if scope.spec.kind == "Conv1D" else kernel


def _unflipped(scope: Scope, kernel: Tensor) -> Tensor:
    """Theano convolves where every other framework correlates."""
    if scope.architecture.backend != "theano":
        return kernel
    return derive(kernel, kernel.shape, lambda: kernel.read()[(slice(None, None, -1),) * (kernel.ndim - 2)])


def _noting_flip(scope: Scope, layer: Layer) -> Layer:
    if scope.architecture.backend == "theano":
        layer.notes.append("The file was saved on Theano, which flips its kernels; they are flipped back.")
    return layer


def _depthwise(scope: Scope, kernel: Tensor, own: dict[str, Tensor]) -> Layer:
    *size, channels, multiplier = kernel.shape
    weight = conv_weight(reshape(_unflipped(scope, kernel), (*size, 1, channels * multiplier)))
    weights = {"weight": weight, "bias": _bias(own, channels * multiplier)}
    return _noting_flip(scope, scope.layer("conv", weights, f"DepthwiseConv{len(size)}D", groups=channels))


def _separable(scope: Scope, own: dict[str, Tensor]) -> list[Layer]:
    """Two convolutions, as every other framework has it."""
    first, second = own["depthwise_kernel"], own["pointwise_kernel"]
    weights = {"weight": conv_weight(second), "bias": _bias(own, second.shape[-1])}
    origin = f"SeparableConv{first.ndim - 2}D"
    depthwise, pointwise = _depthwise(scope, first, {}), scope.layer("conv", weights, origin, groups=1)
    rest = tuple(name for name in pointwise.sources if name != first.name)
    return [
        replace(depthwise, name=f"{scope.path}/depthwise", sources=(first.name,), origin=origin),
        replace(pointwise, name=f"{scope.path}/pointwise", sources=rest),
    ]


def _norm(scope: Scope, own: dict[str, Tensor]) -> Layer:
    spec, is_batch = scope.spec, "moving_mean" in own
    if len({tensor.shape for tensor in own.values()}) > 1 or is_batch != ("moving_variance" in own):
        raise ValueError("not the weights of a norm")
    layer = scope.layer(
        "batch_norm" if is_batch else "layer_norm",
        {_NORM_WEIGHTS[name]: tensor for name, tensor in own.items()},
        spec.kind or ("BatchNormalization" if is_batch else ""),
        epsilon=spec.get("epsilon"),
        groups=next(iter(own.values())).size if spec.get("groups") == -1 else spec.get("groups"),
    )
    if "gamma_or_beta" in own:
        layer.obstacle = "a file of weights alone does not say whether it keeps gamma or beta; use the whole model"
    elif spec.get("mode"):
        layer.obstacle = f"it has Keras 1's mode={spec.get('mode')}, which never uses the running statistics"
    elif spec.get("rms_scaling"):
        layer.obstacle = "it has rms_scaling, which is neither a layer norm nor an RMS norm"
    elif spec.config is None:
        layer.notes.append("The file does not record the epsilon of its norms; Keras's default is 0.001.")
    if spec.kind in ("LayerNormalization", "RMSNormalization") and (axes := _inner_axes(spec)):
        layer.notes.append(f"A norm runs over the axes {axes}, the batch being 0; PyTorch's runs over the last ones.")
    return layer


def _inner_axes(spec: Spec) -> list[int]:
    """The axes of a norm, unless they are known to be its input's last."""
    axis = spec.get("axis", default=-1)
    axes = [int(k) for k in (axis if isinstance(axis, list) else [axis])]
    rank = len(spec.built_for) if isinstance(spec.built_for, list) else 0
    return [] if [k - rank if k >= 0 else k for k in axes] == list(range(-len(axes), 0)) else axes


def _prelu(scope: Scope, alpha: Tensor) -> Layer:
    per_channel = alpha.size in (alpha.shape[0], alpha.shape[-1])
    return scope.layer("prelu", {"weight": reshape(alpha, (-1,)) if per_channel else alpha}, "PReLU")


def _attention(scope: Scope, own: dict[str, Tensor]) -> Layer:
    kernels = [own[f"{part}/kernel"] for part in _PROJECTIONS]
    weights = attention_weights(kernels, [own.get(f"{part}/bias") for part in _PROJECTIONS])
    layer = scope.layer("attention", {**weights}, "MultiHeadAttention", heads=kernels[0].shape[1], batch_first=True)
    if extras := [option for option in ("use_gate", "sliding_window") if scope.spec.get(option)]:
        layer.obstacle = f"it has {' and '.join(extras)}, which other frameworks' attention lacks"
    if (axes := scope.spec.get("attention_axes")) not in (None, 1, [1]):
        layer.notes.append(f"{layer.name!r} attends over the axes {axes}, the batch being 0; PyTorch's takes one.")
    return layer
