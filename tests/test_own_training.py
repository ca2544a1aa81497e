"""Training and poisoning the user's own model, and the user's own defenses."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from kit import Net, fitted, make, small_data
from torch_geometric.data import Data

import graphattack_env as ga
from graphattack_env.core.traits import Mismatch
from graphattack_env.defenses.edge_drop import EdgeDrop
from graphattack_env.wrappers import Poisoned


class Bare(Net):
    """No `reset_parameters` knows of its last weights."""

    def __init__(self):
        state = torch.get_rng_state()
        super().__init__()
        torch.set_rng_state(state)
        self.mixer = torch.nn.Parameter(torch.eye(4) + 0.1 * torch.randn(4, 4))

    def forward(self, x, edge_index):
        return super().forward(x, edge_index) @ self.mixer


def recording(runs):
    def train(model, data):
        start = copy.deepcopy(model.state_dict())
        runs.append((start, data, fitted(model, data)))

    return train


def test_poisoning_the_users_model_to_the_end():
    data, runs = small_data(), []
    model = fitted(Net(), data)
    trained = copy.deepcopy(model.state_dict())
    env = make("GlobalEdgeFlip", dataset=data, victim=model, budget=0.2, defense=recording(runs))
    report = ga.evaluate(Poisoned(env, seeds=2), "metattack:degree_test=false,at_once=8")
    assert report.attacked_accuracy < report.clean_accuracy - 0.1

    poisoned, accuracies = report.cases[0].to_pyg(), []
    for start, shown, twin in runs[-2:]:
        assert set(map(tuple, shown.edge_index.T.tolist())) == set(
            map(tuple, poisoned.edge_index.T.tolist())
        )
        assert shown.y[shown.test_mask].tolist() == [-1] * 60
        assert not torch.equal(start["first.lin.weight"], trained["first.lin.weight"])
        assert not start["norm.running_mean"].any()
        right = twin.eval()(data.x, poisoned.edge_index).argmax(1) == data.y
        accuracies.append(float(right[data.test_mask].float().mean()))
    assert not torch.equal(runs[-1][0]["first.lin.weight"], runs[-2][0]["first.lin.weight"])
    assert report.attacked_accuracy == pytest.approx(np.mean(accuracies))
    assert all(torch.equal(value, trained[name]) for name, value in model.state_dict().items())


def test_weights_that_cannot_be_drawn_again_need_a_factory():
    data, runs = small_data(), []
    keywords = {"dataset": data, "defense": recording(runs), "poisoned": 2}
    model = fitted(Bare(), data)
    for victim in (model, lambda: copy.deepcopy(model)):
        with pytest.raises(Mismatch, match=r"'mixer'.*factory"):
            make("GlobalEdgeFlip", victim=victim, **keywords)
    ga.evaluate(make("GlobalEdgeFlip", victim=Bare, **keywords), "none")
    assert len({float(start["mixer"].sum()) for start, _, _ in runs}) == len(runs) == 3


def test_frozen_weights_survive_poisoning():
    model, runs = Net(), []
    model.first.requires_grad_(False)
    make(dataset=small_data(), victim=model, defense=recording(runs), poisoned=1)
    assert torch.equal(runs[0][2].first.lin.weight, model.first.lin.weight)


def test_poisoning_judges_a_drawn_split_since_it_trains_on_it():
    data = small_data()
    keywords = {"dataset": Data(data.x, data.edge_index, y=data.y), "victim": Net()}
    evasion = make("GlobalEdgeFlip", defense=recording([]), **keywords)
    assert ga.evaluate(evasion, "none").targets == 200
    by_keyword = make("GlobalEdgeFlip", defense=recording([]), poisoned=1, **keywords)
    for env in (Poisoned(evasion, seeds=1), by_keyword):
        assert ga.evaluate(env, "none").targets == 40
        assert len(env.unwrapped.cases) == 120


def test_a_defense_class_that_is_edited_trains_again():
    def version(weight):
        @dataclass(frozen=True)
        class Mine(EdgeDrop):
            def loss(self, setup):
                return lambda model, step: (
                    setup.loss(model, step) + weight * step.logits(model).square().mean()
                )

        return make(victim="gcn:epochs=5", defense=Mine()).unwrapped.problem.victim.model.digest

    assert version(0) == version(0) != version(1)
