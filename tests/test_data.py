import functools
import hashlib
import http.server
import os
import pickle
import shutil
import threading

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from kit import make, small_data
from torch_geometric.data import Data

import graphattack_env as ga
from graphattack_env.data import locations, planetoid, tu
from graphattack_env.data.splits import stratified_split

TU_FILES = {
    "A": "1, 2\n2, 1\n1, 2\n2, 1\n3, 4\n4, 3\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n2\n2\n2\n",
    "graph_labels": "-1\n1\n",
    "node_labels": "1\n2\n3\n1\n1\n",
}


def write_tu(folder, name="TOY"):
    folder.mkdir(parents=True)
    for part, text in TU_FILES.items():
        (folder / f"{name}_{part}.txt").write_text(text)
    return folder


def test_a_messy_graph_is_cleaned_and_says_how(capsys):
    y = torch.tensor([0, 1, 0, 1, 0, 1])
    messy = Data(x=torch.eye(6), y=y, edge_index=torch.tensor([[0, 1, 0, 2], [1, 2, 1, 2]]))
    clean = Data(x=torch.eye(6), y=y, edge_index=torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]))
    found, expected = (
        ga.evaluate(make(dataset=d), "exhaustive", targets=range(6)) for d in (messy, clean)
    )
    assert found.cases == expected.cases
    line = "self-loops dropped: 1; repeated arcs merged: 1; one-way arcs made undirected: 2"
    assert line in capsys.readouterr().err
    assert "data: self-loops dropped: 1" in found.notes


def test_scipy_pyg_and_networkx_give_the_same_result():
    data = small_data()
    x, y, edges = data.x.numpy(), data.y.numpy(), data.edge_index.numpy()
    graph = nx.Graph()
    graph.add_nodes_from((f"n{v}", {"x": x[v], "y": y[v]}) for v in range(200))
    graph.add_edges_from((f"n{u}", f"n{v}") for u, v in edges.T)
    matrix = sp.csr_matrix((np.ones(edges.shape[1]), edges), (200, 200))
    sources = (Data(data.x, data.edge_index, y=data.y), (matrix, sp.csr_matrix(x), y), graph)
    pyg, scipy, named = (ga.evaluate(make(dataset=source), "exhaustive") for source in sources)
    assert pyg.successes
    assert scipy.cases == pyg.cases
    expected = [[(kind, f"n{u}", f"n{v}") for kind, u, v in case.edits] for case in pyg.cases]
    assert [case.edits for case in named.cases] == expected


@pytest.mark.parametrize(
    "features",
    [lambda x: None, torch.tanh, torch.zeros_like, lambda x: x > 0, lambda x: x.double()],
)
def test_any_features_give_finite_observations(features):
    data = small_data()
    data.x = features(data.x)
    env = make(dataset=data, victim="gcn:epochs=5")
    assert env.reset(seed=0)[0] in env.observation_space
    assert ("no features" in str(ga.evaluate(env, "gradient"))) == (data.x is None)


def test_text_and_missing_labels_and_the_largest_component():
    graph = nx.union(nx.path_graph("abcdefgh"), nx.path_graph("xy"))
    nx.set_node_attributes(graph, dict(zip("abcdefxy", ["cat", "dog"] * 4, strict=True)), "pet")
    dataset = ga.load_dataset(graph, label="pet", largest_component=True)
    assert dataset.classes == ("cat", "dog")
    assert dataset.graph.ids.tolist() == list("abcdefgh")
    assert dataset.y.tolist() == [0, 1, 0, 1, 0, 1, -1, -1]
    assert sorted([*dataset.train, *dataset.val, *dataset.test]) == list(range(6))


def test_a_list_of_networkx_graphs_keeps_its_ids():
    graphs = [nx.path_graph("abcd"), nx.star_graph(["hub", 1, 2, 3])] * 5
    for graph in graphs:
        graph.graph["label"] = "star" if "hub" in graph else "path"
    (case,) = ga.evaluate(make("GraphRewire", dataset=graphs), "random", targets=[3]).cases
    assert case.label == "star"
    assert case.edits[0][2] == "hub"


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=200), st.integers(0, 9))
def test_splits_are_stratified_partitions(labels, seed):
    y = np.array([0, *labels])
    split = stratified_split(y, "node", seed)
    np.random.seed(seed)  # noqa: NPY002
    assert all(map(np.array_equal, split, stratified_split(y, "node", seed)))
    assert sorted(np.concatenate(split)) == np.flatnonzero(y >= 0).tolist()
    for label in range(4):
        assert abs((y[split.test] == label).sum() - 0.2 * (y == label).sum()) <= 1.5


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"edge_index": torch.tensor([[0], [10**12]])}, "names node 1000000000000"),
        ({"edge_index": torch.tensor([[0], [10**12]]), "x": None, "y": None}, "the limit is"),
        ({"edge_index": torch.tensor([[0], [-1]])}, "names node -1"),
        ({"edge_index": torch.zeros(3, 2, dtype=torch.long)}, r"shape \(2, E\)"),
        ({"x": torch.full((200, 2), torch.nan)}, "missing or infinite"),
        ({"y": torch.full((200,), torch.inf)}, "infinite"),
        ({"y": torch.ones(200, 3, 2)}, "one a case"),
        ({"y": torch.arange(5)}, "200 labels"),
        ({"y": torch.full((200,), 10**12)}, "classes"),
        ({"test_mask": torch.ones(200, dtype=torch.bool)}, "overlap"),
        ({"test_mask": torch.ones(50, 10, dtype=torch.bool)}, "mask has shape"),
    ],
)
@pytest.mark.filterwarnings("ignore:Unable to accurately infer")
def test_bad_data_says_why(changes, cause):
    with pytest.raises(ValueError, match=cause):
        ga.load_dataset(Data(**small_data().to_dict() | changes))


