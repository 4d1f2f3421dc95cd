"""TensorFlow: checkpoints of both generations, SavedModels, GraphDefs and MetaGraphs."""

from tensorwright.core.model import Model
from tensorwright.formats.probe import Probe
from tensorwright.formats.tensorflow import checkpoints, documents, exports


def matches(probe: Probe) -> bool:
    return bool(checkpoints.matches(probe) or exports.saved_model_in(probe) or documents.kind_of(probe))


def read(probe: Probe) -> Model:
    if name := exports.saved_model_in(probe):
        return exports.saved_model(probe.at(probe.path / name))
    if checkpoints.matches(probe):
        return checkpoints.read(probe)
    readers = {"SavedModel": exports.saved_model, "MetaGraphDef": exports.meta_graph, "GraphDef": exports.graph_def}
    return readers[documents.kind_of(probe)](probe)
