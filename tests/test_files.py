import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from test_data import Trap

import graphattack_env as ga
from graphattack_env.core.flips import no_flips
from graphattack_env.data.export import edge_table
from graphattack_env.data.npz import read_npz
from graphattack_env.data.tables import read_tables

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
    return set(map(frozenset, edge_table(dataset, 0, no_flips()).iloc[:, :2].to_numpy().tolist()))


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
        (EDGES, NODES.replace("1.5", '"1,500"'), "line 2, column age.*decimal="),
        (EDGES, NODES.replace("1.5", '"1,5"').replace(",2,", ",2.5,"), "line 2, column age"),
        (EDGES, NODES.replace("zoë,cat", "zoë,cat."), "letter case or form"),
        (EDGES, NODES.replace("zoë", "zoe\u0308"), "letter case or form"),
        (EDGES, "id,label\n", "no nodes"),
        ("1;2\n", "id;label\n1;900\n2;1.000\n", "line 3, column label.*decimal="),
        (",2,9\n2,3,9\n3,4,9\n4,5,9\n5,6,9\n", None, "line 2.*another length"),
        ("a,b;c\nd,a;c\n", None, "separator="),
        ("0,1\n0,2\n2,3\n", None, "header=True or header=False"),
        ("0\t1\t2\n5\t6\t1\n", None, "header=True or header=False"),
        ("0,1,0,1,1,0\n1,0,0,1,0,0\n", None, "no square matrix.*source=1"),
        ("0,2,5\n2,0,1\n5,1,0\n", None, "matrix=True or matrix=False"),
        (",a,b,c\na,0,1,0\nb,1,0,1\nd,0,1,0\n", None, "only a row or only a column: c, d"),
        ("1 2\n2 3\n", "1 0 1\n2 1 1\n3 1 0\n", "no header.*label=3"),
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


@settings(max_examples=120)
@given(
    st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_a_written_table_is_read_exactly(tmp_path, pairs, separator, with_header):
    """Only a table without a header may need options, and then those that its refusal names."""
    numbered = sum(all(re.fullmatch(r"-?0+", name) for name in pair) for pair in pairs)
    assume(numbered <= 2 or numbered == len(pairs))  # a word among numbers is refused as a slip
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("source", "target")] * with_header + pairs)
    try:
        found = edges_of(load(tmp_path, text.getvalue()))
    except ValueError as error:
        assert not with_header
        assert re.search("header=|separator=", str(error))
        found = edges_of(load(tmp_path, text.getvalue(), header=False, separator=separator))
    assert {frozenset(map(str, edge)) for edge in found} == set(map(frozenset, pairs))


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
    (tmp_path / "image.csv").write_bytes(bytes(range(256)))
    (tmp_path / "graph.pkl.gz").touch()
    (tmp_path / "graph.pt").touch()
    causes = {"huge.csv": "limit", "image.csv": "encoding=", "graph.pt": "not read"}
    for name, cause in (causes | {"graph.pkl.gz": "not read"}).items():
        with pytest.raises(ValueError, match=cause):
            ga.load_dataset(tmp_path / name)
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        ga.load_dataset(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1252", "Muñoz"),
        ("cp1252", "5€ Zoë’s"),  # noqa: RUF001
        ("utf-8", "5€ Zoë’s"),  # noqa: RUF001
        ("utf-8-sig", "é"),
        ("utf-8", "zoe\u0308\xa0\u200bx"),
        ("utf-16", "Muñoz"),
        ("utf-32", "Muñoz"),
        ("utf-8", "東京_1§¶"),
    ],
)
def test_encodings(tmp_path, encoding, name):
    (tmp_path / "e.csv").write_text(f"source,target\nann,{name}\n{name},bob\n", encoding)
    dataset = ga.load_dataset(tmp_path / "e.csv")
    assert edges_of(dataset) == {frozenset(("ann", name)), frozenset((name, "bob"))}
    assert ("encoding=" in str(dataset.notes)) == encoding.startswith("cp")


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16-le"])
def test_a_named_encoding_settles_it(tmp_path, encoding):
    (tmp_path / "e.csv").write_text("source,target\nŁukasz,Paweł\n", encoding)
    dataset = ga.load_dataset(tmp_path / "e.csv", encoding=encoding)
    assert edges_of(dataset) == {frozenset(("Łukasz", "Paweł"))}


