"""What a model returns is read from evidence on all cases, or from the user's word."""

import threading

import networkx as nx
import pytest
import torch
from kit import Net, as_data, fitted, is_compiled, make, small_data
from torch_geometric.nn import GCN
from torch_geometric.utils import degree

import graphattack_env as ga
from graphattack_env.victims.outputs import UnusableModel


@pytest.fixture(scope="module")
def model():
    return fitted(Net(), small_data()).eval()


def attacked(victim, attack="exhaustive", data=None, **keywords):
    env = make(dataset=data or small_data(), victim=victim, edits="remove", radius=0, **keywords)
    return ga.evaluate(env, attack, targets="sample:30")


@pytest.mark.parametrize(
    "pack",
    [
        lambda logits, x: (logits, x),
        lambda logits, x: (x, logits),
        lambda logits, x: [x.sum(), logits, None],
        lambda logits, x: {"hidden": x[:, :4], "logits": logits},
    ],
)
def test_the_scores_are_found_among_several_outputs(model, pack):
    assert attacked(lambda x, e: pack(model(x, e), x)).cases == attacked(model).cases


def test_two_outputs_that_could_be_the_scores_are_refused(model):
    with pytest.raises(UnusableModel, match="2 parts could be its scores"):
        attacked(lambda x, e: (x[:, :4], model(x, e)))


@pytest.mark.parametrize(
    ("columns", "squash"),
    [
        (4, lambda z: z.softmax(1)),
        (4, lambda z: z.log_softmax(1).exp()),
        (4, torch.sigmoid),
        (2, lambda z: z.softmax(1)[:, 1]),
        (2, lambda z: z.diff().sigmoid().squeeze(1)),
    ],
)
def test_a_confident_model_is_white_box_behind_its_softmax(model, columns, squash):
    data = small_data()
    data.y %= columns

    def logits(x, edge_index, edge_weight=None):
        z = model(x, edge_index, edge_weight)[:, :columns]
        return 100 * (z - z.amax(1, keepdim=True))

    def squashed(x, edge_index, edge_weight=None):
        return squash(logits(x, edge_index, edge_weight))

    found, expected = (attacked(victim, "gradient", data) for victim in (squashed, logits))
    assert found.knowledge == "white box"
    assert found.successes
    assert found.cases == expected.cases


def test_a_stock_model_with_one_logit_is_fast_and_white_box():
    data = small_data()
    data.y = None
    torch.manual_seed(0)
    model = GCN(32, 16, 2, 1).eval()
    assert is_compiled(make(dataset=data, victim=model).unwrapped.problem.victim)
    best = attacked(lambda x, e: model(x, e), data=data)
    assert attacked(model, data=data).cases == best.cases

    def two(x, edge_index, edge_weight=None):
        return torch.nn.functional.pad(model(x, edge_index, edge_weight), (1, 0))

    gradient = attacked(model, "gradient", data)
    assert gradient.knowledge == "white box"
    assert gradient.successes == attacked(two, "gradient", data).successes > 0


@pytest.mark.parametrize("first", range(3))
def test_one_logit_a_graph_is_read_alike_whichever_graph_comes_first(first):
    sizes = [7, 6, 3, 8, 9, 10]  # whose logits are 0.44, 0.14, -0.76, 0.74, 1.04 and 1.34
    sizes = sizes[first:] + sizes[:first]
    rings = [as_data(nx.cycle_graph(size), y=[int(size > 5)]) for size in sizes]
    env = make("GraphEdgeFlip", dataset=rings, victim=lambda x, e: 0.15 * e.shape[1] - 1.66)
    assert ga.evaluate(env, "none").clean_accuracy == 1


def test_an_output_that_could_be_either_needs_the_users_word():
    data = as_data(nx.path_graph(9), y=[1] * 9)

    def victim(x, edge_index):
        return 0.1 + degree(edge_index[0], len(x)) / 10

    with pytest.raises(UnusableModel, match="output='logits' or output='probabilities'"):
        attacked(victim, data=data)
    assert attacked(victim, data=data, output="logits").clean_accuracy == 1
    assert attacked(victim, data=data, output="probabilities").clean_accuracy == 0
    with pytest.raises(ValueError, match="output must be one of"):
        attacked(victim, data=data, output="logit")


def test_a_probability_that_leaves_its_range_under_attack_is_an_error():
    env = make(
        dataset=as_data(nx.path_graph(9)),
        victim=lambda x, edge_index: 0.4 * degree(edge_index[0], len(x)),
        edits="add",
    )
    assert "read as a probability" in str(ga.evaluate(env, "none"))
    with pytest.raises(UnusableModel, match="output='logits'"):
        ga.evaluate(env, "exhaustive")


def test_graphs_of_a_batch_never_affect_each_other():
    def victim(x, edge_index, batch):
        """Class 1 for a graph with a node of its highest degree, which every graph has."""
        degrees = degree(edge_index[0], len(x))
        peaks = torch.zeros(int(batch.max()) + 1).index_reduce(0, batch, degrees, "amax")
        edges = torch.zeros_like(peaks).index_add(0, batch, degrees)
        return torch.stack([edges / 1000 + 0.85, peaks / degrees.max().clamp(min=1)], dim=1)

    grids = [nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3 + i % 2)) for i in range(6)]
    env = make("GraphEdgeFlip", dataset=[as_data(grid, y=[1]) for grid in grids], victim=victim)
    report = ga.evaluate(env, "exhaustive")
    assert (report.exact, report.clean_accuracy, report.attacked_accuracy) == (True, 1, 1)
    assert not any(case.edits for case in report.cases)


def test_two_threads_get_the_serial_result_and_leave_the_model_alone():
    model, started, resume = fitted(Net(), small_data()), threading.Event(), threading.Event()
    envs = [make(dataset=small_data(), victim=model, edits="remove") for _ in range(2)]
    expected, state = ga.evaluate(envs[0], "random").cases, model.norm.running_mean.clone()
    found = []

    def overlap(*_):
        """The first thread leaves the model while the second is inside, if that can happen."""
        if threading.current_thread().name == "first" and not started.is_set():
            started.set()
            resume.wait(0.5)
        elif threading.current_thread().name == "second" and not resume.is_set():
            resume.set()
            threads[0].join(0.5)

    model.first.register_forward_pre_hook(overlap)
    threads = [
        threading.Thread(target=lambda e=env: found.append(ga.evaluate(e, "random").cases), name=n)
        for env, n in zip(envs, ("first", "second"), strict=True)
    ]
    threads[0].start()
    started.wait()
    threads[1].start()
    for thread in threads:
        thread.join()
    assert found == [expected, expected]
    assert model.training
    assert torch.equal(model.norm.running_mean, state)
