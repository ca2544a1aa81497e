"""Join a new node to an old one. The first such edge of a node also creates it.

`core.injections` describes the flips. The radius and the controlled nodes limit the old ends.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from graphattack_env.core.features import dense
from graphattack_env.core.flips import (
    INJECT,
    KIND,
    LABELLED,
    PADDING,
    VALUE,
    WIDTH,
    is_injection,
    is_value,
    no_flips,
)
from graphattack_env.core.injections import (
    ACCOUNT,
    NO_LABEL,
    NO_SOURCE,
    PARTNER,
    NewNodes,
    copying,
    injections,
)
from graphattack_env.core.jit import inline, intp, kernel
from graphattack_env.core.nodeset import NodeSet, workspace
from graphattack_env.core.traits import Needs, Trait
from graphattack_env.moves.edge_move import editable_nodes
from graphattack_env.moves.edits import Edit
from graphattack_env.moves.injection_edits import InjectionEdits
from graphattack_env.moves.new_features import NEW_FEATURES, CopiedFeatures, FreeFeatures
from graphattack_env.moves.picked_move import Enumeration, PickedMove
from graphattack_env.moves.rules import (
    ANYWHERE,
    LEGAL,
    NO_PAIR,
    OVER_BUDGET,
    REPEATED,
    TOO_FAR,
    TOO_MANY,
    TWO_LABELS,
    UNBELIEVABLE,
    UNCONTROLLED,
    WRONG_KIND,
    Rules,
    controls,
    within_radius,
)
from graphattack_env.observations.injected_all_nodes import InjectedAllNodesObserver
from graphattack_env.observations.injected_nodes import InjectedNodeObserver
from graphattack_env.observations.observer import Observer
from graphattack_env.tasks.task import Task

BLOCK = 16_384  # perturbations in a batch
UNCOUNTED = 10**40


@inline
def _edge_fault(rules: Rules, target: int, flips: np.ndarray, i: int, spare: NodeSet) -> int:
    partner = intp(flips[i, PARTNER])
    if flips[i, KIND] < INJECT:
        return WRONG_KIND
    if not 0 <= partner < rules.cases.stop[target]:
        return NO_PAIR
    if not controls(rules, partner):
        return UNCONTROLLED
    return LEGAL if within_radius(rules, target, flips[:0], partner, spare) else TOO_FAR


@inline
def _fault(
    rules: Rules, target: int, flips: np.ndarray, most: int, classes: int, spare: NodeSet
) -> int:
    edges = accounts = 0
    has_ended = False
    for i in range(len(flips)):
        if flips[i, PARTNER] == PADDING and flips[i, KIND] == PADDING:
            has_ended = True
            continue
        if has_ended:
            return NO_PAIR
        if flips[i, KIND] == VALUE:
            continue
        fault = _edge_fault(rules, target, flips, i, spare)
        if fault != LEGAL:
            return fault
        is_first_edge = True
        for j in range(i):
            if flips[j, KIND] >= INJECT and flips[j, ACCOUNT] == flips[i, ACCOUNT]:
                is_first_edge = False
                if flips[j, PARTNER] == flips[i, PARTNER]:
                    return REPEATED
                if flips[j, KIND] != flips[i, KIND]:
                    return TWO_LABELS
        if flips[i, KIND] >= LABELLED + classes:
            return TWO_LABELS
        edges, accounts = edges + 1, accounts + is_first_edge
    if edges > rules.budgets[target]:
        return OVER_BUDGET
    return TOO_MANY if accounts > most else LEGAL


@kernel
def _find_faults(
    rules: Rules,
    most: int,
    classes: int,
    targets: np.ndarray,
    batch: np.ndarray,
    spare: NodeSet,
    faults: np.ndarray,
) -> None:
    for query in range(len(targets)):
        if 0 <= targets[query] < len(rules.budgets):
            faults[query] = _fault(rules, targets[query], batch[query], most, classes, spare)
        else:
            faults[query] = NO_PAIR


@dataclass(frozen=True, eq=False)
class Inject(PickedMove):
    """Its lists and its draws hold copies alone, even where features are free."""

    features: CopiedFeatures
    most: int = 1  # new nodes
    classes: tuple[Any, ...] = ()
    gives_labels: bool = False  # as it does where the victim trains on the new nodes

    name = "inject"
    kinds = (INJECT, VALUE)
    needs: ClassVar[Needs] = {Trait.NODE_LABELS: "GraphEdgeFlip-v0"}

    def __post_init__(self) -> None:
        nodes, width = self.features.x.shape
        if self.most > (limit := min(2**31 // nodes, 2**28 // width)):
            raise ValueError(f"inject is {self.most:,}, and the limit for this data is {limit:,}")

    @property
    def settings(self) -> dict[str, Any]:
        return {"inject": self.most, "new_features": self.features.name}

    @property
    def picks(self) -> int:
        return 3 if self.gives_labels else 2

    @property
    def new_nodes(self) -> int:
        return self.most

    def observer(self, task: Task) -> type[Observer]:
        return InjectedAllNodesObserver if task.is_global else InjectedNodeObserver

    def traits(self, rules: Rules) -> set[Trait]:
        listed = set() if isinstance(self.features, FreeFeatures) else {Trait.LISTED_MOVES}
        return {Trait.NEW_NODES, Trait.PICKED_MOVES, *listed}

    def order_matters(self, rules: Rules) -> bool:
        return True

    def check_edits(self, edits: str) -> None:
        if edits != "both":
            raise ValueError("an injection only adds nodes with their edges, so it takes no edits")

    def reach(self, rules: Rules, moves: int, slots: int) -> int:
        return ANYWHERE

    def most_moves(self, rules: Rules, slots: int) -> int:
        return self.most * slots

    # Lists of moves

    def count(self, rules: Rules, target: int, flips: np.ndarray) -> int:
        return len(self._next(rules, target, flips))

    def listing(self, rules: Rules, target: int, flips: np.ndarray) -> np.ndarray:
        moves = self._next(rules, target, flips)
        return moves.numbered(np.arange(len(moves)))

    def part_listing(
        self, rules: Rules, target: int, flips: np.ndarray, enough: int, rng: np.random.Generator
    ) -> np.ndarray:
        moves = self._next(rules, target, flips)
        return moves.numbered(rng.choice(len(moves), min(enough, len(moves)), replace=False))

    def draw(self, rules: Rules, target: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.part_listing(rules, target, no_flips(), count, rng)

    def draw_next(
        self, rules: Rules, target: int, flips: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self.part_listing(rules, target, flips, 1, rng).reshape(-1, WIDTH)

    def _next(self, rules: Rules, target: int, flips: np.ndarray) -> "_NextMoves":
        nodes = self.features.x.shape[0]
        made, partners = NewNodes.of(flips, nodes), np.sort(editable_nodes(rules, target))
        is_free = np.ones((len(made), len(partners)), bool)
        is_free[made.owners, partners.searchsorted(made.partners)] = False
        sources = nodes if len(made) < self.most else 0
        return _NextMoves(made, partners, np.flatnonzero(is_free), sources, self._labels, nodes)

    @property
    def _labels(self) -> np.ndarray:
        return np.arange(len(self.classes)) if self.gives_labels else np.array([NO_LABEL])

    def enumeration(self, rules: Rules, target: int) -> Enumeration:
        partners, budget = np.sort(editable_nodes(rules, target)), int(rules.budgets[target])
        kinds, total = self.features.x.shape[0] * len(self._labels), 0
        sizes = range(1, min(budget, self.most * len(partners)) + 1)
        for edges, count in ((e, n) for e in sizes for n in range(1, min(e, self.most) + 1)):
            total += kinds**count * math.comb(count * len(partners), edges)
            if total > UNCOUNTED:
                break
        shapes = (
            shape for edges in sizes for shape in _shapes(partners.tolist(), edges, self.most)
        )
        return Enumeration(total, itertools.chain.from_iterable(map(self._filled_in, shapes)))

    def _filled_in(self, shape: tuple[tuple[int, ...], ...]) -> Iterator[np.ndarray]:
        """New nodes with these partners, and with every choice of sources and labels."""
        nodes, labels = self.features.x.shape[0], self._labels
        owners = np.repeat(np.arange(len(shape)), [len(own) for own in shape])
        kinds = nodes * len(labels)
        for start in range(0, kinds ** len(shape), BLOCK):
            numbers = np.arange(start, min(start + BLOCK, kinds ** len(shape)))
            choices = np.column_stack(np.unravel_index(numbers, (kinds,) * len(shape)))
            places, sources = np.divmod(choices, nodes)
            copies = np.tril(sources[:, :, None] == sources[:, None], -1).sum(axis=2)
            accounts = copies * nodes + sources
            edges = injections(
                np.concatenate(shape), accounts[:, owners], labels[places][:, owners]
            )
            yield edges.reshape(len(numbers), -1, WIDTH)

    # The check

    def faults(self, rules: Rules, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        faults, spare = np.empty(len(targets), np.int8), workspace(len(rules.graph.indptr))[0, 0]
        _find_faults(rules, self.most, len(self.classes), targets, batch, spare, faults)
        is_no_copy = is_value(batch) | (is_injection(batch) & (batch[..., ACCOUNT] < 0))
        for query in np.flatnonzero(is_no_copy.any(axis=1) & (faults == LEGAL)):
            if not self._has_believable_features(batch[query]):
                faults[query] = UNBELIEVABLE
        return faults

    def _has_believable_features(self, flips: np.ndarray) -> bool:
        new = NewNodes.of(flips, self.features.x.shape[0])
        if not len(new):
            return False
        rows = new.features(self.features.x, flips)[np.flatnonzero(new.sources == NO_SOURCE)]
        return all(map(self.features.admits, dense(rows)))

    # Edits

    def to_edits(self, task: Task, target: int, flips: np.ndarray, made: np.ndarray) -> list[Edit]:
        return InjectionEdits(task, target, self.features, self.classes).write(flips, made)

    def from_edits(self, task: Task, target: int, edits: Iterable[Edit]) -> np.ndarray:
        return InjectionEdits(task, target, self.features, self.classes).read(edits)

    @classmethod
    def first_edits(cls, edits: list[Edit], moves: int) -> list[Edit]:
        ends = [0, *(place for place, edit in enumerate(edits, 1) if edit[0] == "add")]
        return edits[: ends[min(moves, len(ends) - 1)]]

    @staticmethod
    def in_words(threat: dict[str, Any]) -> tuple[str, str]:
        count, features = threat["inject"], threat["new_features"]
        nodes = "a new node" if count == 1 else f"one of up to {count:,} new nodes"
        return (
            f"{count:,} new node{'s' * (count != 1)} with {features} features",
            f"joins {nodes} to an old one. A new node {NEW_FEATURES[features].rule}",
        )


@dataclass(frozen=True)
class _NextMoves:
    """Numbered without a list: first the edges of the nodes made, then those that make one."""

    made: NewNodes
    partners: np.ndarray
    free: np.ndarray  # the cells of the table of made nodes by partners that have no edge
    sources: int  # how many nodes may be copied: all, or none
    labels: np.ndarray
    nodes: int

    def __len__(self) -> int:
        return len(self.free) + self.sources * len(self.labels) * len(self.partners)

    def numbered(self, numbers: np.ndarray) -> np.ndarray:
        moves, is_old = np.empty((len(numbers), 1, WIDTH), np.int32), numbers < len(self.free)
        if not len(numbers):
            return moves
        owners, places = np.divmod(self.free[numbers[is_old]], len(self.partners))
        moves[is_old, 0] = injections(
            self.partners[places], self.made.accounts[owners], self.made.labels[owners]
        )
        shape = (len(self.partners), len(self.labels), self.nodes)
        places, labels, sources = np.unravel_index(numbers[~is_old] - len(self.free), shape)
        accounts = copying(sources, self.made.accounts, self.nodes)
        moves[~is_old, 0] = injections(self.partners[places], accounts, self.labels[labels])
        return moves


def _shapes(partners: list[int], edges: int, most: int) -> Iterator[tuple[tuple[int, ...], ...]]:
    """The ways to give up to `most` nodes so many edges, but for the order of the nodes."""
    for count in range(1, min(edges, most) + 1):
        for cells in itertools.combinations(itertools.product(range(count), partners), edges):
            shape = [tuple(v for owner, v in cells if owner == i) for i in range(count)]
            if all(shape) and shape == sorted(shape):
                yield tuple(shape)
