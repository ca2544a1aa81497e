"""The units of a study's work: plain data that any worker can carry out."""

import errno
import functools
import threading
import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from graphattack_env.agents.agent import MANIFEST, Agent, load_agent
from graphattack_env.agents.training import train_on
from graphattack_env.core.naming import options_of
from graphattack_env.core.progress import console
from graphattack_env.core.references import is_reference, load_reference
from graphattack_env.core.threads import limit_threads
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.loaders import load_for
from graphattack_env.envs.keywords import Keywords
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.table import Row
from graphattack_env.evaluation.judge import Evaluation
from graphattack_env.evaluation.results import Entry
from graphattack_env.evaluation.targets import select
from graphattack_env.studies.file import Source
from graphattack_env.studies.folder import Folder
from graphattack_env.tasks.registry import TASKS

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)
_one_at_a_time = threading.Lock()  # training seeds torch's global generator


@dataclass(frozen=True)
class Setting:
    """All that makes a `Problem`. `run` tells one run from the next, whose files may differ."""

    row: Row
    source: Source
    keywords: Keywords
    folder: Folder
    run: str

    def dataset(self) -> Dataset:
        implied = tuple(self.keywords.loading_options(self.source.source).items())
        return _dataset(self.source, implied, self.row.task, self.keywords.victim_seed, self.run)

    def outline(self) -> Problem:
        problem = Problem.outline(self.row, replace(self.keywords, dataset=self.dataset()))
        return replace(problem, recipe=replace(problem.recipe, folder=self.folder.victims))

    def problem(self) -> Problem:
        return _problem(self)

    def work(self) -> None:
        self.problem()


@functools.lru_cache(2)
def _dataset(source: Source, implied: tuple[Any, ...], task: str, seed: int, _: str) -> Dataset:
    data = load_reference(source.source)() if is_reference(source.source) else source.source
    options = dict(source.options) if isinstance(data, Dataset) else dict(implied + source.options)
    return replace(load_for(TASKS[task], data, seed, **options), name=source.name)


@functools.lru_cache(2)
def _problem(setting: Setting) -> Problem:
    return setting.outline().ready()


@dataclass(frozen=True)
class AgentTraining:
    """An agent to train. It never resumes, which would make it depend on when it was stopped."""

    setting: Setting
    algorithm: str  # with its settings
    seed: int
    key: str

    def work(self) -> Agent:
        path, device = self.setting.folder.agents / self.key, self.setting.keywords.device
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not (path / MANIFEST).exists():
                name, settings = self.algorithm.partition(":")[0], options_of(self.algorithm)
                game = self.setting.problem().game
                train_on(game, name, self.seed, None, device, settings).save(path)
        return load_agent(path, device)


@dataclass(frozen=True)
class Cell:
    entry: Entry
    key: str
    setting: Setting
    attack: str | Path | AgentTraining  # a name or a function, a saved agent, or one to train
    max_queries: int | None
    split: str
    targets: Any
    chooser: Setting  # whose victim picks the targets, so that all columns have the same ones

    def cases(self, problem: Problem) -> np.ndarray:
        chooser = self.chooser.problem() if self.targets == "nettack" else problem
        return select(chooser, self.split, self.targets, self.entry.seed)

    def work(self) -> None:
        folder = self.setting.folder
        if folder.has(self.key):  # another run on this folder got there first
            return
        problem, attack = self.setting.problem(), self.attack
        given: Any = attack.work() if isinstance(attack, AgentTraining) else attack
        given = (
            load_agent(given, self.setting.keywords.device) if isinstance(given, Path) else given
        )
        options = (self.split, self.entry.seed, self.max_queries)
        folder.record(self.key, Evaluation(problem, given, self.cases(problem), *options).run())


Task = Setting | AgentTraining | Cell


def carry_out(task: Task) -> str | None:
    """Do a task on one thread, as on every worker, and return the trace of any failure."""
    with _one_at_a_time:
        console.quiet = True
        torch.set_num_threads(1)
        limit_threads(1)
        try:
            task.work()
        except Exception as error:
            if isinstance(error, OSError) and error.errno in DISK_ERRORS:
                raise
            return f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}"
    return None
