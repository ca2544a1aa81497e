"""New nodes against any model: queries, gradients, attacks, agents and refusals."""

import networkx as nx
import numpy as np
import pytest
import torch
from kit import Net, as_data, fitted, injected, make, opaque, small_data, wordy_data
from layers import GRAPH_WIDE, LOCAL, SMOOTH, around, stack_of
from torch_geometric.nn import GAT, GCNConv
from valued import NEW, Reader, random_graph

import graphattack_env as ga
from graphattack_env.agents.nipa import GOOD, InjectionPlayground
from graphattack_env.attacks.random import random_flips
from graphattack_env.core.flips import stack_flips
from graphattack_env.core.injections import NO_LABEL, injections
from graphattack_env.core.traits import Mismatch
from graphattack_env.evaluation.attackers import named_attack
from graphattack_env.evaluation.contexts import context_for
from graphattack_env.observations.imitation import Examples
from graphattack_env.victims.backends.with_copies import WithCopies

pytestmark = pytest.mark.filterwarnings("ignore:Sparse", "ignore:Converting sparse")
GRAPH = nx.gnm_random_graph(24, 30, seed=1)


def problem_on(data, model, **keywords):
    keywords = {"inject": 3, "budget": 5} | keywords
    return make("NodeInject", dataset=data, victim=model, **keywords).unwrapped.problem


def queries(problem, count=12):
    """Random ones, and one that copies a node three times."""
    rng = np.random.default_rng(0)
    targets = rng.integers(problem.task.num_cases, size=count)
    lists = [random_flips(problem.threat, target, rng) for target in targets]
    lists[0] = injections(targets[0], 2 + problem.task.num_cases * np.arange(3), NO_LABEL)
    return targets, lists


def plain_loop(problem, data, model, targets, lists):
    with torch.no_grad():
        edits = map(problem.threat.to_edits, targets, lists)
        rows = [model(*injected(data, some))[t] for t, some in zip(targets, edits, strict=True)]
    return torch.stack(rows).numpy()


@pytest.mark.parametrize("name", ["gcn", "sage", "gat", "gin", "max", "dense gcn", "sparse mean"])
def test_a_hand_written_local_model_gets_fast_queries(name):
    data, model = as_data(GRAPH), stack_of([LOCAL[name]] * 2)
    problem = problem_on(data, model)
    targets, lists = queries(problem)
    assert isinstance(problem.victim.for_new_nodes, WithCopies)
    found = problem.victim.for_new_nodes.scores(targets, stack_flips(lists))
    np.testing.assert_allclose(found, plain_loop(problem, data, model, targets, lists), atol=1e-4)


def by_size(conv, h, edge_index):
    return conv(h, edge_index) * len(h) / 24


@pytest.mark.parametrize("name", ["GraphNorm", "mean of nodes", "largest degree", "by size"])
def test_a_model_that_sees_all_nodes_is_not_shown_spare_ones(name):
    data = as_data(GRAPH)
    model = stack_of([LOCAL["gcn"], GRAPH_WIDE.get(name) or around(by_size)])
    problem = problem_on(data, model)
    targets, lists = queries(problem)
    found = problem.victim.scores(targets, stack_flips(lists))
    np.testing.assert_allclose(found, plain_loop(problem, data, model, targets, lists), atol=1e-4)
    assert ga.evaluate(make("NodeInject", dataset=data, victim=model), "inject-gradient").successes


@pytest.mark.parametrize(
    "keywords",
    [
        *({"victim": name} for name in ("gcn", "sage", "gat", "gin", "s2v")),
        *({"defense": name} for name in ("jaccard:threshold=0.15", "gnnguard", "svd:rank=9")),
    ],
    ids=str,
)
def test_built_in_victims_and_defenses_answer_as_their_plain_models(keywords):
    data = wordy_data()
    problem = make("NodeInject", dataset=data, inject=3, budget=5, **keywords).unwrapped.problem
    victim, (targets, lists) = problem.victim, queries(problem)
    assert isinstance(victim.for_new_nodes, WithCopies) != ("svd" in str(keywords))
    expected = plain_loop(problem, data, victim.model.function, targets, lists)
    np.testing.assert_allclose(victim.scores(targets, stack_flips(lists)), expected, atol=1e-3)


