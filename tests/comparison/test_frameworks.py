"""A model against its port. Each twin is first shown, by the real frameworks, to compute the same."""

import json
from pathlib import Path

import numpy as np
import pytest

import tensorwright as tw


def differing(result):
    return {row.name: row.relation or row.verdict for row in result.tensors if row.verdict != "unchanged"}


def randomised(model):
    rng = np.random.default_rng(0)
    model.set_weights([rng.uniform(0.1, 0.5, w.shape) * rng.choice([-1, 1], w.shape) ** ("variance" not in w.name)
                       for w in model.weights])  # fmt: skip
    return model


def as_tensors(state):
    import torch

    return {name: torch.tensor(np.ascontiguousarray(w)) for name, w in state.items()}


@pytest.fixture
def convnet(tmp_path):
    """A Keras file, and the state dict of its PyTorch twin."""
    import keras
    import torch
    from keras import layers
    from torch import nn

    stack = [layers.Conv2D(4, 3), layers.BatchNormalization(epsilon=1e-5), layers.Flatten()]
    stack += [layers.Dense(8, name="first"), layers.Dense(8, name="second"), layers.Dense(8, name="third")]
    model = randomised(keras.Sequential([keras.Input((6, 5, 3)), *stack]))
    model.save(tmp_path / "model.keras")
    conv, conv_bias, gamma, beta, mean, variance, *dense = model.get_weights()
    state = {"0.weight": conv.transpose(3, 2, 0, 1), "0.bias": conv_bias, "1.weight": gamma, "1.bias": beta}
    state |= {"1.running_mean": mean, "1.running_var": variance}
    dense[0] = dense[0].reshape(4, 3, 4, 8).transpose(2, 0, 1, 3).reshape(48, 8)
    for k in range(3):
        state |= {f"{3 + k}.weight": dense[2 * k].T, f"{3 + k}.bias": dense[2 * k + 1]}
    linear = [nn.Linear(48, 8), nn.Linear(8, 8), nn.Linear(8, 8)]
    twin = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), *linear).eval()
    twin.load_state_dict(as_tensors(state))
    x = torch.randn(2, 6, 5, 3)
    assert torch.allclose(model(x), twin(x.permute(0, 3, 1, 2)), atol=1e-4)
    return model, twin


def test_keras_against_its_pytorch_twin(convnet, tmp_path):
    import torch
    from safetensors.torch import save_file

    model, twin = convnet
    model.save_weights(tmp_path / "model.weights.h5")
    torch.save(twin.state_dict(), tmp_path / "twin.pt")
    save_file(twin.state_dict(), tmp_path / "twin.safetensors")
    for ours in ("model.keras", "model.weights.h5"):
        for theirs in ("twin.pt", "twin.safetensors"):
            for files in ((ours, theirs), (theirs, ours)):
                result = tw.diff([tmp_path / name for name in files])
                assert (differing(result), len(result.tensors), result.finding) == ({}, 12, False)
                assert str(result).startswith("The models are equivalent")


def test_the_usual_mistakes_of_a_port_are_named(convnet, tmp_path):
    import torch

    model, twin = convnet
    state = twin.state_dict()
    state["3.weight"] = torch.tensor(model.get_layer("first").get_weights()[0].T)  # the flatten was forgotten
    state["4.weight"] = state["4.weight"].T
    del state["5.bias"]
    torch.save(state, tmp_path / "twin.pt")
    assert differing(tw.diff(tmp_path / "model.keras", tmp_path / "twin.pt")) == {
        "first/kernel": "reordered",
        "second/kernel": "transposed",
        "third/bias": "removed",
    }


@pytest.mark.filterwarnings("ignore")
def test_an_onnx_export_with_its_batch_norm_folded(convnet, tmp_path):
    import torch

    _, twin = convnet
    torch.onnx.export(twin, (torch.zeros(1, 3, 6, 5),), tmp_path / "twin.onnx", dynamo=False)
    torch.save(twin.state_dict(), tmp_path / "twin.pt")
    for source in ("twin.pt", "model.keras"):
        result = tw.diff(tmp_path / source, tmp_path / "twin.onnx")
        assert (differing(result), "folded" in str(result)) == ({}, True)
    twin[1].running_mean[0] += 0.01
    torch.save(twin.state_dict(), tmp_path / "twin.pt")
    assert differing(tw.diff(tmp_path / "twin.pt", tmp_path / "twin.onnx")) == {"0.bias": "changed"}


def test_a_gru_whose_gates_were_not_reordered(tmp_path):
    import keras
    import torch

    model = randomised(keras.Sequential([keras.Input((5, 3)), keras.layers.GRU(4, return_sequences=True)]))
    model.save(tmp_path / "model.keras")
    kernel, recurrent, (bias, recurrent_bias) = model.get_weights()
    careless = {"weight_ih_l0": kernel.T, "weight_hh_l0": recurrent.T, "bias_ih_l0": bias, "bias_hh_l0": recurrent_bias}
    right = {name: np.concatenate([w[4:8], w[:4], w[8:]]) for name, w in careless.items()}
    twin, x = torch.nn.GRU(3, 4, batch_first=True), torch.randn(2, 5, 3)
    twin.load_state_dict(as_tensors(right))
    assert torch.allclose(model(x), twin(x)[0], atol=1e-5)

    def against(state):
        torch.save(as_tensors(state), tmp_path / "twin.pt")
        return tw.diff(tmp_path / "model.keras", tmp_path / "twin.pt")

    assert against(right).same
    assert "gates in the order z, r, n" in against(careless).tensors[0].detail
    # Adding the two biases is right for r and z, and wrong for n.
    assert not against(right | {"bias_ih_l0": right["bias_ih_l0"] + right["bias_hh_l0"], "bias_hh_l0": 0 * bias}).same


