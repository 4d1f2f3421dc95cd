import struct
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import t7
from t7 import Object

import tensorwright as tw

DATA = Path(__file__).parents[1] / "data/torch7"
ENCODINGS = [{}, {"long_bytes": 4}, {"text": True}]


def linear(**more):
    weight, bias = np.ones((2, 3), "f4"), np.ones(2, "f4")
    return Object("nn.Linear", bias=bias, weight=weight, gradWeight=weight * 0, output=np.ones(2, "f4"), **more)


def sequential(*modules, kind="nn.Sequential"):
    return Object(kind, modules=list(modules))


def roles(model):
    return {name: tensor.role for name, tensor in model.items()}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_long_storages_and_their_views(tmp_path, encoding):
    rng = np.random.default_rng(0)
    reals, longs = rng.normal(size=(300, 200)).astype("f4"), rng.integers(-(2**31), 2**31, 70_000)
    reals[0, :3] = np.nan, np.inf, -0.0
    saved = {"a": reals, "b": reals.T[5:, 100::3], "c": longs, "d": longs[65_000:], "e": np.arange(40, dtype="u1")}
    with tw.open(t7.save(tmp_path / "m", saved, **encoding)) as model:
        for name, array in saved.items():
            assert (model[name].dtype, np.asarray(model[name]).tobytes()) == (array.dtype, array.tobytes())


def test_ascii_with_windows_line_endings(tmp_path):
    path = t7.save(tmp_path / "m", {"w": np.arange(3.0), "name": "x"}, text=True)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with tw.open(path) as model:
        assert (np.asarray(model["w"]).tolist(), model.metadata) == ([0, 1, 2], {"name": "x"})
    t7.save(path, {"w": np.array([10, 1], "u1")}, text=True)  # raw bytes, which the conversion spoils
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(tw.FormatError, match="line endings"):
        tw.open(path)


def test_a_column_of_numbers_is_not_claimed(tmp_path):
    (tmp_path / "labels").write_text("3\n1\n2\n2\n1\n4\n1\n3\n")
    with pytest.raises(tw.FormatError, match="not a model"):
        tw.open(tmp_path / "labels")


def test_names_roles_and_metadata_of_a_checkpoint(tmp_path):
    layer = linear(kernel=np.ones(3), gain=np.ones(1), gradGain=np.ones(1), gradInput=np.ones(0))
    saved = {"best": layer, "net": sequential(*[Object("nn.Tanh")] * 9, layer), "epoch": 3, "opt": {"sizes": [1, 2]}}
    saved |= {"adam": {"m": np.ones(8), "denom": np.ones(8)}, "f": t7.Function(b"\x1bLJ", {"mean": np.ones(3)})}
    saved["self"] = saved
    with tw.open(t7.save(tmp_path / "m", saved)) as model:
        inside = {"weight": "weight", "bias": "weight", "gain": "weight", "kernel": "buffer", "output": "work"}
        inside |= {"gradWeight": "gradient", "gradGain": "gradient"}
        outside = {"adam.m": "optimizer", "adam.denom": "optimizer", "f.mean": "weight"}
        assert roles(model) == {f"net.modules.10.{key}": role for key, role in inside.items()} | outside
        assert model.metadata == {"epoch": 3, "opt": {"sizes": [1, 2]}}


def test_shared_weights_are_ties():
    with tw.open(DATA / "shared/model.t7") as model:
        assert model.ties["modules.1.modules.2.modules.1.weight"] == "modules.1.modules.1.modules.1.weight"
        assert model.ties["modules.6.weight"] == "modules.4.weight"
        assert "modules.3.weight" not in model.ties  # a transposed view


def test_a_view_may_not_leave_its_storage(tmp_path):
    path = t7.save(tmp_path / "m", {"w": np.ones(5, "f4"), "after": np.ones(50, "f4")})
    path.write_bytes(path.read_bytes().replace(struct.pack("<3q", 5, 1, 1), struct.pack("<3q", 5, 1, 2)))
    with pytest.raises(tw.FormatError, match="outside its storage"):
        tw.open(path)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_no_cut_passes_for_a_file_with_the_other_width_of_long(tmp_path, encoding):
    first = Object("nn.Identity", output=np.ones(0), gradInput=np.ones(0))
    data = t7.save(tmp_path / "m", Object("nn.Net", a=np.ones(0), b=first, c=linear()), **encoding).read_bytes()
    for size in range(len(data)):
        (tmp_path / "m").write_bytes(data[:size])
        with pytest.raises(tw.FormatError):
            tw.open(tmp_path / "m")


