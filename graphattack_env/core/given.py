"""What the user supplied beyond the graph, its features and its labels. Their model needs it."""

from dataclasses import dataclass, field
from typing import Any

from graphattack_env.core.arcs import Arcs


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
    forms: TensorForms | None = None  # None for any source but PyG
    extras: tuple[dict[str, Any], ...] = ()  # each graph's other tensors, such as "pos"
    arcs: Arcs | None = None  # before the clean-up, if that changed them
    changes: tuple[str, ...] = ()  # what it changed, in words

    def forms_alone(self) -> "Given":
        """What still holds for other edges or nodes, and can hold no label."""
        return Given(self.forms)
