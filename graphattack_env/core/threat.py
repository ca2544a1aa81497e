"""What an attacker may do: the budget and the legal moves."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from graphattack_env.core.graph import Graph, unpad
from graphattack_env.core.moves import first_picks, list_moves
from graphattack_env.core.nodeset import workspace
from graphattack_env.core.rules import ANYWHERE, FAULTS, Rules, find_faults
from graphattack_env.core.threads import threads_for

Budget = int | float | str
MAX_BUDGET = 10**9


class IllegalEdits(ValueError):
    """Edits that the threat does not allow."""


def is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


@dataclass(frozen=True, eq=False)
class Threat:
    """The rules that every attacker in one table obeys.

    A move is an int32 array of flips: shape (1, 2) for an edge flip, and (2, 2) for a rewiring,
    whose rows are the removal (a, b) and the addition (a, c). No pair is flipped twice.
    """

    graph: Graph
    budget: Budget = 1
    rewire: bool = False
    edits: str = "both"
    hops: int | None = 2
    radius: int | None = None
    keep_components: bool = False

    def __post_init__(self) -> None:
        self._check_budget()
        if self.edits not in ("both", "add", "remove"):
            raise ValueError(f"edits must be 'both', 'add' or 'remove', not {self.edits!r}")
        if self.rewire and self.edits != "both":
            raise ValueError("a rewiring removes one edge and adds one, so edits must be 'both'")
        if self.hops is not None and not (is_count(self.hops) and self.hops >= 2):
            raise ValueError(
                f"hops must be None or an int of at least 2, not {self.hops!r}: nodes one hop "
                "apart are joined already. For no new edges, pass edits='remove'"
            )
        if self.radius is not None and not is_count(self.radius):
            raise ValueError(f"radius must be None or an int of at least 0, not {self.radius!r}")
        if self.radius is not None and self.graph.task == "graph":
            raise ValueError("radius is a distance from a target node; graph targets have none")

    def _check_budget(self) -> None:
        budget = self.budget
        if budget == "degree" and self.graph.task == "graph":
            raise ValueError("budget='degree' needs node targets")
        count = is_count(budget) and int(budget) <= MAX_BUDGET
        share = isinstance(budget, Real) and 0 < float(budget) < 1
        if not (count or share or budget == "degree"):
            raise ValueError(
                f"budget must be an int from 0 to {MAX_BUDGET:,} (a number of moves), a float "
                f"strictly between 0 and 1 (a share of the edges) or 'degree', not {budget!r}"
            )

    @cached_property
    def budgets(self) -> np.ndarray:
        """The number of moves for each case."""
        graph = self.graph
        if self.budget == "degree":
            return np.maximum(graph.degrees, 1)
        if is_count(self.budget):
            return np.full(graph.num_cases, self.budget, np.int64)
        share = Fraction(str(self.budget))  # in floating point, 0.29 * 100 is less than 29
        if graph.task == "node":
            return np.full(graph.num_cases, max(1, int(share * graph.num_edges)), np.int64)
        edges = np.diff(graph.adjacency.indptr[graph.adjacency.parts]) // 2
        return np.array([max(1, int(share * count)) for count in edges.tolist()], np.int64)

    @cached_property
    def rules(self) -> Rules:
        everything = self.graph.num_nodes + 2
        unlimited = everything if self.keep_components else ANYWHERE
        return Rules(
            self.graph.adjacency,
            self.budgets,
            self.rewire,
            self.edits != "remove",
            self.edits != "add",
            unlimited if self.hops is None else min(int(self.hops), everything),
            ANYWHERE if self.radius is None else min(int(self.radius), everything),
            self.keep_components,
        )

    @property
    def flips_per_move(self) -> int:
        return 2 if self.rewire else 1

    @property
    def order_matters(self) -> bool:
        """Whether one move can make another legal or illegal, other than by repeating it."""
        return self.rewire or (self.keep_components and self.edits != "add")

    def settings(self) -> dict[str, Any]:
        """The threat as plain data, for reports."""
        names = ("budget", "rewire", "edits", "hops", "radius", "keep_components")
        return {name: np.asarray(getattr(self, name)).item() for name in names}

    def count_moves(self, target: int, flips: np.ndarray) -> int:
        """How many moves could follow `flips`, whatever is left of the budget."""
        return int(self._count(target, flips)[1].sum())

    def moves(self, target: int, flips: np.ndarray) -> np.ndarray:
        """Every move that could follow `flips`, shape (moves, flips per move, 2)."""
        firsts, counts = self._count(target, flips)
        return self._list(target, flips, firsts, int(counts.sum()))[1]

    def random_move(self, target: int, flips: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One of `moves`, each as likely as the next, or no flips if there is none."""
        firsts, counts = self._count(target, flips)
        if not counts.any():
            return flips[:0]
        i = rng.choice(len(firsts), p=counts / counts.sum())
        moves = self._list(target, flips, firsts[i : i + 1], counts[i])[1]
        return moves[rng.integers(len(moves))]

    def check(self, targets: np.ndarray, batch: np.ndarray) -> None:
        """Raise `IllegalEdits` unless each target may have its row of the batch."""
        if batch.ndim != 3 or batch.shape[::2] != (len(targets), 2):
            raise IllegalEdits(f"expected flips of shape ({len(targets)}, k, 2), not {batch.shape}")
        faults, threads = np.empty(len(targets), np.int8), threads_for(len(targets), 64)
        sets = workspace(self.graph.num_nodes, threads)
        find_faults(threads, len(targets), self.rules, targets, batch, sets, faults)
        if np.count_nonzero(faults):
            query = faults.nonzero()[0][0]
            pairs, fault = unpad(batch[query]).tolist(), FAULTS[faults[query]]
            raise IllegalEdits(f"illegal edits {pairs} for case {targets[query]}: {fault}")

    def _count(self, target: int, flips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        target = int(target)
        if not 0 <= target < self.graph.num_cases:
            raise ValueError(f"there is no case {target}")
        if self.radius is None:
            nodes = self.graph.nodes_of(target)
            firsts = np.arange(nodes.start, nodes.stop)
        else:
            firsts = np.empty(self.graph.num_nodes, np.int64)
            firsts = firsts[
                : first_picks(self.rules, target, flips, workspace(len(firsts))[0], firsts)
            ]
        return firsts, self._list(target, flips, firsts, 0)[0]

    def _list(
        self, target: int, flips: np.ndarray, firsts: np.ndarray, room: int
    ) -> tuple[np.ndarray, np.ndarray]:
        counts = np.empty(len(firsts), np.int64)
        moves = np.empty((room, self.flips_per_move, 2), np.int32)
        sets = workspace(self.graph.num_nodes)[0]
        list_moves(self.rules, int(target), flips, sets, firsts, counts, moves)
        return counts, moves
