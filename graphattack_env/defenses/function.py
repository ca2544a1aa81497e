"""The user's own defenses: one function each."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from graphattack_env.core.traits import Mismatch, Needs, Trait
from graphattack_env.data.arrays import as_features
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.export import training_graphs
from graphattack_env.defenses.kinds import SIMPLIFY, Defense, Purifier
from graphattack_env.victims.inputs import FeatureForm
from graphattack_env.victims.model import Model
from graphattack_env.victims.operators import EdgeOperator, GraphModel
from graphattack_env.victims.own import Own


@dataclass(frozen=True)
class OwnPurifier(Purifier):
    """`function(x, edge_index)` returns the edges to use, or those and their weights.

    To relax it, an edge that is more than half present is judged in the rounded graph, and any
    other in the graph of all candidates. What the function gives an edge multiplies its presence.
    """

    name: str = field(repr=False)
    function: Any = field(repr=False)

    taped = cacheable = False
    needs_of_graph: ClassVar[Needs] = {Trait.BARE_EDGES: SIMPLIFY}

    def purify(self, x: Tensor, adjacency: EdgeOperator, factored: bool) -> EdgeOperator:
        edges, presence = adjacency.edge_index, adjacency.weight
        if presence is None:
            return self._run(x, edges)
        present = presence > 0.5
        rounded = self._run(x, edges[:, present])
        in_rounded = _weights_in(rounded, edges, presence)
        in_all = _weights_in(self._run(x, edges), edges, presence) * (in_rounded == 0)
        factors = torch.where(present, in_rounded, in_all)
        kept = EdgeOperator(edges, presence * factors).keeping(factors > 0)
        given = EdgeOperator(edges[:, present])
        new = rounded.keeping(_weights_in(given, rounded.edge_index, presence) == 0)
        return EdgeOperator(
            torch.cat([kept.edge_index, new.edge_index], dim=1),
            torch.cat([kept.weights(presence), new.weights(presence)]),
        )

    def require_usable_weights(self, base: GraphModel, dataset: Dataset) -> None:
        """Judged on the clean graph. `base` is the model behind it."""
        inputs = Model.of_ours(base, dataset).inputs(dataset.subgraph(np.zeros(1, np.int64)))
        if (weight := self._run(inputs.x, inputs.edge_index).weight) is None:
            return
        if not (weight.isfinite() & (weight >= 0)).all():
            raise ValueError(f"the purifier {self.name} must return finite weights of at least 0")
        if isinstance(base, Own) and not base.model.convention.takes_weights:
            raise Mismatch(
                f"the purifier {self.name} returns weights, and the model takes none. Give it a "
                "parameter edge_weight, and pass that on to its layers"
            )

    def _run(self, x: Tensor, edges: Tensor) -> EdgeOperator:
        result = self.function(x.detach().clone(), edges.clone())
        edges, weight = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        if not isinstance(edges, Tensor) or edges.ndim != 2 or len(edges) != 2:
            raise TypeError(
                f"the purifier {self.name} must return an edge_index of shape (2, E), or that and "
                "E weights. If it is a model, pass it as the victim"
            )
        if weight is None:
            return EdgeOperator(edges.long())
        if not isinstance(weight, Tensor) or weight.shape != edges.shape[1:]:
            raise TypeError(f"the purifier {self.name} must return one weight for each edge")
        return EdgeOperator(
            edges.long(), weight.to(x.dtype if x.is_floating_point() else torch.float32)
        )


def _weights_in(graph: EdgeOperator, edges: Tensor, like: Tensor) -> Tensor:
    """The weight that a graph has for each of some edges, or 0."""
    keys, order = (graph.edge_index[0] << 31 | graph.edge_index[1]).sort()
    if not len(keys):
        return like.new_zeros(edges.shape[1])
    wanted = edges[0] << 31 | edges[1]
    places = torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)
    return graph.weights(like)[order[places]] * (keys[places] == wanted)


@dataclass(frozen=True)
class OwnTraining(Defense):
    """`function(model, data)` trains the model in place.

    `data` is a PyG `Data` with no test label, or the list of the training graphs.
    """

    name: str = field(repr=False)
    function: Any = field(repr=False)

    cacheable = False
    needs_of_graph: ClassVar[Needs] = {}

    def train(self, model: nn.Module, dataset: Dataset, form: FeatureForm) -> None:
        self._train_on(model, dataset, _graphs(dataset, form))

    def train_behind(self, purifiers: list[Purifier], model: Model, dataset: Dataset) -> None:
        """The user's own module has no purifier inside, so it is given the purified graphs."""
        graphs = _graphs(dataset, model.convention.features)
        for graph in graphs if purifiers else ():
            edges = EdgeOperator(graph.edge_index, values=_values(graph, dataset))
            for purifier in purifiers:
                edges = purifier.purify(graph.x, edges, factored=False)
            weights = {} if edges.weight is None else {"edge_weight": edges.weight}
            graph.update({"edge_index": edges.edge_index} | edges.values | weights)
        self._train_on(model.function, dataset, graphs)  # type: ignore[arg-type]

    def _train_on(self, model: nn.Module, dataset: Dataset, graphs: list[Data]) -> None:
        before = [parameter.detach().clone() for parameter in model.parameters()]
        self.function(model.train(), graphs if dataset.task.display.whole_is_list else graphs[0])
        if all(map(torch.equal, before, model.parameters())):
            raise ValueError(f"{self.name} left the model as it was; it must train it in place")


def _graphs(dataset: Dataset, form: FeatureForm) -> list[Data]:
    graphs = [graph.to(form.device) for graph in training_graphs(dataset)]
    for graph in graphs:
        graph.x = form.tensor(as_features(graph.x))
    return graphs


def _values(graph: Data, dataset: Dataset) -> dict[str, Tensor]:
    return {key: graph[key] for key in dataset.graph.value_keys}
