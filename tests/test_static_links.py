"""Link prediction on one graph: on the user's own pairs, or on links that are held out here."""

import numpy as np
import pandas as pd
import pytest
import torch
from kit import apply_edits, make, small_data
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric import seed_everything
from torch_geometric.transforms import RandomLinkSplit
from valued import NEW, Reader, all_edits, edited, random_graph

import graphattack_env as ga
from graphattack_env.core.flips import edge_flips
from graphattack_env.core.traits import Mismatch
from graphattack_env.observations.pairs import _score_after
from graphattack_env.victims.backends.replayed import Replayed
from graphattack_env.victims.backends.spliced_pairs import SplicedPairs
from graphattack_env.victims.backends.whole_model import WholeModel


def splits(**options):
    seed_everything(0)
    return RandomLinkSplit(0.05, 0.05, is_undirected=True, **options)(small_data())


def links(dataset, **keywords):
    return make("LinkEdgeFlip", dataset=dataset, **keywords)


def encoder():
    torch.manual_seed(0)
    return gnn.GCN(32, 8, 2, 4).eval().requires_grad_(False)


def dot(z, pairs):
    return (z[pairs[0]] * z[pairs[1]]).sum(dim=1)


class WithDecode(nn.Module):
    """As in PyG's example, which has no `forward`."""

    def __init__(self):
        super().__init__()
        self.gcn = encoder()

    def encode(self, x, edge_index):
        return self.gcn(x, edge_index)

    def decode(self, z, edge_label_index):
        return dot(z, edge_label_index)


def autoencoder():
    model = gnn.GAE(encoder())  # which draws the weights again
    model.encoder = encoder()
    return model


