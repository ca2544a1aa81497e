"""The recipe for a victim that takes a window of a series, and a graph between its sensors."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from graphattack_env.core.references import name_of
from graphattack_env.core.series import Series
from graphattack_env.core.storage import cache_folder
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.new_edges import with_new_edge
from graphattack_env.data.series.cases import as_dataset, weighted_graph
from graphattack_env.defenses.recipe import Recipe
from graphattack_env.tasks.series import AlarmTask, ForecastTask, SeriesTask, VariableTask
from graphattack_env.victims.builtin.cache import seeded, train_once
from graphattack_env.victims.series.calling import Call, find_call
from graphattack_env.victims.series.network import Learner
from graphattack_env.victims.series.on_windows import OnWindows
from graphattack_env.victims.series.registry import find_learner
from graphattack_env.victims.series_binding import bind_series
from graphattack_env.victims.victim import Victim


class SeriesRecipe(Recipe):
    has_stand_in = False

    def check(self, dataset: Dataset) -> None:
        if self.defenses:
            raise Mismatch("no defense serves a series; build yours into f(window, adjacency)")
        if self.stage.needs_training:
            raise Mismatch("the graph of a series is frozen after training, so it has no poisoning")
        if self.output is not None:
            raise Mismatch(
                "the shape of what f(window, adjacency) returns tells what it is; drop output"
            )
        if not dataset.graph.directed:
            raise Mismatch("a flip changes one arc between sensors; drop directed=False")

    def taken(self, dataset: Dataset) -> Dataset:
        return dataset

    def attacked_data(self, dataset: Dataset, victim: Victim) -> Dataset:
        return victim.dataset


class Learning(SeriesRecipe):
    """For a built-in victim, which learns its graph."""

    @cached_property
    def learner(self) -> Learner:
        return find_learner(self.victim)

    def prepared(self, dataset: Dataset) -> Dataset:
        series, learner = _series_of(dataset), self.learner
        if series.are_samples and learner.task is not VariableTask:
            raise Mismatch(
                f"{learner.name} needs steps in time, and {dataset.name} has samples; use dag-gnn"
            )
        learner.fixed_graph(series)  # which refuses a graph that is not there
        return _for_task(dataset, series, learner.task)

    def fit(self, dataset: Dataset, seed: int) -> Victim:
        self.check(dataset)
        series, learner = _series_of(dataset), self.learner
        task: Any = dataset.task
        data = (series.training_digest, task.horizon, learner.fixed_graph(series))
        key = (repr(learner), *data, seed, self.device.type)
        with seeded(seed, self.device):
            network = learner.build(series, task.horizon).to(self.device)
            folder = self.folder or cache_folder("victims")
            train_once(network, lambda: learner.train(network, series), folder, *key)
        network.eval().requires_grad_(False)
        graph = weighted_graph(network.adjacency.cpu().numpy(), series, learner.acyclic)
        new_edge, dataset = dataset.graph.new_edge.given, dataset.on(graph)
        if new_edge is not None:
            dataset = with_new_edge(dataset, new_edge)
        module = OnWindows(Call(network, list(network.modules())), row=-1, graph=graph)
        return bind_series(self.victim.lower(), module, dataset)


class Frozen(SeriesRecipe):
    """For the user's function, with the graph that their series came with."""

    def prepared(self, dataset: Dataset) -> Dataset:
        series = _series_of(dataset)
        if series.adjacency is None:
            raise Mismatch(
                "your model needs the graph that it has learnt: say ga.load_series(..., graph=...)"
            )
        steps, columns = find_call(self.victim, series)[1]
        if columns == 1:
            kind: type[SeriesTask] = AlarmTask
        elif series.are_samples:
            kind = VariableTask
        else:
            kind, series = ForecastTask, replace(series, horizon=series.horizon or steps)
        if steps > 1 and (kind is not ForecastTask or (series.horizon or 0) > steps):
            wanted = (
                "a sample has one" if series.are_samples else f"the horizon is {series.horizon}"
            )
            raise Mismatch(f"the model returns {steps} rows of values, and {wanted}")
        graph = weighted_graph(np.asarray(series.adjacency), series, series.acyclic)
        return _for_task(dataset, series, kind).on(graph)

    def fit(self, dataset: Dataset, seed: int) -> Victim:
        self.check(dataset)
        task: Any = dataset.task
        call, (steps, _) = find_call(self.victim, _series_of(dataset))
        module = OnWindows(call, row=task.horizon - 1 if steps > 1 else 0, graph=dataset.graph)
        return bind_series(name_of(self.victim), module, dataset)


def _series_of(dataset: Dataset) -> Series:
    assert dataset.given.series is not None
    return dataset.given.series


def _for_task(dataset: Dataset, series: Series, kind: type[SeriesTask]) -> Dataset:
    """What is predicted depends on the victim."""
    return as_dataset(dataset.name, series, kind, dataset.notes)
