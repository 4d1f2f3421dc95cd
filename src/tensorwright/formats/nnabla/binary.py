"""A binary graph as the tree that its text would give. A field that we cannot name keeps its number as its key."""

import struct
from collections.abc import Iterator, Mapping
from typing import Any

from tensorwright.formats.nnabla.parameters import PARAMETER
from tensorwright.formats.nnabla.signatures import arguments_key, signatures
from tensorwright.storage.prototext import Message, quote
from tensorwright.storage.records import Record, content

_REFERENCES = "50 data_variable:data 60 generator_variable:generator"
_SCHEMA = {
    "top": "1 version:text 2 global_config:config 10 training_config:training 100 network:network "
    "400 optimizer:optimizer 500 monitor:monitor 600 executor:executor",
    "config": "1 default_context:context",
    "context": "1 backends:text 2 array_class:text 3 device_id:text 4 backend:text 5 compute_backend:text",
    "training": "1 max_epoch:int 2 iter_per_epoch:int 100 save_best:bool 200 monitor_interval:int",
    "network": "1 name:text 10 batch_size:int 100 variable:variable 200 function:function",
    "variable": "1 name:text 2 type:text 3 repeat_id:text 20 shape:shape 100 initializer:initializer",
    "initializer": "2 type:text 10 multiplier:float",
    "shape": "1 dim:int",
    "function": "1 name:text 2 type:text 3 repeat_id:text 10 context:context 20 input:text 30 output:text",
    "executor": f"1 name:text 10 network_name:text 20 num_evaluations:int 21 repeat_evaluation_type:text "
    f"30 need_back_propagation:bool {_REFERENCES} 70 loss_variable:data 80 output_variable:data "
    "90 parameter_variable:parameter 101 no_image_normalization:bool",
    "optimizer": f"1 name:text 10 network_name:text 30 solver:solver {_REFERENCES} 70 loss_variable:data "
    "80 parameter_variable:parameter",
    "solver": "2 type:text",
    "monitor": f"1 name:text 10 network_name:text {_REFERENCES} 70 monitor_variable:data",
    "data": "1 variable_name:text 2 type:text 3 data_name:text",
    "generator": "1 variable_name:text 2 type:text 3 multiplier:float",
    "parameter": "1 variable_name:text 2 learning_rate_multiplier:float",
}
_FIELDS = {
    kind: {int(number): field for number, field in zip(words[::2], words[1::2], strict=True)}
    for kind, words in ((kind, text.split()) for kind, text in _SCHEMA.items())
}
_FIRST_ARGUMENTS = 1001


def decode(top: Record) -> Message:
    return _message(Record({number: top[number] for number in top if number != PARAMETER}), _FIELDS["top"])


def unnamed_field(message: Message) -> str | None:
    """The path of the first field that could not be named, and so cannot be written as text."""
    for key, value in message:
        if key.isdigit():
            return key
        if isinstance(value, Message) and (inner := unnamed_field(value)):
            return f"{key}.{inner}"
    return None


def _message(proto: Record, fields: Mapping[int, str]) -> Message:
    message = Message()
    for number in proto:
        key, _, kind = fields.get(number, str(number)).partition(":")
        message += [(key, value) for value in _values(proto, number, kind.removesuffix("s"))]
    return message


def _values(proto: Record, number: int, kind: str) -> Iterator[Any]:
    if kind == "function":
        return map(_function, proto.children(number))
    if kind in _FIELDS:
        return (_message(child, _FIELDS[kind]) for child in proto.children(number))
    if kind == "int":
        return map(str, proto.integers(number))
    if kind == "bool":
        return ("true" if value else "false" for value in proto.integers(number))
    if kind == "float":
        return map(repr, proto.floats(number))
    if kind == "double":
        return (repr(value) for (value,) in struct.iter_unpack("<d", proto.joined(number)))
    return (str(value) if isinstance(value, int) else quote(content(value)) for value in proto[number])


def _function(proto: Record) -> Message:
    """The number of the field with the arguments moves with each release, so only the function's type is believed."""
    numbers = [number for number in proto if number >= _FIRST_ARGUMENTS]
    function = _message(Record({n: proto[n] for n in proto if n not in numbers}), _FIELDS["function"])
    kind = function.string("type")
    fields = {k: f"{name}:{type_}" for k, (name, type_) in enumerate(signatures().get(kind, {}).items(), 1)}
    function += [(arguments_key(kind), _message(proto.child(number), fields)) for number in numbers]
    return function
