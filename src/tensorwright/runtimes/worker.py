"""The child process that holds one runtime, and the messages that pass to and from it.

It runs as a script in any Python from 3.7 on that has NumPy and the runtime, so it imports nothing of ours.
"""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module
from typing import IO, Any

import numpy as np


def send(pipe: IO[bytes], message: dict[str, Any], arrays: dict[str, Any]) -> None:
    """A line of JSON, then the arrays' bytes. Pickles do not travel between versions of NumPy."""
    arrays = {name: array.astype(str) if array.dtype.hasobject else array for name, array in arrays.items()}
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    pipe.write(json.dumps([message, layout]).encode() + b"\n")
    for array in arrays.values():
        pipe.write(array.tobytes())
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[dict[str, Any], dict[str, Any]]:
    line = pipe.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    message, layout = json.loads(line)
    arrays = {name: np.empty(shape, dtype) for name, dtype, shape in layout}
    for array in arrays.values():
        if pipe.readinto(array.reshape(-1).view(np.uint8)) < array.nbytes:  # type: ignore[attr-defined]
            raise EOFError
    return message, arrays


class OnnxRuntime:
    precision = "float32"

    def __init__(self, library: Any, request: dict[str, Any]) -> None:
        options = library.SessionOptions()
        options.log_severity_level = 4
        self.session = library.InferenceSession(request["path"], options, providers=["CPUExecutionProvider"])

    def run(self, feeds: dict[str, Any]) -> dict[str, Any]:
        names = [output.name for output in self.session.get_outputs()]
        wanted = {slot.name: feeds[slot.name] for slot in self.session.get_inputs()}
        return {names[k]: value for k, value in enumerate(self.session.run(names, wanted))}


class Reference:
    precision = "float32"

    def __init__(self, library: Any, request: dict[str, Any]) -> None:
        model = library.load(request["path"], format="protobuf")
        self.evaluator = import_module("onnx.reference").ReferenceEvaluator(model)

    def run(self, feeds: dict[str, Any]) -> dict[str, Any]:
        return {self.evaluator.output_names[k]: value for k, value in enumerate(self.evaluator.run(None, feeds))}


class OpenVino:
    def __init__(self, library: Any, request: dict[str, Any]) -> None:
        core = library.Core() if hasattr(library, "Core") else import_module("openvino.runtime").Core()
        model = core.read_model(request["path"])
        # An output may have several names or none, so the names that the caller knows go by position.
        self.outputs = dict(enumerate(request["outputs"]))
        layers = {op.get_friendly_name(): op for op in model.get_ops()}
        for name, (layer, port) in request["expose"].items():
            if layer in layers:
                model.add_outputs([layers[layer].output(port)])
                self.outputs.setdefault(len(model.outputs) - 1, name)
        compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"} if request["f32"] else {})
        hint = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        self.precision = {"bf16": "bfloat16", "f16": "float16"}.get(hint, "float32")
        # An input loses its name to an Identity or a Dropout that OpenVINO takes out, and then its place tells.
        given = list(request["shapes"])
        self.inputs = [min(port.get_names() & set(given) or {given[k]}) for k, port in enumerate(model.inputs)]
        self.request = compiled.create_infer_request()

    def run(self, feeds: dict[str, Any]) -> dict[str, Any]:
        self.request.infer({k: feeds[name] for k, name in enumerate(self.inputs)})
        return {name: self.request.get_output_tensor(k).data for k, name in self.outputs.items()}


class InferenceEngine:
    """OpenVINO before 2022. It wants fixed shapes, and calls each output after its layer."""

    def __init__(self, library: Any, request: dict[str, Any]) -> None:
        core = library.IECore()
        network = core.read_network(request["path"])
        shapes = {name: request["shapes"][name] for name in network.input_info}
        if any(slot.input_data.shape != shapes[name] for name, slot in network.input_info.items()):
            network.reshape(shapes)
        self.names = {name: name for name in request["outputs"]}
        for name, (layer, port) in request["expose"].items():
            network.add_outputs([(layer, port)])
            self.names.setdefault(layer if layer in network.outputs else f"{layer}.{port}", name)
        self.network = core.load_network(network, "CPU", {"ENFORCE_BF16": "NO"} if request["f32"] else {})
        self.precision = "bfloat16" if self.network.get_config("ENFORCE_BF16") == "YES" else "float32"

    def run(self, feeds: dict[str, Any]) -> dict[str, Any]:
        found = self.network.infer({name: feeds[name] for name in self.network.input_info})
        return {self.names.get(name, name): value for name, value in found.items()}


def load(runtime: str) -> tuple[Any, Any, str]:
    """The library, the class that drives it, and its version."""
    # Both runtimes report usage as they are imported. Older OpenVINOs ignore the variable, but there the report
    # comes from the converter, which we do not need.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
    sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino.tools.mo"]))  # type: ignore[arg-type]
    library = import_module("onnx" if runtime == "reference" else runtime)
    if runtime == "reference":
        return library, Reference, library.__version__
    if runtime == "onnxruntime":
        getattr(library, "disable_telemetry_events", lambda: None)()  # for builds older than the variable
        return library, OnnxRuntime, library.__version__
    try:
        api = library if hasattr(library, "Core") else import_module("openvino.runtime")
        return api, OpenVino, api.get_version().split("-")[0]
    except ModuleNotFoundError:
        api = import_module("openvino.inference_engine")
        return api, InferenceEngine, api.get_version().split("-")[0]


def serve(runtime: str) -> None:
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a runtime prints must not mix with our replies
    try:
        library, driver, version = load(runtime)
    except ImportError as error:
        send(replies, {"error": str(error)}, {})
        return
    send(replies, {"version": version}, {})
    while True:
        try:
            request, feeds = receive(requests)
        except EOFError:
            return
        reply, arrays = {}, {}
        try:
            if "path" in request:
                program = None  # frees the last model before the next one loads
                program = driver(library, request)
                reply["precision"] = program.precision
            else:
                # Sequences and maps are left out, and so is a tensor that an old onnxruntime fused away.
                results = program.run(feeds).items()  # type: ignore[union-attr]
                arrays = {name: np.asarray(x) for name, x in results if isinstance(x, (np.ndarray, np.generic))}
        except Exception as error:
            reply["error"] = str(error) or type(error).__name__
        send(replies, reply, arrays)


if __name__ == "__main__":
    serve(sys.argv[1])
