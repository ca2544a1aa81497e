"""Observations without their padding, alone and in batches."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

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
    u, v = np.concatenate(edges).T.astype(np.int64) + np.repeat(starts[:-1], list(map(len, edges)))
    entries = (np.ones(2 * len(u), bool), (np.concatenate([u, v]), np.concatenate([v, u])))
    links = sp.csr_array(entries, (starts[-1], starts[-1]))
    arrays = (
        np.concatenate(nodes),
        np.flatnonzero(np.concatenate(masks)),
        np.repeat(np.arange(len(sizes)), sizes),
        starts,
        links.indptr,
        links.indices,
        np.array(progress),
    )
    return Batch(*(torch.as_tensor(array, device=device) for array in arrays), int(sizes.max()))  # type: ignore[call-arg, arg-type]