def zipped(data, name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    return file.getvalue()


PACKERS = {
    "gz": lambda data, name: gzip.compress(data),
    "GZ": lambda data, name: gzip.compress(data),
    "bz2": lambda data, name: bz2.compress(data),
    "xz": lambda data, name: lzma.compress(data),
    "zip": zipped,
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files(tmp_path, monkeypatch, suffix):
    def packed(name, text):
        path = tmp_path / f"{name}.{suffix}"
        path.write_bytes(PACKERS[suffix](text.encode(), name))
        return path

    edges, nodes = packed("e.csv", EDGES), packed("n.csv", NODES)
    assert ga.load_dataset(edges, nodes=nodes).digest == load(tmp_path, EDGES, NODES).digest
    for name, lines in (("g.gml", nx.generate_gml), ("g.graphml", nx.generate_graphml)):
        markup = packed(name, "\n".join(lines(nx.path_graph(4))))
        assert ga.load_dataset(markup).graph.num_edges == 3
    nodes.write_bytes(nodes.read_bytes()[:-20])
    with pytest.raises(ValueError, match=r"cannot unpack .*n\.csv"):
        ga.load_dataset(edges, nodes=nodes)
    monkeypatch.setattr("graphattack_env.data.text.MAX_UNPACKED_BYTES", 10**5)
    with pytest.raises(ValueError, match="limit of 100,000"):
        ga.load_dataset(edges, nodes=packed("n.csv", NODES + "\n" * 10**5))


def test_the_header_that_pandas_gives_unnamed_columns(tmp_path):
    numbers = pd.DataFrame([(5, 6), (6, 7), (7, 9), (9, 5), (5, 7)])
    names = pd.DataFrame([("a", "b"), ("b", "c")])
    for frame, index, options in (
        (numbers, False, {"header": True}),
        (numbers.assign(weight=2.5).set_axis(range(3), axis=1), False, {"header": True}),
        (numbers, True, {}),
        (names, False, {}),
    ):
        found = edges_of(load(tmp_path, frame.to_csv(index=index), **options))
        assert found == set(map(frozenset, frame[[0, 1]].to_numpy().tolist()))
    assert load(tmp_path, numbers.to_csv(index=False), header=False).graph.num_edges == 6
    with_spaces = load(tmp_path, "0 1\n1 2\n")
    assert with_spaces.graph.num_edges == 2
    assert "header=True" in str(with_spaces.notes)


@pytest.mark.parametrize("nodes", [4, 7])
@pytest.mark.parametrize("names", ["abcdefg", range(10, 17)])
@pytest.mark.parametrize("above", [True, False])
@pytest.mark.parametrize("left", [True, False])
def test_adjacency_matrices(tmp_path, nodes, names, above, left):
    names = list(names[:nodes] if above or left else range(nodes))
    graph = nx.path_graph(names[:-1])
    graph.add_node(names[-1])
    dataset = load(tmp_path, nx.to_pandas_adjacency(graph).to_csv(header=above, index=left))
    assert dataset.graph.ids.tolist() == names
    assert edges_of(dataset) == set(map(frozenset, graph.edges))
    assert "adjacency matrix" in str(dataset.notes)


@pytest.mark.parametrize(
    "text",
    [
        '"a" "b" "c"\n"a" 0 2 0\n"b" 2 0 1\n"c" 0 1 0\n',
        "Distances\n\nfrom;c;b;a\na;;2,5;\nb;1;;2,5\nc;;1;\n",
    ],
)
def test_matrices_from_r_and_from_spreadsheets(tmp_path, text):
    assert edges_of(load(tmp_path, text)) == {frozenset("ab"), frozenset("bc")}


def test_a_small_square_is_what_the_user_says(tmp_path):
    text = "0,2,5\n2,0,0\n5,0,0\n"
    assert edges_of(load(tmp_path, text, matrix=True)) == {frozenset((0, 1)), frozenset((0, 2))}
    assert edges_of(load(tmp_path, text, matrix=False)) == {frozenset((0, 2)), frozenset((5, 0))}
    assert load(tmp_path, "1,2,0.5\n2,3,1\n3,4,2\n").graph.ids.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("separator", "cells", "options", "values"),
    [
        (";", ("1,5", "2"), {}, [1.5, 2]),
        (";", ("1.234,5", "1.000"), {}, [1234.5, 1000]),
        (";", ("0.5", "1.000"), {}, [0.5, 1]),
        (";", ("1\xa0234,5", "-1e3"), {}, [1234.5, -1000]),
        (";", ("900", "1.000"), {"decimal": ","}, [900, 1000]),
        (";", ("900", "1.000"), {"decimal": "."}, [900, 1]),
        (";", ("900", "1.000"), {}, None),
        (";", ("900", "1,000"), {}, None),
        ("\t", ("900", "1.000"), {}, None),
        ("\t", ("2.500", "1.000"), {}, [2.5, 1]),
        (",", ("900", "1.000"), {}, [900, 1]),
        (",", ('"1,5"', "2"), {}, [1.5, 2]),
        (",", ('"1,234.5"', '"1,000"'), {}, [1234.5, 1000]),
    ],
)
def test_decimal_marks(tmp_path, separator, cells, options, values):
    edges = "source target\na b\n".replace(" ", separator)
    nodes = "id size\na {}\nb {}\n".replace(" ", separator).format(*cells)
    if values is None:
        with pytest.raises(ValueError, match=r"line 3, column size.*decimal=','"):
            load(tmp_path, edges, nodes)
    else:
        assert load(tmp_path, edges, nodes, **options).x.ravel().tolist() == values


def test_weights_are_read_like_other_numbers(tmp_path):
    text = "source;target;weight\na;b;900\nb;c;1.000\n"
    with pytest.raises(ValueError, match="decimal="):
        load(tmp_path, text)
    assert read_tables(tmp_path / "edges.csv", decimal=",").weights.tolist() == [900, 1000]


@pytest.mark.parametrize(
    ("edges", "nodes"),
    [
        ("source,target\n1.0,2\n2.0,10\n", "id,label\n1,a\n2,b\n10,a\n"),
        ("1,2\n2,10\n", "id,label\n1.0,a\n2.0,b\n10.0,a\n"),
        (f"{1:.18e} {2:.18e}\n{2:.18e} {10:.18e}\n", "1 a\n2 b\n10 a\n"),
    ],
)
def test_whole_ids_that_were_saved_as_floats(tmp_path, edges, nodes):
    dataset = load(tmp_path, edges, nodes)
    assert (dataset.graph.ids.tolist(), dataset.y.tolist()) == ([1, 2, 10], [0, 1, 0])
    assert edges_of(dataset) == {frozenset((1, 2)), frozenset((2, 10))}


def test_ids_that_are_not_all_whole_stay_text(tmp_path):
    assert edges_of(load(tmp_path, "1.0,1.10\n")) == {frozenset(("1.0", "1.10"))}


@pytest.mark.parametrize(
    "text",
    [
        "%sym unweighted\n1 2\n2 3\n",
        "% sym positive\n% 2 3 3\n1 2\t5\n2 3\t7\n",
        "% asym unweighted\n1\t2 \n2 3\n",
        "# time source target\n9 1 2\n9 2 3\n",
        "1,2,{'a': 1, 'b': 2}\n2,3,{}\n",
        "%%MatrixMarket matrix coordinate pattern symmetric\n% a comment\n3 3 2\n2 1\n3 2\n",
        "%%MatrixMarket matrix coordinate real general\n3 3 3\n1 2 0.5\n2 3 4\n1 3 0\n",
        "%%MatrixMarket matrix array integer symmetric\r\n3 3\r\n0\r\n1\r\n0\r\n0\r\n1\r\n0\r\n",
    ],
)
def test_konect_matrix_market_and_commented_headers(tmp_path, text):
    assert edges_of(load(tmp_path, text)) == {frozenset((1, 2)), frozenset((2, 3))}


def test_bipartite_files_keep_their_two_kinds_apart(tmp_path):
    expected = {frozenset(("left 1", "right 1")), frozenset(("left 2", "right 3"))}
    assert edges_of(load(tmp_path, "% bip unweighted\n% 2 2 3\n1 1\n2 3\n")) == expected
    market = "%%MatrixMarket matrix coordinate pattern general\n2 3 2\n1 1\n2 3\n"
    with pytest.raises(ValueError, match="bipartite=True"):
        load(tmp_path, market)
    dataset = load(tmp_path, market, bipartite=True)
    assert (edges_of(dataset), dataset.graph.num_nodes) == (expected, 5)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("3 3 2\n1 2\n", "cannot read"),
        ("3 3 1\n1 9\n", "cannot read"),
        ("3 3 150000000\n1 2\n", "too short"),
        (f"{10**12} {10**12} 1\n1 2\n", "the limit is"),
    ],
)
def test_damaged_matrix_market_files(tmp_path, body, cause):
    with pytest.raises(ValueError, match=cause):
        load(tmp_path, f"%%MatrixMarket matrix coordinate pattern general\n{body}")