def test_copies_beyond_the_memory_limit_go_to_the_plain_model(monkeypatch):
    monkeypatch.setattr("graphattack_env.victims.backends.with_copies.MOST_CELLS", 1)
    data = small_data()
    problem = problem_on(data, "gcn")
    victim, (targets, lists) = problem.victim, queries(problem)
    assert np.isnan(victim.for_new_nodes.scores(targets, stack_flips(lists))[0]).all()
    expected = plain_loop(problem, data, victim.model.function, targets, lists)
    np.testing.assert_allclose(victim.scores(targets, stack_flips(lists)), expected, atol=1e-4)


def test_a_huge_graph_is_judged_on_the_targets_surroundings(monkeypatch):
    monkeypatch.setattr("graphattack_env.victims.subgraphs.WHOLE_GRAPH_EDGES", 10)
    data = small_data()
    problem = problem_on(data, "gcn")
    victim, (targets, lists) = problem.victim, queries(problem)
    expected = plain_loop(problem, data, victim.model.function, targets, lists)
    monkeypatch.setattr(victim, "_whole", None)
    np.testing.assert_allclose(list(map(victim.plain, targets, lists)), expected, atol=1e-4)


def test_arcs_start_at_the_new_node_and_get_the_values_of_new_edge():
    data, model = random_graph(), Reader(["gated", "gine"])
    with pytest.raises(Mismatch, match="new_edge"):
        make("NodeInject", dataset=data, victim=model)
    new = {key: NEW[key] for key in ("edge_weight", "edge_attr")}
    env = make("NodeInject", dataset=data, victim=model, new_edge=new)
    assert isinstance(env.unwrapped.problem.victim.for_new_nodes, WithCopies)
    gradient, optimum = ga.compare(env, ["inject-gradient", "exhaustive"])
    assert gradient.successes >= 0.7 * optimum.successes > 0
    for case in (case for case in optimum.cases if case.fooled):
        graph = case.to_pyg()
        (arc,) = (graph.edge_index == 30).any(dim=0).nonzero()[:, 0]
        assert graph.edge_index[:, arc].tolist() == [30, case.edits[1][2]]
        assert torch.equal(graph.edge_attr[arc], NEW["edge_attr"])
        assert model(graph)[case.target].argmax() == case.attacked_label != case.clean_label


@pytest.mark.parametrize("name", ["gcn", "gat", "dense gcn", "sparse mean", "GraphNorm"])
def test_slopes_for_features_are_those_of_the_plain_model(name):
    data, model = as_data(GRAPH), stack_of([LOCAL["gcn"], (SMOOTH | GRAPH_WIDE)[name]])
    problem, cases = problem_on(data, model), np.array([4])
    context = context_for(problem, named_attack("inject-gradient", problem), cases, cases, 0, None)
    pairs, features = np.array([[24, 4], [24, 9], [25, 4], [25, 7]]), torch.randn(2, 3)
    relaxed = context.relax_new_nodes(4, pairs, features.numpy())
    (slopes,) = relaxed.feature_slopes(np.arange(3))

    edits = [("inject", 24, features.requires_grad_()[0]), ("inject", 25, features[1])]
    logits = model(*injected(data, edits + [("add", *pair) for pair in pairs[:3].tolist()]))[4]
    own = problem.predictions[4]
    lead = logits[torch.arange(3) != own].max() - logits[own]
    (expected,) = torch.autograd.grad(lead * context.white_box.scale, features)
    np.testing.assert_allclose(slopes, expected, atol=1e-4)
    assert expected.abs().min() > 0


class WithTable(Net):
    def __init__(self, rows):
        super().__init__()
        self.table, self.rows = torch.nn.Embedding(200, 32), rows

    def forward(self, x, edge_index):
        return super().forward(self.rows(self.table, x), edge_index)


@pytest.mark.parametrize(
    ("rows", "x"),
    [
        (lambda table, x: table.weight, None),
        (lambda table, x: x + table(torch.arange(len(x))), None),
        (lambda table, x: table(x), torch.arange(200)),
    ],
)
def test_an_embedding_table_is_refused_by_name(rows, x):
    data = small_data()
    data.x = data.x if x is None else x
    make(dataset=data, victim=WithTable(rows))
    with pytest.raises(Mismatch, match=r"cannot take a new node.*'table\.weight' of WithTable"):
        make("NodeInject", dataset=data, victim=WithTable(rows))


