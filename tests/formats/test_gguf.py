import struct
import sys

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

import tensorwright as tw
from tensorwright.formats.gguf import BLOCKS

VALUES = np.random.default_rng(0).standard_normal((3, 64), dtype=np.float32)


def write(path, tensors, prepare=None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    if prepare:
        prepare(writer)
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_every_type_that_the_gguf_package_dequantizes(tmp_path):
    rng, tensors = np.random.default_rng(0), {}
    for kind in Type:
        data = rng.integers(0, 60, (3, 2 * gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
        try:
            gguf.quants.dequantize(data, kind)
        except NotImplementedError:
            continue
        tensors[kind.name] = data, kind
    assert {"BF16", "Q4_K", "IQ2_XXS"} < tensors.keys()
    with tw.open(write(tmp_path / "a.gguf", tensors)) as model:
        for name, (data, kind) in tensors.items():
            np.testing.assert_array_equal(np.asarray(model[name], "f4"), gguf.quants.dequantize(data, kind), name)
            assert model[name].nbytes == data.nbytes
        assert (model["Q4_K"].encoding, model["BF16"].dtype.name) == ("Q4_K", "bfloat16")


def test_the_table_of_blocks_agrees_with_the_gguf_package():
    assert {kind: (Type(kind).name, *gguf.GGML_QUANT_SIZES[kind]) for kind in BLOCKS} == BLOCKS


def test_metadata_and_alignment(tmp_path):
    def prepare(writer):
        writer.add_custom_alignment(256)
        writer.add_token_list([f"token {k}" for k in range(50_000)])
        writer.add_token_scores([0.5] * 50_000)
        writer.add_head_count([4, 8])
        writer.add_layer_norm_rms_eps(1e-5)

    with tw.open(write(tmp_path / "a.gguf", {"a": (VALUES[0, :3], None), "b": (VALUES, None)}, prepare)) as model:
        assert np.array_equal(model["b"], VALUES)
        assert model.metadata == {
            "general.architecture": "llama",
            "general.alignment": 256,
            "tokenizer.ggml.tokens": "(50,000 strings)",
            "tokenizer.ggml.scores": "(50,000 numbers)",
            "llama.attention.head_count": [4, 8],
            "llama.attention.layer_norm_rms_epsilon": 1e-5,
        }


def test_big_endian_as_the_gguf_package_converts_it(tmp_path, monkeypatch):
    from gguf.scripts import gguf_convert_endian

    rng = np.random.default_rng(0)
    tensors = {
        kind.name: (rng.integers(0, 60, (2, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8), kind)
        for kind in (Type.F32, Type.BF16, Type.Q4_0, Type.Q8_0, Type.Q4_K, Type.Q6_K)
    }
    path = write(tmp_path / "a.gguf", tensors)
    monkeypatch.setattr(sys, "argv", ["convert", str(path), "big"])
    monkeypatch.setattr("builtins.input", lambda prompt: "YES")
    gguf_convert_endian.main()
    assert path.read_bytes()[4:8] == b"\0\0\0\3"
    with tw.open(path) as model:
        for name, (data, kind) in tensors.items():
            np.testing.assert_array_equal(np.asarray(model[name], "f4"), gguf.quants.dequantize(data, kind), name)


def test_split_files_are_one_model(tmp_path):
    write(tmp_path / "a.gguf", {f"t{k}": (VALUES + k, None) for k in range(3)}, split_max_tensors=1)
    for path in (tmp_path, tmp_path / "a-00002-of-00003.gguf"):
        with tw.open(path) as model:
            assert list(model) == ["t0", "t1", "t2"] and np.array_equal(model["t2"], VALUES + 2)
            assert model.metadata["general.architecture"] == "llama"
    (tmp_path / "a-00003-of-00003.gguf").rename(tmp_path / "b.gguf")
    with pytest.raises(tw.FormatError, match=r"a-00003-of-00003\.gguf is missing"):
        tw.open(tmp_path / "a-00001-of-00003.gguf")
    with pytest.raises(tw.FormatError, match="one of 3 parts"):
        tw.open(tmp_path / "b.gguf")


def header(version=3, kind=0, keys=b""):
    entry = struct.pack("<Q1sIQIQ", 1, b"w", 1, 2, kind, 0)
    data = struct.pack("<4sIQQ", b"GGUF", version, 1, bool(keys)) + keys + entry
    return data + bytes(-len(data) % 32) + struct.pack("<2f", 1, 2)


def test_version_2_and_an_unknown_type(tmp_path):
    (tmp_path / "a").write_bytes(header(version=2))
    (tmp_path / "b").write_bytes(header(kind=150))
    with tw.open(tmp_path / "a") as old, tw.open(tmp_path / "b") as unknown:
        assert np.asarray(old["w"]).tolist() == [1, 2]
        assert "type 150" in unknown.notes[0]
        with pytest.raises(tw.FormatError, match="type 150"):
            np.asarray(unknown["w"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (header(version=1), "version 1"),
        (header(kind=8), "not whole Q8_0 blocks"),
        (header(keys=struct.pack("<Q", 1 << 60)), "cut short"),
        (header(keys=struct.pack("<Q1sIIQ", 1, b"k", 9, 8, 1 << 40)), "cut short"),
        (header(keys=struct.pack("<Q17sII", 17, b"general.alignment", 4, 0)), "alignment"),
    ],
)
def test_bad_headers(tmp_path, data, message):
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(tw.FormatError, match=message):
        tw.open(tmp_path / "a")


def test_a_part_that_links_out_of_the_folder_is_refused(tmp_path):
    (folder := tmp_path / "model").mkdir()
    write(folder / "a.gguf", {f"t{k}": (VALUES, None) for k in range(2)}, split_max_tensors=1)
    part = folder / "a-00002-of-00002.gguf"
    part.symlink_to(part.rename(tmp_path / "outside"))
    with pytest.raises(tw.FormatError, match="outside its folder"):
        tw.open(folder / "a-00001-of-00002.gguf")
