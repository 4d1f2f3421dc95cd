"""What the leaves of a JAX training state are, judged by the keys above them."""

from collections.abc import Sequence

from tensorwright.core.tensor import Role

_OPTIMIZER = {"opt_state", "optimizer_state", "param_states", "optimizer", "dynamic_scale"}
_WEIGHTS = {"params", "target", "model"}  # Flax's old optimizers held the weights, as their `target`
_WORK = {"rng", "rngs", "cache", "intermediates", "metrics"}


def role_of(keys: Sequence[str]) -> Role:
    above = set(keys)
    slots = above & _OPTIMIZER
    if slots and not (slots == {"optimizer"} and above & _WEIGHTS and "state" not in keys[keys.index("optimizer") :]):
        return "optimizer"
    if "batch_stats" in above:
        return "buffer"
    if "params" in above:
        return "weight"
    if keys[-2 if keys[-1] == "value" and len(keys) > 1 else -1] in ("mean", "var"):  # NNX has no collections
        return "buffer"
    return "work" if above & _WORK else "optimizer" if keys[-1] in ("step", "epoch") else "weight"
