import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import DATA

import tensorwright as tw
from tensorwright.core.tensor import from_array
from tensorwright.formats.tensorflow import names, slices

CASES = DATA / "tensorflow"
SHARD = "model.ckpt.data-00000-of-00001"


@pytest.fixture
def copy(tmp_path):
    return lambda case: shutil.copytree(CASES / case, tmp_path / case)


def roles(path):
    with tw.open(path) as model:
        return {name: tensor.role for name, tensor in model.items()}


def values(path):
    with tw.open(path) as model:
        return {name: np.asarray(tensor).tolist() for name, tensor in model.items()}


def rename(folder, old, new):
    for path in list(folder.glob(f"{old}.*")):
        path.rename(folder / path.name.replace(old, new))


@pytest.mark.parametrize("name", ["model.ckpt.", "model.ckpt.index", SHARD, "model.ckpt.meta", "checkpoint", ""])
def test_any_part_opens_the_whole(name):
    folder = CASES / "tf1_basic_lstm"
    assert values(folder / name) == values(folder / "model.ckpt")
    with tw.open(folder / name) as model:
        assert (model.format, model.producer) == ("tf-checkpoint", "TensorFlow 1.15.5")
        assert {file.name for file in model.files} >= {"model.ckpt.index", SHARD, "model.ckpt.meta"}


def test_a_shard_that_starts_like_another_format_is_still_a_shard(copy):
    shard = copy("tf1_gru_cell") / SHARD
    shard.write_bytes(b"GGUF" + shard.read_bytes()[4:])
    assert len(roles(shard)) == 8


def test_the_prefix_can_be_empty(copy):
    rename(folder := copy("tf1_gru_cell"), "model.ckpt", "")
    (folder / "checkpoint").write_text('model_checkpoint_path: "."\n')
    assert values(folder) == values(folder / ".index") == values(CASES / "tf1_gru_cell")


@pytest.mark.parametrize("saved_as", ["second-10", "/home/author/run/second-10", r"C:\\runs\\second-10"])
def test_a_folder_of_several_opens_the_one_that_its_state_names(copy, saved_as):
    rename(folder := copy("tf1_lstm_proj"), "model.ckpt", "second-10")
    shutil.copytree(CASES / "tf1_gru_cell", folder, dirs_exist_ok=True)
    (folder / "checkpoint").write_text(f'\ufeffmodel_checkpoint_path: "{saved_as}"\r\n', encoding="utf-8")
    assert values(folder) == values(CASES / "tf1_lstm_proj")
    with tw.open(folder) as model:
        assert model.notes == ["the folder holds 2 checkpoints; this is second-10, which `checkpoint` names"]
    (folder / "checkpoint").unlink()
    with pytest.raises(tw.FormatError, match=r"holds 2 checkpoints.*name one"):
        tw.open(folder)


def test_a_stale_state_file_is_passed_over_with_a_word(copy):
    rename(folder := copy("tf1_gru_cell"), "model.ckpt", "best")
    with tw.open(folder) as model:
        assert model.notes == ["`checkpoint` names model.ckpt, which is missing; this is best"]


def test_an_index_alone_lists_shapes_and_refuses_values(copy):
    (folder := copy("tf1_mlp_adam")).joinpath("model.ckpt-3.data-00000-of-00001").unlink()
    with tw.open(folder) as model:
        assert model["dense/kernel"].shape == (6, 7)
        assert "model.ckpt-3.data-00000-of-00001 is missing" in model.notes[0]
        with pytest.raises(tw.FormatError, match="'dense/kernel' has no values"):
            np.asarray(model["dense/kernel"])


def test_a_shard_alone_names_its_index(copy):
    (folder := copy("tf1_gru_cell")).joinpath("model.ckpt.index").unlink()
    with pytest.raises(tw.FormatError, match=r"model\.ckpt\.index, which is missing"):
        tw.open(folder / SHARD)


def test_a_short_or_missing_shard_is_named_with_what_it_loses(copy):
    shard = copy("tf1_partitioned") / "model.ckpt.data-00002-of-00003"
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(tw.FormatError, match=f"{shard.name} is cut short at 931 of 932 bytes, losing '[a-z/]+'$"):
        tw.open(shard.parent)
    shard.unlink()
    with pytest.raises(tw.FormatError, match=f"{shard.name} is missing, and with it .*'wide'"):
        tw.open(shard.parent)


def test_a_shard_that_links_out_of_the_folder_is_refused(copy, tmp_path):
    shard = copy("tf1_gru_cell") / SHARD
    shard.symlink_to(shard.rename(tmp_path / "elsewhere"))
    with pytest.raises(tw.FormatError, match="outside its folder"):
        tw.open(shard.parent)


@pytest.mark.parametrize(("case", "victim"), [("tf1_dtypes", SHARD), ("tf1_v1_dtypes", "model.ckpt")])
def test_no_flipped_bit_changes_a_value_quietly(copy, case, victim):
    file = copy(case) / victim
    sound, whole, refused = file.read_bytes(), values(file), 0
    places = range(0, len(sound), 3)
    for place in places:
        file.write_bytes(sound[:place] + bytes([sound[place] ^ 4]) + sound[place + 1 :])
        try:
            assert values(file.with_name("model.ckpt")) == whole
        except tw.FormatError:
            refused += 1
    assert refused > 0.9 * len(places)  # a table's padding is under no checksum