def test_generated_graphs_are_what_they_claim():
    components = ga.load_dataset("components:graphs=60")
    for graph in ga.to_pyg(components):
        shape = nx.empty_graph(graph.num_nodes)
        shape.add_edges_from(graph.edge_index.T.tolist())
        assert nx.number_connected_components(shape) == components.classes[graph.y]
        assert 14 <= len(shape) <= 20
    assert {
        (g.num_nodes, g.num_edges) for g in ga.to_pyg(ga.load_dataset("families:graphs=30"))
    } == {(20, 72)}
    even, hubs = (
        ga.load_dataset(f"sbm:nodes=5000,degree=10,hubs={h}").graph for h in (False, True)
    )
    assert even.num_edges == hubs.num_edges == 25_000
    assert hubs.degrees.max() > 5 * even.degrees.max()
    with pytest.raises(ValueError, match="hubs must be True or False, not 'no'"):
        ga.load_dataset("sbm:hubs=no")


def test_tu_folders_zips_and_names(tmp_path, monkeypatch):
    write_tu(tmp_path / "TOY" / "raw")
    archive = shutil.make_archive(tmp_path / "other", "zip", tmp_path, "TOY")
    monkeypatch.setenv("GRAPHATTACK_DATA", str(tmp_path))
    for source in (tmp_path / "TOY", archive, "toy"):
        dataset = ga.load_dataset(source)
        assert (dataset.graph.num_edges, dataset.classes, dataset.x.shape) == (3, (-1, 1), (5, 3))
    (tmp_path / "TOY/raw/TOY_graph_labels.txt").unlink()
    with pytest.raises(FileNotFoundError, match=r"TOY_graph_labels\.txt is missing from .*TOY"):
        ga.load_dataset("TOY")
    with pytest.raises(FileNotFoundError, match="Did you mean 'cora'"):
        ga.load_dataset("corra")


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_planetoid_files_are_verified_before_they_are_opened(tmp_path, monkeypatch):
    (raw := tmp_path / "Cora" / "raw").mkdir(parents=True)
    monkeypatch.setenv("GRAPHATTACK_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"ind\.cora\.x is missing from .*raw"):
        ga.load_dataset("cora")
    for part in ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index"):
        (raw / f"ind.cora.{part}").write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    with pytest.raises(ValueError, match="checksum"):
        ga.load_dataset("cora")
    assert not (tmp_path / "sprung").exists()


@pytest.fixture
def server(tmp_path, monkeypatch):
    (root := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        for module in (tu, planetoid):
            monkeypatch.setattr(module, "URL", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("GRAPHATTACK_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("GRAPHATTACK_DATA", raising=False)
        monkeypatch.delenv("GRAPHATTACK_OFFLINE")
        yield root
        running.shutdown()


def test_a_download_happens_once_and_never_offline(server, tmp_path, monkeypatch):
    write_tu(tmp_path / "TOY")
    archive = server / "TOY.zip"
    shutil.make_archive(server / "TOY", "zip", tmp_path, "TOY")
    with monkeypatch.context() as offline:
        offline.setenv("GRAPHATTACK_OFFLINE", "1")
        with pytest.raises(FileNotFoundError, match="GRAPHATTACK_OFFLINE"):
            ga.load_dataset("TOY")
    first = ga.load_dataset("toy")
    archive.unlink()
    assert ga.load_dataset("TOY").digest == first.digest


def test_a_download_with_the_wrong_checksum_is_not_kept(server, tmp_path):
    (server / "ind.cora.x").write_bytes(b"not Cora")
    with pytest.raises(ValueError, match="SHA256"):
        ga.load_dataset("cora")
    assert not (tmp_path / "cache/data/ind.cora.x").exists()
    right = hashlib.sha256(b"not Cora").hexdigest()
    assert (
        locations.download(f"{planetoid.URL}/ind.cora.x", "copy", right).read_bytes() == b"not Cora"
    )
