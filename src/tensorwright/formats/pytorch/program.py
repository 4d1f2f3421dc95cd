"""The graph of an exported program, from its JSON. An argument there is a table of one entry: {"as_int": 3}."""

import re
from typing import Any

from tensorwright.core.graph import Graph, Node, Shape, Value
from tensorwright.core.tensor import Role

DTYPES = dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"), 1))
DTYPES |= dict(enumerate(("complex32", "complex64", "complex128", "bool", "bfloat16"), 9))
DTYPES |= dict(enumerate(("uint16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"), 28))
DTYPES |= dict(enumerate(("float8_e8m0fnu", "uint32", "uint64"), 33))
_STORED: dict[str, Role] = {"parameter": "weight", "buffer": "buffer", "tensor_constant": "constant"}
_SYMBOL = re.compile(r"Symbol\('(\w+)'[^()]*\)")


def stored_inputs(program: dict[str, Any], prefix: str) -> dict[str, tuple[str, Role]]:
    """The graph's inputs that the file supplies: the value's name -> the tensor's name and role."""
    found = {}
    for spec in program["graph_module"]["signature"]["input_specs"]:
        for kind, role in _STORED.items():
            if entry := spec.get(kind):
                name = entry[f"{kind}_name"]
                kept = "work" if entry.get("persistent") is False else role  # not in the state dict
                found[entry["arg"]["name"]] = f"{prefix}.{name}" if prefix else name, kept
    return found


def graph(name: str, program: dict[str, Any], prefix: str) -> Graph:
    weights = {value: tensor for value, (tensor, _) in stored_inputs(program, prefix).items()}
    return _graph(name, program["graph_module"]["graph"], weights)


def _graph(name: str, body: dict[str, Any], weights: dict[str, str]) -> Graph:
    tensors = body["tensor_values"]
    shapes = {value: _shape(meta["sizes"]) for value, meta in tensors.items() if value not in weights}

    def values(arguments: list[Any]) -> list[Value]:
        names = [value for value in _references(arguments) if value not in weights]
        return [Value(v, shapes.get(v), DTYPES.get(tensors.get(v, {}).get("dtype"))) for v in names]

    nodes = [_node(k, node, weights) for k, node in enumerate(body["nodes"])]
    return Graph(name, nodes, values(body["inputs"]), values(body["outputs"]), shapes)


def _node(position: int, node: dict[str, Any], weights: dict[str, str]) -> Node:
    op, outputs = node["target"].removeprefix("torch.ops."), tuple(_references(node["outputs"]))
    name = node.get("name") or (outputs[0] if outputs else f"{op}_{position}")
    inputs, attributes, subgraphs = [], {}, {}
    for k, entry in enumerate(node["inputs"]):
        key, (kind, value) = entry["name"] or str(k), _only(entry["arg"])
        if kind == "as_graph":
            subgraphs[value["name"]] = _graph(value["name"], value["graph"], {})
            continue
        references = _references(entry["arg"])
        inputs += [weights.get(reference, reference) for reference in references]
        if kind == "as_scalar_type":
            attributes[key] = DTYPES.get(value, value)
        elif kind.startswith("as_sym_") and isinstance(value, list):
            attributes[key] = [_only(item)[1] for item in value]
        elif not references and kind != "as_none":
            attributes[key] = value
    return Node(name, op, tuple(inputs), outputs, attributes, subgraphs)


def _only(argument: dict[str, Any]) -> tuple[str, Any]:
    ((kind, value),) = argument.items()
    return kind, value


def _references(argument: Any) -> list[str]:
    """The names of the values that an argument refers to, however it nests them."""
    if isinstance(argument, dict):
        name = argument.get("name", argument.get("as_name"))
        return [name] if isinstance(name, str) else _references(list(argument.values()))
    return [name for item in argument for name in _references(item)] if isinstance(argument, list) else []


def _shape(sizes: list[dict[str, Any]]) -> Shape:
    return tuple(
        size["as_int"] if "as_int" in size else _SYMBOL.sub(r"\1", size["as_expr"]["expr_str"]) for size in sizes
    )
