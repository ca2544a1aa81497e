"""Train on graphs that have lost edges at random (Dai et al. 2018)."""

from dataclasses import dataclass

from torch import Tensor
from torch_geometric.utils import dropout_edge

from graphattack_env.core.settings import Share
from graphattack_env.defenses.kinds import Training
from graphattack_env.victims.operators import EdgeOperator, GraphModel
from graphattack_env.victims.training import Loss, Step, TrainingSetup


@dataclass(frozen=True)
class EdgeDrop(Training):
    """With `rate=0` it is plain training without the test nodes: the control for such methods."""

    rate: Share = 0.2

    name = "edge-drop"

    def loss(self, setup: TrainingSetup) -> Loss:
        def thinned(model: GraphModel, step: Step) -> Tensor:
            edges, kept = dropout_edge(step.adjacency.edge_index, self.rate, force_undirected=True)
            weight = None if step.adjacency.weight is None else step.adjacency.weight[kept]
            return setup.loss(model, step._replace(adjacency=EdgeOperator(edges, weight)))

        return thinned
