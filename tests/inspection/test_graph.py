from tensorwright.core.graph import Graph, Node, Value
from tensorwright.report.graph import add_nodes
from tensorwright.report.page import Page
from tensorwright.report.terminal import render


def listed(graph):
    page = Page()
    add_nodes(page, graph)
    return render(page, 80, colour=False).splitlines()


def test_a_node_refers_to_the_nodes_that_feed_it():
    nodes = [
        Node("halves", "Split", ("x",), ("a", "b"), {"axis": 1}),
        Node("fc", "Gemm", ("b", "fc.weight", ""), ("h",)),
        Node("sum", "Add", ("h", "a"), ("y",)),
    ]
    assert listed(Graph("main", nodes, [Value("x")], [Value("y")], {"h": ("batch", None)})) == [
        "node      op     reads     gives",
        "1 halves  Split  x",
        "    axis=1",
        "2 fc      Gemm   #1:1      (batch, ?)",
        "    with fc.weight",
        "3 sum     Add    #2, #1:0",
        "    → output y",
    ]


def test_a_subgraph_sees_outer_values_and_hides_them_with_its_own():
    def branch(inputs):
        return Graph("", [Node("inner", "Neg", ("h",), ("z",))], inputs, [])

    choice = Node("choice", "If", ("x",), ("y",), subgraphs={"then": branch([]), "else": branch([Value("h")])})
    lines = listed(Graph("main", [Node("act", "Relu", ("x",), ("h",)), choice], [Value("x")], []))
    assert [line.split() for line in lines[3:]] == [
        ["then:"],
        ["2a.1", "inner", "Neg", "#1"],
        ["else:"],
        ["2b.1", "inner", "Neg", "h"],
    ]


def test_many_inputs_and_long_attributes_stay_within_the_width():
    nodes = [Node(f"n{k}", "Relu", ("x",), (f"v{k}",)) for k in range(60)]
    nodes.append(Node("all", "Concat", tuple(f"v{k}" for k in range(60)), ("y",), {"table": list(range(5000))}))
    lines = listed(Graph("main", nodes, [Value("x")], []))
    assert max(map(len, lines)) <= 80
    assert "#59, #60;" in " ".join(" ".join(lines).split())
