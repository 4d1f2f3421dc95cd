"""GraphProto and FunctionProto: nodes, attributes and the tensors that they hold."""

from collections import ChainMap
from typing import Any, TypeAlias

from tensorwright.core import limits
from tensorwright.core.graph import Graph, Names, Node, Shape, Value, finite, running_order
from tensorwright.core.tensor import Tensor
from tensorwright.formats.datafiles import DataFiles
from tensorwright.formats.onnx import tensors
from tensorwright.formats.probe import Probe
from tensorwright.storage.records import Record

# AttributeProto: the field that holds the value of each attribute type.
_FLOAT, _INT, _STRING, _TENSOR, _GRAPH, _FLOATS, _INTS, _STRINGS, _TENSORS, _GRAPHS = range(2, 12)
_TYPE, _TYPES, _SPARSE, _SPARSES = 14, 15, 22, 23
_FIELDS = dict(enumerate([*range(_FLOAT, _GRAPHS + 1), _SPARSE, _SPARSES, _TYPE, _TYPES], 1))
_KIND, _REFERENCE = 20, 21
# A Constant's plain value, as the type and the field that a TensorProto would have it in.
_LITERALS = {
    **dict.fromkeys((_FLOAT, _FLOATS), (1, tensors.FLOATS)),
    **dict.fromkeys((_INT, _INTS), (7, tensors.INT64S)),
    **dict.fromkeys((_STRING, _STRINGS), (8, tensors.STRINGS)),
}

Scope: TypeAlias = ChainMap[str, str]  # a value's name in the file -> its tensor's name in the model


class GraphReader:
    """Reads graphs, and gathers their tensors under names that are unique in the model. Branches may share names."""

    def __init__(self, probe: Probe) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.data_files = DataFiles(probe)
        self._file, self._names, self._prefix = probe.source, Names(), ""
        self._has_renamed = False

    def graph(self, proto: Record, outer: Scope | None = None) -> Graph:
        scope: Scope = outer.new_child() if outer is not None else ChainMap()
        limits.check_nesting(self._file.name, len(scope.maps))
        for initializer in proto.children(5):
            name = initializer.text(tensors.NAME)
            scope[name] = self._add(name, initializer)
        for initializer in proto.children(15):
            name = initializer.child(1).text(tensors.NAME)
            scope[name] = self._add(name, initializer, is_sparse=True)
        inputs, outputs, inner = ([_value(info) for info in proto.children(number)] for number in (11, 12, 13))
        # Before IR version 4, every initializer had to be listed as an input.
        inputs = [value for value in inputs if value.name not in scope.maps[0]]
        scope.update({value.name: value.name for value in inputs})
        nodes = self._nodes(proto.children(1), scope)
        for value in outputs:
            value.name = scope.get(value.name, value.name)
        shapes = {value.name: value.shape for value in (*inputs, *inner, *outputs) if value.shape is not None}
        return Graph(proto.text(2), nodes, inputs, outputs, shapes)

    def function(self, proto: Record) -> Graph:
        """A model-local function, under the name that its callers have as their op."""
        name = _op(proto.text(10), proto.text(1)) + (f":{proto.text(13)}" if proto.text(13) else "")
        self._prefix = f"{name}/"
        scope: Scope = ChainMap()
        nodes = self._nodes(proto.children(7), scope)
        self._prefix = ""
        return Graph(name, nodes, [*map(Value, proto.texts(4))], [Value(scope.get(v, v)) for v in proto.texts(5)])

    def _add(self, wanted: str, proto: Record, is_sparse: bool = False) -> str:
        name = self._names.unique(self._prefix + wanted)
        self._has_renamed |= name != wanted
        self.tensors[name] = (tensors.sparse if is_sparse else tensors.dense)(name, proto, self._file, self.data_files)
        return name

    def _nodes(self, protos: list[Record], scope: Scope) -> list[Node]:
        nodes, names = [], Names()
        for index, proto in enumerate(protos):
            op = _op(proto.text(7), proto.text(4))
            node = Node(names.unique(proto.text(3) or f"{op}_{index}"), op, (*proto.texts(1),), (*proto.texts(2),))
            for attribute in proto.children(5):
                self._attribute(node, attribute, scope)
            nodes.append(node)
        for node in nodes if self._has_renamed else ():
            node.inputs = tuple(scope.get(name, name) for name in node.inputs)
            node.outputs = tuple(scope.get(name, name) for name in node.outputs)
        return running_order(nodes)

    def _attribute(self, node: Node, proto: Record, scope: Scope) -> None:
        name = proto.text(1)
        # The oldest files give no type, and a writer of proto3 leaves out a value of zero.
        field = _FIELDS.get(proto.integer(_KIND)) or next((f for f in _FIELDS.values() if f in proto), _INTS)
        if proto.text(_REFERENCE):
            node.attributes[name] = f"@{proto.text(_REFERENCE)}"
        elif node.op == "Constant" and (field in _LITERALS or field in (_TENSOR, _SPARSE)):
            value = _literal(proto, field) if field in _LITERALS else proto.child(field)
            scope[node.outputs[0]] = self._add(node.outputs[0], value, field == _SPARSE)
        elif field in (_GRAPH, _GRAPHS):
            for index, graph in enumerate(proto.children(field)):
                node.subgraphs[name if field == _GRAPH else f"{name}[{index}]"] = self.graph(graph, scope)
        elif field in (_TENSOR, _TENSORS, _SPARSE, _SPARSES):
            # Its values are compared as a tensor's are; the attribute only describes it.
            owner = next(filter(None, node.outputs), node.name)
            added = [self._add(f"{owner}/{name}", value, field >= _SPARSE) for value in proto.children(field)]
            found = [self.tensors[name] for name in added]
            node.attributes[name] = ", ".join(f"{tensor.element.name}{list(tensor.shape)}" for tensor in found)
        else:
            node.attributes[name] = _plain(proto, field)


