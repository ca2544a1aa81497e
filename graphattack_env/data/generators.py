"""Data sets that are made on the spot, so that everything works offline."""

from collections.abc import Callable

import networkx as nx
import numpy as np

from graphattack_env.core.settings import at_least, check
from graphattack_env.data.splits import Split, stratified_split
from graphattack_env.data.supplied import Supplied, check_size, components_of


def sbm(
    split_seed: int,
    nodes: int = 2000,
    degree: int = 4,
    classes: int = 4,
    features: int = 32,
    homophily: float = 0.8,
    hubs: bool = False,
    seed: int = 0,
) -> Supplied:
    """Communities with noisy features. With `hubs`, degrees follow a power law of exponent 3."""
    check(bool, hubs=hubs)
    check(at_least(2), classes=classes)
    check(at_least(1), degree=degree, features=features)
    check(at_least(10 * max(classes, degree)), nodes=nodes)
    count = nodes * degree // 2
    check_size(nodes, count, features)
    rng = np.random.default_rng(seed)
    y = np.arange(nodes) % classes

    def ranks(size: int, among: np.ndarray | int) -> np.ndarray:
        return (rng.random(size) ** (2 if hubs else 1) * among).astype(np.int64)

    keys = np.empty(0, np.int64)
    while len(keys) < count:  # draw again for the loops and repeats
        u = ranks(count - len(keys), nodes)
        group = np.where(rng.random(len(u)) < homophily, y[u], rng.integers(classes, size=len(u)))
        v = ranks(len(u), np.bincount(y)[group]) * classes + group
        keys = np.concatenate([keys, (np.minimum(u, v) * nodes + np.maximum(u, v))[u != v]])
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) > 0]

    # Averaging over more neighbours removes more noise, so denser graphs get a weaker signal.
    centres = rng.standard_normal((classes, features), np.float32)
    centres *= 2 / np.sqrt(degree) / np.linalg.norm(centres, axis=1, keepdims=True)
    x = rng.standard_normal((nodes, features), np.float32) + centres[y]
    val, test = min(nodes * 3 // 20, 500), min(nodes * 3 // 10, 1000)
    order = np.random.default_rng(split_seed).permutation(nodes)
    parts = np.split(order, np.cumsum([nodes // 10, val, test]))[:3]
    edges = np.stack(np.divmod(keys, nodes))
    return Supplied(nodes, edges, x, y, Split(*map(np.sort, parts)), both_ways=True)


def components(
    split_seed: int,
    min_nodes: int = 15,
    max_nodes: int = 20,
    p: float | None = None,
    graphs: int = 15000,
    seed: int = 0,
) -> Supplied:
    """Graphs whose label is their number of components, 1 to 3 (Dai et al. 2018).

    Each component is drawn as G(n, p), and its fragments are then chained by random edges.
    """
    check(at_least(3), min_nodes=min_nodes)
    check(at_least(min_nodes), max_nodes=max_nodes)
    check(at_least(10), graphs=graphs)
    p = (0.15 if max_nodes <= 20 else 0.05 if max_nodes <= 50 else 0.02) if p is None else p
    check_size(graphs * max_nodes, int(graphs * max_nodes**2 * p / 2))
    rng = np.random.default_rng(seed)
    labels = np.arange(graphs) % 3 + 1
    share = np.repeat(labels, labels)
    sizes = rng.integers(min_nodes // share, max_nodes // share + 1)
    starts = np.concatenate([[0], np.cumsum(sizes)])

    drawn = []
    for size in np.unique(sizes):
        pairs, firsts = np.stack(np.triu_indices(size, 1)), starts[:-1][sizes == size]
        subgraph, pair = np.nonzero(rng.random((len(firsts), pairs.shape[1])) < p)
        drawn.append(firsts[subgraph] + pairs[:, pair])
    edges, nodes = np.hstack(drawn), int(starts[-1])

    fragment = components_of(nodes, edges)
    members, counts = np.argsort(fragment, kind="stable"), np.bincount(fragment)
    ends = members[np.cumsum(counts) - counts + rng.integers(counts, size=(2, len(counts)))]
    subgraph = np.searchsorted(starts, ends[0], "right")
    order = np.lexsort((rng.random(len(subgraph)), subgraph))
    chain = np.stack([ends[0, order[:-1]], ends[1, order[1:]]])[:, np.diff(subgraph[order]) == 0]
    return Supplied(
        nodes,
        np.hstack([edges, chain]),
        np.ones((nodes, 1), np.float32),
        labels,
        stratified_split(labels, "graph", split_seed, shares=(0.1, 0.1)),
        parts=starts[np.concatenate([[0], np.cumsum(labels)])],
        both_ways=True,
        keep_components=True,
    )


def families(split_seed: int, nodes: int = 20, graphs: int = 1500, seed: int = 0) -> Supplied:
    """Graphs from three random models, all with the same numbers of nodes and of edges."""
    check(at_least(8), nodes=nodes)
    check(at_least(10), graphs=graphs)
    count = 2 * (nodes - 2)  # what preferential attachment with two edges a node gives
    check_size(graphs * nodes, graphs * count)
    rng = np.random.default_rng(seed)
    models = {
        "erdos-renyi": lambda s: nx.gnm_random_graph(nodes, count, s),
        "barabasi-albert": lambda s: nx.barabasi_albert_graph(nodes, 2, s),
        "watts-strogatz": lambda s: nx.watts_strogatz_graph(nodes, 4, 0.2, s),
    }
    labels = np.resize(list(models), graphs)
    edges = []
    for index, label in enumerate(labels):
        pairs = rng.permutation(list(models[label](int(rng.integers(2**31))).edges))[:count]
        edges.append(rng.permutation(nodes)[pairs] + index * nodes)
    x, parts = np.ones((graphs * nodes, 1), np.float32), np.arange(graphs + 1) * nodes
    split = stratified_split(np.arange(graphs) % 3, "graph", split_seed)
    return Supplied(len(x), np.vstack(edges).T, x, labels, split, parts=parts, both_ways=True)


def karate(split_seed: int) -> Supplied:
    """Zachary's karate club (1977), labelled by the club that each member joined."""
    graph = nx.karate_club_graph()
    clubs = np.array([club for _, club in graph.nodes(data="club")])
    split = stratified_split((clubs == clubs[0]).astype(int), "node", split_seed, (0.2, 0.4))
    x = np.eye(len(graph), dtype=np.float32)
    return Supplied(len(graph), np.array(graph.edges).T, x, clubs, split, both_ways=True)


GENERATORS: dict[str, Callable[..., Supplied]] = {
    "sbm": sbm,
    "components": components,
    "families": families,
    "karate": karate,
}
