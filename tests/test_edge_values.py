"""Readers, exports, pictures, studies and the command carry directions and the values of edges."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from kit import make
from matplotlib.patches import ArrowStyle
from torch_geometric.nn import GCNConv
from valued import NEW, Reader, edited, random_graph

import graphattack_env as ga
from graphattack_env.cli import main

ROWS = [(0, 1, 0.5, 7.0), (1, 0, 2.0, 8.0), (1, 2, 3.0, 9.0), (1, 2, 4.0, 6.0), (2, 2, 1.0, 5.0)]
TABLE = pd.DataFrame(ROWS, columns=["source", "target", "weight", "size"])
GRAPH = nx.from_pandas_edgelist(TABLE, edge_attr=True, create_using=nx.MultiDiGraph)


def rows_of(data):
    columns = [
        data[key].reshape(data.num_edges, -1) for key in ("edge_weight", "edge_attr") if key in data
    ]
    return sorted(map(tuple, torch.cat([data.edge_index.T, *columns], dim=1).tolist()))


def write_npz(path):
    np.savez(path, edges=TABLE.iloc[:, :2], edge_weight=TABLE.weight, edge_attr=TABLE[["size"]])


@pytest.mark.parametrize(
    ("name", "write", "options"),
    [
        ("e.csv", lambda path: TABLE.to_csv(path, index=False), {"edge_features": "size"}),
        (
            "e.tsv",
            lambda path: TABLE.rename(columns={"weight": "w"}).to_csv(
                path, sep="\t", decimal=",", index=False
            ),
            {"edge_features": ["size"], "weight": "w"},
        ),
        ("e.graphml", lambda path: nx.write_graphml(GRAPH, path), {"edge_features": ["size"]}),
        ("e.gml", lambda path: nx.write_gml(GRAPH, path), {"edge_features": ["size"]}),
        ("e.npz", write_npz, {}),
    ],
)
def test_a_file_keeps_its_arcs_and_their_values(name, write, options, tmp_path):
    write(path := tmp_path / name)
    assert rows_of(ga.to_pyg(ga.load_dataset(path, directed=True, **options))) == ROWS
    undirected = ga.load_dataset(path, **options)
    assert rows_of(ga.to_pyg(undirected)) == sorted([*ROWS, (2, 1, 3, 9), (2, 1, 4, 6)])
    assert any("directed=True" in note for note in undirected.notes)
    with pytest.raises(ValueError, match="was read as undirected"):
        make(dataset=undirected, directed=True)
    assert rows_of(ga.to_pyg(ga.load_dataset(path, simplify=True))) == [
        (0, 1),
        (1, 0),
        (1, 2),
        (2, 1),
    ]


def test_objects_keep_theirs(tmp_path):
    assert rows_of(ga.to_pyg(ga.load_dataset(GRAPH, edge_features=["size"]))) == ROWS
    matrix = sp.coo_array((TABLE.weight, (TABLE.source, TABLE.target)))
    nx.write_edgelist(GRAPH, tmp_path / "e.txt")
    for dataset in (ga.load_dataset(matrix), ga.load_dataset(tmp_path / "e.txt", directed=True)):
        assert rows_of(ga.to_pyg(dataset)) == [row[:3] for row in ROWS]


def test_a_node_table_may_hold_values_or_several_labels(tmp_path):
    TABLE.to_csv(edges := tmp_path / "e.csv", index=False)
    (nodes := tmp_path / "n.csv").write_text("id,price,a,b\n0,1.5,1,1\n1,NA,0,\n2,-3,0,1\n")
    with pytest.raises(ValueError, match="label_kind='values'"):
        ga.load_dataset(edges, nodes=nodes, label="price")
    values = ga.load_dataset(edges, nodes=nodes, label="price", label_kind="values", features=["a"])
    np.testing.assert_equal(ga.to_pyg(values).y.numpy(), [[1.5], [np.nan], [-3]])
    several = ga.load_dataset(edges, nodes=nodes, label=["a", "b"], features=[])
    assert (several.kind, several.classes) == ("multi-label", ("a", "b"))
    np.testing.assert_equal(several.values, [[1, 1], [0, np.nan], [0, 1]])


def attacked_case(data, edits, **keywords):
    env = make(
        dataset=data,
        victim=Reader(["gated"]),
        new_edge=NEW,
        budget=2,
        hops=None,
        radius=None,
        **keywords,
    )
    return ga.evaluate(env, lambda case: edits, targets=[0]).cases[0]


@pytest.mark.parametrize("directed", [False, True])
def test_exports_hold_every_arc_with_its_values(directed):
    data = random_graph(8, 12, loops=2, repeats=2)
    u, v = data.edge_index[:, data.edge_index[0] != data.edge_index[1]][:, 0].tolist()
    absent = next(nx.non_edges(nx.Graph(data.edge_index.T.tolist())))
    case = attacked_case(data, [("remove", u, v), ("add", *absent)], directed=directed)
    expected = rows_of(edited(data, case.edits, directed))
    assert rows_of(case.to_pyg()) == expected
    columns = ["source", "target", "weight", "edge_attr_0", "edge_attr_1", "edge_attr_2"]
    assert sorted(map(tuple, case.edge_table()[columns].to_numpy().tolist())) == expected
    graph = case.to_networkx()
    assert isinstance(graph, nx.MultiDiGraph)
    assert (
        sorted((a, b, d["weight"], *d["edge_attr"]) for a, b, d in graph.edges(data=True))
        == expected
    )


def test_an_undirected_graph_exports_each_edge_once():
    data = ga.to_pyg(ga.load_dataset(nx.Graph([(0, 1, {"weight": 2}), (1, 2), (2, 2)])))
    env = make(dataset=data, victim=lambda x, e, edge_weight: x[:, :2] * edge_weight.sum())
    (case,) = ga.evaluate(env, "none", targets=[0]).cases
    assert case.edge_table().to_numpy().tolist() == [[0, 1, 2], [1, 2, 1], [2, 2, 1]]
    assert type(case.to_networkx()) is nx.Graph


def test_the_weight_of_a_new_edge_is_stated_and_kept_in_a_replay():
    keywords = {"dataset": random_graph(keys=["edge_weight"]), "victim": Reader(["gcn"])}
    plain, heavy = make(**keywords), make(new_edge={"edge_weight": 5}, **keywords)
    assert any("a new edge weighs 1" in note for note in ga.evaluate(plain, "none").notes)
    with pytest.raises(ValueError, match="need new_edge"):
        ga.replay(plain, ga.evaluate(heavy, "random"))


def test_a_model_that_keeps_its_own_weights_is_told_where_they_belong():
    data, conv = random_graph(keys=[]), GCNConv(4, 3)
    weights = torch.ones(data.num_edges)
    with pytest.raises(ValueError, match="put that into the Data"):
        make(dataset=data, victim=lambda x, edge_index: conv(x, edge_index, weights))


def test_a_picture_shows_arrows_types_weights_and_repeats():
    data = random_graph(4, 1)
    data.edge_index, data.x = torch.tensor([[0, 0, 1, 2], [1, 1, 2, 0]]), torch.eye(4)
    data.edge_weight, data.edge_attr = torch.ones(4), torch.zeros(4, 3)
    data.edge_type = torch.tensor([0, 0, 2, 0])
    dataset = ga.load_dataset(data, node_types=["C", "$N", "O", "H"], edge_types=["a", "b", "c"])
    (axes,) = attacked_case(dataset, [("add", 3, 0)]).plot().axes
    texts = {text.get_text() for text in axes.texts}
    assert {"C", "$N", "O", "H", "c", "×2", "b weight 0.7"} <= texts  # noqa: RUF001
    assert [type(arrow.get_arrowstyle()) for arrow in axes.patches] == [ArrowStyle.CurveFilledB] * 4


OWN = """
import torch