def test_other_tensors_of_the_nodes_are_refused_only_if_the_model_reads_them():
    data, conv = small_data(), GCNConv(32, 4)
    data.pos = torch.rand(200, 1)

    def reads(data):
        return conv(data.x * getattr(data, "pos", 1) if "pos" in data else data.x, data.edge_index)

    with pytest.raises(Mismatch, match="reads pos, which"):
        make("NodeInject", dataset=data, victim=reads)
    env = make("NodeInject", dataset=data, victim=lambda data: conv(data.x, data.edge_index))
    graph = ga.evaluate(env, "random", targets="sample:20").attacked[0].to_pyg()
    assert graph.num_nodes == 201
    assert "pos" not in graph


@pytest.fixture(scope="module")
def own():
    data = wordy_data()
    torch.manual_seed(0)
    return data, fitted(GAT(32, 16, 2, 4), data).eval()


ATTACKS = [
    "random",
    "random-search",
    "greedy",
    "genetic",
    "gradient",
    "beam",
    "inject-gradient",
    "auto",
]


def test_the_contract_of_every_attack(own):
    data, model = own
    env = make("NodeInject", dataset=data, victim=model, inject=2, budget=3)
    table = ga.compare(env, [*ATTACKS, "integrated-gradients"], targets="sample:12", max_queries=30)
    for case in (case for report in table for case in report.cases):
        x, edge_index = injected(data, case.edits)
        assert len(x) <= 202 and edge_index.shape[1] <= data.num_edges + 6
        assert all((data.x == row).all(dim=1).any() for row in x[200:])
        assert model(x, edge_index)[case.target].argmax() == case.attacked_label
    assert table["auto"].successes == table.worst_case.successes > table["random"].successes
    assert table["inject-gradient"].successes >= 0.8 * table["auto"].successes


@pytest.mark.parametrize("attack", ["pgd", "prbcd", "nettack", "dice", "random-direct"])
def test_attacks_on_old_edges_are_refused(attack):
    with pytest.raises(Mismatch, match=f"{attack} needs .*; use "):
        ga.evaluate(make("NodeInject"), attack)


def test_free_features_do_more_harm_and_a_surrogate_serves_a_model_without_gradients(own):
    data, model = own
    keywords = {"dataset": data, "inject": 4, "budget": 40}
    copied, free, transferred = (
        ga.evaluate(
            make("GlobalInject", victim=victim, new_features=kind, **keywords), "inject-gradient"
        )
        for victim, kind in [(model, "copied"), (model, "free"), (opaque(model), "free")]
    )
    chance = ga.evaluate(make("GlobalInject", victim=model, **keywords), "random")
    assert free.successes > copied.successes > 2 * chance.successes < transferred.successes
    assert (free.knowledge, transferred.knowledge) == ("white box", "transfer")


@pytest.mark.parametrize("features", ["copied", "free"])
def test_similar_features_get_past_a_defense_that_stops_a_transferred_attack(features):
    data = wordy_data()
    env = make(
        "GlobalInject",
        dataset=data,
        defense="jaccard:threshold=0.2",
        inject=8,
        budget=48,
        new_features=features,
    )
    plain, similar = ga.compare(
        env, ["inject-gradient:transfer=true", "inject-gradient:similar=true,transfer=true"]
    )
    assert similar.successes > plain.successes
    graph = similar.cases[0].to_pyg()
    cosines = torch.cosine_similarity(*graph.x[graph.edge_index])
    is_new = (graph.edge_index >= 200).any(dim=0)
    assert cosines[is_new].min() >= np.median(cosines[~is_new]) - 1e-5


def test_under_poisoning_the_labels_add_to_the_harm():
    env = make("GlobalInject", inject=8, budget=80, poisoned=2)
    report = ga.evaluate(env, "auto")
    unlabelled = [edit for edit in report.cases[0].edits if edit[0] != "label"]
    assert len(unlabelled) == len(report.cases[0].edits) - 8
    assert (
        report.attacked_accuracy < ga.evaluate(env, lambda _: unlabelled).attacked_accuracy - 0.05
    )


