"""Any model as a function of edge weights, by way of its recorded operations."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.features import Features
from graphattack_env.data.tensors import in_layout
from graphattack_env.victims.inputs import FeatureForm
from graphattack_env.victims.operators import CaseView, EdgeOperator, GraphModel
from graphattack_env.victims.outputs import LABELS, UnusableModel
from graphattack_env.victims.squashing import SQUASHES, unsquashed
from graphattack_env.victims.tracing import values
from graphattack_env.victims.tracing.frame import Nodes, Schedule
from graphattack_env.victims.tracing.operation import name_of
from graphattack_env.victims.tracing.program import Program
from graphattack_env.victims.tracing.relaxed import RelaxedFrame
from graphattack_env.victims.tracing.tracer import Tracer
from graphattack_env.victims.tracing.values import Space, in_order

CELLS_A_PASS = 2**24  # of one value of all arcs


class Traced(GraphModel):
    """Only the form that `for_case` returns can run."""

    linear = sparse_input = False

    def __init__(self, tracer: Tracer, program: Program) -> None:
        super().__init__()
        self.tracer, self.model = tracer, tracer.model
        steps = in_order([program.relaxed])
        self.stackable = program.global_step is None
        if self.stackable and program.output.space == Space.NODES:
            self.depth = program.output.reach
        widths = [step.width for step in steps if step.space == Space.ARCS]
        self.taped = not widths and tracer.dataset.graph.num_parts == 1
        widest = max(widths, default=1)
        self.pairs_a_pass = min(self.pairs_a_pass, CELLS_A_PASS // (2 * widest) + 1)

    @classmethod
    def of(cls, tracer: Tracer | None) -> "Traced | None":
        if tracer is None or tracer.model.form.kind == LABELS:
            return None
        program = tracer.program_for(tracer.typical_case)
        return None if program is None else cls(tracer, program)

    def feature_form(self, x: Features) -> FeatureForm:
        return self.model.convention.features

    def for_features(self) -> GraphModel | None:
        return Traced.of(self.tracer.for_features)

    def for_case(self, case: CaseView) -> GraphModel:
        if (program := self.tracer.program_for(case.target)) is None:
            raise UnusableModel(f"the model has no gradients for case {case.target}")
        return _OnNodes(self, program, case.nodes - case.task.nodes_of(case.target).start)


class _OnNodes(GraphModel):
    """It takes the graph on those nodes, or several copies of it side by side."""

    linear = sparse_input = False

    def __init__(self, traced: Traced, program: Program, nodes: np.ndarray) -> None:
        super().__init__()
        self.model, self.program = traced.model, program
        self.stackable, self.taped = traced.stackable, traced.taped
        self.pairs_a_pass = traced.pairs_a_pass
        self.ids = torch.as_tensor(nodes, device=self.model.x.device)
        steps = in_order([program.relaxed])
        self.reads_x = any(isinstance(step, values.Features) for step in steps)
        squashes = [step for step in steps if name_of(step).strip("_") in SQUASHES]
        self.squash = squashes[-1] if squashes and self.model.form.squashed else None
        self.squash_name = name_of(squashes[-1]).strip("_") if squashes else ""
        around = [] if self.squash is None else [self.squash.inputs[0], self.squash]
        self.schedule = Schedule([program.relaxed, *around])

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        output, *around = self._frame(x, adjacency, batch).run(self.schedule)
        last = None if self.squash is None else (self.squash_name, around[0], around[1])
        return unsquashed(self.model.form.of_scores, output, len(output), last)

    def _frame(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> RelaxedFrame:
        if self.program.snapshots > 1:  # which lie side by side here, and on the same nodes there
            count, edges = self.program.nodes, adjacency.edge_index
            merged = replace(adjacency, edge_index=edges % count)
            return RelaxedFrame(Nodes(None, count), merged, snapshots=edges[0] // count)
        is_whole = len(x) == len(self.ids) == self.program.nodes
        ids = None if is_whole else self.ids.repeat(len(x) // len(self.ids))
        features = in_layout(x, torch.strided) if self.reads_x else None
        return RelaxedFrame(Nodes(ids, len(x), features, batch), adjacency)
