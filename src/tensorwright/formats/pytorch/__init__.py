"""PyTorch's files, and plain pickles of arrays. `Model.native` maps the path of each pickled module to its class."""

import re

from tensorwright.core.errors import FormatError
from tensorwright.core.model import Model
from tensorwright.formats import NotAModelError
from tensorwright.formats.probe import Probe

# The first pickle of a legacy file is one long integer, in any protocol.
_LEGACY = re.compile(rb"(\x80[\x02-\x05](\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46|L1195470371)", re.DOTALL)
# From protocol 2 a pickle says that it is one. Before, it starts with a dict, a list, a tuple or a global.
_PICKLE = re.compile(
    rb"\x80[\x02-\x05][(\]}cXUKMJGN\x8c\x95]|\((?s:.*)cnumpy\._?core\.multiarray\r?\n_reconstruct"
    rb"|\(+[dl]p[01]\r?\n|\(*[\]}]q[\0\1]|\(*c(numpy|copy_?reg|collections)[\w.]*\r?\n"
)
_FIRST_MEMBER = re.compile(rb"[^/]*/(data\.pkl|version|data/|code/|extra/|models/|archive_)|serialized_")
_ZIP_SIGNS = ("data.pkl", "archive_format", "serialized_exported_program.json")
_BESIDE = ("version", ".data/version", "constants.pkl", "data/0")


def matches(probe: Probe) -> bool:
    if probe.is_folder:
        return ".metadata" in probe.names and _is_distributed(probe.at(probe.path / ".metadata"))
    if probe.is_zip and probe.path.suffix == ".distcp":  # zips end to end, of which zipfile would see only the last
        return True
    if not probe.is_zip:
        return bool(_LEGACY.match(probe.head) or _PICKLE.match(probe.head)) or _is_tar(probe)
    try:
        return _sign(probe) is not None
    except FormatError:  # cut short, so only the first member's own header can tell
        return bool(_FIRST_MEMBER.match(probe.head[30 : 30 + int.from_bytes(probe.head[26:28], "little")]))


def read(probe: Probe) -> Model:
    from tensorwright.formats.pytorch import saved

    if probe.is_folder or _is_distributed(probe) or probe.path.suffix == ".distcp":
        from tensorwright.formats.pytorch import distributed

        folder = probe.path if probe.is_folder else probe.path.parent
        return distributed.read(probe if _is_distributed(probe) else probe.at(folder / ".metadata"))
    if probe.is_zip:
        root, _, sign = (_sign(probe) or "").rpartition("/")
        if sign == "data.pkl":
            return saved.read_zip(probe.archive, root)
        from tensorwright.formats.pytorch import exported

        return exported.read(probe.archive, root)
    if _is_tar(probe):
        from tensorwright.formats.pytorch import tar

        return tar.read(probe.source)
    if _LEGACY.match(probe.head):
        return saved.read_legacy(probe.source)
    if b"joblib.numpy_pickle" in probe.head:
        raise NotAModelError(f"{probe.path} is joblib's own kind of pickle; save the arrays with numpy.savez instead")
    model = saved.read_pickle(probe.source)
    if not model:
        raise NotAModelError("; ".join([f"{probe.path} is a pickle that holds no tensors or arrays", *model.notes]))
    return model


def _sign(probe: Probe) -> str | None:
    """The member that tells the layout. Its folder is the file's name at the time of saving, or none if re-zipped."""
    found = [name for name in probe.archive if name.endswith(_ZIP_SIGNS) and name.rpartition("/")[2] in _ZIP_SIGNS]
    return min((name for name in found if not _is_stray(probe, name)), key=lambda name: name.count("/"), default=None)


def _is_stray(probe: Probe, name: str) -> bool:
    """Anyone may zip a file called data.pkl."""
    folder = name.removesuffix("data.pkl")
    return folder != name and not any(folder + other in probe.archive for other in _BESIDE)


def _is_distributed(probe: Probe) -> bool:
    return probe.head.startswith(b"\x80") and bool(re.search(rb"torch\.distributed\.[\w.]*metadata", probe.head[:80]))


def _is_tar(probe: Probe) -> bool:
    return probe.is_tar and any(
        probe.head.startswith((b"sys_info\0", b"pickle\0", b"tensors\0", b"storages\0"), start) for start in (0, 1024)
    )
