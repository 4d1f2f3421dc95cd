import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import tensorwright as tw

DATA = Path(__file__).parents[1] / "data/flat"


def fill(folder, files):
    """Write JSON for a dict, and safetensors for a list of names."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            path.write_text(json.dumps(content), "utf-8-sig")
        else:
            save_file({key: np.ones(2, "f4") for key in content}, path, {"format": "pt"})
    return folder


def names_in(path):
    with tw.open(path) as model:
        return list(model)


@pytest.fixture
def sharded(tmp_path):
    return shutil.copytree(DATA / "safetensors-sharded", tmp_path / "model")


def test_shards_are_one_model_with_or_without_their_index(sharded):
    expected = {name: values for path in sharded.glob("*.safetensors") for name, values in load_file(path).items()}
    assert names_in(sharded) == names_in(sharded / "model.safetensors.index.json")
    (sharded / "model.safetensors.index.json").unlink()
    with tw.open(sharded) as model:
        np.testing.assert_equal({name: np.asarray(tensor) for name, tensor in model.items()}, expected)
    (sharded / "model-00002-of-00003.safetensors").unlink()
    with pytest.raises(tw.FormatError, match=r"model-00002-of-00003\.safetensors is missing"):
        tw.open(sharded)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_a_lost_shard_is_named_with_its_tensors(sharded, damage):
    damage(sharded / "model-00002-of-00003.safetensors")
    with pytest.raises(tw.FormatError, match=r"model-00002-of-00003.*lost with it: rnn\."):
        tw.open(sharded)


@pytest.mark.parametrize(
    ("weight_map", "message"),
    [
        ({"a": "../outside.safetensors"}, "outside its folder"),
        ({"a": "index.json"}, "holds JSON"),
        ({"a": "w.safetensors", "b": "w.safetensors"}, "lacks 1 of the tensors.*'b'"),
        ({}, "lists no tensors"),
    ],
)
def test_a_wrong_index(tmp_path, weight_map, message):
    fill(tmp_path, {"outside.safetensors": "a", "m/w.safetensors": "a", "m/index.json": {"weight_map": weight_map}})
    with pytest.raises(tw.FormatError, match=message):
        tw.open(tmp_path / "m/index.json")


def test_the_links_of_the_hub_cache(tmp_path, sharded):
    blobs, snapshot = sharded.rename(tmp_path / "blobs"), tmp_path / "snapshots/abc"
    snapshot.mkdir(parents=True)
    for k, path in enumerate(sorted(blobs.glob("model*"))):
        (snapshot / path.name).symlink_to(Path("../../blobs") / path.rename(blobs / str(k)).name)
    assert len(names_in(snapshot)) == 18
    (tmp_path / "refs").mkdir()
    (tmp_path / "refs/main").write_text("abc")
    assert names_in(tmp_path) == names_in(snapshot)
    (tmp_path / "refs/main").write_text("../blobs")
    with pytest.raises(tw.FormatError, match="outside its folder"):
        tw.open(tmp_path)


def test_a_trainer_checkpoint_of_pytorch_shards(tmp_path):
    import torch

    net = torch.nn.Linear(2, 3)
    optimizer = torch.optim.Adam(net.parameters())
    net(torch.ones(2)).sum().backward()
    optimizer.step()
    files = {"weight": "pytorch_model-00001-of-00002.bin", "bias": "pytorch_model-00002-of-00002.bin"}
    for name, file in files.items():
        torch.save({name: net.state_dict()[name]}, tmp_path / file)
    torch.save(optimizer.state_dict(), tmp_path / "optimizer.pt")
    for rank in (0, 1):
        torch.save({"cpu": torch.get_rng_state()}, tmp_path / f"rng_state_{rank}.pth")
    state = {"global_step": 500, "epoch": 1.5}
    fill(tmp_path, {"pytorch_model.bin.index.json": {"weight_map": files}, "trainer_state.json": state})
    with tw.open(tmp_path) as model:
        assert [name for name, tensor in model.items() if tensor.role != "optimizer"] == ["weight", "bias"]
        assert np.array_equal(model["optimizer.state.0.exp_avg"], optimizer.state[net.weight]["exp_avg"])
        assert (model.metadata["step"], model.metadata["epoch"], model.framework) == (500, 1.5, "pytorch")
        assert "rng_state_0.pth" in model.notes[-1]


@pytest.mark.parametrize(
    ("config", "tied"),
    [
        ({"architectures": ["LlamaForCausalLM"], "tie_word_embeddings": True}, True),
        ({"architectures": ["LlamaForCausalLM"], "tie_word_embeddings": False}, False),
        ({"architectures": ["LlamaModel"], "tie_word_embeddings": True}, False),
    ],
)
def test_a_tied_head(tmp_path, config, tied):
    fill(tmp_path, {"config.json": config, "model.safetensors": ["model.embed_tokens.weight"]})
    with tw.open(tmp_path) as model:
        assert model.metadata["config"] == config
        assert model.ties == ({"lm_head.weight": "model.embed_tokens.weight"} if tied else {})


def test_an_adapter_brings_its_configuration(tmp_path):
    fill(tmp_path, {"adapter_config.json": {"r": 8}, "adapter_model.safetensors": ["q.lora_A.weight"]})
    for path in (tmp_path, tmp_path / "adapter_model.safetensors"):
        with tw.open(path) as model:
            assert model.metadata["adapter_config"] == {"r": 8}


def test_a_diffusers_pipeline(tmp_path):
    parts = {"unet": ["diffusers", "UNet"], "text_encoder": ["transformers", "CLIP"], "safety_checker": [None, None]}
    variants = {f"unet/diffusion_pytorch_model{variant}.safetensors": "w" for variant in ("", ".fp16", ".fp32")}
    encoder = {"text_encoder/config.json": {}, "text_encoder/model.safetensors": "w"}
    with tw.open(fill(tmp_path, {"model_index.json": parts, "unet/config.json": {}, **variants, **encoder})) as model:
        assert list(model) == ["unet.w", "text_encoder.w"]
        assert "unet/diffusion_pytorch_model.fp16.safetensors" in model.notes[0]


@pytest.mark.parametrize(
    "files",
    [
        {"config.json": {}, "model.safetensors": "w", "ep_1.safetensors": "w", "ep_2.safetensors": "w"},
        {"config.json": {}, "model.safetensors": "w", "checkpoint-500/model.safetensors": "w"},
        {"model.safetensors": "w", "other.safetensors": "w"},
        {"config.json": {}},
    ],
)
def test_folders_that_are_not_one_model(tmp_path, files):
    with pytest.raises(tw.FormatError, match="does not hold one model"):
        tw.open(fill(tmp_path, files))


def test_the_only_model_in_a_folder(tmp_path):
    (tmp_path / "train.log").write_text("1 loss 0.5\n")
    assert names_in(fill(tmp_path, {"best_2.weights": "w", "notes.json": {}})) == ["w"]


def raw_safetensors(path, ranges, size):
    header = {name: {"dtype": "U8", "shape": [b - a], "data_offsets": [a, b]} for name, (a, b) in ranges.items()}
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + bytes(size))
    return path


def test_safetensors_order_is_natural_unless_the_writer_chose_one(tmp_path):
    assert names_in(fill(tmp_path, {"a": ["h.10.w", "h.2.w"]}) / "a") == ["h.2.w", "h.10.w"]
    assert names_in(raw_safetensors(tmp_path / "b", {"stem": (0, 1), "head": (1, 2)}, 2)) == ["stem", "head"]


def test_safetensors_in_the_order_of_a_hash_table_are_sorted(tmp_path):
    names = [f"h.{block}.{part}" for part in "cab" for block in (1, 0)]
    path = raw_safetensors(tmp_path / "a", {name: (k, k + 1) for k, name in enumerate(names)}, len(names))
    assert names_in(path) == sorted(names)


def test_a_part_of_a_pipeline_outside_its_folder_is_refused(tmp_path):
    files = {"m/model_index.json": {"../unet": ["diffusers", "UNet"]}, "unet/config.json": {}}
    with pytest.raises(tw.FormatError, match="outside its folder"):
        tw.open(fill(tmp_path, files | {"unet/model.safetensors": "a"}) / "m")


def test_safetensors_ranges_that_overlap_or_leave_bytes_over(tmp_path):
    with pytest.raises(tw.FormatError, match="'a' and 'b' overlap"):
        tw.open(raw_safetensors(tmp_path / "a", {"a": (0, 3), "b": (2, 4)}, 4))
    with tw.open(raw_safetensors(tmp_path / "a", {"a": (0, 3), "b": (0, 3), "empty": (1, 1)}, 5)) as model:
        assert model.ties == {"b": "a"} and model.notes[0].startswith("2 bytes belong to no tensor")


def test_safetensors_ties_that_were_saved_once():
    with tw.open(DATA / "../safetensors/tied/model.safetensors") as model:
        assert list(model.ties.values()) == ["emb.weight"] and not model.ties.keys() & model.metadata.keys()


@pytest.mark.external
@pytest.mark.parametrize("repository", ["openai-community/gpt2", "timm/resnet18.a1_in1k"])
def test_published_models_agree_with_the_safetensors_library(repository):
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    hf_hub_download(repository, "config.json")
    path = Path(hf_hub_download(repository, "model.safetensors"))
    with tw.open(path.parent) as model, safe_open(path, "np") as theirs:
        assert sorted(model) == sorted(theirs.keys()) and model.metadata["config"]
        for name, tensor in model.items():
            np.testing.assert_array_equal(np.asarray(tensor), theirs.get_tensor(name), name, strict=True)
        assert model.ties == ({"lm_head.weight": "wte.weight"} if "gpt2" in repository else {})