GCN = encoder()
FORMS = {
    "three inputs": lambda x, edge_index, edge_label_index: dot(
        GCN(x, edge_index), edge_label_index
    ),
    "any name": lambda x, e, asked=None: dot(GCN(x, e), asked)[:, None],
    "data": lambda data: dot(GCN(data.x, data.edge_index), data.edge_label_index),
    "encoder": GCN,
    "decode": WithDecode(),
    "GAE": autoencoder(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_model_gets_the_same_fast_verdicts(form):
    test = splits()[2]
    env = links(test, victim=FORMS[form], output="probabilities" if form == "GAE" else None)
    assert isinstance(env.unwrapped.problem.victim.backend, SplicedPairs)
    optimum, gradient = ga.compare(env, ["exhaustive", "gradient"])
    assert (gradient.knowledge, optimum.targets) == ("white box", 40)
    assert gradient.successes >= optimum.successes - 1 > 3
    labels = dict(zip(map(tuple, test.edge_label_index.T.tolist()), test.edge_label, strict=True))
    for case in optimum.cases:
        z = GCN(test.x, apply_edits(test.edge_index, case.edits))
        logit = dot(z, torch.tensor([case.target]).T)
        assert (case.label, case.attacked_label) == (labels[case.target], logit > 0)
        assert case.attacked_output == pytest.approx(
            logit.sigmoid() if form == "GAE" else logit, abs=1e-5
        )


def decoders():
    torch.manual_seed(0)
    mlp, bias = gnn.MLP([6, 5, 1], norm=None).eval(), torch.randn(12)
    return {
        "dot": (lambda z, p: dot(z, p) - 0.1, SplicedPairs),
        "ordered": (
            lambda z, p: 9 * mlp(torch.cat([z[p[0]], z.flip(1)[p[1]]], 1))[:, 0] + bias[p[1]] / 9,
            SplicedPairs,
        ),
        "centred": (lambda z, p: dot(z - z.mean(0), p), Replayed),
        "all pairs": (lambda z, p: (z @ z.T)[p[0], p[1]] - 0.1, WholeModel),
    }


@pytest.mark.parametrize("decoder", decoders())
@pytest.mark.parametrize("directed", [False, True])
@torch.no_grad()
def test_exhaustive_equals_brute_force_and_spares_the_pair(decoder, directed):
    (decode, backend), reader = decoders()[decoder], Reader(["gated", "gcn"]).eval()
    data = random_graph(12, 20, loops=2, repeats=2)
    data.edge_label_index = pairs = torch.tensor([[0, 1, 2, 3, 9, 5], [4, 7, 11, 8, 0, 6]])

    def model(graph):
        return decode(reader(graph), graph.edge_label_index)

    cut = float(model(data).quantile(0.5))
    env = links(data, victim=model, directed=directed, new_edge=NEW, output="logits", threshold=cut)
    assert isinstance(env.unwrapped.problem.victim.backend, backend)
    cases = {case.target: case for case in ga.evaluate(env, "exhaustive").cases}
    flips = {
        edit: model(edited(data, [edit], directed)) > cut for edit in all_edits(data, directed)
    }
    for place, pair in enumerate(map(tuple, pairs.T.tolist())):
        legal = [edit for edit in flips if len(set(edit[1:]) & set(pair)) == 1]
        assert cases[pair].fooled == any(flips[e][place] != cases[pair].clean_label for e in legal)
        assert all(len(set(edit[1:]) & set(pair)) == 1 for edit in cases[pair].edits)
    assert any(case.fooled for case in cases.values())


@pytest.mark.parametrize("form", [lambda z: z @ z.T, lambda z: ((z @ z.T).sigmoid(), z)])
def test_a_matrix_of_all_scores_is_no_embedding(form):
    test = splits()[2]
    by_matrix, by_pairs = (
        ga.evaluate(links(test, victim=victim, edits="remove"), "exhaustive")
        for victim in (lambda x, e: form(GCN(x, e)), GCN)
    )
    assert by_matrix.successes > 0
    assert by_matrix.cases == by_pairs.cases


def test_an_encoder_with_an_unused_head_gets_no_dot_product():
    model = encoder()
    model.predictor = nn.Linear(4, 1)
    with pytest.raises(ValueError, match=r"without using predictor\.weight"):
        links(splits()[2], victim=model)


def test_the_pairs_of_a_bipartite_graph_join_its_two_kinds(tmp_path):
    ratings = np.random.default_rng(0).integers(30, size=(200, 2))
    pd.DataFrame(ratings, columns=["source", "target"]).to_csv(tmp_path / "r.csv", index=False)
    task = ga.load_links(tmp_path / "r.csv", bipartite=True).task
    pairs = task.case_ids(np.arange(task.num_cases))
    assert all(u.split()[0] != v.split()[0] for u, v in pairs)
    assert task.case_numbers([pairs[7][::-1]]) == [7]


def test_a_model_that_mixes_its_pairs_is_refused():
    with pytest.raises(ValueError, match="depends on which others"):
        links(splits()[2], victim=lambda x, e, p: (z := dot(GCN(x, e), p)) - z.mean())


def test_the_attacker_sees_no_held_out_link_and_no_label():
    test, seen = splits()[2], []
    held_out = set(map(frozenset, test.edge_label_index[:, test.edge_label == 1].T.tolist()))

    def spy(case):
        seen.append((case.target, case.to_pyg()))
        return []

    report = ga.evaluate(links(test, victim=GCN), spy)
    for target, graph in seen:
        assert not held_out & set(map(frozenset, graph.edge_index.T.tolist()))
        assert graph.edge_label_index.T.tolist() == [list(target)]
        assert "edge_label" not in graph
    labels = [case.label for case in report.cases]
    assert labels not in (sorted(labels), sorted(labels, reverse=True))


def test_agents_train_on_other_pairs_and_beat_chance():
    env = links(splits()[2])
    task, dataset = env.unwrapped.problem.task, env.unwrapped.problem.dataset
    judged = set(map(frozenset, task.pairs[dataset.test].tolist()))
    assert not judged & set(map(frozenset, task.pairs[env.unwrapped.cases].tolist()))
    agent = ga.train(env, "rl-s2v", episodes=2000)
    chance, learnt, optimum = ga.compare(env, ["random", agent, "exhaustive"])
    assert learnt.successes - chance.successes >= 0.6 * (optimum.successes - chance.successes) > 0


def test_the_imitation_knows_what_a_flip_would_do_to_it():
    observer = links(splits()[2]).unwrapped.game.observer
    tables, graph = observer.tables, observer.graph
    estimates, exact = [], []
    for (u, v), node in zip(
        tables.pairs[::400], np.random.default_rng(0).integers(200, size=99), strict=False
    ):
        for w in {node, *graph.neighbours(u)[:1], *graph.neighbours(v)[:1]} - {u, v}:
            edges = torch.tensor(graph.edge_index(range(200), edge_flips([(u, w)])))
            z = gnn.APPNP(2, 0.0)(torch.tensor(tables.levels[:, 0]), edges)
            clean = tables.levels[u, 2] @ tables.levels[v, 2] + tables.bias
            exact.append(float(z[u] @ z[v]) + tables.bias - clean)
            estimates.append(_score_after(tables, u, v, w) - clean)
    assert np.corrcoef(estimates, exact)[0, 1] > 0.95


def test_all_three_parts_and_split_labels_give_the_same_cases():
    expected = ga.evaluate(links(splits()[2], victim=GCN), "random").cases
    for source in (splits(), splits(split_labels=True)[2]):
        assert ga.evaluate(links(source, victim=GCN), "random").cases == expected


def test_an_edge_table_alone(tmp_path):
    edges = small_data().edge_index
    names = pd.DataFrame(edges[:, edges[0] < edges[1]].T, columns=["from", "to"]).map("n{}".format)
    names.to_csv(path := tmp_path / "edges.csv", index=False)
    report = ga.evaluate(links(path), "gradient", targets="sample:20")
    assert (report.setting["victim"], report.task) == ("gcn", "static-link")
    everything = set(map(frozenset, names.to_numpy().tolist()))
    shown = set(map(frozenset, report.cases[0].unedited().edge_table().to_numpy().tolist()))
    for case in report.cases:
        assert case.label == (frozenset(case.target) in everything - shown)
    assert list(report.edits_table())[:2] == ["target_u", "target_v"]

    with pytest.raises(Mismatch, match="load_links"):
        links(path, victim=lambda x, e: x)
    data = ga.to_pyg(dataset := ga.load_links(path))
    assert (data.num_edges, data.edge_label.sum()) == (2 * 340, 40)
    assert ga.evaluate(links(dataset, victim=gnn.GCN(128, 4, 1)), "none").targets == 80


@pytest.mark.parametrize(
    ("change", "keywords", "cause"),
    [
        ({"edge_label_index": torch.tensor([[0], [200]])}, {}, "outside 0 to 199"),
        ({"edge_label": torch.ones(3)}, {}, "3 rows"),
        ({"edge_label_index": torch.zeros(2, 40).long()}, {}, "two labels"),
        ({}, {"victim": "evolvegcn-o"}, "use gcn"),
        ({}, {"defense": "jaccard"}, "not links"),
        ({}, {"poisoned": True}, "node labels"),
    ],
)
def test_bad_links_say_why(change, keywords, cause):
    test = splits()[2]
    with pytest.raises(ValueError, match=cause):
        links(test.update(change), **keywords)
