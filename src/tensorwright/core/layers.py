"""Neutral layers: what tensors mean, in one layout, whichever framework stored them.

The neutral layout is PyTorch's:

    dense            weight (out, in), bias
    conv             weight (out, in / groups, *kernel), bias
    conv_transpose   weight (in, out / groups, *kernel), bias
    embedding        weight (count, width)
    batch_norm       weight, bias, running_mean, running_var
    layer_norm       weight, bias (also group, instance and RMS norms)
    prelu            weight
    attention        q_weight, k_weight, v_weight, out_weight, each (out, in), and q_bias ... out_bias
    recurrent        weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0, weight_hr_l0, with _l1, _reverse and so on;
                     gates in the order of `core.gates.NEUTRAL`

A weight that the layer lacks is left out. A framework with one recurrent bias gives it as bias_ih alone.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from tensorwright.core.tensor import Tensor

if TYPE_CHECKING:
    from tensorwright.core.rnn import RNN

LayerKind: TypeAlias = Literal[
    "dense", "conv", "conv_transpose", "embedding", "batch_norm", "layer_norm", "prelu", "attention", "recurrent"
]


@dataclass(slots=True)
class Layer:
    """One layer that has weights.

    `settings` holds what the file says beyond the weights, and omits what it does not say. None stands for a setting
    that changes the result and is not in the file.

        epsilon          of a norm
        flattened        (*spatial, channels) of the map before a dense layer whose inputs run channels last
        groups, heads    of a convolution, of attention
        batch_first, dropout, reset_after, gate_activation, nonlinearity, forget_bias      of a recurrent layer
    """

    name: str  # the prefix that its author would know; "" for a file that is one bare layer
    kind: LayerKind
    weights: dict[str, Tensor]  # lazy views in the neutral layout
    sources: tuple[str, ...]  # the model's tensors that it accounts for
    origin: str = ""  # the framework's own class: "cudnn.BLSTM"
    settings: dict[str, Any] = field(default_factory=dict)
    rnn: RNN | None = None  # a recurrent layer's sizes
    notes: list[str] = field(default_factory=list)  # conventions relied on, to be said to the user
    obstacle: str | None = None  # why `weights` do not settle what it computes, and the option that would
