"""`verify`: open the models, start their runtimes, settle the inputs."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, TypeAlias

from tensorwright import formats
from tensorwright.core.errors import RequestError, require
from tensorwright.core.model import Model
from tensorwright.runtimes import inputs as feeding
from tensorwright.runtimes.inputs import ArraySource
from tensorwright.runtimes.process import Arrays, Runtime, RuntimeName
from tensorwright.storage.output import Outputs
from tensorwright.verification.results import Verification

PathLike: TypeAlias = str | os.PathLike[str]
_OWN_RUNTIME: dict[str, RuntimeName] = {"onnx": "onnxruntime", "openvino": "openvino"}


def verify(
    reference: PathLike,
    candidate: PathLike | None = None,
    *,
    inputs: ArraySource | None = None,
    expect: ArraySource | None = None,
    reference_runtime: RuntimeName | None = None,
    candidate_runtime: RuntimeName | None = None,
    reference_python: PathLike | None = None,
    candidate_python: PathLike | None = None,
    precision: Literal["default", "f32"] = "default",
    shapes: Mapping[str, Sequence[int]] | None = None,
    seed: int = 0,
    repro: PathLike | None = None,
    force: bool = False,
) -> Verification:
    """Run an ONNX model on two runtimes, or two models on their own, and name the nodes at which they part.

    `inputs` and `expect` are files of arrays, or mappings. Without `inputs`, they are drawn from `seed`, with free
    axes set by `shapes`. With `expect`, a candidate is run only if a file, a runtime or a Python is named for it.
    """
    if precision not in ("default", "f32"):
        raise RequestError(f"the precision is 'default' or 'f32', not {precision!r}")
    with ExitStack() as stack:
        first = _opened(reference, stack)
        models = [first]
        runtimes = [stack.enter_context(Runtime(reference_runtime or _OWN_RUNTIME[first.format], reference_python))]
        if candidate is not None or expect is None or candidate_runtime or candidate_python:
            models.append(first if candidate is None else _opened(candidate, stack))
            usual = _other_runtime(first, runtimes[0]) if candidate is None else _OWN_RUNTIME[models[1].format]
            runtimes.append(stack.enter_context(Runtime(candidate_runtime or usual, candidate_python)))
            if candidate is None and runtimes[0].is_same(runtimes[1]):
                raise RequestError(
                    f"nothing to compare: both sides are {first.path} on {runtimes[0]}; "
                    "name a second model, --expect, or another --candidate or --candidate-python"
                )
        recording = None if expect is None else feeding.load(expect, "output")
        feeds, notes = _feeds(first, inputs, recording, shapes or {}, seed)
        # onnx takes as long to import as a runtime does to start, so it waits until they are under way.
        require("onnx", "onnx")
        from tensorwright.verification import comparing, reproducers, sides

        arrays = [Path(source) for source in (inputs, expect) if isinstance(source, str | os.PathLike)]
        outputs = Outputs([*arrays, *(file for model in models for file in model.files)], force)
        if repro is not None:
            reproducers.check(Path(repro), outputs)
        comparison = comparing.Comparison(*sides.prepare(models, runtimes, feeds, stack), f32=precision == "f32")
        if recording is not None:
            comparison.with_recording(recording, "expect" if isinstance(expect, Mapping) else str(expect))
        if len(models) > 1:
            comparison.with_candidate()
        if repro is not None and not reproducers.save(Path(repro), outputs, comparison.dispute, comparison.findings):
            notes.append(f"Nothing was saved in {repro}: that takes a fault localised in an ONNX reference.")
        return comparison.result(notes)


def _opened(path: PathLike, stack: ExitStack) -> Model:
    model = stack.enter_context(formats.read(Path(path)))
    if model.format not in _OWN_RUNTIME:
        raise RequestError(
            f"{path} is in the format {model.format}, and verify runs ONNX and OpenVINO IR; "
            "convert it, or compare weights with `diff`"
        )
    # A runtime wants the graph's own file, where we also open its folder or its .bin.
    if model.path.is_dir():
        model.path = next(file for file in model.files if file.is_file())
    if model.format == "openvino" and model.path.suffix == ".bin":
        model.path = model.path.with_suffix(".xml")
    return model


def _other_runtime(model: Model, runtime: Runtime) -> RuntimeName:
    return "onnxruntime" if model.format == "onnx" and runtime.name == "openvino" else "openvino"


def _feeds(
    model: Model, inputs: ArraySource | None, recording: Arrays | None, shapes: Mapping[str, Sequence[int]], seed: int
) -> tuple[Arrays, list[str]]:
    """The reference's inputs, and what to say about them."""
    slots = model.graphs[0].inputs
    if shapes and (inputs is not None or recording is not None):
        raise RequestError("--shape is for random inputs; leave it out when the inputs are given")
    if inputs is not None:
        return feeding.given(model, slots, feeding.load(inputs, "input")), []
    if recording is not None:
        if len(feeding.keys_for(slots, recording, "input")) < len(slots):
            raise RequestError("--expect needs the inputs that gave those outputs; pass --inputs")
        return feeding.given(model, slots, recording), []
    feeds = feeding.seeded(model, slots, shapes, seed)
    drawn = ", ".join(f"{name} {value.shape}" for name, value in feeds.items())
    note = f"The inputs were random, from seed {seed}: {drawn}. Real ones, with --inputs, may show more."
    return feeds, [note] if feeds else []
