import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from samples import DATA

import tensorwright as tw
from tensorwright.core.model import Model
from tensorwright.core.tensor import from_array
from tensorwright.frameworks import recognise

CASES = DATA / "tensorflow"


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def run_direction(layer, sequence, suffix, forget_bias):
    """The equations of the neutral layout."""
    weights = {n.removesuffix(suffix): np.asarray(w) for n, w in layer.weights.items() if n.endswith(suffix)}
    h, c, outputs = np.zeros((sequence.shape[1], layer.rnn.output_size)), 0, []
    for x in sequence:
        ih, hh = x @ weights["weight_ih"].T + weights["bias_ih"], h @ weights["weight_hh"].T + weights.get("bias_hh", 0)
        if layer.rnn.cell == "lstm":
            i, f, g, o = np.split(ih + hh, 4, 1)
            c = sigmoid(f + forget_bias) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c) @ weights.get("weight_hr", np.eye(layer.rnn.hidden_size)).T
        elif layer.rnn.cell == "gru":
            (r, z, _), n = np.split(sigmoid(ih + hh), 3, 1), slice(2 * layer.rnn.hidden_size, None)
            recurrent = r * hh[:, n] if layer.settings.get("reset_after", True) else r * h @ weights["weight_hh"][n].T
            h = z * h + (1 - z) * np.tanh(ih[:, n] + recurrent)
        else:
            h = np.tanh(ih + hh) if layer.rnn.cell == "tanh" else np.maximum(ih + hh, 0)
        outputs.append(h)
    return np.stack(outputs)


def run(layer, x, forget_bias=None):
    forget_bias = layer.settings.get("forget_bias", 0) if forget_bias is None else forget_bias
    for k in range(layer.rnn.layers):
        outputs = [run_direction(layer, x, f"_l{k}", forget_bias)]
        if layer.rnn.bidirectional:
            outputs.append(run_direction(layer, x[::-1], f"_l{k}_reverse", forget_bias)[::-1])
        x = np.concatenate(outputs, 2)
    return x


def layers_of(shapes):
    rng = np.random.default_rng(0)
    model = Model("npz", [from_array(name, rng.random(shape, "float32")) for name, shape in shapes.items()])
    return model, recognise(model, "tensorflow")


def lstm(scope, inputs, hidden):
    return {f"{scope}/kernel": (inputs + hidden, 4 * hidden), f"{scope}/bias": (4 * hidden,)}


def edited(tmp_path, file, old, new):
    """A copy of a case with some bytes of one file replaced."""
    path = shutil.copytree((CASES / file).parent, tmp_path / "case") / Path(file).name
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))
    return path.parent


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("tf1_basic_lstm", {"forget_bias": 1.0}),
        ("tf1_lstm_proj", {"forget_bias": None}),
        ("tf1_gru_cell", {"reset_after": False}),
        ("tf1_cudnn_compatible_gru_bi", {"reset_after": True}),
        ("tf1_cudnn_layer_lstm_bi", {"forget_bias": 0.0}),
        ("tf1_opaque_lstm", {"batch_first": False}),
        ("tf1_opaque_gru_bi", {"batch_first": False}),
    ],
)
def test_a_stack_computes_what_tensorflow_did(case, settings):
    with tw.open(CASES / case / "model.ckpt") as model, np.load(CASES / case / "io.npz") as io:
        [layer] = model.layers
        assert (layer.settings, layer.rnn.layers, layer.obstacle) == (settings, 2, None)
        unrecorded = 1.0 if case == "tf1_lstm_proj" else None
        np.testing.assert_allclose(run(layer, io["input_0"], unrecorded), io["output_0"], atol=1e-5)


def test_the_forget_bias_is_the_graphs_and_not_a_default(tmp_path):
    one, other = (b"\x2a\x04" + struct.pack("<f", value) for value in (1.0, 0.25))
    with tw.open(edited(tmp_path, "tf1_basic_lstm/model.ckpt.meta", one, other)) as model:
        assert model.layers[0].settings == {"forget_bias": 0.25}


