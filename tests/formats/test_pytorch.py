"""Files written by the real torch, judged by what torch itself holds."""

import argparse
import collections
import copy
import pickle
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import pickles
import pytest

import tensorwright as tw

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def torch():
    import torch

    torch.manual_seed(0)
    return torch


def raw(tensor):
    import torch

    flat = tensor.detach().resolve_conj().resolve_neg().reshape(-1)
    return flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()


def assert_holds(model, expected, roles=("weight", "buffer")):
    assert [name for name in model if model[name].role in roles] == list(expected)
    for name, tensor in expected.items():
        values = np.asarray(model[name])
        assert (values.shape, values.dtype.name) == (tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."))
        assert values.tobytes() == raw(tensor), name


def network(torch):
    nn = torch.nn
    shared = nn.Linear(4, 4)
    layers = {"conv": nn.Conv1d(2, 4, 3, stride=2), "norm": nn.BatchNorm1d(4, eps=0.01), "a": shared, "b": shared}
    return nn.Sequential(collections.OrderedDict(layers)).eval()


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("zipped", [True, False])
def test_views_and_types_in_every_protocol(torch, tmp_path, protocol, zipped):
    base, wave = torch.randn(5, 7), torch.randn(3, dtype=torch.complex64)
    saved = {"base": base, "tied": base, "transposed": base.T, "window": base[1:4, 2::2], "scalar": base[2, 3]}
    saved |= {"expanded": base[0].expand(3, 7), "empty": base[:0], "parameter": torch.nn.Parameter(base + 1)}
    saved |= {"conj": wave.conj(), "neg": wave.conj().imag.clone()._neg_view(), "bool": base > 0}
    for name in ("float64", "float16", "bfloat16", "float8_e4m3fn", "float8_e8m0fnu", "int8", "uint16", "uint64"):
        saved[name] = (base.abs() * 9).to(getattr(torch, name))[1:]
    torch.save(saved, tmp_path / "m", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    with tw.open(tmp_path / "m") as model:
        assert_holds(model, saved)
        assert model.ties == {"tied": "base"}


@pytest.mark.parametrize("zipped", [True, False])
def test_a_whole_module_has_the_names_of_its_state_dict(torch, tmp_path, zipped):
    net = network(torch)
    net.add_module("rnn", torch.nn.LSTM(3, 2))
    net.register_buffer("cache", torch.ones(2), persistent=False)
    net.grid, net.conv.parent = torch.zeros(3), [net]
    torch.save(net, tmp_path / "m", _use_new_zipfile_serialization=zipped)
    with tw.open(tmp_path / "m") as model:
        assert_holds(model, net.state_dict())
        assert {name for name in model if model[name].role == "work"} == {"cache", "grid"}
        assert model["norm.running_var"].role == "buffer"
        assert model.ties == {"b.weight": "a.weight", "b.bias": "a.bias"}
        assert model.native["conv"].kind == "torch.nn.modules.conv.Conv1d"
        assert (model.native["conv"].attributes["stride"], model.native["norm"].attributes["eps"]) == ([2], 0.01)


@pytest.mark.parametrize("whole", [True, False])
def test_a_training_checkpoint_keeps_the_optimizer_apart(torch, tmp_path, whole):
    net = torch.nn.Linear(3, 2)
    optimizer = torch.optim.Adam(net.parameters(), lr=0.5)
    (loss := net(torch.ones(3)).sum()).backward()
    optimizer.step()
    saved = {"G": optimizer if whole else optimizer.state_dict(), "net": net.state_dict(), "epoch": np.int64(7)}
    saved |= {"loss": loss, "rng_state": torch.get_rng_state(), "args": argparse.Namespace(out=tmp_path, sizes=(1, 2))}
    torch.save(saved, tmp_path / "m")
    with tw.open(tmp_path / "m") as model:
        assert_holds(model, {"net.weight": net.weight, "net.bias": net.bias})
        slots = {f"G.state.{k}.{slot}" for k in (0, 1) for slot in ("step", "exp_avg", "exp_avg_sq")}
        assert {name for name in model if model[name].role == "optimizer"} == slots
        assert model.metadata["epoch"] == 7
        assert model.metadata["args"] == {"out": str(tmp_path), "sizes": [1, 2]}


def test_sparse_layouts_read_as_dense(torch, tmp_path):
    plain = torch.randn(4, 6) * (torch.rand(4, 6) > 0.6)
    batched, hybrid = torch.stack([plain, 2 * plain]), torch.stack([plain, 3 * plain], -1)
    saved = {"repeats": torch.sparse_coo_tensor([[0, 0], [1, 1]], [1.0, 2.0], (2, 3)), "rows": plain.to_sparse(1)}
    saved |= {"none": torch.zeros(2, 3).to_sparse_csr(), "half": plain.bfloat16().to_sparse()}
    saved["scalar"] = torch.tensor(2.0).to_sparse()
    for layout in ("csr", "csc", "bsr", "bsc"):
        options = {"layout": getattr(torch, f"sparse_{layout}"), "blocksize": (2, 3) if layout[0] == "b" else None}
        saved[layout], saved[f"batched_{layout}"] = plain.to_sparse(**options), batched.to_sparse(**options)
        saved[f"hybrid_{layout}"] = hybrid.to_sparse(**options, dense_dim=1)
    torch.save(saved, tmp_path / "m")
    with tw.open(tmp_path / "m") as model:
        assert_holds(model, {name: tensor.to_dense() for name, tensor in saved.items()})
        assert model["bsc"].encoding == "sparse BSC"


def test_a_sparse_tensor_cannot_claim_any_size(torch, tmp_path):
    torch.save(torch.sparse_coo_tensor([[0], [0]], [1.0], (1 << 20, 1 << 20)), tmp_path / "m")
    with tw.open(tmp_path / "m") as model, pytest.raises(tw.FormatError, match="would expand"):
        np.asarray(model["tensor"])


def test_quantized_codes_come_with_their_scales(torch, tmp_path):
    values, scales = torch.rand(3, 5), torch.rand(5) / 20 + 0.01
    types = ("qint8", "quint8", "qint32", "quint4x2", "quint2x4")
    saved = {name: torch.quantize_per_tensor(values, 0.3, 1, getattr(torch, name)) for name in types}
    saved["columns"] = torch.quantize_per_channel(values, scales, torch.arange(5), 1, torch.qint8)
    saved["floats"] = torch.quantize_per_channel(values, scales[:3], torch.rand(3), 0, torch.quint8)
    torch.save(saved, tmp_path / "m")
    with tw.open(tmp_path / "m") as model:
        for name, tensor in saved.items():
            codes, how = np.asarray(model[name]).astype(float), model[name].quantization
            found = (codes - np.asarray(how.zero_point)) * np.asarray(how.scale)
            np.testing.assert_allclose(found, tensor.dequantize(), 1e-5, 1e-7, err_msg=name)


def test_types_that_numpy_lacks(torch, tmp_path):
    pairs = torch.randn(2, 3, 2).half()
    nibbles = torch.tensor([[0x21, 0xF7]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    torch.save({"complex": torch.view_as_complex(pairs), "fp4": nibbles}, tmp_path / "m")
    with tw.open(tmp_path / "m") as model:
        assert np.array_equal(model["complex"], pairs)
        assert np.asarray(model["fp4"], float).tolist() == [[0.5, 1, 6, -6]]


def test_a_meta_tensor_has_a_shape_and_no_values(torch, tmp_path):
    net = torch.nn.Linear(3, 2, device="meta")
    torch.save(net.state_dict(), tmp_path / "m")
    torch.export.save(torch.export.export(net, (torch.ones(3, device="meta"),)), tmp_path / "m.pt2")
    for path in tmp_path.iterdir():
        with tw.open(path) as model, pytest.raises(tw.FormatError, match=r"'weight'.*meta device"):
            assert model["weight"].shape == (2, 3)
            np.asarray(model["weight"])


def test_a_module_traced_by_fx(torch, tmp_path):
    torch.save(traced := torch.fx.symbolic_trace(network(torch)), tmp_path / "m")
    with tw.open(tmp_path / "m") as model:
        assert_holds(model, traced.state_dict())


def test_subclasses_keep_their_values_and_attributes(torch, tmp_path, monkeypatch):
    from torch.testing._internal.two_tensor import TwoTensor

    tagged = type("Tagged", (torch.Tensor,), {"__module__": "gone"})
    monkeypatch.setitem(sys.modules, "gone", types.SimpleNamespace(Tagged=tagged))
    a, b = torch.randn(2), torch.randn(2)
    parameter = torch.nn.Parameter(a.clone())
    parameter.scale = b
    torch.save({"sub": a.as_subclass(tagged), "p": parameter, "two": TwoTensor(a, b)}, tmp_path / "m")
    with tw.open(tmp_path / "m") as model:
        assert_holds(model, {"sub": a, "p": a, "p.scale": b, "two.a": a, "two.b": b})
        assert "'two'" in model.notes[0]


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_plain_pickle_of_a_state_dict(torch, tmp_path, protocol):
    state = torch.nn.Linear(40, 50).state_dict()
    (tmp_path / "m").write_bytes(pickle.dumps(state, protocol))
    with tw.open(tmp_path / "m") as model:
        assert_holds(model, state)
        assert model.framework == "pytorch"


def rezipped(source, target, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            new.writestr(*change(name, old.read(name)))
    return target


@pytest.mark.parametrize("root", ["", "downloads/model/"])
def test_a_file_that_was_unzipped_and_zipped_again(torch, tmp_path, root):
    torch.save(state := network(torch).state_dict(), tmp_path / "m")
    path = rezipped(tmp_path / "m", tmp_path / "z", lambda n, data: (root + n[2:], data), zipfile.ZIP_DEFLATED)
    with tw.open(path) as model:
        assert_holds(model, state)


def test_a_file_from_a_big_endian_machine(torch, tmp_path):
    def swap(name, data):
        if "/data/" in name:
            return name, np.frombuffer(data, "<f4").byteswap().tobytes()
        return name, b"big" if name.endswith("byteorder") else data

    torch.save({"real": torch.randn(2, 3).T, "complex": torch.randn(3, dtype=torch.complex64)}, tmp_path / "m")
    with tw.open(path := rezipped(tmp_path / "m", tmp_path / "big", swap)) as model:
        assert_holds(model, torch.load(path))


def test_checksums_are_checked_where_there_are_any(torch, tmp_path):
    state = {"w": torch.full((8,), 1.5)}
    torch.save(state, tmp_path / "m")
    (tmp_path / "m").write_bytes((tmp_path / "m").read_bytes().replace(raw(state["w"]), raw(state["w"] + 1)))
    with tw.open(tmp_path / "m") as model, pytest.raises(tw.FormatError, match="checksum"):
        np.asarray(model["w"])
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        torch.save(state, tmp_path / "m")
    with tw.open(tmp_path / "m") as model:
        assert_holds(model, state)


def test_torchscript_traced_and_frozen(torch, tmp_path):
    net = network(torch)
    torch.jit.trace(net, torch.ones(1, 2, 9)).save(tmp_path / "traced")
    torch.jit.script(rnn := torch.nn.GRU(3, 2)).save(tmp_path / "scripted")
    torch.jit.freeze(torch.jit.script(net.conv)).save(tmp_path / "frozen")
    with tw.open(tmp_path / "traced") as model:
        assert_holds(model, net.state_dict())
    with tw.open(tmp_path / "scripted") as model:
        assert_holds(model, rnn.state_dict())
    with tw.open(tmp_path / "frozen") as model:
        assert sorted(np.asarray(t).tobytes() for t in model.values()) == sorted(map(raw, net.conv.parameters()))
        assert {tensor.role for tensor in model.values()} == {"weight"}


def test_an_exported_program_with_its_graph(torch, tmp_path):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.shift = torch.nn.Linear(3, 2), torch.randn(2)
            self.register_buffer("gain", torch.randn(5)[3:])

        def forward(self, x):
            return torch.cat([self.fc(x) * self.gain, self.fc(x) + self.shift], 1)

    net = Net()
    program = torch.export.export(net, (torch.ones(4, 3),), dynamic_shapes=({0: torch.export.Dim("batch")},))
    torch.export.save(program, tmp_path / "m.pt2")
    with tw.open(tmp_path / "m.pt2") as model:
        assert_holds(model, {"fc.weight": net.fc.weight, "fc.bias": net.fc.bias}, ["weight"])
        assert_holds(model, {"gain": net.gain}, ["buffer"])
        assert_holds(model, {"shift": net.shift}, ["constant"])
        first, *_, last = model.graph.nodes
        assert (first.op, first.inputs) == ("aten.linear.default", ("x", "fc.weight", "fc.bias"))
        assert (last.inputs, last.attributes) == (("mul", "add"), {"dim": 1})
        (x,) = model.graph.inputs
        assert (x.name, x.dtype, x.shape[1]) == ("x", "float32", 3) and x.shape[0].isidentifier()


@pytest.fixture
def four_ranks(torch, tmp_path):
    """One tensor in uneven quarters, each in its own rank's file, as torch's own loader confirms."""
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex

    whole, merged = torch.randn(5, 7), None
    boxes = [(slice(2, 5), slice(3, 7)), (slice(0, 2), slice(0, 3)), (slice(0, 2), slice(3, 7))]
    for rank, box in enumerate([*boxes, (slice(2, 5), slice(0, 3))]):
        others = {"app": {"optim": {"state": {"w": {"step": torch.tensor(3.0)}}}}, "epoch": 4} if rank == 0 else {}
        dcp.save({"w": whole[box].clone(), **others}, checkpoint_id=tmp_path / "rank", no_dist=True)
        part = dcp.FileSystemReader(tmp_path / "rank").read_metadata()
        (tmp_path / "rank/__0_0.distcp").rename(tmp_path / f"__{rank}_0.distcp")
        if merged is None:
            merged = copy.deepcopy(part)
            merged.state_dict_metadata["w"].size, merged.state_dict_metadata["w"].chunks = whole.shape, []
            del merged.storage_data[MetadataIndex("w", (0, 0))]
        corner, place = torch.Size(s.start for s in box), part.storage_data[MetadataIndex("w", (0, 0))]
        place.relative_path = f"__{rank}_0.distcp"
        merged.storage_data[MetadataIndex("w", corner)] = place
        merged.state_dict_metadata["w"].chunks.append(ChunkStorageMetadata(corner, whole[box].shape))
    (tmp_path / ".metadata").write_bytes(pickle.dumps(merged))
    dcp.load(loaded := {"w": torch.zeros(5, 7)}, checkpoint_id=tmp_path, no_dist=True)
    assert torch.equal(loaded["w"], whole)
    return whole


def test_a_distributed_checkpoint_is_joined_from_any_of_its_paths(four_ranks, tmp_path):
    for path in (tmp_path, tmp_path / ".metadata", tmp_path / "__2_0.distcp"):
        with tw.open(path) as model:
            assert_holds(model, {"w": four_ranks})
            assert (model["app.optim.state.w.step"].role, model.metadata) == ("optimizer", {"epoch": 4})


def test_a_lost_rank_is_named_with_its_tensors(four_ranks, tmp_path):
    (tmp_path / "__2_0.distcp").write_bytes(b"PK")
    with pytest.raises(tw.FormatError, match=r"__2_0\.distcp is cut short.*'w'"):
        tw.open(tmp_path)
    (tmp_path / "__2_0.distcp").unlink()
    with pytest.raises(tw.FormatError, match=r"__2_0\.distcp is missing.*'w'"):
        tw.open(tmp_path)


def test_a_checkpoint_from_python_2(torch):
    path = Path(__file__).parents[1] / "data/pytorch/python2/checkpoint.pth"  # by torch 1.4 and NumPy 1.16
    saved = torch.load(path, weights_only=False, encoding="latin-1")
    expected = {f"state_dict.{name}": tensor for name, tensor in saved["state_dict"].items()}
    with tw.open(path) as model:
        assert_holds(model, expected | {name: torch.tensor(saved[name]) for name in ("zeros", "small", "mean")})
        assert model.metadata == {"acc": 0.5, "name": "café", "n": 3}


def test_the_tar_layout_as_torch_reads_it(torch, tmp_path):
    with tw.open(path := pickles.tar_file(tmp_path / "m", b"\x80\x02}X\x01\0\0\0wX\x01\0\0\x007Qs.")) as model:
        assert_holds(model, torch.load(path, weights_only=False))
        assert model["w"].shape == (2, 2)


def test_a_rank_outside_the_folder_is_refused(four_ranks, tmp_path):
    index = pickle.loads((tmp_path / ".metadata").read_bytes())
    for place in index.storage_data.values():
        place.relative_path = f"../{place.relative_path}"
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/.metadata").write_bytes(pickle.dumps(index))
    with pytest.raises(tw.FormatError, match="outside its folder"):
        tw.open(tmp_path / "inner")


def test_a_compiled_module_has_the_names_of_its_state_dict(torch, tmp_path):
    compiled = torch.compile(network(torch), backend="eager")
    torch.save(compiled, tmp_path / "m")
    with tw.open(tmp_path / "m") as model:
        assert_holds(model, compiled.state_dict())


def test_a_lazy_module_that_never_ran_has_empty_tensors(torch, tmp_path):
    torch.save(torch.nn.LazyLinear(3), tmp_path / "m")
    with tw.open(tmp_path / "m") as model:
        assert {name: tensor.shape for name, tensor in model.items()} == {"weight": (0,), "bias": (0,)}


def test_weights_under_a_key_that_sounds_like_a_score(torch, tmp_path):
    one = torch.ones(1)
    torch.save({"best_acc_model": {"fc.weight": one}, "best_acc": one, "step": one}, tmp_path / "m")
    with tw.open(tmp_path / "m") as model:
        assert [tensor.role for tensor in model.values()] == ["weight", "work", "work"]


@pytest.mark.parametrize("zipped", [True, False])
def test_two_saves_to_one_open_file_are_mentioned(torch, tmp_path, zipped):
    with open(tmp_path / "m", "wb") as file:
        for name in "ab":
            torch.save({name: torch.ones(2)}, file, _use_new_zipfile_serialization=zipped)
    with tw.open(tmp_path / "m") as model:
        assert len(model) == 1 and "passed over" in model.notes[0]


def test_a_tensor_that_another_package_rebuilds_is_mentioned(torch, tmp_path):
    torch.save({"w": torch.ones(2, 3)}, tmp_path / "a")
    with zipfile.ZipFile(tmp_path / "a") as archive:
        members = {name: archive.read(name).replace(b"ctorch._utils", b"cdevice._utils") for name in archive.namelist()}
    with tw.open(pickles.zip_file(tmp_path / "b", members)) as model:
        assert model["w.0"].shape == (6,) and "'w' is a tensor that only its own class" in model.notes[0]


def test_a_zip_with_a_file_called_data_pkl_is_only_an_archive(tmp_path):
    pickles.zip_file(tmp_path / "run.zip", {"run/data.pkl": pickle.dumps(np.ones(2)), "run/model.pt": b""})
    with pytest.raises(tw.FormatError, match="is an archive"):
        tw.open(tmp_path / "run.zip")


def test_a_key_past_the_limit_is_refused_and_not_renamed(tmp_path):
    import torch

    torch.save({"n" * 9000: torch.ones(1)}, tmp_path / "long.pt")
    with pytest.raises(tw.FormatError, match="passes the limit"):
        tw.open(tmp_path / "long.pt")
