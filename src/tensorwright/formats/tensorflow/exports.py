"""Files that are chiefly a graph: GraphDefs, MetaGraphs without their checkpoint, SavedModels."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from tensorwright.core.elements import ELEMENTS
from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.model import Model
from tensorwright.core.patterns import natural_order
from tensorwright.core.roles import role_by_name
from tensorwright.core.tensor import Tensor, checked_shape
from tensorwright.core.values import Absent
from tensorwright.formats.probe import Probe
from tensorwright.formats.tensorflow import documents, graphs, names
from tensorwright.formats.tensorflow.bundle import Bundle
from tensorwright.formats.tensorflow.nodes import VARIABLE_OPS, NodeDef
from tensorwright.formats.tensorflow.program import Program, stable

_SMALL_BYTES = 256


def saved_model_in(folder: Probe) -> str | None:
    return next((name for name in ("saved_model.pb", "saved_model.pbtxt") if name in folder.names), None)


def graph_def(probe: Probe) -> Model:
    program = Program.of(probe)
    notes = _values_elsewhere(program)
    tensors = _all_constants(program) if notes else _as_weights(_all_constants(program))
    listed = {tensor.name for tensor in tensors}
    if bare := [node.name for node in program.nodes if node.op == "Const" and node.name not in listed]:
        notes.append(f"Const nodes that hold no array ({len(bare):,}, such as {bare[0]}) are not among the tensors")
    return _model("tf-graphdef", program, tensors, notes)


def meta_graph(probe: Probe) -> Model:
    program = Program.of(probe)
    notes = _values_elsewhere(program)
    if not notes:
        return _model("tf-metagraph", program, _as_weights(_all_constants(program)), notes)
    return _model("tf-metagraph", program, [*_declared(program), *_beside_variables(program, notes)], notes)


def saved_model(probe: Probe) -> Model:
    with parsing(probe.path):
        programs = [Program(probe.source.name, meta) for meta in documents.load(probe).children(2)]
        if not programs:
            raise FormatError(f"{probe.path} is cut short or damaged: it has no graph")
        program = next((program for program in programs if "serve" in program.tags), programs[0])
        tensors, notes = _variables(probe, program)
        if len(programs) > 1:
            notes.append(f"it holds {len(programs)} graphs over the same variables; this is {','.join(program.tags)}")
        tensors += _beside_variables(program, notes) if tensors else _as_weights(_all_constants(program))
        return _model("tf-savedmodel", program, tensors, notes)


def _model(format: str, program: Program, tensors: list[Tensor], notes: list[str]) -> Model:
    return Model(
        format,
        tensors,
        framework="tensorflow",
        producer=program.producer,
        metadata={"tags": program.tags} if program.tags else {},
        graphs=partial(graphs.build, program),
        outlines=partial(graphs.outlines, program),
        notes=notes,
        native=program,
    )


def _variables(probe: Probe, program: Program) -> tuple[list[Tensor], list[str]]:
    index = probe.at(probe.side("variables/variables.index"))
    if index.is_file:
        bundle = Bundle(index, "variables")
        return bundle.tensors(), bundle.notes
    if any(node.op in VARIABLE_OPS for node in program.nodes):
        return _declared(program), ["variables/variables.index is missing, so there are names and shapes but no values"]
    return [], []


def _values_elsewhere(program: Program) -> list[str]:
    count = sum(node.op in VARIABLE_OPS for node in program.nodes)
    return [f"the values of its variables ({count:,}) are not in this file, but in a checkpoint"] if count else []


def _declared(program: Program) -> list[Tensor]:
    """The variables whose shapes a graph records."""
    tensors = []
    for node in program.nodes:
        if node.op in VARIABLE_OPS:
            attributes: dict[str, Any] = {key: value for key, value, _ in node.attributes()}
            shape, element = attributes.get("shape"), ELEMENTS.get(attributes.get("dtype", ""))
            if element and shape is not None and None not in shape:
                values = Absent(f"{program.file} declares the variable {node.name!r}, and only a checkpoint has values")
                tensors.append(Tensor(node.name, checked_shape(program.file, node.name, shape), element, values))
    return names.arrange(tensors)


def _constants(program: Program, nodes: Iterable[NodeDef], functions: Iterable[str] = ()) -> list[Tensor]:
    """The Consts among those nodes and in those functions."""
    scopes = [("", nodes), *((f"{stable(name)}/", program.function(name).nodes) for name in functions)]
    found = (
        node.constant(program.file, scope + node.name) for scope, body in scopes for node in body if node.op == "Const"
    )
    return [tensor for tensor in found if tensor]


def _all_constants(program: Program) -> list[Tensor]:
    return _constants(program, program.nodes, sorted(program.library, key=natural_order))


def _beside_variables(program: Program, notes: list[str]) -> list[Tensor]:
    """The Consts that hold data: arrays of floats, and tables that a signature uses.

    The hundreds of others are shapes, axes and a saver's file names, which differ from one export to the next.
    """
    served = program.upstream(
        value for signature in program.signatures.values() for value in signature.outputs.values()
    )
    used = _constants(program, served, program.called_by(served))
    taken = {node.name for node in served}
    unused = _constants(program, (n for n in program.nodes if n.name not in taken), () if served else program.library)
    notes.append("the graph's small constants, and functions that no signature calls, are not among the tensors")
    listed = [tensor for tensor in used if _is_array(tensor) or tensor.nbytes > _SMALL_BYTES]
    return [*_as_weights(listed), *filter(_is_array, unused)]


def _is_array(tensor: Tensor) -> bool:
    """As against one value repeated, such as an initializer's zeros."""
    return _could_be_weight(tensor) and tensor.nbytes > tensor.element.itemsize


def _could_be_weight(tensor: Tensor) -> bool:
    """Freezing leaves weights as Consts among shapes, axes and factors. Quantized ones are matrices of bytes."""
    element = tensor.element
    return (
        tensor.ndim > 0 if element.kind == "float" else tensor.ndim > 1 and element.kind == "int" and element.bits <= 8
    )


def _as_weights(constants: list[Tensor]) -> list[Tensor]:
    for tensor in constants:
        if _could_be_weight(tensor):
            tensor.role = role_by_name(tensor.name)
    return constants
