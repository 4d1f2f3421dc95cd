"""Real nnabla is the judge of the files that edit writes."""

import json
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tensorwright as tw
from tensorwright.editing.nnabla.functions import DEFAULTS

pytestmark = pytest.mark.external

DATA = Path(__file__).parents[1] / "data/nnabla"
SEED = DATA / "seed-add-mul/model.nnp"
CONSOLE = DATA / "train-valid-runtime/model.nnp"
X = np.array([[0.3, -0.8, 1.0], [2.5, 0.0, -1.7]])


@pytest.fixture
def nnabla(interpreter, tmp_path):
    python = interpreter("3.10", "nnabla==1.39.0", "numpy<2")

    def ask(*requests):
        text = json.dumps(requests, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
        command = [python, Path(__file__).with_name("in_nnabla.py"), tmp_path / "answers.json"]
        subprocess.run(command, input=text, text=True, check=True, cwd=tmp_path)
        return json.loads((tmp_path / "answers.json").read_text())

    return ask


@pytest.fixture
def edited(tmp_path):
    def edit(model, suffix=".nnp", **request):
        return tw.edit(model, tmp_path / f"{len(list(tmp_path.iterdir()))}{suffix}", **request).output

    return edit


def check(nnabla, x, cases):
    for (path, expected), output in zip(cases, nnabla(*[("run", path, x) for path, _ in cases]), strict=True):
        np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-6, err_msg=str(path))


def test_add_then_multiply(nnabla, edited):
    cases = [
        (SEED, (X + 0.5) * 2),
        (edited(SEED, remove="AddScalar"), X * 2),
        (edited(SEED, remove="MulScalar"), X + 0.5),
        (edited(SEED, remove="*"), X),
        (edited(SEED, insert="MulScalar val=3", after="x"), (X * 3 + 0.5) * 2),
        (edited(SEED, insert=["Tanh", "RSubScalar"], after="AddScalar"), (1 - np.tanh(X + 0.5)) * 2),
        (edited(DATA / "seed-protobuf-1.14/model.protobuf", remove="AddScalar"), X * 2),
    ]
    check(nnabla, X, cases)


@pytest.mark.parametrize("source", sorted(DATA.glob("mlp-*/model.*")), ids=lambda path: path.parent.name)
def test_nodes_further_in_and_at_the_end(nnabla, edited, source):
    with tw.open(source) as model:
        weights = {name: np.asarray(tensor) for name, tensor in model.items()}

    def affine(k, h):
        return h @ weights[f"fc{k}/affine/W"] + weights[f"fc{k}/affine/b"]

    x = np.hstack([X, -X / 2])
    hidden = affine(2, np.maximum(affine(1, x), 0))
    scores = np.exp(affine(3, hidden))
    cases = [
        (edited(source, remove="Tanh"), scores / scores.sum(1, keepdims=True)),
        (edited(source, source.suffix.replace("protobuf", "nnp"), remove="Softmax"), affine(3, np.tanh(hidden))),
        (edited(source, remove=["Affine_2", "Softmax"]), np.tanh(hidden)),
    ]
    check(nnabla, x, cases)


def test_three_networks_with_solver_state(nnabla, edited, tmp_path):
    with np.load(CONSOLE.with_name("io.npz")) as io:
        x, y = io["input_0"], io["output_0"]
    without_norm, state = nnabla(("run", CONSOLE, x, "bn1/bn"), ("solver_state_as_protobuf", CONSOLE, tmp_path / "s"))
    with zipfile.ZipFile(CONSOLE) as old, zipfile.ZipFile(binary := tmp_path / "binary.nnp", "w") as new:
        for name in old.namelist()[:-1]:
            new.writestr(name, old.read(name))
        new.write(state, "optimizer.protobuf.optimizer")
    cases = [(edited(CONSOLE, insert="MulScalar val=2", after="Affine", remove="op:Dropout"), y * 2)]
    cases += [(edited(source, remove="BatchNormalization"), without_norm) for source in (CONSOLE, binary)]
    check(nnabla, x, cases)
    with tw.open(cases[1][0]) as from_hdf5, tw.open(cases[2][0]) as from_binary:
        np.testing.assert_equal(*({name: t.read() for name, t in m.items()} for m in (from_hdf5, from_binary)))


def test_every_function_that_can_be_inserted_has_nnablas_defaults(nnabla, edited):
    functions = [name for name in DEFAULTS if name != "Dropout"]
    expected = nnabla(*[("call", name, (X / 4 + 0.5) * 2) for name in functions])
    cases = [(edited(SEED, insert=name, before="y"), y) for name, y in zip(functions, expected, strict=True)]
    check(nnabla, X / 4, cases)
    [dropped] = nnabla(("run", edited(SEED, insert="Dropout", before="y"), X))
    assert np.all(np.isclose(dropped, 0) | np.isclose(dropped, (X + 0.5) * 4))


def test_rare_layers_in_the_neutral_layout(nnabla, tmp_path):
    import torch
    from torch.nn import functional

    x = np.arange(60).reshape(2, 6, 5) % 9
    [expected] = nnabla(("rare_layers", tmp_path / "rare.nnp", x))
    with tw.open(tmp_path / "rare.nnp") as model:
        weights = [{k: torch.tensor(np.asarray(w)).float() for k, w in layer.weights.items()} for layer in model.layers]
    embed, deconv, depthwise, prelu, batch, layer = weights
    h = functional.embedding(torch.tensor(x), **embed)
    h = functional.conv2d(functional.conv_transpose2d(h, **deconv, groups=2), **depthwise, groups=4)
    h = functional.batch_norm(functional.prelu(h, **prelu), **batch)
    np.testing.assert_allclose(functional.layer_norm(h, h.shape[1:], **layer), expected, atol=1e-4)
