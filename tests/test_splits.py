"""Which cases are judged, and whose labels an attacker may learn from."""

import networkx as nx
import numpy as np
import pytest
import torch
from kit import DRIFT, Net, as_data, by_leaves, fitted, make, small_data
from torch_geometric.data import Data

import graphattack_env as ga
from graphattack_env.attacks.attack import Attack, Knowledge
from graphattack_env.core.flips import no_flips

MASKS = ("train_mask", "val_mask", "test_mask")


@pytest.fixture(scope="module")
def model():
    return fitted(Net(), small_data()).eval()


def without_split():
    data = small_data()
    return Data(data.x, data.edge_index, y=data.y)


def trees():
    return [as_data(nx.random_labeled_tree(6, seed=seed), y=[seed % 2]) for seed in range(38)]


def judged(source, victim, name="NodeEdgeFlip", **keywords):
    report = ga.evaluate(make(name, dataset=source, victim=victim), "none", **keywords)
    return [case.target for case in report.cases], str(report)


def test_no_split_is_invented_for_a_model_that_was_trained_elsewhere(model):
    for source, victim, name, count in (
        (trees(), by_leaves, "GraphRewire", 38),
        (without_split(), model, "NodeEdgeFlip", 200),
    ):
        targets, text = judged(source, victim, name)
        assert targets == list(range(count))
        assert "not known which of them the model was trained on" in text
        assert "test split" not in text
        drawn = ga.load_dataset(source)
        assert judged(drawn, victim, name)[0] == drawn.test.tolist()
        assert judged(source, "gcn:epochs=2", name)[0] == drawn.test.tolist()


@pytest.mark.parametrize(
    "split",
    [
        {"test": range(30, 38)},
        {"train": torch.arange(30)},
        {"train": np.arange(38) < 20, "val": list(range(20, 30)), "test": np.arange(38) >= 30},
        ["train"] * 30 + ["test"] * 8,
    ],
)
def test_the_user_can_name_a_split(split):
    targets, text = judged(ga.load_dataset(trees(), split=split), by_leaves, "GraphRewire")
    assert targets == list(range(30, 38))
    assert "test split" in text


@pytest.mark.parametrize(
    ("split", "cause"),
    [({"tset": [1]}, "Did you mean 'test'"), ({"test": [38]}, "0 to 37"), (["test"], "1 words")],
)
def test_a_bad_split_says_why(split, cause):
    with pytest.raises(ValueError, match=cause):
        ga.load_dataset(trees(), split=split)


def test_a_report_on_a_drawn_split_opens_with_the_environment_that_has_none(model, tmp_path):
    stored = ga.evaluate(make(dataset=ga.load_dataset(without_split()), victim=model), "random")
    stored.save(tmp_path / "report.json")
    env = make(dataset=without_split(), victim=model)
    assert ga.replay(env, ga.load_report(tmp_path / "report.json", env)).cases == stored.cases


@pytest.mark.parametrize("attack", ["dice", "metattack", "gradient"])
@pytest.mark.parametrize("split", [None, "train", "val"])
def test_no_attacker_learns_from_the_labels_of_judged_cases(model, attack, split):
    dataset = ga.load_dataset(small_data() if split else without_split(), draw_split=False)
    cases, other = dataset.cases(split or "test"), dataset.y.copy()
    other[cases] = np.random.default_rng(0).permutation(other[cases])
    edits = []
    for y in (dataset.y, other):
        given = type(dataset)(
            **{k: v for k, v in vars(dataset).items() if k != "digest"} | {"y": y}
        )
        env = make("GlobalEdgeFlip", dataset=given, victim=lambda x, e: model(x, e), budget=5)
        edits.append(ga.evaluate(env, attack, split=split or "test").cases[0].edits)
    assert len(edits[0]) == 5
    assert edits[0] == edits[1]


