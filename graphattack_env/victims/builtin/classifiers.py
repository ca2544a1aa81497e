"""The built-in victims for labels on nodes and on graphs, which share their layers."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch

from graphattack_env.core.features import column_peaks
from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.naming import base_name
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import EdgeFilter, filtered
from graphattack_env.victims.builtin.architectures import Architecture
from graphattack_env.victims.builtin.built_in import BuiltIn
from graphattack_env.victims.builtin.fastgcn import train_by_sampling
from graphattack_env.victims.operators import GraphModel
from graphattack_env.victims.training import TrainingSetup, train_on_graphs, train_on_nodes

FULL_BATCH_EDGES = 2_000_000
LARGE = 100  # features beyond this, such as raw counts, are scaled to at most 1


class Classifier(BuiltIn):
    pools: ClassVar[bool]

    def __init__(self, text: str, dataset: Dataset) -> None:
        architecture = self.parse(text)
        fewest = 2 if dataset.kind == LabelKind.CLASSES else 1
        if len(dataset.classes) < fewest or not len(dataset.train):
            raise Mismatch(
                f"a built-in victim needs labelled training cases of two classes or more, and "
                f"{dataset.name} has {len(dataset.classes)}. Name the labels or pass your own model"
            )
        self.dataset, self.epochs = dataset, architecture.epochs
        self.architecture, self.weighted = self._feasible(architecture), architecture.weighted
        self.name = self.architecture.name + text[len(base_name(text)) :]
        self.samples = self.architecture.name == "fastgcn"
        is_usual = dataset.kind == LabelKind.CLASSES and not (
            self.weighted or dataset.graph.directed
        )
        if self.samples and not is_usual:
            raise Mismatch(
                "fastgcn learns classes, and takes no weights or directions; pass your own model"
            )

    @staticmethod
    def parse(text: str) -> Architecture:
        return Architecture.parse(text)

    def cache_key(self, defense: str, hides_test_nodes: bool) -> tuple[object, ...]:
        return self.architecture, defense, hides_test_nodes

    def build(self, device: torch.device) -> GraphModel:
        features, classes = self.dataset.x.shape[1], len(self.dataset.classes)
        headed = self.dataset.kind == LabelKind.VALUES
        return placed(
            self.architecture.network(features, classes, self.pools, headed), self.dataset, device
        )

    def train(self, model: Any, setup: TrainingSetup, edge_filter: EdgeFilter | None) -> None:
        """Values are learnt in units of their spread, which the last layer then takes in."""
        values = setup.dataset.values
        if values is None or setup.dataset.kind != LabelKind.VALUES:
            return self.train_any(model, setup)
        known = values[setup.dataset.train]
        mean, spread = np.nan_to_num([np.nanmean(known, axis=0), np.nanstd(known, axis=0)])
        standard = replace(setup.dataset, values=(values - mean) / (spread + 1e-12))
        self.train_any(model, replace(setup, dataset=standard))
        with torch.no_grad():
            last = model.head[-1]
            last.weight *= last.weight.new_tensor(spread)[:, None]
            last.bias.mul_(last.bias.new_tensor(spread)).add_(last.bias.new_tensor(mean))

    def _feasible(self, architecture: Architecture) -> Architecture:
        raise NotImplementedError


class NodeClassifier(Classifier):
    pools = False
    train_any = staticmethod(train_on_nodes)

    def train(self, model: Any, setup: TrainingSetup, edge_filter: EdgeFilter | None) -> None:
        if self.samples:
            train_by_sampling(model, replace(setup, dataset=filtered(setup.dataset, edge_filter)))
        else:
            super().train(model, setup, edge_filter)

    def _feasible(self, architecture: Architecture) -> Architecture:
        edges = self.dataset.graph.num_edges
        if edges <= FULL_BATCH_EDGES:
            return architecture
        if architecture.name not in ("gcn", "fastgcn"):
            raise Mismatch(
                f"{architecture.name} trains on the whole graph at once, up to "
                f"{FULL_BATCH_EDGES:,} edges, and this one has {edges:,}. "
                "Use fastgcn or your own model"
            )
        return replace(architecture, name="fastgcn")


class GraphClassifier(Classifier):
    pools = batches = True
    train_any = staticmethod(train_on_graphs)

    def _feasible(self, architecture: Architecture) -> Architecture:
        if architecture.name == "fastgcn":
            raise Mismatch("fastgcn samples the nodes of one large graph; for graph labels use gcn")
        return architecture


def placed(model: GraphModel, dataset: Dataset, device: torch.device) -> GraphModel:
    """A new model, ready for the data set's features and weights."""
    model.taped &= not dataset.graph.value_keys  # a tape takes every new edge to weigh 1
    largest = column_peaks(dataset.x)
    if largest.max() > LARGE:
        model.units = torch.tensor(np.maximum(largest, 1), dtype=torch.float32)
    return model.to(device)
