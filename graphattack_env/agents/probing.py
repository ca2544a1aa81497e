"""Spending the first queries of training on a better imitation of the victim.

Random episodes cost no query. Those that the imitation puts nearest to a change of label are shown
to the victim, and the imitation is fitted again to the answers. Its columns and the partners in a
window then suit this victim on this graph, for cases that were never asked about too.
"""

import numpy as np

from graphattack_env.agents.random_play import random_episodes
from graphattack_env.core.flips import flip_set, touched_nodes, unpad
from graphattack_env.core.traits import Trait
from graphattack_env.envs.game import Game
from graphattack_env.observations.imitating import ImitatingObserver
from graphattack_env.observations.imitation import Examples, Imitation, Imitator
from graphattack_env.threats.oracle import Oracle
from graphattack_env.threats.threat import Threat

ROUNDS = 4
CHOICE = 4  # episodes that are played for each one that is asked about


def can_probe(threat: Threat) -> bool:
    return issubclass(threat.observer, ImitatingObserver) and Trait.CLASSES in threat.traits


def imitating(game: Game, imitation: object) -> Game:
    """The game as it looks with an agent's own imitation, if that is one of node labels."""
    if not isinstance(imitation, Imitation):
        return game
    assert isinstance(game.observer, ImitatingObserver)
    return game.with_observer(game.observer.with_imitation(imitation))


def probe(game: Game, probes: int, rng: np.random.Generator) -> tuple[Imitation, int]:
    """The imitation after up to `probes` queries about training cases, and how many it took."""
    observer, oracle = game.observer, game.oracle("train")
    assert isinstance(observer, ImitatingObserver)
    imitator, imitation = observer.imitator(), observer.imitation
    shown: list[tuple[Examples, np.ndarray]] = []
    asked: set[tuple[int, bytes]] = set()
    for turn in range(ROUNDS):
        if not (count := (probes + ROUNDS - 1 - turn) // ROUNDS):
            break
        seen = game.with_observer(observer.with_imitation(imitation, imitator))
        targets = rng.choice(game.cases("train"), CHOICE * count)
        flips = random_episodes(seen, targets, rng)
        order = np.argsort(_sureness(imitator, imitation, oracle, targets, flips), kind="stable")
        fresh: list[int] = []
        for e in order.tolist():
            key = int(targets[e]), flip_set(unpad(flips[e]))
            if key[1] and key not in asked and len(fresh) < count:
                asked.add(key)
                fresh.append(e)
        if not fresh:
            break
        examples, places = _examples(oracle, targets[fresh], flips[fresh])
        labels = oracle.labels(targets[fresh], flips[fresh]).reshape(len(fresh), -1)
        shown.append((examples, labels[examples.graphs, places]))
        imitation = imitator.fit(shown, start=imitation if turn else None)
    return imitation, int(oracle.queries.sum())


def _examples(
    oracle: Oracle, targets: np.ndarray, flips: np.ndarray
) -> tuple[Examples, np.ndarray]:
    """Each target, or those of many nodes at stake that a flip touches, and their places."""
    at_stake = oracle.task.at_stake(targets).reshape(len(targets), -1)
    telling = np.ones(at_stake.shape, bool)
    if oracle.task.is_global:
        telling[:] = [np.isin(at_stake[0], touched_nodes(row)) for row in flips]
    graphs, places = np.array(telling.nonzero())
    return Examples(at_stake[graphs, places], graphs, flips), places


def _sureness(
    imitator: Imitator, imitation: Imitation, oracle: Oracle, targets: np.ndarray, flips: np.ndarray
) -> np.ndarray:
    """For each episode, the mean lead of the imitation's first class over its second."""
    examples, _ = _examples(oracle, targets, flips)
    paths = imitator.paths(examples, imitation.spread)
    scores = np.sort(paths @ (imitator.x @ imitation.weights), axis=1)
    leads = np.where(np.diff(paths.indptr) > 0, scores[:, -1] - scores[:, -2], np.inf)
    totals = np.bincount(examples.graphs, leads, len(targets))
    counts = np.bincount(examples.graphs, minlength=len(targets))
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.inf)
