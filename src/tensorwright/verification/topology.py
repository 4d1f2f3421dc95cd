"""What depends on what in a graph."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from tensorwright.core.graph import Node

# Both ONNX's names and OpenVINO's.
_MEASURING = {"Shape", "Size", "ShapeOf"}
REARRANGING = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Cast", "Convert"),
    *("Concat", "Split", "VariadicSplit", "Slice", "StridedSlice", "Expand", "Broadcast"),
}


class Topology:
    def __init__(self, nodes: Sequence[Node], inputs: Iterable[str], outputs: Iterable[str], small: set[str]) -> None:
        """`small` names the weights that are small enough to copy freely."""
        self.nodes, self.outputs = list(nodes), list(outputs)
        self.producer = {name: node for node in nodes for name in node.outputs if name}
        self.data = set(inputs)  # values that depend on the inputs' values
        self.live = set(self.data)  # those, and what is computed from their shapes or from small weights alone
        self.consumers: dict[str, list[Node]] = defaultdict(list)
        for node in self.upstream(self.outputs):
            for name in node.inputs:
                self.consumers[name].append(node)
            # Runtimes fuse a DequantizeLinear with what it feeds, so it stays with its weight.
            folds = node.inputs and small.issuperset(filter(None, node.inputs)) and node.op != "DequantizeLinear"
            if folds or not self.live.isdisjoint(node.inputs):
                self.live.update(filter(None, node.outputs))
            if not self.data.isdisjoint(node.inputs) and node.op not in _MEASURING:
                self.data.update(filter(None, node.outputs))

    def used(self, node: Node) -> list[str]:
        """Its outputs that something needs. Asking for an optional one can change what a node does."""
        return [name for name in node.outputs if name and (self.consumers[name] or name in self.outputs)]

    def computed(self, among: Container[str]) -> list[str]:
        return [name for node in self.nodes for name in self.used(node) if name in among]

    def upstream(self, names: Iterable[str], stop: Container[str] = ()) -> list[Node]:
        """The nodes that compute these values, short of those in `stop`, in running order."""
        needed = set(names)
        nodes = []
        for node in reversed(self.nodes):
            if any(name in needed and name not in stop for name in node.outputs if name):
                nodes.append(node)
                needed.update(node.inputs)
        return nodes[::-1]

    def downstream(self, names: Iterable[str]) -> list[Node]:
        """The nodes whose results change with these values, in running order."""
        changed = set(names)
        nodes = []
        for node in self.nodes:
            if not changed.isdisjoint(node.inputs) and not self.data.isdisjoint(node.outputs):
                nodes.append(node)
                changed.update(filter(None, node.outputs))
        return nodes

    def leaving(self, nodes: Sequence[Node]) -> list[str]:
        """What these nodes compute for the rest of the graph."""
        inside = {node.name for node in nodes}
        return [
            name
            for node in nodes
            for name in self.used(node)
            if name in self.outputs or any(consumer.name not in inside for consumer in self.consumers[name])
        ]
