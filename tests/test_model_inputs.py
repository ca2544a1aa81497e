"""The user's model gets what the user gave, or is refused."""

import copy
import tracemalloc

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import DRIFT, Net, apply_edits, as_data, fitted, graphs, make, small_data, wordy_data
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import (
    GCN,
    DenseGCNConv,
    GATConv,
    GCNConv,
    GraphSAGE,
    SAGEConv,
    global_add_pool,
)
from torch_geometric.transforms import AddSelfLoops, ToSparseTensor
from torch_geometric.utils import sort_edge_index, to_dense_adj
from valued import edited

import graphattack_env as ga
from graphattack_env.core.flips import edge_flips
from graphattack_env.core.traits import Mismatch
from graphattack_env.victims.outputs import UnusableModel

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


def optimum(data, victim, name="NodeEdgeFlip", **keywords):
    env = make(name, dataset=data, victim=victim, edits="remove", radius=0, **keywords)
    return ga.evaluate(env, "exhaustive", targets="sample:25")


def assert_replays(report, logits_after):
    """`logits_after(edits)` runs the model outside the product."""
    assert report.successes
    for case in report.cases:
        assert logits_after([])[case.target].argmax() == case.clean_label
        assert logits_after(case.edits)[case.target].argmax() == case.attacked_label


class TwoLayers(nn.Module):
    def __init__(self, conv, features=32, embed=None, **options):
        super().__init__()
        torch.manual_seed(0)
        self.embed = embed or nn.Identity()
        self.first, self.second = conv(features, 8, **options), conv(8, 4, **options)

    def forward(self, x, edge_index):
        return self.second(self.first(self.embed(x), edge_index).relu(), edge_index)


@pytest.mark.parametrize(
    ("features", "embed"),
    [
        (lambda x: x[:, :5].mul(3).abs().long(), lambda: nn.EmbeddingBag(20, 32)),
        (lambda x: x[:, :4].argmax(1), lambda: nn.Embedding(4, 32)),
        (lambda x: x.bfloat16(), lambda: None),
        (lambda x: x.half(), lambda: None),
        (lambda x: x.relu().to_sparse(), lambda: nn.Linear(32, 32)),
        (lambda x: x.relu().to_sparse_csr(), lambda: nn.Linear(32, 32)),
    ],
    ids=["bag", "vector", "bfloat16", "half", "coo", "csr"],
)
def test_features_keep_their_type_and_layout(features, embed):
    torch.manual_seed(3)  # the model is not trained, and some such cannot be fooled
    data, seen = small_data(), set()
    data.x, data.y = features(data.x), None
    model = TwoLayers(GCNConv, embed=embed())
    model = (model.to(data.x.dtype) if data.x.is_floating_point() else model).eval()
    model.register_forward_pre_hook(lambda _, a: seen.add((a[0].dtype, a[0].layout, a[0].shape)))
    report = optimum(data, model)
    ga.compare(make(dataset=data, victim=model), ["random", "gradient"], targets="sample:4")
    assert seen == {(data.x.dtype, data.x.layout, data.x.shape)}
    assert_replays(report, lambda edits: model(data.x, apply_edits(data.edge_index, edits)))
    case = next(case for case in report.cases if case.fooled)
    exported = case.to_pyg()
    assert model(exported.x, exported.edge_index)[case.target].argmax() == case.attacked_label


@settings(max_examples=60)
@given(graphs(), st.sampled_from(["shuffled", "source", "destination"]), st.data())
def test_edges_keep_their_order_and_their_sorting(graph, order, draw):
    data = as_data(graph)
    entries = draw.draw(st.permutations(data.edge_index.T.tolist()))
    row = {"source": 0, "destination": 1}.get(order)
    if row is not None:
        entries.sort(key=lambda entry: entry[row])
    data.edge_index = torch.tensor(entries, dtype=torch.long).reshape(-1, 2).T
    pairs = draw.draw(st.lists(st.sampled_from(list(nx.complete_graph(graph).edges)), unique=True))
    found = ga.load_dataset(data).graph.edge_index(range(len(graph)), edge_flips(pairs)).T.tolist()
    flipped = [list(entry) for pair in pairs for entry in (pair, pair[::-1])]
    assert [e for e in found if e not in flipped] == [e for e in entries if e not in flipped]
    assert sorted(e for e in found if e in flipped) == sorted(
        e for e in flipped if e not in entries
    )
    if row is not None:  # a few edges may happen to be sorted by both rows
        sorted_rows = [r for r in (0, 1) if entries == sorted(entries, key=lambda e: e[r])]
        assert any(found == sorted(found, key=lambda e: e[r]) for r in sorted_rows)


