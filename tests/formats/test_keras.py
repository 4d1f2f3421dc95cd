import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import tensorwright as tw

DATA = Path(__file__).parents[1] / "data/keras"
FUNCTIONAL = [
    *("shared/kernel", "shared/bias", "tower/inner_dense/kernel", "tower/inner_dense/bias"),
    *(f"tower/inner_bn/{name}" for name in ("gamma", "beta", "moving_mean", "moving_variance")),
    *("tower/inner_out/kernel", "tower/inner_out/bias", "score/kernel", "score/bias"),
]


def weights(model):
    return {name: np.asarray(tensor) for name, tensor in model.items() if tensor.role in ("weight", "buffer")}


def names_in(path):
    with tw.open(path) as model:
        return list(weights(model))


def legacy_file(path, layers, config=None):
    with h5py.File(path, "w") as file:
        file.attrs["layer_names"] = [name.encode() for name in layers]
        if config:
            file.attrs["model_config"] = json.dumps(config)
        for layer, names in layers.items():
            group = file.create_group(layer)
            group.attrs["weight_names"] = [name.encode() for name in names]
            for name in names:
                group[name] = np.zeros((2, 2), "f4")
    return path


@pytest.mark.parametrize("path", ["k224_functional/model.h5", "k3_functional/model.keras"])
def test_a_nested_model_has_the_same_names_and_graph_in_every_version(path):
    with tw.open(DATA / path) as model:
        assert list(model) == FUNCTIONAL
        assert [name for name, tensor in model.items() if tensor.role == "buffer"] == FUNCTIONAL[6:8]
        nodes = {node.name: node for node in model.graph.nodes}
    assert [(value.name, value.shape) for value in model.graph.inputs] == [("left", (None, 6)), ("right", (None, 6))]
    assert [value.name for value in model.graph.outputs] == ["score", "gap"]
    assert nodes["shared#2"].inputs == ("right", "shared/kernel", "shared/bias")
    assert nodes["gap"].inputs == ("shared", "shared#2")
    assert nodes["score"].inputs[0] == "tower" and nodes["score"].attributes["units"] == 3
    assert [node.op for node in nodes["tower"].subgraphs["model"].nodes] == ["Dense", "BatchNormalization", "Dense"]


def test_containers_without_names_give_those_of_the_h5_file():
    expected = names_in(DATA / "tfk2_bilstm/model.h5")
    assert expected[1] == "bidirectional/forward_lstm/lstm_cell/kernel"
    assert names_in(DATA / "tfk2_bilstm_zip/model.keras") == expected
    for entry in ("", "model.weights.json", "model_00001.weights.h5"):
        assert names_in(DATA / "k3_bilstm_sharded" / entry) == expected


def test_optimizer_state_producer_and_training_settings():
    with tw.open(DATA / "k224_mlp/model.h5") as model:
        assert list(weights(model)) == [
            "dense_1/kernel",
            "dense_1/bias",
            "dense_2/kernel",
            "dense_3/kernel",
            "dense_3/bias",
        ]
        assert {tensor.role for tensor in list(model.values())[5:]} == {"optimizer"}
        assert (model.producer, model.metadata["optimizer"], model.metadata["loss"]) == ("Keras 2.2.4", "Adam", "mse")


def test_real_keras_names_every_variable_as_we_do(tmp_path):
    import keras
    from keras import layers

    image, tokens = keras.Input((6, 6, 2)), keras.Input((4,), dtype="int32")
    x = layers.SeparableConv2D(3, 2, name="z_first")(image)
    x = layers.PReLU()(layers.DepthwiseConv2D(2, use_bias=False)(x))
    x = layers.GroupNormalization(1)(layers.BatchNormalization(name="dense")(x))
    x = layers.Reshape((4, -1))(x)
    y = layers.Bidirectional(layers.GRU(2, return_sequences=True))(layers.Embedding(7, 3)(tokens))
    y = layers.MultiHeadAttention(2, 3)(y, x)
    y = layers.TimeDistributed(layers.Dense(5), name="each")(layers.SimpleRNN(3, return_sequences=True)(y))
    head = keras.Sequential([layers.Dense(40, name=f"hidden_{k}") for k in range(12)], name="head")
    built = keras.Model([image, tokens], head(y))
    built.set_weights([np.random.default_rng(k).random(w.shape) for k, w in enumerate(built.get_weights())])
    expected = {variable.path: variable.numpy() for variable in built.weights}
    built.save(tmp_path / "a.keras")
    built.save(tmp_path / "folder", zipped=False)
    built.save(tmp_path / "a.h5")
    built.save_weights(tmp_path / "a.weights.h5")
    built.save_weights(tmp_path / "b.weights.json", max_shard_size=2e-5)
    for name in ("a.keras", "folder", "a.h5", "a.weights.h5", "b.weights.json"):
        with tw.open(tmp_path / name) as model:
            found = weights(model)
        assert list(found) == list(expected), name
        assert all(np.array_equal(found[path], values) for path, values in expected.items()), name


