"""Training runs: verdicts, symptoms, order, folders."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tensorwright as tw
from tensorwright.storage.sources import File


def names(result):
    return [path.name for path in result.files]


@pytest.mark.parametrize("size", [5, 600_000])
@pytest.mark.parametrize(
    ("history", "verdict", "at"),
    [
        ("abcde", "changed", None),
        ("aaaaa", "unchanged", None),
        ("abccc", "stalled", 3),
        ("abbcd", "duplicate", 3),
        ("aabcd", "duplicate", 2),
        ("abcbd", "reverted", 4),
        ("abbaa", "reverted", 4),
        ("abrcd", "changed", None),  # r is a reordering of a: the same fingerprint, but not the same tensor
        ("abnnn", "nonfinite", 3),
        ("ab-cd", "removed", None),
        ("--abc", "added", None),
        ("abscd", "reshaped", None),
    ],
)
def test_verdicts(compare, history, verdict, at, size):
    values = {letter: (np.arange(size) % 7 + k).astype(np.float32) for k, letter in enumerate("abcde")}
    values |= {"r": values["a"][::-1], "n": values["b"] * np.nan, "s": values["a"][1:]}
    row = compare(*({"kept": np.ones(2)} | ({"w": values[x]} if x in values else {}) for x in history))["w"]
    assert (row.verdict, row.at, len(row.steps)) == (verdict, at, 4)


def test_a_series_reads_each_byte_once(save, normal, monkeypatch):
    paths = [save(f"ep_{k}", {"big": normal(300_000), "small": normal(9)}) for k in range(6)]
    sizes, read_into = [], File.read_into
    monkeypatch.setattr(File, "read_into", lambda self, at, out: (sizes.append(len(out)), read_into(self, at, out)))
    tw.diff(paths)
    assert 1 <= sum(sizes) / sum(path.stat().st_size for path in paths) < 1.01


def test_a_folder_is_sorted_by_number_and_strays_are_named(save, normal, tmp_path):
    for name in ("ep_2", "ep_10", "ep_100", "best", "last"):
        save(f"{name}.safetensors", {"w": normal(3)})
    (tmp_path / "train.log").write_text("loss 0.3\n")
    (tmp_path / "events").mkdir()
    result = tw.diff(tmp_path)
    assert names(result) == ["ep_2.safetensors", "ep_10.safetensors", "ep_100.safetensors"]
    assert all(name in " ".join(result.notes) for name in ("best", "last", "train.log", "events"))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("ep_10 ep_100 ep_2", "ep_2 ep_10 ep_100"),
        ("ep_100.h5 ep_10.h5 ep_2.h5", "ep_2.h5 ep_10.h5 ep_100.h5"),  # as a shell sorts in an English locale
        ("ep_10 ep_2", "ep_10 ep_2"),
        ("ep_3 ep_2 ep_10", "ep_3 ep_2 ep_10"),
        ("a_10 b_2 c_3", "a_10 b_2 c_3"),
        ("loss0.2-ep10 loss0.3-ep2 loss0.9-ep1", "loss0.9-ep1 loss0.3-ep2 loss0.2-ep10"),
    ],
)
def test_the_order_given_is_kept_unless_it_is_a_glob(save, normal, given, expected):
    result = tw.diff([save(name, {"w": normal(3)}) for name in given.split()])
    assert names(result) == expected.split()
    assert ("sorted" in str(result)) == (given != expected)


@pytest.mark.parametrize("kept", [0, 100])
def test_a_checkpoint_still_being_written_is_an_error(save, normal, tmp_path, cli, kept):
    last = [save(f"ep_{k}.safetensors", {"w": normal(30)}) for k in (1, 2, 3)][-1]
    last.write_bytes(last.read_bytes()[:kept])
    assert last.name in cli("diff", tmp_path, status=2).stderr


def test_a_file_that_changes_under_the_comparison_is_an_error(save, normal, monkeypatch):
    w = {"w": normal(200_000)}
    a, b = save("a", w), save("b", w)
    read_into = File.read_into

    def grow(self, offset, out):
        if len(out) > 100_000:
            with b.open("ab") as file:
                file.write(b"more")
        read_into(self, offset, out)

    monkeypatch.setattr(File, "read_into", grow)
    with pytest.raises(tw.FormatError, match="still being written"):
        tw.diff(a, b)


def test_equal_damage_is_not_equality(tmp_path):
    import torch

    torch.save({"w": torch.ones(1000)}, tmp_path / "a.pt")
    damaged = (tmp_path / "a.pt").read_bytes().replace(b"\x00\x00\x80\x3f", b"\x01\x00\x80\x3f", 1)
    for name in ("a.pt", "b.pt"):
        (tmp_path / name).write_bytes(damaged)
    with pytest.raises(tw.FormatError, match="checksum"):
        tw.diff(tmp_path / "a.pt", tmp_path / "b.pt")


@pytest.mark.parametrize("stems", [("actor_", "critic_"), ("seed0_ep", "seed1_ep")])
def test_two_series_in_one_folder_are_not_mixed(save, normal, tmp_path, stems):
    for name in [f"{stem}{k}" for stem in stems for k in (1, 2)]:
        save(name, {"w": normal(3)})
    with pytest.raises(tw.RequestError, match=rf"{stems[0]}\*, {stems[1]}\*"):
        tw.diff(tmp_path)


def test_shards_are_not_a_series(save, normal, tmp_path):
    for k in (1, 2):
        save(f"model-0000{k}-of-00002.safetensors", {f"w{k}": normal(3)})
    with pytest.raises(tw.RequestError, match="one sharded model"):
        tw.diff(tmp_path)


def test_a_real_run_in_checkpoint_folders(tmp_path, cli):
    import torch
    from safetensors.torch import save_file

    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 1))
    model.register_buffer("inv_freq", torch.ones(2))
    model[0].bias.requires_grad_(False)
    optimizer = torch.optim.Adam(model.parameters())
    for step in (500, 1000, 1500):
        optimizer.zero_grad()
        (model(torch.randn(8, 4)) - 1).square().mean().backward()
        optimizer.step()
        (folder := tmp_path / f"checkpoint-{step}").mkdir()
        save_file(model.state_dict(), folder / "model.safetensors")
        torch.save(optimizer.state_dict(), folder / "optimizer.pt")
    result = tw.diff(tmp_path, fail_on="unchanged,stalled,nonfinite")
    assert names(result) == ["checkpoint-500", "checkpoint-1000", "checkpoint-1500"]
    assert {row.role for row in result.tensors} == {"weight", "buffer", "optimizer"}
    assert [row.name for row in result.failures] == ["0.bias"]  # a buffer may rest
    cli("diff", tmp_path, "--fail-on", "unchanged", status=1)
    cli("diff", tmp_path, "--fail-on", "unchanged,nonfinite", "--only", "2.*", status=0)
    assert "did you mean 'stalled'" in cli("diff", tmp_path, "--fail-on", "staled", status=2).stderr
    assert "no tensor" in cli("diff", tmp_path, "--only", "nothing", status=2).stderr


def test_a_folder_of_tensorflow_prefixes_and_its_glob(tmp_path):
    for file in (Path(__file__).parents[1] / "data/tensorflow/tf1_mlp_adam").glob("model.ckpt-3.*"):
        for step in (5, 20, 100):
            shutil.copy(file, tmp_path / file.name.replace("ckpt-3", f"ckpt-{step}"))
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-100"\n')
    (tmp_path / "events.out.tfevents.1.host").write_bytes(b"\x18\0\0\0\0\0\0\0\xa3\x7fK")
    for result in (tw.diff(tmp_path), tw.diff(sorted(tmp_path.glob("model.*")))):
        assert names(result) == [f"model.ckpt-{step}.index" for step in (5, 20, 100)]
        assert result.same
    (tmp_path / "model.ckpt-100.index").unlink()  # which TensorFlow writes last
    with pytest.raises(tw.FormatError, match="ckpt-100"):
        tw.diff(tmp_path)


def test_the_first_tensor_to_go_nonfinite_opens_the_report(compare, normal):
    def model(*broken):
        return {name: normal(4) * (np.nan if name in broken else 1) for name in ("early", "late")}

    assert str(compare(model(), model("late"), model("late", "early"))).startswith("late is the first")


def test_an_infinity_does_not_hide_behind_another_verdict(compare, normal):
    blown = np.full(5, np.inf, np.float32)
    result = compare(normal(4), normal(4), blown, fail_on="nonfinite")
    assert (result.tensors[0].verdict, result.finding) == ("reshaped", True)
    assert "holds infinity" in " ".join(str(result).split())
    assert "█?" in str(result)
    kept = {"fc.weight": normal(4)}
    assert compare(kept, kept | {"new.weight": blown}, fail_on="nonfinite").finding
    assert not compare(kept, kept | {"attn.masked_bias": -blown}, fail_on="nonfinite").finding


def test_a_check_that_two_files_cannot_fail_says_so(compare, normal):
    assert "three files" in str(compare(normal(4), normal(4), fail_on="stalled"))
    assert "three files" not in str(compare(normal(4), normal(4), normal(4), fail_on="stalled"))


def test_an_update_that_explodes(compare, normal):
    w, files = normal(100), []
    for size in (0, 0.01, 0.01, 0.02, 5):
        files.append(w := w + size * normal(100))
    assert compare(*files[:4]).tensors[0].symptom is None
    row = compare(*files).tensors[0]
    assert (row.symptom, "file 5" in row.detail) == ("exploding", True)


def test_updates_lost_to_rounding(compare, normal):
    def run(dtype, rate):
        model = {"fc.weight": (0.02 * normal(64, 64)).astype(dtype), "norm.weight": np.ones(64, dtype)}
        files = [model]
        for _ in range(3):
            files.append({k: (w + rate * normal(*w.shape)).astype(dtype) for k, w in files[-1].items()})
        return [row.symptom for row in compare(*files).tensors]

    assert run(bfloat16, 1e-5) == ["rounding", "rounding"]
    assert run(np.float32, 1e-5) == run(bfloat16, 0.05) == [None, None]


def test_a_thousand_tensors_fit_two_screens_and_findings_stay(compare, normal):
    def model(frozen=np.ones(4, np.float32)):  # noqa: B008
        tensors = {f"layers.{k}.{part}.weight": normal(4) for k in range(40) for part in "abcdefghijklmnopqrstuvwxy"}
        return tensors | {"layers.17.q.weight": frozen}

    result = compare(model(), model(), model())
    lines = str(result).splitlines()
    assert len(lines) < 60
    assert max(map(len, lines)) <= 80
    assert any("layers.17.q.weight" in line and "unchanged" in line for line in lines)
    assert len(result.layers) == 40
    assert "layers.{0-39}" in str(compare(model(), model()))


def test_names_cannot_act_on_the_terminal_or_the_page(compare, normal):
    result = compare(*({"\x1b[2J<script>": normal(3)} for _ in "ab"))
    assert "\x1b" not in str(result)
    assert "<script>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("series", "beside"),
    [
        ("w.9-0.53.h5 w.10-1e-05.h5 w.11-2.h5 w.12-inf.h5 w.13-nan.h5", ""),
        ("m.1.0.53 m.2.0.4 m.10.0.9", ""),
        ("ep_0.5 ep_1 ep_1.5 ep_2", ""),
        ("v1.9 v1.10 v1.11", ""),
        ("step_500 step_1k step_10k step_1M", ""),
        ("acc80_ep1 acc95_ep2 acc91_ep3", ""),
        ("run_1.h5 run_2.h5 run_10.h5", "run_inf.h5"),
        ("epoch=2-step=30.ckpt epoch=10-step=110.ckpt", "last.ckpt last-v1.ckpt last-v2.ckpt"),
        ("ep_1 ep_2", "best_ep_1 best_ep_2 rng_1 rng_2"),
        ("ep_1 ep_2", "model-00001-of-00002.safetensors model-00002-of-00002.safetensors"),
    ],
)
def test_names_as_trainers_write_them(save, normal, tmp_path, series, beside):
    for name in (*series.split(), *beside.split()):
        save(name, {"w": normal(3)})
    assert names(tw.diff(tmp_path)) == series.split()


def test_what_a_folder_leaves_unsettled_is_said(save, normal, tmp_path):
    for name in ("first", "final", "middle"):
        save(name, {"w": normal(30)})
    assert "no numbered series" in tw.diff(tmp_path).notes[0]
    *_, partial = (save(name, {"w": normal(30)}) for name in ("ep_1", "ep_2", "ep_3.tmp"))
    partial.write_bytes(partial.read_bytes()[:100])
    assert "Left out, as damaged or still being written: ep_3.tmp." in tw.diff(tmp_path).notes
    save("ep_3", {"optimizer.exp_avg": normal(30)})
    with pytest.raises(tw.FormatError, match=r"ep_3 .* holds no weights"):
        tw.diff(tmp_path)


def test_an_unreadable_series_is_not_replaced_by_best_and_last(save, normal, tmp_path):
    for k, name in enumerate(("best", "last")):
        save(f"{name}.safetensors", {"w": normal(3)})
        (tmp_path / f"ep_{k}.safetensors").touch()
    with pytest.raises(tw.FormatError, match=r"ep_0\.safetensors is empty"):
        tw.diff(tmp_path)
