import shutil
from pathlib import Path

import numpy as np
import pytest

import tensorwright as tw

DATA = Path(__file__).parents[1] / "data/openvino"
TYPES = "boolean bf16 f16 f32 f64 i4 i8 i16 i32 i64 u1 u2 u3 u4 u6 u8 u16 u32 u64 nf4 f8e4m3 f8e5m2 f4e2m1 f8e8m0"

OLD = """<net name="old" version="{version}" batch="1"><layers>
<layer id="0" name="in" type="Input" precision="FP32">
  <output><port id="0"><dim>1</dim><dim>4</dim><dim>5</dim><dim>5</dim></port></output></layer>
<layer id="1" name="conv" type="Convolution" precision="FP32">{data}
  <input><port id="1"><dim>1</dim><dim>4</dim><dim>5</dim><dim>5</dim></port></input>
  <output><port id="2"><dim>1</dim><dim>6</dim><dim>3</dim><dim>5</dim></port></output>{blobs}</layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="1"/></edges></net>"""
BLOBS = '<weights offset="0" size="144"/><biases offset="144" size="24"/>'


def test_every_element_type_agrees_with_openvino(tmp_path):
    import openvino as ov
    from openvino import opset13, passes

    constants = {"string": ov.op.Constant(np.array(["ab", "", "cé"]))}
    for name in TYPES.split():
        raw = ov.Tensor(getattr(ov.Type, name), [3, 7])
        top = 2 if name == "boolean" else 64 if name[0] in "fb" or raw.byte_size > 21 else 256
        raw.data.view(np.uint8).flat = np.random.default_rng(0).integers(1, top, raw.byte_size)
        constants[name] = ov.op.Constant(raw)
    for name, constant in constants.items():
        constant.friendly_name = name
    ov.save_model(ov.Model([*map(opset13.result, constants.values())], []), tmp_path / "all.xml", False)
    widened = ov.Model([opset13.convert(constants[name], "f32") for name in TYPES.split()], [])
    passes.ConstantFolding().run_on_model(widened)
    with tw.open(tmp_path / "all.xml") as model:
        assert np.asarray(model["string"]).tolist() == [b"ab", b"", "cé".encode()]
        for name, result in zip(TYPES.split(), widened.results, strict=True):
            expected = result.input_value(0).node.data
            np.testing.assert_allclose(np.asarray(model[name]).astype(np.float32), expected, 1e-6, err_msg=name)


def test_a_compressed_weight_is_one_tensor_under_its_own_name():
    with tw.open(DATA / "v11-conv-f16/model.xml") as narrow, tw.open(DATA / "v11-conv-f32/model.xml") as wide:
        assert narrow["conv2.weight"].dtype == np.float16
        assert [(n.op, n.attributes) for n in narrow.graph.nodes] == [(n.op, n.attributes) for n in wide.graph.nodes]
        assert [tensor.role for tensor in narrow.values()] == ["weight"] * 3 + ["constant"] + ["weight"] * 2


def test_versions_give_the_same_attributes_however_they_space_them():
    with tw.open(DATA / "v10-conv-f16/model.xml") as old, tw.open(DATA / "v11-conv-f32/model.xml") as new:
        assert old.graph.nodes[0].attributes == new.graph.nodes[0].attributes
        assert old.graph.nodes[0].attributes["strides"] == [1, 2]
        assert (old.producer, old.metadata["ir_version"]) == ("OpenVINO 2021.4.2", 10)
        assert [(v.name, v.shape, v.dtype) for v in new.graph.outputs] == [("output", (2, 5), "float32")]


def test_bodies_are_subgraphs_that_hold_weights():
    with tw.open(DATA / "v11-tensor-iterator/model.xml") as model:
        [loop] = model.graph.nodes
        products = [node for node in loop.subgraphs["body"].nodes if node.op == "MatMul"]
        assert [model[node.inputs[1]].shape for node in products] == [(4, 5), (4, 4)]
        assert loop.attributes["port_map"][0]["axis"] == 1


def test_codes_have_their_scale():
    with tw.open(DATA / "v11-int4/model.xml") as model:
        scale = model["w4"].quantization.scale
        assert (scale.shape, scale.role, model["w4"].role) == ((1, 5), "buffer", "weight")


@pytest.mark.parametrize(
    "text",
    [
        OLD.format(version=6, data='<data kernel="3,1" output="6" group="2"/>', blobs=f"<blobs>{BLOBS}</blobs>"),
        OLD.format(version=2, data='<convolution_data kernel-x="1" kernel-y="3" output="6" group="2"/>', blobs=BLOBS),
    ],
)
def test_old_blobs_take_their_layers_shape(tmp_path, text):
    (tmp_path / "old.xml").write_text("\ufeff" + text, encoding="utf-8", newline="\r\n")
    np.arange(42, dtype=np.float32).tofile(tmp_path / "old.bin")
    with tw.open(tmp_path / "old.xml") as model:
        assert model["conv/weights"].shape == (6, 2, 3, 1)
        assert np.asarray(model["conv/biases"]).tolist() == list(range(36, 42))
        assert model.graph.nodes[0].inputs == ("in", "conv/weights", "conv/biases")
        assert [value.name for value in model.graph.outputs] == ["conv"]


def test_an_empty_constant_needs_no_type_and_no_bin(tmp_path):
    (tmp_path / "empty.xml").write_text("""<net version="11"><layers><layer id="0" name="none" type="Const">
        <data element_type="dynamic" shape="0" offset="0" size="0"/></layer></layers></net>""")
    with tw.open(tmp_path / "empty.xml") as model:
        assert np.asarray(model["none"]).shape == (0,)


def test_the_bin_opens_the_model():
    with tw.open(DATA / "v11-int4/model.bin") as by_bin, tw.open(DATA / "v11-int4/model.xml") as by_xml:
        assert list(by_bin) == list(by_xml)
        assert {path.name for path in by_bin.files} == {"model.xml", "model.bin"}


def test_a_lost_bin_is_named_with_its_tensors(tmp_path):
    folder = shutil.copytree(DATA / "v11-int4", tmp_path / "case")
    (folder / "model.bin").write_bytes(bytes(70))
    with pytest.raises(tw.FormatError, match=r"model\.bin is cut short, at 70 bytes of 76.* lost 'Reshape_51624';"):
        tw.open(folder / "model.xml")
    (folder / "model.bin").unlink()
    with pytest.raises(tw.FormatError, match=r"model\.bin is missing.* and 5 more"):
        tw.open(folder / "model.xml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE net [<!ENTITY a "b">]><net version="11"><layers/></net>', "entities"),
        ('<?xml version="1.0"?>\n<net version="1.9"><edge/></net>', "not a model"),
        ('<?xml version="1.0"?>\n<network/>', "not a model"),
    ],
)
def test_other_xml_is_refused(tmp_path, text, message):
    (tmp_path / "other.xml").write_text(text)
    with pytest.raises(tw.FormatError, match=message):
        tw.open(tmp_path / "other.xml")


def test_widened_codes_are_weights_and_equal_constants_are_not_listed_as_ties(tmp_path):
    import openvino as ov
    from openvino import opset13

    x = opset13.parameter([2, 3], np.int32)
    y = opset13.matmul(x, np.arange(9, dtype=np.int32).reshape(3, 3), False, False)
    for _ in range(2):
        y = opset13.transpose(y, np.array([1, 0]))
    ov.save_model(ov.Model([y], [x]), tmp_path / "model.xml")
    summary = tw.show(tmp_path / "model.xml")
    assert (summary.parameters, len(summary.ties)) == (9, 1)
    assert "Tied" not in str(summary)
