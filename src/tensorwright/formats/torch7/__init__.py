"""Lua Torch7's `torch.save`: one object, binary or ascii, with no header and no end mark."""

import re
import struct
from dataclasses import dataclass, field
from typing import Any

from tensorwright.core import limits
from tensorwright.core.errors import FormatError
from tensorwright.core.graph import Graph
from tensorwright.core.model import Model
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor
from tensorwright.formats.probe import Probe
from tensorwright.formats.torch7.encodings import Ascii, Binary
from tensorwright.formats.torch7.naming import entries, join, places, tensor_at
from tensorwright.formats.torch7.objects import Storage, Table, View
from tensorwright.formats.torch7.parser import Parser
from tensorwright.storage.settings import settings

# The root is a table, an instance or a function, and its index is 1. A column of numbers could begin the same
# way, so an ascii file must go on to a class name or to a table's first key.
_BINARY = re.compile(b"[\3\4\7\x08]\0\0\0\1\0\0\0")
_ASCII = re.compile(rb"4\n1\n\d+\n(V \d|torch\.)|3\n1\n(0\n\Z|\d+\n(2\n\d+\n[^\n]*[^\d\s.-]|[1-5]\n.*\nV \d))", re.S)


@dataclass(slots=True)
class Document:
    """What `Model.native` holds, for `frameworks.torch7`."""

    modules: dict[str, Table] = field(default_factory=dict)  # by path
    views: dict[str, View] = field(default_factory=dict)  # by tensor name


def matches(probe: Probe) -> bool:
    return bool(_BINARY.match(probe.head) or _ASCII.match(probe.head.replace(b"\r\n", b"\n")))


def read(probe: Probe) -> Model:
    source = probe.source
    parser, root = _parse(source, probe.head)
    document, tensors = _contents(source, root, parser)
    rest = source.size - parser.data.file.tell()
    producer = "Lua Torch7" + (", ascii" if isinstance(parser.data, Ascii) else "")

    def graphs() -> list[Graph]:
        from tensorwright.formats.torch7.graph import graphs

        return graphs(source, document.modules, {t.name for t in tensors if t.role in ("weight", "buffer")})

    return Model(
        "torch7",
        tensors,
        framework="torch7",
        producer=producer + (", 4-byte longs" if parser.data.long_bytes == 4 else ""),
        metadata=settings(root, _plain),
        graphs=graphs,
        aliases=_aliases(document.modules, tensors),
        notes=[f"{rest:,} bytes after the first object were passed over, as torch.load does"] if rest > 2 else [],
        native=document,
    )


def _parse(source: Source, head: bytes) -> tuple[Parser, Any]:
    """Nothing says how wide a long is. The right width is the one with which the stream makes sense."""
    if head[:1].isdigit():
        encodings: list[Binary] = [Ascii(source, b"\r\n" if head[1:2] == b"\r" else b"\n")]
    else:
        encodings = [Binary(source, 8), Binary(source, 4)]
    attempts: list[tuple[Parser, Any]] = []
    for data in encodings:
        parser = Parser(data)
        try:
            attempts.append((parser, parser.read()))
            if data.file.tell() == source.size:
                return attempts[-1]
        except (FormatError, ValueError, EOFError, struct.error) as error:
            attempts.append((parser, error))
    # The wrong width can stumble to an early end, which must not hide that the right one found damage.
    parser, outcome = max(attempts, key=lambda attempt: len(attempt[0].objects))
    if not isinstance(outcome, Exception):
        return parser, outcome
    raise _failure(source, parser, outcome) from outcome


def _failure(source: Source, parser: Parser, cause: Exception) -> FormatError:
    position = parser.data.file.tell()
    if isinstance(cause, FormatError):
        return FormatError(str(cause))
    if position >= source.size:
        return FormatError(f"{source.name} is cut short: it ends inside an object, at byte {position:,}")
    suspect = f", or its class {parser.last_class[:80]!r} has a `write` method of its own" if parser.last_class else ""
    return FormatError(f"{source.name} is damaged{suspect}: near byte {position:,}, {cause}")


def _contents(source: Source, root: object, parser: Parser) -> tuple[Document, list[Tensor]]:
    document, tensors = Document(), []
    scratch: set[object] = set()
    for place in places(root, parser.objects.values()):
        value = place.value
        if isinstance(value, Table) and value.is_module:
            limits.check_name(source.name, place.length)
            document.modules[place.name] = value
        elif isinstance(value, View | Storage):
            if place.role in ("work", "gradient"):
                # A cleared buffer holds nothing, and a module's output is also its container's.
                if value in scratch or (isinstance(value, View) and not value.shape):
                    continue
                scratch.add(value)
            limits.check_name(source.name, place.length)
            tensors.append(tensor_at(place.name or "tensor", value, source, place.role or "weight"))
            if isinstance(value, View):
                document.views[tensors[-1].name] = value
    return document, tensors


def _aliases(modules: dict[str, Table], tensors: list[Tensor]) -> dict[str, str]:
    """The other names of a module that is listed more than once."""
    paths = {module: path for path, module in modules.items()}
    weights = {tensor.name for tensor in tensors if tensor.role in ("weight", "buffer")}
    aliases = {}
    for listed, path in {container.table("modules"): path for container, path in reversed(paths.items())}.items():
        for k, module in enumerate(listed.sequence(), 1):
            if module in paths and paths[module] != (other := join(path, f"modules.{k}")):
                for key in ("weight", "bias", "running_mean", "running_var", "running_std"):
                    if (name := join(paths[module], key)) in weights:
                        aliases[f"{other}.{key}"] = name
    return aliases


def _plain(value: object) -> object:
    if not isinstance(value, Table):
        return value
    if value.is_module or value.kind == "function":
        return None
    items = value.sequence()
    return items if len(items) == len(value.fields) else dict(entries(value))
