"""Stable-Baselines3's MaskablePPO with the graph policy, one rollout at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger

from graphattack_env.agents.encoder import Encoder
from graphattack_env.agents.learner import Learner, Round, Settings
from graphattack_env.agents.sb3 import GraphPolicy, SB3VecEnv
from graphattack_env.core.seeding import generator_lock
from graphattack_env.core.settings import Amount, Count, Positive
from graphattack_env.envs.game import Game
from graphattack_env.envs.vector import GameVectorEnv

MINIBATCHES = 4


@dataclass(frozen=True)
class PPOSettings(Settings):
    parallel: Positive = 256
    entropy: Amount = 0.1  # the bonus, which fades to a fifth
    epochs: Count = 2  # passes over each rollout


class PPO(Learner):
    ranks_by = "policy"

    def __init__(self, game: Game, network: Encoder, settings: PPOSettings) -> None:
        super().__init__(game, network, settings)
        self.envs = SB3VecEnv(GameVectorEnv(game, settings.parallel))
        steps = MINIBATCHES // 2 * self.envs.venv.episodes.picks * min(game.limits.moves, 16)
        self.rate = settings.learning_rate
        with _own_randomness(0):
            self.model = MaskablePPO(
                GraphPolicy,
                self.envs,
                learning_rate=lambda _: self.rate,
                n_steps=steps,
                batch_size=max(2, steps * settings.parallel // MINIBATCHES),
                n_epochs=settings.epochs,
                gamma=1.0,
                gae_lambda=1.0,
                normalize_advantage=False,
                device=self.device,
            )
        self.model.set_logger(Logger(None, []))
        self.model.policy.encoder = network
        self.optimizer = self.model.policy.optimizer = torch.optim.AdamW(
            network.parameters(), fused=True
        )
        self.started = False

    def round(self, progress: float, rng: np.random.Generator) -> Round:
        self.rate = self.learning_rate(progress)
        self.model.ent_coef = self.settings.entropy * (1 - 0.8 * progress)
        wins: list[bool] = []

        def record(step: dict[str, Any], _: Any) -> bool:
            wins.extend(bool(info["is_success"]) for info in step["infos"] if info)
            return True

        queries, seed = self.envs.queries, int(rng.integers(2**32))
        if not self.started:
            self.started = bool(self.envs.seed(seed))
        with _own_randomness(seed):
            self.model.learn(1, record, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        loss = float(self.model.logger.name_to_value["train/loss"])
        return Round(wins, self.envs.queries - queries, loss)


@contextmanager
def _own_randomness(seed: int) -> Iterator[None]:
    """SB3 draws from the global generators. Seed them, and give them back as they were."""
    with generator_lock(), torch.random.fork_rng(range(torch.cuda.device_count())):
        state = np.random.get_state()  # noqa: NPY002
        torch.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            np.random.set_state(state)  # noqa: NPY002
