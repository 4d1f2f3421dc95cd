import hashlib
import json
import struct

import numpy as np
import pytest
from samples import DATA

import tensorwright as tw
from tensorwright.formats.tflite import naming

CASES = DATA / "tflite"
RAMP = np.arange(1, 193, dtype="float32").reshape(6, 32)


def variant(name):
    return tw.open(CASES / f"variants/{name}.tflite")


def test_scales_lie_along_their_own_axis():
    facts = json.loads((CASES / "tf2_tflite_int8/case.json").read_text())
    quantized = [recorded for recorded in facts["tensors"] if "scales" in recorded]
    assert {recorded["quantized_dimension"] for recorded in quantized} == {0, 3}
    with tw.open(CASES / "tf2_tflite_int8/model.tflite") as model:
        by_content = {hashlib.sha256(np.asarray(tensor).tobytes()).hexdigest(): tensor for tensor in model.values()}
        for recorded in quantized:
            tensor = by_content[recorded["sha256"]]
            shape = [n if axis == recorded["quantized_dimension"] else 1 for axis, n in enumerate(tensor.shape)]
            assert np.array_equal(tensor.quantization.scale, np.reshape(recorded["scales"], shape))
            assert np.array_equal(tensor.quantization.zero_point, np.reshape(recorded["zero_points"], shape))
            assert tensor.role == "weight"
        assert model["arith.constant"].role == "constant"


@pytest.mark.parametrize("case", ["tf2_tflite_int8", "tf2_tflite_float16"])
def test_kernels_and_biases_take_their_layers_names(case):
    with tw.open(CASES / case / "model.tflite") as model:
        ranks = {name: tensor.ndim for name, tensor in model.items() if tensor.role == "weight"}
    layers = {"conv2d": 4, "depthwise_conv2d": 4, "dense": 2, "dense_1": 2}
    parts = (("kernel", 0), ("bias", 1))
    assert ranks == {f"sequential/{layer}/{part}": n or rank for layer, rank in layers.items() for part, n in parts}


def test_the_graph_names_ops_options_and_weights():
    with tw.open(CASES / "tf2_tflite_int8/model.tflite") as model:
        conv = next(node for node in model.graph.nodes if node.op == "CONV_2D")
        assert conv.inputs[1:] == tuple(model)[:2]
        assert conv.attributes.items() >= {"padding": "SAME", "activation": "RELU", "dilation_w": 1}.items()
        assert [node.op for node in model.graph.nodes].count("FULLY_CONNECTED") == 2


def test_inputs_and_outputs_have_the_names_that_callers_use():
    [signature] = tw.show(CASES / "tf2_tflite_int8/model.tflite").outlines
    assert (signature.name, [value.name for value in signature.outputs]) == ("serving_default", ["dense_1"])


@pytest.mark.parametrize(
    "stored",
    [
        "net/conv/Conv2D",
        "net/relu/Relu6;net/bn/batchnorm/mul_1;net/conv/convolution;",
        "net/bn/batchnorm/mul_1;net/conv/depthwise;;net/pad/Pad",
        "net/bn/FusedBatchNormV3;net/conv/depthwise;net/later/Conv2D",
    ],
)
def test_a_fused_kernel_belongs_to_the_first_layer_with_weights(stored):
    assert naming.layer_of(stored) == "net/conv"


@pytest.mark.parametrize(
    ("name", "expected", "encoding"),
    [
        ("outside", RAMP, None),
        ("sparse", RAMP * (RAMP % 11 == 0), "sparse"),
        ("blocks", RAMP * ((RAMP - 1) // 4 % 7 == 0), "sparse"),
    ],
)
def test_weights_outside_the_flatbuffer_or_sparse(name, expected, encoding):
    with variant(name) as model:
        [weight] = model.values()
        assert weight.encoding == encoding
        assert np.array_equal(weight, expected)


def test_four_bit_codes():
    with variant("int4") as model:
        [weight] = model.values()
        assert (weight.dtype.name, weight.nbytes) == ("int4", 8)
        assert np.asarray(weight).astype(int).T.ravel().tolist() == list(range(-7, 8))
        assert np.asarray(weight.quantization.scale).item() == pytest.approx(1 / 7)


def test_scales_for_blocks_are_another_tensor():
    with variant("blockwise") as model:
        weight = model["sequential/dense/kernel"]
        assert np.array_equal(np.asarray(weight).astype(int), (np.arange(128) * 7 % 15 - 7).reshape(2, 64))
        assert np.asarray(weight.quantization.scale).tolist() == [[1, 2], [3, 4]]
        assert model["scales"].role == "buffer"


def test_strings():
    with variant("strings") as model:
        assert np.asarray(model["Const"]).tolist() == [b"a", b"bc", b""]


def test_a_loops_body_has_its_weights_and_hangs_from_the_loop():
    with variant("loop") as model:
        [graph] = model.graphs
        [loop] = (node for node in graph.nodes if node.op == "WHILE")
        weights = [node.inputs[1] for node in loop.subgraphs["body"].nodes if node.op == "FULLY_CONNECTED"]
        assert sorted(model[name].shape for name in weights) == [(9, 3), (9, 4)]


@pytest.mark.parametrize("name", ["outside", "int4"])
def test_a_lost_tail_is_noticed(tmp_path, name):
    (path := tmp_path / "cut.tflite").write_bytes((CASES / f"variants/{name}.tflite").read_bytes()[:-60])
    with pytest.raises(tw.FormatError, match=r"cut\.tflite is cut short"):
        tw.open(path)


def test_tables_that_share_their_children_cannot_multiply_the_work(tmp_path):
    count = 2000  # subgraphs, which are all one table; and as many tensors in it, likewise

    def table(slots):
        """Its last slot holds a vector of `count` references to the table that comes next."""
        vtable = struct.pack(f"<{slots + 2}H", 4 + 2 * slots, 8, *[0] * (slots - 1), 4).ljust(12, b"\0")
        return vtable + struct.pack(f"<iII{count}I", 12, 4, count, *(4 * (count - k) + 12 for k in range(count)))

    empty = struct.pack("<HH8xi", 4, 4, 12)
    (path := tmp_path / "shared.tflite").write_bytes(struct.pack("<I4s", 20, b"TFL3") + table(3) + table(1) + empty)
    with pytest.raises(tw.FormatError, match="without end"):
        tw.open(path)
