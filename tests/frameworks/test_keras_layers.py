"""Real Keras computes, and real PyTorch must get the same from the neutral weights."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from channels_last_judge import run

import tensorwright as tw

DATA = Path(__file__).parents[1] / "data/keras"


def saved(path, shape, make):
    import keras

    made = make(keras.layers)
    built = keras.Sequential([keras.Input(shape), *(made if isinstance(made, list) else [made])])
    rng = np.random.default_rng(0)
    built.set_weights([rng.uniform(-0.5, 0.5, w.shape) + ("variance" in w.path) for w in built.weights])
    built.save(path)
    return built


SEQUENCES = {"return_sequences": True}
LAYERS = {
    "dense": ((4,), lambda k: k.Dense(4)),
    "conv1d": ((7, 3), lambda k: k.Conv1D(4, 2)),
    "conv2d": ((6, 5, 4), lambda k: k.Conv2D(6, (3, 2), groups=2)),
    "conv3d": ((4, 4, 4, 2), lambda k: k.Conv3D(2, (1, 2, 3), use_bias=False)),
    "depthwise": ((6, 5, 3), lambda k: k.DepthwiseConv2D((3, 2), depth_multiplier=2)),
    "separable": ((6, 3), lambda k: k.SeparableConv1D(4, 2, depth_multiplier=2)),
    "transposed": ((4, 5, 3), lambda k: k.Conv2DTranspose(3, (3, 2))),
    "batch norm": ((4, 3), lambda k: k.BatchNormalization(epsilon=0.1)),
    "batch norm, no scale": ((4, 3), lambda k: k.BatchNormalization(scale=False)),
    "layer norm": ((4, 3), lambda k: k.LayerNormalization(epsilon=0.1)),
    "prelu": ((4, 5, 3), lambda k: k.PReLU(shared_axes=[1, 2])),
    "lstm": ((5, 3), lambda k: k.Bidirectional(k.LSTM(3, **SEQUENCES))),
    "gru": ((5, 3), lambda k: k.GRU(4, **SEQUENCES)),
    "gru, no bias": ((5, 3), lambda k: k.GRU(4, use_bias=False, **SEQUENCES)),
    "relu rnn": ((5, 3), lambda k: k.SimpleRNN(4, activation="relu", **SEQUENCES)),
    "cell": ((5, 3), lambda k: k.RNN(k.LSTMCell(2), **SEQUENCES)),
    "time distributed": ((5, 3), lambda k: k.TimeDistributed(k.Dense(2))),
    "misleading names": (
        (3,),
        lambda k: [k.Dense(3, name=name) for name in ("query", "forward_a", "backward_a", "cell")],
    ),
}


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("name", LAYERS)
def test_pytorch_computes_what_keras_does(tmp_path, name, suffix):
    shape, make = LAYERS[name]
    built = saved(tmp_path / f"a{suffix}", shape, make)
    x = np.random.default_rng(1).standard_normal((2, *shape), dtype=np.float32)
    expected = built(x).detach().numpy()
    with tw.open(tmp_path / f"a{suffix}") as model:
        assert sorted(source for layer in model.layers for source in layer.sources) == sorted(model)
        for layer in model.layers:
            assert layer.obstacle is None and layer.settings.get("reset_after", True)
            x = run(layer, x)
    np.testing.assert_allclose(x, expected, atol=1e-5)


def test_embedding_and_attention(tmp_path):
    import keras

    tokens = keras.Input((5,), dtype="int32")
    x = keras.layers.Embedding(9, 4, embeddings_initializer="he_normal")(tokens)
    built = keras.Model(tokens, keras.layers.MultiHeadAttention(2, 3, value_dim=5, bias_initializer="he_normal")(x, x))
    built.save_weights(tmp_path / "a.weights.h5")
    given = np.arange(10).reshape(2, 5) % 9
    with tw.open(tmp_path / "a.weights.h5") as model:
        embedding, attention = model.layers
        np.testing.assert_allclose(run(attention, run(embedding, given)), built(given).detach(), atol=1e-5)


@pytest.mark.parametrize("case", ["k224_cudnn_gru/model.h5", "k224_cudnn_lstm_weights/weights.h5"])
def test_cudnn_layers_give_the_recorded_outputs(case):
    recorded = np.load((DATA / case).with_name("io.npz"))
    with tw.open(DATA / case) as model:
        first, second = model.layers
        assert second.rnn.bidirectional and second.obstacle is None
        np.testing.assert_allclose(run(second, run(first, recorded["input_0"])), recorded["output_0"], atol=1e-5)


def test_keras_1_gates_give_the_recorded_outputs():
    def gate(x):
        return np.clip(0.2 * x + 0.5, 0, 1)

    recorded = np.load(DATA / "k122_rnn/io.npz")
    with tw.open(DATA / "k122_rnn/model.h5") as model:
        assert model.layers[1].settings == {
            "batch_first": True,
            "reset_after": False,
            "gate_activation": "hard_sigmoid (0.2x + 0.5)",
        }
        lstm, gru, dense = ([np.asarray(w) for w in layer.weights.values()] for layer in model.layers)
    h = c = np.zeros((len(recorded["input_0"]), 7))
    state = np.zeros((len(h), 4))
    for x in recorded["input_0"].swapaxes(0, 1):
        i, f, g, o = np.split(x @ lstm[0].T + h @ lstm[1].T + lstm[2], 4, axis=1)
        c = gate(f) * c + gate(i) * np.tanh(g)
        h = gate(o) * np.tanh(c)
        (r, z, n), (ur, uz, un) = np.split(h @ gru[0].T + gru[2], 3, axis=1), np.split(gru[1], 3)
        r, z = gate(r + state @ ur.T), gate(z + state @ uz.T)
        state = z * state + (1 - z) * np.tanh(n + (r * state) @ un.T)
    np.testing.assert_allclose(state @ dense[0].T + dense[1], recorded["output_0"], atol=1e-5)


def test_keras_1_convolution_and_variance_give_the_recorded_outputs():
    import torch

    recorded = np.load(DATA / "k122_conv/io.npz")
    with tw.open(DATA / "k122_conv/model.h5") as model:
        conv, norm, dense = model.layers
        assert dense.settings == {"flattened": (6, 5, 4)}
        padded = np.pad(recorded["input_0"], ((0, 0), (0, 1), (0, 1), (0, 0)))
        x = torch.flatten(run(norm, run(conv, padded)[:, ::2, ::2]), 1)
        np.testing.assert_allclose(run(dense, x), recorded["output_0"], atol=1e-4)


def test_a_kernel_from_theano_is_flipped_back(tmp_path):
    kernel = np.arange(2 * 3 * 4 * 5, dtype="f4").reshape(2, 3, 4, 5)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["layer_names"] = [b"c"]
        file["c/c_W"], file["c/c_b"] = kernel, np.zeros(2, "f4")
        file["c"].attrs["weight_names"] = [b"c_W", b"c_b"]
    with tw.open(tmp_path / "a.h5") as model:
        assert np.array_equal(model.layers[0].weights["weight"], kernel[:, :, ::-1, ::-1])
        assert "Theano" in model.layers[0].notes[0]


def test_the_map_before_flatten_in_a_file_that_records_no_shapes():
    with tw.open(DATA / "k224_conv/model.h5") as model:
        assert model.layers[-1].settings == {"flattened": (6, 5, 7)}


MAPS = {
    "pooled": lambda k: [k.Conv2D(3, 3, strides=2), k.MaxPooling2D((2, 3), padding="same"), k.Dropout(0.1)],
    "dilated": lambda k: [k.ZeroPadding2D(((1, 2), (0, 3))), k.SeparableConv2D(2, 2, dilation_rate=2), k.Cropping2D(1)],
    "grown": lambda k: [k.Conv2DTranspose(2, 3, strides=2), k.UpSampling2D((1, 2)), k.BatchNormalization()],
    "1-d": lambda k: [
        k.Reshape((-1, 4)),
        k.Conv1D(3, 4, padding="causal"),
        k.ZeroPadding1D((1, 2)),
        k.AveragePooling1D(3),
    ],
    "each step": lambda k: [k.TimeDistributed(k.Conv1D(3, 2))],
}


@pytest.mark.parametrize("name", MAPS)
def test_the_map_before_flatten_is_the_one_keras_finds(tmp_path, name):
    built = saved(tmp_path / "a.h5", (12, 9, 2), lambda k: [*MAPS[name](k), k.Flatten(), k.ReLU(), k.Dense(2)])
    with tw.open(tmp_path / "a.h5") as model:
        assert model.layers[-1].settings == {"flattened": built.layers[-3].input.shape[1:]}


@pytest.mark.parametrize(
    ("make", "noted"),
    [
        (lambda k: [k.Conv1D(3, 2), k.Flatten(), k.BatchNormalization()], True),
        (lambda k: [k.Conv1D(3, 2), k.LSTM(2, **SEQUENCES), k.Flatten()], False),
        (lambda k: [k.Conv1D(3, 2), k.Permute((2, 1)), k.Flatten()], False),
        (lambda k: [k.Conv1D(3, 2, data_format="channels_first"), k.Flatten()], False),
    ],
)
def test_columns_are_not_marked_for_reordering_where_that_would_be_wrong(tmp_path, make, noted):
    saved(tmp_path / "a.h5", (5, 4), lambda k: [*make(k), k.Dense(2)])
    with tw.open(tmp_path / "a.h5") as model:
        assert model.layers[-1].settings == {} and bool(model.layers[-1].notes) == noted


@pytest.mark.parametrize(
    ("make", "obstacle"),
    [(lambda k: k.LSTM(2, go_backwards=True), "go_backwards"), (lambda k: k.GRU(2, activation="relu"), "relu")],
)
def test_what_the_neutral_layer_cannot_say_is_an_obstacle(tmp_path, make, obstacle):
    saved(tmp_path / "a.keras", (5, 4), make)
    with tw.open(tmp_path / "a.keras") as model:
        assert obstacle in model.layers[0].obstacle


def test_hard_sigmoid_is_another_function_in_keras_3(tmp_path):
    saved(tmp_path / "a.h5", (5, 4), lambda k: k.LSTM(2, recurrent_activation="hard_sigmoid"))
    with tw.open(tmp_path / "a.h5") as model:
        assert model.layers[0].settings["gate_activation"] == "hard_sigmoid (x/6 + 0.5)"


def test_weights_alone_do_not_settle_the_gates():
    with tw.open(DATA / "k3_bilstm_sharded") as model:
        layer = model.layers[1]
    assert layer.settings["gate_activation"] is None and "hard_sigmoid" in layer.obstacle


def test_a_flat_file_is_read_by_names_alone(tmp_path):
    from safetensors.numpy import save_file

    from tensorwright.frameworks import recognise

    shapes = {"a/kernel:0": (3, 3, 5, 2), "a/bias:0": (5,), "b.kernel": (2, 3), "odd/kernel": (2, 3), "odd/bias": (7,)}
    save_file({name: np.zeros(shape, "f4") for name, shape in shapes.items()}, tmp_path / "a.safetensors")
    with tw.open(tmp_path / "a.safetensors") as model:
        assert {layer.name: layer.kind for layer in recognise(model, "keras")} == {"a": "conv_transpose", "b": "dense"}
