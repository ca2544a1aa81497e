"""An agent's best perturbations, by beam search over its picks. No query is made here."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphattack_env.agents.agent import Agent
from graphattack_env.agents.encoder import ILLEGAL
from graphattack_env.core.flips import flip_set
from graphattack_env.envs.episodes import Episodes
from graphattack_env.envs.game import Game
from graphattack_env.threats.oracle import Oracle

SLOTS_AT_ONCE = 2**18


class Plan(NamedTuple):
    ranked: list[np.ndarray]  # distinct lists of flips, best first
    hides_moves: bool


def proposals(
    agent: Agent, game: Game, oracle: Oracle, targets: np.ndarray, count: int
) -> Iterator[Plan]:
    """Up to `count` perturbations for each target. The oracle says which cases are at stake."""
    # About twice the count, because two orders of picks can give the same edits.
    affordable = SLOTS_AT_ONCE // (game.limits.nodes * game.limits.moves or 1)
    beam = min(max(agent.settings["beam"], 2 * count - 1), max(count, affordable))
    step = max(1, SLOTS_AT_ONCE // (beam * game.limits.nodes))
    for start in range(0, len(targets), step):
        for plan in _search(agent, game, oracle.mute(), targets[start : start + step], beam):
            yield plan._replace(ranked=plan.ranked[:count])


def _search(
    agent: Agent, game: Game, oracle: Oracle, targets: np.ndarray, beam: int
) -> Iterator[Plan]:
    episodes = Episodes(game, len(targets) * beam, oracle)
    buffers, firsts = episodes.buffers, np.arange(len(targets)) * beam
    episodes.start(firsts, targets)
    hides = [episodes.hides_moves(e) for e in firsts.tolist()]
    merit = np.full(len(targets) * beam, -np.inf)  # of each line of picks; -inf is an empty place
    merit[firsts] = 0
    while len(live := np.flatnonzero(~buffers.done)):
        scores = agent.scores(game.transforms.observations(episodes.views()), live)
        legal = (scores > ILLEGAL / 2).numpy()
        gains = scores.numpy()
        if agent.ranks_by == "policy":
            gains = merit[live, None] + scores.log_softmax(1).numpy()
        options = np.full((len(merit), scores.shape[1]), -np.inf)
        options[:, 0] = merit  # a finished line stays in the running
        options[live] = np.where(legal, gains, -np.inf)
        options = options.reshape(len(targets), -1)
        best = np.argsort(-options, axis=1, kind="stable")[:, :beam]
        parents, picks = np.divmod(best, scores.shape[1])
        merit = np.take_along_axis(options, best, axis=1).ravel()
        episodes.branch((firsts[:, None] + parents).ravel())
        buffers.done[merit == -np.inf] = True
        episodes.step(picks.ravel())
        _drop_repeats(episodes, merit, beam)
    for first, hidden in zip(firsts, hides, strict=True):
        lines = [e for e in range(first, first + beam) if merit[e] > -np.inf]
        yield Plan([episodes.flips(e) for e in lines], hidden)


def _drop_repeats(episodes: Episodes, merit: np.ndarray, beam: int) -> None:
    """Of the lines that have reached the same graph, keep the first, which is the best."""
    buffers, seen = episodes.buffers, set()
    for e in np.flatnonzero((merit > -np.inf) & (buffers.status["first"] < 0)).tolist():
        graph = (e // beam, flip_set(episodes.flips(e)))
        if graph in seen:
            merit[e], buffers.done[e] = -np.inf, True
        seen.add(graph)
