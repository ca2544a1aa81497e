"""The victims that learn their graph. A new one is a file and a line here."""

from graphattack_env.core.naming import build
from graphattack_env.victims.series.dag_gnn import DAGGNN
from graphattack_env.victims.series.ganf import GANF
from graphattack_env.victims.series.gts import GTS
from graphattack_env.victims.series.network import Learner

LEARNERS: dict[str, type[Learner]] = {kind.name: kind for kind in (GTS, GANF, DAGGNN)}


def find_learner(text: str) -> Learner:
    return build("victim for a series", text, LEARNERS)
