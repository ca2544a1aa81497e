"""The algorithms that have names, each with its default settings."""

from graphattack_env.agents import nipa, ppo, rewatt, rl_s2v
from graphattack_env.agents.learner import Learner, Settings

ALGORITHMS: dict[str, tuple[type[Learner], Settings]] = {
    "rl-s2v": (rl_s2v.RLS2V, rl_s2v.RLS2VSettings()),
    "rl-s2v-paper": (rl_s2v.RLS2V, rl_s2v.PAPER),
    "rewatt": (rewatt.ReWatt, rewatt.ReWattSettings()),
    "rewatt-paper": (rewatt.ReWatt, rewatt.PAPER),
    "nipa": (nipa.NIPA, nipa.NIPASettings()),
    "ppo": (ppo.PPO, ppo.PPOSettings()),
}
