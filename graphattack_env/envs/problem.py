"""Everything that an environment's keywords stand for: data, victim, threat, goal and stage."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from graphattack_env.core.naming import unknown
from graphattack_env.core.progress import console, working
from graphattack_env.core.settings import Checked, Count
from graphattack_env.core.traits import Mismatch
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.load import load_for
from graphattack_env.defenses.recipe import Recipe
from graphattack_env.envs.devices import find_device
from graphattack_env.envs.game import Game
from graphattack_env.envs.table import Row, nearest_row
from graphattack_env.envs.window import window_limits
from graphattack_env.goals.goal import Goal
from graphattack_env.goals.registry import DEFAULT_GOAL, find_goal
from graphattack_env.moves.feature_flip import FeatureFlip
from graphattack_env.moves.registry import MOVES
from graphattack_env.stages.registry import find_stage
from graphattack_env.stages.stage import Stage, StagedScorer
from graphattack_env.tasks.registry import TASKS
from graphattack_env.tasks.task import Task
from graphattack_env.threats.oracle import Oracle
from graphattack_env.threats.threat import Threat
from graphattack_env.victims.summary import summary
from graphattack_env.victims.victim import Victim

DEFAULT = "default"


@dataclass(frozen=True)
class Keywords(Checked):
    """The keywords of `gym.make`. docs/environments.md describes them."""

    dataset: Any = None
    victim: Any = None
    output: Literal["logits", "probabilities", "labels"] | None = None
    goal: str = DEFAULT_GOAL
    budget: Any = DEFAULT
    edits: str = "both"
    hops: Any = DEFAULT
    radius: Any = DEFAULT
    feature_flips: bool = False
    feedback: Literal["label", "scores"] = "label"
    defense: Any = None
    poisoned: bool | Count = False
    victim_seed: Count = 0
    window: Annotated[int, Meta(ge=3, le=32_000)] | None = None
    device: Any = "cpu"

    @classmethod
    def parse(cls, given: dict[str, Any]) -> "Keywords":
        known = [field.name for field in fields(cls)]
        for name in given:
            if name not in known:
                raise TypeError(unknown("keyword", name, [*known, "split", "render_mode"]))
        return cls(**given)


@dataclass(frozen=True, eq=False)
class Problem:
    """The judge's view. `fitted` is the victim, if it has been trained already."""

    row: Row
    dataset: Dataset
    recipe: Recipe
    threat: Threat
    keywords: Keywords
    fitted: Victim | None = None

    @classmethod
    def outline(cls, row: Row, keywords: Keywords) -> "Problem":
        """Load and check all that needs no training."""
        device, task = find_device(keywords.device), TASKS[row.task]
        source = row.dataset if keywords.dataset is None else keywords.dataset
        dataset = load_for(task, source, int(keywords.victim_seed))
        if (labels := dataset.task.labels) != task.labels:
            raise Mismatch(
                f"{row.name} attacks {task.labels} labels, but {dataset.name} has {labels} labels. "
                f"Use {nearest_row(dataset.task.name, row.move).name}"
            )
        threat = _threat(row, keywords, dataset, task.of(dataset.task))
        victim = row.victim if keywords.victim is None else keywords.victim
        stage = find_stage(keywords.poisoned)
        recipe = Recipe.of(victim, keywords.defense, device, stage, keywords.output)
        recipe.check(dataset)
        if dataset.classes:
            find_goal(keywords.goal, dataset.classes)
        dataset = dataset.with_split() if recipe.is_built_in else stage.judged_data(dataset)
        return cls(row, dataset, recipe, threat, keywords)

    @classmethod
    def build(cls, row: Row, keywords: Keywords) -> "Problem":
        problem = cls.outline(row, keywords).ready()
        if problem.dataset.notes:
            notes = "; ".join(problem.dataset.notes)
            console.print(f"{problem.dataset.name}: {notes}", soft_wrap=True)
        if problem.recipe.defenses or not problem.recipe.is_built_in:
            console.print(summary(problem.victim), soft_wrap=True)
        return problem

    def ready(self) -> "Problem":
        """With its victim trained, and with labels that it can predict."""
        dataset, clean = self.dataset, self.victim.clean
        y, classes = dataset.y, tuple(range(clean.shape[1]))
        if not dataset.classes:
            y = find_goal(self.keywords.goal, classes).predict(clean)
            note = "no labels: the model's clean predictions stand in for them"
        elif len(classes) < len(dataset.classes):
            y = np.where(y < len(classes), y, -1)
            note = f"labels above {classes[-1]} are in no split, and are taken for unknown"
        else:
            return self
        dataset = replace(dataset, y=y, classes=classes, notes=(*dataset.notes, note))
        return replace(self, dataset=dataset, fitted=self.victim)

    def with_recipe(self, recipe: Recipe) -> "Problem":
        """The same for another victim, which is trained when it is first needed."""
        dataset = recipe.stage.judged_data(self.dataset)
        return replace(self, dataset=dataset, recipe=recipe, fitted=None)

    @property
    def task(self) -> Task:
        return self.threat.task

    @property
    def stage(self) -> Stage:
        return self.recipe.stage

    @property
    def victim_seed(self) -> int:
        return int(self.keywords.victim_seed)

    @cached_property
    def goal(self) -> Goal:
        return find_goal(self.keywords.goal, self.dataset.classes)

    @cached_property
    def victim(self) -> Victim:
        """The model as trained on the clean graph, with its defenses."""
        with working("Preparing the victim"):
            return self.fitted or self.recipe.fit(self.dataset, self.victim_seed)

    @cached_property
    def predictions(self) -> np.ndarray:
        """The victim's, on the clean graph."""
        return self.goal.predict(self.victim.clean)

    @cached_property
    def scorer(self) -> StagedScorer:
        """What an edited graph is shown to."""
        return self.stage.scorer(self.victim, self.recipe.retrain, self.victim_seed)

    def oracle(self, judged: np.ndarray, max_queries: int | None = None) -> Oracle:
        task, feedback = self.task.about(judged), self.keywords.feedback
        return Oracle(self.threat, task, self.goal, self.scorer, feedback, max_queries)

    def oracle_on(self, split: str, max_queries: int | None = None) -> Oracle:
        return self.oracle(self.dataset.scored(split), max_queries)

    @cached_property
    def game(self) -> Game:
        return Game(
            threat=self.threat,
            x=self.dataset.x,
            limits=window_limits(self.threat, self.keywords.window or self.row.window),
            description=self.description(),
            cases=self.dataset.cases,
            oracle=self.oracle_on,
            has_validation=len(self.dataset.val) > 0,
        )

    def threat_settings(self) -> dict[str, Any]:
        """The default goal goes without saying, as it does in stored files."""
        goal = {} if self.keywords.goal == DEFAULT_GOAL else {"goal": self.keywords.goal}
        return self.threat.settings() | goal

    def description(self) -> dict[str, Any]:
        """Plain data that tells this problem from any other."""
        return {
            "env": self.row.name,
            "dataset": self.dataset.name,
            "dataset_hash": self.dataset.digest,
            "victim": self.victim.name,
            "victim_hash": self.victim.digest,
            "victim_seed": self.victim_seed,
            "defense": self.victim.defense,
            "poisoned": self.stage.runs,
            "threat": self.threat_settings(),
            "feedback": self.keywords.feedback,
            "window": window_limits(self.threat, self.keywords.window or self.row.window).nodes,
        }


def _threat(row: Row, keywords: Keywords, dataset: Dataset, task: Task) -> Threat:
    if keywords.feature_flips and not dataset.binary:
        raise Mismatch(f"feature flips need features of 0 and 1, and {dataset.name} has others")
    hops = None if dataset.keep_components else row.hops
    move: Any = MOVES[row.move]
    return Threat(
        task,
        budget=row.budget if keywords.budget == DEFAULT else keywords.budget,
        move=move(),
        edits=keywords.edits,
        hops=hops if keywords.hops == DEFAULT else keywords.hops,
        radius=row.radius if keywords.radius == DEFAULT else keywords.radius,
        keep_components=dataset.keep_components,
        other_moves=(FeatureFlip(dataset.x.shape[1]),) if keywords.feature_flips else (),
    )
