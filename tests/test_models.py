import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from kit import Net, apply_edits, fitted, is_compiled, make, opaque, small_data
from torch_geometric.nn import GCNConv, global_add_pool

import graphattack_env as ga
from graphattack_env.victims.outputs import UnusableModel


def outcomes(victim, data=None, attack="exhaustive"):
    env = make(dataset=data or small_data(), victim=victim, edits="remove", radius=0)
    return ga.evaluate(env, attack, targets="sample:30").cases


@pytest.fixture(scope="module")
def model():
    return fitted(Net(), small_data()).eval()


FORMS = {
    "probabilities": lambda m: lambda x, e: m(x, e).softmax(1),
    "log-probabilities": lambda m: lambda x, e: m(x, e).log_softmax(1),
    "labels": lambda m: lambda x, e: m(x, e).argmax(1),
    "numpy": lambda m: lambda x, e: m(x, e).numpy(),
    "data": lambda m: lambda data: m(data.x, data.edge_index),
    "float64": lambda m: copy.deepcopy(m).double(),
    "float64 in a function": lambda m: lambda x, e, double=copy.deepcopy(m).double(): double(x, e),  # noqa: B008
    "needs weights": lambda m: lambda x, edge_index, edge_weight: m(x, edge_index, edge_weight),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_model_gives_the_same_result(model, form):
    expected = outcomes(model)
    assert any(case.fooled for case in expected)
    assert outcomes(FORMS[form](model)) == expected


@pytest.mark.parametrize(
    "squash", [torch.sigmoid, torch.clone, lambda z: z[:, None], lambda z: z > 0]
)
def test_one_output_for_two_classes(model, squash):
    data = small_data()
    data.y %= 2

    def one(x, edge_index):
        return squash(model(x, edge_index)[:, :2].diff()[:, 0])

    assert outcomes(one, data) == outcomes(lambda x, e: model(x, e)[:, :2], data)


@pytest.mark.parametrize("hidden", [False, True])
def test_a_cached_model_in_training_mode_is_judged_right_and_left_alone(model, hidden):
    theirs = fitted(Net(cached=True), small_data())
    state, cache = copy.deepcopy(theirs.state_dict()), theirs.first._cached_edge_index
    gradients = [parameter.grad.clone() for parameter in theirs.parameters()]
    victim = (
        (lambda x, edge_index, edge_weight=None: theirs(x, edge_index, edge_weight))
        if hidden
        else theirs
    )
    for attack in ("exhaustive", "gradient"):
        assert outcomes(victim, attack=attack) == outcomes(model, attack=attack)
    assert all(module.training for module in theirs.modules())
    assert theirs.first.cached
    assert theirs.first._cached_edge_index is cache
    assert all(torch.equal(value, theirs.state_dict()[name]) for name, value in state.items())
    assert all(map(torch.equal, gradients, (parameter.grad for parameter in theirs.parameters())))


@pytest.mark.parametrize(
    ("wrap", "cause"),
    [
        (lambda m, d: lambda x, e: m(F.dropout(x), e), "different outputs"),
        (lambda m, d: lambda x, e: m(x, d.edge_index), "ignores the edges"),
        (lambda m, d: lambda x, e: m(x, e) * torch.nan, "NaN"),
        (
            lambda m, d: lambda x, e: m(x, e) / e[0].bincount(minlength=len(x)).sub(1)[:, None],
            "NaN",
        ),
        (lambda m, d: lambda x, e: str(m(x, e)), "returns a str"),
        (lambda m, d: lambda x, e: m(x, e)[:10], "shape"),
        (lambda m, d: lambda x, e: m(x, e)[:, :3], "3 classes"),
        (lambda m, d: lambda x, edge_index, edge_attr: m(x, edge_index), "holds nothing"),
    ],
)
def test_unusable_models_are_refused_with_the_cause(model, wrap, cause):
    with pytest.raises(UnusableModel, match=cause):
        outcomes(wrap(model, small_data()))


def test_nan_on_an_edited_graph_is_an_error_and_no_success(model):
    edges = small_data().num_edges
    with pytest.raises(UnusableModel, match="NaN"):
        outcomes(lambda x, e: model(x, e) * (torch.nan if e.shape[1] == edges - 2 else 1))


def test_a_model_that_trains_on_is_noticed():
    model = Net()
    env = make(dataset=small_data(), victim=model)
    fitted(model, small_data())
    with pytest.raises(UnusableModel, match="changed"):
        ga.evaluate(env, "random")


def test_simplify_gives_the_model_the_simple_graph(model):
    directed, weighted, looped = small_data(), small_data(), small_data()
    directed.edge_index = directed.edge_index[:, directed.edge_index[0] < directed.edge_index[1]]
    weighted.edge_weight = torch.linspace(0.01, 9, weighted.num_edges)
    for data in (directed, weighted):
        assert outcomes(model, data) != outcomes(model)
        assert outcomes(model, ga.load_dataset(data, simplify=True)) == outcomes(model)
    looped.edge_index = torch.cat([looped.edge_index, torch.tensor([[3], [3]])], dim=1)
    assert outcomes(model, looped) == outcomes(model)


@pytest.mark.parametrize(
    ("wrap", "knowledge"),
    [
        (lambda m: m, "white box"),
        (lambda m: lambda x, e: m(x, e), "white box"),
        (lambda m: lambda x, edge_index, edge_weight=None: m(x, edge_index), "white box"),
        (lambda m: lambda x, e: m(x, e).detach(), "white box"),
        (
            lambda m: lambda x, e, edge_weight=None: m(x, torch.tensor(e.numpy()), edge_weight),
            "white box",
        ),
        (lambda m: lambda x, e: m(x, e).argmax(1), "transfer"),
        (opaque, "transfer"),
    ],
)
def test_gradient_uses_a_surrogate_where_it_must_and_says_so(model, wrap, knowledge):
    table = ga.compare(make(dataset=small_data(), victim=wrap(model)), ["random", "gradient"])
    assert table["gradient"].knowledge == knowledge
    assert knowledge in str(table)
    assert table["gradient"].successes > 2 * table["random"].successes


class GraphNet(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(3)
        self.conv = GCNConv(1, 8, normalize=False)
        self.out = torch.nn.Linear(8, 3)

    def forward(self, x, edge_index, batch=None):
        return self.out(global_add_pool((self.conv(x, edge_index) * 3).sin(), batch))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda m: m,
        lambda m: lambda x, e, b: m(x, e, b),
        lambda m: lambda x, e: m(x, e)[0],
        lambda m: lambda data: m(data.x, data.edge_index, data.batch),
        lambda m: (
            lambda x, e, b: m(x, e, b) + 9 * b.max() * torch.eye(3)[0]
        ),  # depends on its batch
    ],
)
def test_graph_models_agree_with_a_run_by_hand(wrap):
    model, graphs = GraphNet(), ga.to_pyg(ga.load_dataset("families:graphs=30,nodes=8"))
    report = ga.evaluate(
        make("GraphRewire", dataset=graphs, victim=wrap(model)), "exhaustive", targets=range(30)
    )
    assert report.successes
    for case in report.cases:
        graph = graphs[case.target]
        assert model(graph.x, graph.edge_index).argmax() == case.clean_label
        assert (
            model(graph.x, apply_edits(graph.edge_index, case.edits)).argmax()
            == case.attacked_label
        )


