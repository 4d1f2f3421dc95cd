"""PyTorch's layout is the neutral one, so its own export must give back its state dict."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import tensorwright as tw


def exported(path, module, example, **options):
    import torch

    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    torch.onnx.export(module.eval(), (example,), path, dynamo=False, **options)
    with tw.open(path) as model:
        values = {f"{layer.name}.{key}": np.asarray(w) for layer in model.layers for key, w in layer.weights.items()}
        return model.layers, values


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{"opset_version": 11}, {"opset_version": 17, "do_constant_folding": False}])
def test_feed_forward_layers(tmp_path, options):
    import torch
    from torch import nn

    module = nn.Sequential(
        *(nn.Embedding(9, 4), nn.Linear(4, 4), nn.LayerNorm(4), nn.BatchNorm1d(6, eps=1e-3), nn.PReLU(6)),
        *(nn.Conv1d(6, 4, 3, groups=2), nn.ConvTranspose1d(4, 5, 2), nn.Linear(3, 3, bias=False)),
        *(nn.Flatten(), nn.Linear(15, 1)),
    )
    layers, values = exported(tmp_path / "model.onnx", module, torch.zeros(2, 6, dtype=torch.long), **options)
    expected = {name: t.numpy() for name, t in module.state_dict().items() if t.is_floating_point()}
    np.testing.assert_equal(values, expected)
    kinds = "embedding dense layer_norm batch_norm prelu conv conv_transpose dense dense"
    assert [layer.kind for layer in layers] == kinds.split()
    assert layers[3].settings == {"epsilon": 1e-3}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cell", ["lstm", "gru", "tanh", "relu"])
def test_recurrent_layers(tmp_path, cell):
    import torch
    from torch import nn

    kind, options = {"lstm": (nn.LSTM, {}), "gru": (nn.GRU, {})}.get(cell, (nn.RNN, {"nonlinearity": cell}))
    module = nn.Sequential(kind(3, 4, bidirectional=True, **options))
    [layer], values = exported(tmp_path / "model.onnx", module, torch.zeros(5, 1, 3))
    np.testing.assert_equal(values, {name: tensor.numpy() for name, tensor in module.state_dict().items()})
    assert (layer.rnn, layer.obstacle) == (tw.RNN(cell, 3, 4, bidirectional=True), None)
    assert layer.settings.get("reset_after") == (cell == "gru" or None)


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "obstacle"),
    [
        ("Gemm", [(3, 2), (2,)], {"alpha": 2.0}, "alpha"),
        ("Gemm", [(3, 2), (5, 2)], {}, "not one stored number for each output"),
        ("GRU", [(1, 6, 3), (1, 6, 2)], {"direction": "reverse"}, "backwards"),
        ("LSTM", [(1, 8, 3), (1, 8, 2)], {"activations": ["HardSigmoid", "Tanh", "Tanh"]}, "hardsigmoid"),
        ("LSTM", [(1, 7, 3), (1, 8, 2)], {}, None),
        ("MatMul", [(2, 3, 4)], {}, None),
    ],
)
def test_what_does_not_fit_has_an_obstacle_or_is_left_out(tmp_path, op, shapes, attributes, obstacle):
    weights = [numpy_helper.from_array(np.ones(shape, np.float32), f"w{k}") for k, shape in enumerate(shapes)]
    node = helper.make_node(op, ["x", *(weight.name for weight in weights)], ["y"], **attributes)
    proto = helper.make_model(helper.make_graph([node], "main", [], [], weights))
    (tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    with tw.open(tmp_path / "model.onnx") as model:
        assert [obstacle in layer.obstacle for layer in model.layers] == ([True] if obstacle else [])


@pytest.mark.filterwarnings("ignore")
def test_groups_are_recorded(tmp_path):
    import torch

    layers, _ = exported(tmp_path / "model.onnx", torch.nn.Conv1d(6, 6, 2, groups=3), torch.zeros(1, 6, 4))
    assert layers[0].settings["groups"] == 3


@pytest.mark.filterwarnings("ignore")
def test_a_learned_initial_state_is_a_weight(tmp_path):
    import torch

    class Primed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gru, self.h0 = torch.nn.GRU(4, 3), torch.nn.Parameter(torch.rand(1, 2, 3))

        def forward(self, x):
            return self.gru(x, self.h0)[0]

    exported(tmp_path / "model.onnx", Primed(), torch.zeros(5, 2, 4))
    with tw.open(tmp_path / "model.onnx") as model:
        assert model["h0"].role == "weight"
