"""Applying a plan to an NNabla document. Whatever the plan does not name is kept as it is."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorwright.core.errors import RequestError
from tensorwright.core.graph import Node, Shape
from tensorwright.core.model import Model
from tensorwright.editing.nnabla.functions import arguments
from tensorwright.editing.nnabla.members import write_archive
from tensorwright.editing.planning import Plan
from tensorwright.formats.nnabla.binary import unnamed_field
from tensorwright.formats.nnabla.document import Document
from tensorwright.formats.nnabla.graphs import functions
from tensorwright.formats.nnabla.signatures import arguments_key
from tensorwright.storage.prototext import Message, quote, render

_LOOPS = {"RepeatStart", "RepeatEnd", "RecurrentInput", "RecurrentOutput", "Delay"}


class Editor:
    attributes = staticmethod(arguments)

    def __init__(self, model: Model, output: Path) -> None:
        self.notes: list[str] = []
        self._model = model
        self._document: Document = model.native
        self._networks = self._document.networks()  # in the order of the model's graphs
        self._original = {name: render(text) for name, text in self._document.parts.items()}
        self._retired: dict[str, set[str]] = {}
        self._as_archive = self._is_archive(output)

    def _is_archive(self, output: Path) -> bool:
        document, suffix = self._document, output.suffix.lower()
        is_renamed = suffix == self._model.path.suffix.lower() and suffix not in (".nntxt", ".prototxt", ".protobuf")
        if suffix == ".nnp" or (is_renamed and document.archive is not None):
            return True
        fits_text = document.archive is None and not (document.binaries and document.tensors)
        if fits_text and (suffix in (".nntxt", ".prototxt") or is_renamed):
            return False
        why = " (one release of nnabla misreads another's binary graph)" if suffix == ".protobuf" else ""
        raise RequestError(
            f"cannot write {output}{why}: the edited {self._model.path.name} needs a name that ends in "
            f".nnp{' or .nntxt' if fits_text else ''}"
        )

    def apply(self, index: int, plan: Plan) -> None:
        """Change the network that is the model's graph of this index."""
        network = self._networks[index]
        if loop := next((n for n in plan.before.nodes if n.op in _LOOPS or "repeat_id" in n.attributes), None):
            raise RequestError(
                f"cannot edit network {plan.before.name!r} of {self._model.path}: {loop.name!r} is part of a loop, "
                "which nnabla unrolls on loading; load and save it with nnabla first"
            )
        blocks = functions(network) | {node.name: _function(node) for node in plan.inserted}
        for node in plan.rewired:
            _replace(blocks[node.name], "input", [*map(quote, node.inputs)])
            _replace(blocks[node.name], "output", [*map(quote, node.outputs)])
        dropped = set(plan.dropped)
        variables = {v.string("name"): v for v in network.children("variable") if v.string("name") not in dropped}
        for name, shape in plan.declared.items():
            variable = variables.setdefault(name, Message([("name", quote(name)), ("type", quote("Buffer"))]))
            _replace(variable, "shape", [] if shape is None else [_shape(shape)])
        _replace(network, "variable", list(variables.values()))
        _replace(network, "function", [blocks[node.name] for node in plan.after.nodes])
        for runner in self._document.runners(network):
            _discard(runner, "parameter_variable", "variable_name", dropped)
        for optimizer in self._document.blocks("optimizer"):
            if optimizer.string("network_name") == plan.before.name:
                self._retire(optimizer, dropped)

    def _retire(self, optimizer: Message, dropped: set[str]) -> None:
        """Take the weights that a network has lost out of its optimizer's saved state."""
        name = optimizer.string("name")
        slots = (tensor.name.removeprefix(f"{name}/") for tensor in self._model.values() if tensor.role == "optimizer")
        if weights := dropped & {slot.rpartition("/")[0] for slot in slots}:
            self._retired[name] = weights
            _discard(optimizer.child("solver"), "states", "key", weights)
            self.notes.append(
                f"The saved state of optimizer {name} no longer covers the weights that its network lost; "
                "nnabla would not load it otherwise."
            )

    def write(self, path: Path) -> None:
        parts = self._document.parts
        changed = {name: text for name in parts if (text := render(parts[name])) != self._original[name]}
        for name in changed.keys() & self._document.binaries:
            if field := unnamed_field(parts[name]):
                raise RequestError(
                    f"cannot edit {self._model.path}: its binary graph has a field that we cannot name ({field}); "
                    "have nnabla save it as .nnp first"
                )
        if self._as_archive:
            write_archive(path, self._document, changed, self._retired)
        else:
            path.write_bytes(b"".join(changed.values()))


def _discard(message: Message, key: str, field: str, names: set[str]) -> None:
    _replace(message, key, [block for block in message.children(key) if block.string(field) not in names])


def _replace(message: Message, key: str, values: Sequence[str | Message]) -> None:
    """Give a repeated field new values, where its first one stood."""
    at = next((k for k, (name, _) in enumerate(message) if name == key), len(message))
    message[at:] = [*((key, value) for value in values), *(field for field in message[at:] if field[0] != key)]


def _function(node: Node) -> Message:
    fields = [("name", node.name), ("type", node.op), ("input", node.inputs[0]), ("output", node.outputs[0])]
    function = Message((key, quote(text)) for key, text in fields)
    if node.attributes:
        tokens = Message((key, token) for key, value in node.attributes.items() for token in _tokens(value))
        function.append((arguments_key(node.op), tokens))
    return function


def _tokens(value: Any) -> list[str]:
    return [repr(item).lower() for item in (value if isinstance(value, list) else [value])]


def _shape(shape: Shape) -> Message:
    return Message(("dim", "-1" if n is None else str(n)) for n in shape)