def test_equal_weights_in_a_layer_that_computes_otherwise(tmp_path):
    import keras
    import torch

    model = keras.Sequential([keras.Input((5, 3)), keras.layers.LSTM(4, recurrent_activation="hard_sigmoid")])
    model.save(tmp_path / "model.keras")
    kernel, recurrent, bias = model.get_weights()
    state = {"weight_ih_l0": kernel.T, "weight_hh_l0": recurrent.T, "bias_ih_l0": bias / 2, "bias_hh_l0": bias / 2}
    torch.save(as_tensors(state), tmp_path / "twin.pt")
    result = tw.diff(tmp_path / "model.keras", tmp_path / "twin.pt")
    assert (differing(result), result.finding) == ({}, True)
    assert "hard_sigmoid" in result.conflicts[0]


@pytest.mark.filterwarnings("ignore")
def test_torch7_against_an_onnx_export(tmp_path):
    import torch

    example = Path(__file__).parents[1] / "data/torch7/cudnn_bgru"
    layer = torch.nn.GRU(**json.loads((example / "case.json").read_text())["rnn"][0]["kwargs"]).eval()
    layer.load_state_dict(as_tensors(np.load(example / "expected_pytorch.npz")))

    def against_export():
        torch.onnx.export(layer, (torch.zeros(3, 1, layer.input_size),), tmp_path / "gru.onnx", dynamo=False)
        return tw.diff(example / "model.t7", tmp_path / "gru.onnx")

    assert str(against_export()).startswith("The models are equivalent")
    with torch.no_grad():
        layer.weight_hh_l1_reverse[0, 0] += 1
    assert differing(against_export()) == {"weight_hh_l1_reverse": "changed"}


def saved(path, state):
    import torch

    torch.save(as_tensors(state), path)
    return path


@pytest.mark.parametrize(
    ("places", "words"),
    [
        ("l0 l0_reverse l1 l1_reverse", "The models are equivalent"),
        ("l0_reverse l0 l1 l1_reverse", "are the backward weights"),
        ("l1 l1_reverse l0 l0_reverse", "opposite order"),
    ],
)
def test_the_right_values_in_the_wrong_direction_or_depth(tmp_path, places, words):
    import keras

    stack = [keras.layers.Bidirectional(keras.layers.LSTM(4, return_sequences=True)) for _ in range(2)]
    model = randomised(keras.Sequential([keras.Input((5, 8)), *stack]))
    model.save(tmp_path / "model.keras")
    weights, state = iter(model.get_weights()), {}
    for place in places.split():
        state |= {f"rnn.{slot}_{place}": next(weights).T for slot in ("weight_ih", "weight_hh", "bias_ih")}
        state[f"rnn.bias_hh_{place}"] = np.zeros(16, np.float32)
    result = tw.diff(tmp_path / "model.keras", saved(tmp_path / "twin.pt", state))
    assert words in " ".join(str(result).split())
    assert result.same == ("equivalent" in words)


@pytest.mark.parametrize("fused", ["attn.in_proj_weight", "attn.qkv.weight"])
@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_query_key_and_value_must_keep_their_places(tmp_path, fused, order):
    import keras

    x = keras.Input((5, 8))
    model = randomised(keras.Model(x, keras.layers.MultiHeadAttention(2, 4, use_bias=False)(x, x)))
    model.save(tmp_path / "model.keras")
    weights = [w.reshape(8, 8).T for w in model.get_weights()]
    state = {fused: np.vstack([weights[k] for k in order]), "attn.out_proj.weight": weights[3]}
    result = tw.diff(tmp_path / "model.keras", saved(tmp_path / "twin.pt", state))
    assert (differing(result), len(result.conflicts)) == ({}, 0 if order == (0, 1, 2) else 2)


@pytest.mark.parametrize(("order", "same"), [(range(1, 12), True), (sorted(range(1, 12), key=str), False)])
def test_numbered_layers_that_start_elsewhere_or_were_sorted_as_text(tmp_path, order, same):
    import keras

    dense = [keras.layers.Dense(8, use_bias=False, name=f"dense_{k}") for k in range(1, 12)]
    model = randomised(keras.Sequential([keras.Input((8,)), *dense]))
    model.save(tmp_path / "model.keras")
    state = {f"dense.{k}.weight": dense[n - 1].get_weights()[0].T for k, n in enumerate(order)}
    assert tw.diff(tmp_path / "model.keras", saved(tmp_path / "twin.pt", state)).same == same


@pytest.mark.filterwarnings("ignore")
def test_an_untrained_export_whose_equal_tensors_were_merged(tmp_path):
    import torch
    from torch import nn

    convs = [layer for _ in range(2) for layer in (nn.Conv1d(6, 6, 1), nn.BatchNorm1d(6))]
    model = nn.Sequential(*convs, *(nn.TransformerEncoderLayer(8, 2, 24) for _ in range(2))).eval()
    nn.init.zeros_(model[3].weight)  # as residual networks start
    torch.save(model.state_dict(), tmp_path / "model.pt")
    torch.onnx.export(model, (torch.zeros(1, 6, 8),), tmp_path / "model.onnx", dynamo=False)
    result = tw.diff(tmp_path / "model.pt", tmp_path / "model.onnx")
    assert (differing(result), result.conflicts) == ({}, [])
