"""Cutting pieces out of an ONNX model, as models that run.

Many pieces go into one file, side by side, so that a runtime compiles them all at once. This works on the protobuf
itself: a piece must differ from its source in nothing but its edges, whatever its opset and however odd its nodes.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from tensorwright.core.elements import Array
from tensorwright.core.errors import FormatError
from tensorwright.storage.paths import side_file
from tensorwright.storage.sources import File

_LARGE = 1 << 16  # weights of this many bytes are written once, to a file that all pieces share
_CHUNK = 1 << 24
_ALIGNMENT = 4096
_WEIGHTS = "weights.bin"


@dataclass
class Piece:
    """Whatever computes `outputs` from `inputs`, `constants` and the model's weights."""

    outputs: Sequence[str]
    inputs: dict[str, Array]
    constants: dict[str, Array] = field(default_factory=dict)
    scaled: dict[str, Array] = field(default_factory=dict)  # each is multiplied by a further input, `factor(name)`


class Cut(NamedTuple):
    """A file of pieces. Each calls its values `tag(k) + name`, where k is its place among them."""

    path: Path
    inputs: dict[str, Array]
    outputs: list[str]


def tag(k: int) -> str:
    return f"piece{k}/" if k else ""


def factor(name: str) -> str:
    return f"{name}/factor"


class Cutter:
    def __init__(self, path: Path, scratch: Path) -> None:
        """`scratch` is an empty folder, for the cuts and the weights that they share."""
        self._path, self._scratch = path, scratch
        try:
            self._model = onnx.load(path, format="protobuf", load_external_data=False)
        except DecodeError as error:
            raise FormatError(f"{path} is damaged or cut short ({error})") from error
        graph = self._model.graph
        self._producers = {name: k for k, node in enumerate(graph.node) for name in node.output if name}
        self._weights = {tensor.name: tensor for tensor in graph.initializer}
        self._external = [tensor for tensor in _tensors(self._model) if uses_external_data(tensor)]
        # Each is checked here, before any runtime follows its name.
        files = [side_file(path, name) for name in {_placement(t).get("location", "") for t in self._external}]
        self._has_links = any(file.is_symlink() for file in files)
        self._has_moved, self._cuts = False, 0

    def whole(self) -> Path:
        """The model as it is. Runtimes refuse the links of a hub's cache, so then it is a copy beside the cuts."""
        if not self._has_links:
            return self._path
        self._move_weights()
        path = self._scratch / "whole.onnx"
        path.write_bytes(self._model.SerializeToString())
        return path

    def reads(self, output: str) -> list[str]:
        """What the node that computes `output` reads, counting what its branches and bodies take from outside."""
        return _reads(self._model.graph.node[self._producers[output]])

    def cut(self, pieces: Sequence[Piece], values: dict[str, Array] | None = None) -> Cut:
        """`values` give the outputs a type and a shape. Without them a runtime works those out, rightly or not."""
        self._move_weights()
        self._cuts += 1
        model, inputs = self._shell(), dict[str, Array]()
        for k, piece in enumerate(pieces):
            self._add(model.graph, piece, tag(k), values)
            inputs |= {tag(k) + name: value for name, value in piece.inputs.items()}
        path = self._scratch / f"{self._cuts}.onnx"
        path.write_bytes(self._finished(model).SerializeToString())
        return Cut(path, inputs, [output.name for output in model.graph.output])

    def standalone(self, piece: Piece, values: dict[str, Array]) -> ModelProto:
        """One piece that holds its own weights."""
        model = self._shell()
        self._add(model.graph, piece, "", values)
        onnx.load_external_data_for_model(model, str(self._scratch))
        return self._finished(model)

    def _shell(self) -> ModelProto:
        source = self._model
        return ModelProto(
            ir_version=source.ir_version,
            opset_import=source.opset_import,
            functions=source.functions,
            graph=GraphProto(name="pieces"),
        )

    def _finished(self, model: ModelProto) -> ModelProto:
        if model.ir_version < 4:  # then a weight had to be an input as well
            weights = model.graph.initializer
            model.graph.input.extend(helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in weights)
        return model

    def _add(self, graph: GraphProto, piece: Piece, prefix: str, values: dict[str, Array] | None) -> None:
        nodes, names = self._closure(piece)
        weights = [self._weights[name] for name in names if name in self._weights]
        shared = {weight.name for weight in weights if uses_external_data(weight)}
        present = {weight.name for weight in graph.initializer} if shared else set()

        def renamed(name: str) -> str:
            return prefix + name if name and name not in shared else name

        part = GraphProto(
            input=[_slot(name, value) for name, value in piece.inputs.items()],
            output=[_slot(name, values[name]) if values else ValueInfoProto(name=name) for name in piece.outputs],
            initializer=[weight for weight in weights if weight.name not in shared & present],
            sparse_initializer=[s for s in self._model.graph.sparse_initializer if s.values.name in names],
        )
        part.initializer.extend(numpy_helper.from_array(value, name) for name, value in piece.constants.items())
        for node in nodes:
            part.node.append(node)
            _scale(part, piece.scaled)
        for inner in _graphs(part):
            named: list[Any] = [*inner.input, *inner.output, *inner.value_info, *_weights(inner)]
            for item in named:
                item.name = renamed(item.name)
            for node in inner.node:
                node.name = node.name and prefix + node.name
                node.input[:], node.output[:] = map(renamed, list(node.input)), map(renamed, list(node.output))
        graph.MergeFrom(part)

    def _closure(self, piece: Piece) -> tuple[list[NodeProto], dict[str, None]]:
        """The nodes that a piece needs, and the names that they read, apart from those that it is given."""
        nodes, chosen, names = self._model.graph.node, set(), dict[str, None]()
        waiting = list(piece.outputs)
        while waiting:
            name = waiting.pop()
            if name not in names and name not in piece.inputs and name not in piece.constants:
                names[name] = None
                if name in self._producers:
                    chosen.add(self._producers[name])
                    waiting += self.reads(name)
        return [nodes[k] for k in sorted(chosen)], names

    def _move_weights(self) -> None:
        """Runtimes follow neither paths nor links out of a model's folder, so the cuts need their own copy."""
        if self._has_moved:
            return
        self._has_moved = True
        with (self._scratch / _WEIGHTS).open("wb") as out:
            for tensor in self._external:
                if tensor.name in self._weights and _size(tensor) >= _LARGE:
                    _append(out, tensor, self._stored(tensor))
                else:  # it may be a shape, which has to be at hand
                    tensor.raw_data = b"".join(self._stored(tensor))
                    tensor.ClearField("external_data")
                    tensor.ClearField("data_location")
            for tensor in self._weights.values():
                if len(data := tensor.raw_data) >= _LARGE:
                    _append(out, tensor, [data])

    def _stored(self, tensor: TensorProto) -> Iterator[bytes]:
        placement = _placement(tensor)
        with closing(File(side_file(self._path, placement["location"]))) as file:
            start, size = int(placement.get("offset") or 0), _size(tensor)
            for done in range(0, size, _CHUNK):
                yield file.read(start + done, min(_CHUNK, size - done))


