"""Victims that are built and trained here, and purifiers that return weights."""

import functools

import numpy as np
import pytest
import torch
from kit import Net, apply_edits, fitted, is_compiled, make, small_data
from torch_geometric.data import Batch
from torch_geometric.nn import GCN, GraphConv, SAGEConv, global_add_pool

import graphattack_env as ga
from graphattack_env.defenses.function import OwnPurifier
from graphattack_env.defenses.gnnguard import GuardedGCN
from graphattack_env.studies.running import verify
from graphattack_env.victims.operators import EdgeOperator


class Sage(torch.nn.Module):
    def __init__(self, in_channels, num_classes, width=8):
        super().__init__()
        self.first, self.second = SAGEConv(in_channels, width), SAGEConv(width, num_classes)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


class SelfTaught(Sage):
    def fit(self, data):
        self.shown = data
        fitted(self, data)


class Pooling(torch.nn.Module):
    def __init__(self, data):
        super().__init__()
        self.conv, self.head = GraphConv(data.num_features, 8), torch.nn.Linear(8, data.num_classes)

    def forward(self, x, edge_index, batch):
        return self.head(global_add_pool(self.conv(x, edge_index).relu(), batch))


def build(data):
    assert (data.y[data.test_mask] == -1).all()
    return SelfTaught(data.num_features, int(data.y.max()) + 1)


def by_similarity(x, edge_index):
    return edge_index, torch.cosine_similarity(x[edge_index[0]], x[edge_index[1]]).relu()


def victim_of(**keywords):
    return make(**keywords).unwrapped.problem.victim


