"""Wrappers that change the victim. Rewards, queries and reports then come from the new one."""

import copy
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs

from graphattack_env.core.settings import require_counts
from graphattack_env.defenses.registry import as_defenses
from graphattack_env.envs.problem import POISONED_RUNS, Problem
from graphattack_env.envs.single import AttackEnv, problem_of


class Defended(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """The victim with a defense: a name, a function, or a list of them. `env` stays as it was."""

    def __init__(self, env: gym.Env[Any, Any], defense: Any) -> None:
        RecordConstructorArgs.__init__(self, defense=defense, _disable_deepcopy=True)
        problem = problem_of(env)
        defenses = (*problem.recipe.defenses, *as_defenses(defense))
        recipe = replace(problem.recipe, defenses=defenses)
        # `Poisoned` may yet come. Without it, the first use of such a victim is refused.
        replace(recipe, poisoned=recipe.poisoned or recipe.needs_poisoning).check(problem.dataset)
        super().__init__(_rebuilt(env, replace(problem, recipe=recipe)))


class Poisoned(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """The victim trains again on each edited graph. Reports score it over `seeds` fresh seeds."""

    def __init__(self, env: gym.Env[Any, Any], seeds: int = POISONED_RUNS) -> None:
        RecordConstructorArgs.__init__(self, seeds=seeds)
        require_counts(seeds=seeds)
        problem = problem_of(env)
        recipe = replace(problem.recipe, poisoned=True)
        recipe.check(problem.dataset)
        super().__init__(_rebuilt(env, replace(problem, recipe=recipe, runs=int(seeds))))


def _rebuilt(env: Any, problem: Problem) -> gym.Env[Any, Any]:
    """The same stack of wrappers around another problem."""
    if isinstance(env, AttackEnv):
        return env.with_problem(problem)
    if not isinstance(env, gym.Wrapper):
        raise TypeError("for a vector environment, pass defense= or poisoned= to gym.make_vec")
    twin = copy.copy(env)
    twin.env = _rebuilt(env.env, problem)
    if isinstance(twin, gym.wrappers.OrderEnforcing):
        twin._has_reset = False
    return twin
