"""The user's own defenses: one function each."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.core.flips import no_flips
from graphattack_env.core.traits import Needs, Trait
from graphattack_env.data.arrays import as_features
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.export import case_to_pyg
from graphattack_env.defenses.kinds import SIMPLIFY, Defense, Purifier
from graphattack_env.victims.inputs import FeatureForm
from graphattack_env.victims.operators import EdgeOperator


@dataclass(frozen=True)
class OwnPurifier(Purifier):
    """`function(x, edge_index)` returns the edges to use.

    To relax it, an edge that is more than half present is judged in the rounded graph, and any
    other in the graph of all candidates. An edge that the function keeps has its own weight.
    """

    name: str = field(repr=False)
    function: Any = field(repr=False)

    taped = cacheable = False
    needs_of_graph: ClassVar[Needs] = {Trait.BARE_EDGES: SIMPLIFY}

    def purify(self, x: Tensor, adjacency: EdgeOperator, factored: bool) -> EdgeOperator:
        edges, weight = adjacency.edge_index, adjacency.weight
        if weight is None:
            return EdgeOperator(self._run(x, edges))

        def within(some: Tensor, others: Tensor) -> Tensor:
            return torch.isin(some[0] * len(x) + some[1], others[0] * len(x) + others[1])

        present = weight > 0.5
        rounded = self._run(x, edges[:, present])
        kept = within(edges, rounded)
        kept = torch.where(present, kept, within(edges, self._run(x, edges)) & ~kept)
        new = rounded[:, ~within(rounded, edges[:, present])]
        weight = torch.cat([weight[kept], weight.new_ones(new.shape[1])])
        return EdgeOperator(torch.cat([edges[:, kept], new], dim=1), weight)

    def _run(self, x: Tensor, edges: Tensor) -> Tensor:
        result = self.function(x.detach().clone(), edges.clone())
        if not isinstance(result, Tensor) or result.ndim != 2 or len(result) != 2:
            raise TypeError(f"the purifier {self.name} must return an edge_index of shape (2, E)")
        return result.long()


@dataclass(frozen=True)
class OwnTraining(Defense):
    """`function(model, data)` trains the model in place."""

    name: str = field(repr=False)
    function: Any = field(repr=False)

    cacheable = False
    needs_of_graph: ClassVar[Needs] = {}

    def train(self, model: nn.Module, dataset: Dataset, form: FeatureForm) -> None:
        """`data` is a PyG `Data` with no test label, or the list of the training graphs."""
        known = np.append(dataset.train, dataset.val)
        shown = replace(dataset, y=np.full_like(dataset.y, -1))
        shown.y[known] = dataset.y[known]
        cases = [some[0] for some in dataset.task.passes(dataset.train)]
        graphs = [case_to_pyg(shown, case, no_flips()).to(form.device) for case in cases]
        for graph in graphs:
            graph.x = form.tensor(as_features(graph.x))
        before = [parameter.detach().clone() for parameter in model.parameters()]
        self.function(model.train(), graphs if dataset.task.display.whole_is_list else graphs[0])
        if all(map(torch.equal, before, model.parameters())):
            raise ValueError(f"{self.name} left the model as it was; it must train it in place")
