"""From whatever a user points at to a checkpoint: its prefix, any of its files, the state file or the folder."""

import re
from pathlib import Path

from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.graph import Graph
from tensorwright.core.model import Model
from tensorwright.core.patterns import natural_order
from tensorwright.formats.probe import Probe
from tensorwright.formats.tensorflow import documents, graphs, names, v1
from tensorwright.formats.tensorflow.bundle import Bundle
from tensorwright.formats.tensorflow.program import Program
from tensorwright.storage import sstable

# A table starts with the empty key. Its value is a bundle's header, or V1's list of tensors.
_INDEX = re.compile(rb"\0\0[\x02-\x10]\x08")
_V1 = re.compile(rb"\0\0%s\n%s\n%s\n" % ((documents.LENGTH,) * 3))
_DATA_SHARD = re.compile(r"(.*)\.data-\d{5}-of-\d{5}")
_V1_SHARD = re.compile(r"(.*)-[\d?]{5}-of-(\d{5})")
_STATE = re.compile(r"model_checkpoint_path\s*:")


def matches(probe: Probe) -> bool:
    path = probe.path
    if _holds_checkpoints(probe):
        return True
    if not probe.is_file:
        return _table_of(path.parent, path.name) is not None
    if _is_table(probe) or _DATA_SHARD.fullmatch(path.name) or _STATE.match(probe.text):
        return True
    is_meta = path.name.endswith(".meta") and documents.kind_of(probe) == "MetaGraphDef"
    return is_meta and _table_of(path.parent, path.name.removesuffix(".meta")) is not None


def read(probe: Probe) -> Model:
    notes: list[str] = []
    table = probe.at(_locate(probe, notes))
    if not _is_table(table):
        raise FormatError(f"{table.path} is cut short or damaged: it does not start as a checkpoint does")
    with parsing(table.path):
        is_bundle = _is_bundle(table)
    if is_bundle:
        stem = re.sub(r"\.\w+$", "", table.path.name)
        bundle = Bundle(table, stem)
        tensors, notes = bundle.tensors(), notes + bundle.notes
    else:
        stem, shards = _v1_shards(table)
        tensors = names.arrange(v1.read([table.open(shard) for shard in shards]))
    beside, program = _graph_beside(table, stem, notes, required=probe.path)
    return Model(
        "tf-checkpoint",
        tensors,
        framework="tensorflow",
        producer=program.producer if program else "TensorFlow",
        graphs=lambda: graphs.build(program or Program.of(beside)) if beside else [],
        # It is the graph of training, many times the size of the index, and its ends are not the model's.
        outlines=lambda: [Graph("graph", [], [], [])] if beside else [],
        notes=notes,
        native=program,
    )


def _is_table(probe: Probe) -> bool:
    return probe.is_file and bool(_INDEX.match(probe.head) or _V1.match(probe.head) or sstable.has_footer(probe.source))


def _is_bundle(table: Probe) -> bool:
    _, header = next(sstable.parts(table.source), (b"", None))
    if header is None:
        raise FormatError(f"{table.path} is a table with nothing in it, not a checkpoint")
    return header.read(0, 1) == b"\x08"  # the number of shards


def _table_of(folder: Path, stem: str) -> Path | None:
    """The index, or the first V1 file, of a prefix."""
    # A shell's completion stops at the dot after the prefix, and a state file has "." for an empty one.
    stem = sharded[1] if (sharded := _V1_SHARD.fullmatch(stem)) else stem.removesuffix(".")
    for name in (f"{stem}.index", stem):
        if (folder / name).is_file():
            return folder / name
    siblings = sorted(folder.glob("*-00000-of-?????"))
    return next((path for path in siblings if path.name[:-15] == stem and not _DATA_SHARD.fullmatch(path.name)), None)


def _state_in(folder: Probe) -> Probe | None:
    state = folder.at(folder.path / "checkpoint")
    return state if _STATE.match(state.text) else None


def _holds_checkpoints(folder: Probe) -> bool:
    indexes = (folder.at(folder.path / name) for name in folder.names if name.endswith(".index"))
    return folder.is_folder and bool(_state_in(folder) or any(map(_is_table, indexes)))


def _locate(probe: Probe, notes: list[str]) -> Path:
    path = probe.path
    shard = _DATA_SHARD.fullmatch(path.name)
    if _holds_checkpoints(probe):
        return _choose(probe, _state_in(probe), notes)
    if probe.is_file and not shard:
        if _is_table(probe):
            return path
        if _STATE.match(probe.text):
            return _choose(probe.at(path.parent), probe, notes)
    stem = shard[1] if shard else path.name.removesuffix(".meta") if probe.is_file else path.name
    if table := _table_of(path.parent, stem):
        return table
    raise FormatError(f"{path} holds only raw values; their names and shapes are in {stem}.index, which is missing")


def _choose(folder: Probe, state: Probe | None, notes: list[str]) -> Path:
    """The checkpoint that the state file names, or the only one there is."""
    indexes = sorted((name for name in folder.names if name.endswith(".index")), key=natural_order)
    if state:
        # It may hold a path on its author's machine. TensorFlow writes it in the checkpoint's own folder.
        stem = re.split(r"[/\\]", documents.parse_text(state).string("model_checkpoint_path"))[-1]
        if table := _table_of(folder.path, stem):
            if len(indexes) > 1:
                notes.append(f"the folder holds {len(indexes)} checkpoints; this is {stem}, which `checkpoint` names")
            return table
        if not indexes:
            raise FormatError(f"{state.path} names the checkpoint {stem!r}, and its files are missing")
        notes.append(f"`checkpoint` names {stem}, which is missing; this is {indexes[0].removesuffix('.index')}")
    if len(indexes) > 1:
        raise FormatError(f"{folder.path} holds {len(indexes)} checkpoints, {indexes[0]} to {indexes[-1]}; name one")
    return folder.path / indexes[0]


def _v1_shards(table: Probe) -> tuple[str, list[Path]]:
    if not (sharded := _V1_SHARD.fullmatch(table.path.name)):
        return table.path.name, [table.path]
    stem, count = sharded.groups()
    return stem, [table.path.with_name(f"{stem}-{k:05}-of-{count}") for k in range(max(1, int(count)))]


def _graph_beside(table: Probe, stem: str, notes: list[str], required: Path) -> tuple[Probe | None, Program | None]:
    """The graph's file and, unless that is text, its program. The weights can do without, unless the user named it."""
    for name in (f"{stem}.meta", "graph.pbtxt"):
        if not table.path.with_name(name).is_file():
            continue
        try:
            beside = table.at(table.side(name))
            if documents.kind_of(beside) not in ("MetaGraphDef", "GraphDef"):
                raise FormatError(f"{beside.path} is not a graph")
            # Text cannot be looked into without parsing it all.
            return beside, None if documents.text_kind(beside) else Program.of(beside)
        except FormatError as error:
            if name == required.name:
                raise
            notes.append(f"the graph is left out: {error}")
    return None, None
