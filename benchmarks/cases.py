"""The cases. Each makes its inputs in a scratch folder and returns the commands to time."""

import shutil
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn

from benchmarks import inputs

NUMPY = [sys.executable, "-c", "import numpy"]


class Race(NamedTuple):
    command: list  # our arguments
    call: tuple  # the same job in Python: its arguments, then its options
    floor: list
    peers: dict
    cold: tuple = ()  # files to drop from the page cache before each run


def peer(name, *args, python=sys.executable):
    return [python, "-P", Path(__file__).with_name("peers.py"), name, *args]


def data_files(folder):
    return [path for path in sorted(folder.iterdir()) if path.suffix != ".index"]


def diff(folder, size, suffix, write, peers=(), floor="floor", dtype=np.float32, shapes=None, write_second=None):
    paths = [folder / f"{name}{suffix}" for name in "ab"]
    for step, path in enumerate(paths):
        tensors = inputs.weights(shapes(size) if shapes else inputs.transformer(size, dtype), step, dtype)
        (write_second if step and write_second else write)(path, tensors)
    commands = {}
    for name in peers:
        if name != "h5diff":
            python = inputs.tensorflow_python() if name == "tensorflow_numpy" else sys.executable
            commands[name] = peer(name, *paths, python=python)
        elif shutil.which(name):
            commands[name] = [name, *paths]
    return Race(["diff", *paths], (paths, {}), peer(floor, *data_files(folder)), commands)


def diff_cold(folder, size):
    race = diff(folder, size, ".safetensors", inputs.safetensors)
    return race._replace(floor=["cat", *data_files(folder)], cold=data_files(folder))


def series(folder, size, count):
    for step in range(count):
        inputs.safetensors(folder / f"step_{step}.safetensors", inputs.weights(inputs.transformer(size / 5), step))
    return Race(["diff", folder], ([folder], {}), peer("floor", *data_files(folder)), {})


def show(folder, size, suffix, write, share=1.0, shapes=inputs.transformer):
    write(path := folder / f"model{suffix}", inputs.weights(shapes(size * share), 0))
    peers = {}
    if suffix == ".onnx":
        peers["onnx.load"] = [sys.executable, "-c", "import onnx, sys; onnx.load(sys.argv[1])", path]
    if suffix == ".index":
        tool = [inputs.tensorflow_python(), "-m", "tensorflow.python.tools.inspect_checkpoint"]
        peers["inspect_checkpoint"] = [*tool, "--file_name", path.with_suffix("")]
    return Race(["show", path], ([path], {}), NUMPY, peers)


def statistics(folder, size, dtype=np.float32, shapes=None):
    path = folder / "model.safetensors"
    inputs.safetensors(path, inputs.weights(shapes(size) if shapes else inputs.transformer(size, dtype), 0, dtype))
    peers = {"torch_statistics": peer("torch_statistics", path)}
    return Race(["show", path, "--stats"], ([path], {"stats": True}), peer("floor", path), peers)


def port(folder, size):
    source, out = folder / "model.pt", folder / "out.safetensors"
    inputs.pt(source, inputs.weights(inputs.transformer(size), 0))
    peers = {"torch_port": peer("torch_port", source, out)}
    copy = ["cp", "--reflink=never", source, out]
    return Race(["port", source, "-o", out, "--force"], ([source, out], {"force": True}), copy, peers)


def one_large(size):
    return {"weight": (int(size * 1e6) // 16384, 16384)}


def many_small(size, count=50_000):
    return {f"experts.{k}.weight": (max(1, int(size * 1e6) // 4 // count // 64), 64) for k in range(count)}


def very_many(size):
    return many_small(size / 10, 100_000)


safetensors = partial(diff, suffix=".safetensors", write=inputs.safetensors, peers=["torch_safetensors"])
pt = partial(diff, suffix=".pt", write=inputs.pt, peers=["torch_load"], floor="floor_crc")
transposed = partial(inputs.pt, transposed=True)
SHOWN = {
    "safetensors": (".safetensors", inputs.safetensors),
    "Keras .h5": (".h5", inputs.h5),
    ".keras": (".keras", inputs.keras),
    ".pt": (".pt", inputs.pt),
    "legacy .pt": (".pt", partial(inputs.pt, _use_new_zipfile_serialization=False)),
    "ONNX": (".onnx", inputs.onnx),
    "OpenVINO": (".xml", inputs.openvino),
    ".t7": (".t7", inputs.t7),
    "GGUF": (".gguf", inputs.gguf),
    "npz": (".npz", inputs.npz),
    "Flax": (".msgpack", inputs.flax),
    "Orbax": ("", inputs.orbax),
    "NNabla": (".nnp", inputs.nnp),
    "TensorFlow checkpoint": (".index", inputs.tensorflow),
    "TensorFlow GraphDef": (".pb", inputs.tensorflow),
    "TensorFlow Lite": (".tflite", inputs.tensorflow),
}
CASES = {
    "diff float32": safetensors,
    "diff bfloat16": partial(safetensors, dtype=bfloat16),
    "diff float16": partial(safetensors, dtype=np.float16),
    "diff fp8": partial(safetensors, dtype=float8_e4m3fn),
    "diff Keras .h5": partial(diff, suffix=".h5", write=inputs.h5, peers=["h5py_numpy", "h5diff"]),
    "diff .keras": partial(diff, suffix=".keras", write=inputs.keras, peers=["h5py_numpy"], floor="floor_crc"),
    "diff .pt": pt,
    "diff ONNX": partial(diff, suffix=".onnx", write=inputs.onnx, peers=["onnx_numpy"]),
    "diff .t7": partial(diff, suffix=".t7", write=inputs.t7),
    "diff TensorFlow": partial(
        diff, suffix=".index", write=inputs.tensorflow, peers=["tensorflow_numpy"], floor="floor_crc"
    ),
    "diff transposed views": partial(pt, write=transposed),
    "diff view against plain": partial(pt, write_second=transposed),
    "diff one tensor, 4x the size": partial(safetensors, shapes=one_large),
    "diff 50,000 tensors": partial(safetensors, shapes=many_small),
    "diff 1/1000 the size": partial(safetensors, shapes=lambda size: inputs.transformer(size / 1000)),
    "diff cold, beside cat": diff_cold,
    "diff 5 files, each 1/5 the size": partial(series, count=5),
    "diff 50 files, each 1/5 the size": partial(series, count=50),
    **{f"show {name}": partial(show, suffix=suffix, write=write) for name, (suffix, write) in SHOWN.items()},
    "show ONNX, 1/12 the size": partial(show, suffix=".onnx", write=inputs.onnx, share=1 / 12),
    "show 1/1000 the size": partial(show, suffix=".safetensors", write=inputs.safetensors, share=0.001),
    "show 100,000 tensors": partial(show, suffix=".safetensors", write=inputs.safetensors, shapes=very_many),
    "stats float32": statistics,
    "stats bfloat16": partial(statistics, dtype=bfloat16),
    "stats 100,000 tensors": partial(statistics, shapes=very_many),
    "port .pt to safetensors": port,
}
