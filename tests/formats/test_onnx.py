import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tensorwright as tw

DATA = Path(__file__).parents[1] / "data/onnx"
TYPES = [name for name in TensorProto.DataType.keys() if name not in ("UNDEFINED", "STRING")]  # noqa: SIM118


def save(path, nodes=(), initializers=(), functions=(), **graph):
    graph = helper.make_graph(nodes, "main", [], [], initializers, **graph)
    path.write_bytes(helper.make_model(graph, functions=functions).SerializeToString())
    return path


def tensor(name, *shape, dtype=np.float32):
    return numpy_helper.from_array(np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype), name)


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5), (67, 71)])
def test_every_type_raw_and_typed_agrees_with_onnx(tmp_path, shape):
    protos = []
    for name in TYPES:
        kind = TensorProto.DataType.Value(name)
        values = np.random.default_rng(0).normal(0, 300, shape).astype(np.int64)
        values = (abs(values) + 1 if name == "FLOAT8E8M0" else values).astype(helper.tensor_dtype_to_np_dtype(kind))
        protos += [numpy_helper.from_array(values, f"{name} raw"), helper.make_tensor(name, kind, shape, values)]
    with tw.open(save(tmp_path / "model", initializers=protos)) as model:
        for proto in protos:
            ours, theirs = np.asarray(model[proto.name]), numpy_helper.to_array(proto)
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), proto.name
            np.testing.assert_array_equal(ours.astype(np.complex128), theirs.astype(np.complex128), proto.name)


def test_constants_in_every_spelling(tmp_path):
    sparse = helper.make_sparse_tensor(tensor("", 2), numpy_helper.from_array(np.array([[0, 1], [1, 2]])), [2, 3])
    values = {
        "value_float": 0.5,
        "value_floats": [1.5, 2.5],
        "value_int": -3,
        "value_ints": [-1, 1 << 40],
        "value_string": b"a",
        "value_strings": [b"b", b""],
    }
    nodes = [helper.make_node("Constant", [], [key], **{key: value}) for key, value in values.items()]
    nodes.append(helper.make_node("Constant", [], ["sparse"], sparse_value=sparse))
    flat = helper.make_sparse_tensor(tensor("flat", 2), numpy_helper.from_array(np.array([0, 3])), [2, 2])
    with tw.open(save(tmp_path / "model", nodes, sparse_initializer=[flat])) as model:
        found = {name: np.asarray(tensor).tolist() for name, tensor in model.items()}
    assert found == values | {"sparse": [[0, 1, 0], [0, 0, 2]], "flat": [[1, 0], [0, 2]]}


def test_attributes_are_plain_and_compare_equal(tmp_path):
    given = {"eps": 1e-5, "top": np.inf, "odd": np.nan, "zero": 0, "axes": [-1, 2], "mode": "é", "names": ["a"]}
    node = helper.make_node("Op", [], ["y"], domain="my", fill=tensor("", 1), **given)
    with tw.open(save(tmp_path / "model", [node])) as model:
        [found] = model.graph.nodes
        assert (found.name, found.op) == ("my.Op_0", "my.Op")
        assert found.attributes == given | {"top": "inf", "odd": "nan", "fill": "float32[1]"}
        assert np.asarray(model["y/fill"]).tolist() == [1]


def test_branches_that_share_a_name_each_read_their_own_tensor(tmp_path):
    def branch(size):
        return helper.make_graph([helper.make_node("Neg", ["w"], ["out"])], "branch", [], [], [tensor("w", size)])

    node = helper.make_node("If", ["flag"], ["y"], then_branch=branch(2), else_branch=branch(3))
    with tw.open(save(tmp_path / "model", [node])) as model:
        shapes = {key: model[graph.nodes[0].inputs[0]].shape for key, graph in model.graph.nodes[0].subgraphs.items()}
    assert shapes == {"then_branch": (2,), "else_branch": (3,)}


def test_a_function_is_a_graph_and_keeps_its_constants(tmp_path):
    body = [helper.make_node("Constant", [], ["w"], value=tensor("", 3)), helper.make_node("Add", ["i", "w"], ["o"])]
    function = helper.make_function("local", "Shift", ["i"], ["o"], body, [])
    call = helper.make_node("Shift", ["w"], ["y"], domain="local")
    with tw.open(save(tmp_path / "model", [call], [tensor("w", 2)], [function])) as model:
        assert [graph.name for graph in model.graphs] == ["main", model.graph.nodes[0].op]
        assert model[model.graphs[1].nodes[1].inputs[1]].shape == (3,)
        assert model["w"].shape == (2,)