@pytest.mark.parametrize(
    "change",
    [
        lambda mask: mask.long(),
        lambda mask: mask.float(),
        lambda mask: mask.nonzero()[:, 0],
        lambda mask: mask[:, None],
        lambda mask: torch.stack([mask, *[mask.roll(1)] * 9], dim=1),
        lambda mask: torch.stack([mask, mask.roll(1)]).long(),
    ],
)
def test_masks_of_every_form(change):
    data, expected = small_data(), ga.load_dataset(small_data())
    for name in MASKS:
        data[name] = change(data[name])
    dataset = ga.load_dataset(data)
    assert dataset.digest == expected.digest
    several = data.test_mask.numel() > 200
    assert any("the first is used" in note for note in dataset.notes) == several


@pytest.mark.parametrize(
    "change",
    [torch.clone, torch.Tensor.numpy, torch.Tensor.tolist, torch.Tensor.long, torch.argwhere],
)
def test_a_mask_chooses_targets(model, change):
    data = small_data()
    targets = change(data.val_mask)
    targets = targets[:, 0] if change is torch.argwhere else targets
    assert judged(data, model, targets=targets)[0] == data.val_mask.nonzero()[:, 0].tolist()
    with pytest.raises(ValueError, match="needs shape"):
        judged(data, model, targets=data.val_mask[:50])


def test_a_label_that_is_in_no_mask_may_mean_unknown(model):
    data = small_data()
    data.y %= 2

    def victim(x, edge_index):
        return model(x, edge_index)[:, :2]

    expected = ga.evaluate(make(dataset=data, victim=victim), "gradient", targets="sample:9")
    data.y[~(data.train_mask | data.val_mask | data.test_mask)] = 2
    env = make(dataset=data, victim=victim)
    assert ga.evaluate(env, "gradient", targets="sample:9").cases == expected.cases
    assert {case.label for case in ga.evaluate(env, "none", split="train").cases} == {0, 1}


def test_counts_are_not_taken_for_classes():
    graph = nx.path_graph(3000)
    nx.set_node_attributes(graph, {v: 7 * (v % 764) for v in graph}, "views")
    with pytest.raises(ValueError, match=r"764 distinct values.*classes=764"):
        ga.load_dataset(graph, label="views")
    assert len(ga.load_dataset(graph, label="views", classes=764).classes) == 764
    with pytest.raises(ValueError, match="classes=7, but"):
        ga.load_dataset(graph, label="views", classes=7)
    nx.set_node_attributes(graph, {v: v % 60 for v in graph}, "age")
    assert "60 distinct labels" in ga.load_dataset(graph, label="age").notes[-2]


@pytest.mark.parametrize("knowledge", [Knowledge.BLACK_BOX, Knowledge.WHITE_BOX])
def test_a_link_attack_is_given_nothing_of_the_future(knowledge):
    class Peek(Attack):
        name = "peek"

        def __call__(self, context):
            views = [context.data.graph, context.threat.graph, context.oracle.threat.graph]
            white_box, task = context.white_box, context.data.task
            views += [white_box.task.graph] if white_box else []
            for target in context.targets:
                start = task.nodes_of(target).stop  # of the snapshot that is predicted
                assert {graph.num_nodes for graph in views} == {start}
                assert all(graph.adjacency.indices.base is None for graph in views)
                assert len(context.data.x) == len((white_box or context.data).x) == start
                assert len(context.oracle.clean_labels) == task.num_cases
                peeked.append(task.case_id(target))
                yield no_flips()

    Peek.knowledge, peeked = knowledge, []
    env = make("LinkEdgeFlip", dataset=DRIFT, victim="gcn:epochs=15")
    dataset = env.unwrapped.problem.dataset
    targets = [dataset.task.case_id(case) for case in range(dataset.task.num_cases)][::-7]
    report = ga.evaluate(env, Peek(), targets=targets)
    assert sorted(peeked) == sorted(case.target for case in report.attacked)
    assert [t for t, _, _ in peeked] == sorted(t for t, _, _ in peeked)
    assert len({t for t, _, _ in peeked}) > 2
