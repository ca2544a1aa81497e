"""A link model's encoder on spliced subgraphs, and its decoder on the two rows that those give."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.progress import working
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import EdgeFilter, Forms
from graphattack_env.victims.backends.recorded import Recorded
from graphattack_env.victims.backends.spliced import Watch, is_local, queries_for_depth
from graphattack_env.victims.tracing.frame import Frame, Nodes, Schedule
from graphattack_env.victims.tracing.tracer import Tracer
from graphattack_env.victims.tracing.values import STATIC, AtEnd, Space, Value, in_order


class SplicedPairs(Recorded):
    search_limit = 50_000_000

    def __init__(self, tracer: Tracer, edge_filter: EdgeFilter | None = None) -> None:
        super().__init__(tracer, edge_filter)
        output = self.program.output
        steps = in_order([output], lambda value: value.space == Space.NODES)
        self.ends = [step for step in steps if isinstance(step, AtEnd) and step.reach != STATIC]
        self.decoder = Schedule([output], lambda value: value in self.ends)
        with working("Running the model on the clean graph"), torch.no_grad():
            embeddings = dict.fromkeys(end.inputs[0] for end in self.ends)
            self.splicers = {value: self.splicer_of(value) for value in embeddings}
            self.watches = [Watch(guard, self) for guard in self.program.guards]

    @classmethod
    def of(cls, forms: Forms, dataset: Dataset) -> "SplicedPairs | None":
        if forms.tracer is None or not is_local(forms.tracer, Space.PAIRS):
            return None
        try:
            return cls(forms.tracer, forms.edge_filter)
        except (IndexError, RuntimeError):  # an operation fails on the rows of some chunk
            return None

    @cached_property
    def queries_a_case(self) -> int:
        depths = (splicer.depth for splicer in self.splicers.values())
        return queries_for_depth(self.graph, max(depths, default=0))

    def __str__(self) -> str:
        return "spliced subgraphs"

    def outputs(self, targets: np.ndarray, batch: np.ndarray) -> tuple[Tensor, np.ndarray]:
        holds = self.holds_for_counts(batch)
        for watch in self.watches:
            holds &= watch.holds(batch)
        pairs = self.tracer.dataset.task.cases.centres[targets]
        nodes = Nodes(
            None, self.graph.num_nodes, pairs=torch.from_numpy(pairs).to(self.model.x.device)
        )
        nothing = torch.zeros(0, dtype=torch.long)
        frame = Frame(nodes, nothing, nothing)
        for value in self.splicers:
            frame.results |= self._at_ends(value, pairs, batch)
        return frame.run(self.decoder)[0], holds

    def _at_ends(self, value: Value, pairs: np.ndarray, batch: np.ndarray) -> dict[Value, Tensor]:
        """One run of the splicer serves both ends."""
        ends = [end for end in self.ends if end.inputs[0] == value]
        nodes = np.concatenate([pairs[:, end.end] for end in ends])
        changed = self.splicers[value].changed(nodes, np.concatenate([batch] * len(ends)))
        rows = torch.cat([part.rows for part in changed]).chunk(len(ends))
        return dict(zip(ends, rows, strict=True))