@pytest.mark.parametrize("defense", [None, "edge-drop"])
def test_an_lstm_aggregator_gets_its_edges_sorted_by_destination(defense):
    data = ga.to_pyg(ga.load_dataset("sbm:nodes=60"))
    data.edge_index = sort_edge_index(data.edge_index, sort_by_row=False)
    model = fitted(TwoLayers(SAGEConv, aggr="lstm"), data).eval()
    env = make(dataset=data, victim=model, radius=0, defense=defense)
    report = ga.evaluate(env, "random-search", max_queries=10)
    assert "add" in {edit[0] for case in report.cases for edit in case.edits}
    if defense is None:
        edges = lambda edits: apply_edits(data.edge_index, edits).flip(0)  # noqa: E731
        assert_replays(report, lambda edits: model(data.x, edges(edits)))


class ByMatrix(nn.Module):
    """A GCN in the style of those that know no `edge_index`."""

    def __init__(self, multiply):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second, self.multiply = nn.Linear(32, 8), nn.Linear(8, 4), multiply

    def forward(self, x, adj):
        return self.multiply(adj, self.second(self.multiply(adj, self.first(x)).relu()))


class Dense(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv = DenseGCNConv(32, 4)

    def forward(self, x, graph, mask=None):
        return self.conv(x, graph, mask)


@pytest.mark.parametrize(
    ("build", "layout"),
    [
        (lambda: ByMatrix(torch.sparse.mm), "sparse"),
        (lambda: ByMatrix(lambda a, h: (a + torch.eye(len(a))) @ h / (1 + a.sum(1))[:, None]), ""),
        (Dense, "dense"),
    ],
)
def test_models_of_an_adjacency_matrix(build, layout):
    data, model = small_data(), build().eval()

    def logits_after(edits):
        matrix = to_dense_adj(apply_edits(data.edge_index, edits), max_num_nodes=200)[0]
        return model(data.x, matrix.to_sparse() if layout == "sparse" else matrix).squeeze(0)

    report = optimum(data, model)
    assert_replays(report, logits_after)
    assert f"{layout} matrix of 0 and 1" in str(report)
    gradient = ga.evaluate(make(dataset=data, victim=model), "gradient", targets="sample:9")
    assert gradient.knowledge == "white box"


@pytest.mark.parametrize(
    "wrap", [lambda m: m, lambda m: lambda data: m(data.x, data.adj_t)], ids=["tensors", "data"]
)
def test_a_data_with_adj_t(wrap):
    data, model, layouts = small_data(), TwoLayers(GCNConv).eval(), set()
    expected = optimum(data, model).cases
    model.first.register_forward_pre_hook(lambda _, inputs: layouts.add(inputs[1].layout))
    assert optimum(ToSparseTensor()(data), wrap(model)).cases == expected
    assert layouts == {torch.sparse_csr}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda m: lambda data: m(data.x * data.get("gain", 1), data.edge_index),
        lambda m: lambda x, edge_index, gain=1: m(x * gain, edge_index),
    ],
)
def test_other_tensors_of_the_nodes_reach_the_model(wrap):
    data, model = small_data(), fitted(Net(), small_data()).eval()
    data.gain = torch.linspace(-1, 3, 200)[:, None]
    report = optimum(data, wrap(model))
    assert_replays(report, lambda e: model(data.x * data.gain, apply_edits(data.edge_index, e)))
    with pytest.raises(Mismatch, match="gain"):
        optimum(data, wrap(model), defense="jaccard")


def test_a_graph_without_features_reaches_a_model_that_needs_none_without_any():
    data, model = small_data(), fitted(Net(), small_data()).eval()
    x, data.x = data.x, None

    def victim(given, edge_index):
        return model(x if given is None else given[:, :32], edge_index)

    assert_replays(optimum(data, victim), lambda e: model(x, apply_edits(data.edge_index, e)))


@pytest.mark.parametrize("victim", [lambda: TwoLayers(SAGEConv), lambda: GraphSAGE(32, 8, 2, 4)])
def test_a_model_gets_its_loops(victim):
    torch.manual_seed(0)
    data, model = AddSelfLoops()(small_data()), victim().eval()
    del data.y
    report = optimum(data, model)
    assert_replays(report, lambda edits: model(data.x, apply_edits(data.edge_index, edits)))
    assert report.cases != optimum(ga.load_dataset(data, simplify=True), model).cases


class Bonds(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv = GATConv(3, 2, edge_dim=4)

    def forward(self, x, edge_index, edge_attr=None, batch=None):
        return global_add_pool(self.conv(x, edge_index, edge_attr), batch)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda m: m,
        lambda m: lambda x, e, bonds=None: m(x, e, bonds),
        lambda m: lambda *inputs: m(*inputs),
        lambda m: lambda x, e, **keywords: m(x, e, **keywords),
        lambda m: lambda data: m(data.x, data.edge_index, data.edge_attr),
        lambda m: lambda data: m(data.x, data.edge_index, data.edge_attr.float()),
    ],
)
def test_a_model_gets_its_edge_attributes(wrap):
    molecules = [as_data(nx.wheel_graph(size)) for size in range(4, 10)]
    for molecule in molecules:
        molecule.edge_attr = F.one_hot(molecule.edge_index.sum(0) % 4, 4).float()
    model, new_edge = Bonds(), {"edge_attr": [0, 0, 1, 0]}
    with pytest.raises(Mismatch, match=r"reads edge_attr.*new_edge=.*edits='remove'"):
        make("GraphRewire", dataset=molecules, victim=wrap(model))
    for env in (
        make("GraphRewire", dataset=molecules, victim=wrap(model), new_edge=new_edge),
        make("GraphEdgeFlip", dataset=molecules, victim=wrap(model), edits="remove"),
    ):
        for case in ga.evaluate(env, "random").cases:
            data = edited(molecules[case.target], case.edits, False, {"edge_attr": torch.eye(4)[2]})
            expected = model(data.x, data.edge_index, data.edge_attr)[0].tolist()
            assert case.attacked_output == pytest.approx(expected, abs=1e-5)
    blind = make("GraphRewire", dataset=molecules, victim=lambda x, e: model(x, e))
    assert ga.evaluate(blind, "exhaustive").exact


