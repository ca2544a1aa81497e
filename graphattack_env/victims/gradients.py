"""First-order estimates of what each flip would do to a case."""

import numpy as np
import torch

from graphattack_env.victims.batches import Piece, receptive_field, renumber
from graphattack_env.victims.model import Model
from graphattack_env.victims.outputs import UnusableModel
from graphattack_env.victims.probe import has_edge_gradients, sample_input, small_input
from graphattack_env.victims.victim import Victim

PAIRS_A_PASS = 200_000


class EdgeGradients:
    """White-box access to a victim. Build it with `of`."""

    def __init__(self, victim: Victim, model: Model) -> None:
        self.victim, self.graph, self.model = victim, victim.graph, model

    @classmethod
    def of(cls, victim: Victim) -> "EdgeGradients | None":
        """None if the model has no usable gradients for its edges."""
        if victim.network is victim.model.function:
            return cls(victim, victim.model)
        if victim.network is not None:
            return cls(victim, Model(victim.network, victim.dataset, small_input(victim.dataset)))
        usable = has_edge_gradients(victim.model, sample_input(victim.dataset))
        return cls(victim, victim.model) if usable else None

    def label(self, target: int, flips: np.ndarray) -> int:
        return int(self.victim.scores(np.array([target]), flips[None]).argmax())

    def gains(self, target: int, label: int, flips: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """How much flipping each pair, after `flips`, would shrink the margin of `label`.

        Pairs are distinct and not among the flips.
        """
        cuts = range(0, len(pairs), PAIRS_A_PASS)
        parts = [self._gains(target, label, flips, pairs[i : i + PAIRS_A_PASS]) for i in cuts]
        return np.concatenate(parts)

    def _gains(self, target: int, label: int, flips: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        graph, network = self.graph, self.victim.network
        nodes = graph.nodes_of(target)
        if graph.task == "node" and network is not None:
            piece = receptive_field(graph, target, len(network.convs), np.vstack([flips, pairs]))
        else:
            numbers = np.arange(nodes.start, nodes.stop)
            batch = np.zeros_like(numbers) if graph.task == "graph" else None
            piece = Piece(numbers, graph.rows(numbers), batch)

        # One weight for each undirected pair: the edges of the edited graph, then the absent pairs.
        edges = graph.edited(piece.edge_index, flips)
        edges = edges[:, edges[0] < edges[1]]
        asked = pairs.min(axis=1).astype(np.int64) * graph.num_nodes + pairs.max(axis=1)
        keys, place = np.unique(
            np.append(edges[0] * graph.num_nodes + edges[1], asked), return_inverse=True
        )
        present = np.zeros(len(keys))
        present[place[: edges.shape[1]]] = 1
        ends = renumber(piece, np.stack(np.divmod(keys, graph.num_nodes)))
        weight = torch.tensor(present, dtype=self.model.precision, device=self.model.x.device)
        with torch.enable_grad():
            weight.requires_grad_()
            logits = self.model(
                piece._replace(edge_index=np.hstack([ends, ends[::-1]])), weight.repeat(2)
            )
            own = logits[0 if graph.task == "graph" else int(renumber(piece, target))]
            rival = torch.cat([own[:label], own[label + 1 :]]).max()
            (gradient,) = torch.autograd.grad(rival - own[label], weight)
        if not gradient.isfinite().all():
            raise UnusableModel("the model's gradients for its edge weights are NaN or infinite")
        return ((1 - 2 * present) * gradient.cpu().numpy())[place[edges.shape[1] :]]
