"""ONNX, read by field offsets, so that the onnx package is not needed and weights stay on disk."""

from typing import Any

from tensorwright.core.errors import FormatError
from tensorwright.core.model import Model
from tensorwright.formats.onnx.graphs import GraphReader
from tensorwright.formats.onnx.usage import classify
from tensorwright.formats.probe import Probe
from tensorwright.storage import wire
from tensorwright.storage.records import Record

# ModelProto
_IR_VERSION, _PRODUCER, _PRODUCER_VERSION, _DOMAIN, _MODEL_VERSION, _DOC, _GRAPH, _OPSET = range(1, 9)
_PROPERTIES, _TRAINING, _FUNCTIONS = 14, 20, 25


def matches(probe: Probe) -> bool:
    """There is no signature. A model starts with a small IR version, and has only text before its graph."""
    head, position = probe.head, 2
    if len(head) < 2 or head[0] != _IR_VERSION << 3 or not 0 < head[1] < 64:
        return False
    try:
        while position < len(head):
            key, position = wire.varint(head, position)
            number, kind = divmod(key, 8)
            if number in (_GRAPH, _OPSET):
                return kind == wire.BYTES
            if not _PRODUCER <= number <= _DOC or kind != (wire.VARINT if number == _MODEL_VERSION else wire.BYTES):
                return False
            size, position = wire.varint(head, position)
            if kind == wire.BYTES:
                # A SavedModel and a Core ML model have a message where the producer's name is.
                if number == _PRODUCER and min(head[position : position + size], default=32) < 32:
                    return False
                position += size
    except (IndexError, ValueError) as error:
        return isinstance(error, IndexError)
    return True


def read(probe: Probe) -> Model:
    model = Record.parse(probe.source)
    if _GRAPH not in model:
        raise FormatError(f"{probe.path} is cut short or damaged: it starts as an ONNX model, but has no graph")
    reader = GraphReader(probe)
    graphs = [reader.graph(model.child(_GRAPH)), *map(reader.function, model.children(_FUNCTIONS))]
    inference = set(reader.tensors)
    for training in model.children(_TRAINING):
        graphs += [reader.graph(training.child(number)) for number in (1, 2) if number in training]
    reader.data_files.check()
    tensors = classify(reader.tensors, graphs)
    for tensor in tensors:
        if tensor.name not in inference:
            tensor.role = "optimizer"
    lacks_opset = _OPSET not in model and model.integer(_IR_VERSION) >= 3
    return Model(
        "onnx",
        tensors,
        framework="onnx",
        producer=f"{model.text(_PRODUCER)} {model.text(_PRODUCER_VERSION)}".strip() or None,
        metadata=_metadata(model),
        graphs=lambda: graphs,
        notes=["It names no operator set, so no runtime will load it; it may be cut short."] if lacks_opset else [],
    )


def _metadata(model: Record) -> dict[str, Any]:
    facts = {
        "ir_version": model.integer(_IR_VERSION),
        "opsets": {opset.text(1) or "ai.onnx": opset.integer(2) for opset in model.children(_OPSET)},
        "domain": model.text(_DOMAIN),
        "model_version": model.integer(_MODEL_VERSION),
        "doc_string": model.text(_DOC),
    }
    metadata = {key: value for key, value in facts.items() if value}
    for entry in model.children(_PROPERTIES):
        key = entry.text(1)
        metadata[f"metadata_props/{key}" if key in metadata else key] = entry.text(2)
    return metadata
