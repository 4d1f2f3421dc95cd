"""Sony's Neural Network Libraries: an .nnp archive, or one of its members alone (.nntxt, .protobuf, .h5)."""

import re
from contextlib import suppress

from tensorwright.core.errors import FormatError
from tensorwright.core.model import Model
from tensorwright.formats.probe import Probe
from tensorwright.storage import wire

_TEXT_START = (
    r"(?:\s|#.*+|version\s*:\s*[\"'].*?[\"'])*+"
    r"(?:global_config|training_config|network|parameter|dataset|optimizer|monitor|executor)\s*:?\s*[{<](?:\s|#.*+)*+"
    r"(?:\Z|[}>]|(?:name|variable_name|default_context|max_epoch|iter_per_epoch|batch_size|variable|function)\s*[:{<])"
)
_TELLTALE_MEMBER = rb"nnp_version\.txt|\.nntxt|parameter\.(?:h5|protobuf)"


def matches(probe: Probe) -> bool:
    with suppress(FormatError):
        if probe.is_zip:
            name = probe.head[30 : 30 + int.from_bytes(probe.head[26:28], "little")]
            # The first member's name is there even if the directory, at the end, is lost.
            return _is_telltale(name) or any(_is_telltale(name.encode(errors="replace")) for name in probe.archive)
        if probe.is_hdf5:
            return _has_nnabla_attributes(probe)
    return bool(re.match(_TEXT_START, probe.text)) or _is_binary(probe.head)


def _is_telltale(member: bytes) -> bool:
    return bool(re.search(rb"(?:%b)\Z" % _TELLTALE_MEMBER, member))


def _has_nnabla_attributes(probe: Probe) -> bool:
    from h5py import h5d

    from tensorwright.storage import hdf5

    first = next((item for _, item in hdf5.walk(probe.hdf5, []) if isinstance(item, h5d.DatasetID)), None)
    return first is not None and hdf5.attribute(first, "need_grad") is not None


def _is_binary(head: bytes) -> bool:
    """Short settings at most, then a network or a parameter that starts with its name."""
    position = 0
    with suppress(IndexError, ValueError):
        for _ in range(4):
            key, position = wire.varint(head, position)
            size, position = wire.varint(head, position)
            if key & 7 != wire.BYTES or key >> 3 not in (1, 2, 10):
                return divmod(key, 8) in ((100, wire.BYTES), (200, wire.BYTES)) and head[position] == 0x0A
            position += size
    return False


def read(probe: Probe) -> Model:
    from tensorwright.formats.nnabla.document import Document
    from tensorwright.formats.nnabla.graphs import graphs

    document = Document(probe, is_text=bool(re.match(_TEXT_START, probe.text)))
    return Model(
        "nnabla",
        sorted(document.tensors, key=lambda tensor: tensor.role == "optimizer"),
        framework="nnabla",
        metadata=document.metadata(),
        graphs=lambda: graphs(document),
        notes=document.notes,
        native=document,
    )
