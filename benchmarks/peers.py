"""What people run today, and the floors. Each is a whole process: `python peers.py NAME FILE...`."""

import sys


def floor(*paths, checksum=None):
    """Map the files and touch every byte once, on a thread for each."""
    import mmap
    import os
    import threading

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command does, to start sooner
    import numpy as np

    def touch(path):
        with open(path, "rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        (checksum or np.bitwise_xor.reduce)(np.frombuffer(data, np.uint64, len(data) // 8))

    threads = [threading.Thread(target=touch, args=(path,)) for path in paths]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def floor_crc(*paths):
    """The floor of a format with checksums."""
    from zlib_ng import zlib_ng

    floor(*paths, checksum=zlib_ng.crc32)


def _figures(before, after):
    for name, a in before.items():
        gap = after[name].float() - a.float()
        print(name, int(gap.count_nonzero()), float(gap.norm()), float(gap.abs().max()))


def _numpy_figures(name, a, b):
    import numpy as np

    gap = b - a
    print(name, np.count_nonzero(gap), np.linalg.norm(gap), np.abs(gap).max())


def torch_safetensors(a, b):
    from safetensors.torch import load_file

    _figures(load_file(a), load_file(b))


def torch_load(a, b):
    import torch

    _figures(torch.load(a), torch.load(b))


def h5py_numpy(a, b):
    import io
    import zipfile

    import h5py

    def opened(path):
        return h5py.File(
            io.BytesIO(zipfile.ZipFile(path).read("model.weights.h5")) if path.endswith(".keras") else path
        )

    with opened(a) as before, opened(b) as after:
        before.visititems(lambda n, x: _numpy_figures(n, x[()], after[n][()]) if isinstance(x, h5py.Dataset) else None)


def onnx_numpy(a, b):
    import onnx

    for x, y in zip(onnx.load(a).graph.initializer, onnx.load(b).graph.initializer, strict=True):
        _numpy_figures(x.name, onnx.numpy_helper.to_array(x), onnx.numpy_helper.to_array(y))


def tensorflow_numpy(a, b):
    import tensorflow as tf

    before, after = (tf.train.load_checkpoint(path.removesuffix(".index")) for path in (a, b))
    for name in before.get_variable_to_shape_map():
        _numpy_figures(name, before.get_tensor(name), after.get_tensor(name))


def torch_statistics(path):
    from safetensors.torch import load_file

    for name, x in load_file(path).items():
        print(name, x.min(), x.max(), x.mean(), x.std(), x.isfinite().all(), x.float().histc(16))


def torch_port(source, out):
    import torch
    from safetensors.torch import save_file

    save_file(torch.load(source), out)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
