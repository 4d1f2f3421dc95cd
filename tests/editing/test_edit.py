import json
import zipfile
from pathlib import Path

import pytest

import tensorwright as tw

DATA = Path(__file__).parents[1] / "data"
SEED = DATA / "nnabla/seed-add-mul/model.nnp"
MLP = DATA / "nnabla/mlp-h5/model.nnp"
CONSOLE = DATA / "nnabla/train-valid-runtime/model.nnp"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "edited.nnp"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def formula(path):
    """The first output of the file as written, in terms of its inputs."""
    with tw.open(path) as model:
        terms = {value.name: value.name for value in model.graph.inputs}
        for node in model.graph.nodes:
            terms[node.outputs[0]] = f"{node.op}({', '.join(terms[name] for name in node.inputs if name in terms)})"
        name = model.graph.outputs[0].name
    return f"{name} = {terms[name]}"


def test_the_result_is_the_text_that_nnabla_writes_for_it(out):
    tw.edit(str(SEED), str(out), remove="op:AddScalar")
    assert members(out)["network.nntxt"] == members(SEED.with_name("after.nnp"))["network.nntxt"]


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"remove": "@net/AddScalar"}, "MulScalar(x)"),
        ({"remove": "Mul*"}, "AddScalar(x)"),
        ({"remove": ["op:*Scalar", "AddScalar"]}, "Identity(x)"),
        ({"insert": "Tanh", "after": "x"}, "MulScalar(AddScalar(Tanh(x)))"),
        ({"insert": "Tanh", "after": "MulScalar"}, "Tanh(MulScalar(AddScalar(x)))"),
        ({"insert": "Tanh", "before": "MulScalar"}, "MulScalar(Tanh(AddScalar(x)))"),
        ({"insert": ["Abs", "Log"], "after": "AddScalar"}, "MulScalar(Log(Abs(AddScalar(x))))"),
        ({"insert": ["Abs", "Log"], "before": "y"}, "Log(Abs(MulScalar(AddScalar(x))))"),
        ({"insert": ["Abs", "Log"], "after": ["MulScalar", "x"]}, "Abs(MulScalar(AddScalar(Log(x))))"),
        ({"insert": "MulScalar val=3", "after": "*"}, "MulScalar(MulScalar(MulScalar(AddScalar(x))))"),
        ({"insert": "Exp", "after": "MulScalar", "remove": "MulScalar"}, "Exp(AddScalar(x))"),
    ],
)
def test_edits(out, request_, expected):
    result = tw.edit(SEED, out, **request_)
    assert formula(out) == f"y = {expected}"
    with tw.open(out) as model:
        assert model.graph == result.plans[0].after


def test_a_node_further_in_keeps_everything_upstream_and_every_other_member(out):
    tw.edit(MLP, out, remove="Tanh")
    assert formula(out) == "y = Softmax(Affine(Affine(ReLU(Affine(x)))))"
    assert members(out) | {"network.nntxt": b""} == members(MLP) | {"network.nntxt": b""}


def test_a_tail_may_change_the_outputs_shape(out):
    result = tw.edit(MLP, out, remove=["Affine_2", "Softmax"])
    assert formula(out) == "y = Tanh(Affine(ReLU(Affine(x))))"
    assert result.orphans == ["fc3/affine/W", "fc3/affine/b"]
    assert "The output y now has the shape" in str(result)
    with tw.open(out) as model:
        assert model.graph.outputs[0].shape == (None, model["fc2/affine/b"].size)


def test_after_reaches_every_reader_and_before_only_one(out):
    tw.edit(CONSOLE, out, insert="Abs", after="ReLU")
    assert formula(out).count("Abs(") == 2
    tw.edit(CONSOLE, out, insert="Abs", before="Convolution_1", force=True)
    assert formula(out).count("Abs(") == 1


@pytest.mark.parametrize(
    ("request_", "touched"),
    [
        ({"remove": "ReLU"}, ["MainRuntime", "Main", "MainValidation"]),
        ({"remove": "op:Dropout"}, ["Main"]),
        ({"remove": "@MainRuntime/ReLU"}, ["MainRuntime"]),
        ({"remove": "ReLU", "network": "MainValidation"}, ["MainValidation"]),
    ],
)
def test_which_networks_are_touched(out, request_, touched):
    result = tw.edit(CONSOLE, out, **request_)
    assert [plan.before.name for plan in result.plans] == touched
    with tw.open(CONSOLE) as old, tw.open(out) as new:
        assert [a.name for a, b in zip(old.graphs, new.graphs, strict=True) if a == b] == result.untouched


def test_a_removed_layer_leaves_its_weights_but_no_reference_and_no_solver_state(out):
    result = tw.edit(CONSOLE, out, remove="BatchNormalization")
    assert b"bn1/bn" not in members(out)["network.nntxt"]
    with tw.open(CONSOLE) as old, tw.open(out) as new:
        assert list(new) == [name for name in old if not name.startswith("Optimizer/bn1/")]
    assert result.orphans == [f"bn1/bn/{name}" for name in ("beta", "gamma", "mean", "var")]
    assert tw.edit(CONSOLE, out, remove="@MainRuntime/BatchNormalization", force=True).orphans == []


