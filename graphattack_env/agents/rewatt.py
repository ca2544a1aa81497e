"""ReWatt (Ma et al. 2021): REINFORCE on a graph network with one head for each pick.

`PAPER` is the published algorithm. The defaults add a learned baseline, a bonus for entropy, a
focus and a beam. Both use this package's encoder and columns, and pick the kept end first.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from graphattack_env.agents.learner import Episode, EpisodeLearner, EpisodeSettings
from graphattack_env.agents.states import collate
from graphattack_env.core.settings import Amount


@dataclass(frozen=True)
class ReWattSettings(EpisodeSettings):
    entropy: Amount = 0.1  # the bonus, which fades to a fifth
    baseline: bool = True  # subtract a learned value from each return


PAPER = ReWattSettings(entropy=0.0, baseline=False, beam=1, focus=False)


class ReWatt(EpisodeLearner):
    ranks_by = "policy"

    def explore(self, scores: np.ndarray, progress: float, rng: np.random.Generator) -> np.ndarray:
        return (scores + rng.gumbel(size=scores.shape)).argmax(1)

    def loss(
        self, episodes: list[Episode], progress: float, rng: np.random.Generator
    ) -> torch.Tensor:
        states = [state for episode in episodes for state in episode.states]
        actions = self.tensor([a for episode in episodes for a in episode.actions], torch.long)
        returns = self.tensor(np.concatenate([np.cumsum(e.rewards[::-1])[::-1] for e in episodes]))

        scores, values = self.network(collate(states, self.device))
        log_policy = scores.log_softmax(1)
        values = values.tanh() * self.settings.baseline
        advantage = returns - values.detach()
        gain = advantage * log_policy.gather(1, actions.unsqueeze(1)).squeeze(1)
        entropy = -(log_policy.exp() * log_policy).sum(1)
        bonus = self.settings.entropy * (1 - 0.8 * progress)
        return F.mse_loss(values, returns) / 2 - (gain + bonus * entropy).mean()
