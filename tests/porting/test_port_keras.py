"""Keras computes, the port's printed modules compute, and the two must agree."""

import numpy as np
import pytest
from porting import printed

import tensorwright as tw

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def saved(path, shape, make):
    """A model with random weights, saved; then an input for it and its output."""
    import keras
    import torch

    rng, start = np.random.default_rng(0), keras.Input(shape)
    model = keras.Model(start, make(keras.layers, start))
    for weight in model.weights:
        weight.assign(rng.uniform(0.1 if "variance" in weight.name else -0.7, 0.7, weight.shape))
    (model.save_weights if path.name.endswith(".weights.h5") else model.save)(path)
    x = torch.tensor(rng.normal(size=(2, *shape)), dtype=torch.float32)
    return x, model(x)


def modules(port):
    return printed.run(port)["model"].eval()


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours.detach(), theirs.detach(), atol=1e-5, rtol=1e-5)


def test_a_dense_layer_after_a_flatten_reads_a_channels_first_map(tmp_path):
    def make(layers, x):
        x = layers.Conv2D(4, (3, 2), groups=2, name="conv")(x)
        x = layers.BatchNormalization(center=False, name="norm")(x)
        x = layers.Conv2DTranspose(3, (2, 1), name="up")(x)
        return layers.Dense(5, name="head")(layers.Flatten()(x))

    x, expected = saved(tmp_path / "in.keras", (6, 5, 2), make)
    port = tw.port(tmp_path / "in.keras", tmp_path / "out.pt")
    m = modules(port)
    assert_close(m.head(m.up(m.norm(m.conv(x.movedim(-1, 1)))).flatten(1)), expected)
    assert "'head' are reordered" in " ".join(port.notes)


def test_a_flatten_that_the_file_does_not_record_is_warned_of(tmp_path):
    path = tmp_path / "in.weights.h5"
    x, expected = saved(path, (4, 3, 2), lambda ls, x: ls.Dense(5)(ls.Flatten()(ls.Conv2D(3, 2)(x))))
    port = tw.port(path, tmp_path / "out.pt")
    named = {layer.kind: modules(port)[layer.name] for layer in port.layers}
    assert "x.movedim(1, -1).flatten(1)" in " ".join(port.notes)
    assert_close(named["dense"](named["conv"](x.movedim(-1, 1)).movedim(1, -1).flatten(1)), expected)


def test_attention_and_recurrent_layers(tmp_path):
    def make(layers, x):
        x = layers.Bidirectional(layers.LSTM(3, return_sequences=True), name="lstm")(x)
        x = layers.LayerNormalization(name="norm")(layers.MultiHeadAttention(2, 3, name="attention")(x, x))
        return layers.GRU(4, return_sequences=True, name="gru")(x)

    x, expected = saved(tmp_path / "in.keras", (5, 2), make)
    m = modules(tw.port(tmp_path / "in.keras", tmp_path / "out.safetensors", to="pytorch"))
    x = m.lstm(x)[0]
    assert_close(m.gru(m.norm(m.attention(x, x, x)[0]))[0], expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda layers, x: layers.LSTM(2, recurrent_activation="hard_sigmoid", name="odd")(x), "hard_sigmoid"),
        (lambda layers, x: layers.GRU(2, reset_after=False, name="odd")(x), "reset gate before"),
        (lambda layers, x: layers.MultiHeadAttention(2, 3, name="odd")(x, x), "heads do not add up"),
        (lambda layers, x: layers.MultiHeadAttention(2, 2, use_gate=True, name="odd")(x, x), "use_gate"),
    ],
)
def test_what_torch_would_compute_otherwise_is_refused(tmp_path, make, message):
    saved(tmp_path / "in.keras", (3, 4), make)
    with pytest.raises(tw.RequestError, match=f"layer 'odd' .*{message}"):
        tw.port(tmp_path / "in.keras", tmp_path / "out.pt")