@pytest.mark.parametrize("case", ["tf1_dtypes", "tf1_v1_dtypes"])
def test_strings_are_bytes(case):
    with tw.open(CASES / case / "model.ckpt") as model:
        assert np.asarray(model["strings"]).shape == (2, 3)
        assert {type(item) for item in np.asarray(model["strings"]).flat} == {bytes}


def test_a_damaged_graph_spares_the_weights_unless_it_is_asked_for(copy):
    meta = copy("tf1_basic_lstm") / "model.ckpt.meta"
    meta.write_bytes(meta.read_bytes()[:20_000])
    with tw.open(meta.parent) as model:
        assert len(model) == 4 and model.graph is None
        assert "model.ckpt.meta is cut short" in model.notes[0]
    with pytest.raises(tw.FormatError, match=r"model\.ckpt\.meta is cut short"):
        tw.open(meta)


def test_training_state_is_told_from_weights():
    found = roles(CASES / "tf1_mlp_adam")
    weights = [f"{layer}/{part}" for layer in ("dense", "dense_1", "dense_2") for part in ("bias", "kernel")]
    assert [name for name, role in found.items() if role != "optimizer"] == weights


def test_names_give_roles_and_order():
    expected = {
        "bert/layer_2/kernel": "weight",
        "bert/layer_2/kernel/ExponentialMovingAverage": "buffer",
        "bert/layer_2/kernel/adam_m": "optimizer",
        "bert/layer_10/kernel": "weight",
        "bert/layer_10/kernel/mask": "weight",
        "bert/layer_10/kernel/solver": "optimizer",
        "bert/layer_10/kernel/solver_1": "optimizer",
        "madam/moving_mean": "buffer",
        "train/beta1_power_1": "optimizer",
    }
    arranged = names.arrange(from_array(name, np.zeros(2)) for name in reversed(expected))
    assert [(tensor.name, tensor.role) for tensor in arranged] == list(expected.items())


def test_keras_variables_take_their_own_names_in_the_models_order():
    found = roles(CASES / "tf2_object_checkpoint")
    assert list(found)[:3] == ["conv2d/kernel", "conv2d/bias", "batch_normalization/gamma"]
    assert found["batch_normalization/moving_mean"] == "buffer"
    assert found["optimizer/dense_1/kernel/m"] == found["step"] == found["save_counter"] == "optimizer"
    assert list(found.values()).count("weight") == 10


def test_a_modules_variables_take_their_paths():
    found = list(roles(CASES / "tf2_module"))
    assert {"net/table/a/b", "net/table/c.d", "net/table/重み"} < set(found)
    assert found.index("net/blocks/2") < found.index("net/blocks/10")


def test_weights_stored_under_an_optimizers_path_are_still_their_models():
    found = roles(CASES / "variants/two_models")
    weights = [f"{model}/net/dense/{part}" for model in ("critic", "generator") for part in ("kernel", "bias")]
    assert [name for name, role in found.items() if role == "weight"] == weights
    assert found["pipeline/ITERATOR_STATE"] == "work"
    assert {role for name, role in found.items() if name.startswith("solver/")} == {"optimizer"}


@pytest.mark.parametrize(
    ("extent", "code"),
    [((0, -1), "80 7f"), ((63, 64), "bf c040"), ((8191, 8192), "dfff e02000"), ((1 << 20, 1), "f0100000 81")],
)
def test_slice_keys(extent, code):
    assert slices.key_of(b"w", (extent,)) == b"\0w\0\1\1\1" + bytes.fromhex(code)


@given(st.randoms(use_true_random=False))
def test_slices_join_in_any_order_or_are_refused(random):
    whole = np.arange(120).reshape(4, 5, 6)
    boxes = [tuple((0, n) for n in whole.shape)]
    for _ in range(6):
        box, axis = boxes.pop(random.randrange(len(boxes))), random.randrange(3)
        start, length = box[axis]
        cut = random.randint(1, length)
        halves = [(start, cut), (start + cut, length - cut)]
        boxes += [(*box[:axis], half, *box[axis + 1 :]) for half in halves if half[1]]
    pieces = [slices.Piece(box, from_array("", whole[tuple(slice(a, a + n) for a, n in box)])) for box in boxes]
    random.shuffle(pieces)
    assert np.array_equal(slices.join("file", "w", whole.shape, pieces), whole)
    for wrong in (pieces[1:], pieces + pieces[:1]):
        with pytest.raises(tw.FormatError, match="do not make up the shape"):
            slices.join("file", "w", whole.shape, wrong)


def test_listing_loads_neither_numpy_nor_protobuf():
    cases = ["tf1_basic_lstm/model.ckpt", "tf1_v1_partitioned/model.ckpt", "tf1_frozen_pb/frozen.pb"]
    paths = [*(CASES / case for case in cases), CASES / "variants/captured", DATA / "tflite/variants/int4.tflite"]
    code = "import sys, tensorwright as tw; [str(tw.show(path)) for path in sys.argv[1:]]; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True, check=True).stdout
    assert "tensorwright.formats.tflite" in loaded.split()
    assert not {"numpy", "google.protobuf"} & set(loaded.split())