def model(x, edge_index, edge_weight):
    return torch.zeros(len(x)).index_add(0, edge_index[1], edge_weight) - 3

def sparse(graph):
    return graph.num_edges <= {most}
"""
STUDY = """
env = "NodeEdgeFlip"
datasets = [{source = "e.csv"}]
victims = ["own.py:model"]
attacks = ["exhaustive"]
goal = "error:2.5"
directed = true
hops = "none"
new_edge = {edge_weight = 5}
controlled = [0, 2]
allow = "own.py:sparse"
"""


def test_the_command_and_a_study_take_the_same_threat(tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("e.csv", index=False)
    (tmp_path / "own.py").write_text(OWN.format(most=6))
    (tmp_path / "study.toml").write_text(STUDY)
    flags = "--dataset e.csv --victim own.py:model --goal error:2.5 --directed --hops None --out o"
    threat = [
        "--new-edge",
        '{"edge_weight": 5}',
        "--controlled",
        "0",
        "2",
        "--allow",
        "own.py:sparse",
    ]
    main(["compare", *flags.split(), *threat, "--attacks", "exhaustive"])
    report = ga.load_report("o/exhaustive.report.json")
    assert [case.edits for case in report.cases] == [
        [("add", 2, 0)],
        [("add", 2, 1)],
        [("add", 0, 2)],
    ]

    assert ga.run_study("study.toml", "out").entries[0].report.cases == report.cases
    (tmp_path / "own.py").write_text(OWN.format(most=5))
    results = ga.run_study("study.toml", "out")
    assert results.table[["success_rate", "attacked_mae"]].to_numpy().tolist() == [[0, 0]]


def test_a_study_of_static_links_has_a_gcn_by_default(tmp_path, in_process):
    study = 'env = "LinkEdgeFlip"\ndatasets = ["sbm:nodes=200"]\nattacks = ["gradient"]\n'
    study += 'targets = "sample:9"'
    (tmp_path / "study.toml").write_text(study)
    results = ga.run_study(tmp_path / "study.toml", tmp_path / "out")
    assert results.table.victim.tolist() == ["gcn"]
    assert results.table.attacked_auc[0] < results.table.clean_auc[0]
    assert "AUC" in str(results)
