"""Recorded outputs, and requests that must not pass."""

import json

import numpy as np
import onnx
import pytest

import tensorwright as tw

X = np.random.default_rng(0).standard_normal((2, 6, 8), np.float32)


def test_one_file_can_hold_the_inputs_and_the_recorded_outputs(model, tmp_path, cli):
    path, recorded = model("y = Tanh(x)"), np.tanh(X)
    assert tw.verify(path, expect={"x": X, "y": recorded}).verdict == "match"
    recorded[1, 2, 3] = np.nan
    np.savez(tmp_path / "io.npz", input_0=X, output_0=recorded)
    report = json.loads(cli("verify", path, "--expect", tmp_path / "io.npz", "--json", status=1).stdout)
    assert (report["verdict"], report["first_index"], report["faults"][0]["nodes"]) == ("mismatch", 67, [])


def test_an_output_that_was_not_recorded_is_mentioned(model):
    path = model("y = Tanh(x) z = Neg(x)", "(float[2,6,8] x) => (float[2,6,8] y, float[2,6,8] z)")
    result = tw.verify(path, expect={"x": X, "output_1": -X})
    assert [output.name for output in result.outputs] == ["z"]
    assert result.notes == ["Not compared, having no tensor in the recording: y."]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"x": X}, "expect": {"logits": X}}, "holds logits, and the outputs of .* are y"),
        ({"expect": {"y": X}}, "needs the inputs"),
        ({"candidate_runtime": "onnxruntime"}, "nothing to compare"),
        ({"inputs": {"x": X[0]}}, r"needs the shape \(2, 6, 8\), not \(6, 8\)"),
        ({"candidate_python": "no-such-python"}, "cannot start no-such-python"),
    ],
)
def test_what_compares_nothing_is_refused(model, options, message):
    with pytest.raises(tw.RequestError, match=message):
        tw.verify(model("y = Tanh(x)"), **options)


def test_empty_outputs_are_no_match(model):
    path = model("y = Tanh(x)", "(float[n] x) => (float[n] y)")
    with pytest.raises(tw.RequestError, match="are empty"):
        tw.verify(path, expect={"x": X[0, 0, :0], "y": X[0, 0, :0]})


def test_outputs_that_are_nan_throughout_are_no_match(model):
    with pytest.raises(tw.RequestError, match="no finite value"):
        tw.verify(model("y = Log(x)"), model("y = Sqrt(x)", file="other.onnx"), inputs={"x": -abs(X)})


@pytest.mark.parametrize(("x", "note"), [(X * 0, "is 0.0 throughout"), (X, "NaN on both sides")])
def test_a_match_that_says_little_says_so(model, x, note):
    with np.errstate(invalid="ignore"):
        assert note in tw.verify(model("y = Sqrt(x)"), expect={"x": x, "y": np.sqrt(x)}).notes[0]


def test_text_is_no_match_for_numbers(model):
    assert tw.verify(model("y = Tanh(x)"), expect={"x": X, "y": X.astype(str)}).verdict == "mismatch"


def test_places_from_0_fit_a_model_that_counts_from_1(model):
    path = model("output_1 = Tanh(x) output_2 = Neg(x)", "(float[8] x) => (float[8] output_1, float[8] output_2)")
    result = tw.verify(path, expect={"x": X[0, 0], "output_0": np.tanh(X[0, 0]), "output_1": -X[0, 0]})
    assert [output.verdict for output in result.outputs] == ["match", "match"]


def test_bare_arrays_and_a_folder_of_one_model_are_taken(model, tmp_path):
    (tmp_path / "export").mkdir()
    model("y = Tanh(x)", file="export/model.onnx")
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", np.tanh(X))
    assert tw.verify(tmp_path / "export", inputs=tmp_path / "x.npy", expect=tmp_path / "y.npy").verdict == "match"


@pytest.mark.parametrize(
    ("arrays", "message"),
    [({"y": X}, "hold only y"), ({"x": X * 1j}, "cannot hold"), ({"x": np.array([{}])}, "holds no arrays")],
)
def test_inputs_that_are_not_the_models_are_refused(model, tmp_path, arrays, message):
    np.savez(tmp_path / "inputs.npz", **arrays)
    with pytest.raises(tw.RequestError, match=message):
        tw.verify(model("y = Tanh(x)"), inputs=tmp_path / "inputs.npz")


def test_a_model_that_draws_random_numbers_is_refused(model):
    with pytest.raises(tw.RequestError, match=r"'y' .* draws random numbers"):
        tw.verify(model("y = RandomNormalLike(x)"), expect={"x": X, "y": X})


def test_external_data_outside_the_folder_is_refused(model, tmp_path):
    proto = onnx.load(model("y = Add(x, w)", w=X))
    (tmp_path / "outside.data").write_bytes(X.tobytes())
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], "../outside.data")
    proto.graph.initializer[0].ClearField("raw_data")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/model.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(tw.FormatError, match="outside its folder"):
        tw.verify(tmp_path / "inner/model.onnx")


def test_a_reproducer_replaces_files_only_with_force_and_never_an_input(model, tmp_path):
    reference, converted = model("y = Tanh(x)"), model("y = Sin(x)", file="converted.onnx")
    saved = tmp_path / "fault1.onnx"
    saved.write_bytes(b"mine")
    with pytest.raises(tw.RequestError, match="--force"):
        tw.verify(reference, converted, repro=tmp_path)
    assert saved.read_bytes() == b"mine"
    tw.verify(reference, converted, repro=tmp_path, force=True)
    assert tw.verify(saved, expect=tmp_path / "fault1.npz").verdict == "mismatch"
    with pytest.raises(tw.RequestError, match="never changed"):
        tw.verify(saved, converted, repro=tmp_path, force=True)


def test_the_links_of_a_hub_cache_are_followed(model, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    proto = onnx.load(model("y = Add(x, w)", w=X))
    onnx.save(proto, blobs / "model.onnx", save_as_external_data=True, location="model.data", size_threshold=0)
    for name in ("model.onnx", "model.data"):
        (snapshot / name).symlink_to(blobs / name)
    assert tw.verify(snapshot / "model.onnx", precision="f32").verdict == "match"
