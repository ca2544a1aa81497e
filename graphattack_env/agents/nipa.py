"""NIPA (Sun et al. 2020): hierarchical Q-learning of injections.

One head picks a new node, or an old one whose features it copies. Under poisoning a second picks
its label. The last picks its partner. The paper draws features around the mean instead, picks the
label last, and retrains a surrogate for a reward after every edge.

Here one query ends an episode. In the global task, its fallen nodes are then shared out at three
levels: among the edges, among the new nodes for their features, and over the episode for labels.
"""

from dataclasses import dataclass
from itertools import groupby
from typing import Any, ClassVar

import numpy as np

from graphattack_env.agents.credit import shared_credit
from graphattack_env.agents.encoder import Encoder
from graphattack_env.agents.playing import Episode, Playground, Step
from graphattack_env.agents.rl_s2v import RLS2V, RLS2VSettings
from graphattack_env.core.injections import NewNodes
from graphattack_env.core.settings import Count
from graphattack_env.core.traits import Needs, Trait
from graphattack_env.envs.game import Game
from graphattack_env.observations.all_nodes import AFTER, MARGIN
from graphattack_env.threats.threat import Threat

FALLEN = -0.2  # the margin, as a column shows it, below which a node needs no more edges
MOVES_ON_ALL_NODES, EPISODES_ON_ALL_NODES = 12_000, (20, 200)  # in all, and the least and the most
PROBED_MOVES_ON_ALL_NODES = 64_000
LEAST_PUSH = 1e-4
GOOD = 0.25  # fallen nodes for one edge, from which its reward is positive


@dataclass(frozen=True)
class NIPASettings(RLS2VSettings):
    layers: Count = 0


class InjectionPlayground(Playground):
    def note_picks(self, episodes: np.ndarray, actions: np.ndarray) -> None:
        """Keep how far each edge pushes a standing node, by the imitation.

        The partner is a move's last pick, so its row overwrites those of the others.
        """
        buffers = self.envs.episodes.buffers
        if not buffers.status["flips"].any():
            self.pushes = np.zeros(buffers.flips.shape[:2])
        margins, after = buffers.nodes[episodes, actions[episodes]][:, [MARGIN, AFTER]].T
        pushes = np.maximum(margins - after, 0) * (margins > FALLEN)
        self.pushes[episodes, buffers.status["flips"][episodes]] = pushes + LEAST_PUSH

    def moves_of(self, e: int, episode: Episode) -> list[Episode]:
        """The picks of a move that makes a node are episodes of their own."""
        played = self.envs.episodes
        graph, flips = played.task.graph, played.flips(e)
        fallen = played.task.at_stake(episode.case)[played.won[e]]
        of_edges = shared_credit(graph, flips, fallen, self.pushes[e, : len(flips)])
        owners = NewNodes.of(flips, graph.num_nodes).owners
        of_nodes = np.bincount(owners, of_edges) / np.bincount(owners)
        makes_a_node = np.diff(np.maximum.accumulate(owners), prepend=-1) > 0
        moves = []
        for flip, steps in groupby(episode.steps, lambda step: step.flips):
            if not makes_a_node[flip]:
                moves.append(_rewarded(episode.case, list(steps), of_edges[flip]))
                continue
            of_label = [of_edges.mean()] if played.picks == 3 else []
            by_pick = [of_nodes[owners[flip]], *of_label, of_edges[flip]]
            for step in steps:
                pick = round(2 * step.state.progress[0])
                moves.append(_rewarded(episode.case, [step], by_pick[pick]))
        return moves


def _rewarded(case: int, steps: list[Step], fallen: float) -> Episode:
    steps = [step._replace(rewards=[0.0]) for step in steps]
    steps[-1].rewards[0] = min(float(fallen), 2.0) / GOOD - 1
    return Episode(case, steps, won=fallen >= GOOD)


class NIPA(RLS2V):
    needs: ClassVar[Needs] = {Trait.NEW_NODES: "rl-s2v, or NodeInject-v0 or GlobalInject-v0"}

    def __init__(self, game: Game, network: Encoder, settings: NIPASettings) -> None:
        super().__init__(game, network, settings)
        self.improves_steadily = not game.threat.task.is_global

    @classmethod
    def defaults_for(cls, threat: Threat) -> dict[str, Any]:
        """On all nodes, each round is one more policy for validation to choose from."""
        if not threat.task.is_global:
            return {}
        moves = int(threat.budgets.max())
        episodes = int(np.clip(MOVES_ON_ALL_NODES // max(moves, 1), *EPISODES_ON_ALL_NODES))
        return {"episodes": episodes, "parallel": max(2, episodes // 40)}

    @classmethod
    def probed_moves(cls, threat: Threat, usual: int) -> int:
        """On all nodes, it is the imitation that limits the agent."""
        return PROBED_MOVES_ON_ALL_NODES if threat.task.is_global else usual

    def playground_of(self, game: Game) -> Playground:
        settings = self.settings
        return InjectionPlayground(
            game, settings.parallel, credit=settings.credit, teacher=self.teacher
        )
