"""What an attacker may do: the budget and the legal moves."""

import itertools
import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from graphattack_env.core.flips import KIND, WIDTH, is_value, keep_in_batch, no_flips, unpad
from graphattack_env.core.graph import Graph
from graphattack_env.core.settings import Count, at_least, check
from graphattack_env.core.storage import content_hash
from graphattack_env.core.traits import Mismatch, Trait, require
from graphattack_env.moves.edge_flip import EdgeFlip
from graphattack_env.moves.edge_move import near_nodes
from graphattack_env.moves.edits import Edit
from graphattack_env.moves.move import Move
from graphattack_env.moves.picked_move import PickedMove
from graphattack_env.moves.rules import ANYWHERE, FAULTS, LEGAL, OVER_BUDGET, REFUSED, Rules
from graphattack_env.observations.observer import Observer
from graphattack_env.tasks.task import Task
from graphattack_env.threats.budgets import Budget, moves_for

MOST_REFUSALS = 20_000  # by `allow`, after which a draw or a ranked list is given up


class IllegalEdits(ValueError):
    """Edits that the threat does not allow."""


class Allow(Protocol):
    name: str

    def __call__(self, target: int, flips: np.ndarray) -> bool:
        """Whether the user accepts a case's graph after some flips."""


@dataclass(frozen=True, eq=False)
class Threat:
    """The rules that every attacker in one table obeys.

    `allow` judges the graph that edits end in. It runs the user's code once for each graph, so
    attacks rank the `candidates` first, and ask about those that they want.
    """

    task: Task
    budget: Budget = 1
    move: PickedMove = field(default_factory=EdgeFlip)  # the one that agents play
    edits: str = "both"
    hops: int | None = 2
    radius: int | None = None
    keep_components: bool = False
    other_moves: tuple[Move, ...] = ()  # each is one flip, and costs one move of the same budget
    controlled: np.ndarray | None = None  # ascending nodes, of which every edit needs one
    allow: Allow | None = None
    data_traits: frozenset[Trait] = frozenset({Trait.CLASSES})

    def __post_init__(self) -> None:
        if self.edits not in ("both", "add", "remove", *(["none"] if self.other_moves else [])):
            raise ValueError(
                f"edits must be 'both', 'add' or 'remove', or with feature_flips 'none', "
                f"not {self.edits!r}"
            )
        if self.hops == 1:
            raise ValueError(
                "hops must be at least 2: nodes one hop apart are joined already. For no new "
                "edges, pass edits='remove'"
            )
        check(at_least(2) | None, hops=self.hops)
        check(Count | None, radius=self.radius)
        if self.radius is not None:
            require("radius", {Trait.CENTRES: "radius=None"}, self.task.traits)
        if self.keep_components and self.graph.directed:
            raise Mismatch("this data's labels count components, so it needs directed=False")
        offered = self.traits
        for move in self.all_moves:
            require(move.name, move.needs, offered)
        self.move.check_edits(self.edits)

    @property
    def graph(self) -> Graph:
        return self.task.graph

    @property
    def traits(self) -> set[Trait]:
        undirected = set() if self.graph.directed else {Trait.UNDIRECTED}
        return self.move.traits(self.rules) | self.task.traits | self.data_traits | undirected

    @cached_property
    def budgets(self) -> np.ndarray:
        """The number of moves for each case."""
        return moves_for(self.budget, self.task)

    @cached_property
    def rules(self) -> Rules:
        any_distance = self.graph.num_nodes + 2
        # A new edge that keeps the components joins nodes that are some distance apart.
        unlimited_hops = any_distance if self.keep_components else ANYWHERE
        return Rules(
            graph=self.graph.adjacency,
            parts=self.graph.parts,
            cases=self.task.cases,
            budgets=self.budgets,
            add=self.edits in ("both", "add"),
            remove=self.edits in ("both", "remove"),
            hops=unlimited_hops if self.hops is None else min(int(self.hops), any_distance),
            radius=ANYWHERE if self.radius is None else min(int(self.radius), any_distance),
            keep_components=self.keep_components,
            edges=self.graph.flippable,
            directed=self.graph.directed,
            controlled=np.array([] if self.controlled is None else self.controlled, np.int32),
            acyclic=self.graph.acyclic,
        )

    @property
    def all_moves(self) -> tuple[Move, ...]:
        return self.move, *self.other_moves

    @property
    def flips_per_move(self) -> int:
        return self.move.flips_per_move

    @property
    def order_matters(self) -> bool:
        """Whether a move can make another a candidate or none, other than by repeating it."""
        return any(move.order_matters(self.rules) for move in self.all_moves)

    @property
    def observer(self) -> type[Observer]:
        return self.move.observer(self.task)

    @property
    def varies_features(self) -> bool:
        """Whether an edited graph may have other rows of features than the clean one."""
        return bool(self.other_moves or self.move.new_nodes)

    def to_edits(
        self, target: int, flips: np.ndarray, made: np.ndarray | None = None
    ) -> list[Edit]:
        """Some flips as the user reads them, perhaps after others that are `made`."""
        return self.move.to_edits(self.task, target, flips, no_flips() if made is None else made)

    def from_edits(self, target: int, edits: Iterable[Edit]) -> np.ndarray:
        return self.move.from_edits(self.task, target, edits)

    def of_edges(self, **changes: Any) -> "Threat":
        """The same with no other moves, and with some other settings."""
        return replace(self, other_moves=(), **changes)

    def settings(self) -> dict[str, Any]:
        """The threat as plain data. Stored files name it, so its keys keep their order."""
        plain: dict[str, Any] = {"budget": np.asarray(self.budget).item(), "rewire": False}
        for name in ("edits", "hops", "radius", "keep_components"):
            plain[name] = np.asarray(getattr(self, name)).item()
        plain["feature_flips"] = False
        for move in self.all_moves:
            plain |= move.settings
        if self.graph.directed:
            plain["directed"] = True
        if self.graph.acyclic:
            plain["acyclic"] = True
        if self.controlled is not None:
            nodes = self.rules.controlled
            plain |= {"controlled": len(nodes), "controlled_hash": content_hash(nodes)}
        if self.allow is not None:
            plain["allow"] = self.allow.name
        return plain

    def near(self, target: int) -> np.ndarray:
        """The nodes within the radius."""
        return near_nodes(self.rules, target)

    def count_candidates(self, target: int, flips: np.ndarray) -> int:
        """How many moves could follow `flips`, whatever `allow` and the budget say."""
        return sum(move.count(self.rules, target, flips) for move in self.all_moves)

    def candidates(self, target: int, flips: np.ndarray) -> np.ndarray:
        """Those moves, shape (moves, flips per move, 3)."""
        lists = [move.listing(self.rules, target, flips) for move in self.all_moves]
        return lists[0] if len(lists) == 1 else np.vstack(lists)

    def some_candidates(
        self, target: int, flips: np.ndarray, enough: int, rng: np.random.Generator
    ) -> np.ndarray:
        """About that many of the moves of edges, and all the others."""
        lists = [self.move.part_listing(self.rules, target, flips, enough, rng)]
        return np.vstack(lists + [m.listing(self.rules, target, flips) for m in self.other_moves])

    def moves(self, target: int, flips: np.ndarray) -> np.ndarray:
        """Those of them that `allow` accepts."""
        return self.first_allowed(target, flips, self.candidates(target, flips))

    def has_move(self, target: int) -> bool:
        if self.allow is None:
            return self.count_candidates(target, no_flips()) > 0
        return len(self.draw(target, 1, np.random.default_rng(0))) > 0

    def accepts(self, target: int, flips: np.ndarray) -> bool:
        """Whether `allow` does. It is not asked about the clean graph."""
        return self.allow is None or not len(flips) or self.allow(target, flips)

    def accepted(self, target: int, flips: np.ndarray, moves: np.ndarray) -> Iterator[int]:
        """The places of the candidates that `allow` accepts after `flips`, one by one."""
        return (i for i, move in enumerate(moves) if self.accepts(target, np.vstack([flips, move])))

    def first_allowed(
        self, target: int, flips: np.ndarray, moves: np.ndarray, count: int | None = None
    ) -> np.ndarray:
        """Up to `count` of those candidates."""
        if self.allow is None:
            return moves[:count]
        return moves[list(itertools.islice(self.accepted(target, flips, moves), count))]

    def filled(self, target: int, flips: np.ndarray, wanted: np.ndarray, count: int) -> np.ndarray:
        """The flips with up to `count` more moves: each wanted one that is legal in its turn.

        The wanted moves are distinct candidates, and none of them has been made.
        """
        if self.allow is None and not self.order_matters:
            return np.vstack([flips, wanted[:count].reshape(-1, WIDTH)])
        for move in wanted[: count + MOST_REFUSALS]:
            if count <= 0:
                break
            longer = np.vstack([flips, move])
            if self.allows(target, longer[None])[0]:
                flips, count = longer, count - 1
        return flips

    def random_move(self, target: int, flips: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A move of edges, each as likely as the next, or no flips if there is none."""
        if self.allow is None:
            return self.move.draw_next(self.rules, target, flips, rng)
        shuffled = rng.permutation(self.move.listing(self.rules, target, flips))
        return self.first_allowed(target, flips, shuffled, 1).reshape(-1, WIDTH)

    def draw(self, target: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `count` distinct first moves, each as likely as the next, in random order."""
        if self.allow is None:
            return self.draw_candidates(target, count, rng)
        pool = self.draw_candidates(target, count + MOST_REFUSALS, rng)
        return self.first_allowed(target, no_flips(), pool, count)

    def draw_candidates(self, target: int, count: int, rng: np.random.Generator) -> np.ndarray:
        if not self.other_moves:
            return self.move.draw(self.rules, target, count, rng)
        ends = np.cumsum([move.count(self.rules, target, no_flips()) for move in self.all_moves])
        chosen = rng.choice(ends[-1], min(count, ends[-1]), replace=False)
        shares = np.bincount(ends.searchsorted(chosen, "right"), minlength=len(ends)).tolist()
        drawn = [
            move.draw(self.rules, target, share, rng)
            for move, share in zip(self.all_moves, shares, strict=True)
        ]
        return rng.permutation(np.vstack(drawn))

    def allows(self, target: int, batch: np.ndarray) -> np.ndarray:
        """Whether one target may have each row of the batch."""
        return self._faults(np.full(len(batch), target), np.ascontiguousarray(batch)) == LEGAL

    def check(self, targets: np.ndarray, batch: np.ndarray) -> None:
        """Raise `IllegalEdits` unless each target may have its row of the batch."""
        faults = self._faults(targets, batch)
        if np.count_nonzero(faults):
            query = faults.nonzero()[0][0]
            flips = unpad(batch[query])
            shown = reprlib.repr(flips[~is_value(flips), :KIND].tolist())
            fault = FAULTS[faults[query]]
            raise IllegalEdits(f"illegal edits {shown} for case {targets[query]}: {fault}")

    def _faults(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        faults = self._faults_of_moves(targets, batch)
        if self.allow is not None:
            for query in np.flatnonzero(faults == LEGAL):
                if not self.accepts(targets[query], unpad(batch[query])):
                    faults[query] = REFUSED
        return faults

    def _faults_of_moves(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        if batch.ndim != 3 or batch.shape[::2] != (len(targets), WIDTH):
            raise IllegalEdits(f"expected flips of shape ({len(targets)}, k, 3), not {batch.shape}")
        if not self.other_moves:
            return self.move.faults(self.rules, targets, batch)
        # Each other move checks its own flips. The rest, of whatever kind, go to the first.
        theirs = [batch[..., KIND] == move.kinds[0] for move in self.other_moves]
        rest = keep_in_batch(batch, ~np.logical_or.reduce(theirs))
        faults = self.move.faults(self.rules, targets, rest)
        for move, own in zip(self.other_moves, theirs, strict=True):
            more = move.faults(self.rules, targets, keep_in_batch(batch, own))
            faults = np.where(faults == LEGAL, more, faults)
        spent = np.count_nonzero(batch[..., 0] >= 0, axis=1)
        return np.where(spent > self.budgets.take(targets, mode="clip"), OVER_BUDGET, faults)
