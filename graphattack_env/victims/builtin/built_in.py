"""What a recipe asks of a victim that has a name."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch

from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import EdgeFilter
from graphattack_env.victims.operators import GraphModel
from graphattack_env.victims.training import TrainingSetup


class BuiltIn(ABC):
    """A name with its options, as it will be built and trained on one data set."""

    batches: ClassVar[bool] = False  # whether it takes many graphs side by side
    samples = False  # whether it trains on samples of the graph, which most defenses cannot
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
