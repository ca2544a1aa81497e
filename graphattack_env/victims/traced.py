"""Any model as a function of edge weights, by way of its recorded operations."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.features import Features
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.tensors import in_layout
from graphattack_env.victims.inputs import FeatureForm, ValueForm
from graphattack_env.victims.operators import CaseView, EdgeOperator, GraphModel
from graphattack_env.victims.outputs import LABELS, UnusableModel
from graphattack_env.victims.squashing import SQUASHES, unsquashed
from graphattack_env.victims.tracing import values
from graphattack_env.victims.tracing.frame import Nodes, Schedule
from graphattack_env.victims.tracing.operation import name_of
from graphattack_env.victims.tracing.paired import PairedFrame, is_for_the_tape
from graphattack_env.victims.tracing.program import Program
from graphattack_env.victims.tracing.relaxed import RelaxedFrame
from graphattack_env.victims.tracing.tracer import Tracer
from graphattack_env.victims.tracing.values import Space, in_order

CELLS_A_PASS = 2**24  # of one value of all arcs
KEPT_WIDER = 8  # programs for other numbers of nodes


class Traced(GraphModel):
    """Only the form that `for_case` returns can run."""

    linear = sparse_input = False

    def __init__(self, tracer: Tracer, program: Program, tops_up: bool = True) -> None:
        super().__init__()
        self.tracer, self.model, self.tops_up = tracer, tracer.model, tops_up
        steps = in_order([program.relaxed(tops_up)])
        self.stackable = program.global_step is None and program.output.space != Space.PAIRS
        if self.stackable and program.output.space == Space.NODES:
            self.depth = program.output.reach
        widths = [step.width for step in steps if step.space == Space.ARCS]
        self.taped = is_for_the_tape(steps) and tracer.dataset.graph.num_parts == 1
        self._wider: dict[int, Traced] = {}
        widest = max(widths, default=1)
        self.pairs_a_pass = min(self.pairs_a_pass, CELLS_A_PASS // (2 * widest) + 1)

    @classmethod
    def of(cls, tracer: Tracer | None) -> "Traced | None":
        if tracer is None or tracer.model.form.kind == LABELS:
            return None
        program = tracer.program_for(tracer.typical_case)
        return None if program is None else cls(tracer, program)

    def without_top_ups(self) -> "Traced":
        """For a directed graph, in which a node that no arc enters may still send its degree."""
        program = self.tracer.program_for(self.tracer.typical_case)
        assert program is not None
        return Traced(self.tracer, program, tops_up=False)

    def value_form(self, dataset: Dataset, features: FeatureForm) -> ValueForm:
        return self.model.convention.values

    def feature_form(self, x: Features) -> FeatureForm:
        return self.model.convention.features

    def for_features(self) -> GraphModel | None:
        found = Traced.of(self.tracer.for_features)
        return found if found is None or self.tops_up else found.without_top_ups()

    def for_more_nodes(self, count: int) -> GraphModel:
        """An operation on the whole graph holds the number of nodes, so it is recorded again."""
        if self.stackable:
            return self
        if count not in self._wider:
            data = self.tracer.dataset
            wide = data.with_more_nodes(data.x[np.zeros(count, int)])
            found = Traced.of(replace(self.tracer, model=self.model.on(wide), dataset=wide))
            if found is None:
                raise UnusableModel("the model has no gradients once it has more nodes")
            self._wider = dict(list(self._wider.items())[-KEPT_WIDER:])
            self._wider[count] = found if self.tops_up else found.without_top_ups()
        return self._wider[count]

    def for_case(self, case: CaseView) -> GraphModel:
        if (program := self.tracer.program_for(case.target)) is None:
            raise UnusableModel(f"the model has no gradients for case {case.target}")
        return _OnNodes(self, program, case)


class _OnNodes(GraphModel):
    """It takes the graph on those nodes, or several copies of it side by side."""

    linear = sparse_input = False

    def __init__(self, traced: Traced, program: Program, case: CaseView) -> None:
        super().__init__()
        self.model, self.program = traced.model, program
        self.stackable, self.taped = traced.stackable, traced.taped
        self.pairs_a_pass = traced.pairs_a_pass
        device, relaxed = self.model.x.device, program.relaxed(traced.tops_up)
        self.ids = torch.as_tensor(
            case.nodes - case.task.nodes_of(case.target).start, device=device
        )
        self.has_all_nodes = len(self.ids) == program.nodes == self.ids[-1] + 1
        self.ids[self.ids >= program.nodes] = 0  # a new node gets the first one's row of any table
        self.pairs = None if case.pairs is None else torch.tensor(case.pairs.T, device=device)
        self.is_simple, steps = traced.tracer.dataset.graph.is_simple, in_order([relaxed])
        self.reads_x = any(isinstance(step, values.Features) for step in steps)
        squashes = [step for step in steps if name_of(step).strip("_") in SQUASHES]
        self.squash = squashes[-1] if squashes and self.model.form.squashed else None
        self.squash_name = name_of(squashes[-1]).strip("_") if squashes else ""
        around = [] if self.squash is None else [self.squash.inputs[0], self.squash]
        self.schedule = Schedule([relaxed, *around])

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        output, *around = self._frame(x, adjacency, batch).run(self.schedule)
        last = None if self.squash is None else (self.squash_name, around[0], around[1])
        return unsquashed(self.model.form.of_scores, output, len(output), last)

    def _frame(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> RelaxedFrame:
        if self.program.snapshots > 1:  # which lie side by side here, and on the same nodes there
            count, edges = self.program.nodes, adjacency.edge_index
            merged = replace(adjacency, edge_index=edges % count)
            return RelaxedFrame(Nodes(None, count), merged, snapshots=edges[0] // count)
        is_whole = len(x) == len(self.ids) and self.has_all_nodes
        ids = None if is_whole else self.ids.repeat(len(x) // len(self.ids))
        features = in_layout(x, torch.strided) if self.reads_x else None
        nodes = Nodes(ids, len(x), features, batch, self.pairs)
        return RelaxedFrame(nodes, adjacency) if self.is_simple else PairedFrame(nodes, adjacency)
