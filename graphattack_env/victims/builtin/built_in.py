"""What a recipe asks of a victim that has a name."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch

from graphattack_env.core.arcs import WEIGHT
from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import EdgeFilter
from graphattack_env.victims.operators import GraphModel
from graphattack_env.victims.outputs import PROBABILITIES, VALUES, OutputForm
from graphattack_env.victims.training import TrainingSetup


class BuiltIn(ABC):
    """A name with its options, as it will be built and trained on one data set."""

    batches: ClassVar[bool] = False  # whether it takes many graphs side by side
    samples = False  # whether it trains on samples of the graph, which most defenses cannot
    weighted = False  # whether it has been asked to take the weights of edges
    name: str
    epochs: int | None

    @abstractmethod
    def __init__(self, text: str, dataset: Dataset) -> None:
        """Raise `Mismatch` if the victim cannot be trained on this data."""

    @staticmethod
    @abstractmethod
    def parse(text: str) -> object:
        """The settings that the text names. Raise `ValueError` if it names none."""

    @abstractmethod
    def cache_key(self, defense: str, hides_test_nodes: bool) -> tuple[object, ...]:
        """With the data, the seed and the device, it names the trained weights in every release."""

    def taken(self, dataset: Dataset) -> Dataset:
        """The data as it sees it: no loop or repeat, and no value but weights, if it takes them."""
        graph = dataset.graph.with_keys([WEIGHT] if self.weighted else []).simplified()
        if (
            graph.value_keys
            and min(graph.arcs.values[WEIGHT].min(), graph.new_edge.row[WEIGHT].min()) < 0
        ):
            raise Mismatch(f"{self.name} needs weights of at least 0; pass your own model")
        return dataset.on(graph)

    def notes(self, dataset: Dataset) -> tuple[str, ...]:
        """On what it does not take."""
        unread = [k for k in dataset.graph.value_keys if k != WEIGHT or not self.weighted]
        advice = {WEIGHT: "; the option weighted=true makes it"}
        return tuple(f"the victim does not read {key}{advice.get(key, '')}" for key in unread)

    def form(self, dataset: Dataset) -> OutputForm:
        """What its outputs are to the user. Its thresholds are probabilities."""
        if dataset.values is None:
            return OutputForm()
        kind = VALUES if dataset.kind == LabelKind.VALUES else PROBABILITIES
        return OutputForm(kind, columns=len(dataset.classes), each_alone=True)

    @abstractmethod
    def build(self, device: torch.device) -> GraphModel: ...

    @staticmethod
    @abstractmethod
    def train_any(model: GraphModel, setup: TrainingSetup) -> None:
        """How any model is trained on these labels, the user's too."""

    def train(
        self, model: GraphModel, setup: TrainingSetup, edge_filter: EdgeFilter | None
    ) -> None:
        self.train_any(model, setup)
