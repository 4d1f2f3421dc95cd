import math
import zipfile
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorwright as tw
from tensorwright.core import blocks, progress
from tensorwright.inspection.tally import Tally, tally
from tensorwright.report.show.figures import number


def check(stats, values):
    """Against exact arithmetic, which nothing overflows."""
    exact = [Fraction(value) for value in values.ravel().tolist()]
    low, high, mean = min(exact), max(exact), sum(exact) / len(exact)
    variance = sum((value - mean) ** 2 for value in exact) / len(exact)
    assert (stats.min, stats.max) == (low, high)
    tiniest = Fraction(5e-324)
    assert abs(Fraction(stats.mean) - mean) <= (high - low) / 10**12 + abs(mean) / 10**15 + tiniest
    assert abs(Fraction(stats.std) ** 2 - variance) <= variance / 10**9 + 2 * tiniest * (high - low)
    assert sum(stats.histogram.counts) == len(exact)


def in_runs(runs):
    whole = Tally()
    for run in runs:
        whole.add(tally(run[None])[0])
    return whole.stats((whole.size,))


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("float32", 1, 0),
        ("float32", 5e37, 0),
        ("float32", 1e-42, 0),
        ("float32", 1, 1e6),
        ("float64", 3e307, 0),
        ("float64", 1e-318, 0),
        ("float64", 1, -1e15),
        ("float16", 1e4, 0),
        (ml_dtypes.bfloat16, 1e30, 0),
        ("int8", 30, 0),
        ("int64", 3, 2**62),
        ("int64", 1e18, 0),
    ],
)
@pytest.mark.parametrize("size", [50, 9000])
def test_figures_are_right_at_any_magnitude_and_offset(saved, dtype, scale, offset, size):
    values = (np.random.default_rng(0).normal(size=size) * scale).astype(dtype) + np.array(offset, dtype)
    check(tw.show(saved({"w": values}), stats=True).tensors[0].stats, values)


floats = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.lists(floats, min_size=1, max_size=6), min_size=1, max_size=40))
def test_runs_of_any_floats_merge(runs):
    check(in_runs(map(np.array, runs)), np.concatenate(runs))


@given(st.lists(st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=6), min_size=1, max_size=20))
def test_runs_of_any_integers_merge(runs):
    arrays = [np.array(run, np.uint64) for run in runs]
    check(in_runs(arrays), np.concatenate(arrays))


def test_a_tensor_shared_among_threads_has_an_exact_histogram(saved, monkeypatch):
    monkeypatch.setattr(blocks, "SPAN", 2 * blocks.BLOCK)
    size = 5 * blocks.BLOCK + 7
    values = (np.random.default_rng(1).normal(size=size) * np.linspace(0.01, 9, size)).astype("float32")
    values[[4 * blocks.BLOCK + 5, -1]] = np.nan, -np.inf
    stats = tw.show(saved({"w": values}), stats=True).tensors[0].stats
    finite, histogram = values[np.isfinite(values)].astype("float64"), stats.histogram
    assert (stats.nan, stats.posinf, stats.neginf, stats.first_nonfinite) == (1, 0, 1, (4 * blocks.BLOCK + 5,))
    assert (stats.mean, stats.std) == pytest.approx((finite.mean(), finite.std()), rel=1e-10)
    assert list(histogram.counts) == np.histogram(finite, histogram.start + np.arange(9) * histogram.width)[0].tolist()


def test_small_tensors_tallied_together_keep_their_own_figures(saved):
    rng = np.random.default_rng(2)
    types = ["float32", "float16", "int32"]
    tensors = {f"t{k}": (rng.normal(size=3 + k % 2) * (k + 1)).astype(types[k % 3]) for k in range(1200)}
    tensors["t600"][1] = np.inf
    for entry in tw.show(saved(tensors), stats=True).tensors:
        values = tensors[entry.name]
        check(entry.stats, values[np.isfinite(values)])
        assert entry.stats.posinf == (entry.name == "t600")


def test_complex_values_count_by_magnitude_and_booleans_as_numbers(tmp_path):
    np.savez(tmp_path / "a.npz", z=np.array([3 + 4j, 1j], "complex64"), b=np.array([True, False]), s=np.array(["a"]))
    found = {entry.name: entry.stats for entry in tw.show(tmp_path / "a.npz", stats=True).tensors}
    assert (found["z"].min, found["z"].max, found["b"].mean, found["s"]) == (1, 5, 0.5, None)


@pytest.mark.parametrize("mode", ["stats", "values"])
def test_a_wrong_checksum_is_an_error_and_not_a_figure(tmp_path, mode):
    path = tmp_path / "a.npz"
    np.savez(path, w=np.ones((1100, 1000), "uint8"))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 2
    path.write_bytes(data)
    assert zipfile.ZipFile(path).testzip() == "w.npy"
    with pytest.raises(tw.FormatError, match="checksum"):
        tw.show(path, **{mode: True})


def test_progress_reaches_the_end(saved):
    reports = []
    token = progress.listener.set(lambda *report: reports.append(report))
    tw.show(saved({"a": np.ones(200_000, "float32"), "b": np.ones(5, "float32")}), stats=True)
    progress.listener.reset(token)
    assert max(reports) == (200_005, 200_005)


def test_a_folded_row_has_the_figures_of_all_its_tensors(saved):
    tensors = {f"h.{k}.w": np.array([k, k + 1], "float64") * 1e300 for k in range(40)}
    row = next(line for line in str(tw.show(saved(tensors), stats=True)).splitlines() if line.startswith("h.{0-39}.w"))
    assert row.split()[2:6] == ["0", "4.0e301", "2.0e301", "1.2e301"]


@given(floats)
def test_a_printed_figure_is_short_and_close(value):
    assert len(number(value)) <= 9
    assert math.isclose(Fraction(number(value)) / 2, value / 2, rel_tol=0.05, abs_tol=1e-322)