def test_another_activation_is_an_obstacle(tmp_path):
    with tw.open(edited(tmp_path, "tf1_basic_lstm/model.ckpt.meta", b"Tanh", b"Relu")) as model:
        assert model.layers[0].obstacle == "its activation is not tanh, but Relu"


def test_peepholes_are_an_obstacle():
    with tw.open(CASES / "tf1_lstm_peephole") as model:
        [layer] = model.layers
        assert "peepholes" in layer.obstacle and set(layer.sources) == set(model)


def test_a_cudnn_layers_two_copies_count_once():
    with tw.open(CASES / "tf1_cudnn_layer_lstm_bi") as model:
        assert "cudnn_lstm/opaque_kernel" in model.layers[0].sources
        one_bias_a_gate = 2072 - 4 * 28
        assert sum(tensor.size for tensor in model.values() if tensor.role == "weight") == one_bias_a_gate


@pytest.mark.parametrize(("mode", "obstructed"), [(b"auto_select", False), (b"skip_input", True)])
def test_a_buffers_sizes_can_come_from_a_text_graph(tmp_path, mode, obstructed):
    folder = edited(tmp_path, "tf1_opaque_lstm/graph.pbtxt", b"linear_input", mode)
    (folder / "model.ckpt.meta").unlink()
    with tw.open(folder) as model:
        [layer] = model.layers
        assert (layer.rnn, bool(layer.obstacle)) == (tw.RNN("lstm", 5, 7, 2), obstructed)
    (folder / "graph.pbtxt").unlink()
    with tw.open(folder) as model:
        assert model.layers == []


def test_a_buffer_that_its_graphs_sizes_do_not_fit_is_unclaimed(tmp_path):
    folder = edited(tmp_path, "tf1_opaque_lstm/graph.pbtxt", b"int_val: 5", b"int_val: 6")
    (folder / "model.ckpt.meta").unlink()
    with tw.open(folder) as model:
        assert model.layers == []


def test_two_stacks_in_opposite_directions_are_not_a_bidirectional_stack():
    shapes = {}
    for side in ("fw", "bw"):
        for k in range(2):
            shapes |= lstm(f"bi/{side}/multi_rnn_cell/cell_{k}/lstm_cell", 3, 3)
    forward, backward = layers_of(shapes)[1]
    assert (forward.name, backward.name) == ("bi/fw", "bi/bw")
    assert forward.rnn == backward.rnn == tw.RNN("lstm", 3, 3, 2)
    assert "backward direction alone" in backward.notes[-1]


@pytest.mark.parametrize(("depth", "inputs", "hidden"), [(1, 3, 4), (1, 8, 3), (2, 3, 3)])
def test_cells_that_do_not_make_one_stack_stay_apart(depth, inputs, hidden):
    scope = "rnn/multi_rnn_cell/cell_{}/lstm_cell".format
    _, found = layers_of(lstm(scope(0), 5, 3) | lstm(scope(depth), inputs, hidden))
    assert [layer.rnn for layer in found] == [tw.RNN("lstm", 5, 3), tw.RNN("lstm", inputs, hidden)]


@pytest.mark.parametrize(
    ("kernel", "bias"),
    [
        ("rnn/lstm_cell/kernel:0", "rnn/lstm_cell/bias:0"),
        ("rnn/lstm_cell/weights", "rnn/lstm_cell/biases"),
        ("RNN/BasicLSTMCell/Linear/Matrix", "RNN/BasicLSTMCell/Linear/Bias"),
        ("RNN/LSTMCell/W_0", "RNN/LSTMCell/B"),
    ],
)
def test_cells_under_the_names_of_every_version(kernel, bias):
    [layer] = layers_of({kernel: (8, 12), bias: (12,)})[1]
    assert (layer.rnn, layer.sources) == (tw.RNN("lstm", 5, 3), (kernel, bias))


