"""NumPy is the judge of every lazy rearrangement."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorwright.core import blocks, gates, strided, views
from tensorwright.core.elements import ELEMENTS
from tensorwright.core.errors import FormatError
from tensorwright.core.tensor import from_array, packed, stored
from tensorwright.core.widening import widen
from tensorwright.storage.sources import Memory


def in_file(array):
    return stored("t", array.shape, ELEMENTS[array.dtype.name], Memory("m", array.tobytes()))


@given(st.data())
def test_any_strided_view_reads_as_numpy_reads_it(data):
    shape = data.draw(st.lists(st.integers(0, 9), max_size=4))
    strides = [data.draw(st.integers(0, 300)) for _ in shape]
    storage = np.arange(12_000, dtype=np.int32)
    with pytest.MonkeyPatch.context() as patch:
        for knob in ("PANEL_BYTES", "PIECE_BYTES", "GAP_BYTES"):
            patch.setattr(strided, knob, data.draw(st.sampled_from([8, 100, 1 << 20])))
        got = np.asarray(stored("t", shape, ELEMENTS["int32"], Memory("m", storage.tobytes()), 20, strides=strides))
    assert np.array_equal(got, np.lib.stride_tricks.as_strided(storage[5:], shape, [4 * s for s in strides]))


@given(st.data(), st.sampled_from([in_file, lambda array: from_array("t", array)]))
def test_chains_of_views(data, make):
    array = np.arange(120, dtype=np.float32).reshape(4, 5, 6)
    tensor = make(array)
    for step in data.draw(st.lists(st.sampled_from(["transpose", "narrow", "reshape", "join"]), max_size=5)):
        axis = data.draw(st.integers(0, 2))
        if step == "transpose":
            axes = data.draw(st.permutations(range(3)))
            tensor, array = views.transpose(tensor, axes), array.transpose(axes)
        elif step == "narrow":
            start = data.draw(st.integers(0, array.shape[axis] - 1))
            tensor = views.narrow(tensor, axis, start, array.shape[axis])
            array = array.take(range(start, array.shape[axis]), axis)
        elif step == "reshape":
            tensor, array = views.reshape(tensor, array.shape[::-1]), array.reshape(array.shape[::-1])
        else:
            tensor, array = views.concatenate([tensor, make(-array)], axis), np.concatenate([array, -array], axis)
    assert np.array_equal(np.asarray(tensor), array)
    start = data.draw(st.integers(0, array.size - 1))
    assert np.array_equal(next(blocks.blocks(tensor, start)), array.ravel()[start:])


def test_a_tensor_of_several_spans_is_read_whole():
    array = np.random.default_rng(0).integers(0, 255, (3000, 3001), np.uint8)
    assert np.array_equal(np.asarray(views.transpose(in_file(array))), array.T)


def test_gates_are_reordered_by_name():
    tensor = gates.reorder(in_file(np.arange(8)), gates.ORDERS["onnx"]["lstm"], gates.NEUTRAL["lstm"])
    assert np.asarray(tensor).tolist() == [0, 1, 4, 5, 6, 7, 2, 3]


def test_nibbles_come_low_first():
    values = np.asarray(packed("t", (3,), ELEMENTS["int4"], Memory("m", bytes([0xF1, 0x08]))))
    assert values.dtype == ml_dtypes.int4
    assert values.astype(int).tolist() == [1, -1, -8]


@pytest.mark.parametrize("name", [name for name, e in ELEMENTS.items() if e.bits <= 16 and e.kind in ("float", "int")])
def test_widening_keeps_every_code(name):
    element = ELEMENTS[name]
    codes = np.arange(1 << element.bits, dtype=f"u{element.itemsize}").view(element.carrier)
    with np.errstate(invalid="ignore"):
        expected = codes.view(element.dtype).astype(np.float32)
        assert np.array_equal(widen(codes, element), expected, equal_nan=True)


def test_a_view_past_its_storage_is_refused():
    with pytest.raises(FormatError, match="tensor 't' needs bytes"):
        stored("t", (2, 2), ELEMENTS["int8"], Memory("m", bytes(4)), strides=(4, 1))


def test_a_huge_broadcast_is_listed_but_not_read():
    tensor = stored("t", (1 << 25, 1 << 25), ELEMENTS["int8"], Memory("m", bytes(1)), strides=(0, 0))
    assert tensor.nbytes == 1
    with pytest.raises(FormatError, match="would expand"):
        np.asarray(tensor)
