"""A model against its conversion."""

from pathlib import Path

import numpy as np
import pytest

import tensorwright as tw

EXAMPLE = Path(__file__).parents[2] / "examples/5-wrong-output"
RANDOM = np.random.default_rng(0)
W, V = RANDOM.standard_normal((2, 8, 8), np.float32) / 3
WEIGHTS = {"w": W, "v": V, "wt": W.T.copy(), "bias": V[0], "flipped": V[0, ::-1].copy()}
NET = "a = MatMul(x, w) b = Elu(a) c = Softmax<axis=-1>(b) d = MatMul(c, v) e = Add(d, a) y = MatMul(e, v)"
NORM = "a = MatMul(x, w) b = Add(a, bias) c = Add(b, x) m = ReduceMean<axes=[-1]>(c) d = Sub(c, m) y = MatMul(d, v)"
SQUARE = "a = MatMul(x, w) s = Reshape(a, to) t = Transpose<perm=[0,2,1]>(s) b = MatMul(t, u) y = Add(b, b)"


def found(result):
    return [(fault.nodes, fault.cause) for fault in result.faults]


@pytest.mark.parametrize(
    ("net", "changes", "faults"),
    [
        (NET, {"(x, w)": "(x, wt)", "axis=-1": "axis=1"}, [(["a"], "weights"), (["c"], "attribute")]),
        (NET, {"Elu": "Identity"}, [(["b"], "semantics")]),
        (NORM, {"bias": "flipped"}, [(["b"], "weights")]),  # the mean after it still agrees
    ],
    ids=["two faults", "dropped op", "hidden by a mean"],
)
def test_planted_faults_are_found(model, net, changes, faults):
    converted = net
    for old, new in changes.items():
        converted = converted.replace(old, new)
    assert found(tw.verify(model(net, **WEIGHTS), model(converted, file="converted.onnx", **WEIGHTS))) == faults


def test_a_wrong_transposition_is_blamed_though_its_values_turn_up(model):
    options = {"signature": "(float[2,6,8] x) => (float[6,4,4] y)", "w": W, "u": V[:4, :4].copy(), "to": [6, 4, 4]}
    converted = model(SQUARE.replace("0,2,1", "0,1,2"), file="converted.onnx", **options)
    assert [fault.nodes for fault in tw.verify(model(SQUARE, **options), converted).faults] == [["t"]]


@pytest.mark.parametrize(("epsilon", "faults"), [(1e-3, []), (1e-5, [(["c", "n"], "attribute")])])
def test_a_folded_batch_norm_is_judged_by_its_epsilon(model, epsilon, faults):
    kernel = RANDOM.standard_normal((6, 6, 1), np.float32)
    gamma, beta, mean, variance = RANDOM.uniform(0.05, 0.5, (4, 6)).astype(np.float32)
    tail = "r = Relu(n) y = Conv(r, k)"
    body = f"c = Conv(x, k) n = BatchNormalization<epsilon=0.001>(c, g, b, m, v) {tail}"
    reference = model(body, k=kernel, g=gamma, b=beta, m=mean, v=variance)
    scale = gamma / np.sqrt(variance + epsilon)
    folded = {"f": kernel * scale[:, None, None], "b": beta - mean * scale}
    result = tw.verify(reference, model(f"n = Conv(x, f, b) {tail}", file="folded.onnx", k=kernel, **folded))
    assert found(result) == faults
    assert all("epsilon of 1e-05, not 0.001" in fault.detail for fault in result.faults)


def test_the_log_of_a_softmax_underflows(model):
    reference = model("a = Mul(x, k) y = LogSoftmax(a)", k=np.float32(90))
    converted = model("a = Mul(x, k) s = Softmax(a) y = Log(s)", file="converted.onnx", k=np.float32(90))
    assert found(tw.verify(reference, converted)) == [(["y"], "underflow")]


def test_float16_weights_are_precision_and_no_fault(model):
    halves = {"hw": W.astype(np.float16), "hv": V.astype(np.float16)}
    converted = model(f"w = Cast<to=1>(hw) v = Cast<to=1>(hv) {NET}", file="converted.onnx", **halves)
    result = tw.verify(model(NET, w=W, v=V), converted)
    assert (result.verdict, result.precision, result.faults, result.finding) == ("precision", "float16", [], False)


