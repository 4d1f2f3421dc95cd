"""One side of a comparison: a model file on a runtime, with its inputs."""

import filecmp
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from tensorwright.core.errors import RequestError
from tensorwright.core.model import Model
from tensorwright.editing.cutting import Cutter, Piece
from tensorwright.runtimes.inputs import fits, fitted
from tensorwright.runtimes.judging import FLOAT32, INT8, PRECISIONS, Precision, coarsest
from tensorwright.runtimes.process import Arrays, Runtime, in_batches
from tensorwright.verification.outputs import guessed, paired
from tensorwright.verification.results import Role, Run
from tensorwright.verification.topology import Topology

_SMALL = 4096
_CAST_TO = {10: "float16", 16: "bfloat16", "f16": "float16", "bf16": "bfloat16"}  # ONNX's codes, OpenVINO's names


class Side:
    def __init__(self, role: Role, model: Model, runtime: Runtime, feeds: Arrays, cutter: Cutter | None) -> None:
        """`feeds` are the reference's. `cutter` is None for OpenVINO IR, which we run and look into but do not cut."""
        if cutter is None and runtime.name != "openvino":
            raise RequestError(f"{model.path} is OpenVINO IR, which {runtime} cannot run; pass --{role} openvino")
        self.role, self.model, self.runtime, self.cutter = role, model, runtime, cutter
        self.inputs, self.notes = _handed_on(feeds, model)
        self.graph = model.graphs[0]
        self.default = FLOAT32  # what the runtime chose to compute in, once it has been left to choose
        self._outputs: dict[bool, Arrays] = {}

    def outputs(self, f32: bool) -> Arrays:
        """Those of the untouched file. Looking inside a model stops fusions, and so hides their faults."""
        if f32 not in self._outputs:
            precision = PRECISIONS[self._compile(f32, {})]
            results = self.runtime.run(self.inputs)
            self._outputs[f32] = {slot.name: results[slot.name] for slot in self.graph.outputs if slot.name in results}
            if not f32:
                self.default = precision
            if precision == FLOAT32:
                self._outputs[True] = self._outputs[f32]
        return self._outputs[f32]

    def has_file_of(self, other: Self) -> bool:
        ours, theirs = self.model.files, other.model.files
        if len(ours) != len(theirs):
            return False
        return all(a == b or filecmp.cmp(a, b, shallow=False) for a, b in zip(ours, theirs, strict=True))

    def trace(self) -> Arrays:
        """The inputs, and every value computed from them that the runtime will hand over."""
        values = dict(self.inputs)

        def run(names: Sequence[str]) -> None:
            self.expose(names)
            values.update(self.runtime.run(self.inputs))

        # OpenVINO folds what depends only on shapes, and it is only cuts that need such values.
        if error := in_batches(self.topology.computed(self.topology.live if self.cutter else self.topology.data), run):
            raise error
        return values

    def expose(self, names: Sequence[str]) -> None:
        if self.cutter is None:
            producers = {name: self.topology.producer[name] for name in names}
            self._compile(True, {name: (node.name, node.outputs.index(name)) for name, node in producers.items()})
        else:
            cut = self.cutter.cut([Piece(names, self.inputs)])
            self.runtime.compile(cut.path, cut.inputs, cut.outputs)

    @cached_property
    def topology(self) -> Topology:
        nodes = self.graph.nodes
        if (cutter := self.cutter) is not None:
            nodes = [
                replace(node, inputs=tuple(cutter.reads(next(filter(None, node.outputs))))) if node.subgraphs else node
                for node in nodes
            ]
        small = {name for name, tensor in self.model.items() if tensor.size <= _SMALL}
        return Topology(nodes, self.inputs, [output.name for output in self.graph.outputs], small)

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
        path = self.cutter.whole() if self.cutter else self.model.path
        outputs = [output.name for output in self.graph.outputs]
        return self.runtime.compile(path, self.inputs, outputs, f32=f32, expose=expose)


def prepare(models: Sequence[Model], runtimes: Sequence[Runtime], feeds: Arrays, stack: ExitStack) -> list[Side]:
    """The reference, and the candidate if there is one. `feeds` are the reference's inputs."""
    roles: tuple[Role, ...] = ("reference", "candidate")
    sides: list[Side] = []
    for role, model, runtime in zip(roles, models, runtimes, strict=False):
        cutter = sides[0].cutter if sides and model is models[0] else None
        if cutter is None and model.format == "onnx":
            cutter = Cutter(model.path, Path(stack.enter_context(TemporaryDirectory(prefix="tensorwright-"))))
        sides.append(Side(role, model, runtime, feeds, cutter))
    return sides


def _handed_on(feeds: Arrays, model: Model) -> tuple[Arrays, list[str]]:
    """The reference's inputs, under the names and in the types that a model has for them, and what to say of that."""
    slots = {slot.name: slot for slot in model.graphs[0].inputs}
    names = paired(list(slots), list(feeds), lambda ours, theirs: fits(slots[ours], feeds[theirs].shape))
    if len(names) < len(slots):
        raise RequestError(
            f"{model.path} takes {list(slots)}, and the reference takes {list(feeds)}; "
            "they need the same names, or the same number"
        )
    notes = guessed("inputs", names) if len(feeds) > 1 else []
    if unused := [name for name in feeds if name not in names.values()]:
        notes.append(f"The candidate does not take {', '.join(unused)}.")
    return {name: fitted(model, slot, feeds[names[name]]) for name, slot in slots.items()}, notes