def test_weights_alone_come_in_the_order_they_were_written(tmp_path):
    import keras
    from keras import layers

    def block(k):
        return [layers.Conv1D(1 + k * 7 % 40, 1), layers.BatchNormalization(), layers.ReLU(), layers.Dense(2)]

    built = keras.Sequential([keras.Input((2, 2)), *(layer for k in range(30) for layer in block(k))])
    built.save_weights(tmp_path / "a.weights.h5")
    assert names_in(tmp_path / "a.weights.h5") == [variable.path.partition("/")[2] for variable in built.weights]


def test_a_norm_with_one_learned_weight_is_named_only_by_its_configuration(tmp_path):
    import keras

    built = keras.Sequential([keras.Input((3,)), keras.layers.BatchNormalization(scale=False, name="bn")])
    built.save(tmp_path / "a.keras")
    built.save_weights(tmp_path / "a.weights.h5")
    assert names_in(tmp_path / "a.keras")[0] == "bn/beta"
    with tw.open(tmp_path / "a.weights.h5") as model:
        assert next(iter(model)) == "bn/gamma_or_beta" and "gamma or beta" in model.layers[0].obstacle


def test_a_subclassed_model_and_its_optimizer(tmp_path):
    import keras

    class Scaled(keras.Model):
        def __init__(self):
            super().__init__()
            self.blocks, self.first = [keras.layers.Dense(2, name="inner")], keras.layers.Dense(2)
            self.gain, self.g_opt = self.add_weight((2,)), keras.optimizers.Adam()

        def call(self, x):
            return self.blocks[0](self.first(x)) * self.gain

    built = Scaled()
    built.compile("sgd", "mse")
    built.train_on_batch(np.ones((1, 3)), np.ones((1, 2)))
    built.save_weights(tmp_path / "a.weights.h5")
    with tw.open(tmp_path / "a.weights.h5") as model:
        first = built.first.name
        assert list(weights(model)) == ["0", "inner/kernel", "inner/bias", f"{first}/kernel", f"{first}/bias"]
        assert model["optimizer/iterations"].role == model["optimizer/learning_rate"].role == "optimizer"
        assert model["g_opt/iterations"].role == "optimizer"


def test_int8_codes_carry_their_scale(tmp_path):
    import keras

    built = keras.Sequential([keras.Input((5,)), keras.layers.Dense(3, name="d")])
    original = built.get_weights()[0].copy()
    built.quantize("int8")
    built.save(tmp_path / "a.keras")
    with tw.open(tmp_path / "a.keras") as model:
        assert list(model) == ["d/kernel", "d/bias", "d/kernel_scale"]
        values = np.asarray(model["d/kernel"]) * np.asarray(model["d/kernel"].quantization.scale)
    np.testing.assert_allclose(values, original, atol=0.01)


@pytest.mark.parametrize(
    ("layer", "stored", "expected"),
    [
        ("dense_1", "dense_1_2/kernel:0", "dense_1/kernel"),
        ("conv1/conv", "conv1/conv/kernel:0", "conv1/conv/kernel"),
        ("block1_conv1", "block1_conv1_W_1:0", "block1_conv1/W"),
        ("lstm", "lstm/lstm_cell_7/kernel:0", "lstm/lstm_cell/kernel"),
        ("bert", "tf_bert_model/bert/pooler/dense/kernel:0", "bert/pooler/dense/kernel"),
        ("tower", "inner/kernel:0", "tower/inner/kernel"),
        ("dense", "param_0", "dense/param_0"),
    ],
)
def test_scopes_do_not_leak_into_names(tmp_path, layer, stored, expected):
    assert names_in(legacy_file(tmp_path / "a.h5", {layer: [stored]})) == [expected]


def test_a_nested_model_that_was_loaded_twice(tmp_path):
    inner = [{"class_name": "Dense", "config": {"name": name}} for name in ("dense", "dense_1")]
    config = {
        "class_name": "Sequential",
        "config": [{"class_name": "Sequential", "config": {"name": "m", "layers": inner}}],
    }
    path = legacy_file(tmp_path / "a.h5", {"m": ["dense_1/kernel:0", "dense_1_1/kernel:0"]}, config)
    assert names_in(path) == ["m/dense/kernel", "m/dense_1/kernel"]


