import numpy as np
import pickles
import pytest

import tensorwright as tw

GRID = np.arange(24).reshape(2, 3, 4)
ARRAYS = {
    "fortran": np.asfortranarray(GRID.astype("f4")),
    "big": GRID.astype(">c8") * 1j,
    "scalar": np.array(2.5, "f2"),
    "empty": np.zeros((0, 3), "u2"),
    "flags": GRID > 5,
    "text": np.asfortranarray([["é", "two"], ["", "four"]]),
    "bytes": np.array([b"a", b"\xff\x01"]),
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_keeps_its_order_and_values(tmp_path, save):
    save(tmp_path / "a.npz", **ARRAYS)
    with tw.open(tmp_path / "a.npz") as model:
        assert list(model) == list(ARRAYS)
        for name, array in ARRAYS.items():
            assert (model[name].shape, np.asarray(model[name]).tolist()) == (array.shape, array.tolist())


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_field_of_a_structured_array_is_a_tensor(tmp_path, order, version):
    dtype = np.dtype([("id", "u1"), ("at", [("x", ">f8"), ("y", "<f8")]), ("box", "f4", (2, 2))], align=True)
    array, rng = np.zeros((3, 5), dtype, order), np.random.default_rng(0)
    fields = {"array.id": array["id"], "array.at.x": array["at"]["x"], "array.at.y": array["at"]["y"]}
    fields["array.box"] = array["box"]
    for field in fields.values():
        field[...] = rng.uniform(0, 200, field.shape)
    with open(tmp_path / "a", "wb") as file:
        np.lib.format.write_array(file, array, version)
    with tw.open(tmp_path / "a") as model:
        assert {n: np.asarray(t).tolist() for n, t in model.items()} == {n: f.tolist() for n, f in fields.items()}
        assert not model.ties


def test_types_that_are_not_numbers_say_what_they_were(tmp_path):
    np.savez(tmp_path / "a.npz", day=np.array(["1970-01-03"], "M8[D]"), raw=np.array([b"ab"], "V2"))
    with tw.open(tmp_path / "a.npz") as model:
        assert (np.asarray(model["day"]).tolist(), model["day"].encoding) == ([2], "datetime64[D]")
        assert (np.asarray(model["raw"]).tolist(), model["raw"].encoding) == ([[97, 98]], "bytes of void16")


def test_pickled_members_give_their_arrays_and_settings(tmp_path):
    ragged = np.array([np.ones(2), np.ones(3)], object)
    np.savez_compressed(tmp_path / "a.npz", params=ragged, net={"fc": {"w": GRID}, "epoch": 3}, nothing=None)
    with tw.open(tmp_path / "a.npz") as model:
        assert list(model) == ["params.0", "params.1", "net.fc.w"]
        assert np.array_equal(model["net.fc.w"], GRID)
        assert model.metadata == {"net": {"epoch": 3}}
        assert "'nothing'" in model.notes[0]


def test_a_header_from_python_2(tmp_path):
    header = b"{'descr': '<i2', 'fortran_order': False, 'shape': (1L, 2L), }\n"
    (tmp_path / "a").write_bytes(b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + b"\1\0\2\0")
    with tw.open(tmp_path / "a") as model:
        assert np.asarray(model["array"]).tolist() == [[1, 2]]


def test_what_is_passed_over_is_mentioned(tmp_path):
    with open(tmp_path / "a", "wb") as file:
        np.save(file, GRID)
        np.save(file, GRID)
    members = {"a.npy": (tmp_path / "a").read_bytes(), "b.npy": (tmp_path / "a").read_bytes(), "README": "hello"}
    with tw.open(pickles.zip_file(tmp_path / "z", members | {"__MACOSX/._a.npy": "fork"})) as model:
        assert list(model) == ["a", "b"]
        assert "more arrays" in model.notes[0] and "'README'" in model.notes[-1]


def test_an_npz_with_no_arrays(tmp_path):
    np.savez(tmp_path / "empty.npz")
    with tw.open(tmp_path / "empty.npz") as model:
        assert (model.format, len(model)) == ("npz", 0)
