"""Nothing in a pickle runs, and none can exhaust time, memory or the stack."""

import json
import os
import pickle
import pickletools
import subprocess
import sys
from contextlib import suppress
from http import HTTPStatus

import numpy as np
import pickles
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorwright as tw
from tensorwright.core.errors import parsing
from tensorwright.storage.sources import Memory
from tensorwright.storage.unpickling import Contents, load

ARRAY = pickle.dumps(np.arange(3.0), 2)[2:-1]  # opcodes that push an array, using the memo below 100


class Call:
    def __init__(self, function, *args):
        self.reduced = function, args

    def __reduce__(self):
        return self.reduced


def contents_of(data):
    contents = Contents("test", len(data))
    with parsing("test"):
        contents.add(load(Memory("test", data)))
    return contents


def write(path, data):
    path.write_bytes(data)
    return path


def exported(path, data):
    program = json.dumps({"graph_module": {"signature": {"input_specs": []}}})
    members = {"m/archive_format": "pt2", "m/models/model.json": program}
    return pickles.zip_file(path, members | {"m/data/weights/model.pt": pickles.saved(data)})


def exported_raw(path, data):
    program = json.dumps({"graph_module": {"signature": {"input_specs": []}}})
    config = json.dumps({"config": {"w": {"path_name": "w", "use_pickle": True}}})
    members = {"archive_format": "pt2", "models/m.json": program, "data/weights/m_weights_config.json": config}
    return pickles.zip_file(path, members | {"data/weights/w": pickles.saved(data)})


def sharded(path, data):
    write(path, pickles.saved(data))
    return write(path.with_name("index.json"), json.dumps({"weight_map": {"0": path.name}}).encode())


def distributed(path, data):
    from torch.distributed.checkpoint import filesystem, metadata

    size = write(path.parent / "__0_0.distcp", pickles.saved(data)).stat().st_size
    places = {metadata.MetadataIndex("x"): filesystem._StorageInfo("__0_0.distcp", 0, size)}
    index = pickle.dumps(metadata.Metadata({"x": metadata.BytesStorageMetadata()}, storage_data=places))
    return write(path.parent / ".metadata", index[:-1] + data[2:-1] + b"0.")  # the index has the calls too


