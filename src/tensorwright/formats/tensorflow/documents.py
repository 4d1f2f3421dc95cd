"""Telling GraphDefs, MetaGraphs and SavedModels apart, and reading their text form as the binary one."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from tensorwright.core import limits
from tensorwright.formats.probe import Probe
from tensorwright.storage.records import Record

if TYPE_CHECKING:
    from tensorwright.storage import prototext

# They have no signature, so the first fields stand for one.
LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_NODE = rb"\n%s\n%s[ -~]+\x12[\x01-\x7f][A-Za-z_]\w" % (LENGTH, LENGTH)  # a name and an op
_OP = rb"\n%s\n[\x01-\x7f][A-Z_]\w+[\x12\x1a\x22\x8a]" % LENGTH  # in the list of the ops that a MetaGraph uses
_META = rb"(?:\n.{1,1000}?)?\x12%s(?:%s|%s)" % (LENGTH, _NODE, _OP)
_BINARY = {
    "GraphDef": re.compile(_NODE),
    "MetaGraphDef": re.compile(_META, re.DOTALL),
    "SavedModel": re.compile(rb"(?:\x08\x01)?\x12%s%s" % (LENGTH, _META), re.DOTALL),
}
_COMMENTS = r"(?:#[^\n]*+\s*+)*+"
_BEFORE_OP = r"""(?:(?:name|input|device)\s*:\s*(?:"[^"]*"|'[^']*')[\s,;]*)*"""
_TEXT = {
    "GraphDef": re.compile(_COMMENTS + r"node\s*:?\s*[{<]\s*" + _BEFORE_OP + r"op\s*:"),
    "MetaGraphDef": re.compile(_COMMENTS + r"(?:meta_info_def|graph_def)\s*:?\s*[{<]"),
    "SavedModel": re.compile(_COMMENTS + r"(?:saved_model_schema_version\s*:|meta_graphs\s*:?\s*[{<])"),
}


def kind_of(probe: Probe) -> str:
    """The name of the message that a file holds; empty if it is none of ours."""
    return text_kind(probe) or next((kind for kind, start in _BINARY.items() if start.match(probe.head)), "")


def text_kind(probe: Probe) -> str:
    return next((kind for kind, start in _TEXT.items() if start.match(probe.text)), "")


def load(probe: Probe) -> Record:
    if kind := text_kind(probe):
        from tensorwright.formats.tensorflow.text import encode

        return Record.parse(encode(parse_text(probe), kind))
    return Record.parse(probe.source)


def parse_text(probe: Probe) -> prototext.Message:
    from tensorwright.storage import prototext

    limits.check_header(probe.path, probe.source.size, "text")
    return prototext.parse(probe.source.read(), probe.path)
