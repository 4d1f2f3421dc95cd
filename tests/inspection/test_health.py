import json

import numpy as np
import pytest

import tensorwright as tw
from tensorwright.core.elements import ELEMENTS
from tensorwright.core.tensor import Tensor, from_array
from tensorwright.core.values import Absent
from tensorwright.inspection.health import examine
from tensorwright.inspection.summary import Entry

ZEROS, MASK = np.zeros((4, 6), "float32"), np.triu(np.full((4, 4), -np.inf, "float32"), 1)


def remarks(*tensors):
    entries = [Entry(t.name, t.shape, t.element.name, t.role, t.nbytes) for t in tensors]
    examine(tw.Model("test", tensors), entries)
    return [entry.remark for entry in entries]


@pytest.mark.parametrize(
    ("name", "role", "values", "problem"),
    [
        ("fc.weight", "weight", [1, np.nan], "nonfinite"),
        ("fc.bias", "weight", [0, -np.inf], "nonfinite"),
        ("fc.weight", "weight", MASK, "nonfinite"),
        ("bn.running_var", "buffer", [1, np.inf], "nonfinite"),
        ("bn.running_mean", "buffer", [1, -np.inf], "nonfinite"),
        ("mask", "buffer", [0, np.nan], "nonfinite"),
        ("state.0.exp_avg", "optimizer", [1, np.inf], "nonfinite"),
        ("q_proj.lora_B.default.weight", "weight", ZEROS, "zeros"),
        ("q_proj.lora_B.default", "weight", ZEROS[:, :1], "zeros"),
        ("norm.weight", "weight", ZEROS[0], "zeros"),
        ("onnx::MatMul_12", "weight", ZEROS, "zeros"),
        ("fc.weight", "weight", [], "empty"),
    ],
)
def test_ill_health(name, role, values, problem):
    [remark] = remarks(from_array(name, np.array(values, "float32"), role))
    assert (remark.problem, remark.unhealthy) == (problem, True)


@pytest.mark.parametrize(
    ("name", "role", "values", "problem"),
    [
        ("fc.bias", "weight", ZEROS[0], "zeros"),
        ("gru/gru_cell/bias", "weight", ZEROS, "zeros"),
        ("bn/beta", "weight", ZEROS[0].reshape(1, 6, 1, 1), "zeros"),
        ("/rnn/Constant_output_0", "weight", ZEROS, "zeros"),
        ("bn.num_batches_tracked", "buffer", 0, "zeros"),
        ("state.0.exp_avg", "optimizer", ZEROS, "zeros"),
        ("shape", "constant", [], "empty"),
        ("fc._extra_state", "weight", [], "empty"),
        ("attn.bias", "buffer", MASK, "nonfinite"),
        ("w3", "weight", MASK, "nonfinite"),
        ("Clip/max", "constant", np.inf, "nonfinite"),
        ("output", "work", [1, np.nan], "nonfinite"),
    ],
)
def test_what_is_ordinary_is_mentioned_without_alarm(name, role, values, problem):
    [remark] = remarks(from_array(name, np.array(values, "float32"), role))
    assert (remark.problem, remark.unhealthy) == (problem, False)


def test_a_weight_without_values_never_passes_as_healthy():
    absent = Tensor("w", (2,), ELEMENTS["float32"], Absent("model.pt has no values for 'w'"))
    assert [bool(r and r.unhealthy) for r in remarks(absent, from_array("v", np.ones(2)))] == [True, False]
    with pytest.raises(tw.FormatError, match="no values for 'w'"):
        remarks(absent)


def test_the_command_exits_1_with_the_count_and_the_first_index(saved, cli):
    weight = np.ones((3, 4), "float32")
    weight[1, 2] = weight[2, 0] = np.nan
    path = saved({"fc.weight": weight, "fc.bias": np.zeros(3, "float32")})
    assert cli("show", path, "--stats", status=1).stdout.splitlines()[:3] == [
        "1 of 2 tensors is unhealthy.",
        "  fc.weight: 2 NaN in 12 values, the first at [1, 2]",
        "  Ordinary: fc.bias: all zeros",
    ]
    shown = json.loads(cli("show", path, "fc.bias", "--stats", "--json").stdout)
    assert shown["unhealthy"] == []
    assert shown["tensors"][0]["remark"] == {"problem": "zeros", "text": "all zeros", "unhealthy": False}


def test_a_file_without_tensors_is_not_called_healthy(saved):
    with pytest.raises(tw.RequestError, match="no tensors"):
        tw.show(saved({}), stats=True)
