import csv
import io
import json

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from test_data import Trap

import graphattack_env as ga
from graphattack_env.core.graph import as_flips
from graphattack_env.data.export import edge_table

EDGES = "source,target\n007,NA\nNA,1234567890123456789\n007,zoë\nzoë,NA\n"
NODES = (
    "id,label,age,split\n007,cat,1.5,train\nNA,dog,2,test\n1234567890123456789,,3,\nzoë,cat,4,val\n"
)


def load(folder, edges, nodes=None, **options):
    (folder / "edges.csv").write_bytes(edges.encode())
    if nodes is not None:
        (folder / "nodes.csv").write_bytes(nodes.encode())
        options["nodes"] = folder / "nodes.csv"
    return ga.load_dataset(folder / "edges.csv", **options)


def edges_of(dataset):
    return set(map(frozenset, edge_table(dataset.graph, 0, as_flips()).to_numpy().tolist()))


def header(change):
    return lambda text: change(text.split("\n", 1)[0]) + "\n" + text.split("\n", 1)[1]


SAVINGS = {
    "as it is": str,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "padding": lambda text: text.replace(",", " , "),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,\n"),
    "capitals": header(str.upper),
    "title": lambda text: "Exported graph\n" + text,
    "title with a comma": lambda text: "Exported on Monday, 3 May\n\n" + text,
    "comment": lambda text: "# one, two\n" + text,
    "separator hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "row numbers": lambda text: "".join(
        f"{i or ''},{line}\n" for i, line in enumerate(text.split())
    ),
    "quotes": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.split()),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_tables_load_however_they_were_saved(tmp_path, saving):
    dataset = load(tmp_path, SAVINGS[saving](EDGES), SAVINGS[saving](NODES))
    assert dataset.graph.ids.tolist() == ["007", "NA", "1234567890123456789", "zoë"]
    assert edges_of(dataset) == {frozenset(line.split(",")) for line in EDGES.split()[1:]}
    assert (dataset.classes, dataset.y.tolist()) == (("cat", "dog"), [0, 1, -1, 0])
    assert dataset.x.ravel().tolist() == [1.5, 2, 3, 4]
    assert (dataset.train.tolist(), dataset.val.tolist(), dataset.test.tolist()) == ([0], [3], [1])
    assert edges_of(load(tmp_path, SAVINGS[saving](EDGES))) == edges_of(dataset)


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2   1000000000000\n",
        "1\t2\t0.5\n2\t1000000000000\t3\n",
        "# FromNodeId ToNodeId\n1 2\n2 1000000000000",
        "payer,payee\n1,2\n2,1000000000000\n",
        "time,dst,src\n5,1,2\n6,2,1000000000000\n",
        "1 2 {'a': 1, 'b': 2}\n2 1000000000000 {}\n",
    ],
)
def test_headers_are_told_from_edges(tmp_path, text):
    assert edges_of(load(tmp_path, text)) == {frozenset((1, 2)), frozenset((2, 10**12))}


def test_an_ambiguous_first_row_must_be_declared(tmp_path):
    text = "ann,bob\ncy,di\ndi,ed\n"
    with pytest.raises(ValueError, match="a header or an edge"):
        load(tmp_path, text)
    assert load(tmp_path, text, header=True).graph.num_edges == 2
    assert load(tmp_path, text, header=False).graph.num_edges == 3
    assert load(tmp_path, text, "id\nann\nbob\ncy\ndi\ned\n").graph.num_edges == 3


