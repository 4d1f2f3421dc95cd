"""Flax's msgpack and Orbax's folders, as the real libraries write them."""

import json
import shutil
import sys

import ml_dtypes
import numpy as np
import pytest

import tensorwright as tw
from tensorwright.formats.pytrees import role_of
from tensorwright.storage import chunks

KERNEL = np.random.default_rng(0).standard_normal((30, 40), dtype=np.float32)
TREE = {
    "params": {"Dense_0": {"kernel": KERNEL, "bias": KERNEL[0].astype(ml_dtypes.bfloat16)}, "a.b": [np.int8([1, 2])]},
    "opt_state": {"mu": KERNEL * 2, "none": None},
    "step": np.int32(7),
}
LEAVES = {
    "params/Dense_0/kernel": (KERNEL, "weight"),
    "params/Dense_0/bias": (TREE["params"]["Dense_0"]["bias"], "weight"),
    "params/a.b/0": (np.int8([1, 2]), "weight"),
    "opt_state/mu": (KERNEL * 2, "optimizer"),
    "step": (np.int32(7), "optimizer"),
}


def check(path):
    with tw.open(path) as model:
        assert sorted(model) == sorted(LEAVES)
        for name, (values, role) in LEAVES.items():
            read = np.asarray(model[name])
            assert (read.dtype, read.shape, read.tobytes()) == (values.dtype, values.shape, values.tobytes())
            assert model[name].role == role
    return model


@pytest.mark.parametrize("chunk_bytes", [1 << 30, 1000])
def test_msgpack(tmp_path, monkeypatch, chunk_bytes):
    from flax import serialization

    monkeypatch.setattr(serialization, "MAX_CHUNK_SIZE", chunk_bytes)
    (tmp_path / "a").write_bytes(serialization.msgpack_serialize(TREE | {"epoch": 3, "note": "x" * 300}))
    assert check(tmp_path / "a").metadata == {"epoch": 3, "note": "x" * 300}


def test_msgpack_that_starts_with_a_long_configuration(tmp_path):
    from flax.serialization import to_bytes

    (tmp_path / "a").write_bytes(to_bytes({"config": "a" * 9000, "w": np.ones(2)}))
    with tw.open(tmp_path / "a") as model:
        assert list(model) == ["w"]


def test_other_msgpack_is_not_claimed(tmp_path):
    import msgpack

    (tmp_path / "a").write_bytes(msgpack.packb({"loss": [0.5, 0.25]}))
    with pytest.raises(tw.FormatError, match="not a model"):
        tw.open(tmp_path / "a")


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("batch_stats/bn/mean", "buffer"),
        ("params/mean/kernel", "weight"),
        ("encoder/mean/kernel", "weight"),
        ("bn/var/value", "buffer"),
        ("state/opt_state/0/mu/params/w", "optimizer"),
        ("optimizer/target/params/w", "weight"),
        ("optimizer/state/param_states/params/w", "optimizer"),
        ("dropout/rngs/count/value", "work"),
    ],
)
def test_roles(name, role):
    assert role_of(name.split("/")) == role


def save(path, chunk_bytes=None, **options):
    import jax
    import orbax.checkpoint as ocp

    arguments = jax.tree.map(lambda _: ocp.SaveArgs(chunk_byte_size=chunk_bytes), TREE)
    ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**options)).save(path, TREE, save_args=arguments)
    return path


@pytest.mark.parametrize("use_ocdbt", [True, False])
@pytest.mark.parametrize("use_zarr3", [True, False])
def test_orbax_in_small_panels(tmp_path, monkeypatch, use_ocdbt, use_zarr3):
    monkeypatch.setattr(chunks, "PANEL", 100)
    model = check(save(tmp_path / "c", 1000, use_ocdbt=use_ocdbt, use_zarr3=use_zarr3))
    assert np.prod(model["opt_state/mu"].values.chunk) <= 250


def test_a_step_of_a_checkpoint_manager(tmp_path):
    import orbax.checkpoint as ocp

    with ocp.CheckpointManager(tmp_path) as manager:
        manager.save(5, args=ocp.args.Composite(state=ocp.args.PyTreeSave(TREE), notes=ocp.args.JsonSave({})))
    assert check(tmp_path / "5").metadata["step"] == 5
    with pytest.raises(tw.FormatError, match="does not hold one model"):
        tw.open(tmp_path)


def test_a_missing_chunk_is_not_zeros(tmp_path):
    folder = save(tmp_path / "c", use_ocdbt=False)
    (folder / "opt_state.mu/0.0").unlink()
    with tw.open(folder) as model, pytest.raises(tw.FormatError, match=r"'opt_state/mu' is damaged"):
        np.asarray(model["opt_state/mu"])
    shutil.rmtree(folder / "opt_state.mu")
    with pytest.raises(tw.FormatError, match=r"arrays are missing, 'opt_state\.mu'"):
        tw.open(folder)


def test_a_short_data_file_is_an_error(tmp_path):
    folder = save(tmp_path / "c")
    for path in folder.glob("ocdbt.process_0/d/*"):
        path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(tw.FormatError, match="kernel' is damaged or cut short"):
        check(folder)


def test_a_leaf_cannot_name_an_array_outside_the_checkpoint(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/.zarray").write_text("{}")
    leaf = {"key_metadata": [{"key": "../outside"}], "value_metadata": {}}
    (tmp_path / "a").mkdir()
    (tmp_path / "a/_METADATA").write_text(json.dumps({"tree_metadata": {"w": leaf}}))
    with pytest.raises(tw.FormatError, match="arrays are missing"):
        tw.open(tmp_path / "a")


def test_a_link_out_of_the_checkpoint_is_refused(tmp_path):
    folder = save(tmp_path / "c", use_ocdbt=False)
    (folder / "step").symlink_to((folder / "step").rename(tmp_path / "elsewhere"))
    with pytest.raises(tw.FormatError, match="outside its folder"):
        tw.open(folder)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "_METADATA").write_text("{}")
    monkeypatch.setitem(sys.modules, "tensorstore", None)
    with pytest.raises(tw.MissingExtraError, match=r"tensorwright\[orbax\]"):
        tw.open(tmp_path)
