"""A model bound to its data: fast answers for attackers, plain ones for the judge."""

import time
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import as_flips, stack_flips, unpad
from graphattack_env.core.jit import kernel
from graphattack_env.core.storage import content_hash
from graphattack_env.victims.batches import (
    Piece,
    edited_input,
    graph_batch,
    lean_field,
    receptive_field,
    renumber,
)
from graphattack_env.victims.cleanup import CleanupCheck
from graphattack_env.victims.fast.engine import Engine
from graphattack_env.victims.links import GraphModel
from graphattack_env.victims.model import Model
from graphattack_env.victims.network import Network
from graphattack_env.victims.outputs import UnusableModel

WHOLE_GRAPH_EDGES = 1_000_000  # above this, a model of known depth only sees what a target needs
BATCH_NODES = 20_000
SLOW_SEARCH = 200_000  # queries, where each runs the plain model
TIE = 2e-5  # two top logits this close, relative to their size, are left to the plain model


Sieve = Callable[[np.ndarray], np.ndarray]
"""Says which pairs of nodes a purifier lets through, whatever the rest of the graph."""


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


def sifted(dataset: Dataset, sieve: Sieve | None) -> Dataset:
    if sieve is None:
        return dataset
    pairs = dataset.graph.pairs()
    return dataset.with_pairs(pairs[sieve(pairs)])


