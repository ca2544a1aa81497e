"""Observations without their padding, alone and in batches."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.jit import kernel
from graphattack_env.envs.episodes import Observation
from graphattack_env.observations.columns import FIRST, SECOND, TARGET

ANCHORS = [FIRST, SECOND, TARGET]  # columns that each single out one node


class State(NamedTuple):
    nodes: np.ndarray  # (nodes, columns)
    mask: np.ndarray  # (nodes,)
    edges: np.ndarray  # (edges, 2)
    progress: np.ndarray  # (3,)


class Batch(NamedTuple):
    """Many windows as one graph. Its nodes are the real slots of each window in turn."""

    nodes: Tensor  # (nodes, columns)
    legal: Tensor  # the nodes that may be picked
    anchors: Tensor  # (2, k): the nodes that are singled out, and by which of the `ANCHORS`
    owner: Tensor  # (nodes,): the window of each node
    starts: Tensor  # (windows + 1,): the first node of each window
    rows: Tensor  # (nodes + 1,) and
    neighbours: Tensor  # (2 * edges,): the adjacency in CSR form
    progress: Tensor  # (windows, 3)
    slots: int  # the size of the largest window


def unpad(observation: Observation, which: Iterable[int]) -> list[State]:
    """Copies of some rows of a vector observation."""
    masks, sizes = observation["action_mask"], observation["sizes"].astype(int).tolist()
    nodes = observation["nodes"].reshape(*masks.shape, -1)
    edges = observation["edges"].reshape(len(masks), -1, 2)
    return [
        State(
            nodes[e, : sizes[e][0]].copy(),
            masks[e, : sizes[e][0]].copy(),
            edges[e, : sizes[e][1]].astype(np.int16),
            observation["progress"][e].copy(),
        )
        for e in which
    ]


def collate(states: Sequence[State], device: torch.device) -> Batch:
    nodes, masks, edges, progress = zip(*states, strict=True)
    sizes = np.fromiter(map(len, masks), np.int64, len(masks))
    counts = np.fromiter(map(len, edges), np.int64, len(edges))
    ends = np.concatenate(edges).astype(np.int64)
    if not _renumber(ends, counts, sizes):
        raise ValueError("an edge of the observation has an end that is not among its nodes")
    legal = np.flatnonzero(np.concatenate(masks))
    rows = np.concatenate(nodes)
    anchors = np.array(np.divmod(np.flatnonzero(rows.take(ANCHORS, axis=1) > 0.5), len(ANCHORS)))
    return batch_of(rows, legal, anchors, sizes, ends, np.array(progress), device)


def batch_of(
    nodes: np.ndarray,
    legal: np.ndarray,
    anchors: np.ndarray,
    sizes: np.ndarray,
    edges: np.ndarray,
    progress: np.ndarray,
    device: torch.device,
) -> Batch:
    """The ends of the edges are rows of `nodes`."""
    starts = np.concatenate([[0], np.cumsum(sizes)])
    rows, neighbours = np.zeros(starts[-1] + 2, np.int64), np.empty(edges.size, np.int64)
    _sort_arcs(edges, rows, neighbours)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    arrays = (nodes, legal, anchors, owners, starts, rows[:-1], neighbours, progress)
    return Batch(*(torch.as_tensor(array, device=device) for array in arrays), int(sizes.max()))  # type: ignore[call-arg, arg-type]


@kernel
def _renumber(edges: np.ndarray, counts: np.ndarray, sizes: np.ndarray) -> bool:
    """Turn the slots of each window into nodes of the batch. False if one is out of range."""
    first_edge = first_node = 0
    for window in range(len(sizes)):
        for i in range(first_edge, first_edge + counts[window]):
            for end in range(2):
                if not 0 <= edges[i, end] < sizes[window]:
                    return False
                edges[i, end] += first_node
        first_edge += counts[window]
        first_node += sizes[window]
    return True


@kernel
def _sort_arcs(edges: np.ndarray, rows: np.ndarray, neighbours: np.ndarray) -> None:
    """A counting sort of both arcs of each edge. `rows` starts as zeros, one too many."""
    for i in range(len(edges)):
        for end in range(2):
            rows[edges[i, end] + 2] += 1
    for v in range(2, len(rows)):
        rows[v] += rows[v - 1]
    for i in range(len(edges)):
        for end in range(2):
            place = edges[i, end] + 1
            neighbours[rows[place]] = edges[i, 1 - end]
            rows[place] += 1
