"""Wrappers that change the victim. Rewards, queries and reports then come from the new one."""

import copy
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs

from graphattack_env.core.settings import Positive, check
from graphattack_env.defenses.registry import as_defenses
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.single import AttackEnv, problem_of
from graphattack_env.stages.poisoning import Poisoning


class Defended(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """The victim with a defense: a name, a function, or a list of them. `env` stays as it was."""

    def __init__(self, env: gym.Env[Any, Any], defense: Any) -> None:
        RecordConstructorArgs.__init__(self, defense=defense, _disable_deepcopy=True)
        problem = problem_of(env)
        defenses = (*problem.recipe.defenses, *as_defenses(defense))
        recipe = replace(problem.recipe, defenses=defenses)
        # `Poisoned` may yet come. Without it, the first use of such a victim is refused.
        awaits_poisoning = any(defense.ignores_edits for defense in defenses)
        (replace(recipe, stage=Poisoning()) if awaits_poisoning else recipe).check(problem.dataset)
        super().__init__(_rebuilt(env, problem.with_recipe(recipe)))


class Poisoned(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """The victim trains again on each edited graph. Reports score it over `seeds` fresh seeds."""

    def __init__(self, env: gym.Env[Any, Any], seeds: int = Poisoning.runs) -> None:
        check(Positive, seeds=seeds)
        RecordConstructorArgs.__init__(self, seeds=int(seeds))
        problem = problem_of(env)
        recipe = replace(problem.recipe, stage=Poisoning(int(seeds)))
        recipe.check(problem.dataset)
        super().__init__(_rebuilt(env, problem.with_recipe(recipe)))


def _rebuilt(env: Any, problem: Problem) -> gym.Env[Any, Any]:
    """A copy of the stack of wrappers, around another problem."""
    if not isinstance(env.unwrapped, AttackEnv):
        raise TypeError("for a vector environment, pass defense= or poisoned= to gym.make_vec")
    # `deepcopy` looks here first: it will neither copy these nor point back at the original.
    copies = {
        id(env.unwrapped): env.unwrapped.with_problem(problem),
        id(env.unwrapped.problem): problem,
        id(problem.recipe.victim): problem.recipe.victim,
    }
    return _copied(env, copies)


def _copied(env: Any, copies: dict[int, Any]) -> Any:
    if not isinstance(env, gym.Wrapper):
        return copies[id(env)]
    _copied(env.env, copies)  # from the inside out, so that an error names the wrapper at fault
    if isinstance(env, Defended):
        copies[id(env._saved_kwargs)] = env._saved_kwargs  # a defense may hold graphs or models
    advice = f"Put {type(env).__name__} around Defended or Poisoned, not inside"
    if isinstance(env, gym.wrappers.RecordVideo):
        raise TypeError(f"a copy of RecordVideo would overwrite the original's videos. {advice}")
    try:
        twin = copy.deepcopy(env, copies)
    except (TypeError, RuntimeError, ValueError) as error:
        raise TypeError(f"{type(env).__name__} cannot be copied: {error}. {advice}") from error
    _forget_episodes(twin)
    return twin


def _forget_episodes(wrapper: gym.Wrapper[Any, Any, Any, Any]) -> None:
    """Those played so far were against another victim."""
    if isinstance(wrapper, gym.wrappers.OrderEnforcing):
        wrapper._has_reset = False
    if isinstance(wrapper, gym.wrappers.RecordEpisodeStatistics):
        wrapper.episode_count = 0
        for queue in (wrapper.return_queue, wrapper.length_queue, wrapper.time_queue):
            queue.clear()
