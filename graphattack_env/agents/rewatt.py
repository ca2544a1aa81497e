"""ReWatt (Ma et al. 2021): REINFORCE on a graph network with one head for each pick.

`PAPER` is the published algorithm. The defaults add a learned baseline, a bonus for entropy and a
beam. Both use this package's encoder and columns, and pick the kept end first.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from graphattack_env.agents.learner import EpisodeLearner, EpisodeSettings
from graphattack_env.agents.playing import Episode
from graphattack_env.agents.states import State, collate
from graphattack_env.core.settings import Amount


@dataclass(frozen=True)
class ReWattSettings(EpisodeSettings):
    entropy: Amount = 0.1  # the bonus, which fades to a fifth
    baseline: bool = True  # subtract a learned value from each return


PAPER = ReWattSettings(entropy=0.0, baseline=False, beam=1, credit=False, probes=0, shortlist=0)


class ReWatt(EpisodeLearner):
    ranks_by = "policy"

    def explore(self, states: list[State], progress: float, rng: np.random.Generator) -> np.ndarray:
        scores = self.score(states)
        return scores + rng.gumbel(size=scores.shape)

    def loss(
        self, episodes: list[Episode], progress: float, rng: np.random.Generator
    ) -> torch.Tensor:
        steps = [step for episode in episodes for step in episode.steps]
        states, actions = (
            [s.state for s in steps],
            self.tensor([s.picks[0] for s in steps], torch.long),
        )
        rewards = [[step.rewards[0] for step in episode.steps] for episode in episodes]
        returns = self.tensor(np.concatenate([np.cumsum(row[::-1])[::-1] for row in rewards]))

        scores, values = self.network(collate(states, self.device))
        log_policy = scores.log_softmax(1)
        values = values.tanh() * self.settings.baseline
        advantage = returns - values.detach()
        gain = advantage * log_policy.gather(1, actions.unsqueeze(1)).squeeze(1)
        entropy = -(log_policy.exp() * log_policy).sum(1)
        bonus = self.settings.entropy * (1 - 0.8 * progress)
        return F.mse_loss(values, returns) / 2 - (gain + bonus * entropy).mean()
