import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

RULES = {
    "transposed": ("transposed", lambda w: w.T),
    "halves swapped": ("reordered", lambda w: np.roll(w, len(w) // 2, 0)),
    "gates in the order i, o, f, g": ("reordered", lambda w: w.reshape(4, -1)[[0, 3, 1, 2]].reshape(w.shape)),
    "rows reordered within heads: 4 heads": (
        "reordered",
        lambda w: w.reshape(4, 2, len(w) // 8, -1).swapaxes(1, 2).reshape(w.shape),
    ),
    "columns reversed": ("reordered", lambda w: w[:, ::-1]),
    "rows reordered: 2 of": ("reordered", lambda w: w[[1, 0, *range(2, len(w))]]),
    "cast to bfloat16": ("cast", lambda w: w.astype(bfloat16)),
    "cast to float16": ("cast", lambda w: w.astype(np.float16)),
    "cast to float8_e4m3fn": ("cast", lambda w: w.astype(float8_e4m3fn)),
    "cast to bfloat16 and back": ("cast", lambda w: w.astype(bfloat16).astype(np.float32)),
    "scaled by 0.125": ("scaled", lambda w: w * 0.125),
    "scaled by 0.9999": ("scaled", lambda w: w * 0.9999),
    "scaled by -1": ("scaled", lambda w: -w),
    "scaled by 0.333333": ("scaled", lambda w: w / 3),
    "shifted by 1": ("shifted", lambda w: w + 1),
    "shifted by -0.001": ("shifted", lambda w: w - 0.001),
}


@pytest.mark.parametrize("shape", [(16, 16), (1024, 600)])
@pytest.mark.parametrize("words", RULES)
def test_a_rule_is_named_only_if_it_accounts_for_everything(compare, normal, words, shape):
    kind, rule = RULES[words]
    w = normal(*shape)
    row = compare(w, rule(w)).tensors[0]
    assert row.verdict in ("changed", "reshaped")
    assert row.relation == kind
    assert words in row.detail
    spoilt = rule(w).copy()
    spoilt[-1, -1] = 7
    assert compare(w, spoilt).tensors[0].relation is None


@pytest.mark.parametrize("dtype", [bfloat16, np.float16])
def test_rules_hold_through_coarse_rounding(compare, normal, dtype):
    w = normal(64, 64).astype(dtype)
    wide = w.astype(np.float32)
    assert compare(w, (wide + 1).astype(dtype)).tensors[0].detail == "shifted by 1"
    assert compare(w, (wide * 0.3).astype(dtype)).tensors[0].detail == "scaled by 0.3"


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
@pytest.mark.parametrize("rate", [1e-6, 1e-2, 1])
def test_training_is_no_relation(compare, normal, dtype, rate):
    before = {f"w{k}": normal(8 + k) for k in range(200)}
    after = {name: w + rate * normal(len(w)) for name, w in before.items()}
    result = compare(*({name: w.astype(dtype) for name, w in model.items()} for model in (before, after)))
    assert {row.relation for row in result.tensors} == {None}


def test_a_kernel_in_another_layout(compare, normal):
    w = normal(3, 3, 4, 5)
    assert "transposed with the axes (3, 2, 0, 1)" in compare(w, w.transpose(3, 2, 0, 1)).tensors[0].detail
    assert compare(w, w[::-1, ::-1]).tensors[0].detail == "kernel positions reversed"


def test_a_reshape_is_not_a_transpose(compare, normal):
    w = normal(4, 6)
    row = compare(w, w.reshape(6, 4)).tensors[0]
    assert (row.verdict, row.relation) == ("reshaped", None)
    assert "same order" in row.detail
    assert compare(w[:1], w[:1].T).tensors[0].relation == "transposed"


def test_a_cast_without_loss_keeps_the_values_and_is_said(compare, normal):
    w = normal(4, 4).astype(bfloat16)
    result = compare(w, w.astype(np.float32))
    assert (result.tensors[0].verdict, result.tensors[0].relation) == ("unchanged", "cast")
    assert "type of 1 changed" in str(result)
