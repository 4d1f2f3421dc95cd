import shutil

import numpy as np
import pytest
from samples import DATA

import tensorwright as tw
from tensorwright.formats import NotAModelError
from tensorwright.formats.tensorflow.nodes import NodeDef
from tensorwright.storage.sources import File

CASES = DATA / "tensorflow"


def const(name, tensor):
    return f'node {{ name: "{name}" op: "Const" attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} }}\n'


def length_delimited(number, payload):
    size, code = len(payload), b""
    while size >= 0x80:
        size, code = size >> 7, code + bytes([size & 0x7F | 0x80])
    return bytes([number << 3 | 2]) + code + bytes([size]) + payload


@pytest.mark.parametrize("file", ["constants.pb", "constants.pbtxt"])
def test_constants_of_every_encoding(file):
    with tw.open(CASES / "variants" / file) as model:
        assert np.asarray(model["short"]).tolist() == [1, 2, 2, 2, 2]
        assert np.asarray(model["strings"]).tolist() == [b"a\xff", b"", b"c"]
        types = [name.removesuffix("/whole") for name in model if name.endswith("/whole")]
        assert len(types) == 10
        for name in types:
            whole, filled = np.asarray(model[f"{name}/whole"]), np.asarray(model[f"{name}/filled"])
            assert whole.dtype.name == filled.dtype.name == name
            assert np.array_equal(whole, np.array([[1, -300, 0], [3, 100, -1]]).astype(whole.dtype))
            assert np.array_equal(filled, np.full((2, 3), whole[0, 1]))


def test_text_and_binary_give_one_graph():
    with tw.open(CASES / "tf1_frozen_pb/frozen.pb") as binary, tw.open(CASES / "tf1_frozen_pbtxt/frozen.pbtxt") as text:
        assert binary.graph == text.graph
        assert [value.name for value in (*binary.graph.inputs, *binary.graph.outputs)] == ["x", "shifted"]
        conv = next(node for node in binary.graph.nodes if node.op == "Conv2D")
        assert conv.inputs == ("x", "conv2d/kernel/read")
        assert conv.attributes["padding"] == "SAME"
        roles = {name: tensor.role for name, tensor in binary.items()}
    assert (roles["conv2d/kernel"], roles["batch_normalization/moving_mean"]) == ("weight", "buffer")
    assert "constant" in roles.values()


