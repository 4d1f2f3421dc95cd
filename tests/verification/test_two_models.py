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
    assert (report["verdict"], report["first_index"]) == ("mismatch", 1)
    assert (fault["nodes"], fault["cause"], fault["wrong_side"]) == (["sum", "log"], "shape", "candidate")
    assert (output["zeros_from"], output["equals_axis"]) == (100, 1)


def test_ir_as_the_reference_blames_no_one_without_proof():
    result = tw.verify(EXAMPLE / "converted.xml", EXAMPLE / "acoustic.onnx", precision="f32")
    assert (result.verdict, found(result)) == ("mismatch", [([], "unknown")])
