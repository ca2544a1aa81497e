"""What the user supplied beyond nodes, edges, features and labels. Their own model needs it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from graphattack_env.core.graph import Graph
from graphattack_env.core.order import EdgeOrder


@dataclass(frozen=True, eq=False)
class Uncleaned:
    """The edges before they were made simple, undirected and bare."""

    entries: np.ndarray  # (2, entries), graph by graph
    values: dict[str, np.ndarray]  # a row for each entry, by PyG's key, such as "edge_attr"
    changes: tuple[str, ...]  # what the clean-up did, in words


@dataclass(frozen=True)
class TensorForms:
    """How a PyG `Data` held its tensors. Types and layouts are torch's."""

    x_dtype: Any = None  # None unless the features were a tensor
    x_layout: Any = None
    x_is_vector: bool = False
    has_x: bool = True
    matrices: dict[str, Any] = field(default_factory=dict)  # the layout of "adj" or "adj_t"
    has_edge_index: bool = True


@dataclass(frozen=True, eq=False)
class Given:
    order: EdgeOrder = field(default_factory=EdgeOrder)
    uncleaned: Uncleaned | None = None  # None where the clean-up changed nothing
    forms: TensorForms | None = None  # None for any source but PyG
    extras: tuple[dict[str, Any], ...] = ()  # each graph's other tensors, such as "pos"

    def for_other_edges(self, graph: Graph) -> "Given":
        """What still holds for a graph that is derived from the given one."""
        order = self.order
        if order.entries is not None:
            order = replace(order, entries=order.sort(graph.rows(np.arange(graph.num_nodes))))
        return Given(order, forms=self.forms)