@pytest.mark.parametrize(
    ("shapes", "kind", "axes"),
    [
        ({"a/kernel": (3, 3), "a/bias": (3,)}, "dense", (1, 0)),
        ({"a/weights": (2, 3), "a/biases": (3,)}, "dense", (1, 0)),
        ({"conv1d/kernel": (2, 3, 4)}, "conv", (2, 1, 0)),
        ({"a/kernel": (2, 3, 4, 5), "a/bias": (5,)}, "conv", (3, 2, 0, 1)),
        ({"a/kernel": (2, 3, 4, 5), "a/bias": (4,)}, "conv_transpose", (3, 2, 0, 1)),
        ({"conv2d_transpose/kernel": (2, 3, 4, 4), "conv2d_transpose/bias": (4,)}, "conv_transpose", (3, 2, 0, 1)),
        ({"block_1_depthwise/kernel": (2, 3, 4, 1)}, "conv", (2, 3, 0, 1)),
        ({"bert/embeddings/word_embeddings": (9, 4)}, "embedding", (0, 1)),
        ({"LayerNorm/gamma": (4,), "LayerNorm/beta": (4,)}, "layer_norm", (0,)),
        ({"bn/gamma": (4,), "bn/moving_mean": (4,), "bn/moving_variance": (4,)}, "batch_norm", (0,)),
    ],
)
def test_feedforward_layouts(shapes, kind, axes):
    model, [layer] = layers_of(shapes)
    assert (layer.kind, layer.sources) == (kind, tuple(shapes))
    assert np.array_equal(layer.weights["weight"], np.asarray(model[layer.sources[0]]).transpose(axes))


def test_keras_cells_keep_kerass_gate_order():
    shapes = {
        "lstm/lstm_cell/kernel": (5, 12),
        "lstm/lstm_cell/recurrent_kernel": (3, 12),
        "lstm/lstm_cell/bias": (12,),
    }
    model, [layer] = layers_of(shapes)
    assert np.array_equal(layer.weights["weight_ih_l0"], np.asarray(model["lstm/lstm_cell/kernel"]).T)
    assert "forget_bias" not in layer.settings


def test_a_separable_convolution_is_two_layers():
    model, (depthwise, pointwise) = layers_of({"s/depthwise_kernel": (2, 3, 4, 2), "s/pointwise_kernel": (1, 1, 8, 5)})
    expected = np.asarray(model["s/depthwise_kernel"]).transpose(2, 3, 0, 1).reshape(8, 1, 2, 3)
    assert np.array_equal(depthwise.weights["weight"], expected) and depthwise.settings == {"groups": 4}
    assert pointwise.weights["weight"].shape == (5, 8, 1, 1)


@pytest.mark.parametrize(
    "shapes",
    [
        {"nce/weights": (9, 4), "nce/biases": (9,)},  # rows are outputs
        {"linear/weights": (9, 4)},
        {"attention_output/kernel": (2, 3, 6), "attention_output/bias": (6,)},
        {"a/kernel": (3, 3, 4, 1), "a/bias": (4,)},  # depthwise in Keras 3, or transposed
        {"bn/gamma": (4,), "bn/beta": (4,)},
        lstm("rnn/encoder", 5, 3),
        lstm("decoder/layer_norm_basic_lstm_cell", 5, 3),
    ],
)
def test_an_uncertain_layout_is_left_out(shapes):
    assert layers_of(shapes)[1] == []


@pytest.mark.external
def test_cells_as_tensorflow_1_builds_and_runs_them(interpreter, tmp_path):
    python = interpreter("3.7", "tensorflow==1.15.5", "protobuf<3.21")
    subprocess.run([python, Path(__file__).with_name("tensorflow_1_cells.py")], cwd=tmp_path, check=True)
    exact = sorted(tmp_path.glob("exact/*/"))
    assert len(exact) == 14
    for folder in exact:
        with tw.open(folder) as model, np.load(folder / "io.npz") as io:
            x = io["x"]
            for layer in model.layers:
                assert layer.obstacle is None, folder.name
                x = run(layer, x)
            np.testing.assert_allclose(x, io["y"], atol=1e-5, err_msg=folder.name)
    with tw.open(tmp_path / "clipped") as clipped, tw.open(tmp_path / "residual") as residual:
        assert "clips" in clipped.layers[0].obstacle
        assert [bool(layer.notes) for layer in residual.layers] == [False, True]
