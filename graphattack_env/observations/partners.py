"""The new neighbours that would move a node furthest towards another class, by the imitation."""

from typing import NamedTuple

import numpy as np

from graphattack_env.observations.effects import Evidence

POOL = 512  # for each class: the nodes that speak most for it, among which partners are sought


class Partners(NamedTuple):
    nodes: np.ndarray  # int32 (classes, classes, count): from a class to a class, best first
    pulls: np.ndarray  # (classes, classes): what the best adds to the second's lead over the first


def find_partners(evidence: Evidence, sizes: np.ndarray, among: np.ndarray, count: int) -> Partners:
    """`sizes` are the degrees with a loop."""
    messages = _messages(evidence, sizes)[among]
    classes, count = messages.shape[1], min(count, len(among))
    pool_size = min(max(POOL, count), len(among))
    nodes, pulls = np.empty((classes, classes, count), np.int32), np.empty((classes, classes))
    centre = messages.mean(axis=1)
    for rival in range(classes):
        pool = np.sort(np.argpartition(centre - messages[:, rival], pool_size - 1)[:pool_size])
        leads = messages[pool, rival] - messages[pool].T
        nodes[:, rival] = among[pool[np.argsort(-leads, axis=1, kind="stable")[:, :count]]]
        pulls[:, rival] = leads.max(axis=1)
    return Partners(nodes, pulls)


def _messages(evidence: Evidence, sizes: np.ndarray) -> np.ndarray:
    """What each node would bring to a typical new neighbour, over one hop and over two."""
    own, near = evidence.levels[:, 0], evidence.levels[:, 1]
    sends, receives = evidence.sends[:, None], evidence.receives[:, None]
    new_sizes = sizes[:, None] + (not evidence.directed)
    new_sends, new_receives = new_sizes**-evidence.spread.send, new_sizes**-evidence.spread.receive
    new_near = new_receives * (near / receives + (new_sends - sends) * own)
    return new_sends * (new_near + np.median(new_sends * new_receives) * own)


def gaps_after(
    evidence: Evidence, sizes: np.ndarray, labels: np.ndarray, partners: Partners
) -> np.ndarray:
    """About how far each node's label would lead each wanted class, given its best partner."""
    scores = evidence.levels[:, 2]
    leads = np.take_along_axis(scores, labels[:, None], axis=1) - scores
    sums = leads / evidence.receives[:, None] - partners.pulls[labels]
    return np.where(
        evidence.winning, sums * (sizes[:, None] + 1) ** -evidence.spread.receive, np.inf
    )
