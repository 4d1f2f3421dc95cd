import zipfile
from pathlib import Path

import numpy as np
import pytest

import tensorwright as tw

DATA = Path(__file__).parents[1] / "data/nnabla"


def contents(path):
    with tw.open(path) as model:
        return model.graphs, {name: np.asarray(tensor).tolist() for name, tensor in model.items()}


@pytest.mark.parametrize(
    "other", ["mlp-protobuf/model.nnp", "mlp-nntxt-inline/model.nntxt", "mlp-protobuf-whole/model.protobuf"]
)
def test_every_encoding_gives_one_graph(other):
    assert contents(DATA / other)[0] == contents(DATA / "mlp-h5/model.nnp")[0]


def test_a_binary_graph_is_read_by_function_type_not_by_field_number():
    with tw.open(DATA / "seed-protobuf-1.14/model.protobuf") as model:
        assert [(n.op, n.attributes["val"]) for n in model.graph.nodes] == [("AddScalar", 0.5), ("MulScalar", 2)]


def test_the_executors_network_comes_first_and_solver_state_is_apart():
    with tw.open(DATA / "train-valid-runtime/model.nnp") as model:
        assert [graph.name for graph in model.graphs] == ["MainRuntime", "Main", "MainValidation"]
        assert [value.name for value in model.graphs[1].inputs] == ["x", "t"]
        assert model.graphs[1].outputs[0].name == "loss"
        names = ("bn1/bn/gamma", "bn1/bn/mean", "Optimizer/bn1/bn/gamma/mean")
        assert [model[name].role for name in names] == ["weight", "buffer", "optimizer"]
        assert (model.metadata["max_epoch"], model.metadata["solver"]) == (7, "Adam")


def test_weights_keep_the_order_of_their_creation():
    with tw.open(DATA / "bare-h5/params.h5") as hdf5, tw.open(DATA / "bare-protobuf/params.protobuf") as binary:
        assert list(hdf5) == list(binary)
        assert next(iter(hdf5)) == "conv1/conv/W"


def test_parameters_without_values_are_mentioned():
    with tw.open(DATA / "bare-nntxt/net.nntxt") as model:
        assert "conv1/conv/W and 12 more" in model.notes[0]


def test_console_syntax_functions_out_of_order_and_left_out_arguments(tmp_path):
    text = """# by hand
    network { name: "n"
      variable { name: "x" type: "Buffer" shape: { dim:-1 dim: 3 } }
      function { name: "b" type: "Softmax" input: "h" output: "y" }
      function { name: "a" type: "Future" input: "x" output: "h" future_param: { k: 1 k: 2 } } }"""
    (tmp_path / "net.txt").write_text("\ufeff" + text, encoding="utf-8", newline="\r\n")
    with tw.open(tmp_path / "net.txt") as model:
        assert [(n.name, n.attributes) for n in model.graph.nodes] == [("a", {"k": ["1", "2"]}), ("b", {"axis": 0})]
        assert model.graph.inputs[0].shape == (None, 3)


@pytest.mark.parametrize("case", ["mlp-h5", "mlp-protobuf"])
def test_an_archive_that_was_unpacked_and_zipped_again(tmp_path, case):
    with (
        zipfile.ZipFile(DATA / case / "model.nnp") as old,
        zipfile.ZipFile(tmp_path / "again.zip", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        new.writestr("__MACOSX/model/._network.nntxt", b"\0\5\x16\7")
        for name in reversed(old.namelist()):
            new.writestr(f"model/{name}", old.read(name))
    assert contents(tmp_path / "again.zip") == contents(DATA / case / "model.nnp")


def test_a_changed_weight_fails_the_archives_checksum(tmp_path):
    data = (DATA / "mlp-protobuf/model.nnp").read_bytes()
    with tw.open(DATA / "mlp-protobuf/model.nnp") as model:
        bias = np.asarray(model["fc1/affine/b"]).tobytes()
    (tmp_path / "model.nnp").write_bytes(data.replace(bias, bias[::-1]))
    with tw.open(tmp_path / "model.nnp") as model, pytest.raises(tw.FormatError, match="checksum"):
        np.asarray(model["fc1/affine/b"])


@pytest.mark.parametrize("text", ['name: "LeNet"\nlayer { type: "Data" }', 'network {\n  host = "a"\n}', "version: 3"])
def test_other_text_is_not_claimed(tmp_path, text):
    (tmp_path / "net.prototxt").write_text(text)
    with pytest.raises(tw.FormatError, match="not a model"):
        tw.open(tmp_path / "net.prototxt")
