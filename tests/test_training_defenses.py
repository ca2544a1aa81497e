"""Each training method, at its default settings, does what it is for.

Its loss is checked on a fixed model. Then a victim that is trained with it is compared with a
control, on a planted graph where the choice of the best epoch does not drown the difference.
"""

from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from kit import as_data, make
from torch_geometric.utils import dropout_edge

import graphattack_env as ga
from graphattack_env.defenses.registry import as_defenses
from graphattack_env.victims.training import TrainingSetup, cross_entropy

PLAIN = "edge-drop:rate=0"  # plain training that sees no test node either


def two_communities(noise, degree=4, labelled=100):
    """Each node's first feature tells its community, through noise."""
    parts = [nx.random_regular_graph(degree, 100, seed=part) for part in range(2)]
    data = as_data(nx.disjoint_union(*parts), y=[0] * 100 + [1] * 100)
    data.x = noise * torch.randn(200, 8, generator=torch.Generator().manual_seed(0))
    data.x[:, 0] += 2 * data.y - 1
    place = torch.arange(200) % 100
    data.train_mask = place < labelled // 2
    data.val_mask = (place >= 50) & (place < 90)
    data.test_mask = place >= 98
    return data


def trained(data, defense, victim="gcn"):
    return make(dataset=data, victim=victim, defense=defense).unwrapped.problem.victim.forms.layers


def training_loss(logits, data):
    return F.cross_entropy(logits[data.train_mask], data.y[data.train_mask])


class Bench:
    """A trained victim without dropout, on which to call a method's loss."""

    def __init__(self, name):
        problem = make().unwrapped.problem
        self.data, self.model = ga.to_pyg(problem.dataset), problem.victim.forms.layers
        self.graphs = []  # on which the method asks for the ordinary loss
        setup = TrainingSetup(problem.dataset, self.data.x, loss=self._ordinary_loss)
        step = setup.node_steps(self.model)(problem.dataset.train)
        self.step = step._replace(x=self.data.x.clone().requires_grad_())
        self.clean = cross_entropy(self.model, self.step).item()
        torch.manual_seed(0)
        self._loss = as_defenses(name)[0].loss(setup)

    def _ordinary_loss(self, model, step):
        self.graphs.append(step.adjacency)
        self.last_step = step
        return cross_entropy(model, step)

    def loss(self):
        return self._loss(self.model, self.step).item()


def edge_set(edge_index):
    return set(map(tuple, edge_index.T.tolist()))


def test_edge_drop_learns_from_graphs_that_lack_a_fifth_of_their_edges():
    bench = Bench("edge-drop")
    for _ in range(20):
        bench.loss()
    clean, seen = edge_set(bench.data.edge_index), [edge_set(g.edge_index) for g in bench.graphs]
    assert np.mean([len(edges) for edges in seen]) == pytest.approx(0.8 * len(clean), rel=0.03)
    assert all(edges < clean and edges == {(v, u) for u, v in edges} for edges in seen)
    assert seen[0] != seen[1]


def test_edge_drop_does_better_when_edges_are_missing():
    data = two_communities(noise=0.5)

    def loss_without_some_edges(model):
        torch.manual_seed(0)
        graphs = [dropout_edge(data.edge_index, 0.2, force_undirected=True)[0] for _ in range(50)]
        return np.mean([training_loss(model(data.x, edges), data) for edges in graphs])

    defended, plain = (loss_without_some_edges(trained(data, d)) for d in ("edge-drop", PLAIN))
    assert defended < 0.9 * plain


def test_pgd_training_learns_from_a_harmful_graph_within_its_budget():
    bench = Bench("pgd-training")
    losses = [bench.loss() for _ in range(10)]
    assert losses[-1] > losses[0] > bench.clean
    assert losses[-1] > 2 * bench.clean
    nodes, edges = torch.eye(len(bench.data.x)), bench.data.edge_index
    attacked = bench.graphs[-1].sum(nodes)
    attacked[edges[0], edges[1]] -= 1
    assert attacked.abs().sum() <= 0.05 * edges.shape[1] * 1.001


