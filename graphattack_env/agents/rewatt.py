"""ReWatt (Ma et al. 2021): REINFORCE on a graph network with one head for each pick.

Where this differs from the paper:
- It picks the kept end and then the edge, where the paper picks the edge and then its kept end.
- A learned value is the baseline, and a bonus for entropy fades over training.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from graphattack_env.agents.learner import Episode, Learner, Settings
from graphattack_env.agents.states import collate


@dataclass(frozen=True)
class ReWattSettings(Settings):
    entropy: float = 0.1


class ReWatt(Learner):
    settings_type = ReWattSettings
    ranks_by = "policy"

    def explore(self, scores: np.ndarray, progress: float) -> np.ndarray:
        return (scores + self.rng.gumbel(size=scores.shape)).argmax(1)

    def learn(self, episodes: list[Episode], progress: float) -> float:
        states = [state for episode in episodes for state in episode.states]
        actions = self.tensor([a for episode in episodes for a in episode.actions], torch.long)
        returns = self.tensor(np.concatenate([np.cumsum(e.rewards[::-1])[::-1] for e in episodes]))

        scores, values = self.network(collate(states, self.device))
        log_policy = scores.log_softmax(1)
        values = values.tanh()
        advantage = returns - values.detach()
        gain = advantage * log_policy.gather(1, actions.unsqueeze(1)).squeeze(1)
        entropy = -(log_policy.exp() * log_policy).sum(1)
        bonus = self.settings.entropy * (1 - 0.8 * progress)
        loss = F.mse_loss(values, returns) / 2 - (gain + bonus * entropy).mean()
        return self.descend(loss, progress)
