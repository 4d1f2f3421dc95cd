"""State dicts to neutral layers and back, with torch as the judge."""

from dataclasses import replace

import numpy as np
import pytest

import tensorwright as tw
from tensorwright.core.tensor import from_array
from tensorwright.core.views import reshape
from tensorwright.frameworks import pytorch


def build(call):
    from torch import nn

    return eval(call, {"nn": nn})


def recognise(arrays):
    return pytorch.layers(tw.Model("test", [from_array(name, np.asarray(array)) for name, array in arrays.items()]))


def layer_of(module, name="m"):
    (layer,) = recognise({f"{name}.{key}": value for key, value in module.state_dict().items()})
    return layer


def rebuilt(layer):
    import torch

    module = build(pytorch.constructor(layer).call)
    module.load_state_dict({key: torch.from_numpy(np.asarray(t)) for key, t in pytorch.state_dict(layer).items()})
    return module


@pytest.mark.parametrize(
    ("name", "call", "kind", "origin"),
    [
        ("m", "nn.Linear(3, 5)", "dense", "nn.Linear"),
        ("m", "nn.Linear(3, 5, bias=False)", "dense", "nn.Linear or nn.Embedding"),
        ("word_embeddings", "nn.Embedding(5, 3)", "embedding", "nn.Embedding or nn.Linear"),
        ("m", "nn.Conv1d(3, 5, 2)", "conv", "nn.Conv1d"),
        ("m", "nn.Conv2d(4, 4, (2, 3))", "conv", "nn.Conv2d or nn.ConvTranspose2d"),
        ("deconv1", "nn.ConvTranspose2d(4, 4, 2)", "conv_transpose", "nn.ConvTranspose2d or nn.Conv2d"),
        ("m", "nn.ConvTranspose3d(4, 6, 2, groups=2)", "conv_transpose", "nn.ConvTranspose3d"),
        ("m", "nn.BatchNorm1d(3)", "batch_norm", "nn.BatchNorm"),
        ("m", "nn.BatchNorm1d(3, affine=False)", "batch_norm", "nn.BatchNorm"),
        ("m", "nn.LayerNorm((3, 4))", "layer_norm", "a norm"),
        ("m", "nn.LayerNorm(3, bias=False)", "layer_norm", "a norm or nn.PReLU"),
        ("m", "nn.PReLU(1)", "prelu", "nn.PReLU"),
        ("act1", "nn.PReLU(3)", "prelu", "nn.PReLU or a norm"),
        ("m", "nn.MultiheadAttention(4, 1)", "attention", "nn.MultiheadAttention"),
        ("m", "nn.MultiheadAttention(4, 1, bias=False, kdim=3, vdim=5)", "attention", "nn.MultiheadAttention"),
        ("m", "nn.LSTM(3, 4, num_layers=2, bidirectional=True, proj_size=2)", "recurrent", "nn.LSTM"),
        ("m", "nn.GRU(3, 4, num_layers=11, bias=False)", "recurrent", "nn.GRU"),
        ("m", "nn.RNN(3, 4)", "recurrent", "nn.RNN"),
    ],
)
def test_each_kind_is_recognised_and_rebuilt(name, call, kind, origin):
    import torch

    module = build(call)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    layer = layer_of(module, name)
    assert (layer.name, layer.kind, layer.origin) == (name, kind, origin)
    assert set(layer.sources) == {f"{name}.{key}" for key in module.state_dict()}
    assert pytorch.constructor(layer).call == call
    torch.testing.assert_close(rebuilt(layer).state_dict(), module.state_dict(), rtol=0, atol=0)


def test_a_pickled_module_settles_what_its_state_dict_cannot(tmp_path):
    import torch

    calls = "nn.Embedding(3, 3), nn.ConvTranspose1d(2, 2, 2), nn.PReLU(3), nn.Bilinear(2, 2, 2), nn.LayerNorm(3, 0.5)"
    torch.save(build(f"nn.Sequential({calls}, nn.RNN(2, 3, nonlinearity='relu'))"), tmp_path / "whole.pt")
    with tw.open(tmp_path / "whole.pt") as model:
        *plain, norm, recurrent = model.layers
    assert [(layer.kind, layer.origin) for layer in plain] == [
        ("embedding", "nn.Embedding"),
        ("conv_transpose", "nn.ConvTranspose1d"),
        ("prelu", "nn.PReLU"),
    ]
    assert (norm.settings, recurrent.rnn.cell, recurrent.notes) == ({"epsilon": 0.5}, "relu", [])


def test_attention_is_split_into_query_key_and_value():
    module = build("nn.MultiheadAttention(4, 2)")
    state = dict(reversed(module.state_dict().items()))  # the output first, as a file of another order may have it
    (layer,) = recognise(state)
    assert np.array_equal(layer.weights["k_weight"], state["in_proj_weight"][4:8])
    assert "num_heads" in pytorch.constructor(layer).unknown


def test_a_cell_is_a_stack_of_one_layer():
    import torch

    cell, step = build("nn.GRUCell(3, 4)"), torch.randn(1, 3)
    layer = layer_of(cell)
    assert (layer.origin, layer.rnn) == ("nn.GRUCell", tw.RNN("gru", 3, 4))
    torch.testing.assert_close(rebuilt(layer)(step)[0], cell(step))


