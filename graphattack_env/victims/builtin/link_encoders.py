"""The built-in victims for static links: an encoder of nodes, and the dot product of two rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattack_env.core.flips import pair_keys
from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.builtin.architectures import Architecture
from graphattack_env.victims.builtin.built_in import BuiltIn
from graphattack_env.victims.builtin.classifiers import FULL_BATCH_EDGES, placed
from graphattack_env.victims.network import Network
from graphattack_env.victims.operators import CaseView, EdgeOperator, GraphModel, compact
from graphattack_env.victims.training import Schedule, TrainingSetup, fit

WIDTH, EPOCHS = 64, 150
VALIDATION, SUPERVISED = 0.05, 0.3  # shares of the edges: kept apart for good, and in each step


class LinkEncoder(GraphModel):
    def __init__(self, encoder: Network, pairs: Tensor | None = None) -> None:
        super().__init__()
        self.encoder, self.pairs, self.taped = encoder, pairs, encoder.taped
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(  # type: ignore[override]
        self, x: Tensor, edge_index: Tensor, edge_label_index: Tensor, **more: Any
    ) -> Tensor:
        return self.decode(self.encoder(x, edge_index, **more), edge_label_index)

    def decode(self, z: Tensor, pairs: Tensor) -> Tensor:
        """The logits of "no link" and "link"."""
        products = (z[pairs[0]] * z[pairs[1]]).sum(dim=1, keepdim=True)
        return F.pad(products + self.bias, (1, 0))

    def for_case(self, case: CaseView) -> GraphModel:
        twin = LinkEncoder(self.encoder, torch.as_tensor(case.pairs, device=self.bias.device))
        twin.bias = self.bias
        return twin

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        assert self.pairs is not None
        return self.decode(self.encoder.propagate(x, adjacency, batch), self.pairs)


def _train(model: Any, setup: TrainingSetup) -> None:
    """Each step hides some edges from the encoder and asks for them, beside random pairs."""
    edges, nodes = setup.all_edges(), len(setup.x)
    x = compact(setup.x) if model.encoder.units is None else setup.x
    edges = replace(edges, weight=edges.weights(setup.x))
    keys = pair_keys(edges.edge_index.T.cpu().numpy())
    pair_of_arc = torch.as_tensor(np.unique(keys, return_inverse=True)[1], device=x.device)

    def drawn(share: float) -> Tensor:
        """Marks all arcs of some pairs, and of one at least."""
        chances = torch.rand(int(pair_of_arc.max()) + 1, device=x.device)
        return (chances <= max(share, float(chances.min())))[pair_of_arc]

    def loss_on(shown: Tensor, asked: Tensor, others: Tensor) -> Tensor:
        z = model.encoder.propagate(x, edges.keeping(shown), None)
        linked, absent = (model.decode(z, p)[:, 1] for p in (edges.edge_index[:, asked], others))
        return (F.softplus(-linked).sum() + F.softplus(absent).sum()) / max(1, len(linked))

    def random_pairs(asked: Tensor) -> Tensor:
        return torch.randint(nodes, (2, int(asked.sum())), device=x.device)

    def loss(asked: Tensor) -> Tensor:
        return loss_on(~asked & ~held, asked, random_pairs(asked))

    held = drawn(VALIDATION)
    others = random_pairs(held)
    fit(
        model,
        Schedule(setup.epochs or EPOCHS, rate=0.01),
        batches=lambda: [drawn(SUPERVISED) & ~held],
        loss=loss,
        score=lambda: (-float(loss_on(~held, held, others)),),
    )


class StaticLinkPredictor(BuiltIn):
    """It learns from the graph's edges alone, and never from a labelled pair."""

    train_any = staticmethod(_train)

    def __init__(self, text: str, dataset: Dataset) -> None:
        self.name, self.architecture, self.dataset = text, self.parse(text), dataset
        self.epochs, self.weighted = self.architecture.epochs, self.architecture.weighted
        if dataset.kind != LabelKind.CLASSES or len(dataset.classes) > 2:
            raise Mismatch(
                "a built-in victim says whether two nodes are linked; pass your own model"
            )
        if not 0 < dataset.graph.num_edges <= FULL_BATCH_EDGES:
            raise Mismatch(
                f"a built-in link victim trains on 1 to {FULL_BATCH_EDGES:,} edges, and this graph "
                f"has {dataset.graph.num_edges:,}; pass your own model"
            )

    @staticmethod
    def parse(text: str) -> Architecture:
        if text.lower().startswith(("evolvegcn", "fastgcn")):
            raise Mismatch(f"{text} does not predict the links of one graph; use gcn")
        return Architecture.parse(text)

    def cache_key(self, defense: str, hides_test_nodes: bool) -> tuple[object, ...]:
        return "link encoder", self.architecture

    def build(self, device: torch.device) -> GraphModel:
        width = self.architecture.width or WIDTH
        encoder = replace(self.architecture, width=width).network(self.dataset.x.shape[1], width)
        encoder.dropout = 0.0
        return LinkEncoder(placed(encoder, self.dataset, device)).to(device)  # type: ignore[arg-type]
