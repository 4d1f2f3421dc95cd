import subprocess
import sys
from math import sqrt

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorwright as tw
from tensorwright.core.tensor import from_array

small = st.integers(1, 6)
stacks = st.builds(tw.RNN, st.sampled_from(["lstm", "gru", "tanh", "relu"]), small, small, small, st.booleans())
projected = st.builds(tw.RNN, st.just("lstm"), small, st.integers(4, 6), small, st.booleans(), st.integers(1, 3))


@pytest.mark.parametrize(
    ("rnn", "size"),
    [
        (tw.RNN("lstm", 1280, 256, 5, True), 9_457_664),
        # As TensorFlow's params_size and Keras's count of a CuDNNLSTM reported them from GPUs.
        (tw.RNN("lstm", 143, 143, 3, True), 1_315_600),
        (tw.RNN("lstm", 300, 300, 1, True), 1_444_800),
    ],
)
def test_size(rnn, size):
    assert rnn.size == size


def test_size_is_a_plain_int_whatever_the_sizes_are():
    size = tw.RNN("lstm", np.int16(1280), np.int16(256), np.int8(5), np.True_).size
    assert type(size) is int and size == 9_457_664


def test_layout_needs_no_numpy():
    code = "import sys, tensorwright as tw; tw.RNN('gru', 3, 4).blocks; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_matrix_comes_before_the_first_bias():
    offsets = {block.name: block.offset for block in tw.RNN("lstm", 1280, 256, 5, True).blocks}
    assert offsets["weight_hh_l0"] == 1_310_720
    assert offsets["weight_ih_l0_reverse"] == 1_572_864
    assert offsets["weight_hh_l4_reverse"] == 9_175_040
    assert (offsets["bias_ih_l0"], offsets["bias_hh_l0"], offsets["bias_ih_l1"]) == (9_437_184, 9_438_208, 9_441_280)


@given(stacks | projected)
def test_names_shapes_and_order_are_those_of_torch(rnn):
    import torch

    kind = getattr(torch.nn, rnn.cell.upper(), torch.nn.RNN)
    options = {"proj_size": rnn.projection} if rnn.projection else {}
    state = kind(rnn.input_size, rnn.hidden_size, rnn.layers, bidirectional=rnn.bidirectional, **options).state_dict()
    assert list(rnn.shapes.items()) == [(name, tuple(tensor.shape)) for name, tensor in state.items()]
    assert rnn.size == sum(tensor.numel() for tensor in state.values())


@given(stacks | projected, st.sampled_from([np.float16, np.float32, np.float64, ml_dtypes.bfloat16]))
def test_unpack_and_pack_keep_every_bit(rnn, dtype):
    noise = np.random.default_rng(0).bytes(rnn.size * np.dtype(dtype).itemsize)  # NaN payloads among it
    buffer = np.frombuffer(noise, dtype)
    weights = rnn.unpack(buffer)
    assert rnn.pack(weights).dtype == dtype and rnn.pack(weights).tobytes() == noise
    for name, view in rnn.views(from_array("buffer", buffer)).items():
        assert np.asarray(view).tobytes() == weights[name].tobytes()


def test_unpacked_weights_do_not_alias_the_buffer():
    rnn, buffer = tw.RNN("gru", 2, 3), np.zeros(63)
    rnn.unpack(buffer)["weight_ih_l0"][:] = 1
    assert not buffer.any()


@pytest.mark.parametrize("shape", [(62,), (7, 9)])
def test_a_buffer_of_another_shape_is_refused(shape):
    with pytest.raises(tw.RequestError, match="flat buffer of 63 values"):
        tw.RNN("gru", 2, 3).unpack(np.zeros(shape))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.pop("bias_hh_l0"), "bias_hh_l0 .* is missing"),
        (lambda w: w.update(weight_ih_l1=np.zeros((9, 3))), "no weight 'weight_ih_l1'"),
        (lambda w: w.update(weight_ih_l0=np.zeros((2, 9))), r"\(9, 2\), not \(2, 9\)"),
        (lambda w: w.update(bias_hh_l0=np.zeros(9, "float32")), "float32 and float64"),
    ],
)
def test_pack_takes_only_its_own_weights(change, message):
    rnn = tw.RNN("gru", 2, 3)
    weights = rnn.unpack(np.zeros(63))
    change(weights)
    with pytest.raises(tw.RequestError, match=message):
        rnn.pack(weights)


@pytest.mark.parametrize(
    "sizes",
    [
        ("elman", 1, 1),
        ("gru", 0, 1),
        ("gru", 1, 2.5),
        ("gru", 1, 1, True),
        ("gru", 1, 4, 1, "no"),
        ("gru", 1, 4, 1, False, 2),
    ],
)
def test_impossible_sizes_are_refused(sizes):
    with pytest.raises(tw.RequestError):
        tw.RNN(*sizes)


