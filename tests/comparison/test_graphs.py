import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorwright as tw
from tensorwright.pairing.alignment import align


def chain(path, ops, naming):
    """Ops, each with attributes, one after another."""
    import onnx
    from onnx import helper

    nodes = []
    for k, (label, op, attributes) in enumerate(ops):
        name = {"kept": label, "numbered": f"{op}_{k}", "none": ""}[naming]
        inputs = [nodes[-1].output[0] if nodes else "x"] + ["w"] * (op == "Mul")
        nodes.append(helper.make_node(op, inputs, ["y" if k == len(ops) - 1 else f"v{k}"], name, **attributes))
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xy")
    weight = onnx.numpy_helper.from_array(np.float32([1, 2]), "w")
    onnx.save(helper.make_model(helper.make_graph(nodes, "chain", [x], [y], [weight])), path)
    return path


@pytest.mark.parametrize("naming", ["kept", "numbered", "none"])
@pytest.mark.parametrize("place", [0, 7, 30])
def test_an_insertion_and_an_attribute_are_two_findings(tmp_path, naming, place):
    block = [("Mul", {}), ("LeakyRelu", {"alpha": 0.25}), ("Tanh", {})]
    ops = [(f"n{k}", *op) for k, op in enumerate(block * 10)]
    edited = [*ops[:19], ("n19", "LeakyRelu", {"alpha": 0.5}), *ops[20:]]
    edited.insert(place, ("new", "Sigmoid", {}))
    a, b = chain(tmp_path / "a.onnx", ops, naming), chain(tmp_path / "b.onnx", edited, naming)
    result = tw.diff(a, b)
    assert [(c.change, c.op) for c in result.graph] == [("changed", "LeakyRelu"), ("added", "Sigmoid")]
    assert result.graph[0].detail == "alpha 0.25 to 0.5"
    assert result.finding
    assert [c.change for c in tw.diff(b, a).graph] == ["changed", "removed"]
    assert tw.diff(a, a).same


def test_a_rewired_node(tmp_path):
    import onnx

    a = chain(tmp_path / "a.onnx", [(name, "Tanh", {}) for name in "abc"], "kept")
    model = onnx.load(a)
    model.graph.node[2].input[0] = "v0"
    onnx.save(model, tmp_path / "b.onnx")
    assert [(c.change, c.node) for c in tw.diff(a, tmp_path / "b.onnx").graph] == [("changed", "c")]


def test_keras_graphs(tmp_path):
    import keras

    def build(name, *middle, activation="relu"):
        layers = [keras.layers.Dense(3, activation=activation), *middle, keras.layers.Dense(3), keras.layers.Dense(2)]
        keras.Sequential([keras.Input((3,)), *layers]).save(tmp_path / name)
        return tmp_path / name

    first = build("a.keras")
    assert tw.diff(first, build("again.keras")).graph == []
    edited = build("b.keras", keras.layers.Dropout(0.5), activation="tanh")
    assert [(c.change, c.op) for c in tw.diff(first, edited).graph] == [("changed", "Dense"), ("added", "Dropout")]


@given(st.text("abc", max_size=12), st.text("abc", max_size=12))
def test_the_alignment_is_a_longest_common_subsequence(old, new):
    longest = np.zeros((len(old) + 1, len(new) + 1), int)
    for i, j in np.ndindex(len(old), len(new)):
        longest[i + 1, j + 1] = longest[i, j] + 1 if old[i] == new[j] else max(longest[i, j + 1], longest[i + 1, j])
    kept = align(old, new)
    assert len(kept) == longest[-1, -1]
    assert all(old[i] == new[j] for i, j in kept)
    assert all(list(side) == sorted(set(side)) for side in zip(*kept, strict=True))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("retrained", [False, True])
def test_weights_that_the_exporter_renumbered(tmp_path, retrained):
    import torch
    from torch import nn

    dense = [nn.Linear(4, 4, bias=False) for _ in range(3)]
    torch.onnx.export(nn.Sequential(*dense), (torch.zeros(1, 2, 4),), tmp_path / "a.onnx", dynamo=False)
    for layer in dense if retrained else ():
        layer.weight.data *= 2
    torch.onnx.export(nn.Sequential(nn.Tanh(), *dense), (torch.zeros(1, 2, 4),), tmp_path / "b.onnx", dynamo=False)
    result = tw.diff(tmp_path / "a.onnx", tmp_path / "b.onnx")
    expected = ("graph", "scaled by 2") if retrained else ("content", None)
    assert [(row.paired_by, row.detail) for row in result.tensors] == [expected] * 3
    assert [(c.change, c.op) for c in result.graph] == [("added", "Tanh")]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Clip(a, b)", "Clip(a, , b)"),
        [f"If(c) <then_branch = t () => (float u) {{u = Neg({x})}}, else_branch = e () => (float v) {{v = Abs(a)}}>"
         for x in "ab"],
    ],
)  # fmt: skip
def test_inputs_that_moved_past_an_absent_one_or_in_a_branch(tmp_path, before, after):
    import onnx

    for name, call in (("a.onnx", before), ("b.onnx", after)):
        graph = onnx.parser.parse_graph(f"g (float a, float b, bool c) => (float y) {{y = {call}}}")
        onnx.save(onnx.helper.make_model(graph), tmp_path / name)
    assert [c.change for c in tw.diff(tmp_path / "a.onnx", tmp_path / "b.onnx").graph] == ["changed"]
