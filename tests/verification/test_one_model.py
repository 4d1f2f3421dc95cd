"""One model on two runtimes, one of which has a bug."""

import numpy as np
import onnx
import pytest

import tensorwright as tw

W = np.random.default_rng(0).standard_normal((8, 8), np.float32) / 3
NET = "a = MatMul(x, w) b = Elu(a) c = MatMul(b, w) d = Tanh(c) y = Add(d, a)"
ELU_IS_RELU = "if node.op_type == 'Elu': node.op_type = 'Relu'"


def found(result):
    return [(fault.nodes, fault.cause, fault.wrong_side) for fault in result.faults]


def test_a_wrong_op_is_named_with_a_reproducer_that_fails_again(model, faulty, tmp_path, cli):
    result = tw.verify(model(NET, w=W), repro=tmp_path / "repro", **faulty(ELU_IS_RELU))
    assert found(result) == [(["b"], "semantics", "candidate")]
    assert result.compilations <= 8
    piece = onnx.load(tmp_path / "repro/fault1.onnx")
    onnx.checker.check_model(piece, full_check=True)
    assert [node.op_type for node in piece.graph.node] == ["Elu"]
    assert cli(*result.faults[0].repro[1:], status=1).stdout.startswith("Mismatch: the fault is at b.")


def test_the_third_runtime_can_vote_against_the_reference(model, faulty):
    result = tw.verify(model(NET, w=W), **faulty(ELU_IS_RELU, side="reference"))
    assert found(result) == [(["b"], "semantics", "reference")]


def test_a_fusion_is_found_far_into_a_graph_and_beside_a_wrong_op(model, faulty):
    chain = " ".join(f"t{k + 1} = Sin(t{k})" for k in range(40))
    path = model(f"t0 = Elu(x) {chain} n = Neg(t40) r = Abs(n) y = Add(r, x)")
    fusion = "if node.op_type == 'Abs' and node.input[0] in producer: node.op_type = 'Identity'"
    result = tw.verify(path, **faulty(f"{ELU_IS_RELU}\n{fusion}"))
    assert found(result) == [(["t0"], "semantics", "candidate"), (["n", "r"], "fusion", "candidate")]


def test_a_branch_that_reads_outer_values_is_cut_with_them(model, faulty):
    body = """a = Tanh(x) total = ReduceMax<keepdims=0>(a) positive = Greater(total, zero)
        y = If(positive) <then_branch = t () => (float[2,6,8] u) { m = MatMul(a, w) u = Elu(m) },
                          else_branch = e () => (float[2,6,8] v) { v = Neg(a) }>"""
    bug = f"for node in [inner for branch in node.attribute for inner in branch.g.node]:\n    {ELU_IS_RELU}"
    assert found(tw.verify(model(body, w=W, zero=np.float32(0)), **faulty(bug))) == [(["y"], "semantics", "candidate")]


def test_a_fault_in_a_constant_is_not_blamed_on_its_user(model, faulty):
    result = tw.verify(model("bias = Elu(w) y = Add(x, bias)", w=W[0] - 1), **faulty(ELU_IS_RELU))
    assert [fault.nodes for fault in result.faults] == [["bias"]]


def test_a_huge_mask_value_does_not_hide_a_fault_beside_it(model, faulty):
    mask = np.triu(np.full((6, 8), np.finfo(np.float32).min), 1)
    result = tw.verify(model("a = Elu(x) y = Add(a, mask)", mask=mask), **faulty(ELU_IS_RELU))
    assert [fault.nodes for fault in result.faults] == [["a"]]


def test_external_weights_are_used_in_place_and_reach_the_reproducer(model, faulty, tmp_path):
    big = np.random.default_rng(1).standard_normal((8, 4096), np.float32)
    path = model("a = MatMul(x, big) y = Reshape(a, to)", "(float[2,8] x) => (float[8192] y)", big=big, to=[-1])
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.data", size_threshold=100)
    scaled = "onnx.helper.make_node('Gemm', node.input, node.output, alpha=2.0)"
    bug = f"if node.op_type == 'MatMul': node.CopyFrom({scaled})"
    result = tw.verify(path, repro=tmp_path / "repro", **faulty(bug))
    assert [fault.nodes for fault in result.faults] == [["a"]]
    [saved] = onnx.load(tmp_path / "repro/fault1.onnx").graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(saved), big)


def test_a_fault_that_no_piece_shows_is_not_pinned_on_any_node(model, faulty):
    result = tw.verify(model(NET, w=W), **faulty(f"if graph.name == 'g':\n    {ELU_IS_RELU}"))
    assert (result.verdict, found(result)) == ("mismatch", [([], "unknown", None)])
    assert "could not be" in str(result)


def test_a_crash_is_an_error_that_names_the_runtime_and_the_file(model, faulty):
    with pytest.raises(tw.TensorwrightError, match=r"onnxruntime .* crashed when asked to load .*model.onnx: killed"):
        tw.verify(model(NET, w=W), **faulty("os.kill(os.getpid(), 9)"))


def test_being_terminated_leaves_no_temporary_files(model, faulty, cli, tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    python = faulty("os.kill(os.getppid(), 15); sys.stdin.read()")["candidate_python"]
    cli("verify", model("y = Tanh(x)"), "--candidate", "onnxruntime", "--candidate-python", python, status=143)
    assert not list((tmp_path / "scratch").iterdir())


def test_a_crash_on_one_piece_does_not_end_the_search(model, faulty):
    crash = "if node.op_type == 'Tanh' and node.output[0] in exposed: os.kill(os.getpid(), 9)"
    result = tw.verify(model("a = Elu(x) b = Tanh(a) y = Neg(b)"), **faulty(f"{ELU_IS_RELU}\n{crash}"))
    assert [fault.nodes for fault in result.faults] == [["a"]]


def test_openvino_is_fed_an_input_whose_name_it_drops(model):
    path = model("a = Dropout(x) y = Add(a, z)", "(float[2,6] x, float[2,6] z) => (float[2,6] y)", opset=9)
    assert tw.verify(path, precision="f32").verdict == "match"


def test_low_precision_is_a_fault_only_where_it_ruins_the_output(model):
    body = "a = MatMul(x, w) b = Add(a, offset) c = MatMul(b, eye) d = Sub(c, offset) y = MatMul(d, w)"
    weights = {"w": W, "eye": np.eye(8, dtype=np.float32)}
    healthy = tw.verify(model(body, **weights, offset=np.float32(0.5)))
    if healthy.candidate.precision == "float32":
        pytest.skip("OpenVINO computes in float32 on this CPU")
    assert (healthy.verdict, healthy.faults) == ("precision", [])
    [fault] = tw.verify(model(body, **weights, offset=np.float32(300))).faults
    assert ("d" in fault.nodes, fault.cause, fault.wrong_side) == (True, "precision", "candidate")


@pytest.mark.external
def test_openvino_2021_runs_in_its_own_python(model, interpreter):
    old = interpreter("3.8", "openvino==2021.4.2", "numpy<1.24")
    # In opset 11 Softmax spans every axis from the second on, and that release spans only the second.
    result = tw.verify(model("a = MatMul(x, w) y = Softmax(a)", opset=11, w=W), candidate_python=old, precision="f32")
    assert result.candidate.runtime.startswith("openvino 2021.4")
    assert found(result) == [(["y"], "semantics", "candidate")]