def test_bytes_after_the_object_are_mentioned(tmp_path):
    path = t7.save(tmp_path / "m", linear())
    path.write_bytes(path.read_bytes() * 2)
    with tw.open(path) as model:
        assert "weight" in model and "passed over" in model.notes[0]


def test_a_class_that_writes_itself_is_named(tmp_path):
    custom = Object("my.Thing")
    custom.fields = 7
    with pytest.raises(tw.FormatError, match=r"'my\.Thing' has a `write` method"):
        tw.open(t7.save(tmp_path / "m", [custom, "more"]))


def test_containers_open_into_a_graph(tmp_path):
    block = sequential(sequential(linear(), Object("nn.Identity"), kind="nn.ConcatTable"), Object("nn.CAddTable"))
    view = Object("nn.View", size=t7.Storage(np.array([-1, 2])), train=True)
    with tw.open(t7.save(tmp_path / "m", sequential(view, block, sequential(linear(), kind="my.Loop")))) as model:
        view, fc, identity, add, loop = model.graph.nodes
    assert (view.inputs, view.attributes) == (("input",), {"size": [-1, 2]})
    assert fc.inputs == (view.name, f"{fc.name}.weight", f"{fc.name}.bias")
    assert (add.op, add.inputs) == ("nn.CAddTable", (fc.name, identity.name))
    assert [node.op for node in loop.subgraphs["1"].nodes] == ["nn.Linear"]


def test_nngraph_from_real_torch():
    with tw.open(DATA / "nngraph/model.t7") as model:
        graph, known = model.graph, set(model)
    assert [value.name for value in graph.inputs] == ["input[1]", "input[2]"] and len(graph.outputs) == 2
    known.update(value.name for value in graph.inputs)
    for node in graph.nodes:
        assert known.issuperset(node.inputs)
        known.update(node.outputs)


def test_a_long_nngraph_keeps_the_order_of_arguments(tmp_path):
    data = [{"mapindex": []}]
    for _ in range(3000):
        data.append({"module": Object("nn.CSubTable", bias=np.ones(1)), "mapindex": [data[-1], data[0]]})
    nodes = [Object("nngraph.Node", data=entry) for entry in data]
    for node, after in pairwise(nodes):
        node.fields["children"] = [after]
    root = Object("nn.gModule", innode=nodes[0], outnode=nodes[-1], forwardnodes=nodes)
    with tw.open(t7.save(tmp_path / "m", root)) as model:
        last = "forwardnodes.3001.data.module"
        assert roles(model)[f"{last}.bias"] == "weight"
        assert model.graph.nodes[-1].inputs == ("forwardnodes.3000.data.module", "input", f"{last}.bias")


def test_sharing_at_every_level_is_listed_once_and_not_unrolled(tmp_path):
    module = linear()
    for _ in range(60):
        module = sequential(module, module)
    with tw.open(t7.save(tmp_path / "m", module)) as model, pytest.raises(tw.FormatError, match="repeats its modules"):
        assert len(model) == 4
        _ = model.graph


def test_a_table_whose_count_is_a_brace_is_not_safetensors(tmp_path):
    with tw.open(t7.save(tmp_path / "m", [np.ones(1, "f4") for _ in range(ord("{"))])) as model:
        assert (model.format, len(model)) == ("torch7", 123)


@pytest.mark.parametrize("version", [1, 3])
def test_a_model_saved_from_several_gpus(tmp_path, version):
    weight, devices = np.ones((2, 3), "f4"), [1, 2]
    parallel = Object("nn.DataParallelTable", modules=[Object("nn.Linear", weight=weight)], gpuAssignments=devices)
    parallel.fields |= {"impl": Object("nn.DataParallelTable.Basic", dpt=parallel), "flattenedParams": [[weight[0]]]}
    parallel.version, parallel.before = version, [devices] if version > 1 else []
    with tw.open(t7.save(tmp_path / "m", {"net": parallel, "epoch": 3})) as model:
        assert roles(model) == {"net.modules.1.weight": "weight", "net.flattenedParams.1.1": "work"}
        assert model.metadata == {"epoch": 3} and [node.op for node in model.graph.nodes] == ["nn.Linear"]