@pytest.mark.parametrize(
    ("edges", "nodes", "cause"),
    [
        ("", None, "no rows"),
        ("source,target\n", None, "no edges"),
        ("1\n2\n", None, "one column"),
        (EDGES + "007,\n", None, "line 6.*lacks one end"),
        (EDGES + "Smith, J,007\n", None, "line 6.*more cells"),
        (EDGES + EDGES, None, "line 6.*header"),
        (EDGES + "Zoë,007\n", None, "one way"),
        (EDGES + "zoe\u0308,007\n", None, "one way"),
        (EDGES, NODES + "Total,,10.5,\n", "line 6.*totals"),
        (EDGES + "1.23457E+18,007\n", None, "rounded"),
        ("Title, today\npayer,payee\n1,2\n2,3\n3,4\n", None, "header or an edge"),
        ("1,2\n2,3\n3,4\nTotal,3\n", None, "line 4"),
        ("a,b,c\n1,2,3\n", None, "source= and target="),
        (EDGES + "7,NA\n", NODES, "such as '7'"),
        (EDGES, NODES + "007,cat,1,train\n", "line 6.*earlier row"),
        (EDGES, NODES.replace("1.5", '"1,5"'), "line 2, column age"),
        (EDGES, NODES.replace("1.5", ""), "line 2, column age"),
        (EDGES, NODES.replace("zoë,cat", "zoë,Cat"), "letter case"),
        (EDGES, NODES.replace("dog", "NA"), "missing_label"),
        (EDGES, NODES.replace("train", "tarin"), "'tarin'"),
        (EDGES, NODES.replace("id,", "key,"), "id="),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(tmp_path, edges, nodes, cause):
    with pytest.raises(ValueError, match=cause):
        load(tmp_path, edges, nodes)


def test_named_columns_missing_labels_and_feature_lists(tmp_path):
    (tmp_path / "x.json").write_text(json.dumps({"a": [0, 2], "b": [], "c": [1]}))
    options = {"source": "Payer", "target": "payee", "id": "key", "label": "region"}
    edges, nodes = "at,payer,payee\n9,a,b\n8,b,c\n", "key,region\nb,NA\na,EU\n"
    dataset = load(
        tmp_path, edges, nodes, missing_label="", feature_file=tmp_path / "x.json", **options
    )
    assert (dataset.graph.ids.tolist(), dataset.y.tolist()) == (["b", "a", "c"], [1, 0, -1])
    assert dataset.x.tolist() == [[0, 0, 0], [1, 0, 1], [0, 1, 0]]
    assert load(tmp_path, edges, nodes, missing_label="NA", **options).classes == ("EU",)
    with pytest.raises(TypeError, match="Did you mean 'label'"):
        load(tmp_path, edges, labels="region")


NAMES = st.text("ab0 ,;\"'#é-", min_size=1, max_size=5).filter(
    lambda name: name == name.strip("# ")
)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_a_written_table_is_read_exactly_or_refused(tmp_path, pairs, separator, with_header):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("source", "target")] * with_header + pairs)
    try:
        found = edges_of(load(tmp_path, text.getvalue()))
    except ValueError:
        return
    assert {frozenset(map(str, edge)) for edge in found} == {
        frozenset(p) for p in pairs if p[0] != p[1]
    }


@pytest.mark.parametrize(
    ("suffix", "write"), [("graphml", nx.write_graphml), ("gml", nx.write_gml)]
)
def test_markup_formats(tmp_path, suffix, write):
    graph = nx.path_graph(["007", "NA", "zoë"])
    nx.set_node_attributes(graph, {"007": "cat", "NA": "dog", "zoë": "cat"}, "pet")
    nx.set_node_attributes(graph, 2.5, "age")
    write(graph, path := tmp_path / f"graph.{suffix}")
    dataset = ga.load_dataset(path, label="pet", features="age")
    assert edges_of(dataset) == set(map(frozenset, graph.edges))
    assert (dataset.y.tolist(), dataset.x.tolist()) == ([0, 1, 0], [[2.5]] * 3)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="cannot read"):
        ga.load_dataset(path)


def test_npz_files_never_unpickle(tmp_path):
    matrix, trap = sp.csr_array(np.eye(3, k=1)), np.array([Trap(tmp_path / "sprung")])
    arrays = {
        f"adj_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")
    }
    np.savez(path := tmp_path / "graph.npz", **arrays, labels=[0, 1, 0], idx_to_node=trap)
    assert ga.load_dataset(path).graph.num_edges == 2
    for bad in ({"labels": trap}, {"adj_indices": [1, 99]}, {"adj_shape": [10**12] * 2}):
        np.savez(path, **arrays | bad)
        with pytest.raises(ValueError, match="cannot read"):
            ga.load_dataset(path)
    assert not (tmp_path / "sprung").exists()


def test_files_that_cannot_be_read_are_refused_at_once(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(5 * 10**9)
    (tmp_path / "wide.csv").write_text(EDGES, "utf-16")
    (tmp_path / "graph.pt").touch()
    for name, cause in (("huge.csv", "limit"), ("wide.csv", "UTF-8"), ("graph.pt", "not read")):
        with pytest.raises(ValueError, match=cause):
            ga.load_dataset(tmp_path / name)
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        ga.load_dataset(tmp_path / "absent.csv")
