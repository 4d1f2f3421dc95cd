"""Roles by naming convention, for files that store names and nothing more."""

import re

from tensorwright.core.tensor import Role

_BUFFERS = {
    *("running_mean", "running_var", "running_std", "num_batches_tracked", "moving_mean", "moving_variance"),
    *("inv_freq", "position_ids", "masked_bias", "relative_position_index"),
}
_SLOTS = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq", "momentum_buffer", "square_avg"}
_MASK = re.compile(r"(^|\.)h\.\d+\.attn\.bias$")  # GPT-2 and its kin call their causal mask a bias
_OPTIMIZER = re.compile(r"(optimi[sz]er|optim|opt_state|lr_scheduler)(s|_states?|_state_dict|_weights)?[./]")


def role_by_name(name: str) -> Role:
    last = name.rpartition(".")[2].rpartition("/")[2]
    if last in _BUFFERS or name.startswith("batch_stats/") or (name.endswith(".attn.bias") and _MASK.search(name)):
        return "buffer"
    if last in _SLOTS or _OPTIMIZER.match(name):
        return "optimizer"
    return "weight"