def test_weights_alone_need_the_gate_activation(tmp_path):
    path = tmp_path / "in.weights.h5"
    x, expected = saved(path, (3, 4), lambda layers, x: layers.LSTM(2, return_sequences=True)(x))
    for given, message in ((None, "--gate-activation"), ("hard_sigmoid", "gates use hard_sigmoid")):
        with pytest.raises(tw.RequestError, match=message):
            tw.port(path, tmp_path / "out.pt", gate_activation=given)
    (lstm,) = modules(tw.port(path, tmp_path / "out.pt", gate_activation="sigmoid")).values()
    assert_close(lstm(x)[0], expected)


def test_many_layers_fold_and_names_stay_text(tmp_path):
    names = [f"block_{k}/dense" for k in range(50)] + ["a'\n)#"]
    np.savez(tmp_path / "in.npz", **{f"{name}/kernel": np.ones((2, 3)) for name in names})
    port = tw.port(tmp_path / "in.npz", tmp_path / "out.pt", from_="keras")
    assert list(printed.run(port)["modules"]) == ["block_0.dense", "a____"]
    assert "50 alike" in str(port) and len(port.layers) == 51


def test_two_layers_never_take_one_name(tmp_path):
    np.savez(tmp_path / "in.npz", **{f"{name}/kernel": np.ones((2, 3)) for name in ("a-1", "a_1")})
    with pytest.raises(tw.RequestError, match="would both be named"):
        tw.port(tmp_path / "in.npz", tmp_path / "out.pt", from_="keras")


@pytest.mark.parametrize(
    ("shape", "make", "note"),
    [
        ((4, 4), lambda ls, x: ls.LayerNormalization(axis=1)(x), "over the axes [1]"),
        ((3, 4, 4), lambda ls, x: ls.MultiHeadAttention(2, 2, attention_axes=2)(x, x), "attends over the axes [2]"),
        ((3, 4), lambda ls, x: ls.Bidirectional(ls.GRU(2))(x), "h_n"),
        ((3,), lambda ls, x: ls.Embedding(5, 2, mask_zero=True)(x * 0), "mask_zero"),
        ((3, 3, 1), lambda ls, x: ls.LSTM(2)(ls.Reshape((2, 6))(ls.Conv2D(3, 2)(x))), "No recurrent layer's columns"),
    ],
)
def test_what_the_printed_module_would_do_otherwise_is_said(tmp_path, shape, make, note):
    saved(tmp_path / "in.keras", shape, make)
    assert note in " ".join(tw.port(tmp_path / "in.keras", tmp_path / "out.pt").notes)


def test_ordinary_layers_need_no_notes(tmp_path):
    saved(tmp_path / "in.keras", (3, 4), lambda ls, x: ls.LayerNormalization()(ls.MultiHeadAttention(2, 2)(x, x)))
    assert not tw.port(tmp_path / "in.keras", tmp_path / "out.pt").notes


def test_a_map_whose_axes_were_moved_is_not_reordered(tmp_path):
    from keras import ops

    def make(layers, x):
        x = ops.transpose(layers.Conv2D(3, 2, name="conv")(x), (0, 3, 1, 2))
        return layers.Dense(2, name="values")(layers.Flatten()(x))

    x, expected = saved(tmp_path / "in.keras", (5, 3, 2), make)
    m = modules(tw.port(tmp_path / "in.keras", tmp_path / "out.pt"))
    assert_close(m.values_(m.conv(x.movedim(-1, 1)).flatten(1)), expected)


@pytest.mark.filterwarnings("ignore")
def test_a_class_that_is_only_named_like_a_convolution_is_not_one(tmp_path):
    import keras

    standardized = type("ConvWS", (keras.layers.Conv2D,), {})
    saved(tmp_path / "in.h5", (3, 3, 1), lambda layers, x: standardized(2, 2)(x))
    assert not tw.port(tmp_path / "in.h5", tmp_path / "out.pt").layers