def _placement(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _size(tensor: TensorProto) -> int:
    itemsize = helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return int(_placement(tensor).get("length") or 0) or prod(tensor.dims) * itemsize


def _append(out: IO[bytes], tensor: TensorProto, chunks: Iterable[bytes]) -> None:
    out.write(bytes(-out.tell() % _ALIGNMENT))
    start = out.tell()
    out.writelines(chunks)
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": _WEIGHTS, "offset": start, "length": out.tell() - start}.items():
        tensor.external_data.add(key=key, value=str(value))


def _slot(name: str, value: Array) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def _scale(graph: GraphProto, scaled: dict[str, Array]) -> None:
    """Follow the last node with a Mul for each of its outputs that is to be scaled."""
    node = graph.node[-1]
    for k, name in enumerate(node.output):
        if name in scaled:
            node.output[k] = f"{name}/unscaled"
            graph.input.append(_slot(factor(name), scaled[name]))
            graph.node.append(helper.make_node("Mul", [node.output[k], factor(name)], [name]))


def _bodies(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def _graphs(graph: Any) -> Iterator[Any]:
    """A graph or a function, and every graph inside it."""
    yield graph
    for node in graph.node:
        for body in _bodies(node):
            yield from _graphs(body)


def _weights(graph: GraphProto) -> list[TensorProto]:
    return [*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)]


def _tensors(message: Any) -> Iterator[TensorProto]:
    """Every tensor in a model: weights, attributes, those of bodies and functions."""
    if isinstance(message, TensorProto):
        yield message
    elif not isinstance(message, ValueInfoProto):
        for descriptor, value in message.ListFields():
            if descriptor.message_type:
                for item in [value] if hasattr(value, "ListFields") else value:
                    yield from _tensors(item)


def _reads(node: NodeProto) -> list[str]:
    names = [name for name in node.input if name]
    for body in _bodies(node):
        own = {slot.name for slot in body.input} | {weight.name for weight in _weights(body)}
        own |= {name for inner in body.node for name in inner.output}
        used = [*(name for inner in body.node for name in _reads(inner)), *(output.name for output in body.output)]
        names += [name for name in used if name not in own]
    return names
