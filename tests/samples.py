"""The files under tests/data that frameworks wrote, and the ways in which tests and the fuzzer use and damage them."""

import io
import json
import shutil
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tensorwright as tw

DATA = Path(__file__).parent / "data"
FINDS = DATA / "fuzz"
_READABLE = 1 << 22  # elements; a damaged file may lawfully claim gigabytes of a repeated value


@dataclass
class Sample:
    folder: Path
    facts: dict

    def __str__(self):
        return f"{self.folder.parent.name}/{self.folder.name}"

    @property
    def path(self):
        return self.folder / self.facts["model"]

    def copy(self, parent):
        return Sample(Path(shutil.copytree(self.folder, parent / str(self))), self.facts)

    def files(self):
        """Those that make up the model, the biggest first."""
        with tw.open(self.path) as model:
            return sorted(set(model.files), key=lambda file: (-file.stat().st_size, file))


SAMPLES = [Sample(path.parent, json.loads(path.read_text())) for path in sorted(DATA.glob("*/*/case.json"))]


def show_everything(path):
    """Open a file in every way that `show` can, and render the result in every form."""
    with tw.open(path) as model:
        graph, read = bool(model.graphs), 0 < sum(tensor.size for tensor in model.values()) <= _READABLE
    summaries = [tw.show(path), tw.show(path, all=True, graph=graph, stats=read, values=read)]
    for summary in summaries:
        assert str(summary).replace("\n", "").isprintable()
        summary._repr_html_().encode()
        json.dumps(summary.to_json(), allow_nan=False)
    return summaries


def survive(sample, file, content):
    """With these bytes in place of one of its files, a sample must give a model or our own error."""
    original = file.read_bytes()
    file.write_bytes(content)
    try:
        with suppress(tw.TensorwrightError):
            show_everything(sample.path)
    finally:
        file.write_bytes(original)


def mutate(content, change, rng):
    """Apply `change` to the bytes or, mostly, to one member of a zip: its checksum would stop them at the door."""
    members = _members(content)
    if not members or rng.random() < 0.2:
        return change(content)
    structure = [name for name in members if not name.rpartition("/")[2].isdigit()]  # numbered ones hold raw values
    [name] = rng.choices(structure or list(members), [len(members[name]) + 1 for name in structure or members])
    members[name] = change(members[name])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member)
    return packed.getvalue()


def _members(content):
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as archive:  # it may be damaged in any way already
        return {entry.filename: archive.read(entry) for entry in archive.infolist() if entry.filename}
    return {}


def pack_input(name, content):
    """An input of the fuzzer: the path under tests/data of the file that it stands in for, a newline, the bytes."""
    return name.encode() + b"\n" + content


def unpack_input(data):
    name, _, content = data.partition(b"\n")
    return name.decode(errors="replace"), content