def test_text_as_people_save_it(tmp_path):
    text = "# a comment\n" + const("zeros", "dtype: DT_HALF tensor_shape { dim { size: 2 } }")
    text += const("list", "dtype: DT_INT64 tensor_shape { dim { size: 3 } } int64_val: [-1, 300]")
    (path := tmp_path / "graph.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    with tw.open(path) as model:
        assert {name: np.asarray(t).tolist() for name, t in model.items()} == {"zeros": [0, 0], "list": [-1, 300, 300]}


@pytest.mark.parametrize(
    ("tensor", "complaint"),
    [
        ('dtype: DT_FLOAT tensor_shape { dim { size: 2 } } tensor_content: "abcd"', "4 bytes do not fit"),
        ("dtype: DT_INT32 tensor_shape { dim { size: 1 } } int_val: [1, 2]", "lists 2 values"),
        ("dtype: DT_INT32 tensor_shape { dim { size: 99999999999 } } int_val: 1", "would expand"),
        ("dtype: DT_INT32 tensor_shape { dim { size: -1 } }", "impossible shape"),
    ],
)
def test_values_must_fit_their_shape(tmp_path, tensor, complaint):
    (path := tmp_path / "graph.pbtxt").write_text(const("c", tensor))
    with pytest.raises(tw.FormatError, match=complaint), tw.open(path) as model:
        np.asarray(model["c"])


@pytest.mark.parametrize("text", ['node { calculator: "Flow" }', "item { id: 1 }", "\n\nnode 3 failed\n"])
def test_other_text_is_not_claimed(tmp_path, text):
    (path := tmp_path / "other.pbtxt").write_text(text)
    with pytest.raises(NotAModelError):
        tw.open(path)


def test_a_large_constant_is_listed_unread(tmp_path, monkeypatch):
    weights, wrap = np.arange(1 << 20, dtype="float32"), length_delimited
    tensor = b"\x08\x01" + wrap(2, wrap(2, b"\x08\x80\x80\x40")) + wrap(4, weights.tobytes())
    node = wrap(1, b"w") + wrap(2, b"Const") + wrap(5, wrap(1, b"value") + wrap(2, wrap(8, tensor)))
    (path := tmp_path / "frozen.pb").write_bytes(wrap(1, node))
    sizes, read_into = [], File.read_into
    monkeypatch.setattr(File, "read_into", lambda file, at, out: sizes.append(len(out)) or read_into(file, at, out))
    with tw.open(path) as model:
        assert model.graph.nodes[0].attributes == {"value": {"shape": [1 << 20]}}
        assert sum(sizes) < 100_000
        assert np.array_equal(model["w"], weights)


def test_a_meta_graph_alone_declares_its_variables(tmp_path):
    with tw.open(shutil.copy(CASES / "tf1_basic_lstm/model.ckpt.meta", tmp_path)) as model:
        kernel = model["rnn/multi_rnn_cell/cell_0/basic_lstm_cell/kernel"]
        assert (model.format, len(model), kernel.shape) == ("tf-metagraph", 4, (12, 28))
        assert model.layers[0].settings == {"forget_bias": 1.0}
        with pytest.raises(tw.FormatError, match="only a checkpoint has values"):
            np.asarray(kernel)


def test_a_signature_is_the_ops_that_it_runs():
    with tw.open(CASES / "tf2_savedmodel_keras3/model/saved_model.pb") as model:
        assert model.format == "tf-savedmodel"
        assert model.outlines[0].inputs[0].shape == (None, 12, 9, 3)
        assert [value.name for value in model.outlines[0].outputs] == ["output_0"]
        reads = [node.inputs[0] for node in model.graph.nodes if node.op == "ReadVariableOp"]
        assert sorted(reads) == sorted(model)
        assert model.graph.outputs[0].name in {value for node in model.graph.nodes for value in node.outputs}


def test_a_flat_saved_models_signature_leaves_out_savers_and_initializers():
    with tw.open(CASES / "tf1_savedmodel/model") as model:
        served, whole = ({node.op for node in graph.nodes} for graph in model.graphs)
        assert "Conv2D" in served and {"SaveV2", "Assign"} <= whole - served
        assert len(model) == 11


def test_weights_captured_as_constants_are_listed():
    with tw.open(CASES / "variants/captured") as model:
        found = {name: np.asarray(tensor).tolist() for name, tensor in model.items()}
        [branching] = (node for node in model.graph.nodes if node.subgraphs)
        assert branching.attributes["then_branch"] == "cond_true"
        assert "add/y" in " ".join(node.name for node in branching.subgraphs["then_branch"].nodes)
    assert found == {"gain": 2, "Const": np.arange(12).reshape(4, 3).tolist(), "cond_true/cond/add/y": [5, 6, 7]}


def test_a_saved_model_without_its_variables_says_so(tmp_path):
    shutil.copy(CASES / "tf1_savedmodel/model/saved_model.pb", tmp_path)
    with tw.open(tmp_path) as model:
        assert model["dense/kernel"].shape == (30, 7)
        assert "variables.index is missing" in model.notes[0]


def test_a_saved_model_in_text_with_a_function_that_calls_itself(tmp_path):
    call = 'name: "call" op: "PartitionedCall" input: "x" attr { key: "f" value { func { name: "again" } } }'
    (tmp_path / "saved_model.pbtxt").write_text(f"""saved_model_schema_version: 1
        meta_graphs {{
          graph_def {{
            node {{ name: "x" op: "Placeholder" }}  node {{ {call} }}
            library {{ function {{
              signature {{ name: "again" input_arg {{ name: "x" }} output_arg {{ name: "y" }} }}
              node_def {{ {call} }}  ret {{ key: "y" value: "call:output:0" }}
            }} }}
          }}
          signature_def {{ key: "run" value {{
            inputs {{ key: "x" value {{ name: "x:0" }} }}  outputs {{ key: "y" value {{ name: "call:0" }} }}
          }} }}
        }}""")
    with tw.open(tmp_path) as model:
        assert [(graph.name, len(list(graph.walk()))) for graph in model.graphs] == [("run", 2), ("graph", 2)]


def test_attributes_do_not_depend_on_the_order_in_which_they_were_written(tmp_path):
    attributes = " ".join(f'attr {{ key: "{key}" value {{ i: 1 }} }}' for key in "cab")
    (tmp_path / "graph.pbtxt").write_text(f'node {{ name: "n" op: "Op" {attributes} }}')
    with tw.open(tmp_path / "graph.pbtxt") as model:
        assert list(model.graph.nodes[0].attributes) == ["a", "b", "c"]


def test_a_graph_whose_values_were_stripped_still_opens(tmp_path):
    text = 'node { name: "w" op: "Const" } node { name: "y" op: "Neg" input: "w" }'
    (tmp_path / "graph.pbtxt").write_text(text + const("b", "dtype: DT_FLOAT float_val: 2"))
    with tw.open(tmp_path / "graph.pbtxt") as model:
        assert (list(model), len(model.graph.nodes)) == (["b"], 3)
        assert "(1, such as w)" in model.notes[0]


def test_a_savers_nodes_are_neither_inputs_nor_outputs(tmp_path):
    text = 'node { name: "saver_filename" op: "Placeholder" } node { name: "s" op: "Call" input: "saver_filename" }'
    (tmp_path / "graph.pbtxt").write_text(text)
    [outline] = tw.show(tmp_path / "graph.pbtxt").outlines
    assert outline.inputs == outline.outputs == []


def test_show_reads_no_node_of_a_training_graph(tmp_path, monkeypatch):
    folder = shutil.copytree(CASES / "tf1_mlp_adam", tmp_path / "run")
    shutil.copy(CASES / "tf1_basic_lstm/model.ckpt.meta", folder / "model.ckpt-3.meta")
    monkeypatch.delattr(NodeDef, "parse")
    summary = tw.show(folder)
    assert summary.producer.startswith("TensorFlow 1.") and summary.outlines and not summary.notes


def test_a_typed_graph_may_have_single_quotes_and_its_fields_in_any_order(tmp_path):
    (tmp_path / "graph.txt").write_text("node { name: 'y' input: 'x' op: 'Neg' } node { op: 'Placeholder' name: 'x' }")
    with tw.open(tmp_path / "graph.txt") as model:
        assert [node.name for node in model.graph.nodes] == ["x", "y"]
