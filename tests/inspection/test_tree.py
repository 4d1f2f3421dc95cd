import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorwright as tw
from tensorwright.inspection.summary import Entry
from tensorwright.report.show.folding import tree


def ones(*shape):
    return np.ones(shape, "float32")


def mixture_of_experts():
    tensors = {"model.embed_tokens.weight": ones(50, 4)}
    for layer in range(24):
        tensors |= {f"model.layers.{layer}.self_attn.{part}_proj.weight": ones(4, 4) for part in "qkvo"}
        for expert in range(16 if layer else 0):
            prefix = f"model.layers.{layer}.mlp.experts.{expert}"
            tensors |= {f"{prefix}.{part}_proj.weight": ones(4, 3) for part in ("gate", "up", "down")}
    return tensors


def labels(branches, prefix=""):
    """Each folded name in full, with the names that it stands for."""
    found = {}
    for branch in branches:
        if branch.entries:
            found[prefix + branch.label] = [entry.name for entry in branch.entries]
        found |= labels(branch.children, prefix + branch.label)
    return found


def folded(shapes):
    return labels(tree([Entry(name, shape, "float32", "weight", 0) for name, shape in shapes.items()], fold=True))


def test_a_thousand_tensors_read_on_one_screen(saved):
    lines = str(tw.show(saved(mixture_of_experts()))).splitlines()
    assert len(lines) < 30
    assert max(map(len, lines)) <= 80
    assert any(line.split()[-3:] == ["mlp.experts.{0-15}.", "×16", f"{23 * 16 * 3 * 12:,}"] for line in lines)


def test_an_unhealthy_tensor_is_not_folded_away(saved):
    tensors = mixture_of_experts()
    tensors["model.layers.7.mlp.experts.3.up_proj.weight"][2, 1] = np.nan
    text = str(tw.show(saved(tensors), stats=True))
    assert "model.layers.7.mlp.experts.3.up_proj.weight: 1 NaN" in text
    assert "{1-6,8-23}. ×22" in text
    assert "{0-2,4-15}. ×15" in text


def test_numbered_layers_fold_unless_they_differ():
    shapes = {f"dense_{k}/kernel": (8, 9 if k == 20 else 8) for k in range(1, 41)}
    assert list(folded(shapes)) == ["dense_{1-19,21-40}/kernel", "dense_20/kernel"]


def test_several_numbers_fold_only_where_every_combination_exists():
    names = [f"block{b}_attn{a}" for b in range(3) for a in (1, 2)]
    assert list(folded(dict.fromkeys(names, (2,)))) == ["block{0-2}_attn{1-2}"]
    assert list(folded(dict.fromkeys(names[:3], (2,)))) == ["block0_attn{1-2}", "block1_attn1"]


def test_numbers_come_in_their_own_order_and_a_model_keeps_its_own():
    assert list(folded({"l1.w": (1,), "l10.w": (2,), "l2.w": (3,)})) == ["l1.w", "l2.w", "l10.w"]
    assert list(folded({"stem.w": (1,), "body.w": (2,), "head.w": (3,)})) == ["stem.w", "body.w", "head.w"]


@given(st.dictionaries(st.text("ab01./\0", max_size=7), st.sampled_from([(1,), (2,)]), max_size=30))
def test_any_names_each_appear_once_and_only_beside_their_like(shapes):
    entries = [Entry(name, shape, "float32", "weight", 0) for name, shape in shapes.items()]
    assert labels(tree(entries, fold=False)) == {name: [name] for name in shapes}
    groups = folded(shapes).values()
    assert sorted(name for group in groups for name in group) == sorted(shapes)
    assert all(len({shapes[name] for name in group}) == 1 for group in groups)


def test_what_does_not_fold_is_cut_short_around_its_findings(saved):
    tensors = {f"layer{k}.weight": ones(k + 1) for k in range(400)}
    tensors["layer200.weight"][:] = 0
    path = saved(tensors)
    lines = str(tw.show(path, stats=True)).splitlines()
    assert len(lines) < 120
    assert any(line.startswith("layer200.weight ") for line in lines)
    assert all(name in str(tw.show(path, all=True)) for name in list(tensors)[::50])


@pytest.mark.parametrize("name", ["m." * 10_000 + "w", "m" * 100_000, "9" * 5000], ids=["deep", "long", "digits"])
def test_extreme_names_stay_readable(saved, name):
    tensors = {f"{name}{k}": ones(2) for k in range(40)}
    assert len(str(tw.show(saved(tensors)))) < 1000
