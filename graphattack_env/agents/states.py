"""Observations without their padding, alone and in batches."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.jit import kernel
from graphattack_env.envs.episodes import Observation


class State(NamedTuple):
    nodes: np.ndarray  # (nodes, columns)
    mask: np.ndarray  # (nodes,)
    edges: np.ndarray  # (edges, 2)
    progress: np.ndarray  # (3,)


class Batch(NamedTuple):
    """Many windows as one graph. Its nodes are the real slots of each window in turn."""

    nodes: Tensor  # (nodes, columns)
    legal: Tensor  # the nodes that may be picked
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
    starts = np.concatenate([[0], np.cumsum(sizes)])
    counts = np.fromiter(map(len, edges), np.int64, len(edges))
    ends = np.concatenate(edges)
    if len(ends) and (ends.min() < 0 or (ends.max(axis=1) >= np.repeat(sizes, counts)).any()):
        raise ValueError("an edge of the observation has an end that is not among its nodes")
    rows, neighbours = np.zeros(starts[-1] + 2, np.int64), np.empty(ends.size, np.int64)
    _sort_arcs(ends, np.repeat(starts[:-1], counts), rows, neighbours)
    arrays = (
        np.concatenate(nodes),
        np.flatnonzero(np.concatenate(masks)),
        np.repeat(np.arange(len(sizes)), sizes),
        starts,
        rows[:-1],
        neighbours,
        np.array(progress),
    )
    return Batch(*(torch.as_tensor(array, device=device) for array in arrays), int(sizes.max()))  # type: ignore[call-arg, arg-type]


@kernel
def _sort_arcs(
    edges: np.ndarray, offsets: np.ndarray, rows: np.ndarray, neighbours: np.ndarray
) -> None:
    """A counting sort of both arcs of each edge. `rows` starts as zeros, one too many."""
    for i in range(len(edges)):
        for end in range(2):
            rows[offsets[i] + edges[i, end] + 2] += 1
    for v in range(2, len(rows)):
        rows[v] += rows[v - 1]
    for i in range(len(edges)):
        for end in range(2):
            place = offsets[i] + edges[i, end] + 1
            neighbours[rows[place]] = offsets[i] + edges[i, 1 - end]
            rows[place] += 1