CONTAINERS = {
    "pickle": write,
    "zip": lambda path, data: write(path, pickles.saved(data)),
    "legacy": lambda path, data: write(path, pickles.legacy(data)),
    "tar": pickles.tar_file,
    "torchscript": lambda path, data: pickles.zip_file(path, {"m/data.pkl": data, "m/constants.pkl": data}),
    "pt2": exported,
    "pt2 with raw weights": exported_raw,
    "hugging face shard": sharded,
    "distributed": distributed,
    "npy": lambda path, data: write(path, pickles.npy(data)),
    "npz": lambda path, data: pickles.zip_file(path, {"a.npy": pickles.npy(data)}),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_nothing_that_a_file_names_is_imported_or_called(tmp_path, monkeypatch, container):
    mark = str(tmp_path / "mark")
    (tmp_path / "planted.py").write_text(f"open({mark!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    calls = [Call(os.system, f"touch {mark}"), Call(subprocess.call, ["touch", mark]), Call(open, mark, "w")]
    calls += [Call(eval, f"open({mark!r}, 'w')"), Call(pickle.loads, pickle.dumps(Call(os.mkdir, mark)))]
    data = pickle.dumps([np.arange(3.0), *calls], 2)[:-1] + b"cplanted\nthing\n)Ra(iplanted\nthing\na."
    with tw.open(CONTAINERS[container](tmp_path / "model", data)) as model:
        assert np.asarray(next(iter(model.values()))).tolist() == [0, 1, 2]
    assert not os.path.exists(mark)
    assert "planted" not in sys.modules


DOUBLING = b"2\x86" * 200  # a tuple of two of the last, over and over
SURVIVABLE = {
    "a huge memo index": b"]r\xff\xff\xff\x7f" + ARRAY + b"a.",
    "a deeply nested key": b"})" + b"\x85" * 200_000 + ARRAY + b"s.",
    "a key that doubles": b"})" + DOUBLING + ARRAY + b"s.",
    "a set that doubles": b"(\x8f()" + DOUBLING + b"\x90" + ARRAY + b"l.",
    "a value that doubles": b"(K\x01" + DOUBLING + ARRAY + b"l.",
    "a deep list": b"(" + b"]" * 30_000 + b"a" * 29_999 + ARRAY + b"l.",
    "a list inside itself": b"]2a" + ARRAY + b"a.",
    "an enormous integer": b"}\x8b\0\0\x10\0" + b"\x7f" * (1 << 20) + ARRAY + b"s.",
    "a parameter of itself": b"(ctorch.nn.parameter\nParameter\n)R2\x85b" + ARRAY + b"l.",
}
REFUSED = {
    "bytes past the end": (b"\x8e" + b"\x7f" * 8 + b".", "cut short"),
    "text past the end": (b"X\xff\xff\xff\xffa.", "cut short"),
    "an array that doubles": (ARRAY + DOUBLING + b".", "repeats its objects"),
    "an array too deep": (ARRAY + b"\x85" * 10_000 + b".", "so deeply nested"),
    "state for a global": (b"ccollections\nOrderedDict\n}b.", "did not make"),
    "a shape that doubles": (b"cnumpy.core.numeric\n_frombuffer\n(C\0NK\x01" + DOUBLING + b"NtR.", "shape"),
}


@pytest.mark.parametrize("case", SURVIVABLE)
def test_an_array_is_found_beside(case):
    (tensor,) = contents_of(SURVIVABLE[case]).tensors
    assert np.asarray(tensor).tolist() == [0, 1, 2]


@pytest.mark.parametrize("case", REFUSED)
def test_refused(case):
    data, message = REFUSED[case]
    with pytest.raises(tw.FormatError, match=message):
        contents_of(data)


SCALARS = st.booleans() | st.integers(-(2**200), 2**200) | st.floats(allow_nan=False) | st.text()
VALUES = st.recursive(
    SCALARS | st.none(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8
)


@given(st.tuples(VALUES, VALUES), st.integers(0, 5))
def test_plain_values_are_read_as_pickle_reads_them(value, protocol):
    assert load(Memory("test", pickle.dumps(value, protocol))) == value


PIECES = [op.code.encode("latin-1") for op in pickletools.opcodes] + [ARRAY, b"K\x01", b"Vstorage\n", b"Vname\n"]
PIECES += [f"ctorch._utils\n_rebuild_{name}\n".encode() for name in ("tensor_v2", "qtensor", "sparse_tensor")]


@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_opcodes_give_tensors_or_our_error(pieces):
    with suppress(tw.FormatError):
        assert all(tensor.name for tensor in contents_of(b"".join(pieces) + b".").tensors)


@pytest.mark.parametrize("protocol", range(6))
def test_a_plain_pickle_of_arrays(tmp_path, protocol):
    import ml_dtypes

    big = np.random.default_rng(0).normal(size=(30, 40))
    arrays = {"big": big, "fortran": big.T, "swapped": big[:2].astype(">f4"), "none": np.zeros((0, 2))}
    arrays |= {"rolled": big.reshape(5, 6, 40).transpose(1, 2, 0), "text": np.array(["é", "bc"])}
    arrays |= {"half": big.astype(ml_dtypes.bfloat16), "scalar": np.array(2, "i2"), "bool": big > 0}
    path = write(tmp_path / "m", pickle.dumps({3: arrays, "rate": np.float32(0.5)}, protocol))
    with tw.open(path) as model:
        assert (model.format, model.framework, model.metadata) == ("pickle", None, {"rate": 0.5})
        assert {n: np.asarray(t).tolist() for n, t in model.items()} == {
            f"3.{n}": a.tolist() for n, a in arrays.items()
        }


def test_pickles_dumped_one_after_another(tmp_path):
    with tw.open(write(tmp_path / "m", pickle.dumps(np.ones(2)) + pickle.dumps({"b": np.ones(3)}))) as model:
        assert {name: tensor.shape for name, tensor in model.items()} == {"0": (2,), "1.b": (3,)}


def test_a_pickle_without_arrays_is_not_a_model(tmp_path):
    with pytest.raises(tw.formats.NotAModelError, match="no tensors"):
        tw.open(write(tmp_path / "history", pickle.dumps({"loss": [1.0]})))


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("first", ["name", 3, 0.5, None])
def test_a_pickle_may_start_with_a_plain_value(tmp_path, protocol, first):
    with tw.open(write(tmp_path / "m", pickle.dumps((first, np.ones(2)), protocol))) as model:
        assert list(model) == ["1"]


@pytest.mark.parametrize("order", "CF")
def test_a_masked_array_has_its_mask_beside_it(order):
    values = np.arange(6.0).reshape(2, 3).copy(order)
    contents = contents_of(pickle.dumps({"a": np.ma.array(values, mask=values > 3)}))
    found = {tensor.name: np.asarray(tensor).tolist() for tensor in contents.tensors}
    assert found == {"a": values.tolist(), "a.mask": (values > 3).tolist()}
    assert "'a' is a masked array" in contents.notes[0]


def test_an_array_as_dill_pickles_it():
    _, args, state = np.arange(3.0).__reduce__()
    data = b"\x80\x02cdill._dill\n_create_array\n" + pickle.dumps((None, args, state, None), 2)[2:-1] + b"R."
    assert np.asarray(contents_of(data).tensors[0]).tolist() == [0, 1, 2]


def test_a_record_array_is_listed_as_its_bytes():
    records = np.rec.array([(1, 2.0)], dtype=[("a", "i4"), ("b", "f8")])
    (tensor,) = contents_of(pickle.dumps(records)).tensors
    assert np.asarray(tensor).tobytes() == records.tobytes()


@pytest.mark.parametrize("protocol", [2, 4])
def test_long_bytes_are_mentioned_and_long_text_is_not(protocol):
    [note] = contents_of(pickle.dumps({"log": "a" * 5000, "booster": bytes(5000)}, protocol)).notes
    assert note.startswith("'booster' is a long string of bytes")


def test_settings_are_their_values_and_not_their_wrappers():
    def node(kind, key, content):
        return b"comegaconf.%s\n)\x81(V_parent\nNV%s\n%sdb" % (kind, key, content)

    config = node(
        b"dictconfig\nDictConfig", b"_content", b"(Vlr\n" + node(b"nodes\nAnyNode", b"_val", b"F0.5\n") + b"d"
    )
    others = pickle.dumps({"name": np.str_("é"), "status": HTTPStatus.OK, "call": Call(os.system, "ls")}, 2)[:-1]
    assert contents_of(others + b"Vcfg\n" + config + b"s.").metadata == {"name": "é", "status": 200, "cfg": {"lr": 0.5}}
