import re

import ml_dtypes
import numpy as np
import pytest

import tensorwright as tw
from tensorwright.core.elements import ELEMENTS
from tensorwright.core.source import Source
from tensorwright.core.tensor import stored
from tensorwright.inspection.excerpts import fetch


def printed(summary):
    """The numbers under the first tensor's heading."""
    body = str(summary).split("\n\n", 1)[1].split("\n", 1)[1]
    return re.findall(r"-?\d+\.?\d*(?:e[-+]\d+)?", body)


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32", "float64", "int64"])
def test_printed_values_read_back_exactly(saved, dtype):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(5, 7)) * 10.0 ** rng.integers(-6, 4, (5, 7))).astype(dtype)
    summary = tw.show(saved({"w": values}), values=True)
    assert np.array(printed(summary), "float64").astype(dtype).tolist() == values.ravel().tolist()
    assert summary.to_json()["tensors"][0]["values"] == values.astype("float64").tolist()


def test_a_long_tensor_is_summarised_in_text_and_whole_in_json(saved):
    path = saved({"w": np.arange(2000).reshape(40, 50)})
    summary = tw.show(path, values=True)
    assert printed(summary) == [str(50 * i + j) for i in (0, 1, 38, 39) for j in (0, 1, 48, 49)]
    assert str(summary).count("...") == 5
    assert summary.to_json()["tensors"][0]["values"][20][25] == 1025
    assert len(printed(tw.show(path, values=True, all=True))) == 2000


def test_only_the_corners_of_a_huge_tensor_are_read():
    class Counting(Source):
        name, size, bytes_read = "numbers", 8 * 10**12, 0

        def read_into(self, offset, out):
            self.bytes_read += len(out)
            out[:] = (offset // 8 + np.arange(len(out) // 8)).tobytes()

    source = Counting()
    [corners] = fetch([stored("w", (10**6, 10**6), ELEMENTS["int64"], source)])
    assert corners.indices == [[0, 1, 999_998, 999_999]] * 2
    assert corners.values.tolist() == [[i * 10**6 + j for j in corners.indices[1]] for i in corners.indices[0]]
    assert source.bytes_read == 16 * 8


def test_values_that_are_not_finite_are_null_in_json(saved):
    summary = tw.show(saved({"w": np.array([1, np.nan, -np.inf], "float32")}), values=True)
    assert summary.to_json()["tensors"][0]["values"] == [1, None, None]
    assert str(summary).split()[-3:] == ["1.", "nan", "-inf]"]
