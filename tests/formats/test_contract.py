"""What every format must do. A format joins by having a folder with a case.json under tests/data."""

import hashlib
import json
import os
import random
from typing import get_args

import numpy as np
import pytest
from samples import SAMPLES, show_everything

import tensorwright as tw
from tensorwright.core import blocks
from tensorwright.core.tensor import Role
from tensorwright.core.values import Absent
from tensorwright.formats import registry
from tensorwright.formats.probe import Probe

TEXT_GRAPHS = (".nntxt", ".pbtxt")  # these have no end mark, so one that is cut short may still be sound


@pytest.fixture(params=SAMPLES, ids=str)
def sample(request):
    return request.param


def readable(model):
    return [tensor for tensor in model.values() if not isinstance(tensor.values, Absent)]


def fingerprint(array):
    if array.dtype.name in ("int4", "uint4"):  # one to a byte, whose upper half means nothing
        content = (array.view(np.uint8) & 15).tobytes()
    else:
        content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    return array.shape, array.dtype.name, hashlib.sha256(content).hexdigest()


def contents(path):
    with tw.open(path) as model:
        return model.format, {tensor.name: fingerprint(np.asarray(tensor)) for tensor in readable(model)}


def test_every_format_has_a_sample():
    def claimant(sample):
        probe = Probe(sample.path)
        with probe.resources:
            return next(reader for reader in registry.built_in(probe) if reader.matches(probe))

    claimed = {claimant(sample).__name__.rpartition(".")[2] for sample in SAMPLES}
    assert claimed == {row.module for row in registry.ROWS}


def test_values_are_those_that_the_framework_saved(sample):
    _, found = contents(sample.path)
    for recorded in sample.facts["tensors"]:
        readings = [recorded, recorded | recorded.get("or", {})]
        if "dequantized_sha256" in recorded:
            readings.append(recorded | {"dtype": "float32", "sha256": recorded["dequantized_sha256"]})
        right = {(tuple(reading["shape"]), reading["dtype"], reading.get("sha256")) for reading in readings}
        assert recorded["dtype"] == "object" or right & set(found.values()), recorded


@pytest.mark.parametrize("sample", [sample for sample in SAMPLES if sample.path.is_file()], ids=str)
def test_a_file_is_known_by_its_content(sample, tmp_path):
    path = sample.copy(tmp_path).path
    wrong = ".onnx" if path.suffix == ".safetensors" else ".safetensors"
    assert contents(path.rename(path.with_suffix(wrong))) == contents(sample.path)


def test_tensors_are_what_they_say(sample):
    with tw.open(sample.path) as model:
        for tensor in readable(model):
            array = np.asarray(tensor)
            assert model[tensor.name] is tensor
            assert (array.shape, array.dtype) == (tensor.shape, tensor.dtype)
            assert all(type(length) is int for length in tensor.shape)
            assert tensor.role in get_args(Role)
        for name, owner in model.ties.items():
            assert fingerprint(np.asarray(model[owner])) == fingerprint(np.asarray(model.get(name, model[owner])))
        assert json.loads(json.dumps(model.metadata)).keys() == model.metadata.keys()


def test_any_range_of_blocks_equals_the_whole(sample, monkeypatch):
    rng = random.Random(0)
    with tw.open(sample.path) as model:
        for tensor in readable(model):
            whole = tensor.read().reshape(-1)
            start, stop = sorted(rng.choices(range(tensor.size + 1), k=2))
            with monkeypatch.context() as patch:
                patch.setattr(blocks, "BLOCK", tensor.size // 5 + 1)
                parts = [block.copy() for block in blocks.blocks(tensor, start, stop)]
            assert fingerprint(np.concatenate([whole[:0], *parts])) == fingerprint(whole[start:stop]), tensor
        blocks.verify(readable(model))


def test_values_outlive_the_file_and_late_reads_are_right_or_refused(sample):
    with tw.open(sample.path) as model:
        arrays = {tensor: np.asarray(tensor) for tensor in readable(model)}
    assert {tensor.name: fingerprint(array) for tensor, array in arrays.items()} == contents(sample.path)[1]
    for tensor, array in arrays.items():
        try:
            assert fingerprint(np.asarray(tensor)) == fingerprint(array)  # it was held in memory
        except tw.RequestError as error:
            assert "is closed" in str(error)


def test_show_works_in_every_mode_and_leaves_no_trace(sample, tmp_path):
    sample = sample.copy(tmp_path)

    def state():
        return {file: file.is_file() and (file.read_bytes(), file.stat().st_mtime_ns) for file in tmp_path.rglob("*")}

    before = state()
    with tw.open(sample.path) as model:
        names = list(model)
    handles = len(os.listdir("/dev/fd"))
    _, everything = show_everything(sample.path)
    assert [tensor["name"] for tensor in everything.to_json()["tensors"]] == names
    assert len(os.listdir("/dev/fd")) == handles
    assert state() == before


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("sample", [sample for sample in SAMPLES if sample.path.suffix not in TEXT_GRAPHS], ids=str)
def test_a_file_cut_short_is_named_and_closed(sample, tmp_path, share):
    sample = sample.copy(tmp_path)
    victim = sample.files()[0]
    whole = contents(sample.path)
    os.truncate(victim, int(victim.stat().st_size * share))
    handles = len(os.listdir("/dev/fd"))
    try:
        summary = tw.show(sample.path)
    except tw.FormatError as error:
        assert victim.name in str(error)
        assert "\n" not in str(error)
        assert len(os.listdir("/dev/fd")) == handles
    else:  # only a file that holds none of the values may be passed over, with a word
        assert victim.name in " ".join(summary.notes)
        assert sorted(contents(sample.path)[1].values()) == sorted(whole[1].values())


def test_graphs_run_in_order_and_have_unique_names(sample):
    def check(graph):
        assert len({node.name for node in graph.nodes}) == len(graph.nodes)
        pending = {value for node in graph.nodes for value in node.outputs if value}
        pending -= {value.name for value in graph.inputs}
        for node in graph.nodes:
            # TensorFlow closes its loops at a Merge.
            assert node.op == "Merge" or pending.isdisjoint(set(node.inputs) - set(node.outputs)), node
            pending -= set(node.outputs)
            assert json.loads(json.dumps(node.attributes)).keys() == node.attributes.keys()
            for subgraph in node.subgraphs.values():
                check(subgraph)

    with tw.open(sample.path) as model:
        for graph in model.graphs:
            check(graph)


def test_layers_are_made_of_the_models_tensors(sample):
    with tw.open(sample.path) as model:
        for layer in model.layers:
            assert layer.sources and set(layer.sources) <= set(model)
            assert layer.weights or layer.obstacle
            for weight in layer.weights.values():
                assert np.asarray(weight).shape == weight.shape
            if layer.rnn:
                assert {
                    name: weight.shape for name, weight in layer.weights.items()
                }.items() <= layer.rnn.shapes.items()
