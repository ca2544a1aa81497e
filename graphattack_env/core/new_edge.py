"""The values that an added arc gets."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphattack_env.core.arcs import Values


@dataclass(frozen=True, eq=False)
class NewEdge:
    """The same for every arc. A key that it lacks has no known value."""

    row: Values = field(default_factory=dict)
    given: Any = field(default=None, kw_only=True)  # the keyword `new_edge`, if it comes from that

    @property
    def keys(self) -> list[str]:
        return list(self.row)

    def values(self, ends: np.ndarray) -> Values:
        """For some new arcs, shape (2, arcs), as numbered in the whole graph."""
        count = ends.shape[1]
        return {key: np.broadcast_to(row, (count, *row.shape)) for key, row in self.row.items()}
