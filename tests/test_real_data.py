import numpy as np
import pytest
import torch
from kit import make
from torch_geometric.nn import GCN

import graphattack_env as ga

pytestmark = pytest.mark.usefixtures("data_folder")
TWITCH = {"nodes": "user-files/twitch/ENGB_target.csv", "id": "new_id", "label": "mature"}


@pytest.mark.parametrize(
    ("source", "options", "cases", "edges", "classes"),
    [
        ("cora", {}, 2708, 5278, 7),
        ("CiteSeer", {}, 3327, 4552, 6),
        ("PubMed", {}, 19717, 44324, 3),
        ("MUTAG", {}, 188, 3721, 2),
        ("PROTEINS", {}, 1113, 81044, 2),
        ("IMDB-MULTI", {}, 1500, 98903, 3),
        ("REDDIT-BINARY", {}, 2000, 995508, 2),
        ("poisoned-cora/cora.npz", {"largest_component": True}, 2485, 5069, 7),
        ("user-files/twitch/ENGB_edges.csv", TWITCH, 7126, 35324, 2),
        (
            "user-files/lastfm/lastfm_asia_edges.csv",
            {"nodes": "user-files/lastfm/lastfm_asia_target.csv"},
            7624,
            27806,
            18,
        ),
        ("user-files/polblogs.gml", {}, 1490, 16715, 2),
        ("user-files/polblogs.npz", {}, 1490, 16715, 2),
        ("user-files/polbooks.gml", {"label": "value"}, 105, 441, 3),
        ("user-files/airlines.graphml", {}, 235, 1297, 0),
        ("user-files/linqs-cora", {}, 2708, 5278, 7),
        ("user-files/Fingerprint.zip", {}, 2149, 12378, 15),
        ("los-loop/los_adj.csv", {}, 207, 1313, 0),
        ("webkb/texas", {}, 183, 279, 5),
        ("heterophilous/tolokers.npz", {}, 11758, 519000, 2),
        ("heterophilous/chameleon_filtered_directed.npz", {}, 890, 8854, 5),
    ],
)
def test_counts(data_folder, monkeypatch, source, options, cases, edges, classes):
    if "/" in source:
        monkeypatch.chdir(data_folder)
    dataset = ga.load_dataset(source, **options)
    assert (dataset.task.num_cases, dataset.graph.num_edges, len(dataset.classes)) == (
        cases,
        edges,
        classes,
    )


def test_bzr_says_that_it_has_attributes_and_gives_them_on_request(data_folder):
    plain = ga.load_dataset(data_folder / "user-files/BZR.zip")
    full = ga.load_dataset(data_folder / "user-files/BZR.zip", use_node_attr=True)
    assert "use_node_attr=True" in str(plain.notes)
    assert (plain.x.shape[1], full.x.shape[1]) == (53, 56)


def test_exhaustive_on_cora_agrees_with_a_loop_over_a_plain_model():
    env = make(dataset="cora", edits="remove")
    report, problem = ga.evaluate(env, "exhaustive"), env.unwrapped.problem
    data, model = ga.to_pyg(problem.dataset), GCN(1433, 16, 2, 7).eval()
    model.load_state_dict(problem.victim.forms.layers.state_dict())
    source, sink = data.edge_index
    fooled = torch.zeros(data.num_nodes, dtype=torch.bool)
    with torch.no_grad():
        # The first projection does not depend on the edges, and is most of a pass.
        data.x, model.convs[0].lin = model.convs[0].lin(data.x), torch.nn.Identity()
        right = model(data.x, data.edge_index).argmax(1) == data.y
        for u, v in data.edge_index[:, source < sink].T:
            kept = ~(((source == u) & (sink == v)) | ((source == v) & (sink == u)))
            near = sink[(source == u) | (source == v)]  # the targets that may remove this edge
            fooled[near] |= (model(data.x, data.edge_index[:, kept]).argmax(1) != data.y)[near]
    assert [case.fooled for case in report.cases] == (fooled & right)[data.test_mask].tolist()
    assert report.clean_accuracy == pytest.approx(0.80, abs=0.025)
    assert report.attacked_accuracy == pytest.approx(0.70, abs=0.025)


def test_a_default_rollout_on_cora_is_small():
    observation, _ = make(dataset="cora").reset(seed=0)
    assert 8 * 2048 * 4 * sum(np.size(part) for part in observation.values()) < 2 * 10**9
