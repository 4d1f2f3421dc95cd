"""Each written file is judged by the library that owns its format."""

import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest

import tensorwright as tw
from tensorwright.core import blocks
from tensorwright.core.elements import ELEMENTS
from tensorwright.core.tensor import from_array, stored
from tensorwright.formats.writers import WRITERS, Content
from tensorwright.storage.sources import Memory


def write(path, arrays, **more):
    writer = WRITERS[path.suffix]
    tensors = {name: writer.hold(a if isinstance(a, tw.Tensor) else from_array(name, a)) for name, a in arrays.items()}
    writer.write(path, Content(tensors, **more))
    return path


def load(path, mmap=False):
    import torch
    from safetensors.torch import load_file

    if path.suffix == ".npz":
        with np.load(path) as saved:
            return {name: torch.from_numpy(array) for name, array in saved.items()}
    return load_file(path) if path.suffix == ".safetensors" else torch.load(path, weights_only=True, mmap=mmap)


def noise(name, shape):
    element = ELEMENTS[name]
    raw = np.random.default_rng(0).integers(0, 2 if name == "bool" else 256, np.prod(shape) * element.itemsize, "uint8")
    return stored(name, shape, element, Memory(name, raw.tobytes())), raw.tobytes()


@pytest.mark.parametrize(("suffix", "mmap"), [(".pt", False), (".pt", True), (".safetensors", False), (".npz", False)])
def test_every_type_of_a_format_keeps_its_bits(tmp_path, suffix, mmap):
    import torch

    made = {name: noise(name, (3, 5)) for name in sorted(WRITERS[suffix].elements)}
    loaded = load(write(tmp_path / f"out{suffix}", {name: tensor for name, (tensor, _) in made.items()}), mmap)
    assert len(loaded) == len(made) > 10
    for name, (_, raw) in made.items():
        assert (loaded[name].dtype, loaded[name].shape) == (getattr(torch, name), (3, 5))
        assert loaded[name].view(torch.uint8).numpy().tobytes() == raw


@pytest.mark.parametrize("suffix", [".pt", ".safetensors", ".npz"])
def test_odd_shapes_and_names(tmp_path, suffix):
    arrays = {"scalar": np.array(2.5), "empty": np.zeros((0, 3), "float32"), "é/'\"\n✓": np.arange(3, dtype="int8")}
    loaded = load(write(tmp_path / f"out{suffix}", arrays), mmap=True)
    assert loaded.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name].numpy(), array, strict=True)


@pytest.mark.parametrize("suffix", [".pt", ".safetensors", ".npz"])
def test_tensors_that_threads_share_are_whole_and_checksummed(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(blocks, "SPAN", 1000)
    made = {f"t{size}": noise("int32", (size,)) for size in (5, 3500, 999, 1, 1000, 2001)}
    path = write(tmp_path / f"out{suffix}", {name: tensor for name, (tensor, _) in made.items()})
    assert {name: t.numpy().tobytes() for name, t in load(path).items()} == {n: raw for n, (_, raw) in made.items()}
    if suffix != ".safetensors":
        with zipfile.ZipFile(path) as archive:
            assert archive.testzip() is None


def test_tied_names_share_a_storage_in_torch(tmp_path):
    table = np.arange(6.0).reshape(2, 3)
    loaded = load(write(tmp_path / "out.pt", {"a": table, "b": table, "c": table}, ties={"b": "a"}), mmap=True)
    assert loaded["a"].data_ptr() == loaded["b"].data_ptr() != loaded["c"].data_ptr()
    assert loaded["c"].data_ptr() % 64 == 0


@pytest.mark.parametrize(
    ("suffix", "narrow", "wide"),
    [
        (".npz", "bfloat16", "float32"),
        (".npz", "float8_e4m3fn", "float32"),
        (".pt", "int4", "int8"),
        (".safetensors", "uint4", "uint8"),
    ],
)
def test_a_type_that_the_format_lacks_is_widened_exactly(tmp_path, suffix, narrow, wide):
    values = (np.arange(8) - (0 if narrow == "uint4" else 4)).astype(getattr(ml_dtypes, narrow))
    loaded = load(write(tmp_path / f"out{suffix}", {"x": values}))
    np.testing.assert_array_equal(loaded["x"].numpy(), values.astype(wide), strict=True)


@pytest.mark.parametrize(
    ("file", "name", "dtype", "message"),
    [
        ("out.safetensors", "z", "complex128", "complex128"),
        ("out.safetensors", "__metadata__", "float32", "keeps the name"),
        ("out.npz", "a\0b", "float32", "cannot hold the name"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, file, name, dtype, message):
    with pytest.raises(tw.RequestError, match=message):
        write(tmp_path / file, {name: np.zeros(2, dtype)})


def test_npy(tmp_path):
    values = np.arange(6, dtype="float16").reshape(2, 3)
    np.testing.assert_array_equal(np.load(write(tmp_path / "out.npy", {"x": values})), values, strict=True)


@pytest.mark.parametrize("suffix", WRITERS)
def test_memory_does_not_grow_with_a_tensor(tmp_path, suffix):
    tensor, _ = noise("float32", (1 << 23,))
    tracemalloc.start()
    try:
        write(tmp_path / f"out{suffix}", {"x": tensor})
        assert tracemalloc.get_traced_memory()[1] < tensor.nbytes / 8
    finally:
        tracemalloc.stop()
