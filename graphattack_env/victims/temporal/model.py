"""The plain link predictor: any `f(xs, edge_indices, pairs)`, run on a whole history."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import Graph, as_flips
from graphattack_env.data.tensors import rows_of
from graphattack_env.victims.discovery import first_that_runs
from graphattack_env.victims.guard import inference, modules_of
from graphattack_env.victims.inputs import FeatureForm, feature_forms
from graphattack_env.victims.model import weights_digest
from graphattack_env.victims.outputs import OutputForm, find_part, recognise

History = tuple[list[Tensor], list[Tensor]]  # the features and the edges, oldest snapshot first


def by_snapshot(graph: Graph, cases: np.ndarray) -> dict[int, np.ndarray]:
    """The cases of each snapshot whose links are predicted."""
    times = graph.part_of(graph.spans[cases, 1])
    return {t: cases[times == t] for t in np.unique(times).tolist()}


class LinkModel:
    """`output` is the user's word for what the function returns."""

    def __init__(
        self, function: Callable[..., Any], dataset: Dataset, output: str | None = None
    ) -> None:
        self.function, self.dataset, self.graph = function, dataset, dataset.graph
        self.modules = modules_of(function)
        groups = list(by_snapshot(self.graph, np.arange(self.graph.num_cases)).values())
        cases = max(groups, key=len)

        def attempt(features: FeatureForm) -> OutputForm:
            self.x, self.precision = features.tensor(dataset.x), features.precision
            returned = self._output(self.history(cases[0], as_flips()), cases, self.modules)
            form = OutputForm(classes=dataset.classes, part=find_part(returned, len(cases), 2))
            form.values(returned, len(cases))
            return form

        form = first_that_runs(
            lambda: feature_forms(self.modules, dataset),
            attempt,
            self.modules,
            "as f(xs, edge_indices, pairs)",
        )
        clean = (
            form.values(self._output(self.history(some[0], as_flips()), some), len(some))
            for some in groups
        )
        self.form = recognise(form, clean, (), output)

    @property
    def digest(self) -> str:
        return weights_digest(self.modules)

    def history(self, target: int, flips: np.ndarray) -> History:
        parts, (low, high) = (
            self.graph.adjacency.parts,
            self.graph.part_of(self.graph.spans[target]),
        )
        xs = [rows_of(self.x, np.arange(parts[t], parts[t + 1])) for t in range(low, high)]
        edges = (self.dataset.snapshot(t, flips) for t in range(low, high))
        return xs, [torch.as_tensor(part, device=self.x.device) for part in edges]

    def on(self, history: History, cases: np.ndarray) -> np.ndarray:
        """The logits for some cases of one snapshot."""
        return self.form.logits(self._output(history, cases), len(cases)).cpu().numpy()

    def on_clean(self, cases: np.ndarray) -> np.ndarray:
        """The logits for any ascending cases."""
        groups = by_snapshot(self.graph, cases).values()
        return np.vstack([self.on(self.history(some[0], as_flips()), some) for some in groups])

    def _output(self, history: History, cases: np.ndarray, found: Any = None) -> Any:
        ends = self.graph.adjacency.links[cases, 2:4].T
        pairs = ends - self.graph.adjacency.parts[self.graph.part_of(ends)]
        with inference(list(self.modules), found), torch.no_grad():
            return self.function(*history, torch.as_tensor(pairs, device=self.x.device))
