"""What an attacker may do: the budget and the legal moves."""

import re
import reprlib
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from graphattack_env.core.graph import Graph, as_flips, unpad
from graphattack_env.core.moves import first_picks, list_moves
from graphattack_env.core.nodeset import workspace
from graphattack_env.core.rules import ANYWHERE, FAULTS, LEGAL, Rules, find_faults
from graphattack_env.core.threads import Entries, threads_for

Budget = int | float | str
MAX_BUDGET = 10**9
BY_DEGREE = re.compile(r"degree(?: ?\+ ?(\d{1,6}))?")


class IllegalEdits(ValueError):
    """Edits that the threat does not allow."""


class Mismatch(ValueError):
    """An attack or a defense that makes no sense, or would not fit, where it was asked for."""


def is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


@dataclass(frozen=True, eq=False)
class Threat:
    """The rules that every attacker in one table obeys.

    A move is an int32 array of flips: shape (1, 2) for an edge flip, and (2, 2) for a rewiring,
    whose rows are the removal (a, b) and the addition (a, c). No pair is flipped twice.
    A flip of a feature is a move too, where `columns` allows it.
    """

    graph: Graph
    budget: Budget = 1
    rewire: bool = False
    edits: str = "both"
    hops: int | None = 2
    radius: int | None = None
    keep_components: bool = False
    columns: int = 0  # the number of binary features that may be flipped at a near node
    whole: bool = False  # one set of edits attacks many nodes, and the target is of no account

    def __post_init__(self) -> None:
        self._check_budget()
        if self.edits not in ("both", "add", "remove", *(["none"] if self.columns else [])):
            raise ValueError(
                f"edits must be 'both', 'add' or 'remove', or with feature_flips 'none', "
                f"not {self.edits!r}"
            )
        if self.columns and (self.rewire or self.graph.task != "node"):
            raise Mismatch("feature flips need NodeEdgeFlip-v0 or GlobalEdgeFlip-v0")
        if self.rewire and self.edits != "both":
            raise ValueError("a rewiring removes one edge and adds one, so edits must be 'both'")
        if self.hops is not None and not (is_count(self.hops) and self.hops >= 2):
            raise ValueError(
                f"hops must be None or an int of at least 2, not {self.hops!r}: nodes one hop "
                "apart are joined already. For no new edges, pass edits='remove'"
            )
        if self.radius is not None and not is_count(self.radius):
            raise ValueError(f"radius must be None or an int of at least 0, not {self.radius!r}")
        if self.radius is not None and (self.graph.task == "graph" or self.whole):
            raise ValueError("radius is a distance from a target node, and this task has none")

    def _check_budget(self) -> None:
        budget = self.budget
        by_degree = BY_DEGREE.fullmatch(str(budget))
        if by_degree and (self.graph.task != "node" or self.whole):
            raise ValueError(f"budget={budget!r} needs node targets")
        count = is_count(budget) and int(budget) <= MAX_BUDGET
        share = isinstance(budget, Real) and 0 < float(budget) < 1
        if not (count or share or by_degree):
            raise ValueError(
                f"budget must be an int from 0 to {MAX_BUDGET:,} (a number of moves), a float "
                f"strictly between 0 and 1 (a share of the edges), 'degree' or 'degree+2', "
                f"not {budget!r}"
            )

    @cached_property
    def budgets(self) -> np.ndarray:
        """The number of moves for each case."""
        graph = self.graph
        if by_degree := BY_DEGREE.fullmatch(str(self.budget)):
            return np.maximum(graph.degrees + int(by_degree[1] or 0), 1)
        if is_count(self.budget):
            return np.full(graph.num_cases, self.budget, np.int64)
        share = Fraction(str(self.budget))  # in floating point, 0.29 * 100 is less than 29
        if graph.task == "node":
            return np.full(graph.num_cases, max(1, int(share * graph.num_edges)), np.int64)
        edges = np.diff(graph.adjacency.indptr[graph.spans])[:, 0] // 2
        return np.array([max(1, int(share * count)) for count in edges.tolist()], np.int64)

    @cached_property
    def rules(self) -> Rules:
        everything = self.graph.num_nodes + 2
        unlimited = everything if self.keep_components else ANYWHERE
        return Rules(
            self.graph.adjacency,
            self.budgets,
            self.rewire,
            self.edits in ("both", "add"),
            self.edits in ("both", "remove"),
            unlimited if self.hops is None else min(int(self.hops), everything),
            ANYWHERE if self.radius is None else min(int(self.radius), everything),
            self.keep_components,
            self.columns,
        )

    @property
    def flips_per_move(self) -> int:
        return 2 if self.rewire else 1

    @property
    def order_matters(self) -> bool:
        """Whether one move can make another legal or illegal, other than by repeating it."""
        return self.rewire or (self.keep_components and self.edits != "add")

    @property
    def unbounded(self) -> bool:
        """Whether any absent edge may be added, so that moves are counted without a list."""
        rules = self.rules
        anywhere = rules.hops == rules.radius == ANYWHERE and self.graph.task != "link"
        return rules.add and not rules.rewire and anywhere

    @property
    def single_node(self) -> bool:
        return self.graph.task == "node" and not self.whole

    def settings(self) -> dict[str, Any]:
        """The threat as plain data, for reports."""
        names = ("budget", "rewire", "edits", "hops", "radius", "keep_components")
        plain = {name: np.asarray(getattr(self, name)).item() for name in names}
        return plain | {"feature_flips": self.columns > 0}

    def count_moves(self, target: int, flips: np.ndarray) -> int:
        """How many moves could follow `flips`, whatever is left of the budget."""
        features = len(self.near(target)) * self.columns if self.columns else 0
        if not self.unbounded:
            done = len(self.graph.featural(flips))
            return int(self._count(target, flips)[1].sum()) + features - done
        nodes = self.graph.nodes_of(target)
        edges = int(np.diff(self.graph.adjacency.indptr[[nodes.start, nodes.stop]])[0]) // 2
        absent = len(nodes) * (len(nodes) - 1) // 2 - edges
        return absent + edges * self.rules.remove + features - len(flips)

    def moves(self, target: int, flips: np.ndarray) -> np.ndarray:
        """Every move that could follow `flips`, shape (moves, flips per move, 2)."""
        firsts, counts = self._count(target, flips)
        moves = self._list(target, flips, firsts, int(counts.sum()))[1]
        if not self.columns:
            return moves
        columns = self.graph.num_nodes + np.arange(self.columns, dtype=np.int32)
        pairs = as_flips(np.stack(np.broadcast_arrays(firsts[:, None], columns), axis=-1))
        fresh = ~np.isin(self.graph.keys(pairs), self.graph.keys(flips))
        return np.vstack([moves, pairs[fresh, None]])

    def random_move(self, target: int, flips: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A move of edges, each as likely as the next, or no flips if there is none."""
        firsts, counts = self._count(target, flips)
        if not counts.any():
            return flips[:0]
        i = rng.choice(len(firsts), p=counts / counts.sum())
        moves = self._list(target, flips, firsts[i : i + 1], counts[i])[1]
        return moves[rng.integers(len(moves))]

    def draw(self, target: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `count` distinct flips that are each legal alone, in random order."""
        nodes, most = self.graph.nodes_of(target), 4 * count + 1000
        if not self.unbounded or self.count_moves(target, as_flips()) < max(most, len(nodes)):
            pairs = self.moves(target, as_flips())[:, 0]
            return pairs[rng.choice(len(pairs), min(count, len(pairs)), replace=False)]
        pairs = as_flips()
        while len(pairs) < count:  # too many to list, so draw among all pairs and reject
            new = rng.integers((len(nodes), len(nodes) + self.columns), size=(3 * count + 8, 2))
            new = as_flips(new[new[:, 0] < new[:, 1]] + nodes.start)
            pairs = np.vstack([pairs, new[self.allows(target, new[:, None])]])
            pairs = pairs[np.sort(np.unique(self.graph.keys(pairs), return_index=True)[1])]
        return pairs[:count]

    def allows(self, target: int, batch: np.ndarray) -> np.ndarray:
        """Whether one target may have each row of the batch."""
        return self._faults(np.full(len(batch), target), np.ascontiguousarray(batch)) == LEGAL

    def check(self, targets: np.ndarray, batch: np.ndarray) -> None:
        """Raise `IllegalEdits` unless each target may have its row of the batch."""
        faults = self._faults(targets, batch)
        if np.count_nonzero(faults):
            query = faults.nonzero()[0][0]
            pairs, fault = reprlib.repr(unpad(batch[query]).tolist()), FAULTS[faults[query]]
            raise IllegalEdits(f"illegal edits {pairs} for case {targets[query]}: {fault}")

    def _faults(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        if batch.ndim != 3 or batch.shape[::2] != (len(targets), 2):
            raise IllegalEdits(f"expected flips of shape ({len(targets)}, k, 2), not {batch.shape}")
        faults, threads = np.empty(len(targets), np.int8), threads_for(len(targets), 64)
        sets = workspace(self.graph.num_nodes, threads)
        find_faults(
            threads, len(targets), self.rules, targets, batch, sets, faults, entries=self._entries
        )
        return faults

    @cached_property
    def _entries(self) -> Entries:
        return Entries()

    def near(self, target: int) -> np.ndarray:
        """The nodes within the radius."""
        return self._firsts(target, False)

    def _firsts(self, target: int, rewire: bool) -> np.ndarray:
        """The nodes at which a move might start."""
        if not 0 <= target < self.graph.num_cases:
            raise ValueError(f"there is no case {target}")
        if self.radius is None:
            nodes = self.graph.nodes_of(target)
            return np.arange(nodes.start, nodes.stop)
        firsts = np.empty(self.graph.num_nodes, np.int64)
        rules, sets = self.rules._replace(rewire=rewire), workspace(len(firsts))[0]
        return firsts[: first_picks(rules, int(target), as_flips(), sets, firsts)]

    def _count(self, target: int, flips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        firsts = self._firsts(target, self.rewire)
        return firsts, self._list(target, flips, firsts, 0)[0]

    def _list(
        self, target: int, flips: np.ndarray, firsts: np.ndarray, room: int
    ) -> tuple[np.ndarray, np.ndarray]:
        counts = np.empty(len(firsts), np.int64)
        moves = np.empty((room, self.flips_per_move, 2), np.int32)
        sets, flips = workspace(self.graph.num_nodes)[0], self.graph.structural(flips)
        list_moves(self.rules, int(target), flips, sets, firsts, counts, moves)
        return counts, moves
