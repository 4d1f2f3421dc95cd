"""Show, diff, port, edit and verify trained-model files, with no framework installed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensorwright.comparison import Diff as Diff
    from tensorwright.comparison import diff as diff
    from tensorwright.core.errors import FormatError as FormatError
    from tensorwright.core.errors import MissingExtraError as MissingExtraError
    from tensorwright.core.errors import RequestError as RequestError
    from tensorwright.core.errors import TensorwrightError as TensorwrightError
    from tensorwright.core.graph import Graph as Graph
    from tensorwright.core.layers import Layer as Layer
    from tensorwright.core.model import Model as Model
    from tensorwright.core.rnn import RNN as RNN
    from tensorwright.core.tensor import Tensor as Tensor
    from tensorwright.editing import Edit as Edit
    from tensorwright.editing import edit as edit
    from tensorwright.frameworks import open as open
    from tensorwright.inspection import Summary as Summary
    from tensorwright.inspection import show as show
    from tensorwright.porting import Port as Port
    from tensorwright.porting import port as port
    from tensorwright.verification import Verification as Verification
    from tensorwright.verification import verify as verify

__version__ = "0.1.0"

# Names load on first use, so that a command pays only for its own imports.
_EXPORTS = {
    "comparison": ("diff", "Diff"),
    "core.errors": ("TensorwrightError", "FormatError", "RequestError", "MissingExtraError"),
    "core.graph": ("Graph",),
    "core.layers": ("Layer",),
    "core.model": ("Model",),
    "core.rnn": ("RNN",),
    "core.tensor": ("Tensor",),
    "editing": ("edit", "Edit"),
    "frameworks": ("open",),
    "inspection": ("show", "Summary"),
    "porting": ("port", "Port"),
    "verification": ("verify", "Verification"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tensorwright' has no attribute {name!r}")
    return getattr(import_module(f"tensorwright.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
