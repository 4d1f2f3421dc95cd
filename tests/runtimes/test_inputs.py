import numpy as np
import pytest

from tensorwright import Model, RequestError
from tensorwright.core.graph import Graph, Node, Value
from tensorwright.core.tensor import from_array
from tensorwright.runtimes.inputs import given, seeded

SLOTS = [Value("ids", ("batch", "length"), "int64"), Value("attention_mask", ("batch", "length"), "int64")]
GRAPH = Graph("g", [Node("embed", "Gather", ("table", "ids"), ("y",))], SLOTS, [])
MODEL = Model("onnx", [from_array("table", np.zeros((5, 3)))], graphs=lambda: [GRAPH])


def test_a_shape_sets_named_axes_everywhere_and_indices_fit_their_table():
    feeds = seeded(MODEL, SLOTS, {"ids": (4, 50)}, seed=0)
    assert set(feeds["ids"].flat) == {0, 1, 2, 3, 4}
    np.testing.assert_array_equal(feeds["attention_mask"], np.ones((4, 50)))


def test_the_seed_decides_the_values():
    first, again, other = (seeded(MODEL, SLOTS, {}, seed)["ids"].tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_a_misspelt_input_gets_a_suggestion():
    with pytest.raises(RequestError, match="no input 'id'; did you mean 'ids'"):
        seeded(MODEL, SLOTS, {"id": (1, 2)}, seed=0)


def test_given_arrays_are_cast_only_if_their_values_survive():
    assert given(MODEL, SLOTS, {"ids": np.ones((1, 2)), "input_1": np.ones((1, 2), bool)})["ids"].dtype == np.int64
    with pytest.raises(RequestError, match="cannot hold"):
        given(MODEL, SLOTS, {"ids": np.full((1, 2), 0.5), "input_1": np.ones((1, 2))})


def test_an_input_named_like_a_position_keeps_its_own_array():
    slots = [Value("input_1", (), "int64"), Value("other", (), "int64")]
    with pytest.raises(RequestError, match="the input 'other'"):
        given(MODEL, slots, {"input_1": np.array(1)})