@pytest.mark.parametrize(
    ("function", "written"),
    [
        ("Softmax", "softmax_param { axis: 1 }"),
        ("LeakyReLU", "leaky_relu_param { alpha: 0.1 inplace: false }"),
        (" Dropout  p = 0.25", "dropout_param { p: 0.25 seed: -1 }"),
        ("Flip axes=[0, -1]", "flip_param { axes: 0 axes: 1 }"),
        ("CumSum reverse=True", "cumsum_param { axis: 0 exclusive: false reverse: true }"),
    ],
)
def test_every_argument_is_written_out(out, function, written):
    tw.edit(SEED, out, insert=function, after="x")
    assert written in " ".join(members(out)["network.nntxt"].decode().split())


@pytest.mark.parametrize("case", ["mlp-protobuf-whole/model.protobuf", "mlp-nntxt-inline/model.nntxt"])
def test_a_lone_file_becomes_an_archive_with_its_weights(out, case):
    tw.edit(DATA / "nnabla" / case, out, remove="ReLU")
    assert formula(out) == "y = Softmax(Affine(Tanh(Affine(Affine(x)))))"
    with tw.open(out) as new, tw.open(DATA / "nnabla" / case) as old:
        assert {n: t.read().tolist() for n, t in new.items()} == {n: t.read().tolist() for n, t in old.items()}


@pytest.mark.parametrize(
    ("model", "request_", "message"),
    [
        (SEED, {}, "nothing to do"),
        (SEED, {"remove": "AddScaler"}, "did you mean 'AddScalar'"),
        (SEED, {"remove": "op:addscalar"}, "did you mean 'op:AddScalar'"),
        (SEED, {"remove": "AddScalar", "network": "Main"}, "no network 'Main'; it has 'net'"),
        (SEED, {"insert": "Tanh"}, "say where"),
        (SEED, {"remove": "AddScalar", "after": "x"}, "give --insert"),
        (SEED, {"insert": "Relu", "after": "x"}, "no function 'Relu'; did you mean .*'ReLU'"),
        (SEED, {"insert": "MulScalar 2", "after": "x"}, "by name"),
        (SEED, {"insert": "MulScalar value=2", "after": "x"}, "no argument 'value'; it takes val, inplace"),
        (SEED, {"insert": "MulScalar val=two", "after": "x"}, "must be a finite number"),
        (SEED, {"insert": "Dropout p=1", "after": "x"}, "less than 1"),
        (SEED, {"insert": "Softmax axis=2", "after": "x"}, "has 2 axes"),
        (SEED, {"insert": "MaxPooling", "after": "x"}, "keep its shape"),
        (MLP, {"remove": "Affine"}, r"turns \(\?, 6\) into \(\?, 7\), which '@net/ReLU' expects"),
        (CONSOLE, {"remove": "Add2"}, "needs one input"),
        (CONSOLE, {"remove": "Affine"}, "network 'Main' .* --network"),
        (DATA / "nnabla/bigru-2layer/model.nnp", {"insert": "Tanh", "after": "op:GRU"}, "needs one output"),
        (DATA / "nnabla/bare-h5/params.h5", {"remove": "ReLU"}, "no network"),
        (DATA / "onnx/fp16/model.onnx", {"remove": "op:Relu"}, "its format is onnx"),
    ],
)
def test_refusals_leave_no_file(out, model, request_, message):
    with pytest.raises(tw.RequestError, match=message):
        tw.edit(model, out, **request_)
    assert not list(out.parent.iterdir())


@pytest.mark.parametrize(("extra", "message"), [("", "records no shape"), ('repeat_id: "r"', "part of a loop")])
def test_what_cannot_be_checked_is_refused(tmp_path, extra, message):
    (tmp_path / "net.nntxt").write_text(f"""network {{ name: "n"
        function {{ name: "a" type: "Abs" input: "x" output: "h" }}
        function {{ name: "b" type: "Exp" input: "h" output: "y" {extra} }} }}""")
    with pytest.raises(tw.RequestError, match=message):
        tw.edit(tmp_path / "net.nntxt", tmp_path / "out.nntxt", remove="b" if extra else "a")


@pytest.mark.parametrize("name", ["out.nntxt", "out.protobuf", "out.onnx"])
def test_an_output_that_could_not_hold_the_model_is_refused(tmp_path, name):
    with pytest.raises(tw.RequestError, match=r"ends in \.nnp$"):
        tw.edit(MLP, tmp_path / name, remove="ReLU")


def test_force_replaces_an_output_but_never_the_input(out):
    tw.edit(MLP, out, remove="ReLU")
    with pytest.raises(tw.RequestError, match="--force"):
        tw.edit(MLP, out, remove="Tanh")
    with pytest.raises(tw.RequestError, match="never changed"):
        tw.edit(out, out, remove="Tanh", force=True)


def test_the_command(cli, out):
    done = cli("edit", MLP, "-o", out, "--remove", "ReLU", "--insert", "ELU alpha=2", "--after", "ReLU", "--json")
    [network] = json.loads(done.stdout)["networks"]
    assert (network["removed"], network["inserted"]) == (["@net/ReLU"], ["ELU"])
    assert [node["op"] for node in network["after"]][:3] == ["Affine", "ELU", "Affine"]