def _op(domain: str, name: str) -> str:
    return name if domain in ("", "ai.onnx") else f"{domain}.{name}"


def _plain(proto: Record, field: int) -> Any:
    if field in (_FLOAT, _FLOATS):
        numbers = [finite(number) for number in proto.floats(field)]
        return numbers if field == _FLOATS else next(reversed(numbers), 0.0)
    if field in (_TYPE, _TYPES):
        return ", ".join(_type(item)[1] or "?" for item in proto.children(field))
    return {_INT: proto.integer, _INTS: proto.integers, _STRING: proto.text, _STRINGS: proto.texts}[field](field)


def _literal(proto: Record, field: int) -> Record:
    kind, target = _LITERALS[field]
    if field < _FLOATS:
        zero = {_FLOAT: bytes(4), _INT: 0, _STRING: b""}[field]
        return Record({tensors.TYPE: [kind], target: proto.get(field, [zero])})
    return Record({tensors.TYPE: [kind], target: proto.get(field, []), tensors.DIMS: [len(_plain(proto, field))]})


def _value(info: Record) -> Value:
    return Value(info.text(1), *_type(info.child(2)))


def _type(proto: Record) -> tuple[Shape | None, str | None]:
    """TypeProto."""
    for number, container in ((4, "sequence"), (9, "optional")):
        if number in proto:
            return None, f"{container}({_type(proto.child(number).child(1))[1] or '?'})"
    if 5 in proto:
        return None, f"map({tensors.TYPES.get(proto.child(5).integer(1))}, {_type(proto.child(5).child(2))[1]})"
    tensor = proto.child(8 if 8 in proto else 1)
    axes = tuple(_axis(axis) for axis in tensor.child(2).children(1))
    return axes if 2 in tensor else None, tensors.TYPES.get(tensor.integer(1))


def _axis(proto: Record) -> int | str | None:
    return proto.integer(1) if 1 in proto and proto.integer(1) >= 0 else proto.text(2) or None
