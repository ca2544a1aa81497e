"""The training loop: play a round of episodes, learn, and now and then validate and save."""

import copy
import math
import time
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphattack_env.agents.agent import Agent
from graphattack_env.agents.encoder import Encoder
from graphattack_env.agents.learner import Settings
from graphattack_env.agents.planning import proposals
from graphattack_env.agents.registry import ALGORITHMS
from graphattack_env.agents.run_folder import (
    Progress,
    RunFolder,
    optimizer_tensors,
    restore_optimizer,
)
from graphattack_env.agents.wrapper_check import require_plain
from graphattack_env.core.flips import stack_flips
from graphattack_env.core.naming import unknown
from graphattack_env.core.progress import bar, console
from graphattack_env.core.seeding import generator_lock
from graphattack_env.core.settings import Count, check
from graphattack_env.core.traits import Mismatch, require
from graphattack_env.envs.devices import find_device
from graphattack_env.envs.game import Game, game_of
from graphattack_env.envs.window import WindowLimits
from graphattack_env.threats.threat import Threat

VALIDATIONS = 20
VALIDATION_CASES = 1000
SECONDS_BETWEEN_CHECKPOINTS = 15.0


def train(
    env: Any,
    algorithm: str = "rl-s2v",
    *,
    seed: int = 0,
    out: str | Path | None = None,
    device: str = "cpu",
    **settings: Any,
) -> Agent:
    """Train on the training cases, and return the agent that did best on the validation cases.

    Args:
        env: An environment of this package. Training plays a vector of its game, so it refuses
            wrappers that may change rewards, observations, actions or the length of an episode.
        algorithm: "rl-s2v", "rewatt", "ppo", "rl-s2v-paper" or "rewatt-paper", in any environment.
        seed: Seeds the weights, the episodes and the exploration.
        out: A folder for the agent, the logs and a checkpoint, from which the same call resumes.
        device: Where the agent's network runs.
        settings: Fields of the algorithm's settings, such as `episodes`.
    """
    game = game_of(env)
    require_plain(env, game)
    return train_on(game, algorithm, seed, out, device, settings)


def train_on(
    game: Game,
    algorithm: str,
    seed: int,
    out: str | Path | None,
    device: str,
    settings: dict[str, Any],
) -> Agent:
    check(Count, seed=seed)
    run = _Run(game, algorithm, int(seed), find_device(device), settings)
    with ExitStack() as stack:
        if out is not None:
            run.resume(stack.enter_context(RunFolder(out, run.identity)))
        run.finish()
    return run.best


def settings_for(
    algorithm: str,
    given: dict[str, Any],
    threat: Threat,
    limits: WindowLimits,
    cases: np.ndarray,
    trainings_a_verdict: int,
) -> Settings:
    """Check and complete them, from what is known before any victim is trained."""
    if algorithm not in ALGORITHMS:
        raise ValueError(unknown("algorithm", algorithm, ALGORITHMS))
    settings = ALGORITHMS[algorithm][1]
    known = [field.name for field in fields(settings)]
    for name in given.keys() - known:
        raise TypeError(unknown(f"setting of {algorithm}", name, known))
    if trainings_a_verdict and "episodes" not in given:
        raise Mismatch(
            "under poisoning each episode trains the victim again; say how many episodes"
        )
    require("an agent", Agent.needs, threat.traits)
    # Longer episodes come in smaller numbers, so that time and memory stay about level.
    budgets = threat.budgets[cases]
    if not (moves := float(np.minimum(budgets, limits.moves).mean())):
        raise Mismatch("with a budget of 0 there is nothing to learn")
    scaled = {name: math.ceil(getattr(settings, name) / moves) for name in ("episodes", "parallel")}
    return replace(settings, **scaled | given)


