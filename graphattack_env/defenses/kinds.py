"""The three kinds of defense: a purifier of graphs, a training method, and a design of model."""

from abc import ABC, abstractmethod
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.features import Features
from graphattack_env.core.settings import Checked
from graphattack_env.core.traits import Needs, Trait
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.tensors import rows_of
from graphattack_env.victims.backends.backend import EdgeFilter
from graphattack_env.victims.inputs import FeatureForm, ValueForm
from graphattack_env.victims.operators import CaseView, EdgeOperator, GraphModel
from graphattack_env.victims.training import Loss, TrainingSetup, train_on_nodes

AUTO = "auto"
SIMPLIFY = "jaccard, or the data as loaded with simplify=True"
FOR_NODES: Needs = {Trait.NODE_LABELS: "edge-drop or jaccard"}


class Defense(Checked):
    """Subclasses are frozen dataclasses of their settings."""

    name: str
    needs: ClassVar[Needs] = {}
    needs_of_graph: ClassVar[Needs] = {Trait.SIMPLE_GRAPH: SIMPLIFY}
    needs_built_in = False  # it cannot serve the user's own model
    ignores_edits = False  # it answers from the graph that it was trained on, whatever it is given
    cacheable = True  # its settings and our code say all that it does
    revision = 1  # raise it when the same settings train other weights, so that none are reused

    def candidates(self, dataset: Dataset) -> list[Any]:
        """Definite versions of this defense. Validation accuracy chooses among them."""
        return [self]

    @property
    def is_ours(self) -> bool:
        """The code of any other class may change from one run to the next."""
        return type(self).__module__.startswith(f"{__package__}.")

    def __str__(self) -> str:
        shown = [field.name for field in fields(self) if field.repr]  # type: ignore[arg-type]
        settings = ",".join(f"{name}={getattr(self, name)}" for name in shown)
        return f"{self.name}:{settings}" if settings else self.name


class Purifier(Defense, ABC):
    """It runs before the model, in training and on every query."""

    local = False  # each edge's fate depends on its two ends alone, as `edge_filter` says
    taped = True  # see `GraphModel`

    @abstractmethod
    def purify(self, x: Tensor, adjacency: EdgeOperator, factored: bool) -> EdgeOperator:
        """One graph, cleaned. With `factored`, the result need not list its edges."""

    def edge_filter(self, x: Any) -> EdgeFilter:
        raise NotImplementedError

    def purify_each(
        self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None, factored: bool
    ) -> EdgeOperator:
        if batch is None or self.local:
            return self.purify(x, adjacency, factored)
        owner = batch[adjacency.edge_index[0]]
        start, edges, weights = 0, [], []
        for graph, size in enumerate(batch.bincount().tolist()):
            weight = None if adjacency.weight is None else adjacency.weight[owner == graph]
            own = EdgeOperator(adjacency.edge_index[:, owner == graph] - start, weight)
            clean = self.purify(rows_of(x, np.arange(start, start + size)), own, False)
            edges.append(clean.edge_index + start)
            if clean.weight is not None:
                weights.append(clean.weight)
            start += size
        weight = torch.cat(weights) if weights else None
        return EdgeOperator(torch.cat(edges, dim=1), weight)


class Training(Defense, ABC):
    """It changes the loss. Under evasion it never sees a test node, which it could memorise."""

    @abstractmethod
    def loss(self, setup: TrainingSetup) -> Loss:
        """A loss that builds on `setup.loss`."""


class Design(Defense, ABC):
    """It takes the place of a built-in victim."""

    needs: ClassVar[Needs] = FOR_NODES
    needs_built_in = True
    replaces: tuple[str, ...] = ("gcn",)
    adversarial = False  # it trains against attacks, so it is kept from the test nodes too

    @abstractmethod
    def build(self, dataset: Dataset) -> GraphModel: ...

    def train(self, model: Any, setup: TrainingSetup) -> None:
        train_on_nodes(model, setup)


class Purified(GraphModel):
    def __init__(self, base: GraphModel, purifiers: list[Purifier], factored: bool) -> None:
        super().__init__()
        self.base, self.purifiers, self.factored = base, purifiers, factored and base.linear
        local = all(purifier.local for purifier in purifiers)
        self.depth, self.stackable = base.depth if local else None, base.stackable and local
        self.taped = base.taped and all(purifier.taped for purifier in purifiers)
        self.sparse_input, self.pairs_a_pass = False, base.pairs_a_pass

    def feature_form(self, x: Features) -> FeatureForm:
        return self.base.feature_form(x)

    def value_form(self, dataset: Dataset, features: FeatureForm) -> ValueForm:
        return self.base.value_form(dataset, features)

    def for_features(self) -> GraphModel | None:
        base = self.base.for_features()
        return None if base is None else self._around(base)

    def for_more_nodes(self, count: int) -> GraphModel:
        return self._around(self.base.for_more_nodes(count))

    def for_case(self, case: CaseView) -> GraphModel:
        return self._around(self.base.for_case(case))

    def _around(self, base: GraphModel) -> GraphModel:
        return self if base is self.base else Purified(base, self.purifiers, self.factored)

    def purify(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> EdgeOperator:
        for place, purifier in enumerate(self.purifiers, 1):
            last = place == len(self.purifiers)
            adjacency = purifier.purify_each(x, adjacency, batch, self.factored and last)
        return adjacency

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        return self.base.propagate(x, self.purify(x, adjacency, batch), batch)