@pytest.mark.parametrize(
    ("init", "deviation"),
    [
        ("glorot", lambda rows, columns: sqrt(2 / (rows + columns))),
        ("glorot_normal", lambda rows, columns: sqrt(2 / (rows + columns))),
        ("he", lambda rows, columns: sqrt(2 / columns)),
        ("he_normal", lambda rows, columns: sqrt(2 / columns)),
        ("uniform", lambda rows, columns: 1 / sqrt(3 * rows)),
    ],
)
def test_each_gate_is_drawn_with_its_own_fans(init, deviation):
    rnn = tw.RNN("lstm", 200, 64, 2, True)
    for name, weight in rnn.unpack(rnn.initialize(init, seed=0)).items():
        for gate in np.split(weight, 4):
            assert gate.std() == (pytest.approx(deviation(*gate.shape), rel=0.05) if "weight" in name else 0)


@pytest.mark.parametrize("inputs", [3, 9])
def test_each_gate_is_orthogonal_on_its_own(inputs):
    rnn = tw.RNN("gru", inputs, 5)
    weights = rnn.unpack(rnn.initialize("orthogonal", seed=0))
    for gate in np.split(weights["weight_ih_l0"], 3) + np.split(weights["weight_hh_l0"], 3):
        np.testing.assert_allclose(np.linalg.svd(gate, compute_uv=False), 1, atol=1e-6)


def test_the_forget_bias_reaches_the_forget_gate_of_torch_once():
    import torch

    rnn, lstm = tw.RNN("lstm", 2, 3), torch.nn.LSTM(2, 3)
    weights = rnn.unpack(rnn.initialize("zeros", forget_bias=1.5))
    lstm.load_state_dict({name: torch.from_numpy(weight) for name, weight in weights.items()})
    _, (_, kept) = lstm(torch.zeros(1, 2), (torch.zeros(1, 3), torch.ones(1, 3)))
    torch.testing.assert_close(kept, torch.sigmoid(torch.full((1, 3), 1.5)))


def test_a_seed_repeats_and_gates_differ():
    rnn = tw.RNN("gru", 4, 4)
    first = rnn.initialize(seed=0)
    assert first.dtype == np.float32
    assert np.array_equal(first, rnn.initialize(seed=0)) and not np.array_equal(first, rnn.initialize(seed=1))
    assert len({gate.tobytes() for gate in np.split(first[:96], 6)}) == 6


def test_the_users_own_initializers():
    rnn, asked = tw.RNN("gru", 2, 3), []

    def draw(shape, rng):
        asked.append(shape)
        return rng.random(shape)

    buffer = rnn.initialize(draw, recurrent_init=lambda shape: np.eye(*shape), bias_init=np.ones, seed=5)
    weights = rnn.unpack(buffer)
    assert asked == [(3, 2)] * 3
    assert np.array_equal(weights["weight_ih_l0"], np.random.default_rng(5).random((9, 2)).astype("float32"))
    assert np.array_equal(weights["weight_hh_l0"], np.tile(np.eye(3), (3, 1))) and weights["bias_hh_l0"].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": "glorious"}, "one of glorot"),
        ({"init": lambda shape: np.zeros(shape[1])}, r"asked for \(3, 2\) and gave \(2,\)"),
        ({"bias_init": "glorot"}, "one of zeros, uniform"),
        ({"forget_bias": 1}, "no forget gate"),
        ({"dtype": "int32"}, "floating-point"),
    ],
)
def test_impossible_initializers_are_refused(options, message):
    with pytest.raises(tw.RequestError, match=message):
        tw.RNN("gru", 2, 3).initialize(**options)


@given(stacks | projected)
def test_candidates_hold_the_true_stack_and_only_stacks_that_fit(rnn):
    found = tw.RNN.candidates(rnn.size, projection=rnn.projection)
    assert rnn in found and {other.size for other in found} == {rnn.size}


def test_candidates_are_narrowed_by_what_is_known():
    true = tw.RNN("lstm", 1280, 256, 5, True)
    assert tw.RNN.candidates(true.size)[0] == true
    assert tw.RNN.candidates(true.size, cell="lstm", input_size=1280) == [true]
    deep = tw.RNN("gru", 3, 5, 40)
    assert tw.RNN.candidates(deep.size, cell="gru", input_size=3, layers=40) == [deep]


def test_sizes_cannot_tell_two_layers_from_two_directions():
    found = tw.RNN.candidates(tw.RNN("lstm", 8, 8, 2).size, cell="lstm", input_size=8, hidden_size=8)
    assert set(found) == {tw.RNN("lstm", 8, 8, 2), tw.RNN("lstm", 8, 8, 1, True)}
