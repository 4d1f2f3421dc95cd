import json

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tensorwright as tw


@pytest.fixture
def merge(save, normal, tmp_path):
    """Check a merge made with `scale`, of an adapter that asks for 16 / 4."""

    def check(scale, dtype=np.float32, config=None, up=None, spoil=None):
        base = {"layers.0.q.weight": 0.02 * normal(48, 32), "layers.0.norm.weight": normal(32)}
        base = {name: w.astype(dtype) for name, w in base.items()}
        down, up = 0.1 * normal(4, 32), 0.001 * normal(48, 4) if up is None else up
        halves = {"A": down, "B": up}
        save(
            "adapter/adapter_model.safetensors",
            {f"base_model.model.layers.0.q.lora_{k}.weight": w for k, w in halves.items()},
        )
        (tmp_path / "adapter/adapter_config.json").write_text(json.dumps({"r": 4, "lora_alpha": 16} | (config or {})))
        merged = base | {"layers.0.q.weight": (base["layers.0.q.weight"] + scale * up @ down).astype(dtype)}
        if spoil:
            merged[spoil] = merged[spoil] + 0.001 * normal(*merged[spoil].shape)
        return tw.diff(save("base", base), tmp_path / "adapter", save("merged", merged))

    return check


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
@pytest.mark.parametrize(("scale", "status"), [(4, "applied"), (0, "not applied"), (8, "misscaled"), (1, "misscaled")])
def test_statuses(merge, dtype, scale, status):
    result = merge(scale, dtype)
    (check,) = result.adapter
    assert (check.status, result.finding) == (status, status != "applied")
    assert check.fitted_scale == pytest.approx(scale, rel=0.1)
    assert str(result).startswith("The adapter was applied" if status == "applied" else "The adapter was not applied")


def test_the_scale_follows_the_configuration(merge):
    assert merge(8, config={"use_rslora": True}).adapter[0].status == "applied"
    assert merge(1, config={"alpha_pattern": {"0.q": 4}}).adapter[0].status == "applied"


def test_other_changes_are_findings(merge):
    assert merge(4, spoil="layers.0.q.weight").adapter[0].status == "differs"
    result = merge(4, spoil="layers.0.norm.weight")
    assert (result.finding, [row.name for row in result.unexplained]) == (True, ["layers.0.norm.weight"])


def test_an_untrained_adapter(merge):
    result = merge(4, up=np.zeros((48, 4), np.float32))
    assert result.finding
    assert str(result).startswith("The adapter does nothing")


@pytest.mark.parametrize("status", ["applied", "not applied", "differs"])
def test_a_head_that_the_adapter_holds_whole(save, normal, status):
    base, head, up, down = (
        {"q.weight": normal(8, 8), "fc.weight": normal(2, 8)},
        normal(2, 8),
        normal(8, 2),
        normal(2, 8),
    )
    adapter = {"q.lora_A.weight": down, "q.lora_B.weight": up, "base_model.model.fc.weight": head}
    heads = {"applied": head.astype(bfloat16), "not applied": base["fc.weight"], "differs": normal(2, 8)}
    merged = {"q.weight": base["q.weight"] + up @ down, "fc.weight": heads[status]}
    result = tw.diff(save("base", base), save("adapter", adapter), save("merged", merged))
    assert ([check.status for check in result.adapter], result.finding) == (["applied", status], status != "applied")
