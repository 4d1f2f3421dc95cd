"""TensorFlow's variables as neutral layers. Names tell what most are; a saved graph tells the rest."""

from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.core.tensor import Tensor
from tensorwright.frameworks.tensorflow import behaviour, cells, feedforward, opaque, stacks
from tensorwright.frameworks.tensorflow.dataflow import Dataflow


def layers(model: Model) -> list[Layer]:
    # Files of other formats often keep the ":0" that TensorFlow puts after a variable's name.
    variables = {name.removesuffix(":0"): t for name, t in model.items() if t.role in ("weight", "buffer")}
    flow = Dataflow(model)
    recurrent = cells.find(variables)
    for cell in recurrent:
        behaviour.settle(cell, flow)
    found = stacks.layers(recurrent, variables)
    found += feedforward.layers(_unclaimed(variables, found))
    found += _keras_layers(_unclaimed(variables, found))
    found += opaque.layers(_unclaimed(variables, found), flow)
    position = {name: k for k, name in enumerate(model)}
    return sorted(found, key=lambda layer: position[layer.sources[0]])


def _keras_layers(variables: dict[str, Tensor]) -> list[Layer]:
    """Keras's recurrent and attention layers keep their own layouts in TensorFlow's files."""
    if not any(name.endswith(("recurrent_kernel", "attention_output/kernel")) for name in variables):
        return []
    from tensorwright.frameworks import keras

    found = keras.layers(Model("tf-checkpoint", variables.values()))
    return [layer for layer in found if layer.kind in ("recurrent", "attention")]


def _unclaimed(variables: dict[str, Tensor], found: list[Layer]) -> dict[str, Tensor]:
    claimed = {name for layer in found for name in layer.sources}
    return {name: tensor for name, tensor in variables.items() if tensor.name not in claimed}
