"""PyTorch. Its layouts are the neutral ones, so the work is in names, and in what a stock module cannot compute."""

from tensorwright.frameworks.pytorch.constructors import constructor, inexact
from tensorwright.frameworks.pytorch.names import module_name
from tensorwright.frameworks.pytorch.recognition import layers
from tensorwright.frameworks.pytorch.state import (
    fold_forget_bias,
    has_bias,
    order_columns,
    recurrent_weights,
    state_dict,
)

__all__ = [
    "constructor",
    "fold_forget_bias",
    "has_bias",
    "inexact",
    "layers",
    "module_name",
    "order_columns",
    "recurrent_weights",
    "state_dict",
]
