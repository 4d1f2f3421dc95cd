import numpy as np
import pytest

from tensorwright.runtimes.judging import FLOAT32, compare, is_rounded, measure_drift

X = np.array([1.5, -2.25, 0.125, 3.5], np.float32)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 0.126])
def test_one_wrong_value_is_found_whichever_side_has_it(value):
    for pair in ((X, changed(X, 2, value)), (changed(X, 2, value), X)):
        gap = compare(*pair)
        assert (gap.wrong, gap.first, gap.count) == (True, 2, 1)


def test_equal_nans_and_infinities_agree():
    special = np.array([np.nan, np.inf, -np.inf, 1], np.float32)
    assert not compare(special, special.copy()).wrong
    assert compare(special, -special).count == 3


def test_shapes_are_not_broadcast():
    assert compare(np.ones((4, 1)), np.ones((4, 4))).wrong


def test_large_integers_are_compared_exactly():
    assert compare(np.array([2**53]), np.array([2**53 + 1])).wrong


def test_drift_never_excuses_a_serious_error():
    assert not compare(X, X + 0.1, drift=10.0).wrong
    assert compare(X, X + 0.5, drift=10.0).wrong


def test_drift_grows_where_a_model_magnifies_rounding():
    values = {"x": X + 1000}

    def run(factors):
        x = values["x"] * factors["x"]
        return {"kept": x / 1000, "cancelled": x - 1000}

    drift = measure_drift(run, values, run({"x": 1}), FLOAT32, thorough=False)
    assert 0 < 100 * drift["kept"] < drift["cancelled"]


def test_masks_are_exact_but_numbers_too_large_for_fractions_are_not():
    assert not is_rounded(np.array([0, 1, -1e9], np.float32))
    assert is_rounded(X * 1e10)
