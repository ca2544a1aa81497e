"""For graph labels: the graph's prediction and size, and each node's features."""

from typing import NamedTuple

import numpy as np

from graphattack_env.core.cases import NO_NODE
from graphattack_env.core.jit import helper
from graphattack_env.core.threads import parallel
from graphattack_env.observations.columns import BOUND, COMMON, FIXED
from graphattack_env.observations.observer import (
    CleanAnswers,
    Observer,
    Reach,
    WindowPlan,
    Windows,
    tamed,
)


class GraphTables(NamedTuple):
    rows: np.ndarray  # float32 (nodes, own columns)


@helper
def _fill_graphs(
    _: int, first: int, stop: int, tables: GraphTables, windows: Windows, episodes: np.ndarray
) -> None:
    for e in episodes[first:stop]:
        for slot in range(windows.sizes[e, 0]):
            row = tables.rows[windows.members[e, slot]]
            for column in range(len(row)):
                windows.nodes[e, slot, FIXED + column] = row[column]


class GraphObserver(Observer):
    columns = (
        *COMMON,
        *("confidence", "label_cos", "label_sin", "log_size"),
        *("feature_0", "feature_1", "feature_2"),
    )
    kernel = parallel(_fill_graphs)

    def prepare(self, x: np.ndarray, answers: CleanAnswers) -> GraphTables:
        sizes = np.diff(self.graph.parts)
        angle = 2 * np.pi * answers.labels / answers.winning.shape[1]
        of_graphs = [answers.confidence, np.cos(angle), np.sin(angle), np.log(sizes) / 4]

        sketch = tamed(x) @ np.random.default_rng(0).standard_normal((x.shape[1], 3), np.float32)
        spread = sketch.std(axis=0, dtype=float) + 1e-3
        sketch = (sketch - sketch.mean(axis=0, dtype=float)) / spread

        rows = np.column_stack([*(np.repeat(column, sizes) for column in of_graphs), sketch])
        return GraphTables(rows.clip(-BOUND, BOUND).astype(np.float32))

    def plan(self, reach: Reach) -> WindowPlan:
        """A graph that fits is shown in its own order, and a larger one around its main hub."""
        anchors = np.full((self.graph.num_parts, 1), NO_NODE)
        for part in np.flatnonzero(np.diff(self.graph.parts) > reach.slots).tolist():
            nodes = self.graph.nodes_in(part)
            anchors[part] = nodes.start + self.graph.degrees[nodes.start : nodes.stop].argmax()
        return super().plan(reach)._replace(anchors=anchors)