def test_a_class_is_trained_for_each_data_set_and_seed():
    trained = np.flatnonzero(small_data().train_mask).tolist()
    reports = [
        ga.evaluate(make(dataset=data, victim=Sage), "gradient", split="train", targets=trained)
        for data in ("sbm:nodes=200", "sbm:nodes=200,features=9,classes=2")
    ]
    for report in reports:
        assert report.clean_accuracy > max(0.9, report.attacked_accuracy)
        assert (report.setting["victim"], report.knowledge, report.notes) == (
            "Sage",
            "white box",
            [],
        )
    data = small_data()  # with its own split, which a seed would otherwise change too
    first, again, other = (
        victim_of(dataset=data, victim=build, victim_seed=seed).clean for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_a_stock_class_keeps_the_compiled_kernels():
    assert is_compiled(victim_of(victim=functools.partial(GCN, hidden_channels=8, num_layers=2)))


def test_a_class_for_graph_labels_learns():
    env = make("GraphRewire", dataset="families:graphs=45,nodes=10", victim=Pooling, defense=taught)
    assert ga.evaluate(env, "none", split="train").clean_accuracy > 0.6


def taught(model, graphs):
    batch, optimizer = Batch.from_data_list(graphs), torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(80):
        optimizer.zero_grad()
        logits = model(batch.x, batch.edge_index, batch.batch)
        torch.nn.functional.cross_entropy(logits, batch.y).backward()
        optimizer.step()


def test_its_own_fit_gets_the_purified_graph_and_no_test_label():
    def keep_even(x, edge_index):
        return edge_index[:, (edge_index % 2 == 0).all(dim=0)]

    shown = []
    builder = lambda data: shown.append(build(data)) or shown[-1]  # noqa: E731
    victim, data = victim_of(victim=builder, defense=keep_even), small_data()
    seen = shown[-1].shown
    assert victim.defense == "keep_even"
    assert torch.equal(seen.edge_index, keep_even(data.x, data.edge_index))
    assert torch.equal(seen.y >= 0, data.train_mask | data.val_mask)
    assert np.allclose(victim.clean, shown[-1](data.x, seen.edge_index).detach(), atol=1e-5)
    with pytest.raises(ValueError, match="has its own fit"):
        make(victim=build, defense="edge-drop")


def test_under_poisoning_it_is_built_again_for_the_edited_graph():
    built = []
    builder = lambda data: built.append(build(data)) or built[-1]  # noqa: E731
    env = make("GlobalEdgeFlip", victim=builder, poisoned=1, budget=5)
    (case,) = ga.evaluate(env, "random").cases
    poisoned = set(map(tuple, apply_edits(small_data().edge_index, case.edits).T.tolist()))
    trained = [model.shown.edge_index for model in built if hasattr(model, "shown")]
    assert poisoned in [set(map(tuple, edges.T.tolist())) for edges in trained]


def test_a_study_trains_it_once_for_all_budgets(tmp_path, in_process):
    code = "from test_builders import SelfTaught\n"
    (tmp_path / "mine.py").write_text(code)
    (tmp_path / "study.toml").write_text(
        'env = "NodeEdgeFlip"\ndatasets = ["sbm:nodes=200"]\nvictims = ["mine.py:SelfTaught"]\n'
        'attacks = ["random"]\nbudgets = [1, 2]\nseeds = [0, 1]\ntargets = "sample:20"'
    )
    results = ga.run_study(tmp_path / "study.toml", tmp_path)
    direct = ga.evaluate(make(victim=SelfTaught), "random", targets="sample:20")
    assert results.entries[0].report.cases == direct.cases
    assert len(list(tmp_path.glob("victims/*.safetensors"))) == 2
    assert verify(tmp_path / "study.toml", tmp_path) == (4, [])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"victim": GCN}, "needs hidden_channels, num_layers"),
        ({"victim": fitted}, "pass it as the defense"),
        ({"victim": lambda: None}, "must return a model, not NoneType"),
        ({"victim": lambda data: torch.nn.ReLU()}, "with parameters"),
        ({"defense": Sage}, "pass it as the victim"),
        ({"defense": build}, "cannot be called with two arguments"),
        ({"defense": lambda x, edge_index: x}, "If it is a model"),
        ({"defense": lambda x, edges: (edges, x)}, "one weight for each edge"),
        ({"defense": lambda x, edges: (edges, -1.0 * edges[0])}, "weights of at least 0"),
        ({"defense": by_similarity, "victim": Sage(32, 4)}, "the model takes none"),
    ],
)
def test_a_wrong_guess_gets_a_clear_message(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(**keywords)


def test_the_model_gets_a_purifiers_weights_and_gradients_know_them():
    data, model = small_data(), fitted(Net(), small_data()).eval()
    env = make(dataset=data, victim=model, defense=by_similarity)
    gradient, optimum = ga.compare(env, ["gradient", "exhaustive"], targets="sample:25")
    assert gradient.successes >= 0.9 * optimum.successes > 0
    for case in gradient.cases:
        logits = model(data.x, *by_similarity(data.x, apply_edits(data.edge_index, case.edits)))
        assert np.allclose(logits[case.target].detach(), case.attacked_output, atol=1e-4)


def test_a_relaxed_edge_weighs_its_presence_times_the_purifiers_weight():
    data = small_data()
    presence = torch.rand(data.num_edges, generator=torch.Generator().manual_seed(0))
    relaxed = OwnPurifier("", by_similarity).purify(
        data.x, EdgeOperator(data.edge_index, presence), False
    )
    wanted = presence * by_similarity(data.x, data.edge_index)[1]
    assert torch.equal(relaxed.edge_index, data.edge_index[:, wanted > 0])
    assert torch.allclose(relaxed.weight, wanted[wanted > 0])


@pytest.mark.parametrize("weighted", [False, True])
def test_gnnguard_weighs_edges_as_its_paper_says(weighted):
    x = torch.tensor([[1.0, 0, 0], [1, 1, 0], [3, 0, 4], [0, 1, 0], [0, 0, 0]]).repeat(1, 3)
    edges = torch.tensor([[1, 2, 3, 4], [0, 0, 0, 0]])
    adjacency = EdgeOperator(edges, torch.ones(4) if weighted else None)
    weights = GuardedGCN(9, 2, 2, threshold=0.1).aggregate(torch.eye(5), x, adjacency)
    cosines = np.array([0.5**0.5, 0.6])
    assert np.allclose(weights[0], [1 / 3, *(2 / 3 * cosines / cosines.sum()), 0, 0])
    assert torch.equal(weights[1:], torch.eye(5)[1:])
