"""One side of a comparison: a model file on a runtime, with its inputs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from tensorwright.core.errors import RequestError
from tensorwright.core.graph import Graph
from tensorwright.core.model import Model
from tensorwright.editing.cutting import Cutter, Piece
from tensorwright.runtimes.judging import FLOAT32, INT8, PRECISIONS, Precision, coarsest
from tensorwright.runtimes.process import Arrays, Runtime, RuntimeName
from tensorwright.verification.results import Role, Run
from tensorwright.verification.topology import Topology

OWN_RUNTIME: dict[str, RuntimeName] = {"onnx": "onnxruntime", "openvino": "openvino"}
_CAST_TO = {10: "float16", 16: "bfloat16", "f16": "float16", "bf16": "bfloat16"}  # ONNX's codes, OpenVINO's names


def runnable(model: Model) -> Graph:
    if model.format not in OWN_RUNTIME or model.graph is None:
        raise RequestError(
            f"{model.path} is a {model.format} file, and verify runs ONNX and OpenVINO IR; "
            "use `diff` to compare weights, or convert it first"
        )
    return model.graph


class Side:
    def __init__(self, role: Role, model: Model, runtime: Runtime, inputs: Arrays, cutter: Cutter | None) -> None:
        """`cutter` is None for OpenVINO IR, which we run and look into but do not cut."""
        if cutter is None and runtime.name != "openvino":
            raise RequestError(f"{model.path} is OpenVINO IR, which {runtime} cannot run; pass --{role} openvino")
        self.role, self.model, self.runtime, self.inputs, self.cutter = role, model, runtime, inputs, cutter
        self.graph = runnable(model)
        self.default = FLOAT32  # what the runtime chose to compute in, once it has been left to choose

    def run(self, f32: bool) -> Arrays:
        """The outputs of the untouched file. Looking inside a model stops fusions, and so hides their faults."""
        precision = self._compile(f32, {})
        self.default = coarsest([self.default, PRECISIONS[precision]])
        return self.runtime.run(self.inputs)

    def trace(self, names: Sequence[str]) -> Arrays:
        """These values, and the inputs. The runtime is left holding the model that gives them."""
        if self.cutter is None:
            producers = {name: self.topology.producer[name] for name in names}
            self._compile(True, {name: (node.name, node.outputs.index(name)) for name, node in producers.items()})
        else:
            cut = self.cutter.cut([Piece(names, self.inputs)])
            self.runtime.compile(cut.path, cut.inputs, cut.outputs)
        return self.inputs | self.runtime.run(self.inputs)

    @cached_property
    def topology(self) -> Topology:
        nodes = self.graph.nodes
        if (cutter := self.cutter) is not None:
            nodes = [
                replace(node, inputs=tuple(cutter.reads(next(filter(None, node.outputs))))) if node.subgraphs else node
                for node in nodes
            ]
        return Topology(nodes, self.inputs, [output.name for output in self.graph.outputs])

    @cached_property
    def stored(self) -> Precision:
        """The coarsest type that the file itself keeps weights or activations in."""
        nodes = list(self.graph.walk())
        if any("quantize" in node.op.lower() for node in nodes) or any(t.quantization for t in self.model.values()):
            return INT8
        types = {tensor.element.name for tensor in self.model.values()}
        types |= {value.dtype or "" for value in (*self.graph.inputs, *self.graph.outputs)}
        casts = (node.attributes.get("to", node.attributes.get("destination_type")) for node in nodes)
        types |= {name for to in casts for code, name in _CAST_TO.items() if to == code}
        return coarsest(PRECISIONS[name] for name in types & {"float16", "bfloat16"})

    def summary(self) -> Run:
        return Run(self.model.path, str(self.runtime), self.default.name)

    def _compile(self, f32: bool, expose: dict[str, tuple[str, int]]) -> str:
        path, outputs = self.model.path, [output.name for output in self.graph.outputs]
        if self.cutter is not None:
            return self.runtime.compile(path, self.inputs, outputs, f32=f32)
        graph = path.with_suffix(".xml") if path.suffix == ".bin" else path
        return self.runtime.compile(graph, self.inputs, outputs, f32=f32, expose=expose)
