"""Quantized files against their sources, by value."""

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn

import tensorwright as tw


def write_gguf(path, architecture, tensors, kind, heads=None):
    import gguf

    writer = gguf.GGUFWriter(path, architecture)
    if heads:
        writer.add_head_count(heads[0])
        writer.add_head_count_kv(heads[1])
    for name, values in tensors.items():
        own = gguf.GGMLQuantizationType[kind if values.ndim > 1 else "F32"]
        writer.add_tensor(name, gguf.quants.quantize(np.ascontiguousarray(values), own), raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def interleaved(weight, heads):
    order = np.arange(len(weight)).reshape(heads, 2, -1).transpose(0, 2, 1).ravel()
    return weight[order]


@pytest.fixture
def llama(save, normal):
    embedding, q, k, up, norm = normal(50, 64), normal(64, 64), normal(32, 64), normal(96, 64), normal(64)
    source = {"model.embed_tokens.weight": embedding, "model.norm.weight": norm}
    source |= {
        f"model.layers.0.{n}_proj.weight": w for n, w in (("self_attn.q", q), ("self_attn.k", k), ("mlp.up", up))
    }
    converted = {"token_embd.weight": embedding, "output_norm.weight": norm, "blk.0.ffn_up.weight": up}
    converted |= {"blk.0.attn_q.weight": interleaved(q, 4), "blk.0.attn_k.weight": interleaved(k, 2)}
    return save("model.safetensors", source), converted, q


@pytest.mark.parametrize("kind", ["Q8_0", "Q5_1", "Q4_0", "MXFP4"])
def test_gguf_costs_what_its_type_should(llama, tmp_path, kind):
    source, converted, _ = llama
    path = write_gguf(tmp_path / "model.gguf", "llama", converted, kind, (4, 2))
    for result in (tw.diff(source, path), tw.diff(path, source)):
        assert sorted(row.relation or row.verdict for row in result.tensors) == ["quantized"] * 4 + ["unchanged"]
        assert str(result).startswith("A faithful quantization")


def test_a_converter_that_forgot_to_permute(llama, tmp_path):
    source, converted, q = llama
    assert tw.diff(source, write_gguf(tmp_path / "right.gguf", "llama", converted, "F32", (4, 2))).same
    for kind, words in (("F32", "reordered within heads"), ("Q8_0", "more than Q8_0 should cost")):
        path = write_gguf(tmp_path / f"{kind}.gguf", "llama", converted | {"blk.0.attn_q.weight": q}, kind, (4, 2))
        assert words in tw.diff(source, path)["blk.0.attn_q.weight"].detail


def test_one_bad_element_does_not_hide_in_the_error(save, normal, tmp_path):
    w = normal(512, 512)
    source = save("model.safetensors", {"w": w})
    w[5, 5] = -w[5, 5] + 3 * np.sign(-w[5, 5])
    row = tw.diff(source, write_gguf(tmp_path / "model.gguf", "llama", {"w": w}, "Q4_0"))["w"]
    assert (row.relation, "an element is off" in row.detail) == (None, True)


def per_block(w, size):
    rows, columns = (np.arange(0, n, size) for n in w.shape)
    scales = np.maximum.reduceat(np.maximum.reduceat(np.abs(w), rows, 0), columns, 1) / 448
    spread = scales.repeat(size, 0).repeat(size, 1)[: len(w), : w.shape[1]]
    return {"fc.weight": (w / spread).astype(float8_e4m3fn), "fc.weight_scale_inv": scales}


def per_tensor(w):
    scale = np.abs(w).max() / 448
    return {"fc.weight": (w / scale).astype(float8_e4m3fn), "fc.weight_scale": scale}


def per_row(w, name, divisor):
    peaks = np.abs(w).max(axis=1)
    return {"fc.weight": np.rint(w / peaks[:, None] * 127).astype(np.int8), name: peaks / divisor}


@pytest.mark.parametrize(
    "quantize",
    [
        per_tensor,
        lambda w: per_block(w, 128),
        lambda w: per_row(w, "fc.weight_scale", 127),
        lambda w: per_row(w, "fc.SCB", 1),
    ],
)
def test_codes_with_their_scales(compare, normal, quantize):
    w = normal(1000, 600) * np.linspace(0.1, 1, 1000, dtype=np.float32)[:, None]
    quantized = quantize(w)
    (row,) = compare(w, quantized).tensors
    assert row.relation == "quantized"
    misscaled = {name: x if name == "fc.weight" else x * np.float32(1.2) for name, x in quantized.items()}
    assert "should cost" in compare(w, misscaled).tensors[0].detail
    assert compare(quantized, misscaled)["fc.weight"].detail.startswith("scaled by 1.2")


@pytest.mark.filterwarnings("ignore")
def test_torch_quantized_tensors(tmp_path):
    import torch

    w = torch.rand(20, 30)
    scales, zeros = torch.linspace(0.01, 0.02, 30), torch.arange(30)
    torch.save({"w": w}, tmp_path / "float.pt")
    torch.save({"w": torch.quantize_per_channel(w, scales, zeros, 1, torch.quint8)}, tmp_path / "int8.pt")
    row = tw.diff(tmp_path / "float.pt", tmp_path / "int8.pt")["w"]
    error = torch.load(tmp_path / "int8.pt")["w"].dequantize() - w
    assert (row.relation, row.steps[0].l2) == ("quantized", pytest.approx(error.norm().item(), rel=1e-4))


@pytest.mark.external
def test_a_published_model_against_a_gguf_made_from_it(tmp_path):
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    source = hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, 6)
    converted = {
        names.get_name(name, (".weight", ".bias")): w.T if ".h." in name else w
        for name, w in load_file(source).items()
        if not name.endswith(".attn.bias")
    }
    result = tw.diff(source, write_gguf(tmp_path / "model.gguf", "gpt2", converted, "Q8_0"))
    assert [row.relation or row.verdict for row in result.tensors] == [
        "quantized" if converted[row.names[1]].ndim > 1 else "unchanged" for row in result.tensors
    ]
    assert len(result.tensors) == len(converted)


def test_a_scale_that_rounds_everything_to_zero_is_not_faithful(compare, normal):
    result = compare(normal(16, 16), {"fc.weight": np.zeros((16, 16), np.int8), "fc.weight_scale": np.float32(100)})
    assert (result.tensors[0].relation, "most of it is lost" in result.tensors[0].detail) == (None, True)


def test_int32_biases_with_a_scale(compare):
    codes = {"fc.bias": np.int32([1000, -4000]), "fc.bias_scale": np.float32(0.25)}
    assert compare({"fc.bias": np.float32([250, -1000])}, codes).same


def test_the_scales_of_activations_are_not_added_tensors(compare):
    codes = {"fc.weight": np.int8([[4, -8]]), "fc.weight_scale": np.float32(0.25)}
    calibrated = codes | {"fc.input_scale": np.float32(0.1)}
    result = compare(np.float32([[1, -2]]), calibrated)
    assert (result.same, "fc.input_scale" in result.notes[-1]) == (True, True)
    assert compare(codes, calibrated)["fc.input_scale"].verdict == "added"
