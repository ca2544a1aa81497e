"""An agent's best perturbations, by beam search over its picks. No query is made here."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphattack_env.agents.agent import Agent
from graphattack_env.agents.encoder import ILLEGAL
from graphattack_env.agents.graph_imitation import ImitatedVictim
from graphattack_env.core.flips import flip_keys
from graphattack_env.core.traits import Trait
from graphattack_env.envs.episodes import Episodes
from graphattack_env.envs.game import Game
from graphattack_env.threats.oracle import Oracle

SLOTS_AT_ONCE = 2**18
LEAST_SHORTLIST = 16
KEPT = 1e6  # the merit of a finished line that the imitation has chosen to keep


class Plan(NamedTuple):
    ranked: list[np.ndarray]  # distinct lists of flips, best first
    hides_moves: bool


def proposals(
    agent: Agent,
    game: Game,
    oracle: Oracle,
    targets: np.ndarray,
    count: int,
    imitated: ImitatedVictim | None = None,
) -> Iterator[Plan]:
    """Up to `count` perturbations for each target. The oracle says which cases are at stake.

    With an imitated victim, the agent draws up a shortlist for each move, and that chooses from it.
    """
    affordable = SLOTS_AT_ONCE // (game.limits.nodes * game.limits.moves or 1)
    beam = agent.settings["beam"]
    if imitated is not None:
        beam, affordable = agent.settings["shortlist"], max(affordable, LEAST_SHORTLIST)
    # About twice the count, because two orders of picks can give the same edits.
    beam = min(max(beam, 2 * count - 1), max(count, affordable))
    step = max(1, SLOTS_AT_ONCE // (beam * game.limits.nodes))
    for start in range(0, len(targets), step):
        search = _Search(agent, game, oracle.mute(), targets[start : start + step], beam)
        while not search.episodes.buffers.done.all():
            search.pick()
            if imitated is not None and search.is_between_moves():
                search.keep_best(imitated, count)
        yield from search.plans(count)


class _Search:
    """Each target has `beam` episodes in a row, each a line of picks or an empty place."""

    def __init__(
        self, agent: Agent, game: Game, oracle: Oracle, targets: np.ndarray, beam: int
    ) -> None:
        self.agent, self.game, self.beam = agent, game, beam
        self.episodes = Episodes(game, len(targets) * beam, oracle)
        self.firsts = np.arange(len(targets)) * beam
        self.episodes.start(self.firsts, targets)
        self.hides = [self.episodes.hides_moves(e) for e in self.firsts.tolist()]
        self.merit = np.full(len(targets) * beam, -np.inf)  # -inf is an empty place
        self.merit[self.firsts] = 0

    def pick(self) -> None:
        """Go on with the best picks of all lines."""
        episodes, live = self.episodes, np.flatnonzero(~self.episodes.buffers.done)
        scores = self.agent.scores(self.game.transforms.observations(episodes.views()), live)
        is_legal = (scores > ILLEGAL / 2).numpy()
        if self.agent.ranks_by == "policy":
            gains = self.merit[live, None] + scores.log_softmax(1).numpy()
        else:
            is_learnt = self._has_learnt_scores(live, is_legal)
            gains = np.where(is_learnt[:, None], scores.numpy(), self.merit[live, None])
        options = np.full((len(self.merit), scores.shape[1]), -np.inf)
        options[:, 0] = self.merit  # a finished line stays in the running
        options[live] = np.where(is_legal, gains, -np.inf)
        parents, picks = np.divmod(self._take_best(options, self.beam), scores.shape[1])
        self._branch(parents)
        episodes.step(picks.ravel())
        self._drop_repeats()

    def is_between_moves(self) -> bool:
        buffers = self.episodes.buffers
        return bool((buffers.status["first"][~buffers.done] < 0).all())

    def keep_best(self, imitated: ImitatedVictim, count: int) -> None:
        """Leave each target the lines with the lowest imitated margins, lowest first."""
        buffers, falls = self.episodes.buffers, np.full(len(self.merit), -np.inf)
        lines = np.flatnonzero(self.merit > -np.inf)
        flips = buffers.flips[lines, : buffers.status["flips"][lines].max()]
        falls[lines] = -imitated.margins(buffers.targets[lines], flips)
        self._branch(self._take_best(falls, count))
        kept = self.merit > -np.inf
        self.merit[kept] = np.where(buffers.done[kept], KEPT, 0)

    def plans(self, count: int) -> Iterator[Plan]:
        for first, hidden in zip(self.firsts, self.hides, strict=True):
            lines = [e for e in range(first, first + self.beam) if self.merit[e] > -np.inf]
            yield Plan([self.episodes.flips(e) for e in lines[:count]], hidden)

    def _has_learnt_scores(self, live: np.ndarray, is_legal: np.ndarray) -> np.ndarray:
        """Training skips a pick that has no alternative, so its score mostly means nothing.

        But the second pick of an undirected flip is like those that were made from the other end.
        """
        has_choice = is_legal.sum(axis=1) > 1
        if {Trait.UNDIRECTED, Trait.SINGLE_FLIPS} <= self.game.threat.traits:
            return has_choice | (self.episodes.buffers.status["first"][live] >= 0)
        return has_choice

    def _take_best(self, options: np.ndarray, count: int) -> np.ndarray:
        """Each target's places of its best options, of which the first `count` become merits."""
        options = options.reshape(len(self.firsts), -1)
        best = np.argsort(-options, axis=1, kind="stable")[:, : self.beam]
        merit = np.take_along_axis(options, best, axis=1)
        merit[:, count:] = -np.inf
        self.merit = merit.ravel()
        return best

    def _branch(self, parents: np.ndarray) -> None:
        self.episodes.branch((self.firsts[:, None] + parents).ravel())
        self.episodes.buffers.done[self.merit == -np.inf] = True

    def _drop_repeats(self) -> None:
        """Of the lines that have reached the same graph, keep the first, which is the best."""
        buffers = self.episodes.buffers
        lines = np.flatnonzero((self.merit > -np.inf) & (buffers.status["first"] < 0))
        if self.beam > 1 and len(lines):
            graphs = np.sort(flip_keys(buffers.flips[lines]), axis=1)
            rows, seen = np.column_stack([lines // self.beam, graphs]), set()
            for e, row in zip(lines.tolist(), map(bytes, rows), strict=True):
                if row in seen:
                    self.merit[e], buffers.done[e] = -np.inf, True
                seen.add(row)
