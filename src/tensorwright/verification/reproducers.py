"""Saving each failing piece with its inputs, and the command that fails on it."""

from collections.abc import Sequence
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from tensorwright.core.errors import RequestError
from tensorwright.runtimes.process import Arrays
from tensorwright.storage.output import Outputs
from tensorwright.verification.dispute import Dispute
from tensorwright.verification.trials import Finding


def check(folder: Path, outputs: Outputs) -> None:
    """Refuse before the search, which may be long."""
    if folder.is_dir():
        for path in _paths(folder, 1):
            outputs.check(path)
    elif folder.exists():
        raise RequestError(f"cannot save a reproducer in {folder}: it is not a folder")
    else:
        outputs.check(folder)


def save(folder: Path, outputs: Outputs, dispute: Dispute | None, findings: Sequence[Finding]) -> bool:
    """Whether there was anything to save."""
    cutter = dispute.baseline.side.cutter if dispute else None
    cases = [(finding, finding.evidence) for finding in findings if finding.evidence]
    if dispute is None or cutter is None or not cases:
        return False
    folder.mkdir(exist_ok=True)
    with outputs:
        for number, (finding, evidence) in enumerate(cases, 1):
            model, data = _paths(folder, number)
            piece = cutter.standalone(evidence.piece, dispute.baseline.values)
            outputs.stage(model).write_bytes(piece.SerializeToString())
            arrays = evidence.piece.inputs | ({evidence.output: evidence.found} if finding.recorded else {})
            _save_arrays(outputs.stage(data), arrays)
            command = ["tensorwright", "verify", str(model), *(["--inputs", str(data)] if arrays else [])]
            command += ["--expect", str(data)] if finding.recorded else []
            finding.fault.repro = command + _options(dispute, finding.recorded)
    return True


def _save_arrays(path: Path, arrays: Arrays) -> None:
    """savez would take a name such as "file" for its own option."""
    with ZipFile(path, "w") as archive:
        for name, value in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, value)


def _paths(folder: Path, number: int) -> tuple[Path, Path]:
    return folder / f"fault{number}.onnx", folder / f"fault{number}.npz"


def _options(dispute: Dispute, recorded: bool) -> list[str]:
    sides = [(dispute.baseline.side, "onnxruntime"), *([] if recorded else [(dispute.candidate, "openvino")])]
    options = []
    for side, usual in sides:
        options += [f"--{side.role}", side.runtime.name] if side.runtime.name != usual else []
        options += [f"--{side.role}-python", str(side.runtime.python)] if side.runtime.python else []
    if dispute.f32 and any(side.runtime.name == "openvino" for side, _ in sides):
        options += ["--precision", "f32"]
    return options
