"""Exactness, and figures against float64."""

import json
import math

import ml_dtypes
import numpy as np
import pytest

import tensorwright as tw
from tensorwright.core.blocks import BLOCK

FLOATS = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
SIZES = [7, BLOCK // 2, BLOCK + 77]  # two share a block with other tensors, and the last has two to itself


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("dtype", [*FLOATS, np.int64, np.uint64, np.int32, np.uint16, np.int8, np.complex64])
def test_each_flipped_bit_is_a_change(compare, dtype, size):
    base = np.zeros(size, dtype)
    base[::2] = 3
    bits = range(8 * base.itemsize) if size < 10 else (0, 8 * base.itemsize - 1)
    flipped = {}
    for bit in bits:
        for place in (size - 1, size - 2):  # a three and a zero
            raw = base.copy().view(f"u{base.itemsize}")
            raw[place] ^= raw.dtype.type(1 << bit)
            flipped[f"{bit}_{place}"] = raw.view(dtype)
    result = compare(dict.fromkeys(flipped, base), flipped)
    assert [row.steps[0].changed for row in result.tensors] == [1] * len(flipped)
    assert {row.verdict for row in result.tensors} <= {"changed", "nonfinite"}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(dtype, 1) for dtype in FLOATS]
    + [(np.float32, s) for s in (1e-42, 1e-30, 1e-20, 1e18, 5e37)]
    + [(np.float64, 1e-300), (np.float64, 1e300), (np.float16, 1e-6), (ml_dtypes.bfloat16, 1e30), (np.int32, 1e8)],
)
def test_figures_at_any_magnitude(compare, normal, dtype, scale, size):
    a, b = ((normal(size).astype(np.float64) * scale).astype(dtype) for _ in "ab")
    gap = (b.astype(np.float64) - a.astype(np.float64)) / scale
    step = compare({"w": a, "other": a[:3]}, {"w": b, "other": b[:3]})["w"].steps[0]
    assert step.changed == np.count_nonzero(a.view(f"u{a.itemsize}") != b.view(f"u{a.itemsize}"))
    assert step.l2 / scale == pytest.approx(np.linalg.norm(gap), rel=1e-5)
    assert step.max_abs / scale == pytest.approx(np.abs(gap).max(), rel=1e-5)


@pytest.mark.parametrize("size", SIZES[1:])
def test_small_changes_beside_a_large_one_still_count(compare, size):
    gap = np.full(size, 2.4e-4, np.float32)  # each square is lost if it is added to the first in float32
    gap[0] = 1
    assert compare(0 * gap, gap).tensors[0].steps[0].l2 == pytest.approx(np.linalg.norm(gap.astype(float)), rel=1e-5)


def test_int64_is_exact_past_float64(compare):
    assert compare(np.array([2**62, -(2**63)]), np.array([2**62 + 1, -(2**63)])).tensors[0].steps[0][:3] == (1, 1, 1)
    assert compare(np.array([2**62 + 1]), np.array([2.0**62])).tensors[0].verdict == "changed"


def test_a_tensor_that_threads_share(compare):
    a = np.zeros(9_000_000, np.int8)
    b = a.copy()
    b[[0, -1]] = 3, 4
    assert compare(a, b).tensors[0].steps[0][:3] == (2, 5, 4)


def test_a_mask_does_not_hide_the_figures_beside_it(compare):
    row = compare(np.float32([-np.inf, np.nan, 1, 2]), np.float32([-np.inf, np.nan, 4, 6])).tensors[0]
    assert (row.verdict, row.steps[0][:3]) == ("changed", (2, 5, 4))


def test_an_equal_nan_is_the_same_but_is_mentioned(compare):
    w = np.float32([1, np.nan])
    result = compare(w, w)
    assert not result.finding
    assert "fc.weight holds NaN" in str(result).splitlines()[0]
    assert compare(w, w, fail_on="nonfinite").finding


def test_a_nan_that_moves_is_new(compare):
    assert compare(np.float32([1, np.nan]), np.float32([np.nan, 1])).tensors[0].verdict == "nonfinite"


@pytest.mark.parametrize("size", SIZES)
def test_tolerances(compare, size):
    a = np.full(size, 100, np.float32)
    b = a + np.float32(0.01)
    assert compare(a, b, rtol=2e-4).same
    assert compare(a, b, atol=0.02).same
    assert compare(a, b, rtol=5e-5).tensors[0].steps[0].changed == size
    b[0] = np.nan
    assert compare(a, b, atol=math.inf).tensors[0].verdict == "nonfinite"


def test_views_are_compared_by_value(tmp_path):
    import torch

    w = torch.randn(800, 700)
    changed = w.clone()
    changed[3, 7] += 1
    for name, tensor in {"plain": w, "view": w.T.contiguous().T, "changed": changed.T.contiguous().T}.items():
        torch.save({"w": tensor}, tmp_path / name)
    assert tw.diff(tmp_path / "plain", tmp_path / "view").same
    for first in ("plain", "view"):
        assert tw.diff(tmp_path / first, tmp_path / "changed")["w"].steps[0].changed == 1
    assert tw.diff(tmp_path / "plain", tmp_path / "view", tmp_path / "changed")["w"].verdict == "duplicate"


def test_strings_and_empty_tensors(tmp_path):
    np.savez(tmp_path / "a.npz", words=["cat", "dog"], none=np.zeros((0, 3)))
    np.savez(tmp_path / "b.npz", words=["cat", "horse"], none=np.zeros((0, 3)))
    result = tw.diff(tmp_path / "a.npz", tmp_path / "b.npz")
    assert (result["words"].steps[0].changed, result["none"].verdict) == (1, "unchanged")


def test_json_is_strict(cli, save):
    a, b = save("a", {"w": np.float32([1, 2])}), save("b", {"w": np.float32([1, np.inf])})
    row = json.loads(cli("diff", a, b, "--json", status=1).stdout, parse_constant=pytest.fail)["tensors"][0]
    assert (row["verdict"], row["at"], row["steps"][0]["l2"]) == ("nonfinite", 2, None)
