"""<layers> and <edges> as a Graph. Parameter, Result and Const layers become its inputs, outputs and tensors."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any, TypeAlias
from xml.etree.ElementTree import Element

from tensorwright.core.graph import Graph, Names, Node, Shape, Value, finite, running_order
from tensorwright.formats.openvino.weights import TYPES, Weights

Port: TypeAlias = tuple[str, str]  # a layer's id and a port's
_INPUTS = ("Parameter", "Input")


class GraphReader:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    def graph(self, net: Element, name: str) -> Graph:
        layers = {layer.attrib["id"]: layer for layer in net.iterfind("layers/layer")}
        feeds: dict[Port, Port] = {
            (edge.attrib["to-layer"], edge.attrib["to-port"]): (edge.attrib["from-layer"], edge.attrib["from-port"])
            for edge in net.iterfind("edges/edge")
        }
        widened = _decompressions(layers, feeds)
        values = self._name_values(layers, widened)
        graph, names = Graph(name, [], [], []), Names()
        described: dict[Port, Value] = {}
        for key, layer in layers.items():
            for port in layer.iterfind("output/port"):
                described[key, port.attrib["id"]] = _value(values[key, port.attrib["id"]], layer, port)
        folded = set(widened.values())
        for key, layer in layers.items():
            sources = [feeds.get((key, port.attrib["id"])) for port in layer.iterfind("input/port")]
            outputs = [described[key, port.attrib["id"]] for port in layer.iterfind("output/port")]
            if layer.attrib["type"] in _INPUTS:
                graph.inputs += outputs
            elif layer.attrib["type"] == "Result":
                graph.outputs += [described[source] for source in sources if source]
            elif layer.attrib["type"] != "Const" and key not in folded:
                inputs = [values[source] if source else "" for source in sources]
                graph.nodes.append(self._node(names.unique(_name(layer)), layer, inputs, outputs))
        if not graph.outputs:  # before version 10, an output is a port that feeds nothing
            consumed = set(feeds.values())
            graph.outputs = [value for port, value in described.items() if port not in consumed]
        graph.nodes = running_order(graph.nodes)
        graph.shapes = {value.name: value.shape for value in described.values() if value.shape is not None}
        return graph

    def _name_values(self, layers: dict[str, Element], widened: dict[str, str]) -> dict[Port, str]:
        """A name for every output port. Tensors choose first."""
        tensors: dict[str, str] = {}
        for key, layer in layers.items():
            if layer.attrib["type"] == "Const":
                last = widened.get(key, key)
                tensors[key] = tensors[last] = self._weights.add_constant(_name(layers[last]), layer)
        results = {name for layer in layers.values() for name in _split(layer.get("output_names", ""))}
        values = {}
        for key, layer in layers.items():
            ports = layer.findall("output/port")
            for index, port in enumerate(ports):
                own = _name(layer) if len(ports) == 1 else f"{_name(layer)}.{index}"
                known = _split(port.get("names", "")) or [own]
                best = max(known, key=lambda name: (name in results, name == own))
                values[key, port.attrib["id"]] = tensors.get(key) or self._weights.names.unique(best)
        return values

    def _node(self, name: str, layer: Element, inputs: list[str], outputs: list[Value]) -> Node:
        # The first versions have <convolution_data> and the like.
        settings = {key: text for child in layer if child.tag.endswith("data") for key, text in child.items()}
        blobs = self._weights.add_blobs(name, layer, settings)
        node = Node(name, layer.attrib["type"], (*inputs, *blobs), tuple(value.name for value in outputs))
        node.attributes = {key: _plain(text) for key, text in settings.items()}
        for child in layer:
            if child.tag.endswith("body"):
                node.subgraphs[child.tag] = self.graph(child, f"{name}/{child.tag}")
            elif child.tag.endswith("port_map") or child.tag == "back_edges":
                node.attributes[child.tag] = [
                    {"kind": entry.tag} | {key: _plain(text) for key, text in entry.items()} for entry in child
                ]
        return node


def _decompressions(layers: dict[str, Element], feeds: dict[Port, Port]) -> dict[str, str]:
    """Each Const that was narrowed on saving -> the Convert that widens it again, and bears the weight's own name."""
    consumers = Counter(source for source, _ in feeds.values())
    return {
        source: target
        for (target, _), (source, _) in feeds.items()
        if layers[source].attrib["type"] == "Const"
        and layers[target].attrib["type"] == "Convert"
        and consumers[source] == 1
        and layers[target].find("rt_info/attribute[@name='decompression']") is not None
    }


def _name(layer: Element) -> str:
    return layer.get("name") or f"{layer.attrib['type']}_{layer.attrib['id']}"


def _split(names: str) -> list[str]:
    return [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", names) if name] if names else []


def _value(name: str, layer: Element, port: Element) -> Value:
    precision = port.get("precision") or layer.get("precision", "")
    shape: Shape | None = tuple(n if (n := int(dim.text or "")) >= 0 else None for dim in port.iterfind("dim"))
    if not shape and layer.find("data[@shape='...']") is not None:
        shape = None  # of unknown rank
    return Value(name, shape, None if precision.lower() == "dynamic" else TYPES.get(precision.lower()))


def _plain(text: str) -> Any:
    """Every attribute is text, and writers space their lists differently."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError):
        numbers = [int(part) if part.strip(" -").isdigit() else finite(float(part)) for part in text.split(",")]
        return numbers if len(numbers) > 1 else numbers[0]
    return text
