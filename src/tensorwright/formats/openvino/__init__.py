"""OpenVINO IR: a graph in XML, and raw values in the .bin of the same stem."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from tensorwright.core import limits
from tensorwright.core.errors import FormatError
from tensorwright.core.model import Model
from tensorwright.formats.probe import Probe

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

# Road maps have a <net> too, but a version with a point in it.
_START = r"(?is)(?:<\?.*?\?>\s*|<!--.*?-->\s*|<!DOCTYPE[^\[>]*(?:\[.*?\])?>\s*)*+<net\b(?![^>]*\bversion=.\d+\.)"


def matches(probe: Probe) -> bool:
    return _graph_file(probe) is not None


def _graph_file(probe: Probe) -> Probe | None:
    """A .bin has no header, so only the XML beside it can say what it is."""
    candidates = [probe]
    if probe.is_file and probe.path.suffix == ".bin":
        candidates.append(probe.at(probe.path.with_suffix(".xml")))
    return next((candidate for candidate in candidates if re.match(_START, candidate.text)), None)


def read(probe: Probe) -> Model:
    from tensorwright.formats.openvino.graphs import GraphReader
    from tensorwright.formats.openvino.usage import classify
    from tensorwright.formats.openvino.weights import Weights

    probe = _graph_file(probe) or probe
    net = _parse(probe)
    weights = Weights(probe, net.get("precision"))
    graph = GraphReader(weights).graph(net, net.get("name", ""))
    weights.add_mean_images(net)
    weights.data_files.check()
    metadata = {"ir_version": int(net.get("version", 0))}
    for trailer in ("meta_data", "rt_info"):
        metadata |= _facts(net.find(trailer))
    versions = [metadata.pop(key) for key in ("Runtime_version", "OpenVINO Runtime", "MO_version") if key in metadata]
    return Model(
        "openvino",
        classify(weights.tensors, graph),
        producer=f"OpenVINO {str(versions[0]).partition('-')[0]}" if versions else None,
        metadata=metadata,
        graphs=lambda: [graph],
    )


def _parse(probe: Probe) -> Element:
    from xml.etree import ElementTree

    limits.check_header(probe.path, probe.source.size, "XML")
    text = probe.source.read()
    # Entities are how a small XML file grows huge or names another file, and no IR has any.
    if b"<!ENTITY" in text:
        raise FormatError(f"{probe.path} declares XML entities, which no OpenVINO model does")
    try:
        net = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise FormatError(f"{probe.path} is cut short or damaged: {error}") from error
    if net.find("layers") is None:
        raise FormatError(f"{probe.path} starts as an OpenVINO model, but has no <layers>")
    return net


def _facts(element: Element | None) -> dict[str, Any]:
    """A trailer's tree. A key that is no XML name is written as <info name="...">."""
    children = () if element is None else element
    return {
        child.get("name", child.tag): _facts(child) if len(child) else child.get("value")
        for child in children
        if len(child) or "value" in child.attrib
    }
