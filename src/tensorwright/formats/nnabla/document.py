"""The parts of an NNabla model, which nnabla merges into one message."""

from contextlib import closing
from pathlib import PurePosixPath
from typing import Any

from tensorwright.core import limits
from tensorwright.core.errors import FormatError
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor
from tensorwright.formats.nnabla import binary, parameters
from tensorwright.formats.probe import Probe
from tensorwright.storage import prototext
from tensorwright.storage.prototext import Message
from tensorwright.storage.records import Record
from tensorwright.storage.sources import spooled

RUNNERS = ("executor", "optimizer", "monitor")  # the blocks that name a network, and variables of it


class Document:
    """Parts go by their name in the archive. A file that is one part has the name that it would have there."""

    def __init__(self, probe: Probe, is_text: bool) -> None:
        self.archive = probe.archive if probe.is_zip else None
        self.parts: dict[str, Message] = {}
        self.binaries: dict[str, Source] = {}  # the parts that are binary; their messages leave out the parameters
        self.tensors: list[Tensor] = []
        self.notes: list[str] = []
        self._probe = probe
        if self.archive is not None:
            for name in self.archive:
                self._read(name, self.archive[name] if _kind(name) else None)
            if not (self.blocks("network") or self.tensors):
                raise FormatError(f"{probe.path} is an NNabla archive with neither a network nor parameters")
        elif probe.is_hdf5:
            self.tensors = parameters.from_hdf5(probe.hdf5, probe.source, self.notes)
        else:
            self._read("network.nntxt" if is_text else "parameter.protobuf", probe.source)
        self._note_missing_values()

    def _read(self, name: str, source: Source | None) -> None:
        if source is None:
            if not _is_clutter(name) and not name.endswith("nnp_version.txt"):
                self.notes.append(f"The member {name} is no part of the model, and was not read.")
        elif _kind(name) == "text":
            limits.check_header(source.name, source.size, "text")
            self.parts[name] = prototext.parse(source.read(), source.name)
            source.verify()
            self.tensors += parameters.from_text(self.parts[name], source.name)
        elif _kind(name) == "binary":
            if source.sequential:  # fields are visited out of order
                source = self._probe.resources.enter_context(closing(spooled(source)))
            top = Record.parse(source)
            self.tensors += parameters.from_binary(top, source)
            if not name.endswith(".optimizer"):
                self.parts[name], self.binaries[name] = binary.decode(top), source
        else:
            from tensorwright.storage.hdf5 import open_hdf5

            solver = optimizer_of(name) if name.endswith(".optimizer") else None
            self.tensors += parameters.from_hdf5(open_hdf5(source, self._probe.resources), source, self.notes, solver)

    def blocks(self, *keys: str) -> list[Message]:
        return [block for key in keys for part in self.parts.values() for block in part.children(key)]

    def networks(self) -> list[Message]:
        """Those that executors run come first: a Console file starts with its training network."""
        run = {executor.string("network_name") for executor in self.blocks("executor")}
        return sorted(self.blocks("network"), key=lambda network: network.string("name") not in run)

    def runners(self, network: Message) -> list[Message]:
        return [block for block in self.blocks(*RUNNERS) if block.string("network_name") == network.string("name")]

    def metadata(self) -> dict[str, Any]:
        facts: dict[str, Any] = {}
        for config in self.blocks("training_config"):
            facts |= {key: int(config.token(key)) for key in ("max_epoch", "iter_per_epoch") if config.token(key)}
        for key in RUNNERS:
            if blocks := self.blocks(key):
                facts[f"{key}s"] = {block.string("name"): block.string("network_name") for block in blocks}
        if solvers := [block.child("solver").string("type") for block in self.blocks("optimizer")]:
            facts["solver"] = ", ".join(solvers)
        return facts

    def _note_missing_values(self) -> None:
        stored = {tensor.name for tensor in self.tensors}
        variables = (variable for network in self.blocks("network") for variable in network.children("variable"))
        declared = {v.string("name"): None for v in variables if v.string("type") == "Parameter"}
        # In a Console loop, a name holds {repeat id} where the stored names hold a number.
        if missing := [name for name in declared if name not in stored and "{" not in name]:
            others = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
            self.notes.append(
                f"No values are stored for the parameter {missing[0]}{others}; unless they are loaded from "
                "another file, nnabla makes them up without a word."
            )


def optimizer_of(member: str) -> str:
    """Solver state is saved as <optimizer>_<solver>_optimizer.h5.optimizer."""
    return PurePosixPath(member).name.rsplit("_", 2)[0]


def _is_clutter(member: str) -> bool:
    """What macOS adds when it zips a folder."""
    return member.startswith("__MACOSX/") or member.endswith(".DS_Store")


def _kind(member: str) -> str | None:
    """nnabla chooses by extension, not by name."""
    kinds = {".nntxt": "text", ".prototxt": "text", ".protobuf": "binary", ".h5": "hdf5"}
    return None if _is_clutter(member) else kinds.get(PurePosixPath(member.removesuffix(".optimizer")).suffix)
