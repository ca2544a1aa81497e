"""Choosing the cases to attack. The judge chooses, so it may use labels and scores."""

import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.margins import leads
from graphattack_env.core.traits import Trait, require
from graphattack_env.data.arrays import as_array
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.splits import is_mask
from graphattack_env.envs.problem import Problem
from graphattack_env.goals.classes import number_of
from graphattack_env.tasks.task import Task

Targets = str | Iterable[Any]


def select(problem: Problem, split: str, targets: Targets, seed: int) -> np.ndarray:
    dataset, graph = problem.dataset, problem.dataset.graph
    cases = dataset.scored(split)
    if isinstance(targets, Integral):
        raise ValueError(f"say targets=[{targets}] for one id, or 'sample:{targets}' for a sample")
    if not isinstance(targets, str):
        return _listed(problem, targets)
    if targets == "nettack":
        cases = _nettack(problem, cases, seed)
    elif match := re.fullmatch(r"degree:(\d+)(?:-(\d*))?", targets):
        require("choosing targets by degree", {Trait.NODE_LABELS: "sample:N"}, dataset.task.traits)
        low = int(match[1])
        high = low if match[2] is None else float(match[2] or "inf")
        cases = cases[(low <= graph.degrees[cases]) & (graph.degrees[cases] <= high)]
    elif match := re.fullmatch(r"sample:(\d+)", targets):
        cases = np.sort(np.random.default_rng(seed).permutation(cases)[: int(match[1])])
    elif targets.startswith("class:"):
        cases = cases[_has_class(dataset, targets.removeprefix("class:"))[cases]]
    elif targets != "all":
        raise ValueError(
            "targets must be 'all', 'nettack', 'degree:2', 'degree:3-5', 'degree:6-', "
            f"'sample:100', 'class:NAME' or a list of ids, not {targets!r}"
        )
    if not len(cases):
        raise ValueError(f"no labelled {split} case matches targets={targets!r}")
    return cases


def from_text(task: Task, words: Sequence[str]) -> Targets:
    """A selection's name, or ids, as typed on the command line."""
    if len(words) == 1 and re.fullmatch(r"all|nettack|(degree|sample|class):.*", words[0]):
        return words[0]
    ids = task.case_ids(np.arange(task.num_cases)).tolist()
    spelt = {task.display.typed(case_id): case_id for case_id in ids}
    return [spelt.get(word, int(word) if word.isdecimal() else word) for word in words]


def _has_class(dataset: Dataset, name: str) -> np.ndarray:
    """By each case's true label."""
    if dataset.kind == LabelKind.VALUES:
        raise ValueError("targets='class:NAME' needs classes, and the labels are values")
    number = number_of(name, dataset.classes)
    return dataset.y == number if dataset.values is None else dataset.values[:, number] == 1


def _listed(problem: Problem, ids: Iterable[Any]) -> np.ndarray:
    dataset = problem.dataset
    ids = ids if hasattr(ids, "shape") else list(ids)
    marks = as_array(ids) if hasattr(ids, "shape") else pd.Series(ids).to_numpy()
    if not is_mask(marks, dataset.task.num_cases):
        cases = dataset.task.case_numbers(ids)
    elif marks.shape == dataset.y.shape:
        cases = np.flatnonzero(marks.astype(bool) & (dataset.y >= 0))
    else:
        raise ValueError(f"a mask of targets needs shape {dataset.y.shape}, not {marks.shape}")
    if not len(cases) or len(np.unique(cases)) < len(cases):
        raise ValueError("list at least one target, and each only once")
    if (unlabelled := cases[dataset.y[cases] < 0]).size:
        raise ValueError(f"target {dataset.task.case_id(unlabelled[0])!r} has no label")
    return cases


def _nettack(problem: Problem, cases: np.ndarray, seed: int) -> np.ndarray:
    """Of the cases that are right: the 10 widest margins, the 10 narrowest, and 20 at random."""
    require("targets='nettack'", {Trait.CLASSES: "sample:N"}, problem.threat.traits)
    cases = cases[problem.predictions[cases] == problem.dataset.y[cases]]
    if len(cases) < 40:
        raise ValueError(f"targets='nettack' needs 40 correct cases, and there are {len(cases)}")
    if problem.victim.model.form.kind == "labels":
        raise ValueError(
            "targets='nettack' ranks cases by margin, but the model gives labels alone"
        )
    standings = problem.goal.close_calls(problem.victim.clean[cases], problem.predictions[cases])
    ranked = cases[np.argsort(leads(standings), kind="stable")]
    middle = np.random.default_rng(seed).choice(ranked[10:-10], 20, replace=False)
    return np.concatenate([ranked[-10:], ranked[:10], middle])
