import sys
from pathlib import Path

import numpy as np
import pytest

from tensorwright import MissingExtraError
from tensorwright.runtimes.process import RunError, Runtime

MODEL = Path(__file__).parents[2] / "examples/5-wrong-output/acoustic.onnx"
FEEDS = {"features": np.zeros((1, 8, 200), np.float32)}
# A Python that records each import, with the switches as they then stand, and that forbids sockets.
WATCHED = """
log = open(__file__ + ".log", "w", buffering=1)

def watch(event, args):
    if event == "import":
        print(args[0], os.getenv("ORT_DISABLE_TELEMETRY"), os.getenv("OPENVINO_TELEMETRY_OPTOUT"), file=log)
    elif event.startswith("socket."):
        print(event, file=log)
        raise PermissionError(event)

sys.addaudithook(watch)
"""


def python_with(folder, setup):
    python = folder / "python"
    start = "sys.argv = sys.argv[2:]\nrunpy.run_path(sys.argv[0], run_name='__main__')"
    python.write_text(f"#!{sys.executable}\nimport os, runpy, sys\n{setup}\n{start}\n")
    python.chmod(0o755)
    return python


@pytest.mark.parametrize("name", ["onnxruntime", "openvino"])
def test_telemetry_is_off_before_a_runtime_loads(name, tmp_path, monkeypatch):
    for variable in ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "CI"):
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    with Runtime(name, python_with(tmp_path, WATCHED)) as runtime:
        runtime.compile(MODEL, FEEDS, ["log_probs"])
        assert runtime.run(FEEDS)["log_probs"].shape == (1, 100, 12)
    events = (tmp_path / "python.log").read_text().splitlines()
    own = [event for event in events if event.startswith(name)]
    assert own
    assert all(event.endswith(" 1 1") for event in own)
    assert not [event for event in events if "telemetry" in event or event.startswith("socket.")]
    assert not list((tmp_path / "home").iterdir())  # both keep an identifier there when they report


def test_a_missing_runtime_is_named(tmp_path):
    python = python_with(tmp_path, "sys.modules['openvino'] = None")
    with Runtime("openvino", python) as runtime, pytest.raises(MissingExtraError, match="this needs openvino"):
        runtime.compile(MODEL, FEEDS, ["log_probs"])


def test_a_refusal_is_one_line_and_the_runtime_goes_on():
    with Runtime("onnxruntime") as runtime:
        runtime.compile(MODEL, FEEDS, ["log_probs"])
        with pytest.raises(RunError, match=r"^onnxruntime \S+ cannot run \S+acoustic.onnx: [^\n]+$"):
            runtime.run({"features": FEEDS["features"][:, :3]})
        assert list(runtime.run(FEEDS)) == ["log_probs"]
