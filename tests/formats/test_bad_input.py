"""What is not a sound model gets one line and exit 2."""

import random

import numpy as np
import pytest
from safetensors.numpy import save

import tensorwright as tw

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 548105171\n"
STRAYS = {
    "train.log": b"2 epochs to go\nLoss 0.31, accuracy 0.92\n",
    "history.csv": b"1,0.5,0.25\n2,0.4,0.3\n",
    "steps.txt": b"3\n1\n4\n1\n5\n",
    "trainer_state.json": b'{"epoch": 3, "log_history": [{"loss": 0.3}]}',
    "settings.yaml": b"name: run\nlayers: 4\n",
    "layout.xml": b'<?xml version="1.0"?><layout><row/></layout>',
    "plot.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(64),
    "notes.md": "\ufeff# Léeme\r\n".encode(),
    "zeros.bin": bytes(4096),
}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (save({"w": np.ones(100, "float32")})[:-1], "cut short"),
        (b"Epoch 1/10\n", "not a model"),
        (b"<!DOCTYPE html><title>Sign in</title>", "web page"),
        (POINTER, "git lfs pull"),
    ],
    ids=["missing", "empty", "cut short", "text", "web page", "pointer"],
)
def test_the_command_says_what_is_wrong_in_one_line(cli, tmp_path, content, cause):
    path = tmp_path / "model.safetensors"
    if content is not None:
        path.write_bytes(content)
    done = cli("show", path, "--json", status=2)
    [line] = done.stderr.splitlines()
    assert str(path) in line
    assert cause in line
    assert not done.stdout


@pytest.mark.parametrize("name", STRAYS)
def test_no_format_claims_a_stray_file(tmp_path, name):
    (tmp_path / name).write_bytes(STRAYS[name])
    with pytest.raises(tw.FormatError, match="not a model in any known format"):
        tw.open(tmp_path / name)


def test_a_folder_of_stray_files_is_not_a_model(tmp_path):
    for name, content in STRAYS.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(tw.FormatError, match="does not hold one model"):
        tw.open(tmp_path)


def test_noise_is_never_taken_for_a_model(tmp_path):
    rng, path = random.Random(0), tmp_path / "noise"
    for first in range(256):
        path.write_bytes(bytes([first]) + rng.randbytes(rng.choice([20, 300, 5000])))
        with pytest.raises(tw.FormatError, match="noise"):
            tw.open(path)
