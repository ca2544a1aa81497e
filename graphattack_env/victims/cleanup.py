"""Refusing a model for which the simple, undirected, bare graph is another graph than its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.given import Uncleaned
from graphattack_env.core.graph import as_flips
from graphattack_env.core.order import both_directions
from graphattack_env.victims.batches import edited_input, sample_graphs
from graphattack_env.victims.calling import EDGE_VALUES, Inputs
from graphattack_env.victims.model import Model
from graphattack_env.victims.outputs import UnusableModel
from graphattack_env.victims.probe import same

MOST_ADDITIONS = 1000


@dataclass(frozen=True)
class CleanupCheck:
    """Runs a model on a graph as it was supplied and as it is attacked, under the same edits."""

    model: Model
    uncleaned: Uncleaned

    def try_out(self) -> None:
        """On every clean graph, and on some with few, most and all of their edges changed."""
        dataset, rng = self.model.dataset, np.random.default_rng(0)
        for case in range(len(dataset.graph.spans)):
            self.confirm(case, as_flips())
        for case in sample_graphs(dataset):
            nodes = dataset.graph.nodes_of(case)
            entries = dataset.graph.rows(np.arange(nodes.start, nodes.stop))
            edges = rng.permutation(as_flips(entries[:, entries[0] < entries[1]].T))
            drawn = rng.integers(nodes.start, nodes.stop, (min(len(nodes), MOST_ADDITIONS), 2))
            new = np.unique(np.sort(as_flips(drawn)), axis=0)
            new = new[(new[:, 0] < new[:, 1]) & ~dataset.graph.has_edges(new)]
            for flips in (edges[::8], edges[::2], edges, new):
                self.confirm(case, flips)

    def confirm(self, case: int, flips: np.ndarray) -> None:
        """Raise `UnusableModel` if the clean-up changes the model's outputs under some flips."""
        model, piece = self.model, edited_input(self.model.dataset, case, flips)
        cleaned = model.numpy(piece)
        entries, values = self._as_supplied(case, flips)
        for inputs in self._ways(model.inputs(piece._replace(edge_index=entries)), values):
            try:
                supplied = model.form.logits(model.output(inputs), piece.rows).cpu().numpy()
            except Exception:  # so this is not how the user calls it
                continue
            if not same(supplied, cleaned, model.convention.features.precision):
                raise refusal(self.uncleaned, edited=len(flips) > 0)

    @cached_property
    def _starts(self) -> np.ndarray:
        """Where each graph's entries start."""
        graph = self.model.dataset.graph
        owners = graph.part_of(self.uncleaned.entries[0]).clip(0)
        return np.searchsorted(owners, np.arange(len(graph.spans) + 1))

    def _as_supplied(self, case: int, flips: np.ndarray) -> tuple[np.ndarray, dict[str, Tensor]]:
        """The entries and their values. A new edge has weight 1 and another edge's attributes."""
        dataset, entries = self.model.dataset, self.uncleaned.entries
        graph, part = dataset.graph, case if dataset.graph.task == "graph" else 0
        flips = graph.structural(flips)
        kept = np.arange(self._starts[part], self._starts[part + 1])
        kept = kept[~np.isin(graph.keys(entries[:, kept].T), graph.keys(flips))]
        new = both_directions(flips[~graph.has_edges(flips)])
        edges = np.hstack([entries[:, kept], new])
        sorting = dataset.given.order.sorting(edges)
        values = {}
        for key, rows in self.uncleaned.values.items() if entries.size else ():
            filler = np.ones_like(rows[:1]) if key == "edge_weight" else rows[:1]
            joined = np.concatenate([rows[kept], filler.repeat(new.shape[1], axis=0)])
            values[key] = self._tensor(key, joined[sorting])
        return edges[:, sorting] - graph.nodes_of(case).start, values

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


def refusal(uncleaned: Uncleaned, edited: bool) -> UnusableModel:
    return UnusableModel(
        "attacks need a simple, undirected, unweighted graph without edge attributes, and making "
        f"it so ({'; '.join(uncleaned.changes)}) changes the model's outputs"
        f"{' once edges are edited' if edited else ''}. The result would be about another graph. "
        "To judge the model on that one, load it with ga.load_dataset(..., simplify=True)"
    )
