"""What the user supplied beyond the graph, its features and its labels. Their model needs it."""

from dataclasses import dataclass, field, replace
from typing import Any

from graphattack_env.core.series import Series


@dataclass(frozen=True)
class TensorForms:
    """How a PyG `Data` held its tensors. Types and layouts are torch's."""

    x_dtype: Any = None  # None unless the features were a tensor
    x_layout: Any = None
    x_is_vector: bool = False
    has_x: bool = True
    matrices: dict[str, Any] = field(default_factory=dict)  # the layout of "adj" or "adj_t"
    has_edge_index: bool = True
    edge_dtypes: dict[str, Any] = field(default_factory=dict)  # of the arcs' values, by key


@dataclass(frozen=True, eq=False)
class Given:
    forms: TensorForms | None = None  # None for any source but PyG
    extras: tuple[dict[str, Any], ...] = ()  # each graph's other tensors, such as "pos"
    is_directed: bool = False  # the source was an object with one-way arcs, or of a directed class
    lost_directions: bool = False  # it was a file with one-way entries, read as undirected
    node_types: tuple[str, ...] = ()  # names for pictures
    edge_types: tuple[str, ...] = ()
    series: Series | None = None  # all of it, with its future and its labels

    def forms_alone(self) -> "Given":
        """What still holds for other edges or nodes, and can hold no label."""
        return Given(self.forms)

    def of_nodes(self, count: int) -> list[str]:
        """The keys of those other tensors of one graph that have a row for each of its nodes."""
        extras = self.extras[0] if self.extras else {}
        return [key for key, value in extras.items() if value.shape[:1] == (count,)]

    def without(self, keys: list[str]) -> "Given":
        extras = ({k: v for k, v in own.items() if k not in keys} for own in self.extras)
        return replace(self, extras=tuple(extras))
