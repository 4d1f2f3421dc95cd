"""`verify`: set up the two sides, compare them, save what failed."""

import filecmp
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeAlias

from tensorwright import formats
from tensorwright.core.errors import RequestError
from tensorwright.core.model import Model
from tensorwright.editing.cutting import Cutter
from tensorwright.runtimes import inputs as feeding
from tensorwright.runtimes.inputs import ArraySource
from tensorwright.runtimes.process import Arrays, Runtime, RuntimeName
from tensorwright.storage.output import Outputs
from tensorwright.verification import repro as reproducers
from tensorwright.verification.comparing import Comparison, Outcome
from tensorwright.verification.outputs import paired
from tensorwright.verification.results import Role, Verification
from tensorwright.verification.sides import OWN_RUNTIME, Side, runnable

PathLike: TypeAlias = str | os.PathLike[str]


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
        models = [stack.enter_context(formats.read(Path(path))) for path in (reference, candidate) if path is not None]
        for model in models:
            runnable(model)
        first, last = models[0], models[-1]
        arrays = [Path(source) for source in (inputs, expect) if isinstance(source, str | os.PathLike)]
        outputs = Outputs([*first.files, *last.files, *arrays], force)
        if repro is not None:
            reproducers.check(Path(repro), outputs)
        recording = None if expect is None else feeding.load(expect)
        feeds, notes = _feeds(first, inputs, recording, shapes or {}, seed)

        def side(role: Role, model: Model, name: RuntimeName, python: PathLike | None) -> Side:
            runtime = stack.enter_context(Runtime(name, None if python is None else Path(python)))
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="tensorwright-")))
            cutter = Cutter(model.path, scratch) if model.format == "onnx" else None
            return Side(role, model, runtime, _handed_on(feeds, first, model), cutter)

        ours, theirs = side("reference", first, reference_runtime or OWN_RUNTIME[first.format], reference_python), None
        if candidate is not None:
            theirs = side("candidate", last, candidate_runtime or OWN_RUNTIME[last.format], candidate_python)
        elif expect is None or candidate_runtime or candidate_python:
            other: RuntimeName = "onnxruntime" if ours.runtime.name == "openvino" and ours.cutter else "openvino"
            theirs = side("candidate", first, candidate_runtime or other, candidate_python)
            if (theirs.runtime.name, theirs.runtime.python) == (ours.runtime.name, ours.runtime.python):
                raise RequestError(
                    f"nothing to compare: both sides are {first.path} on {ours.runtime}; "
                    "name a second model, --expect, or another --candidate or --candidate-python"
                )

        comparison, outcomes = Comparison(ours, precision == "f32"), []
        if theirs is not None:
            outcomes.append(comparison.with_candidate(theirs, _same(first, last)))
        if recording is not None:
            outcomes.append(
                comparison.with_recording(recording, "expect" if isinstance(expect, Mapping) else str(expect))
            )
        if repro is not None:
            if outcomes[0].dispute is not None:
                reproducers.save(Path(repro), outputs, outcomes[0].dispute, outcomes[0].findings)
            if not any(finding.fault.repro for finding in outcomes[0].findings):
                notes.append(f"Nothing was saved in {repro}: that takes a fault localised in an ONNX reference.")
        return _result(ours, theirs, outcomes, notes)


def _feeds(
    model: Model, inputs: ArraySource | None, recording: Arrays | None, shapes: Mapping[str, Sequence[int]], seed: int
) -> tuple[Arrays, list[str]]:
    slots = runnable(model).inputs
    if shapes and (inputs is not None or recording is not None):
        raise RequestError("--shape is for random inputs; leave it out when the inputs are given")
    if inputs is not None:
        return feeding.given(model, slots, feeding.load(inputs)), []
    if recording is not None:
        if len(feeding.keys_for(slots, recording, "input")) < len(slots):
            raise RequestError("--expect needs the inputs that gave those outputs; pass --inputs")
        return feeding.given(model, slots, recording), []
    feeds = feeding.seeded(model, slots, shapes, seed)
    drawn = ", ".join(f"{name} {value.shape}" for name, value in feeds.items())
    return feeds, [f"The inputs were random, from seed {seed}: {drawn}. Real ones, with --inputs, may show more."]


def _handed_on(feeds: Arrays, source: Model, model: Model) -> Arrays:
    """The reference's inputs, under the names and in the types that another model has for them."""
    slots = runnable(model).inputs
    names = paired([slot.name for slot in slots], list(feeds))
    if len(names) < len(slots):
        raise RequestError(
            f"{model.path} takes {[slot.name for slot in slots]}, and {source.path} takes {list(feeds)}; "
            "they need the same names, or the same number"
        )
    return {slot.name: feeding.fitted(model, slot, feeds[names[slot.name]]) for slot in slots}


def _same(a: Model, b: Model) -> bool:
    if a.format != "onnx" or len(a.files) != len(b.files):
        return False
    return a is b or all(filecmp.cmp(x, y, shallow=False) for x, y in zip(a.files, b.files, strict=True))


def _result(ours: Side, theirs: Side | None, outcomes: list[Outcome], notes: list[str]) -> Verification:
    runtimes = [side.runtime for side in (ours, theirs) if side]
    runtimes += [judge for outcome in outcomes if outcome.dispute for judge in outcome.dispute.judges]
    rounded = [o.precision.name for o in outcomes if any(output.verdict == "precision" for output in o.outputs)]
    return Verification(
        ours.summary(),
        theirs.summary() if theirs else None,
        [output for outcome in outcomes for output in outcome.outputs],
        [finding.fault for outcome in outcomes for finding in outcome.findings],
        rounded[0] if rounded else None,
        sum(runtime.compilations for runtime in runtimes),
        [note for outcome in outcomes for note in outcome.notes] + notes,
    )