def test_tanh_is_not_stated_as_a_fact():
    layer = layer_of(build("nn.RNN(3, 4, nonlinearity='relu')"))
    assert "nonlinearity" in pytorch.constructor(layer).unknown and "tanh or ReLU" in layer.notes[0]


def test_the_square_projections_of_gpt2_lie_as_their_neighbours_do():
    square = np.arange(16.0).reshape(4, 4)
    for fused, expected in ((np.zeros((4, 12)), square.T), (np.zeros((12, 4)), square)):
        arrays = {
            "c_attn.weight": fused,
            "c_attn.bias": np.zeros(12),
            "c_proj.weight": square,
            "c_proj.bias": square[0],
        }
        first, second = recognise(arrays)
        assert first.weights["weight"].shape == (12, 4) and np.array_equal(second.weights["weight"], expected)


@pytest.mark.parametrize(
    "shapes",
    [
        {"weight": (3, 4), "bias": (5,)},
        {"weight": (), "bias": ()},
        {"weight": (0, 0, 3), "bias": (0,)},
        {"weight_ih_l0": (8, 3), "weight_hh_l0": (8, 4)},
        {"weight_ih_l0": (12, 3), "weight_hh_l0": (12, 4), "bias_ih_l0": (12,)},
        {"weight_ih_l0": (12, 3), "weight_hh_l0": (12, 4), "weight_ih_l999999999": (12, 4)},
        {"weight_ih_l0": (12,), "weight_hh_l0": (0, 0)},
        {"in_proj_weight": (4, 4)},
    ],
)
def test_shapes_that_fit_no_class_are_no_layer(shapes):
    assert recognise({name: np.zeros(shape) for name, shape in shapes.items()}) == []


@pytest.mark.parametrize("bias", [True, False])
def test_the_forget_bias_is_folded_into_one_bias_of_the_forget_gate(bias):
    layer = layer_of(build(f"nn.LSTM(2, 3, num_layers=2, bidirectional=True, bias={bias})"))
    folded = pytorch.fold_forget_bias(replace(layer, settings={"forget_bias": 0.5}))
    before, after = pytorch.recurrent_weights(layer), pytorch.recurrent_weights(pytorch.fold_forget_bias(folded))
    for name in before:
        added = np.repeat([0, 0.5, 0, 0], 3) if name.startswith("bias_ih") else 0
        np.testing.assert_allclose(np.asarray(after[name]) - np.asarray(before[name]), added, atol=1e-6)


def test_an_unknown_forget_bias_stays_unknown():
    layer = replace(layer_of(build("nn.LSTM(2, 3)")), settings={"forget_bias": None})
    assert pytorch.fold_forget_bias(layer) is layer


def test_a_norm_with_a_shift_and_no_scale_gets_a_scale_of_one():
    layer = layer_of(build("nn.BatchNorm1d(3)"))
    del layer.weights["weight"]
    assert rebuilt(layer).weight.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("origin", "settings", "call", "unknown"),
    [
        ("LayerNormalization", {"epsilon": float(np.float32(1e-3))}, "nn.LayerNorm(4, eps=0.001)", ()),
        ("GroupNormalization", {"groups": 2}, "nn.GroupNorm(2, 4)", ("eps",)),
        ("onnx.InstanceNormalization", {"epsilon": 0.5}, "nn.GroupNorm(4, 4, eps=0.5)", ()),
        ("", {}, "nn.LayerNorm(4)", ("which norm", "eps")),
    ],
)
def test_a_norm_is_built_as_its_class_says(origin, settings, call, unknown):
    layer = replace(layer_of(build("nn.LayerNorm(4)")), origin=origin, settings=settings)
    assert pytorch.constructor(layer) == (call, unknown)
    assert rebuilt(layer).weight.shape == (4,)


@pytest.mark.parametrize(
    ("origin", "settings", "call", "unknown"),
    [
        ("onnx.SimplifiedLayerNormalization", {"epsilon": 0.5}, "nn.RMSNorm(4, eps=0.5)", ()),
        ("onnx.LayerNormalization", {}, "nn.LayerNorm(4, bias=False)", ("which norm", "eps")),
    ],
)
def test_an_rms_norm_is_not_stated_to_be_a_layer_norm(origin, settings, call, unknown):
    layer = replace(layer_of(build("nn.RMSNorm(4)")), origin=origin, settings=settings)
    assert pytorch.constructor(layer) == (call, unknown)


def test_a_batch_norm_over_several_axes_has_no_stock_module():
    layer = layer_of(build("nn.BatchNorm1d(4)"))
    layer.weights = {name: reshape(weight, (2, 2)) for name, weight in layer.weights.items()}
    assert "several axes" in pytorch.inexact(layer)


@pytest.mark.parametrize(
    ("name", "framework", "expected"),
    [
        ("modules.1.modules.12", "torch7", "0.11"),
        ("model.modules.2", "torch7", "model.1"),
        ("rnn/multi_rnn_cell", "tensorflow", "rnn.multi_rnn_cell"),
        ("/forward/conv-1#2", "onnx", "forward_.conv_1_2"),
    ],
)
def test_module_names(name, framework, expected):
    assert pytorch.module_name(name, framework) == expected
