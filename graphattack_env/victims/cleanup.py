"""Refusing a model for which the simple, undirected, bare graph is another graph than its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.arcs import Arcs
from graphattack_env.core.flips import edge_flips, no_flips
from graphattack_env.victims.calling import EDGE_VALUES, Inputs
from graphattack_env.victims.model import Model
from graphattack_env.victims.outputs import UnusableModel
from graphattack_env.victims.probe import same
from graphattack_env.victims.subgraphs import sample_passes

MOST_ADDITIONS = 1000


@dataclass(frozen=True)
class CleanupCheck:
    """Runs a model on a graph as it was supplied and as it is attacked, under the same edits."""

    model: Model
    supplied: Arcs

    def try_out(self) -> None:
        """On every clean graph, and on some with few, most and all of their edges changed."""
        task, graph = self.model.dataset.task, self.model.dataset.graph
        for cases in task.passes(np.arange(task.num_cases)):
            self.confirm(cases, no_flips())
        rng = np.random.default_rng(0)
        for cases in sample_passes(task):
            nodes = task.nodes_of(cases[0])
            entries = graph.rows(np.arange(nodes.start, nodes.stop))
            edges = rng.permutation(entries[:, entries[0] < entries[1]].T)
            drawn = rng.integers(nodes.start, nodes.stop, (min(len(nodes), MOST_ADDITIONS), 2))
            new = np.unique(np.sort(drawn), axis=0)
            in_one_part = graph.part_of(new[:, 0]) == graph.part_of(new[:, 1])
            new = new[in_one_part & (new[:, 0] < new[:, 1]) & ~graph.has_edges(new)]
            for pairs in (edges[::8], edges[::2], edges, new):
                self.confirm(cases, edge_flips(pairs))

    def confirm(self, cases: np.ndarray, flips: np.ndarray) -> None:
        """Raise `UnusableModel` if the clean-up changes one pass's outputs under some flips."""
        model, dataset = self.model, self.model.dataset
        subgraph, nodes = dataset.subgraph(cases, flips), dataset.task.nodes_of(cases[0])
        cleaned = model.numpy(subgraph)
        ends, ids = dataset.graph.edited_arcs(nodes, flips, self.supplied)
        bare = model.inputs(subgraph._replace(edge_index=ends - nodes.start))
        for inputs in self._ways(bare, self._values(ids)):
            try:
                logits = model.form.logits(model.output(inputs), subgraph.num_predictions)
            except Exception:  # so this is not how the user calls it
                continue
            if not same(logits.cpu().numpy(), cleaned, model.convention.features.precision):
                raise _refusal(dataset.given.changes, edited=len(flips) > 0)

    def _values(self, ids: np.ndarray) -> dict[str, Tensor]:
        """A new edge has weight 1 and the first edge's attributes."""
        if not self.supplied.ends.size:
            return {}
        new = {key: rows[0] for key, rows in self.supplied.values.items()}
        values = self.supplied.values_of(ids, new | {"edge_weight": np.ones(1)})
        return {key: self._tensor(key, rows) for key, rows in values.items()}

    def _tensor(self, key: str, values: np.ndarray) -> Tensor:
        form, tensor = self.model.convention.features, torch.as_tensor(values)
        real = tensor.is_floating_point() or key == "edge_weight"
        return tensor.to(form.device, form.precision if real else tensor.dtype)

    def _ways(self, bare: Inputs, values: dict[str, Tensor]) -> Iterator[Inputs]:
        """Each way in which the user might pass the edges' values, and none."""
        convention, signature = self.model.convention, self.model.convention.signature
        yield bare
        if convention.as_data and values:
            yield replace(bare, weight=values.get("edge_weight"), extras=bare.extras | values)
        if convention.as_data:
            return
        free = [name for name in signature.names[2:] if name not in ("batch", *bare.extras)][:2]
        free = [name for name in free if name in (*signature.optional, "edge_weight")]
        for key, value in values.items():
            if key in EDGE_VALUES and convention.matrix is not None:
                yield replace(bare, weight=value)
            if key in signature.names or signature.any_keyword:
                yield replace(bare, keywords={key: value})
            if key in signature.names:
                continue
            for name in free:
                if key in EDGE_VALUES or name not in EDGE_VALUES:
                    yield replace(bare, keywords={name: value})
            if key in EDGE_VALUES and signature.any_positional:
                yield replace(bare, arguments=(value,))


def _refusal(changes: tuple[str, ...], edited: bool) -> UnusableModel:
    return UnusableModel(
        "attacks need a simple, undirected, unweighted graph without edge attributes, and making "
        f"it so ({'; '.join(changes)}) changes the model's outputs"
        f"{' once edges are edited' if edited else ''}. The result would be about another graph. "
        "To judge the model on that one, load it with ga.load_dataset(..., simplify=True)"
    )
