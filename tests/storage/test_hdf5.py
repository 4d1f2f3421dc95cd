import zipfile
from contextlib import ExitStack

import h5py
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorwright as tw
from tensorwright.core.errors import FormatError, RequestError, parsing
from tensorwright.core.values import Stored
from tensorwright.storage import chunks, hdf5
from tensorwright.storage.archive import Archive
from tensorwright.storage.sources import File

VALUES = np.arange(5 * 7 * 3, dtype=np.float32).reshape(5, 7, 3)


@pytest.fixture
def resources():
    with ExitStack() as stack:
        yield stack


def tensors_of(path, resources, notes=None, member=None):
    source = File(path)
    resources.callback(source.close)
    source = Archive(source)[member] if member else source
    with parsing(path):
        found = hdf5.datasets(hdf5.open_hdf5(source, resources), notes)
        return {name: hdf5.tensor(name, dataset, source) for name, dataset in found}


@pytest.mark.parametrize("options", [{}, {"userblock_size": 8192}, {"libver": "latest"}])
def test_every_layout_gives_what_h5py_gives(tmp_path, resources, options):
    with h5py.File(tmp_path / "a.h5", "w", **options) as file:
        file["plain"], file["group/big"], file["scalar"] = VALUES, VALUES.astype(">f8"), np.int16(7)
        file["mask"], file["complex"], file["empty"] = VALUES > 9, VALUES * 1j, np.zeros((0, 3))
        file["text"], file["words"] = "é", np.array([b"a", b"bc"])
        file.create_dataset("gzip", data=VALUES.astype(">i4"), chunks=(2, 3, 2), compression="gzip", shuffle=True)
        file.create_dataset("unwritten", (4,), "f4", fillvalue=3)
        narrow = h5py.h5t.STD_I32LE.copy()
        narrow.set_precision(12)
        narrow.set_offset(4)
        file.create_dataset("twelve bits", data=[-5, 6], dtype=h5py.Datatype(narrow))
    tensors = tensors_of(tmp_path / "a.h5", resources)
    assert len(tensors) == 11
    with h5py.File(tmp_path / "a.h5") as file:
        for name, tensor in tensors.items():
            assert np.asarray(tensor).tolist() == file[name][...].tolist(), name
    assert all(isinstance(tensors[name].values, Stored) for name in ("plain", "group/big", "mask", "complex"))


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
def test_bfloat16_is_opaque_bytes_with_a_label(tmp_path, resources, options):
    values = VALUES.astype(ml_dtypes.bfloat16)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("w", data=values, **options).attrs["dtype"] = "bfloat16"
    read = np.asarray(tensors_of(tmp_path / "a.h5", resources)["w"])
    assert read.dtype == values.dtype and read.tobytes() == values.tobytes()


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_member_of_a_zip(tmp_path, resources, compression):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["w"] = VALUES
    with zipfile.ZipFile(tmp_path / "a.zip", "w", compression) as archive:
        archive.write(tmp_path / "a.h5", "a.h5")
    assert np.array_equal(tensors_of(tmp_path / "a.zip", resources, member="a.h5")["w"], VALUES)


def test_links_are_noted_and_not_followed(tmp_path, resources):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["w"] = VALUES
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["g/w"] = VALUES
        file["g/loop"], file["soft"] = file["/"], h5py.SoftLink("/out")
        file["out"] = h5py.ExternalLink(tmp_path / "other.h5", "w")
    notes = []
    assert list(tensors_of(tmp_path / "a.h5", resources, notes)) == ["g/w"]
    assert [note.split()[0] for note in notes] == ["g/loop", "out", "soft"]
    with pytest.raises(FormatError, match="out is a link to another file"):
        tensors_of(tmp_path / "a.h5", resources)


@pytest.mark.parametrize("kind", ["external", "virtual"])
def test_values_in_another_file_are_refused(tmp_path, resources, kind):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["w"] = np.zeros(4, "u1")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if kind == "external":
            file.create_dataset("w", (4,), "u1", external=[(tmp_path / "other.h5", 0, 4)])
        else:
            layout = h5py.VirtualLayout((4,), "u1")
            layout[:] = h5py.VirtualSource(tmp_path / "other.h5", "w", (4,))
            file.create_virtual_dataset("w", layout)
    with pytest.raises(hdf5.NotATensorError, match="another file"):
        tensors_of(tmp_path / "a.h5", resources)


def test_a_huge_unwritten_dataset_is_listed_but_not_read(tmp_path, resources):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("w", (1 << 20, 1 << 20), "f4", chunks=(64, 64))
    tensor = tensors_of(tmp_path / "a.h5", resources)["w"]
    with pytest.raises(FormatError, match="would expand"):
        np.asarray(tensor)


def test_a_heap_that_the_library_would_never_leave(tmp_path, resources):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["text"] = "word"
    data = bytearray((tmp_path / "a.h5").read_bytes())
    first = data.index(b"GCOL") + 16
    data[first : first + 16] = bytes(16)
    (tmp_path / "a.h5").write_bytes(data)
    with pytest.raises(FormatError, match="heap of strings"):
        np.asarray(tensors_of(tmp_path / "a.h5", resources)["text"])


def test_deep_nesting_is_refused(tmp_path, resources):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["g/" * 300 + "w"] = 1
    with pytest.raises(FormatError, match="nested"):
        tensors_of(tmp_path / "a.h5", resources)


def test_chunks_after_closing(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("w", data=VALUES, compression="gzip")
    with ExitStack() as resources:
        tensor = tensors_of(tmp_path / "a.h5", resources)["w"]
    with pytest.raises(RequestError, match="is closed"):
        np.asarray(tensor)


@given(st.integers(1, 120), st.tuples(*[st.integers(1, 4)] * 3), st.integers(0, VALUES.size - 1))
def test_panels_cover_any_range_and_stay_small(panel, chunk, start):
    sizes = []

    def load(box):
        sizes.append(VALUES[box].size)
        return VALUES[box]

    out = np.empty(VALUES.size - start, np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "PANEL", panel)
        chunks.Chunked("w", VALUES.shape, chunk, 4, 0, load).reader()(start, out)
    assert np.array_equal(out, VALUES.ravel()[start:])
    assert max(sizes) <= max(panel, np.prod(chunk))


@pytest.mark.parametrize("holder", ["attribute", "dataset"])
def test_a_string_longer_than_the_file_is_refused_before_the_library_allocates_it(tmp_path, holder):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        (file.attrs if holder == "attribute" else file)["texts"] = ["a", "b" * 77]
    data = (tmp_path / "a.h5").read_bytes()
    heap = data.index(b"GCOL").to_bytes(8, "little")
    (tmp_path / "a.h5").write_bytes(data.replace(b"\x4d\0\0\0" + heap, b"\x4d\0\0\x10" + heap))
    with pytest.raises(FormatError, match="a string claims 268,435,533 bytes"):
        tw.show(tmp_path / "a.h5", values=True)
