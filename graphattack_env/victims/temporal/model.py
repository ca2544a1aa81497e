"""The plain link predictor: any `f(xs, edge_indices, pairs)`, run on a whole history."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import Graph, as_flips
from graphattack_env.victims.guard import inference
from graphattack_env.victims.model import Model
from graphattack_env.victims.outputs import OutputForm, UnusableModel

History = tuple[list[Tensor], list[Tensor]]  # the features and the edges, oldest snapshot first


def by_snapshot(graph: Graph, cases: np.ndarray) -> dict[int, np.ndarray]:
    """The cases of each snapshot whose links are predicted."""
    times = graph.part_of(graph.spans[cases, 1])
    return {t: cases[times == t] for t in np.unique(times).tolist()}


class LinkModel(Model):
    def __init__(self, function: Callable[..., Any], dataset: Dataset) -> None:
        self.function, self.graph = function, dataset.graph
        self.modules = list(function.modules()) if isinstance(function, nn.Module) else []
        *_, cases = by_snapshot(self.graph, dataset.train).values()
        self._place(dataset.x)
        try:
            output = self._output(self.history(cases[0], as_flips()), cases, self.modules)
        except RuntimeError:  # the call has shown the modules, and so their type and device
            self._place(dataset.x)
            output = self._output(self.history(cases[0], as_flips()), cases, self.modules)
        except TypeError as error:
            raise UnusableModel(f"a link victim is f(xs, edge_indices, pairs): {error}") from error
        self.form = OutputForm.of(output, len(cases), dataset.classes)

    def history(self, target: int, flips: np.ndarray) -> History:
        graph, (low, high) = self.graph, self.graph.part_of(self.graph.spans[target])
        xs = [self.x[slice(*graph.adjacency.parts[t : t + 2])] for t in range(low, high)]
        edges = (graph.snapshot(t, flips) for t in range(low, high))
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