class Victim:
    """Answers queries by the fastest path that agrees with `model`.

    Args:
        batches: Whether the model is known to give the same answers for graphs side by side.
        smooth: The same function as a `GraphModel`, where there is one.
        network: The same function as layers for the kernels, on the edges that `sieve` keeps.
    """

    defense = "none"  # with its definite settings
    notes: tuple[str, ...] = ()
    cleanup: CleanupCheck | None = None  # for the judge, where the graph was not simple

    def __init__(
        self,
        name: str,
        dataset: Dataset,
        model: Model,
        batches: bool,
        smooth: GraphModel | None,
        network: Network | None,
        sieve: Sieve | None = None,
    ) -> None:
        self.name, self.dataset, self.graph = name, dataset, dataset.graph
        self.model, self.network, self.batches = model, network, batches
        self.smooth, self.sieve = smooth, sieve
        self.engine: Engine | None = None
        self.tolerance, self.unit = TIE, 1.0  # `unit` is the size of a typical logit
        if network is not None:
            self._tune(network)
        started = time.perf_counter()
        self.clean = self._clean_scores()
        self.pass_seconds = time.perf_counter() - started  # no query takes much longer

    @property
    def search_limit(self) -> int:
        if self.engine is None:
            return 1_000_000 if self.batches else SLOW_SEARCH
        mean_size = self.graph.num_nodes // self.graph.num_cases
        return 500_000_000 // mean_size if self.graph.task == "graph" else 200_000_000

    @property
    def depth(self) -> int | None:
        return None if self.smooth is None else self.smooth.depth

    @cached_property
    def digest(self) -> str:
        return content_hash(self.model.digest, self.clean.argmax(axis=1))

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Logits of each target under its row of flips, with the plain model's verdict."""
        if self.engine is not None and batch.max(initial=0) < self.graph.num_nodes:
            return self._settle(self.engine.scores(targets, self._sifted(batch)), targets, batch)
        if self.batches:
            return self._settle(self._batched(targets, batch), targets, batch)
        rows = [self.plain(t, unpad(flips)) for t, flips in zip(targets, batch, strict=True)]
        return np.array(rows).reshape(len(targets), self.clean.shape[1])

    def plain(self, target: int, flips: np.ndarray) -> np.ndarray:
        """The model's own logits for one case, with no kernel involved."""
        if self.depth is not None and self.graph.task == "node":
            logits = self._on_field(target, flips, self.depth)
            if self._is_huge or not self._unsure(logits[None]).size:
                return logits
        return self._on_whole(target, flips)

    def everywhere(self, flips: np.ndarray) -> np.ndarray:
        """The model's own logits for every node."""
        return self.model.numpy(edited_input(self.dataset, 0, flips))

    def check_unchanged(self) -> None:
        """Refuse a model that has been trained further, or swapped, since it was bound."""
        targets = np.unique(np.linspace(0, self.graph.num_cases - 1, 8).astype(int)).tolist()
        if self.graph.task == "node" and not self._is_huge:
            now, before = self.everywhere(as_flips()), self.clean
        else:
            now = np.array([self.plain(target, as_flips()) for target in targets])
            before = self.clean[targets]
        if self._error(now, before) > 50 * self.tolerance:
            raise UnusableModel(
                "the model has changed since the environment was made; make it again"
            )

    @property
    def _is_huge(self) -> bool:
        return self.depth is not None and self.graph.num_edges > WHOLE_GRAPH_EDGES

    def _on(self, nodes: np.ndarray, edges: np.ndarray, flips: np.ndarray) -> np.ndarray:
        x = self.dataset.edited_x(flips, nodes) if len(self.graph.featural(flips)) else None
        return self.model.numpy(Piece(nodes, edges, x=x))

    def _sifted(self, batch: np.ndarray) -> np.ndarray:
        """Without the flips that the sieve makes void. Kernels want the padding last."""
        if self.sieve is None:
            return batch
        void = (batch[..., 0] < 0) | ~self.sieve(batch.reshape(-1, 2)).reshape(batch.shape[:2])
        order = np.argsort(void, axis=1, kind="stable")[..., None]
        return np.take_along_axis(np.where(void[..., None], -1, batch), order, axis=1)

    def _on_whole(self, target: int, flips: np.ndarray) -> np.ndarray:
        if self.graph.task == "node":
            return self.everywhere(flips)[target].copy()
        return self.model.numpy(edited_input(self.dataset, target, flips))[0]

    def _on_field(self, target: int, flips: np.ndarray, depth: int) -> np.ndarray:
        if self._is_huge and self.network is self.model.function:
            field, weight = lean_field(self.graph, target, depth, flips)
            x = self.dataset.edited_x(flips, field.nodes)
            logits = self.model(
                field._replace(x=x),
                torch.tensor(weight).to(self.model.x.device, self.model.x.dtype),
            )
            return logits[int(field.nodes.searchsorted(target))].detach().cpu().numpy().copy()
        field = receptive_field(self.graph, target, depth, flips)
        edges = renumber(field, self.graph.edited(field.edge_index, flips))
        return self._on(field.nodes, edges, flips)[renumber(field, target)].copy()

    def _batched(self, targets: np.ndarray, batch: np.ndarray | None) -> np.ndarray:
        step = max(1, BATCH_NODES * self.graph.num_cases // self.graph.num_nodes)
        cuts = [slice(start, start + step) for start in range(0, len(targets), step)]
        order = self.dataset.given.order
        pieces = (
            graph_batch(self.graph, order, targets[c], None if batch is None else batch[c])
            for c in cuts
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
            return self.scores(targets, nothing) if self._is_huge else self.everywhere(as_flips())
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
        engine = Engine(network, sifted(self.dataset, self.sieve))
        self.unit = float(np.abs(expected).max(axis=1).mean()) + 1e-30
        error = self._error(engine.scores(targets, self._sifted(stack_flips(flips))), expected)
        if error < 1e-3:
            self.engine, self.tolerance = engine, max(TIE, 30 * error)
        else:
            self.network = self.smooth = None

    def _trial_flips(self, target: int, rng: np.random.Generator) -> np.ndarray:
        nodes = self.graph.nodes_of(target)
        u = target if self.graph.task == "node" else int(rng.integers(nodes.start, nodes.stop))
        ends = {*self.graph.neighbours(u)[:1], rng.integers(nodes.start, nodes.stop)} - {u}
        return as_flips([(u, v) for v in ends])

    def _error(self, found: np.ndarray, expected: np.ndarray) -> float:
        scale = self.unit + np.abs(expected).max(axis=1, keepdims=True)
        return float((np.abs(found - expected) / scale).max())
