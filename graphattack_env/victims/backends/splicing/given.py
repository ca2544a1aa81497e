"""What the arcs of a batch of queries hold, in a graph that is not simple.

Kernels list the slots of `Graph.paired`. This says which arc lies in each, and what its values are.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.arcs import NEW, EditedArcs
from graphattack_env.core.flips import EDGE, KIND, WIDTH, is_edge, keep_in_batch, pair_keys
from graphattack_env.core.graph import Graph, are_joined
from graphattack_env.core.jit import intp, kernel
from graphattack_env.core.pairing import ABSENT
from graphattack_env.core.walks import Adjacency, flip_count, has_edge, is_flipped
from graphattack_env.victims.inputs import ValueForm
from graphattack_env.victims.tracing.values import Given, Space


def slots_of(graph: Graph) -> Adjacency:
    """The adjacency whose entries a program's arcs are."""
    return graph.adjacency if graph.is_simple else graph.paired.adjacency


def flips_of_slots(graph: Graph, batch: np.ndarray) -> np.ndarray:
    """What a batch of flips of edges or arcs does to that adjacency.

    An arc that goes leaves its slot empty, and one that comes takes its reverse's if there is one.
    """
    if not graph.directed:
        return batch
    is_new = is_edge(batch)
    is_new[is_new] = ~are_joined(graph.adjacency, batch[is_new].reshape(-1, WIDTH))
    keys = pair_keys(batch)
    is_new &= ~np.tril(keys[:, :, None] == keys[:, None, :], -1).any(axis=2)
    edges = batch.copy()
    edges[..., KIND] = EDGE
    return keep_in_batch(edges, is_new)


class Listing(NamedTuple):
    """Some nodes and the slots in their rows. Nodes are numbered as in the whole graph."""

    nodes: np.ndarray
    queries: np.ndarray  # of each node
    offsets: np.ndarray  # where each node's slots start
    sources: np.ndarray
    slots: np.ndarray  # or NEW


@kernel
def _find_arcs(
    slots_graph: Adjacency,
    flippable: Adjacency,
    clean: np.ndarray,
    listing: Listing,
    batch: np.ndarray,
    reverse: bool,
    arcs: EditedArcs,
) -> None:
    """`clean` has the arc in each slot of the clean graph: into the row's node, or out of it."""
    for row in range(len(listing.nodes)):
        node, padded = intp(listing.nodes[row]), batch[listing.queries[row]]
        flips = padded[: flip_count(padded)]
        for i in range(listing.offsets[row], listing.offsets[row + 1]):
            slot, other = listing.slots[i], intp(listing.sources[i])
            u, v = (node, other) if reverse else (other, node)
            arcs.ends[0, i], arcs.ends[1, i] = u, v
            arcs.ids[i] = ABSENT if slot == NEW else clean[slot]
            if is_flipped(flips, u, v):
                is_a_repeat = (
                    slot > slots_graph.indptr[node] and slots_graph.indices[slot - 1] == other
                )
                arcs.ids[i] = ABSENT if is_a_repeat or has_edge(flippable, u, v) else NEW


@dataclass(frozen=True)
class ListedArcs:
    """Answers a frame's questions about a listing. `batch` has the flips of edges or of arcs."""

    graph: Graph
    form: ValueForm
    listing: Listing
    batch: np.ndarray
    _found: dict[bool, EditedArcs] = field(default_factory=dict)

    def __call__(self, value: Given) -> Tensor:
        arcs = self._loops(value.copy) if value.space == Space.NODES else self._arcs(value.reverse)
        if value.name is None:
            return torch.from_numpy(arcs.ids != ABSENT).to(self.form.device)
        return self.form.tensor(value.name, self.graph.values_of(arcs, [value.name])[value.name])

    def _loops(self, copy: int) -> EditedArcs:
        nodes = self.listing.nodes
        return EditedArcs(np.stack([nodes, nodes]), self.graph.paired.loops[copy, nodes])

    def _arcs(self, reverse: bool) -> EditedArcs:
        if reverse not in self._found:
            paired, count = self.graph.paired, len(self.listing.slots)
            arcs = EditedArcs(np.empty((2, count), np.int64), np.empty(count, np.int64))
            listing = Listing(*(np.ascontiguousarray(part, np.int32) for part in self.listing))
            clean, batch = (
                paired.reverses if reverse else paired.arcs,
                np.ascontiguousarray(self.batch),
            )
            _find_arcs(paired.adjacency, self.graph.flippable, clean, listing, batch, reverse, arcs)
            self._found[reverse] = arcs
        return self._found[reverse]
