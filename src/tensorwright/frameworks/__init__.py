"""What tensors mean. Each framework translates its own layouts to and from the neutral layers."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from tensorwright import formats
from tensorwright.core.model import Model

if TYPE_CHECKING:
    from tensorwright.core.layers import Layer

# Each is a module here with `layers(model) -> list[Layer]`.
FRAMEWORKS = ("torch7", "pytorch", "keras", "tensorflow", "nnabla", "flax", "onnx")
CHANNELS_LAST = ("keras", "tensorflow", "flax")  # how their convolutions lay out a map, by default


def open(path: str | os.PathLike[str]) -> Model:
    """Open a model file, folder or checkpoint prefix. Only headers are read until values are asked for."""
    model = formats.read(Path(path))
    model.recognise = recognise
    return model


def recognise(model: Model, framework: str | None = None) -> list[Layer]:
    """The model's layers, read as `framework` stores them; by default, as the file says."""
    framework = framework or model.framework
    if framework not in FRAMEWORKS:
        return []
    layers: list[Layer] = import_module(f"tensorwright.frameworks.{framework}").layers(model)
    return layers
