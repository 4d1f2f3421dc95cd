import numpy as np
import pytest

import tensorwright as tw


def outline(result):
    return {row.name: (row.verdict, row.paired_by, row.names[-1]) for row in result.tensors}


@pytest.mark.parametrize("wrapped", ["module.{}", "module._orig_mod.{}", "state_dict.model.{}", "transformer.{}"])
def test_prefixes(compare, normal, wrapped):
    model = {"fc.weight": normal(3, 4), "fc.bias": normal(3)}
    result = compare(model, {wrapped.format(name): w + normal(*w.shape) for name, w in model.items()})
    assert outline(result) == {name: ("changed", "prefix", wrapped.format(name)) for name in model}
    assert "paired through a prefix" in str(result)


def test_a_layer_replaced_by_another_is_not_paired(compare, normal):
    body = {"body.weight": normal(4, 4), "body.bias": np.zeros(4)}
    result = compare(
        body | {"fc.weight": normal(4, 4), "fc.bias": np.zeros(4)},
        body | {"head.weight": normal(4, 4), "head.bias": np.zeros(4)},
    )
    assert sorted(row.verdict for row in result.tensors) == ["added"] * 2 + ["removed"] * 2 + ["unchanged"] * 2


def test_a_renamed_part_is_found_by_content_and_takes_its_changed_tensors_along(compare, normal):
    before = {"encoder.a.weight": normal(4, 4), "encoder.b.weight": normal(4, 4), "fc.weight": normal(2, 4)}
    after = {name.replace("encoder", "backbone"): w for name, w in before.items()} | {"backbone.b.weight": normal(4, 4)}
    assert outline(compare(before, after)) == {
        "encoder.a.weight": ("unchanged", "content", "backbone.a.weight"),
        "encoder.b.weight": ("changed", "renamed", "backbone.b.weight"),
        "fc.weight": ("unchanged", None, "fc.weight"),
    }


@pytest.mark.parametrize(("old", "new"), [((0, 1, 2), (4, 5, 6)), ((1, 2, 3), (2, 3, 4)), ((0, 1, 2), (3, 5, 9))])
def test_drifting_numbers_even_where_they_overlap(compare, normal, old, new):
    weights = [normal(4, 4) for _ in old]
    a, b = ({f"dense{f'_{n}' if n else ''}/kernel": w for n, w in zip(ns, weights, strict=True)} for ns in (old, new))
    assert [row[:2] for row in outline(compare(a, b)).values()] == [("unchanged", "numbering")] * 3


def test_a_removed_layer_is_not_drift(compare, normal):
    model = {f"dense_{n}/kernel": normal(4, 4) for n in (1, 2, 3)}
    result = compare(model, dict(list(model.items())[1:]))
    assert [row.verdict for row in result.tensors] == ["removed", "unchanged", "unchanged"]


def test_a_keras_model_built_twice(tmp_path):
    import keras

    weights = None
    for name in ("a.keras", "b.h5"):
        layers = [keras.Input((5, 3)), keras.layers.Bidirectional(keras.layers.LSTM(2)), keras.layers.Dense(4)]
        model = keras.Sequential([*layers, keras.layers.Dense(4), keras.layers.Dense(4)])
        weights = [w + 1 for w in weights] if weights else model.get_weights()
        model.set_weights(weights)
        model.save(tmp_path / name)
    result = tw.diff(tmp_path / "a.keras", tmp_path / "b.h5")
    assert [(row.paired_by, row.steps[0].max_abs) for row in result.tensors] == [("numbering", pytest.approx(1))] * 12


def test_a_tied_tensor_saved_once(tmp_path):
    import torch
    from safetensors.torch import save_file, save_model

    model = torch.nn.ModuleDict({"emb": torch.nn.Embedding(9, 4), "head": torch.nn.Linear(4, 9, bias=False)})
    model.head.weight = model.emb.weight
    torch.save(model.state_dict(), tmp_path / "tied.pt")
    save_model(model, tmp_path / "noted")
    save_file({"emb.weight": model.emb.weight}, tmp_path / "dropped")
    save_file({name: w.clone() for name, w in model.state_dict().items()}, tmp_path / "twice")
    for both in ("tied.pt", "twice"):
        for once in ("noted", "dropped"):
            for files in ((both, once), (once, both), (both, once, both)):
                result = tw.diff([tmp_path / name for name in files])
                assert [(row.verdict, row.paired_by) for row in result.tensors] in (
                    [("unchanged", None), ("unchanged", "tied")],
                    [("unchanged", "tied"), ("unchanged", None)],
                ), files
    save_file({"emb.weight": model.emb.weight, "head.weight": torch.randn(9, 4)}, tmp_path / "untied")
    assert tw.diff(tmp_path / "noted", tmp_path / "untied")["head.weight"].verdict == "changed"
    assert tw.diff(tmp_path / "untied", tmp_path / "dropped")["head.weight"].verdict == "removed"


@pytest.mark.parametrize(
    ("fused", "parts"),
    [
        ("h.0.attn.qkv.weight", [f"h.0.attn.{x}.weight" for x in "qkv"]),
        ("h.0.attn.in_proj_weight", [f"h.0.attn.{x}_proj.weight" for x in "qkv"]),
        ("h.0.attn.Wqkv.weight", [f"h.0.attn.self.{x}.weight" for x in ("query", "key", "value")]),
        ("h.0.mlp.gate_up_proj.weight", ["h.0.mlp.gate_proj.weight", "h.0.mlp.up_proj.weight"]),
    ],
)
def test_fused_against_split(compare, normal, fused, parts):
    split = {name: normal(8, 8) for name in parts}
    for files in ((split, {fused: np.concatenate([*split.values()])}), ({fused: np.vstack([*split.values()])}, split)):
        (row,) = compare(*files).tensors
        assert (row.verdict, row.paired_by) == ("unchanged", "fused")
    (row,) = compare(split, {fused: np.concatenate([*split.values()][::-1])}).tensors
    assert (row.verdict, row.relation) == ("changed", "reordered")


def test_a_layer_put_in_renumbers_those_after_it(compare, normal):
    first, last = normal(4, 8), normal(8, 2)
    before = {"dense/kernel": first, "dense_1/kernel": last}
    after = {"dense/kernel": first, "dense_1/kernel": normal(8, 8), "dense_2/kernel": last + 1}
    assert [(row.verdict, row.names[1]) for row in compare(before, after).tensors] == [
        ("unchanged", "dense/kernel"),
        ("changed", "dense_2/kernel"),
        ("added", "dense_1/kernel"),
    ]


@pytest.mark.parametrize(
    ("renamed", "conflicts"),
    [("b.0.query b.0.key b.1.query", 0), ("b.0.key b.0.query b.1.query", 2), ("b.1.query b.0.key b.0.query", 1)],
)
def test_equal_content_in_the_wrong_place(compare, normal, renamed, conflicts):
    before = {f"h.{name}_proj.weight": normal(4, 4) for name in ("0.q", "0.k", "1.q")}
    result = compare(before, {f"{name}.weight": w for name, w in zip(renamed.split(), before.values(), strict=True)})
    assert (len(result.conflicts), result.same) == (conflicts, not conflicts)
