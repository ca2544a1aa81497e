"""A model bound to its data: fast answers for attackers, plain ones for the judge."""

from functools import cached_property

import numpy as np

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import as_flips, stack_flips, unpad
from graphattack_env.core.jit import kernel
from graphattack_env.core.storage import content_hash
from graphattack_env.victims.batches import Piece, graph_batch, receptive_field, renumber
from graphattack_env.victims.fast.engine import Engine
from graphattack_env.victims.model import Model
from graphattack_env.victims.network import Network
from graphattack_env.victims.outputs import UnusableModel

WHOLE_GRAPH_EDGES = 1_000_000  # above this, a model of known depth only sees what a target needs
BATCH_NODES = 20_000
TIE = 2e-5  # two top logits this close, relative to their size, are left to the plain model


@kernel
def _near_ties(logits: np.ndarray, tolerance: float, unit: float, out: np.ndarray) -> int:
    count = 0
    for query in range(len(logits)):
        best, second, largest = -np.inf, -np.inf, 0.0
        for value in logits[query]:
            best, second = max(best, value), max(second, min(best, value))
            largest = abs(value) if not abs(value) <= largest else largest
        if not best - second > tolerance * (unit + largest):
            out[count] = query
            count += 1
    return count


class Victim:
    """Answers queries by the fastest path that agrees with `model`.

    `network` is the model in a form whose depth and layers are known, where there is one.
    """

    def __init__(
        self, name: str, dataset: Dataset, model: Model, network: Network | None, batches: bool
    ) -> None:
        self.name, self.dataset, self.graph = name, dataset, dataset.graph
        self.model, self.network, self.batches = model, network, batches
        self.engine: Engine | None = None
        self.tolerance, self.unit = TIE, 1.0  # `unit` is the size of a typical logit
        if network is not None:
            self._tune(network)
        self.clean = self._clean_scores()

    @property
    def search_limit(self) -> int:
        if self.engine is None:
            return 1_000_000 if self.batches else 200_000
        mean_size = self.graph.num_nodes // self.graph.num_cases
        return 500_000_000 // mean_size if self.graph.task == "graph" else 200_000_000

    @cached_property
    def digest(self) -> str:
        return content_hash(self.model.digest, self.clean.argmax(axis=1))

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Logits of each target under its row of flips, with the plain model's verdict."""
        if self.engine is not None:
            return self._settle(self.engine.scores(targets, batch), targets, batch)
        if self.batches:
            return self._settle(self._batched(targets, batch), targets, batch)
        rows = [self.plain(t, unpad(flips)) for t, flips in zip(targets, batch, strict=True)]
        return np.array(rows).reshape(len(targets), self.clean.shape[1])

    def plain(self, target: int, flips: np.ndarray) -> np.ndarray:
        """The model's own logits for one case, with no kernel involved."""
        if self.network is not None and self.graph.task == "node":
            logits = self._on_field(target, flips, len(self.network.convs))
            if self._is_huge or not self._unsure(logits[None]).size:
                return logits
        return self._on_whole(target, flips)

    def check_unchanged(self) -> None:
        """Refuse a model that has been trained further, or swapped, since it was bound."""
        targets = np.unique(np.linspace(0, self.graph.num_cases - 1, 8).astype(int)).tolist()
        if self.graph.task == "node" and not self._is_huge:
            now, before = self._on_graph(as_flips()), self.clean
        else:
            now, before = (
                np.array([self.plain(t, as_flips()) for t in targets]),
                self.clean[targets],
            )
        if self._error(now, before) > 50 * self.tolerance:
            raise UnusableModel(
                "the model has changed since the environment was made; make it again"
            )

    @property
    def _is_huge(self) -> bool:
        return self.network is not None and self.graph.num_edges > WHOLE_GRAPH_EDGES

    def _on_graph(self, flips: np.ndarray) -> np.ndarray:
        nodes = np.arange(self.graph.num_nodes)
        return self.model.numpy(Piece(nodes, self.graph.edge_index(0, flips)))

    def _on_whole(self, target: int, flips: np.ndarray) -> np.ndarray:
        if self.graph.task == "node":
            return self._on_graph(flips)[target].copy()
        return self.model.numpy(graph_batch(self.graph, np.array([target]), flips[None]))[0]

    def _on_field(self, target: int, flips: np.ndarray, depth: int) -> np.ndarray:
        field = receptive_field(self.graph, target, depth, flips)
        edges = renumber(field, self.graph.edited(field.edge_index, flips))
        return self.model.numpy(Piece(field.nodes, edges))[renumber(field, target)].copy()

    def _batched(self, targets: np.ndarray, batch: np.ndarray | None) -> np.ndarray:
        step = max(1, BATCH_NODES * self.graph.num_cases // self.graph.num_nodes)
        cuts = [slice(start, start + step) for start in range(0, len(targets), step)]
        pieces = (
            graph_batch(self.graph, targets[c], None if batch is None else batch[c]) for c in cuts
        )
        return np.vstack([self.model.numpy(piece) for piece in pieces] or [self.clean[:0]])

    def _unsure(self, logits: np.ndarray) -> np.ndarray:
        queries = np.empty(len(logits), np.int64)
        return queries[: _near_ties(logits, self.tolerance, self.unit, queries)]

    def _settle(self, logits: np.ndarray, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        for query in self._unsure(logits):
            logits[query] = self.plain(targets[query], unpad(batch[query]))
        return logits

    def _clean_scores(self) -> np.ndarray:
        targets = np.arange(self.graph.num_cases)
        nothing = np.empty((len(targets), 0, 2), np.int32)
        if self.graph.task == "node":
            return self.scores(targets, nothing) if self._is_huge else self._on_graph(as_flips())
        if self.batches:
            return self._settle(self._batched(targets, None), targets, nothing)
        return np.array([self.plain(target, as_flips()) for target in targets.tolist()])

    def _tune(self, network: Network) -> None:
        """Take the tuned path only if it reproduces the model on some edited graphs."""
        rng = np.random.default_rng(0)
        targets = rng.integers(self.graph.num_cases, size=12)
        flips = [self._trial_flips(target, rng) for target in targets]
        ask = self.plain if self._is_huge else self._on_whole
        expected = np.array([ask(*query) for query in zip(targets, flips, strict=True)])
        engine = Engine(network, self.dataset, expected.shape[1])
        self.unit = float(np.abs(expected).max(axis=1).mean()) + 1e-30
        error = self._error(engine.scores(targets, stack_flips(flips)), expected)
        if error < 1e-3:
            self.engine, self.tolerance = engine, max(TIE, 30 * error)
        else:
            self.network = None

    def _trial_flips(self, target: int, rng: np.random.Generator) -> np.ndarray:
        nodes = self.graph.nodes_of(target)
        u = target if self.graph.task == "node" else int(rng.integers(nodes.start, nodes.stop))
        ends = {*self.graph.neighbours(u)[:1], rng.integers(nodes.start, nodes.stop)} - {u}
        return as_flips([(u, v) for v in ends])

    def _error(self, found: np.ndarray, expected: np.ndarray) -> float:
        scale = self.unit + np.abs(expected).max(axis=1, keepdims=True)
        return float((np.abs(found - expected) / scale).max())
