"""Finding a form of a victim that has gradients for its edges."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from graphattack_env.core.graph import Graph
from graphattack_env.core.margins import typical_margin
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.backends.backend import Forms
from graphattack_env.victims.guard import inference
from graphattack_env.victims.model import Model
from graphattack_env.victims.operators import CaseView, EdgeOperator, GraphModel
from graphattack_env.victims.own import Own, weighted_logits
from graphattack_env.victims.probe import same
from graphattack_env.victims.series.on_windows import OnWindows
from graphattack_env.victims.subgraphs import few_edges, is_huge, sample_passes
from graphattack_env.victims.traced import Traced

CHECKED_PASSES = 8
MANY_EDGES = 50_000


class Differentiable(NamedTuple):
    module: GraphModel
    margin: float  # the typical one of its logits

    @property
    def is_unsquashed(self) -> bool:
        """Whether its logits are those from before a softmax, which the victim's may have lost."""
        return _is_unsquashed(self.module)


def find_differentiable(forms: Forms, clean: np.ndarray) -> Differentiable | None:
    """Our own form of it, or else its recorded operations, or else its own edge weights."""
    if forms.differentiable is not None:
        return Differentiable(forms.differentiable, typical_margin(clean))
    for module in _recorded_forms(forms):
        for samples in _samples(forms.model.dataset):
            if (logits := _checked_logits(module, forms.model, samples)) is not None:
                margin = typical_margin(logits if _is_unsquashed(module) else clean)
                return Differentiable(module, margin)
    if isinstance(forms.model.function, OnWindows):  # which has been tried
        return None
    if (logits := weighted_logits(forms.model)) is None:
        return None
    return Differentiable(Own(forms.model), typical_margin(logits))


def _recorded_forms(forms: Forms) -> Iterator[GraphModel]:
    if forms.purified is not None:
        yield forms.purified
    if forms.edge_filter is None and (traced := Traced.of(forms.tracer)) is not None:
        yield traced
        if not forms.model.dataset.graph.is_plain:
            yield traced.without_top_ups()


def _is_unsquashed(module: GraphModel) -> bool:
    users = (part for part in module.modules() if isinstance(part, Own | Traced))
    return any(part.model.form.squashed for part in users)


def _samples(dataset: Dataset) -> Iterator[dict[int, Subgraph]]:
    """Some cases with their inputs. A backward pass on a large graph takes much memory."""
    graph, passes = dataset.graph, sample_passes(dataset.task)
    if graph.num_parts == 1 and (is_huge(graph) or graph.num_edges > MANY_EDGES):
        yield {0: few_edges(dataset.task)}
    if not is_huge(graph):
        some = passes[:: -(-len(passes) // CHECKED_PASSES)]
        yield {int(cases[0]): dataset.subgraph(_spread(cases, graph)) for cases in some}


def _spread(cases: np.ndarray, graph: Graph) -> np.ndarray:
    """Those of a pass to check. A history's program is for one pair."""
    return cases if graph.num_parts == 1 else cases[:1]


def _checked_logits(
    module: GraphModel, model: Model, samples: dict[int, Subgraph]
) -> np.ndarray | None:
    """Its logits for the samples, if they are the plain model's and have slopes."""
    found, has_slopes = [], False
    for target, sample in samples.items():
        if not sample.edge_index.size:
            continue
        try:
            logits, expected, slopes = _trial(module, model, target, sample)
        except (RuntimeError, IndexError, ValueError):  # an operation without a derivative
            return None
        if not same(logits, expected, model.convention.features.precision):
            return None
        found.append(logits)
        has_slopes |= bool(np.nan_to_num(slopes).any())
    return np.vstack(found) if has_slopes else None


@torch.enable_grad()
def _trial(module: GraphModel, model: Model, target: int, sample: Subgraph) -> list[np.ndarray]:
    plain, inputs, task = Own(model), model.inputs(sample), model.dataset.task
    with inference(plain.modules()), torch.no_grad():
        expected = plain.logits(inputs, sample.num_predictions)
    if module.depth is not None:  # so nodes without edges add nothing but memory
        nodes = np.unique(sample.edge_index)
        sample = Subgraph(nodes, nodes.searchsorted(sample.edge_index), values=sample.values)
        expected = expected[nodes]
        inputs = model.inputs(sample)
    module = module.for_case(CaseView(task, target, sample.nodes, sample.pairs))
    weight = torch.ones(sample.edge_index.shape[1], device=inputs.x.device, requires_grad=True)
    with inference(module.modules()):
        adjacency = EdgeOperator(inputs.edge_index, weight, values=inputs.values)
        logits = module.propagate(inputs.x, adjacency, inputs.batch)
    # A plain sum of centred rows is always 0.
    unequal = torch.linspace(1, 2, len(logits)).to(logits)
    lead = (logits[:, -1] - logits[:, 0]) @ unequal
    (slopes,) = torch.autograd.grad(lead, weight, materialize_grads=True)
    return [tensor.detach().cpu().numpy() for tensor in (logits, expected, slopes)]