def test_the_folders_of_linqs_and_geom_gcn(tmp_path):
    (linqs := tmp_path / "linqs").mkdir()
    (linqs / "toy.cites").write_text("35\tpaper\n35\t7\n")
    rows = b"paper\t0\t1\tTheory\n35\t1\t1\tRules\n7\t1\t0\tTheory\n"
    (linqs / "toy.content.gz").write_bytes(gzip.compress(rows))
    (geom := tmp_path / "geom").mkdir()
    (geom / "out1_graph_edges.txt").write_text("node_id\tnode_id\n1\t0\n1\t2\n")
    rows = "node_id\tfeature\tlabel\n0\t0,1,0\t1\n1\t1,1,0\t0\n2\t1,0,0\t1\n"
    (geom / "out1_node_feature_label.txt").write_text(rows)
    masks = {"train_mask": [0, 0, 1], "val_mask": [0, 1, 0], "test_mask": [1, 0, 0]}
    np.savez(geom / "toy_split_0.6_0.2_0.npz", **masks)
    for folder in (linqs, geom):
        dataset = ga.load_dataset(folder)
        assert dataset.graph.degrees.tolist() == [1, 2, 1]
        assert dataset.x[:, :2].tolist() == [[0, 1], [1, 1], [1, 0]]
        assert dataset.y.tolist() == [1, 0, 1]
    assert (dataset.train.tolist(), dataset.test.tolist()) == ([2], [0])


