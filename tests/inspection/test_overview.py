import os
import pty
import subprocess
import sys

import numpy as np
import pytest

import tensorwright as tw

CHECKPOINT = {
    "fc.weight": np.ones((3, 4), "float32"),
    "fc.bias": np.ones(3, "float32"),
    "bn.running_mean": np.ones(3, "float32"),
    "optimizer.fc.weight.exp_avg": np.full((3, 4), np.nan, "float32"),
}


def names(summary):
    return {entry.name for entry in summary.tensors}


def test_training_state_is_counted_apart_and_listed_with_all(saved):
    path = saved(CHECKPOINT)
    summary = tw.show(path)
    assert str(summary).splitlines()[:2] == [
        "model.safetensors (safetensors) holds 15 parameters (60 B) in 2 tensors.",
        "Counted apart: 1 buffer (12 B) and 1 optimizer tensor (48 B). --all lists them",
    ]
    assert names(summary) == {"fc.weight", "fc.bias", "bn.running_mean"}
    assert names(tw.show(path, all=True)) == set(CHECKPOINT)
    assert [tw.show(path, stats=True, all=everything).finding for everything in (False, True)] == [False, True]


def test_a_pattern_reaches_training_state_only_if_it_picks_nothing_else(saved):
    path = saved(CHECKPOINT)
    assert names(tw.show(path, "fc")) == {"fc.weight", "fc.bias"}
    assert names(tw.show(path, "*.bias", "exp_avg")) == {"fc.bias", "optimizer.fc.weight.exp_avg"}
    with pytest.raises(tw.RequestError, match=r"did you mean 'fc\.weight'"):
        tw.show(path, "fc.wieght")


def test_a_tie_is_counted_once(tmp_path):
    import torch

    shared = torch.ones(5, 4)
    torch.save({"embed.weight": shared, "head.weight": shared}, tmp_path / "model.pt")
    summary = tw.show(tmp_path / "model.pt", "head.weight", stats=True)
    assert (summary.parameters, summary.totals["weight"].nbytes, summary.tensors[0].stats.mean) == (20, 80, 1)
    assert "head.weight = embed.weight" in str(tw.show(tmp_path / "model.pt"))


def test_a_tied_name_that_was_not_saved_finds_its_tensor(saved):
    path = saved({"embed.weight": np.ones((5, 4), "float32")}, {"head.weight": "embed.weight"})
    assert names(tw.show(path, "head")) == {"embed.weight"}


def test_metadata_is_short_unless_all_is_asked_for(saved):
    metadata = {f"key{k}": "x" * 300 for k in range(30)}
    path = saved(CHECKPOINT, metadata)
    lines = str(tw.show(path)).splitlines()
    assert lines[-1] == "  … 18 more; --all shows all of it"
    assert max(map(len, lines)) <= 80
    assert str(tw.show(path, all=True)).count("x" * 300) == 30
    assert tw.show(path).to_json()["metadata"] == metadata


@pytest.mark.parametrize("options", [{}, {"all": True}, {"stats": True}, {"values": True}])
def test_text_from_a_file_stays_text(saved, options):
    hostile = "\x1b]0;title\x07\r\x9b2J\u202e<script>"
    summary = tw.show(saved({f"{hostile}.weight": np.zeros(2, "float32")}, {hostile: hostile}), **options)
    assert str(summary).replace("\n", "").isprintable()
    assert "\\x1b]0;title" in str(summary)
    assert "&lt;script&gt;" in summary._repr_html_()
    assert "<script>" not in summary._repr_html_()


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_told_not_to(saved, no_color, coloured):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "tensorwright", "show", saved(CHECKPOINT)]
    subprocess.run(command, stdout=theirs, env=os.environ | {"NO_COLOR": no_color}, check=True)
    output = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"15 parameters" in output
    assert (b"\x1b[" in output) == coloured


def test_listing_safetensors_loads_nothing_heavy(saved, cli):
    lstm = {"lstm.weight_ih_l0": np.ones((8, 3), "float32"), "lstm.weight_hh_l0": np.ones((8, 2), "float32")}
    done = cli("show", saved(CHECKPOINT | lstm, {"format": "pt"}), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "LSTM (input 3, hidden 2)" in done.stdout
    assert "click" in loaded
    assert not loaded & {"numpy", "ml_dtypes", "h5py", "google.protobuf", "importlib.metadata"}


def test_asking_for_a_graph_that_is_not_there_is_an_error(saved):
    with pytest.raises(tw.RequestError, match="holds no graph"):
        tw.show(saved(CHECKPOINT), graph=True)
