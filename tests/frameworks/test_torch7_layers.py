from pathlib import Path

import numpy as np
import pytest
import t7
from t7 import Object

import tensorwright as tw
from tensorwright import RNN, frameworks

DATA = Path(__file__).parents[1] / "data/torch7"


@pytest.fixture
def layers(tmp_path):
    def of(root):
        models.append(tw.open(t7.save(tmp_path / f"m{len(models)}", root)))
        return models[-1].layers

    models = []
    yield of
    for model in models:
        model.close()


def arrays(layer):
    return {name: np.asarray(tensor) for name, tensor in layer.weights.items()}


def tables(rnn, before=0):
    """A buffer, and the views of it that weights() and biases() return."""
    buffer = np.arange(before + rnn.size, dtype="f4")[before:]
    gates = [np.split(buffer[b.offset : b.offset + b.size], len(b.gates)) for b in rnn.blocks]
    rows = [gates[k] + gates[k + 1] for k in range(0, len(gates), 2)]
    return buffer, rows[: len(rows) // 2], rows[len(rows) // 2 :]


def cloned(table):
    return [[entry.copy() for entry in row] for row in table]


@pytest.mark.parametrize("case", ["cudnn_bgru", "cudnn_rnn_fields", "cudnn_weights_biases", "cudnn_deepspeech"])
def test_cudnn_rnns_have_pytorchs_weights(case):
    with tw.open(DATA / case / "model.t7") as model, np.load(DATA / case / "expected_pytorch.npz") as expected:
        (layer,) = (layer for layer in model.layers if layer.kind == "recurrent")
        np.testing.assert_equal(arrays(layer), dict(expected))


def test_fields_that_do_not_fit_the_buffer_are_an_obstacle(layers):
    fields = {"mode": "CUDNN_GRU", "inputSize": 3, "hiddenSize": 2, "numLayers": 1, "numDirections": 2}
    (layer,) = layers(Object("cudnn.RNN", weight=np.ones(RNN("gru", 3, 2).size), **fields))
    assert "reset()" in layer.obstacle and not layer.weights


@pytest.mark.parametrize("rnn", [RNN("lstm", 5, 4, 2, True), RNN("gru", 4, 4, 3), RNN("lstm", 16, 16, 2, True)])
@pytest.mark.parametrize("form", ["alone", "at an offset", "pair", "cloned"])
def test_a_weights_table_gives_the_whole_buffer(layers, rnn, form):
    buffer, weights, biases = tables(rnn, before=7 * (form == "at an offset"))
    others = {"pair": [biases, weights], "cloned": {"b": cloned(biases), "w": cloned(weights)}}
    (layer,) = layers(others.get(form, weights))
    assert (layer.name, layer.rnn, layer.obstacle) == ("", rnn, None)
    np.testing.assert_equal(arrays(layer), rnn.unpack(buffer))


def test_two_rnns_keep_their_own_biases(layers):
    rnn, saved = RNN("gru", 3, 2), {}
    for name, before in (("decoder", 100), ("encoder", 0)):
        _, weights, biases = tables(rnn, before)
        saved[name] = {"weights": cloned(weights), "biases": cloned(biases)}
    assert {layer.name: arrays(layer)["bias_ih_l0"][0] for layer in layers(saved)} == {"decoder": 130, "encoder": 30}


def test_biases_that_are_not_in_the_file_are_never_made_up(layers):
    buffer, weights, _ = tables(RNN("lstm", 5, 4))
    swapped = [[weights[0][1], weights[0][0], *weights[0][2:]]]
    short = [np.split(buffer[:144].copy(), [20, 40, 60, 80, 96, 112, 128])]
    for table in (cloned(weights), swapped, short):
        (layer,) = layers(table)
        assert "rnn:biases()" in layer.obstacle and not layer.weights


def test_the_matrices_of_another_rnn_are_not_taken_for_biases(layers):
    flat, cuts = np.ones(288, "f4"), [20, 40, 60, 80, 96, 112, 128]
    found = layers({"first": [np.split(flat[:144], cuts)], "second": [np.split(flat[144:], cuts)]})
    assert ["rnn:biases()" in layer.obstacle for layer in found] == [True, True]


def test_biases_in_a_longer_storage_are_not_taken_for_small_matrices(layers):
    rnn = RNN("lstm", 8, 16)
    biases = np.zeros(2 * rnn.size, "f4")[rnn.size - 128 : rnn.size]
    assert layers([np.split(biases, 8)]) == []


@pytest.mark.parametrize(("rnn", "option"), [(RNN("relu", 5, 4), "--cell"), (RNN("gru", 4, 4, 2), "--bidirectional")])
def test_sizes_that_fit_two_stacks_name_the_option(layers, rnn, option):
    buffer, weights, _ = tables(rnn)
    (layer,) = layers(weights)
    assert option in layer.obstacle and rnn in layer.settings["candidates"]
    assert np.array_equal(layer.weights["buffer"], buffer)


def test_other_tables_of_vectors_are_not_rnns(layers):
    assert layers([[np.ones(64), np.ones(64)], [np.ones(64), np.ones(64)]]) == []
    assert layers({"biases": tables(RNN("lstm", 5, 4))[2]}) == []


def test_every_weight_of_an_old_convnet_is_in_the_neutral_layout():
    with tw.open(DATA / "convnet_old/model.net") as model:
        assert all(layer.weights["weight"].ndim == 4 for layer in model.layers if layer.kind == "conv")
        norm = next(layer for layer in model.layers if layer.kind == "batch_norm")
        inverse = 1 / np.sqrt(np.asarray(norm.weights["running_var"]) + norm.settings["epsilon"])
        np.testing.assert_allclose(inverse, model[f"{norm.name}.running_std"], 1e-6)
        claimed = {name for layer in model.layers for name in layer.sources}
        assert claimed == {name for name in model if model[name].role in ("weight", "buffer")}


def test_flat_filters_get_their_axes_back(layers):
    weight = np.arange(60.0).reshape(2, 30)
    spatial = Object("nn.SpatialConvolutionMM", weight=weight, kW=3, kH=5)
    temporal = Object("nn.TemporalConvolution", weight=weight, inputFrameSize=10)
    full = Object("nn.SpatialFullConvolution", weight=weight.reshape(2, 5, 2, 3), nInputPlane=2)
    spatial, temporal, full = layers([spatial, temporal, full])
    assert (spatial.weights["weight"].shape, full.kind) == ((2, 2, 5, 3), "conv_transpose")
    assert arrays(temporal)["weight"][0, 4].tolist() == [4, 14, 24]  # one feature at three steps


def test_the_gates_of_torch_rnns_lstm_are_reordered(layers):
    weight = np.arange(12.0).reshape(3, 4)
    (layer,) = layers(Object("nn.LSTM", weight=weight, bias=np.arange(4.0), input_dim=2, hidden_dim=1))
    assert arrays(layer)["weight_hh_l0"].ravel().tolist() == [8, 9, 11, 10]
    assert arrays(layer)["bias_ih_l0"].tolist() == [0, 1, 3, 2]
    assert layers(Object("nn.LSTM", weight=weight, inputSize=2)) == []  # another package's class of that name


def test_names_alone(tmp_path):
    flat = {"modules.1.weight": np.ones((2, 3, 1, 1)), "modules.1.bias": np.ones(3)}
    flat |= {"modules.2.running_mean": np.ones(3), "modules.2.running_std": np.ones(3)}
    np.savez(tmp_path / "flat.npz", **flat)
    with tw.open(tmp_path / "flat.npz") as model:
        full, norm = frameworks.recognise(model, "torch7")
    assert full.kind == "conv_transpose" and "eps is missing" in norm.obstacle