def test_columns_without_a_header_go_by_number(tmp_path):
    dataset = load(tmp_path, "7 1 2\n8 2 3\n", "1 0 5\n2 1 6\n3 1 7\n", source=2, target=3, label=2)
    assert edges_of(dataset) == {frozenset((1, 2)), frozenset((2, 3))}
    assert (dataset.y.tolist(), dataset.x.tolist()) == ([0, 1, 1], [[5], [6], [7]])


WIDE = ",".join(f"column{n}" for n in range(3000))


@pytest.mark.parametrize(
    ("edges", "nodes", "options"),
    [
        (f"{WIDE}\n{WIDE.upper()}\n", None, {}),
        (f"{WIDE}\n1,2\n", None, {"source": "a", "target": "b"}),
        (EDGES, f"{WIDE}\n", {}),
        (EDGES, f"id,{WIDE}\n007\n", {"label": "kind"}),
        (EDGES + '"' + "x" * 5000 + '\ny",z\n', None, {}),
        (EDGES + "x" * 5000 + ",007\n", NODES, {}),
        (EDGES, NODES.replace("train", "x" * 5000), {}),
    ],
    ids=range(7),
)
def test_messages_are_short(tmp_path, edges, nodes, options):
    with pytest.raises(ValueError) as refusal:
        load(tmp_path, edges, nodes, **options)
    assert len(str(refusal.value).replace(str(tmp_path), "")) < 300


def test_feature_lists_stay_sparse(tmp_path):
    (tmp_path / "edges.csv").write_text("1,2\n")
    (tmp_path / "x.json").write_text(json.dumps({"1": [0, 0, 10**8], "2": [7]}))
    x = read_tables(tmp_path / "edges.csv", feature_file=tmp_path / "x.json").x
    assert (x.format, x.indices.tolist(), x.data.tolist()) == ("csr", [0, 10**8, 7], [1, 1, 1])


def csr_entries(prefix, dense):
    matrix = sp.csr_array(dense)
    return {prefix + part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}


def test_npz_with_dotted_keys_and_pickled_metadata(tmp_path):
    x, trap = np.array([[0, 2], [1, 0], [0, 0]]), np.array([Trap(tmp_path / "sprung")])
    entries = csr_entries("adj_matrix.", np.eye(3, k=1)) | csr_entries("attr_matrix.", x)
    np.savez(path := tmp_path / "graph.npz", **entries, labels=[0, 1, 0], metadata=trap)
    supplied = read_npz(path)
    assert (supplied.x.format, supplied.x.toarray().tolist()) == ("csr", x.tolist())
    assert (supplied.edges.tolist(), supplied.labels.tolist()) == ([[0, 1], [1, 2]], [0, 1, 0])
    assert supplied.notes == ("entries not used: metadata",)
    assert not (tmp_path / "sprung").exists()


def test_npz_with_edges_and_several_splits(tmp_path):
    masks = np.array([np.eye(4), np.eye(4)[::-1]], bool)
    entries = {f"{name}_masks": masks[:, i] for i, name in enumerate(("train", "val", "test"))}
    entries |= {"edges": [[0, 1], [1, 2]], "node_features": np.eye(4), "node_labels": [0, 1, 1, 0]}
    np.savez(path := tmp_path / "graph.npz", **entries)
    dataset = ga.load_dataset(path)
    assert dataset.graph.degrees.tolist() == [1, 2, 1, 0]
    assert (dataset.train.tolist(), dataset.val.tolist(), dataset.test.tolist()) == ([0], [1], [2])
    assert dataset.notes == ("the first of 2 splits is used",)
    for bad, cause in (
        ({"node_labels": [0, 1]}, "4 nodes, but labels for 2"),
        ({"test_masks": [[1, 0]]}, "test mask"),
        ({"edges": [[0.5, 1]]}, "integers"),
    ):
        np.savez(path, **entries | bad)
        with pytest.raises(ValueError, match=cause):
            ga.load_dataset(path)