def test_pgd_training_labels_the_other_nodes_itself():
    bench = Bench("pgd-training")
    data = bench.data
    bench.loss()
    assert bench.last_step.rows.tolist() == list(range(data.num_nodes))
    is_right = bench.last_step.labels == data.y
    assert is_right[data.train_mask].all()
    assert 0.7 < is_right[~data.train_mask].float().mean() < 1


def test_pgd_training_withstands_pgd():
    """A node's own features suffice, so SAGE can learn not to trust its few neighbours."""
    data = two_communities(noise=0.3, degree=2, labelled=10)

    def accuracy_under_attack(defense):
        env = make("GlobalEdgeFlip", dataset=data, victim="sage", defense=defense, budget=0.2)
        targets = data.train_mask.nonzero().flatten().tolist()
        return ga.evaluate(env, "pgd:steps=30", targets=targets).attacked_accuracy

    defended, plain = accuracy_under_attack("pgd-training"), accuracy_under_attack(PLAIN)
    assert plain < 0.85
    assert defended == 1


def disagreement(model, data, x):
    """How far each node's prediction from `x` is from its neighbours' clean ones."""
    nodes, neighbours = data.edge_index
    wanted = model(data.x, data.edge_index).softmax(1)[neighbours]
    found = model(x, data.edge_index).log_softmax(1)[nodes]
    return F.kl_div(found, wanted, reduction="batchmean").item()


def test_graph_at_penalises_disagreement_under_hostile_features():
    hostile, still = Bench("graph-at").loss(), Bench("graph-at:epsilon=0").loss()
    bench = Bench("graph-at:beta=0")
    assert bench.loss() == pytest.approx(bench.clean)
    assert still - bench.clean == pytest.approx(
        disagreement(bench.model, bench.data, bench.data.x), rel=0.3
    )
    assert hostile > still + 0.005 * (still - bench.clean)


def test_graph_at_perturbs_in_proportion_to_the_features():
    def norms_of_perturbation(scale):
        problem = make().unwrapped.problem
        x, seen = scale * ga.to_pyg(problem.dataset).x, []
        model, setup = problem.victim.forms.layers, TrainingSetup(problem.dataset, x)
        step = setup.node_steps(model)(problem.dataset.train)

        def propagate(x, *others):
            seen.append(x)
            return model.propagate(x, *others)

        as_defenses("graph-at")[0].loss(setup)(SimpleNamespace(propagate=propagate), step)
        return (seen[1] - seen[0]).norm(dim=1) / seen[0].abs().sum(dim=1).mean()

    for scale in (1, 0.01):
        assert norms_of_perturbation(scale).max().item() == pytest.approx(0.01, rel=0.01)


def test_graph_at_makes_neighbours_agree():
    data = two_communities(noise=1.5, labelled=20)
    defended, plain = (
        disagreement(trained(data, defense, "sage"), data, data.x)
        for defense in ("graph-at", PLAIN)
    )
    assert defended < 0.5 * plain


def loss_with_latent_noise(model, data, noise):
    with model.first_hidden.register_forward_hook(lambda _, __, hidden: hidden + noise):
        return training_loss(model(data.x, data.edge_index), data)


def loss_under_latent_attack(model, data):
    """The worst that ten steps of projected ascent find, with rows of norm 0.1."""
    noise = torch.zeros(len(data.x), model.convs[0].out_channels)
    for _ in range(10):
        noise.requires_grad_()
        (slope,) = torch.autograd.grad(loss_with_latent_noise(model, data, noise), noise)
        noise = 0.1 * F.normalize(noise.detach() + 0.1 * F.normalize(slope, eps=1e-30))
    return loss_with_latent_noise(model, data, noise).item()


def test_latent_at_adds_the_loss_under_the_worst_latent_noise():
    bench = Bench("latent-at")
    worst = loss_under_latent_attack(bench.model, bench.data)
    assert worst > 1.05 * bench.clean
    assert (bench.loss() - bench.clean) / 0.1 == pytest.approx(worst, rel=0.01)


def test_latent_at_does_better_under_latent_noise():
    """The control draws the same dropout and weighs its loss the same, so a small gain counts."""
    data = two_communities(noise=0.5)
    defended, control = (
        loss_under_latent_attack(trained(data, defense), data)
        for defense in ("latent-at", "latent-at:norm=0")
    )
    assert defended < 0.99 * control
