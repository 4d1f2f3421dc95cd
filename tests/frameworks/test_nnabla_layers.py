"""The neutral weights, put into PyTorch, must give the outputs that nnabla recorded."""

from pathlib import Path

import numpy as np
import pytest

import tensorwright as tw

DATA = Path(__file__).parents[1] / "data/nnabla"


def load(case):
    import torch

    with tw.open(DATA / case / "model.nnp") as model, np.load(DATA / case / "io.npz") as io:
        weights = [{key: torch.tensor(np.asarray(w)) for key, w in layer.weights.items()} for layer in model.layers]
        return model.layers, weights, {key: torch.tensor(io[key]) for key in io}


@pytest.mark.parametrize("case", ["bilstm-2layer", "bigru-2layer"])
def test_recurrent_stacks(case):
    import torch

    [layer], [weights], io = load(case)
    rnn = layer.rnn
    module = getattr(torch.nn, rnn.cell.upper())(rnn.input_size, rnn.hidden_size, rnn.layers, bidirectional=True)
    module.load_state_dict(
        {name: torch.zeros(shape) for name, shape in rnn.shapes.items() if "bias_hh" in name} | weights
    )
    states = [io[key].flatten(0, 1) for key in ("input_1", "input_2") if key in io]
    output, _ = module(io["input_0"], states if rnn.cell == "lstm" else states[0])
    torch.testing.assert_close(output, io["output_0"])


def test_convolutions_norms_and_dense():
    import torch
    from torch.nn import functional

    layers, (conv1, bn1, conv2, bn2, dense), io = load("train-valid-runtime")
    assert [layer.name for layer in layers] == ["conv1", "bn1", "res/conv", "res/bn", "fc"]
    x = functional.conv2d(io["input_0"], **conv1, stride=(1, 2), padding=(1, 0))
    x = functional.batch_norm(x, **bn1, eps=layers[1].settings["epsilon"]).relu()
    branch = functional.conv2d(x, **conv2, padding=(1, 0))
    x = (x + functional.batch_norm(branch, **bn2, eps=layers[3].settings["epsilon"])).relu()
    torch.testing.assert_close(functional.linear(functional.max_pool2d(x, 2).flatten(1), **dense), io["output_0"])


def test_names_alone_give_the_same_layers():
    def outline(path):
        with tw.open(path) as model:
            return [(x.name, x.kind, {key: w.shape for key, w in x.weights.items()}) for x in model.layers]

    assert outline(DATA / "bare-h5/params.h5") == outline(DATA / "train-valid-runtime/model.nnp")
