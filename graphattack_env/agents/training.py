"""The training loop: play a round of episodes, learn, and now and then validate and save."""

import copy
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphattack_env.agents.agent import WRAPPED, Agent, imitation_tensors, take_imitation
from graphattack_env.agents.defaults import setting_names, settings_for
from graphattack_env.agents.encoder import Encoder
from graphattack_env.agents.graph_imitation import GraphImitation, ImitatedVictim
from graphattack_env.agents.graph_probing import imitate, probe_graphs
from graphattack_env.agents.learner import Learner, Settings
from graphattack_env.agents.pretrained import PRETRAINED, load_pretrained
from graphattack_env.agents.probing import imitating, probe
from graphattack_env.agents.registry import ALGORITHMS
from graphattack_env.agents.run_folder import (
    Checkpoint,
    Progress,
    RunFolder,
    optimizer_tensors,
    restore_optimizer,
)
from graphattack_env.agents.validation import Validation, is_clearly_worse
from graphattack_env.agents.wrapper_check import wrapped_game
from graphattack_env.core.progress import bar, console, working
from graphattack_env.core.seeding import generator_lock
from graphattack_env.core.settings import Count, check
from graphattack_env.envs.devices import find_device
from graphattack_env.envs.game import Game

VALIDATIONS = 20
VALIDATION_CASES, IMITATION_CHECKS = 1000, 100
VALIDATION_BEAM = 2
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
        env: An environment of this package. Training follows its wrappers of observations and of
            rewards, and refuses any other that may change an episode.
        algorithm: "rl-s2v", "rewatt", "ppo", "rl-s2v-paper" or "rewatt-paper", in any environment,
            or "nipa" for injections.
        seed: Seeds the weights, the episodes and the exploration.
        out: A folder for the agent, the logs and a checkpoint, from which the same call resumes.
        device: Where the agent's network runs.
        settings: Fields of the algorithm's settings, such as `episodes`.
    """
    return train_on(wrapped_game(env), algorithm, seed, out, device, settings)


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
        saved = None
        if out is not None:
            folder = stack.enter_context(RunFolder(out))
            if (saved := folder.load()) is not None and saved.is_older:
                its_own = {k: v for k, v in saved.identity.items() if k in setting_names(algorithm)}
                run = _Run(game, algorithm, int(seed), find_device(device), its_own | settings)
            run.folder = folder
        if saved is None:
            run.begin()
        else:
            run.resume(saved)
        run.finish()
    return run.best


def first_network(game: Game, settings: Settings, seed: int) -> Encoder:
    """With new weights, or a copy of those that `start` names."""
    env, feedback, start = game.description["env"], game.description["feedback"], settings.start
    if start is None:
        with generator_lock(), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            return Encoder(game.width, settings.width, settings.layers)
    start = load_pretrained(env, feedback) if start == PRETRAINED else start
    start.require_fit(env, feedback)
    start.require_columns(game)
    return start.network.widened(game.width)


def _additions(game: Game) -> dict[str, Any]:
    """What the user has added to the episodes, with None for nothing."""
    return {
        "added columns": game.width - len(game.observer.columns) or None,
        "move_rewards": game.move_rewards or None,
        "observation wrappers": len(game.transforms.of_observations) or None,
        "reward wrappers": len(game.transforms.of_rewards) or None,
    }


class _Run:
    learner: Learner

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
        network = first_network(game, self.settings, seed).to(device)
        recipe = vars(self.settings) | {"seed": seed}
        recipe |= {name: network.shape[name] for name in ("width", "layers")}
        if isinstance(recipe["start"], Agent):
            recipe["start"] = repr(recipe["start"])
        trained_on = game.description | ({WRAPPED: True} if game.transforms.of_observations else {})
        ranks_by = ALGORITHMS[algorithm][0].ranks_by
        self.agent = Agent(algorithm, ranks_by, network, recipe, trained_on)
        self.best = replace(self.agent, network=copy.deepcopy(network))
        self.identity = {"algorithm": algorithm} | trained_on | recipe | _additions(game)
        self.progress = Progress()
        self.folder: RunFolder | None = None
        self.is_older = False

    def begin(self) -> None:
        started, rng, queries = time.monotonic(), np.random.default_rng(self.seed), 0
        with working("Probing the victim"):
            if self.settings.shortlist:
                imitated = imitate(self.game, rng, most_updates=2 * self.settings.episodes)
                queries = probe_graphs(self.game, imitated, self.settings.probes, rng)
                self.best.imitation = imitated.imitation
            elif self.settings.probes:
                self.best.imitation, queries = probe(self.game, self.settings.probes, rng)
        self.progress = Progress(queries=queries, seconds=time.monotonic() - started)
        self._make_learner()

    def resume(self, saved: Checkpoint) -> None:
        assert self.folder is not None
        self.folder.require_same_run(saved.identity, self.identity)
        self.is_older = saved.is_older
        self.progress, self.best.imitation = (
            saved.progress,
            take_imitation(saved.parts["imitation"]),
        )
        self._make_learner()
        self.agent.network.load_state_dict(saved.parts["network"])
        self.best.network.load_state_dict(saved.parts["best"])
        restore_optimizer(self.learner.optimizer, saved.parts["optimizer"])
        done = f"{self.progress.episodes:,} of {self.settings.episodes:,}"
        console.print(f"Resuming {self.folder.path} after {done} episodes", soft_wrap=True)

    def _make_learner(self) -> None:
        self.game = imitating(self.game, self.best.imitation)
        learner = ALGORITHMS[self.agent.name][0]
        self.learner = learner(self.game, self.agent.network, self.settings)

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
                    if now == total:
                        self._check_imitation()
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
        progress, beam = self.progress, min(self.settings.beam, VALIDATION_BEAM)
        limit = max(10, min(VALIDATION_CASES, self.settings.episodes // VALIDATIONS // 4))
        validation = Validation(self.game, limit)
        success = float(np.mean(validation.wins(replace(self.agent, settings={"beam": beam}))))
        progress.queries += len(validation.cases)
        early = 2 * episodes <= self.settings.episodes and self.learner.improves_steadily
        if success >= progress.best or early or self.game.transforms.of_rewards:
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

    def _check_imitation(self) -> None:
        """Drop that of a victim of graphs if the network clearly does better without it."""
        if not isinstance(self.best.imitation, GraphImitation):
            return
        validation = Validation(
            self.game, min(IMITATION_CHECKS, max(10, self.settings.episodes // 10))
        )
        imitated = ImitatedVictim(self.game, self.best.imitation)
        if is_clearly_worse(validation.wins(self.best, imitated), validation.wins(self.best)):
            self.best.imitation = None
        self.progress.queries += 2 * len(validation.cases)

    def _save(self) -> None:
        if self.best.imitation is None:
            self.best.settings["shortlist"] = 0
        self.best.training_queries, self.best.history = self.progress.queries, self.progress.history
        if self.folder is None:
            return
        parts = {
            "network": self.agent.network.state_dict(),
            "best": self.best.network.state_dict(),
            "optimizer": optimizer_tensors(self.learner.optimizer),
            "imitation": imitation_tensors(self.best.imitation),
        }
        self.folder.save(Checkpoint(self.identity, self.progress, parts, self.is_older))
        if self.progress.history:
            self.best.save(self.folder.path)
            setting = self.agent.trained_on
            title = f"{self.agent.name} on {setting['dataset']} against {setting['victim']}"
            self.folder.plot(self.progress.history, title)
