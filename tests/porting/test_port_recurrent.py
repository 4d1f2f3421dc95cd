"""Recurrent stacks, out of packed buffers and TensorFlow 1's cells and back. torch runs each result."""

import numpy as np
import pytest
import t7
from porting import printed

import tensorwright as tw

SIZES = {"cell": "lstm", "input_size": 5, "hidden_size": 7, "layers": 2}
TF_CELL = "rnn/multi_rnn_cell/cell_0/basic_lstm_cell"


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def packed_by_hand(module):
    """cuDNN's order, written without `tw.RNN`: every matrix, then every bias."""
    values = [parameter.detach().numpy() for parameter in module.parameters()]
    return np.concatenate([v.ravel() for v in values if v.ndim == 2] + [v for v in values if v.ndim == 1])


def assert_same_function(ported, module):
    import torch

    steps = torch.randn(4, 3, module.input_size)
    torch.testing.assert_close(ported.eval()(steps), module.eval()(steps), rtol=0, atol=0)


def test_a_torch7_blstm_at_its_real_size(tmp_path):
    import torch

    lstm = torch.nn.LSTM(1280, 256, 5, dropout=0.5, bidirectional=True)
    fields = {"inputSize": 1280, "hiddenSize": 256, "numLayers": 5, "numDirections": 2, "dropout": 0.5}
    fields |= {"mode": "CUDNN_LSTM", "bidirectional": "CUDNN_BIDIRECTIONAL", "inputMode": "CUDNN_LINEAR_INPUT"}
    module = t7.Object("cudnn.BLSTM", weight=packed_by_hand(lstm), batchFirst=False, **fields)
    port = tw.port(t7.save(tmp_path / "blstm.t7", module), tmp_path / "blstm.pt")
    assert (len(port.tensors), port.parameters) == (40, 9_457_664)
    assert port.layers[0].constructor == "nn.LSTM(1280, 256, num_layers=5, dropout=0.5, bidirectional=True)"
    assert_same_function(printed.run(port)["model"], lstm)


@pytest.mark.parametrize(
    ("cell", "options", "suffix"),
    [
        ("lstm", {"bidirectional": True}, ".pt"),
        ("lstm", {"proj_size": 3}, ".pt"),
        ("gru", {}, ".safetensors"),
        ("relu", {"nonlinearity": "relu"}, ".npz"),
    ],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_to_cudnn_and_back(tmp_path, cell, options, suffix):
    import torch

    module = getattr(torch.nn, cell.upper(), torch.nn.RNN)(5, 7, 2, **options)
    torch.save(module.state_dict(), tmp_path / "in.pt")
    packed = tw.port(tmp_path / "in.pt", tmp_path / "buffer.npy", to="cudnn")
    np.testing.assert_array_equal(np.load(packed.output), packed_by_hand(module), strict=True)
    sizes = SIZES | {"cell": cell, "projection": options.get("proj_size")}
    assert_same_function(printed.run(tw.port(packed.output, tmp_path / f"it's{suffix}", **sizes))["model"], module)


def test_to_cudnn_accounts_for_other_layers_and_missing_biases(tmp_path):
    import torch
    from torch import nn

    model = nn.ModuleDict({"encoder": nn.GRU(2, 3, bias=False), "decoder": nn.RNN(3, 2), "head": nn.Linear(2, 2)})
    torch.save(model.state_dict(), source := tmp_path / "in.pt")
    port = tw.port(source, tmp_path / "out.npz", to="cudnn")
    assert [layer.description for layer in port.layers][1].startswith("1-layer tanh or relu RNN")
    with np.load(port.output) as saved:
        assert list(saved) == ["encoder", "decoder", "head.weight", "head.bias"]
        assert np.array_equal(saved["encoder"], np.concatenate([packed_by_hand(model.encoder), np.zeros(18)]))
    with pytest.raises(tw.RequestError, match="--only"):
        tw.port(source, tmp_path / "out.npy", to="cudnn")
    port = tw.port(source, tmp_path / "out.npy", to="cudnn", only=["decoder", "head"], cell="relu")
    assert port.layers[0].rnn == tw.RNN("relu", 3, 2) and port.left_out["not recurrent"] == ["head.weight", "head.bias"]


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({}, "--hidden-size.* The length fits a .*rnn --length 1152"),
        ({"cell": "lstm", "input_size": 8, "hidden_size": 8}, "1-layer bidirectional LSTM.*; a 2-layer LSTM"),
        ({"cell": "lstm", "input_size": 9, "hidden_size": 8}, "no stack with --cell lstm --input-size 9"),
    ],
)
def test_a_bare_buffer_is_never_guessed_at(tmp_path, sizes, message):
    np.save(tmp_path / "buffer.npy", np.zeros(1152, "float32"))
    with pytest.raises(tw.RequestError, match=message):
        tw.port(tmp_path / "buffer.npy", tmp_path / "out.pt", **sizes)


