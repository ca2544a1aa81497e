"""The arcs of a subgraph as a smooth function of how far each of some flips is made."""

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.arcs import NEW, EditedArcs
from graphattack_env.core.flips import arc_keys, is_edge, pair_keys, touched_nodes
from graphattack_env.core.graph import Graph
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.victims.inputs import ValueForm
from graphattack_env.victims.operators import EdgeOperator, mirrored
from graphattack_env.victims.subgraphs import renumber
from graphattack_env.victims.tape import Tape

ABSENT, NO_EDGE = -1, -2  # the slots of a new edge and of a feature


class RelaxedArcs:
    """All arcs that one flip would remove share a *slot*, and so a weight.

    The subgraph's arcs are numbered as in the whole graph.
    """

    def __init__(
        self, graph: Graph, subgraph: Subgraph, flips: np.ndarray, form: ValueForm
    ) -> None:
        self.graph, self.nodes, self.form = graph, subgraph.nodes, form
        touched, keys = touched_nodes(flips), arc_keys if graph.directed else pair_keys
        self.is_removal = graph.has_edges(touched)
        of_arcs, of_removals = keys(subgraph.edge_index.T), keys(touched[self.is_removal])
        distinct, slots = np.unique(np.append(of_arcs, of_removals), return_inverse=True)
        self.slots = np.where(is_edge(flips), ABSENT, NO_EDGE).astype(np.int32)  # of each flip
        self.slots[self.is_removal] = slots[len(of_arcs) :]
        self.count, self.values = len(distinct), form.tensors(subgraph.values or {})
        self.touched = np.ascontiguousarray(renumber(subgraph, touched.T))  # `ends`, for NumPy
        self.ends, self.edge_index, self.slots_of_arcs = (
            torch.as_tensor(np.ascontiguousarray(array), device=form.device)
            for array in (
                self.touched,
                renumber(subgraph, subgraph.edge_index),
                slots[: len(of_arcs)],
            )
        )

    def operator(self, some: np.ndarray, amounts: Tensor, tape: Tape | None) -> EdgeOperator:
        """One copy of the graph for each row of amounts, which are those of `some` of the flips."""
        slots, copies = self.slots[some], len(amounts)
        present, absent = slots >= 0, slots == ABSENT
        kept = amounts.new_ones(copies, self.count)
        kept[:, slots[present]] = 1 - amounts[:, present]
        new, made = self.ends[:, some[absent]], amounts[:, absent]
        if not self.graph.directed:
            new, made = mirrored(new), made.repeat(1, 2)
        weight = torch.cat([kept.index_select(1, self.slots_of_arcs), made], dim=1).flatten()
        shifts = len(self.nodes) * torch.arange(copies, device=new.device)
        edge_index = torch.cat([self.edge_index, new], dim=1)[:, None] + shifts[:, None]
        values = {
            key: torch.cat([self.values[key], rows] * copies)
            for key, rows in self._values_of(new).items()
        }
        return EdgeOperator(edge_index.flatten(1), weight, tape, values)

    def _values_of(self, new: Tensor) -> dict[str, Tensor]:
        if not self.values:
            return {}
        arcs = EditedArcs(self.nodes[new.cpu().numpy()], np.full(new.shape[1], NEW))
        return self.form.tensors(self.graph.values_of(arcs))