def test_inject_gradient_labels_a_node_against_its_partners():
    env = make("GlobalInject", inject=8, budget=16, poisoned=1)
    edits = ga.evaluate(env, "inject-gradient").cases[0].edits
    labels = {new: label for word, new, label in edits if word == "label"}
    predicted = env.unwrapped.problem.predictions
    agrees = [labels[new] == predicted[old] for word, new, old in edits if word == "add"]
    assert np.mean(agrees) < 0.2


def test_the_imitation_follows_injections():
    env = make("GlobalInject", inject=2, budget=6, window=200).unwrapped
    observation, _ = env.reset(seed=0)
    for slot in (5, 9, 5, 11, 200, 12, 201):
        observation = env.step(slot)[0]
    observer, rows = env.episodes.observer, observation["nodes"].reshape(202, -1)
    nodes, imitator = np.array(env.window()[:200]), observer.imitator()
    imitation = observer.imitation
    own = imitator.x @ imitation.weights
    unit = (observer.evidence.levels[:, 0] * own).sum() / (own * own).sum()

    def margins(flips):
        examples = Examples(nodes, np.zeros(200, int), flips[None])
        scores = unit * (imitator.paths(examples, imitation.spread) @ own)
        labels = np.eye(4, dtype=bool)[env.problem.predictions[nodes]]
        margin = scores[labels] - np.where(labels, -np.inf, scores).max(axis=1)
        return np.sign(margin) * np.log1p(8 * np.abs(margin)) / 2

    before = margins(env.episodes.flips(0))
    np.testing.assert_allclose(rows[:200, env.columns.index("margin")], before, atol=1e-3)
    env.step(20)
    after = margins(env.episodes.flips(0))[20]
    assert rows[20, env.columns.index("margin_after")] == pytest.approx(after, abs=1e-3)
    assert abs(after - before[20]) > 0.01


@pytest.mark.parametrize("algorithm", ["nipa", "ppo"])
def test_an_agent_closes_most_of_the_gap_on_held_out_targets(algorithm, tmp_path):
    env = make("NodeInject", window=64)
    ga.train(env, algorithm, episodes=4000).save(tmp_path)
    table = ga.compare(env, ["random", ga.load_agent(tmp_path), "exhaustive"])
    chance, learnt, optimum = (report.successes for report in table)
    assert learnt - chance >= 0.7 * (optimum - chance) > 0


def test_on_all_nodes_each_edge_of_nipa_is_rewarded_for_the_nodes_that_it_brings_down():
    game = make("GlobalInject", inject=8, budget=64).unwrapped.problem.game
    playground, rng = (
        InjectionPlayground(game, 1, credit=True, teacher=0),
        np.random.default_rng(0),
    )

    def score(states):
        (state,) = states
        return np.where(state.mask, rng.random(len(state.mask)), -1)[None]

    moves = playground.play(score, rng).episodes
    partners = [move.steps[-1] for move in moves if move.steps[-1].state.progress[0] > 0]
    fallen = sum((step.rewards[0] + 1) * GOOD for step in partners)
    assert len(partners) == 64
    assert fallen == pytest.approx(playground.envs.episodes.won[0].sum())
    assert fallen > 0


@pytest.mark.slow
@pytest.mark.parametrize("stage", [{}, {"poisoned": 2}])
def test_nipa_does_twice_the_harm_of_chance_on_all_nodes(stage):
    """On three graphs, as the harm on the 60 test nodes of one varies threefold."""
    harms = []
    for seed in range(3):
        graph = f"sbm:nodes=200,seed={seed}"
        env = make("GlobalInject", dataset=graph, inject=8, budget=64, **stage)
        table = ga.compare(env, ["random", ga.train(env, "nipa")])
        harms.append([report.clean_accuracy - report.attacked_accuracy for report in table])
    chance, learnt = np.mean(harms, axis=0)
    assert learnt >= max(2 * chance, 0.1)


def test_nipa_and_inject_gradient_need_injections():
    with pytest.raises(Mismatch, match="nipa needs moves that add nodes"):
        ga.train(make(), "nipa")
    with pytest.raises(Mismatch, match="inject-gradient needs moves that add nodes"):
        ga.evaluate(make(), "inject-gradient")
