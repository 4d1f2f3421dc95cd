"""The format that docs/adding-a-format.md shows, installed as that page says."""

import json
import os
import re
import struct
import tomllib
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/adding-a-format.md").read_text()
FILE = struct.pack("<4sI32sIIQ6f", b"FLAT", 1, b"fc.weight", 2, 3, 56, *range(6))


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture
def installed(tmp_path):
    """An environment whose path has what pip would have put there."""
    [(group, points)] = tomllib.loads(block("toml"))["project"]["entry-points"].items()
    [(name, module)] = points.items()
    record = tmp_path / "site/flat_format-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: flat-format\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(f"[{group}]\n{name} = {module}\n")
    (record.parent / f"{module}.py").write_text(block("python"))
    return os.environ | {"PYTHONPATH": str(record.parent)}


def test_a_format_joins_through_its_entry_point(cli, tmp_path, installed):
    path = tmp_path / "model.bin"
    path.write_bytes(FILE)
    assert "not a model" in cli("show", path, status=2).stderr
    shown = json.loads(cli("show", path, "--values", "--json", env=installed).stdout)
    assert shown["format"] == "flat"
    assert [(t["name"], t["values"]) for t in shown["tensors"]] == [("fc.weight", [[0, 1, 2], [3, 4, 5]])]


@pytest.mark.parametrize("content", [FILE[:-1], FILE.replace(b"fc", b"\xff\xff")], ids=["cut short", "bad name"])
def test_its_damaged_files_get_our_errors(cli, tmp_path, installed, content):
    (tmp_path / "model.bin").write_bytes(content)
    assert re.fullmatch(
        r"error: .*model\.bin is .*damaged.*\n", cli("show", tmp_path / "model.bin", status=2, env=installed).stderr
    )
