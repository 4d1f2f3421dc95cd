"""Which of two runtimes is wrong about a node: a third one is asked."""

from collections.abc import Sequence
from pathlib import Path

import onnx
from onnx import version_converter

from tensorwright.core.errors import TensorwrightError
from tensorwright.core.graph import Node
from tensorwright.editing.cutting import Cutter, tag
from tensorwright.runtimes.judging import compare
from tensorwright.runtimes.process import Arrays, Runtime, RuntimeName
from tensorwright.verification.results import Role
from tensorwright.verification.trials import Evidence

_JUDGES: tuple[RuntimeName, ...] = ("reference", "onnxruntime", "openvino")
# onnx.reference gets Softmax, LogSoftmax and BatchNormalization wrong in older opsets, so it is given this one.
_SOUND_OPSET = 14
_MUCH_NEARER = 0.05


def judge_for(parties: Sequence[Runtime]) -> RuntimeName:
    return next(name for name in _JUDGES if all(party.name != name for party in parties))


def wrong_sides(judge: Runtime, cutter: Cutter, cases: Sequence[Evidence], values: Arrays) -> list[Role | None]:
    """For each case the side that the judge's answer is far from, if it is near the other. A vote is no proof."""
    try:
        cut = cutter.cut([case.piece for case in cases], values)
        if judge.name == "reference":
            _modernise(cut.path)
        judge.compile(cut.path, cut.inputs, cut.outputs)
        answers = judge.run(cut.inputs)
    except (TensorwrightError, RuntimeError, version_converter.ConvertError):  # not installed, or cannot run it
        return [None] * len(cases)
    sides: list[Role | None] = []
    for k, case in enumerate(cases):
        answer = answers.get(tag(k) + case.output)
        if answer is None or (judge.name == "reference" and any(map(_misread, case.nodes))):
            sides.append(None)
            continue
        reference, candidate = (compare(answer, value) for value in (case.expected, case.found))
        margin = _MUCH_NEARER * min(case.gap.relative, 0.02)
        agrees = [not gap.wrong or gap.relative < margin for gap in (reference, candidate)]
        sides.append(None if agrees[0] == agrees[1] else "candidate" if agrees[0] else "reference")
    return sides


def _modernise(path: Path) -> None:
    model = onnx.load(path, load_external_data=False)
    if any(opset.domain in ("", "ai.onnx") and opset.version < _SOUND_OPSET for opset in model.opset_import):
        onnx.load_external_data_for_model(model, str(path.parent))
        onnx.save(version_converter.convert_version(model, _SOUND_OPSET), path)


def _misread(node: Node) -> bool:
    """onnx.reference disagrees with PyTorch and onnxruntime on this one in every opset."""
    return node.op == "AveragePool" and bool(
        node.attributes.get("ceil_mode") and node.attributes.get("count_include_pad")
    )
