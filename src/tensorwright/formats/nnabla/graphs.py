"""Each network as a Graph."""

from collections.abc import Iterator, Sequence
from typing import Any

from tensorwright.core.graph import Graph, Names, Node, Shape, Value, finite, running_order
from tensorwright.formats.nnabla.document import Document
from tensorwright.formats.nnabla.signatures import signatures
from tensorwright.storage import prototext
from tensorwright.storage.prototext import Message
from tensorwright.storage.records import shortest

_ZEROS = {"int": "0", "float": "0", "double": "0", "bool": "false", "text": '""'}


def graphs(document: Document) -> list[Graph]:
    return [_graph(network, document.runners(network)) for network in document.networks()]


def functions(network: Message) -> dict[str, Message]:
    """A network's functions, under their nodes' names."""
    names = Names()
    return {names.unique(f.string("name") or f.string("type")): f for f in network.children("function")}


def _graph(network: Message, runners: Sequence[Message]) -> Graph:
    nodes = running_order([_node(name, function) for name, function in functions(network).items()])
    variables = {variable.string("name"): variable for variable in network.children("variable")}
    shapes = {name: _shape(variable) for name, variable in variables.items() if variable.children("shape")}
    taken = dict.fromkeys(name for node in nodes for name in node.inputs)
    made = dict.fromkeys(name for node in nodes for name in node.outputs)
    weights = {name for name, variable in variables.items() if variable.string("type") == "Parameter"}
    # What an executor, optimizer or monitor names comes first; nnabla takes any other loose end as one too.
    inputs = [*_named(runners, "data_variable"), *(name for name in taken if name not in made and name not in weights)]
    outputs = [*_named(runners, "output_variable", "loss_variable", "monitor_variable")]
    outputs += [name for name in made if name not in taken]
    ends = ([Value(name, shapes.get(name)) for name in dict.fromkeys(names)] for names in (inputs, outputs))
    return Graph(network.string("name"), nodes, next(ends), next(ends), shapes)


def _named(runners: Sequence[Message], *keys: str) -> Iterator[str]:
    return (block.string("variable_name") for runner in runners for key in keys for block in runner.children(key))


def _shape(variable: Message) -> Shape:
    """-1 stands for the batch size."""
    return tuple(n if n >= 0 else None for n in map(int, variable.child("shape").tokens("dim")))


def _node(name: str, function: Message) -> Node:
    op = function.string("type")
    arguments = Message(field for key, _ in function if key.endswith("_param") for field in function.child(key))
    kinds = signatures().get(op, {})
    attributes = {key: _argument(arguments, key, kind) for key, kind in kinds.items() if kind != "other"}
    attributes |= {key: value for key, value in _untyped(arguments).items() if key not in kinds}
    if loops := function.strings("repeat_id"):
        attributes["repeat_id"] = loops
    return Node(name, op, (*function.strings("input"),), (*function.strings("output"),), attributes)


def _argument(arguments: Message, key: str, kind: str) -> Any:
    """Every argument gets a value, so that one left out compares equal to one written as zero."""
    if kind == "shape":
        return [int(token) for token in arguments.child(key).tokens("dim")]
    if kind.endswith("s"):
        return [_scalar(token, kind[:-1]) for token in arguments.tokens(key)]
    return _scalar(arguments.token(key, _ZEROS[kind]), kind)


def _scalar(token: str, kind: str) -> Any:
    if kind == "bool":
        return prototext.truth(token)
    if kind == "text":
        return prototext.unquote(token)
    number = prototext.number(token)
    return number if kind == "int" else finite(shortest(number) if kind == "float" else float(number))


def _untyped(message: Message) -> dict[str, Any]:
    """The arguments of a function that we do not know, as they are written."""
    found: dict[str, list[Any]] = {}
    for key, value in message:
        found.setdefault(key, []).append(value if isinstance(value, str) else _untyped(value))
    return {key: values if len(values) > 1 else values[0] for key, values in found.items()}
