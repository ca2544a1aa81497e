"""NIPA (Sun et al. 2020): hierarchical Q-learning of injections.

One head picks a new node, or an old one whose features it copies. Under poisoning a second picks
its label. The last picks its partner. The paper draws features around the mean instead, picks the
label last, and retrains a surrogate for a reward after every edge. Here one query ends an episode,
and `credit` shares it among the moves.
"""

from dataclasses import dataclass
from typing import ClassVar

from graphattack_env.agents.rl_s2v import RLS2V, RLS2VSettings
from graphattack_env.core.settings import Count
from graphattack_env.core.traits import Needs, Trait


@dataclass(frozen=True)
class NIPASettings(RLS2VSettings):
    layers: Count = 0


class NIPA(RLS2V):
    needs: ClassVar[Needs] = {Trait.NEW_NODES: "rl-s2v, or NodeInject-v0 or GlobalInject-v0"}
