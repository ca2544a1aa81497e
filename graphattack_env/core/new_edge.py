"""The values that an added arc gets."""

from dataclasses import dataclass, field

import numpy as np

from graphattack_env.core.arcs import Values


@dataclass(frozen=True, eq=False)
class NewEdge:
    """The same for every arc. A key that it lacks has no known value."""

    row: Values = field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        return list(self.row)

    def values(self, ends: np.ndarray) -> Values:
        """For some new arcs, shape (2, arcs), as numbered in the whole graph."""
        count = ends.shape[1]
        return {key: np.broadcast_to(row, (count, *row.shape)) for key, row in self.row.items()}
