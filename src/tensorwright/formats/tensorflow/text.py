"""The text form of a graph, turned into the binary form so that one reader serves both."""

import struct
from collections.abc import Callable

from tensorwright.formats.tensorflow.tensors import DATA_TYPES
from tensorwright.storage import prototext, wire

_TYPE_CODES = {f"DT_{kind.name}": code for code, kind in DATA_TYPES.items()}
_TYPE_CODES |= {f"{name}_REF": code + 100 for name, code in _TYPE_CODES.items()} | {"DT_INVALID": 0}

# Only the fields that we read: name -> (number, a message of this table or a kind of token).
_VALUES = {"s": (2, "bytes"), "i": (3, "int"), "f": (4, "float"), "b": (5, "bool"), "type": (6, "type")}
_VALUES |= {"shape": (7, "Shape"), "tensor": (8, "Tensor")}
_SCHEMA = {
    "SavedModel": {"meta_graphs": (2, "MetaGraphDef")},
    "MetaGraphDef": {"meta_info_def": (1, "Info"), "graph_def": (2, "GraphDef"), "signature_def": (5, "Signatures")},
    "Info": {"tags": (4, "bytes"), "tensorflow_version": (5, "bytes")},
    "Signatures": {"key": (1, "bytes"), "value": (2, "Signature")},
    "Signature": {"inputs": (1, "Ports"), "outputs": (2, "Ports")},
    "Ports": {"key": (1, "bytes"), "value": (2, "Port")},
    "Port": {"name": (1, "bytes"), "dtype": (2, "type"), "tensor_shape": (3, "Shape")},
    "GraphDef": {"node": (1, "Node"), "library": (2, "Library")},
    "Library": {"function": (1, "Function")},
    "Function": {"signature": (1, "Op"), "node_def": (3, "Node"), "ret": (4, "Returns")},
    "Op": {"name": (1, "bytes"), "input_arg": (2, "Argument"), "output_arg": (3, "Argument")},
    "Argument": {"name": (1, "bytes"), "type": (3, "type")},
    "Returns": {"key": (1, "bytes"), "value": (2, "bytes")},
    "Node": {"name": (1, "bytes"), "op": (2, "bytes"), "input": (3, "bytes"), "attr": (5, "Attributes")},
    "Attributes": {"key": (1, "bytes"), "value": (2, "Attribute")},
    "Attribute": _VALUES | {"list": (1, "List"), "placeholder": (9, "bytes"), "func": (10, "Call")},
    "List": _VALUES | {"func": (9, "Call")},
    "Call": {"name": (1, "bytes")},
    "Shape": {"dim": (2, "Axis"), "unknown_rank": (3, "bool")},
    "Axis": {"size": (1, "int")},
    "Tensor": {
        "dtype": (1, "type"),
        "tensor_shape": (2, "Shape"),
        "tensor_content": (4, "bytes"),
        "float_val": (5, "float"),
        "double_val": (6, "double"),
        "int_val": (7, "int"),
        "string_val": (8, "bytes"),
        "scomplex_val": (9, "float"),
        "int64_val": (10, "int"),
        "bool_val": (11, "bool"),
        "dcomplex_val": (12, "double"),
        "half_val": (13, "int"),
        "uint32_val": (16, "int"),
        "uint64_val": (17, "int"),
        "float8_val": (18, "bytes"),
    },
}
_TOKENS: dict[str, Callable[[str], int | bytes]] = {
    "bytes": prototext.unescape,
    "int": lambda token: int(token, 0),
    "bool": prototext.truth,
    "type": lambda token: _TYPE_CODES[token] if token.startswith("DT_") else int(token),
    "float": lambda token: struct.pack("<f", prototext.number(token)),
    "double": lambda token: struct.pack("<d", prototext.number(token)),
}


def encode(message: prototext.Message, kind: str) -> bytes:
    schema, encoded = _SCHEMA[kind], []
    for key, item in message:
        if key in schema:
            number, holds = schema[key]
            value = _TOKENS[holds](item) if isinstance(item, str) else encode(item, holds)
            if isinstance(value, int):
                encoded += [wire.varint_bytes(number << 3 | wire.VARINT), wire.varint_bytes(value % 2**64)]
            else:
                encoded += [wire.varint_bytes(number << 3 | wire.BYTES), wire.varint_bytes(len(value)), value]
    return b"".join(encoded)
