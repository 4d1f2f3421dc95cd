"""TFLite: a FlatBuffer of subgraphs, whose constant tensors point into a list of buffers."""

from typing import Any

from tensorwright.core.errors import FormatError
from tensorwright.core.graph import Graph
from tensorwright.core.model import Model
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor
from tensorwright.formats.probe import Probe
from tensorwright.formats.tflite import constants, graphs, naming
from tensorwright.formats.tflite.flatbuffer import Buffer, Table
from tensorwright.formats.tflite.graphs import Subgraph

_CODES, _SUBGRAPHS, _DESCRIPTION, _BUFFERS, _, _METADATA, _SIGNATURES = range(1, 8)  # the slots of a Model
_LARGE_OPTIONS = 1 << 14


def matches(probe: Probe) -> bool:
    return True  # the registry has seen the file identifier


def read(probe: Probe) -> Model:
    source, notes = probe.source, list[str]()
    root = Buffer(source).root()
    buffers, ops = root.tables(_BUFFERS), [graphs.op_name(code) for code in root.tables(_CODES)]
    subgraphs = []
    for table in root.tables(_SUBGRAPHS):
        tensors = table.tables(0)
        subgraphs.append(Subgraph(table, tensors, table.tables(3), constants.read(source, buffers, tensors, notes)))
        naming.rename(subgraphs[-1], ops)
    if not subgraphs:
        raise FormatError(f"{source.name} is damaged: it has no subgraph")
    for operator in (operator for subgraph in subgraphs for operator in subgraph.operators):
        # A model compiled for an accelerator, such as the Edge TPU, is one such operator.
        if (size := max(operator.span(5)[1], operator.scalar(10, "Q"))) > _LARGE_OPTIONS:
            notes.append(
                f"{ops[operator.scalar(0, 'I')]} holds {size:,} bytes of its own; weights there are not listed"
            )
    return Model(
        "tflite",
        [tensor for subgraph in subgraphs for tensor in _in_running_order(subgraph)],
        producer=root.text(_DESCRIPTION) or None,
        metadata=_runtime_version(source, root, buffers),
        graphs=lambda: graphs.build(source.name, subgraphs, ops),
        outlines=lambda: _signatures(root, subgraphs) or [graphs.outline(subgraphs[0], 0)],
        notes=notes,
    )


def _in_running_order(subgraph: Subgraph) -> list[Tensor]:
    used = [k for operator in subgraph.operators for k in operator.vector(1) if k in subgraph.constants]
    return [subgraph.constants[k] for k in dict.fromkeys([*used, *subgraph.constants])]


def _runtime_version(source: Source, root: Table, buffers: list[Table]) -> dict[str, Any]:
    for entry in root.tables(_METADATA):
        if entry.text(0) == "min_runtime_version":
            start, size = constants.span_of(source, buffers[entry.scalar(1, "I")])
            return {"min_runtime_version": source.read(start, min(size, 32)).rstrip(b"\0").decode(errors="replace")}
    return {}


def _signatures(root: Table, subgraphs: list[Subgraph]) -> list[Graph]:
    """Their inputs and outputs, under the names that callers use."""
    found = []
    for signature in root.tables(_SIGNATURES):
        subgraph = subgraphs[signature.scalar(4, "I")]
        inputs, outputs = (
            [subgraph.value(port.scalar(1, "I"), port.text(0)) for port in signature.tables(slot)] for slot in (0, 1)
        )
        found.append(Graph(signature.text(2), [], inputs, outputs))
    return found
