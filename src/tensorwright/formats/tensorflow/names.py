"""What TensorFlow 1's variable names say: which are training state, and in what order they belong."""

import re
from collections.abc import Iterable, Mapping

from tensorwright.core.patterns import natural_order
from tensorwright.core.roles import role_by_name
from tensorwright.core.tensor import Role, Tensor

_OPTIMIZERS = (
    "Adadelta|Adafactor|Adagrad|AdagradDA|AdaMax|Adamax|Adam|AdamW|AdamWeightDecay|Ftrl|LAMB|LARSOptimizer|LazyAdam|"
    "Momentum|MomentumW|Nadam|OptimizeLoss|ProximalAdagrad|RMSProp|RMSprop|SGD"
)
_STATE = "adam_[mv]|beta[12]_power|global_step|save_counter|learning_rate|current_loss_scale|good_steps"
_TRAINING = re.compile(rf"(?:^|/)(?:(?:{_OPTIMIZERS})(?:_\d+)?(?:/|$)|(?:{_STATE})(?:_\d+)?$)")
_COUNTER = re.compile(r"(?:^|[/_])(?:step|epoch|iteration)s?$")
_SLOT_OF = re.compile(r"(?P<variable>.+)/(?P<optimizer>[^/]+)_1")
_CANONICAL = re.compile(r"(.*?)(?:rnn/multi_rnn_cell|stack_bidirectional_rnn)/cell_0/")


def arrange(tensors: Iterable[Tensor]) -> list[Tensor]:
    """Give each variable its role, and put `layer_2` before `layer_10`."""
    variables = {tensor.name: tensor for tensor in tensors}
    slots = _renamed_slots(variables)
    # A cuDNN layer is saved twice: as its flat buffer, and as ordinary cells, from which it is restored.
    copies = {f"{found[1]}opaque_kernel" for name in variables if (found := _CANONICAL.match(name))}
    for name, tensor in variables.items():
        if tensor.role == "weight":
            tensor.role = "optimizer" if name in slots else "buffer" if name in copies else role_of(tensor)
    return [variables[name] for name in sorted(variables, key=natural_order)]


def role_of(tensor: Tensor) -> Role:
    if _TRAINING.search(tensor.name) or (not tensor.shape and _COUNTER.search(tensor.name)):
        return "optimizer"
    role = role_by_name(tensor.name)
    element = tensor.element
    # No gradient reaches an integer, though narrow ones may be quantized weights.
    learned = element.kind in ("float", "complex") or (element.kind == "int" and element.bits <= 8)
    return "buffer" if role == "weight" and (not learned or tensor.name.endswith("/ExponentialMovingAverage")) else role


def _renamed_slots(variables: Mapping[str, Tensor]) -> set[str]:
    """An optimizer under a name of the author's own shows as `v/NAME` and `v/NAME_1`, shaped like the variable `v`."""
    slots = set()
    for name, tensor in variables.items():
        if name.endswith("_1") and (found := _SLOT_OF.fullmatch(name)):
            family = (found["variable"], name.removesuffix("_1"))
            if all(other in variables and variables[other].shape == tensor.shape for other in family):
                slots |= {name, family[1]}
    return slots