@pytest.mark.parametrize(("scores", "verdict"), [("v", "precision"), ("wt", "mismatch")])
def test_the_float16_rounding_of_boxes_does_not_excuse_wrong_scores(model, scores, verdict):
    net = "a = MatMul(x, w) s = Sigmoid(a) b = Mul(s, k) c = MatMul(x, v) p = Sigmoid(c) y = Concat<axis=-1>(b, p)"
    options = {"signature": "(float[2,6,8] x) => (float[2,6,16] y)", "k": np.float32(640)}
    halves = {"hw": W.astype(np.float16), "hv": WEIGHTS[scores].astype(np.float16)}
    converted = model(f"w = Cast<to=1>(hw) v = Cast<to=1>(hv) {net}", file="converted.onnx", **halves, **options)
    result = tw.verify(model(net, w=W, v=V, **options), converted)
    assert result.verdict == verdict
    assert [("c" in fault.nodes, fault.cause) for fault in result.faults] == [(True, "weights")] * result.finding


def test_a_weight_behind_an_identity_is_still_a_weight(model):
    net = "shared = Identity(w) a = MatMul(x, shared) y = Tanh(a)"
    assert found(tw.verify(model(net, w=W), model(net, file="converted.onnx", w=V))) == [(["a"], "weights")]


def test_a_lost_output_is_a_mismatch_and_a_further_one_is_mentioned(model):
    both = model("y = Tanh(x) z = Neg(x)", "(float[2,6,8] x) => (float[2,6,8] y, float[2,6,8] z)")
    one = model("y = Tanh(x)", file="converted.onnx")
    assert str(tw.verify(both, one)).startswith("Mismatch: the candidate lacks the output z.")
    result = tw.verify(one, both)
    assert (result.verdict, result.notes[0]) == ("match", "Not compared, having no tensor in the reference: z.")


def test_renamed_and_reordered_ends_are_paired_by_shape(model):
    reference = model("y = Tanh(x) z = Neg(s)", "(float[4] x, float[3] s) => (float[4] y, float[3] z)")
    converted = model("p = Tanh(a) q = Neg(b)", "(float[3] b, float[4] a) => (float[3] q, float[4] p)", "other.onnx")
    result = tw.verify(reference, converted)
    assert result.verdict == "match"
    assert "y with p, z with q" in result.notes[1]


def test_numbered_names_that_have_shifted_are_paired_by_position(model):
    def numbered(a, b):
        return model(f"y = Sub({a}, {b})", f"(float[4] {a}, float[4] {b}) => (float[4] y)", f"{a}.onnx")

    assert tw.verify(numbered("input_0", "input_1"), numbered("input_1", "input_2")).verdict == "match"


def test_a_reproducer_keeps_inputs_that_are_named_like_positions(model, tmp_path):
    signature = "(float[4] input_0, float[4] input_1) => (float[4] y)"
    converted = model("y = Add(input_1, input_0)", signature, "converted.onnx")
    feeds = {"input_0": W[0, :4], "input_1": W[1, :4]}
    tw.verify(model("y = Sub(input_1, input_0)", signature), converted, inputs=feeds, repro=tmp_path)
    assert tw.verify(converted, expect=tmp_path / "fault1.npz").verdict == "match"


def test_near_ties_may_flip_but_other_indices_may_not(model):
    options = {"signature": "(float[1,200] x) => (int64[1,200] y)", "k": np.float32(3.3)}
    tie = "a = Mul(x, k) b = Div(a, k) c = Concat<axis=0>(x, b) y = ArgMax(c)"
    reference = model(tie, **options)
    flipped = tw.verify(reference, model(tie.replace("(x, b)", "(b, x)"), file="flipped.onnx", **options))
    assert flipped.verdict == "match"
    assert "near tie" in flipped.notes[0]
    clear = tie.replace("(x, b)", "(x, a)")
    wrong = model(clear.replace("ArgMax", "ArgMin"), file="wrong.onnx", **options)
    assert [fault.nodes for fault in tw.verify(model(clear, **options), wrong).faults] == [["y"]]


def test_the_acoustic_model_gives_zeros_from_its_frame_count_on():
    report = tw.verify(EXAMPLE / "acoustic.onnx", EXAMPLE / "converted.xml").to_json()
    [fault], [output] = report["faults"], report["outputs"]
    assert (report["verdict"], report["first_index"]) == ("mismatch", 100)
    assert (fault["nodes"], fault["cause"], fault["wrong_side"]) == (["sum", "log"], "shape", "candidate")
    assert (output["first_wrong"], output["zeros_from"], output["equals_axis"]) == (1, 100, 1)


def test_ir_as_the_reference_blames_no_one_without_proof():
    result = tw.verify(EXAMPLE / "converted.xml", EXAMPLE / "acoustic.onnx", precision="f32")
    assert (result.verdict, found(result)) == ("mismatch", [([], "unknown")])
