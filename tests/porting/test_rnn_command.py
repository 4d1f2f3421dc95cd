import ast
import json
import subprocess

import numpy as np
import pytest

import tensorwright as tw

BLSTM = ("--cell", "lstm", "--input-size", 1280, "--hidden-size", 256, "--layers", 5, "--bidirectional")
SMALL = ("--cell", "lstm", "--input-size", 5, "--hidden-size", 7, "--layers", 2)
AWKWARD = "it's \"é\" \\ '))+exit(3)#.npy"


def printed_line(done):
    (line,) = (line.strip() for line in done.stdout.splitlines() if "tf.get_variable" in line)
    return line


def test_size_and_blocks(cli):
    facts = json.loads(cli("rnn", *BLSTM, "--json").stdout)
    assert facts["size"] == 9_457_664 and len(facts["blocks"]) == 40
    assert {key: facts["blocks"][20][key] for key in ("name", "offset", "shape")} == {
        "name": "bias_ih_l0",
        "offset": 9_437_184,
        "shape": [1024],
    }


def test_length_is_narrowed_by_the_options_given(cli):
    known = ("--length", 1152, "--cell", "lstm", "--input-size", 8, "--hidden-size", 8)
    both = json.loads(cli("rnn", *known, "--json").stdout)["candidates"]
    assert {(c["layers"], c["bidirectional"]) for c in both} == {(2, False), (1, True)}
    assert cli("rnn", *known, "--no-bidirectional").stdout.startswith("Only a 2-layer LSTM")
    assert cli("rnn", *known, "--layers", 3).stdout.startswith("No stack fits")


def test_a_new_buffer_can_be_made_again_from_its_printed_seed(cli, tmp_path):
    options = ("--init", "he", "--recurrent-init", "orthogonal", "--forget-bias", 1, "--json")
    seed = json.loads(cli("rnn", *SMALL, *options, "-o", tmp_path / "b.npy").stdout)["written"]["seed"]
    expected = tw.RNN("lstm", 5, 7, 2).initialize("he", recurrent_init="orthogonal", forget_bias=1, seed=seed)
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), expected, strict=True)
    assert "--force" in cli("rnn", *SMALL, "-o", tmp_path / "b.npy", status=2).stderr


def test_a_path_stays_text_in_the_printed_line(cli, tmp_path):
    tree = ast.parse(printed_line(cli("rnn", *SMALL, "-o", AWKWARD, cwd=tmp_path)))
    assert {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)} == {"params", 840, AWKWARD}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("--cell", "gru"), "--input-size and --hidden-size"),
        ((*SMALL, "--init", "glorot"), "-o BUFFER.npy"),
        ((*SMALL, "--init", "glorious", "-o", "b.npy"), "one of glorot"),
        ((*SMALL, "-o", "b.txt"), "written as .npy"),
        (("--cell", "gru", "--input-size", 1, "--hidden-size", 10**10, "-o", "b.npy"), "no array can hold"),
        (("--length", 840, "-o", "b.npy"), "give its sizes"),
    ],
)
def test_refusals_leave_nothing(cli, tmp_path, args, message):
    assert message in cli("rnn", *args, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.external
def test_the_printed_line_runs_on_tensorflow_1(cli, interpreter, tmp_path):
    """TensorFlow saves the variable, and its checkpoint ports to the weights that were drawn."""
    import torch

    line = printed_line(cli("rnn", *SMALL, "--seed", 3, "--forget-bias", 1, "-o", AWKWARD, cwd=tmp_path))
    script = f"""
import numpy as np, tensorflow as tf
{line}
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    tf.train.Saver().save(session, "./model.ckpt")
"""
    python = interpreter("3.7", "tensorflow==1.15.5", "protobuf<3.21")
    subprocess.run([python, "-c", script], cwd=tmp_path, check=True)
    tw.port(tmp_path / "model.ckpt", tmp_path / "out.pt", cell="lstm", input_size=5, hidden_size=7)
    rnn, state = tw.RNN("lstm", 5, 7, 2), torch.load(tmp_path / "out.pt", weights_only=True)
    assert np.array_equal(rnn.pack(state), rnn.initialize(forget_bias=1, seed=3))