class _Run:
    def __init__(
        self,
        game: Game,
        algorithm: str,
        seed: int,
        device: torch.device,
        given: dict[str, Any],
    ) -> None:
        self.game, self.seed = game, seed
        self.settings = settings_for(
            algorithm,
            given,
            game.threat,
            game.limits,
            game.cases("train"),
            game.description["poisoned"],
        )
        learner = ALGORITHMS[algorithm][0]
        with generator_lock(), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            network = Encoder(self.settings.width, self.settings.layers).to(device)
        recipe = asdict(self.settings) | {"seed": seed}
        self.agent = Agent(algorithm, learner.ranks_by, network, recipe, game.description)
        self.best = replace(self.agent, network=copy.deepcopy(network))
        self.identity = {"algorithm": algorithm} | self.agent.trained_on | recipe
        self.learner = learner(game, network, self.settings)
        self.progress = Progress()
        self.folder: RunFolder | None = None

    def resume(self, folder: RunFolder) -> None:
        self.folder = folder
        if (saved := folder.load()) is None:
            return
        self.progress, tensors = saved

        def part(prefix: str) -> dict[str, torch.Tensor]:
            return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

        self.agent.network.load_state_dict(part("network/"))
        self.best.network.load_state_dict(part("best/"))
        restore_optimizer(self.learner.optimizer, part("optimizer/"))
        done = f"{self.progress.episodes:,} of {self.settings.episodes:,}"
        console.print(f"Resuming {folder.path} after {done} episodes", soft_wrap=True)

    def finish(self) -> None:
        progress, total = self.progress, self.settings.episodes
        rng = np.random.default_rng([self.seed, progress.episodes])
        wins: list[bool] = []
        losses, saved_at = [], time.monotonic()
        with bar() as display, torch.enable_grad():
            task = display.add_task(
                f"Training {self.agent.name}", total=total, completed=progress.episodes
            )
            try:
                while (before := progress.episodes) < total:
                    started = time.monotonic()
                    played = self.learner.round(before / total, rng)
                    wins += played.wins
                    losses.append(played.loss)
                    progress.queries += played.queries
                    now = min(total, before + len(played.wins))
                    if now * VALIDATIONS // total > before * VALIDATIONS // total:
                        self._validate(now, float(np.mean(wins)), float(np.mean(losses)))
                        wins, losses = [], []
                    progress.episodes = now
                    progress.seconds += time.monotonic() - started
                    display.update(task, completed=now)
                    if time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                        self._save()
                        saved_at = time.monotonic()
            except KeyboardInterrupt:
                self._save()
                raise
        self._save()

    def _validate(self, episodes: int, train_success: float, loss: float) -> None:
        """Score one attempt a case by changed predictions, which needs no label."""
        split, progress = "val" if self.game.has_validation else "train", self.progress
        oracle = self.game.oracle(split)
        limit = max(10, min(VALIDATION_CASES, self.settings.episodes // VALIDATIONS // 4))
        cases = np.random.default_rng(0).permutation(self.game.cases(split))[:limit]
        _, cases = oracle.task.targets(cases, right=np.ones(len(cases), bool))
        plans = proposals(self.agent, self.game, cases, 1)
        labels = oracle.labels(cases, stack_flips([plan.ranked[0] for plan in plans]))
        success = float(np.mean(oracle.won(cases, labels)))
        progress.queries += len(cases)
        early = 2 * episodes <= self.settings.episodes  # when luck is no merit
        if success >= progress.best or early:
            progress.best = success
            self.best.network.load_state_dict(self.agent.network.state_dict())
        row = {
            "episodes": episodes,
            "queries": progress.queries,
            "seconds": round(progress.seconds, 1),
        }
        progress.history.append(
            row | {"train_success": train_success, "val_success": success, "loss": loss}
        )
        if self.folder is not None:
            self.folder.log(progress.history)

    def _save(self) -> None:
        self.best.training_queries, self.best.history = self.progress.queries, self.progress.history
        if self.folder is None:
            return
        parts = {
            "network": self.agent.network.state_dict(),
            "best": self.best.network.state_dict(),
            "optimizer": optimizer_tensors(self.learner.optimizer),
        }
        self.folder.save(self.progress, {f"{p}/{k}": v for p in parts for k, v in parts[p].items()})
        if self.progress.history:
            self.best.save(self.folder.path)
            setting = self.agent.trained_on
            title = f"{self.agent.name} on {setting['dataset']} against {setting['victim']}"
            self.folder.plot(self.progress.history, title)
