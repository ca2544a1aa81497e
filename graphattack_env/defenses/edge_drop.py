"""Train on graphs that have lost edges at random (Dai et al. 2018)."""

from dataclasses import dataclass

from torch import Tensor
from torch_geometric.utils import dropout_edge

from graphattack_env.core.settings import require_numbers
from graphattack_env.defenses.kinds import Training
from graphattack_env.victims.links import GraphModel, Links
from graphattack_env.victims.training import Lesson, Loss, Step


@dataclass(frozen=True)
class EdgeDrop(Training):
    """With `rate=0` it is plain training without the test nodes: the control for such methods."""

    rate: float = 0.2

    name = "edge-drop"

    def __post_init__(self) -> None:
        require_numbers(1, rate=self.rate)

    def loss(self, lesson: Lesson) -> Loss:
        def thinned(model: GraphModel, step: Step) -> Tensor:
            edges, kept = dropout_edge(step.links.edge_index, self.rate, force_undirected=True)
            weight = None if step.links.weight is None else step.links.weight[kept]
            return lesson.loss(model, step._replace(links=Links(edges, weight)))

        return thinned