@pytest.mark.parametrize("options", [{"raw": True}, {"copy": "*"}])
def test_a_vector_that_is_no_buffer_has_a_way_through(tmp_path, options):
    np.save(tmp_path / "vector.npy", np.zeros(1152, "float32"))
    assert [t.shape for t in tw.port(tmp_path / "vector.npy", tmp_path / "out.pt", **options).tensors] == [(1152,)]


def variables(tmp_path, arrays):
    np.savez(tmp_path / "variables.npz", **{name: np.asarray(array, "float32") for name, array in arrays.items()})
    return tmp_path / "variables.npz"


def test_buffers_are_told_from_the_ordinary_vectors_beside_them(tmp_path):
    ordinary = {"Variable_2": np.ones((3, 840)), "Variable_3": np.ones(840), "norm/gamma": np.ones(512)}
    port = tw.port(variables(tmp_path, ordinary), tmp_path / "plain.pt", from_="tensorflow")
    assert port.copied == list(ordinary)

    encoder, decoder = tw.RNN("gru", 5, 16), tw.RNN("gru", 9, 16)
    source = variables(tmp_path, {"Variable": np.ones(encoder.size), "Variable_1": np.ones(decoder.size)} | ordinary)
    with pytest.raises(tw.RequestError, match="'Variable' may be a packed"):
        tw.port(source, tmp_path / "out.pt", from_="tensorflow")
    port = tw.port(
        source, tmp_path / "out.pt", from_="tensorflow", cell="gru", hidden_size=16, layers=1, bidirectional=False
    )
    assert [layer.rnn for layer in port.layers] == [encoder, decoder] and port.copied == list(ordinary)


def test_full_sizes_find_a_buffer_under_any_name(tmp_path):
    source = variables(tmp_path, {"w": np.ones(840), "b": np.ones(841)})
    port = tw.port(source, tmp_path / "out.pt", **SIZES)
    assert ([layer.name for layer in port.layers], port.copied) == (["w"], ["b"])


def test_a_tensorflow_cell_needs_its_forget_bias(tmp_path):
    import torch

    rng = np.random.default_rng(0)
    kernel, bias, steps = rng.normal(size=(5, 12)), rng.normal(size=12), rng.normal(size=(4, 2))
    source = variables(tmp_path, {f"{TF_CELL}/kernel": kernel, f"{TF_CELL}/bias": bias})
    with pytest.raises(tw.RequestError, match="--forget-bias"):
        tw.port(source, tmp_path / "out.pt", from_="tensorflow")
    with pytest.raises(tw.RequestError, match=r"nothing with --hidden-size 4: it holds a 1-layer LSTM"):
        tw.port(source, tmp_path / "out.pt", from_="tensorflow", forget_bias=0.5, hidden_size=4)
    port = tw.port(source, tmp_path / "out.pt", from_="tensorflow", forget_bias=0.5)

    h = c = np.zeros(3)
    for x in steps:
        i, g, f, o = np.split(np.concatenate([x, h]) @ kernel + bias, 4)
        c = sigmoid(f + 0.5) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
    outputs, _ = printed.run(port)["model"]["rnn"](torch.tensor(steps, dtype=torch.float32))
    np.testing.assert_allclose(outputs[-1].detach(), h, atol=1e-5)


def test_a_forget_bias_that_contradicts_the_file_is_refused(tmp_path):
    cell = "rnn/cudnn_compatible_lstm_cell"
    source = variables(tmp_path, {f"{cell}/kernel": np.ones((5, 12)), f"{cell}/bias": np.ones(12)})
    with pytest.raises(tw.RequestError, match="adds 0 at run time"):
        tw.port(source, tmp_path / "out.pt", from_="tensorflow", forget_bias=1)


@pytest.mark.parametrize("target", ["pytorch", "cudnn"])
@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (
            {"gates/kernel": (5, 6), "gates/bias": (6,), "candidate/kernel": (5, 3), "candidate/bias": (3,)},
            "reset gate",
        ),
        ({"kernel": (5, 12), "bias": (12,), "w_f_diag": (3,), "w_i_diag": (3,), "w_o_diag": (3,)}, "peepholes"),
    ],
)
def test_a_cell_that_no_stock_layer_computes_is_refused_by_name(tmp_path, target, shapes, message):
    cell = "odd/lstm_cell" if "kernel" in shapes else "odd/gru_cell"
    arrays = {f"{cell}/{part}": np.ones(shape) for part, shape in shapes.items()}
    source = variables(tmp_path, arrays | {"good/opaque_kernel": np.ones(840)})
    with pytest.raises(tw.RequestError, match=f"layer '{cell}' .*{message}.*--copy"):
        tw.port(source, tmp_path / "out.npz", from_="tensorflow", to=target)
    assert tw.port(source, tmp_path / "out.pt", from_="tensorflow", copy=cell, **SIZES).copied == list(arrays)
