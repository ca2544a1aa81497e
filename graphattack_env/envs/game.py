"""An environment as its player knows it: the rules and the oracle, but no victim and no label."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphattack_env.core.features import Features
from graphattack_env.envs.extra_columns import ExtraColumns
from graphattack_env.envs.transforms import Transforms
from graphattack_env.envs.window import WindowLimits
from graphattack_env.observations.observer import CleanAnswers, Observer, Reach, WindowPlan
from graphattack_env.tasks.task import Task
from graphattack_env.threats.oracle import Oracle
from graphattack_env.threats.threat import Threat


@dataclass(frozen=True, eq=False)
class Game:
    """Episodes, vector environments and agents are all made from one."""

    threat: Threat
    x: Features
    limits: WindowLimits
    description: dict[str, Any]  # plain data that tells it from any other
    cases: Callable[[str], np.ndarray]  # of a split
    oracle: Callable[..., Oracle]  # given a split, and perhaps `max_queries`
    has_validation: bool
    learnt: np.ndarray  # see `CleanAnswers`
    extra_columns: ExtraColumns | None = None
    move_rewards: bool = False
    transforms: Transforms = field(default_factory=Transforms)
    chosen_observer: Observer | None = None  # in place of one made from the clean predictions
    _views: dict[bytes, tuple[Observer, WindowPlan]] = field(default_factory=dict, init=False)

    @property
    def longest_episode(self) -> int:
        """In steps."""
        return self.limits.moves * self.threat.move.picks

    @property
    def columns(self) -> tuple[str, ...]:
        extra = () if self.extra_columns is None else self.extra_columns.names
        return (*self.threat.observer.columns, *extra)

    @property
    def width(self) -> int:
        """How many columns an agent sees, after the transforms."""
        if self.transforms.of_observations:
            return self.transforms.space["nodes"].shape[0] // self.limits.nodes
        return len(self.columns)

    @property
    def has_usual_rewards(self) -> bool:
        return not (self.move_rewards or self.transforms.of_rewards)

    def with_transforms(self, transforms: Transforms) -> "Game":
        return replace(self, transforms=transforms, chosen_observer=self.observer)

    def with_observer(self, observer: Observer) -> "Game":
        return replace(self, chosen_observer=observer)

    @cached_property
    def observer(self) -> Observer:
        if self.chosen_observer is not None:
            return self.chosen_observer
        task, oracle = self.threat.task, self.oracle("train")
        confidence = np.zeros(task.num_cases)
        if oracle.feedback == "scores":
            confidence = oracle.goal.confidence(oracle.clean_scores())
        labels, winning = oracle.goal.as_classes(oracle.clean_labels, oracle.num_classes)
        answers = CleanAnswers(labels, confidence, winning, self.learnt)
        return self.threat.observer(task.graph, task.cases, task.observed(self.x), answers)

    def view(self, task: Task) -> tuple[Observer, WindowPlan]:
        """How episodes are shown. That depends on the cases at stake, if there are many."""
        at_stake = np.atleast_1d(task.at_stake(0))
        if (key := at_stake.tobytes()) not in self._views:
            observer = self.observer.about(at_stake)
            self._views[key] = observer, self._plan(observer)
        return self._views[key]

    def _plan(self, observer: Observer) -> WindowPlan:
        threat, limits = self.threat, self.limits
        reach = Reach(
            slots=limits.old_nodes,
            depth=limits.depth if limits.depth >= 0 else None,
            radius=threat.radius,
            hops=threat.hops,
            adds=threat.rules.add,
            moves=limits.moves,
            controlled=threat.controlled,
        )
        plan = observer.plan(reach)
        if threat.controlled is None or reach.depth is not None:
            return plan
        return plan.favouring(threat.controlled, threat.task.cases, limits.old_nodes)

    @cached_property
    def in_degrees(self) -> np.ndarray:
        graph = self.threat.graph
        if not graph.directed:
            return graph.degrees
        return np.bincount(graph.flippable.indices, minlength=graph.num_nodes)


def game_of(env: Any) -> Game:
    """Of an environment of this package, single or vector, without what its wrappers do."""
    game = getattr(getattr(env, "unwrapped", None), "game", None)
    if not isinstance(game, Game):
        raise TypeError(f"expected an environment from gym.make('GraphAttack/...'), not {env!r}")
    return game
