"""An agent of your own in one file, after CleanRL: `python agents/own_agent.py --dataset cora`.

A small network scores each slot from its columns alone, and learns by REINFORCE with a baseline.
It uses only what any Gymnasium program may, and `act` is all that `ga.compare` needs of it.
"""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import torch
import tyro
from torch import Tensor, nn
from torch.distributions import Categorical

import graphattack_env as ga


@dataclass(frozen=True)
class Settings:
    dataset: str = "sbm"
    victim: str = "gcn"
    budget: int = 1
    """Flips between the target and any node."""
    updates: int = 200
    num_envs: int = 64
    """Episodes for each update."""
    learning_rate: float = 1e-2
    entropy: float = 0.02
    """The bonus for keeping several picks likely."""
    seed: int = 0


class Policy(nn.Module):
    name = "own agent"
    training_queries = 0  # which a table shows

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.scorer = nn.Sequential(nn.Linear(columns, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, observation: dict[str, np.ndarray]) -> Categorical:
        """For one observation or a vector of them."""
        mask = torch.as_tensor(observation["action_mask"]).bool()
        nodes = torch.as_tensor(observation["nodes"]).view(*mask.shape, -1)
        logits = torch.full(mask.shape, -1e9)
        logits[mask] = self.scorer(nodes[mask]).squeeze(-1)
        return Categorical(logits=logits)

    @torch.no_grad()
    def act(self, observation: dict[str, np.ndarray]) -> int:
        return int(self(observation).logits.argmax())


def main(settings: Settings) -> Policy:
    torch.manual_seed(settings.seed)
    name = "GraphAttack/NodeEdgeFlip-v0"
    threat = {"budget": settings.budget, "radius": 0, "hops": None}
    keywords = {"dataset": settings.dataset, "victim": settings.victim} | threat
    envs = gym.make_vec(name, settings.num_envs, autoreset_mode="Disabled", **keywords)
    envs.reset(seed=settings.seed)
    policy = Policy(len(envs.unwrapped.columns))
    optimizer = torch.optim.Adam(policy.parameters(), settings.learning_rate)

    for _ in range(settings.updates):
        # Play one episode in each environment. A finished one waits, with one legal pick.
        observation, _ = envs.reset()
        done = np.zeros(settings.num_envs, bool)
        log_chances: Tensor = torch.zeros(settings.num_envs)
        entropies, returns = torch.zeros_like(log_chances), torch.zeros_like(log_chances)
        while not done.all():
            choice = policy(observation)
            actions = choice.sample()
            log_chances = log_chances + choice.log_prob(actions)
            entropies = entropies + choice.entropy()
            observation, rewards, done, _, info = envs.step(actions.numpy())
            returns += torch.as_tensor(rewards)
        policy.training_queries += int(info["queries"].sum())

        # Make the picks likelier where an episode did better than the rest.
        gain = (returns - returns.mean()) * log_chances + settings.entropy * entropies
        optimizer.zero_grad()
        (-gain.mean()).backward()
        optimizer.step()

    print(ga.compare(gym.make(name, **keywords), ["random", policy, "pretrained", "gradient"]))
    return policy


if __name__ == "__main__":
    main(tyro.cli(Settings))