def test_split_name_lists_and_unlisted_datasets(tmp_path):
    with h5py.File(legacy_file(tmp_path / "a.h5", {"b": ["b/kernel"], "a": ["a/kernel"]}), "r+") as file:
        del file.attrs["layer_names"]
        file.attrs["layer_names0"], file.attrs["layer_names1"], file["extra"] = ["b"], ["a"], [1]
    with tw.open(tmp_path / "a.h5") as model:
        assert list(model) == ["b/kernel", "a/kernel", "extra"] and "extra" in model.notes[0]


def test_a_listed_weight_that_is_not_there(tmp_path):
    with h5py.File(legacy_file(tmp_path / "a.h5", {"a": ["a/kernel"]}), "r+") as file:
        del file["a/a/kernel"]
    with pytest.raises(tw.FormatError, match="lists the weight 'a/kernel'"):
        tw.open(tmp_path / "a.h5")


def test_backslashes_from_windows(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_group("vars")
        file["layers\\dense_1/vars/0"] = np.zeros((2, 3))
    assert names_in(tmp_path / "a.h5") == ["dense_1/kernel"]


def test_zipped_again_inside_a_folder(tmp_path):
    original = DATA / "k3_functional/model.keras"
    with zipfile.ZipFile(original) as old, zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(f"model/{name}", old.read(name))
    with tw.open(original) as a, tw.open(tmp_path / "a.zip") as b:
        np.testing.assert_equal(weights(b), weights(a))


def test_a_flipped_bit_fails_the_zip_checksum(tmp_path):
    with tw.open(DATA / "k3_functional/model.keras") as model:
        values = np.asarray(model["score/kernel"]).tobytes()
    data = (DATA / "k3_functional/model.keras").read_bytes()
    (tmp_path / "a.keras").write_bytes(data.replace(values, values[::-1]))
    with tw.open(tmp_path / "a.keras") as model, pytest.raises(tw.FormatError, match="checksum"):
        np.asarray(model["score/kernel"])


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:9000])])
def test_a_lost_shard_is_named_with_its_layers(tmp_path, damage):
    folder = shutil.copytree(DATA / "k3_bilstm_sharded", tmp_path / "model")
    damage(folder / "model_00002.weights.h5")
    with pytest.raises(tw.FormatError, match=r"model_00002\.weights\.h5.*lost with it.*layers/dense"):
        tw.open(folder)


def test_a_folder_with_a_series_is_not_one_model(tmp_path):
    folder = shutil.copytree(DATA / "k3_mlp_folder/model", tmp_path / "run")
    for k in (1, 2):
        shutil.copy(folder / "model.weights.h5", folder / f"ep_{k}.weights.h5")
    with pytest.raises(tw.FormatError, match="does not hold one model"):
        tw.open(folder)


def test_a_chain_of_bidirectional_wrappers_is_refused(tmp_path):
    config = {"class_name": "LSTM", "config": {}}
    for _ in range(60):
        config = {"class_name": "Bidirectional", "config": {"layer": config}}
    with pytest.raises(tw.FormatError, match="nested"):
        tw.open(legacy_file(tmp_path / "a.h5", {"a": []}, config))


def test_plain_hdf5_lists_what_it_can_and_says_what_it_cannot(tmp_path):
    with h5py.File(tmp_path / "a.dat", "w", userblock_size=1 << 14) as file:
        file["layer_10/w"], file["layer_2/w"], file["table"] = [1.0], [2.0], np.zeros(2, "i4,f4")
        file.attrs["epoch"], file.attrs["loss"] = 3, np.nan
    with tw.open(tmp_path / "a.dat") as model:
        assert (model.format, list(model)) == ("hdf5", ["layer_2/w", "layer_10/w"])
        assert model.metadata == {"epoch": 3, "loss": "nan"}
        assert np.asarray(model["layer_2/w"]) == 2 and "'table'" in model.notes[0]


def test_a_shard_outside_the_folder_is_refused(tmp_path):
    folder = shutil.copytree(DATA / "k3_bilstm_sharded", tmp_path / "model")
    (tmp_path / "model/inner").mkdir()
    index = (folder / "model.weights.json").read_text().replace('"model_0', '"../model_0')
    (folder / "inner/model.weights.json").write_text(index)
    with pytest.raises(tw.FormatError, match="outside its folder"):
        tw.open(folder / "inner/model.weights.json")


def test_a_group_called_vars_does_not_make_a_file_keras(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["vars/x"], file["time"] = np.ones(2), np.ones(3)
    with tw.open(tmp_path / "a.h5") as model:
        assert (model.format, list(model)) == ("hdf5", ["time", "vars/x"])


def test_a_tar_of_models_is_not_taken_for_its_first(tmp_path):
    with tarfile.open(tmp_path / "run.tar", "w", format=tarfile.GNU_FORMAT) as tar:
        tar.add(DATA / "k224_functional/model.h5", "epoch1.h5")
    with pytest.raises(tw.FormatError, match="is an archive"):
        tw.open(tmp_path / "run.tar")
