"""Lua Torch7's nn and cudnn modules as neutral layers."""

from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.formats.torch7 import Document
from tensorwright.frameworks.torch7.modules import module_layers
from tensorwright.frameworks.torch7.tables import table_layers


def layers(model: Model) -> list[Layer]:
    document = model.native if isinstance(model.native, Document) else Document()
    order = {name: k for k, name in enumerate(model)}
    found = module_layers(model, document.modules) + table_layers(model, document.views)
    return sorted(found, key=lambda layer: order[layer.sources[0]])
