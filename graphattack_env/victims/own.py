"""The user's model behind the interface of ours, for gradients, purifiers and training."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.core.features import Features
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.tensors import rows_of
from graphattack_env.victims.calling import Inputs
from graphattack_env.victims.guard import inference
from graphattack_env.victims.inputs import FeatureForm, ValueForm
from graphattack_env.victims.model import Model
from graphattack_env.victims.operators import CaseView, EdgeOperator, GraphModel
from graphattack_env.victims.outputs import LABELS, LOGITS, VALUES, as_logits
from graphattack_env.victims.probe import same
from graphattack_env.victims.squashing import LastSquash, unsquashed
from graphattack_env.victims.subgraphs import few_edges, is_huge, sample_passes


class Own(GraphModel):
    """Its modules are shared, not copied. `extras` are the user's other tensors for one graph."""

    taped = linear = sparse_input = False

    def __init__(
        self, model: Model, extras: dict[str, Tensor] | None = None, pairs: Tensor | None = None
    ) -> None:
        super().__init__()
        self.model, self.parts = model, nn.ModuleList(model.modules)
        self.extras, self.pairs = extras or {}, pairs

    def feature_form(self, x: Features) -> FeatureForm:
        return self.model.convention.features

    def value_form(self, dataset: Dataset, features: FeatureForm) -> ValueForm:
        return self.model.convention.values

    def for_case(self, case: CaseView) -> GraphModel:
        extras = self.model.extras(case.nodes[0])
        pairs = None if case.pairs is None else torch.tensor(case.pairs, device=self.model.x.device)
        return Own(self.model, extras, pairs) if extras or pairs is not None else self

    def propagate(self, x: Tensor, adjacency: EdgeOperator, batch: Tensor | None) -> Tensor:
        convention = self.model.convention
        if adjacency.weight is not None and not convention.takes_weights:
            adjacency = replace(adjacency.keeping(adjacency.weight > 0), weight=None)
        arcs = adjacency.keeping(_sorting(adjacency.edge_index, self.model.dataset.graph.sorted_by))
        if arcs.weight is not None:
            arcs = replace(arcs, weight=arcs.weight.to(convention.features.precision))
        graphs = 0 if batch is None else int(batch[-1]) + 1
        if batch is None or graphs == 1 or convention.takes_batches:
            inputs = Inputs(
                x, arcs.edge_index, batch, arcs.weight, self.extras, self.pairs, values=arcs.values
            )
            count = graphs or len(x) if self.pairs is None else self.pairs.shape[1]
            return self.logits(inputs, count)
        rows, start = [], 0
        for graph, size in enumerate(batch.bincount().tolist()):
            own = arcs.keeping(batch[arcs.edge_index[0]] == graph)
            features = rows_of(x, np.arange(start, start + size))
            inputs = Inputs(
                features,
                own.edge_index - start,
                batch.new_zeros(size),
                own.weight,
                values=own.values,
            )
            rows.append(self.logits(inputs, 1))
            start += size
        return torch.cat(rows)

    def logits(self, inputs: Inputs, rows: int) -> Tensor:
        """Those from before any last softmax or sigmoid."""
        model, form = self.model, self.model.form
        if form.kind in (LOGITS, VALUES) and not form.squashed:
            return as_logits(form.unchecked(model.convention.call(model.function, inputs), rows))
        with LastSquash() as squash:
            output = model.convention.call(model.function, inputs)
        return unsquashed(form, output, rows, squash.last if form.squashed else None)


def _sorting(edge_index: Tensor, rows: tuple[int, ...]) -> Tensor | slice:
    """As `Arcs.sorting`, in operations that a tracer can follow."""
    if not rows:
        return slice(None)
    keys = edge_index[rows[0]]
    for row in rows[1:]:
        keys = keys * 2**31 + edge_index[row]
    return keys.argsort(stable=True)


def weighted_logits(model: Model) -> np.ndarray | None:
    """Its logits for a sample, if it is differentiable in edge weights of which 0 means no edge."""
    if not model.convention.takes_weights or model.form.kind == LABELS:
        return None
    try:
        trials = [_trial(model, cases) for cases in sample_passes(model.dataset.task)]
    except (RuntimeError, TypeError, ValueError, AssertionError):  # it cannot take the weights
        return None
    clean, zeroed, removed, slopes = (np.concatenate(part) for part in zip(*trials, strict=True))
    usable = same(zeroed, removed, model.convention.features.precision)
    return clean if usable and np.isfinite(slopes).all() and slopes.any() else None


@torch.enable_grad()
def _trial(model: Model, cases: np.ndarray) -> list[np.ndarray]:
    """Logits when clean, with some weights at 0 and without those edges; and the slopes."""
    graph = model.dataset.graph
    subgraph = few_edges(model.dataset.task) if is_huge(graph) else model.dataset.subgraph(cases)
    own = Own(model).for_case(
        CaseView(model.dataset.task, cases[0], subgraph.nodes, subgraph.pairs)
    )
    inputs = model.inputs(subgraph)
    x, edges, batch = inputs.x, EdgeOperator(inputs.edge_index, values=inputs.values), inputs.batch
    kept = inputs.edge_index.sum(0) % 3 != 0
    kept |= inputs.edge_index[0] == inputs.edge_index[1]
    weight = kept.float().requires_grad_()
    with inference(own.modules()):
        zeroed = own.propagate(x, replace(edges, weight=weight), batch)
        with torch.no_grad():
            clean = own.propagate(x, edges, batch)
            removed = own.propagate(x, edges.keeping(kept), batch)
    lead = (zeroed[:, -1] - zeroed[:, 0]).sum()
    (slopes,) = torch.autograd.grad(lead, weight, materialize_grads=True)
    return [tensor.detach().cpu().numpy() for tensor in (clean, zeroed, removed, slopes)]
