"""Checkpoints of a made-up transformer, written by each format's own library where it has one in Python."""

import functools
import runpy
import subprocess
import venv
import zipfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]


def transformer(megabytes, dtype=np.float32):
    """Shapes that fill about that much room."""
    width = 1024 if megabytes >= 200 else 256 if megabytes >= 10 else 64
    block = {"qkv.weight": (3 * width, width), "out.weight": (width, width), "up.weight": (4 * width, width)}
    block |= {"down.weight": (width, 4 * width), "up.bias": (4 * width,), "norm.weight": (width,)}
    count = max(1, round(megabytes * 1e6 / np.dtype(dtype).itemsize / (12 * width**2)))
    return {f"layers.{k}.{name}": shape for k in range(count) for name, shape in block.items()}


def weights(shapes, step, dtype=np.float32):
    """The values at a step of training: nearly every element moves from one step to the next."""
    pool = _pool(step, dtype)
    return {
        name: np.resize(pool[k % 1000 :][: np.prod(shape)], shape) for k, (name, shape) in enumerate(shapes.items())
    }


def _pool(step, dtype):
    start, update = (np.random.default_rng(seed).standard_normal(1_000_003, np.float32) for seed in (0, step + 1))
    return ((start + 0.1 * update) * (1 if np.dtype(dtype).itemsize == 1 else 0.02)).astype(dtype)


def safetensors(path, tensors):
    from safetensors import TensorSpec, serialize_file

    def spec(x):
        return TensorSpec(dtype=x.dtype.name, shape=x.shape, data_ptr=x.ctypes.data, data_len=x.nbytes)

    serialize_file({name: spec(x) for name, x in tensors.items()}, path)


def pt(path, tensors, transposed=False, **options):
    import torch

    state = {name: torch.from_numpy(x) for name, x in tensors.items()}
    torch.save({name: x.t().contiguous().t() if transposed else x for name, x in state.items()}, path, **options)


def h5(path, tensors):
    """In the layout of Keras 2's save_weights, a layer to a tensor."""
    import h5py

    with h5py.File(path, "w") as file:
        file.attrs["layer_names"] = list(tensors)
        for name, x in tensors.items():
            file.create_group(name).attrs["weight_names"] = [f"{name}/kernel:0"]
            file[name][f"{name}/kernel:0"] = x


def keras(path, tensors):
    import keras

    kernels = [x for x in tensors.values() if x.ndim == 2]
    inputs = {n: keras.Input((n,)) for n in {len(x) for x in kernels}}
    layers = [keras.layers.Dense(x.shape[1], use_bias=False, kernel_initializer="zeros") for x in kernels]
    model = keras.Model(
        list(inputs.values()), [layer(inputs[len(x)]) for layer, x in zip(layers, kernels, strict=True)]
    )
    for layer, x in zip(layers, kernels, strict=True):
        layer.set_weights([x])
    model.save(path)
    keras.backend.clear_session()


def onnx(path, tensors):
    import onnx
    from onnx import helper

    nodes = [helper.make_node("Identity", [name], [f"{name}_out"], name) for name in tensors]
    initializers = [onnx.numpy_helper.from_array(x, name) for name, x in tensors.items()]
    onnx.save(helper.make_model(helper.make_graph(nodes, "model", [], [], initializers)), path)


def openvino(path, tensors):
    import openvino
    from openvino import opset13

    results = [opset13.result(opset13.constant(x, name=name)) for name, x in tensors.items()]
    openvino.save_model(openvino.Model(results, []), path, compress_to_fp16=False)


def t7(path, tensors):
    runpy.run_path(ROOT / "tests/t7.py")["save"](path, tensors)


def gguf(path, tensors):
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list([f"token {k}" for k in range(150_000)])
    for name, x in tensors.items():
        writer.add_tensor(name, x)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def npz(path, tensors):
    np.savez(path, **tensors)


def flax(path, tensors):
    from flax.serialization import msgpack_serialize

    path.write_bytes(msgpack_serialize({"params": tensors}))


def orbax(path, tensors):
    from orbax.checkpoint import StandardCheckpointer

    with StandardCheckpointer() as checkpointer:
        checkpointer.save(path, tensors)


def nnp(path, tensors):
    import h5py

    with h5py.File(inner := path.with_suffix(".h5"), "w") as file:
        for index, (name, x) in enumerate(tensors.items()):
            file.create_dataset(name, data=x).attrs.update(need_grad=True, index=index)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("network.nntxt", 'network { name: "main" }')
        archive.write(inner, "parameter.h5")
    inner.unlink()


@functools.cache
def tensorflow_python():
    """TensorFlow has an environment of its own, made on first use."""
    folder = ROOT / ".venv-tensorflow"
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True, clear=True, symlinks=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", "tensorflow"], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"


def tensorflow(path, tensors):
    """A checkpoint, a frozen graph or a TFLite file, by the suffix."""
    np.savez(arrays := path.with_suffix(".npz"), **tensors)
    subprocess.run(
        [tensorflow_python(), Path(__file__).with_name("tensorflow_inputs.py"), arrays, path],
        check=True,
        capture_output=True,
    )
    arrays.unlink()
