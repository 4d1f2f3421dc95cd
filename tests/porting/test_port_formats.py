"""What becomes of each tensor in a port: its name, its ties, its scales and its file."""

import json
from pathlib import Path

import numpy as np
import pytest
import t7

import tensorwright as tw

DATA = Path(__file__).parents[1] / "data"


def tied_model():
    from torch import nn

    model = nn.Sequential(nn.Embedding(7, 3), nn.BatchNorm1d(3), nn.Linear(3, 7))
    model[2].weight = model[0].weight
    return model


@pytest.fixture
def checkpoint(tmp_path):
    """A training checkpoint, and the state dict in it."""
    import torch

    model = tied_model()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.tensor([1, 2, 3])).square().sum().backward()
    optimizer.step()
    torch.save({"epoch": 3, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "last.pt")
    return tmp_path / "last.pt", model.state_dict()


def test_a_checkpoint_becomes_a_state_dict_with_its_ties_and_back(checkpoint, tmp_path):
    import torch
    from safetensors import safe_open
    from safetensors.torch import load_model

    path, state = checkpoint
    port = tw.port(path, tmp_path / "model.safetensors")
    load_model(model := tied_model(), port.output, strict=True)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert safe_open(port.output, "pt").metadata() == {"format": "pt", "2.weight": "0.weight"}
    assert "optimizer state" in str(port) and "2.weight is 0.weight" in " ".join(port.notes)
    with tw.open(path) as source:
        assert sorted(port.copied + port.left_out["optimizer"]) == sorted(source)

    back = torch.load(tw.port(port.output, tmp_path / "back.pt").output, weights_only=True, mmap=True)
    torch.testing.assert_close(back, dict(state), rtol=0, atol=0)
    assert back["0.weight"].data_ptr() == back["2.weight"].data_ptr()


def test_raw_keeps_names_and_the_optimizer_can_be_kept(checkpoint, tmp_path):
    path, _ = checkpoint
    port = tw.port(path, tmp_path / "all.npz", raw=True, optimizer=True)
    with tw.open(path) as source, np.load(port.output) as saved:
        assert list(saved) == list(source) and not port.left_out
        assert all(np.array_equal(saved[name], source[name]) for name in source)


def test_a_tensor_of_any_role_is_kept_by_its_full_name(checkpoint, tmp_path):
    name = "optimizer.state.0.exp_avg"
    assert tw.port(checkpoint[0], tmp_path / "out.npy", only=name).copied == [name]


def test_a_child_called_model_keeps_its_name(tmp_path):
    import torch

    torch.save({"model.weight": torch.ones(2, 2)}, tmp_path / "in.pt")
    assert [t.name for t in tw.port(tmp_path / "in.pt", tmp_path / "out.npz").tensors] == ["model.weight"]


def test_views_of_one_storage_are_written_as_their_own_values(tmp_path):
    import torch
    from safetensors.torch import load_file

    base = torch.arange(16.0).reshape(4, 4)
    state = {"whole": base, "turned": base.T, "rows": base[2:], "spread": base[0].expand(3, 4)}
    torch.save(state, tmp_path / "in.pt")
    torch.testing.assert_close(load_file(tw.port(tmp_path / "in.pt", tmp_path / "out.safetensors").output), state)


@pytest.mark.filterwarnings("ignore")
def test_quantized_codes_keep_their_scales(tmp_path):
    import torch

    weight = torch.quantize_per_channel(
        torch.randn(2, 3), torch.tensor([0.1, 0.2]), torch.tensor([1, 3]), 0, torch.qint8
    )
    torch.save({"w": weight}, tmp_path / "in.pt")
    with np.load(tw.port(tmp_path / "in.pt", tmp_path / "out.npz").output) as saved:
        values = (saved["w"].astype(int) - saved["w_zero_point"]) * saved["w_scale"]
    np.testing.assert_allclose(values, weight.dequantize(), rtol=1e-6)


def test_a_file_that_names_no_framework_is_copied_with_a_warning(tmp_path):
    np.savez(tmp_path / "in.npz", kernel=np.ones((2, 3)), offsets=np.ones(840), words=np.array(["a"]))
    port = tw.port(tmp_path / "in.npz", tmp_path / "out.pt")
    assert (port.copied, port.left_out) == (["kernel", "offsets"], {"text": ["words"]})
    assert "--from" in str(port)


def test_the_metadata_of_safetensors_carries_over(tmp_path):
    from safetensors import safe_open
    from safetensors.numpy import save_file

    save_file({"a": np.ones(2), "b": np.ones(3)}, tmp_path / "in.safetensors", {"format": "np", "trigger": "word"})
    with tw.open(tmp_path / "in.safetensors") as model:
        port = tw.port(model, tmp_path / "out.safetensors", only="b")
        assert np.asarray(model["a"]).sum() == 2  # a model that was passed in stays open
    saved = safe_open(port.output, "np")
    assert (saved.keys(), saved.metadata()) == (["b"], {"format": "np", "trigger": "word"})


def test_a_damaged_source_leaves_the_old_output_alone(tmp_path):
    import torch

    values = torch.arange(1000.0)
    torch.save({"w": values}, source := tmp_path / "in.pt")
    source.write_bytes(source.read_bytes().replace(values[500:502].numpy().tobytes(), bytes(8)))
    (output := tmp_path / "out.safetensors").write_text("old")
    with pytest.raises(tw.FormatError, match="checksum"):
        tw.port(source, output, force=True)
    assert output.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("in.npz", {"force": True}, "never changed"),
        ("out.onnx", {}, "suffix picks the format"),
        ("out.npy", {}, "--only"),
        ("out.pt", {"only": "kernal"}, "did you mean 'kernel'"),
        ("out.pt", {"raw": True, "to": "pytorch"}, "--raw"),
        ("out.pt", {"to": "keras"}, "--to must be one of"),
        ("out.pt", {"hidden_size": 4}, "no recurrent layer"),
        ("out.pt", {"forget_bias": 1}, "no LSTM"),
        ("out.pt", {"to": "cudnn"}, "no recurrent layer"),
    ],
)
def test_refusals_leave_nothing(tmp_path, output, options, message):
    np.savez(tmp_path / "in.npz", kernel=np.ones((2, 3)), bias=np.ones(3))
    with pytest.raises(tw.RequestError, match=message):
        tw.port(tmp_path / "in.npz", tmp_path / output, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in.npz"]


def test_a_name_that_is_not_text_is_refused(tmp_path):
    header = json.dumps({"\udc80": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}).encode()
    (tmp_path / "in.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"x")
    with pytest.raises(tw.RequestError, match="not valid text"):
        tw.port(tmp_path / "in.safetensors", tmp_path / "out.npz")


def test_the_command(cli, tmp_path):
    np.savez(tmp_path / "in.npz", a=np.ones((2, 3), "float32"), b=np.ones(3))
    facts = json.loads(cli("port", "in.npz", "--only", "a", "-o", "out.npy", "--json", cwd=tmp_path).stdout)
    assert facts["tensors"] == [{"name": "a", "shape": [2, 3], "dtype": "float32", "tied_to": None}]
    assert facts["left_out"] == {"unselected": ["b"]}
    assert "--force" in cli("port", "in.npz", "--only", "a", "-o", "out.npy", cwd=tmp_path, status=2).stderr


def test_picked_codes_bring_the_scales_that_the_file_lists(tmp_path):
    from onnx import helper, numpy_helper, save

    values = {"w": np.ones((2, 3), "i1"), "s": np.float32(0.5), "z": np.int8(3), "other": np.ones((2, 2), "f4")}
    stored = [numpy_helper.from_array(np.asarray(value), name) for name, value in values.items()]
    graph = helper.make_graph([helper.make_node("DequantizeLinear", ["w", "s", "z"], ["y"])], "g", [], [], stored)
    save(helper.make_model(graph), tmp_path / "in.onnx")
    assert tw.port(tmp_path / "in.onnx", tmp_path / "out.npz", only="w").copied == ["w", "s", "z"]


@pytest.mark.parametrize(("pattern", "given"), [("keras/*/*.keras", "pytorch"), ("tflite/*/*.tflite", "tensorflow")])
def test_from_does_not_overrule_a_format_that_settles_its_layouts(tmp_path, pattern, given):
    with pytest.raises(tw.RequestError, match=f"--from {given} does not apply"):
        tw.port(min(DATA.glob(pattern)), tmp_path / "out.pt", from_=given)


def test_layouts_that_were_not_translated_are_not_labelled_as_pytorchs(tmp_path):
    from safetensors import safe_open

    np.savez(tmp_path / "in.npz", matrix=np.ones((2, 3)))
    port = tw.port(tmp_path / "in.npz", tmp_path / "out.safetensors", from_="flax", to="pytorch")
    assert safe_open(port.output, "np").metadata() == {"format": "flax"}


def test_a_module_that_is_listed_twice_loads_under_both_names(tmp_path):
    import torch
    from torch import nn

    twice = t7.Object("cudnn.SpatialConvolution", weight=np.ones((4, 2, 1, 1), "f4"), bias=np.ones(4, "f4"), groups=2)
    source = t7.save(tmp_path / "in.t7", t7.Object("nn.Sequential", modules=[twice, t7.Object("nn.Tanh"), twice]))
    port = tw.port(source, tmp_path / "out.pt")
    conv = nn.Conv2d(4, 4, 1, groups=2)
    nn.Sequential(conv, nn.Tanh(), conv).load_state_dict(torch.load(port.output, weights_only=True))
    assert (port.parameters, port.layers[1].constructor) == (12, "nn.Conv2d(4, 4, 1, groups=2)")


def test_a_tie_of_part_of_a_layer_lends_it_no_other_weights(tmp_path):
    from safetensors.numpy import save_file

    arrays = {"a/kernel": np.ones((2, 3)), "a/bias": np.ones(3)}
    save_file(arrays, tmp_path / "in.safetensors", {"format": "flax", "b/kernel": "a/kernel"})
    port = tw.port(tmp_path / "in.safetensors", tmp_path / "out.pt")
    assert [layer.name for layer in port.layers] == ["a"] and "'b/kernel' is only another name" in port.notes[0]
