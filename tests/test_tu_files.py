import numpy as np
import pytest
from torch_geometric.io import read_tu_data

import graphattack_env as ga
from graphattack_env.data.tu import read_tu

FILES = {
    "A": "2, 1\n1, 2\n1, 2\n2, 1\n3, 3\n3, 4\n4, 3\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n2\n2\n2\n",
    "graph_labels": "-1\n1\n",
    "node_labels": "1\n2\n3\n1\n1\n",
    "node_attributes": "0.5, 1\n2, 3\n4, 5\n6, 7\n8, 9\n",
    "edge_labels": "1\n1\n2\n2\n3\n1\n1\n2\n2\n",
    "edge_attributes": "1.5\n2\n3\n4\n5\n6\n7\n8\n9\n",
}


def write(folder, save=str.encode, **changes):
    for part, text in (FILES | changes).items():
        (folder / f"TOY_{part}.txt").write_bytes(save(text))
    return folder


def test_everything_is_laid_out_as_pyg_does(tmp_path):
    expected = read_tu_data(str(write(tmp_path)), "TOY")[0]
    full = read_tu(tmp_path, use_node_attr=True, use_edge_attr=True)
    assert full.x.tolist() == expected.x.tolist()
    assert full.attributes["edge_attr"].tolist() == expected.edge_attr.tolist()
    assert full.edges.tolist() == [[0, 1, 2, 3, 3, 4], [1, 0, 3, 2, 4, 3]]
    assert full.notes == ("self-loops dropped: 1", "repeated edges merged: 2")
    plain = read_tu(tmp_path)
    assert np.array_equal(plain.x, full.x[:, 2:])
    assert np.array_equal(plain.attributes["edge_attr"], full.attributes["edge_attr"][:, 1:])
    assert "node attributes not used; use_node_attr=True adds them" in plain.notes
    assert "edge attributes not used; use_edge_attr=True adds them" in plain.notes


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n \r\n").encode(),
    ],
)
def test_files_load_however_they_were_saved(tmp_path, save):
    expected = ga.load_dataset(write(tmp_path), use_node_attr=True).digest
    assert ga.load_dataset(write(tmp_path, save), use_node_attr=True).digest == expected


def test_graphs_without_nodes_are_dropped_with_their_labels(tmp_path):
    write(tmp_path, graph_indicator="1\n1\n3\n3\n3\n", graph_labels="2\n0\n1\n0\n")
    dataset = ga.load_dataset(tmp_path)
    assert (dataset.y.tolist(), dataset.classes) == ([2, 1], (0, 1, 2))
    assert "graphs without nodes dropped: 2 (the file's 2, 4)" in dataset.notes


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"node_labels": "1\n2\n"}, "TOY_node_labels.txt .* 2 rows, and should have 5"),
        ({"edge_labels": "1\n"}, "TOY_edge_labels.txt .* should have 9"),
        ({"graph_labels": "1\n"}, "TOY_graph_labels.txt .* 1 rows for 2 graphs"),
        ({"graph_indicator": "2\n2\n1\n1\n1\n"}, "in order"),
        ({"A": "0, 1\n1, 0\n"}, "TOY_A.txt .* from 1 to 5"),
        ({"A": "1; 2\n"}, "TOY_A.txt .* commas"),
        ({"node_labels": f"1\n1\n1\n1\n{10**15}\n"}, "limit"),
    ],
)
def test_files_that_disagree_are_named(tmp_path, changes, cause):
    with pytest.raises(ValueError, match=cause):
        ga.load_dataset(write(tmp_path, **changes))
