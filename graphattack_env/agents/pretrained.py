"""The agents that ship with the package. `agents/pretrain.py` in the repository trains them."""

from dataclasses import replace
from pathlib import Path

from graphattack_env.agents.agent import Agent, load_agent
from graphattack_env.core.traits import Mismatch

PRETRAINED = "pretrained"
FOLDER = Path(__file__).with_name("shipped")  # with a folder for each environment


def served_environments() -> list[str]:
    return sorted(folder.name for folder in FOLDER.glob("*-v*"))


def load_pretrained(env: str, feedback: str) -> Agent:
    """They read no score, so they suit either feedback."""
    if env not in served_environments():
        served = ", ".join(served_environments())
        raise Mismatch(f"{PRETRAINED} serves {served}. For {env}, train an agent with ga.train")
    agent = load_agent(FOLDER / env)
    return replace(agent, trained_on=agent.trained_on | {"feedback": feedback})
