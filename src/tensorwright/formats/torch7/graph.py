"""The graph that nn's containers and nngraph's gModule stand for, with each container opened up."""

from collections.abc import Collection
from typing import Any, TypeAlias

from tensorwright.core import limits
from tensorwright.core.errors import FormatError
from tensorwright.core.graph import Graph, Node, Value
from tensorwright.core.source import Source
from tensorwright.formats.torch7.naming import entries, is_size, join, tensor_at
from tensorwright.formats.torch7.objects import Table
from tensorwright.storage.settings import MOST_ENTRIES, settings

Flow: TypeAlias = str | list[str]  # what passes between modules: one value, or a Lua table of them

_INPUT = "input"
_CHAINS = ("nn.Sequential", "nn.GPU", "nn.DataParallelTable", "nn.DontCast")
_STATE = ("train", "seqLength", "miniBatch", "dropoutStatesSize", "workspaceSize", "reserveSize", "iSize", "batchsize")
_MOST_USES = 1000  # of the average module; sharing containers could otherwise double the graph at every level


def graphs(source: Source, modules: dict[str, Table], weights: Collection[str]) -> list[Graph]:
    """One for each module that is no part of another, the largest first."""
    # Containers can share one list of children, which is then gone through once.
    distinct = {id(m.fields.get("forwardnodes") or m.fields.get("modules") or m): m for m in modules.values()}
    inner = {child for module in distinct.values() for child in _children(module)}
    roots = [module for module in modules.values() if module not in inner and "Criterion" not in module.kind]
    builder = _Builder(source, modules, weights)
    return sorted((builder.graph(module, 0) for module in roots), key=lambda graph: -len(graph.nodes))


def _children(module: Table) -> list[Table]:
    if "forwardnodes" in module.fields:
        return [data.table("module") for data in _node_data(module) if "module" in data.fields]
    if "modules" in module.fields:
        children = module.tables("modules")
        return children[:1] if module.kind == "nn.DataParallelTable" else children  # the others are its replicas
    return [value for _, value in entries(module) if isinstance(value, Table) and value.is_module]


def _node_data(module: Table) -> list[Table]:
    return [node.table("data") for node in module.tables("forwardnodes")]


class _Builder:
    def __init__(self, source: Source, modules: dict[str, Table], weights: Collection[str]) -> None:
        self.source, self.weights = source, weights
        self.paths = {module: path for path, module in modules.items()}
        self.room = min(_MOST_USES * len(modules), 100_000 + 20 * len(modules))
        self.uses: dict[str, int] = {}
        self.nodes: list[Node] = []

    def graph(self, module: Table, depth: int) -> Graph:
        outer, self.nodes = self.nodes, []
        outputs = _listed(self.apply(module, _INPUT, depth))
        nodes, self.nodes = self.nodes, outer
        used = {value for node in nodes for value in node.inputs}.union(outputs)
        inputs = sorted((v for v in used if v.partition("[")[0] == _INPUT), key=lambda v: (len(v), v))
        return Graph(self.paths.get(module) or module.kind, nodes, [*map(Value, inputs)], [*map(Value, outputs)])

    def apply(self, module: Table, flow: Flow, depth: int) -> Flow:
        limits.check_nesting(self.source.name, depth)
        children, depth = _children(module), depth + 1
        self.spend(1 + len(_listed(flow)) // 8 + len(module.table("forwardnodes").fields) // 8)
        if module.kind in _CHAINS:
            for child in children:
                flow = self.apply(child, flow, depth)
            return flow
        if "forwardnodes" in module.fields:
            return self.unroll(module, flow, depth)
        if module.kind == "nn.ParallelTable":
            return [self.pack(self.apply(child, self.select(flow, k), depth)) for k, child in enumerate(children, 1)]
        if module.kind in ("nn.ConcatTable", "nn.Concat", "nn.DepthConcat"):
            branches = [self.pack(self.apply(child, flow, depth)) for child in children]
            return branches if module.kind == "nn.ConcatTable" else self.layer(module, branches, {})
        # How any other class runs the modules that it holds is in its code, which the file lacks.
        parts = {str(k): self.graph(child, depth) for k, child in enumerate(children, 1)}
        return self.layer(module, _listed(flow), parts)

    def unroll(self, module: Table, flow: Flow, depth: int) -> Flow:
        """An nngraph gModule. `mapindex` lists a node's inputs, in the order of its arguments."""
        start = module.table("innode").table("data")
        results: dict[Table, Flow] = {}
        for data in _node_data(module):
            given: list[Flow] = [flow] if data is start else [results[source] for source in data.tables("mapindex")]
            self.spend(len(given) // 8)
            result = given[0] if len(given) == 1 else [self.pack(item) for item in given]
            if isinstance(index := data.fields.get("selectindex"), int):
                result = self.select(result, index)
            results[data] = self.apply(data.table("module"), result, depth) if "module" in data.fields else result
        return results[module.table("outnode").table("data")]

    def layer(self, module: Table, inputs: list[str], subgraphs: dict[str, Graph]) -> str:
        path = self.paths.get(module, "")
        self.spend(len(module.fields) // 64)
        weights = [name for key, _ in entries(module) if (name := join(path, key)) in self.weights]
        attributes = settings(module, lambda value: self.setting(value, module), MOST_ENTRIES)
        return self.add(path or module.kind, module.kind, inputs + weights, attributes, subgraphs)

    def setting(self, value: Any, module: Table) -> object:
        if value is module:
            return {key: item for key, item in entries(module) if key not in _STATE and not key.startswith("_")}
        if is_size(value):
            return tensor_at("size", value, self.source, "constant").read().tolist()
        listed = isinstance(value, Table) and not value.kind and len(value.fields) <= MOST_ENTRIES
        return value.sequence() if listed else value

    def select(self, flow: Flow, index: int) -> str:
        if isinstance(flow, list):
            return flow[index - 1]
        return f"{flow}[{index}]" if flow == _INPUT else self.add("select", "nn.SelectTable", [flow], {"index": index})

    def pack(self, flow: Flow) -> str:
        return flow if isinstance(flow, str) else self.add("table", "table", flow, {})

    def add(
        self, name: str, op: str, inputs: list[str], attributes: dict[str, Any], parts: dict[str, Graph] | None = None
    ) -> str:
        uses = self.uses[name] = self.uses.get(name, name == _INPUT) + 1
        name = name if uses == 1 else f"{name}#{uses}"
        self.nodes.append(Node(name, op, tuple(inputs), (name,), attributes, parts or {}))
        return name

    def spend(self, steps: int) -> None:
        self.room -= steps
        if self.room < 0:
            raise FormatError(f"{self.source.name} repeats its modules more often than any real model; it has no graph")


def _listed(flow: Flow) -> list[str]:
    return [flow] if isinstance(flow, str) else flow