def test_initializers_listed_as_inputs_are_not_inputs():
    with tw.open(DATA / "conv-opset7/model.onnx") as model:
        assert [(v.name, v.shape, v.dtype) for v in model.graph.inputs] == [("input", (2, 3, 6, 10), "float32")]
        assert model.metadata["opsets"] == {"ai.onnx": 7}
        assert model.producer == "pytorch 2.13.0"
        assert [name for name in model if model[name].role == "buffer"] == ["bn1.running_mean", "bn1.running_var"]


def test_weights_are_told_from_constants():
    with tw.open(DATA / "transformer-dynamic/model.onnx") as model:
        initializers = {tensor.name for tensor in onnx.load(model.path).graph.initializer}
        assert {name for name in model if model[name].role == "weight"} == initializers
        assert model.graph.inputs[0].shape == ("batch", "time")
    with tw.open(DATA / "constant-node-weights/model.onnx") as model:
        assert {name: tensor.role for name, tensor in model.items()} == {"w": "weight", "b": "weight"}


def test_scales_line_up_with_their_codes(tmp_path):
    nodes = [
        helper.make_node("DequantizeLinear", ["rows", "s", "z"], ["a"], axis=0),
        helper.make_node("DequantizeLinear", ["blocks", "bs"], ["b"], axis=-1, block_size=2),
        helper.make_node("MatMulInteger", ["x", "w_quantized", "", "w_zero_point"], ["c"]),
    ]
    codes = [tensor(name, 4, 4, dtype=np.int8) for name in ("rows", "blocks", "w_quantized")]
    zeros = [tensor(name, 4, dtype=np.int8) for name in ("z", "w_zero_point")]
    scales = [tensor("s", 4), tensor("bs", 4, 2), tensor("w_scale", 4)]
    with tw.open(save(tmp_path / "model", nodes, codes + zeros + scales)) as model:
        rows, blocks, columns = (model[proto.name].quantization for proto in codes)
        assert (rows.scale.shape, rows.zero_point.shape) == ((4, 1), (4, 1))
        assert (blocks.scale.shape, blocks.zero_point, blocks.block) == ((4, 2), None, (1, 2))
        assert (columns.scale.shape, columns.zero_point.shape) == ((1, 4), (1, 4))
        assert {model[proto.name].role for proto in zeros + scales} == {"buffer"}


def test_lost_external_data_names_the_file_and_the_tensors(tmp_path):
    folder = shutil.copytree(DATA / "external-data", tmp_path / "case")
    data = folder / "weights.bin"
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(tw.FormatError, match=r"weights\.bin is cut short.* lost 'w2';"):
        tw.open(folder / "model.onnx")
    data.unlink()
    with pytest.raises(tw.FormatError, match=r"weights\.bin is missing.* lost 'w1', 'w2';"):
        tw.open(folder / "model.onnx")


def test_external_data_outside_the_folder_is_refused(tmp_path):
    (tmp_path / "other.bin").write_bytes(bytes(8))
    (tmp_path / "inner").mkdir()
    proto = TensorProto(name="w", dims=[2], data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    proto.external_data.add(key="location", value="../other.bin")
    with pytest.raises(tw.FormatError, match="outside its folder"):
        tw.open(save(tmp_path / "inner/model", initializers=[proto]))


@pytest.mark.parametrize("values", [{"raw_data": bytes(8)}, {"int64_data": [1, 2, 3]}, {}])
def test_values_that_do_not_fill_their_shape_are_refused(tmp_path, values):
    proto = TensorProto(name="w", dims=[2], data_type=TensorProto.INT64, **values)
    with pytest.raises(tw.FormatError, match=r"'w' of shape \(2,\) needs"):
        tw.open(save(tmp_path / "model", initializers=[proto]))


def test_listing_imports_no_heavy_package():
    script = "import sys, tensorwright as tw; tw.open(sys.argv[1]).layers; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, DATA / "bilstm-2layer/model.onnx"], text=True)
    assert not {"numpy", "onnx", "google.protobuf"} & set(modules.split())


@pytest.mark.external
def test_a_published_model_agrees_with_the_onnx_package():
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    expected = {tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
    assert len(expected) > 100
    with tw.open(path) as model:
        np.testing.assert_equal({name: np.asarray(model[name]) for name in expected}, expected)