def test_weights_under_the_name_edge_attr_are_not_lost_in_silence():
    data = small_data()
    data.edge_attr = 1 + data.edge_index.sum(0) % 3 / 100
    model = Net().eval()
    report = ga.evaluate(make(dataset=data, victim=model, edits="remove"), "none")
    assert "the model gets edge_attr as its parameter edge_weight" in report.notes
    expected = model(data.x, data.edge_index, data.edge_attr)[data.test_mask].detach()
    np.testing.assert_allclose([case.clean_output for case in report.cases], expected, atol=1e-6)


def test_a_link_model_gets_its_loops():
    snapshots = [AddSelfLoops()(data) for data in ga.to_pyg(ga.load_history(DRIFT))]

    def victim(xs, edge_indices, pairs):
        return edge_indices[-1][0].bincount(minlength=len(xs[-1]))[pairs].sum(0) - 8.5

    looped, simple = (
        ga.evaluate(make("LinkEdgeFlip", dataset=dataset, victim=victim), "none").cases
        for dataset in (snapshots, ga.load_history(snapshots, simplify=True))
    )
    assert {a.clean_output - b.clean_output for a, b in zip(looped, simple, strict=True)} == {2}


@pytest.mark.parametrize(
    "compile_it",
    [torch.compile, lambda m: lambda x, e, inner=torch.compile(copy.deepcopy(m)): inner(x, e)],  # noqa: B008
)
def test_a_compiled_model(compile_it):
    model = fitted(Net(), small_data())
    assert optimum(small_data(), compile_it(model)).cases == optimum(small_data(), model).cases


def test_a_failing_model_is_refused_with_its_own_error():
    with pytest.raises(UnusableModel, match=r"f\(x, edge_index\).*200x32 and 7x8"):
        optimum(small_data(), TwoLayers(GCNConv, features=7))


@pytest.mark.parametrize(
    "keywords",
    [{"victim": f"{name}:epochs=9"} for name in ("gcn", "sage", "gin", "gat", "s2v", "fastgcn")]
    + [{"victim": "gcn:epochs=9", "defense": name} for name in ("jaccard", "graph-at")],
    ids=str,
)
def test_sparse_features_give_the_results_of_dense_ones(keywords, monkeypatch, tmp_path):
    monkeypatch.setattr("graphattack_env.data.assemble.SPARSE_FROM", 0)
    data, tables = wordy_data(), []
    for x in (data.x, data.x.to_sparse()):
        monkeypatch.setenv("GRAPHATTACK_CACHE", str(tmp_path / str(x.layout)))
        dataset = ga.load_dataset(Data(**data.to_dict() | {"x": x}))
        env = make(dataset=dataset, feature_flips=True, radius=0, **keywords)
        assert env.reset(seed=0)[0] in env.observation_space
        attacks = ["random", "nettack", "integrated-gradients"]
        tables.append(ga.compare(env, attacks, targets="sample:8"))
    assert sp.issparse(dataset.x)
    for dense, sparse in zip(*tables, strict=True):
        assert dense.setting["dataset_hash"] == sparse.setting["dataset_hash"]
        assert [case.outcome for case in sparse.cases] == [case.outcome for case in dense.cases]


@pytest.mark.parametrize("victim", [lambda: "gcn:epochs=2", lambda: GCN(100_000, 4, 2, 2)])
def test_wide_sparse_features_are_never_made_dense(victim, monkeypatch):
    x = sp.random_array((1000, 100_000), density=2e-4, rng=0, dtype=np.float32).ceil()
    ring = nx.to_scipy_sparse_array(nx.cycle_graph(1000))
    to_dense = torch.Tensor.to_dense

    def never_wide(tensor):
        assert tensor.layout == torch.strided or tensor.numel() < 10**7
        return to_dense(tensor)

    monkeypatch.setattr(torch.Tensor, "to_dense", never_wide)
    tracemalloc.start()  # which sees NumPy's arrays, and not torch's
    env = make(dataset=(ring, x, np.arange(1000) % 2), victim=victim())
    ga.compare(env, ["gradient", "nettack", "exhaustive"], targets="sample:3")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000_000  # half of the dense matrix
