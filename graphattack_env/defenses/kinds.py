"""The three kinds of defense: a purifier of graphs, a training method, and a design of model."""

from abc import ABC, abstractmethod
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.features import Features
from graphattack_env.data.tensors import rows_of
from graphattack_env.victims.inputs import FeatureForm
from graphattack_env.victims.links import GraphModel, Links
from graphattack_env.victims.training import Lesson, Loss, train
from graphattack_env.victims.victim import Sieve

AUTO = "auto"


class Defense:
    """Subclasses are frozen dataclasses of their settings."""

    name: str
    needs_nodes = False  # it serves node labels only
    needs_built_in = False  # it cannot serve the user's own model
    needs_poisoning = False  # it ignores a graph that is given after training
    cacheable = True  # its settings and our code say all that it does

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

    local = False  # each edge's fate depends on its two ends alone, as `sieve` says
    taped = True  # see `GraphModel`

    @abstractmethod
    def purify(self, x: Tensor, links: Links, factored: bool) -> Links:
        """One graph, cleaned. With `factored`, the result need not list its edges."""

    def sieve(self, x: Any) -> Sieve:
        raise NotImplementedError

    def purify_each(self, x: Tensor, links: Links, batch: Tensor | None, factored: bool) -> Links:
        if batch is None or self.local:
            return self.purify(x, links, factored)
        owner, sizes, start, edges, weights = (
            batch[links.edge_index[0]],
            batch.bincount(),
            0,
            [],
            [],
        )
        for graph, size in enumerate(sizes.tolist()):
            weight = None if links.weight is None else links.weight[owner == graph]
            own = Links(links.edge_index[:, owner == graph] - start, weight)
            clean = self.purify(rows_of(x, np.arange(start, start + size)), own, False)
            edges.append(clean.edge_index + start)
            weights.append(clean.weight)
            start += size
        weight = None if weights[0] is None else torch.cat(weights)  # type: ignore[arg-type]
        return Links(torch.cat(edges, dim=1), weight)


class Training(Defense, ABC):
    """It changes the loss. Under evasion it never sees a test node, which it could memorise."""

    @abstractmethod
    def loss(self, lesson: Lesson) -> Loss:
        """A loss that builds on `lesson.loss`."""


class Design(Defense, ABC):
    """It takes the place of a built-in victim."""

    needs_nodes = needs_built_in = True
    replaces: tuple[str, ...] = ("gcn",)
    adversarial = False  # it trains against attacks, so it is kept from the test nodes too

    @abstractmethod
    def build(self, dataset: Dataset) -> GraphModel: ...

    def train(self, model: Any, lesson: Lesson) -> None:
        train(model, lesson)


class Purified(GraphModel):
    def __init__(self, base: GraphModel, purifiers: list[Purifier], factored: bool) -> None:
        super().__init__()
        self.base, self.purifiers, self.factored = base, purifiers, factored and base.linear
        self.depth = base.depth if all(purifier.local for purifier in purifiers) else None
        self.taped = base.taped and all(purifier.taped for purifier in purifiers)
        self.sparse_input = False

    def feature_form(self, x: Features) -> FeatureForm:
        return self.base.feature_form(x)

    def purify(self, x: Tensor, links: Links, batch: Tensor | None) -> Links:
        for place, purifier in enumerate(self.purifiers, 1):
            last = place == len(self.purifiers)
            links = purifier.purify_each(x, links, batch, self.factored and last)
        return links

    def propagate(self, x: Tensor, links: Links, batch: Tensor | None) -> Tensor:
        return self.base.propagate(x, self.purify(x, links, batch), batch)