def test_built_in_victims_are_cached_by_content(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHATTACK_CACHE", str(tmp_path))
    data, state = small_data(), torch.get_rng_state()

    def clean(dataset, **keywords):
        return make(
            dataset=dataset, victim="gcn:epochs=5", **keywords
        ).unwrapped.problem.victim.clean

    first = clean(data)
    (file,) = tmp_path.glob("victims/*.safetensors")
    written = file.stat().st_mtime_ns
    assert np.array_equal(clean(data.clone()), first)
    assert file.stat().st_mtime_ns == written
    file.write_bytes(file.read_bytes()[:50])
    assert np.array_equal(clean(data), first)
    assert not np.array_equal(clean(data, victim_seed=1), first)
    data.y[data.test_mask] = 0
    assert np.array_equal(clean(data), first), "test labels must not reach the victim"
    data.x *= 2
    clean(data)
    assert len(list(tmp_path.glob("victims/*.safetensors"))) == 4
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "victim", ["gcn", "sage", "gin", "gat", "s2v", "fastgcn", "fastgcn:layers=3"]
)
@pytest.mark.parametrize("scale", [1, 1e6])
def test_built_in_victims_learn(victim, scale):
    data = ga.to_pyg(ga.load_dataset("sbm:nodes=600,degree=6"))
    data.x *= scale
    env = make(dataset=data, victim=f"{victim}{',' if ':' in victim else ':'}epochs=60")
    assert is_compiled(env.unwrapped.problem.victim)
    assert ga.evaluate(env, "none").clean_accuracy > 0.6


def test_large_graphs_train_by_sampling(monkeypatch):
    monkeypatch.setattr("graphattack_env.victims.builtin.classifiers.FULL_BATCH_EDGES", 100)
    monkeypatch.setattr("graphattack_env.victims.builtin.fastgcn.SAMPLES", 100)
    report = ga.evaluate(make(dataset="sbm:nodes=1000,degree=8", victim="gcn:epochs=61"), "none")
    assert report.setting["victim"] == "fastgcn:epochs=61"
    assert report.clean_accuracy > 0.75
    with pytest.raises(ValueError, match="Use fastgcn"):
        make(victim="gat")
