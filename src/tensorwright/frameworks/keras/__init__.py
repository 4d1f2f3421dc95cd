"""Keras's layers in the neutral layout: by the configuration where the file has one, else by names and shapes."""

from contextlib import suppress

from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.formats.keras.architecture import Architecture
from tensorwright.frameworks.keras import feedforward, recurrent
from tensorwright.frameworks.keras.flattening import mark_flattened
from tensorwright.frameworks.keras.scopes import scopes


def layers(model: Model) -> list[Layer]:
    architecture = model.native if isinstance(model.native, Architecture) else Architecture()
    found: list[Layer] = []
    for scope in scopes(model, architecture):
        # Shapes or settings that no stock layer has: the layer is left out, and its tensors stay as they are.
        with suppress(ValueError, LookupError, TypeError, ArithmeticError):
            found += recurrent.layers(scope) or feedforward.layers(scope)
    if architecture.root and architecture.root.is_model and any(layer.kind.startswith("conv") for layer in found):
        mark_flattened(architecture.root, found)
    return found
