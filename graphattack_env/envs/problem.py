"""Everything that an environment's keywords stand for: data, victim, threat, goal and stage."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.progress import console, working
from graphattack_env.core.traits import Mismatch, Trait
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.loaders import load_for
from graphattack_env.defenses.building import recipe_for
from graphattack_env.defenses.recipe import Recipe
from graphattack_env.envs.devices import find_device
from graphattack_env.envs.game import Game
from graphattack_env.envs.keywords import Keywords
from graphattack_env.envs.table import Row, nearest_row
from graphattack_env.envs.window import window_limits
from graphattack_env.goals.goal import Goal, Outputs
from graphattack_env.goals.registry import find_goal, goal_class
from graphattack_env.stages.registry import find_stage
from graphattack_env.stages.stage import Stage, StagedScorer
from graphattack_env.tasks.registry import TASKS
from graphattack_env.tasks.task import Task
from graphattack_env.threats.oracle import Oracle
from graphattack_env.threats.threat import Threat
from graphattack_env.victims.new_nodes import require_takes_new_nodes
from graphattack_env.victims.summary import summary
from graphattack_env.victims.victim import Victim

TRIED_MOVES = 16  # on which `allow` must run before an environment is made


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
        source = row.dataset_for(keywords.victim) if keywords.dataset is None else keywords.dataset
        dataset = load_for(
            task, source, int(keywords.victim_seed), **keywords.loading_options(source)
        )
        if (labels := dataset.task.labels) != task.labels:
            raise Mismatch(
                f"{row.name} attacks {task.labels} labels, but {dataset.name} has {labels} labels. "
                f"Use {nearest_row(labels, row.move).name}"
            )
        victim, stage = keywords.victim_for(row, dataset), find_stage(keywords.poisoned)
        recipe = recipe_for(victim, keywords.defense, dataset, device, stage, keywords.output)
        dataset = keywords.as_attacked(recipe.prepared(dataset), recipe.is_built_in)
        threat = keywords.threat(row, dataset, task.of(dataset.task), stage)
        _check_goal(keywords, dataset)
        recipe.check(dataset)
        dataset = dataset.with_split() if recipe.is_trained_here else stage.judged_data(dataset)
        return cls(row, dataset, recipe, threat, keywords)

    @classmethod
    def build(cls, row: Row, keywords: Keywords) -> "Problem":
        problem = cls.outline(row, keywords).ready()
        if problem.dataset.notes:
            notes = "; ".join(problem.dataset.notes)
            console.print(f"{problem.dataset.name}: {notes}", soft_wrap=True)
        if problem.recipe.defenses or not problem.recipe.is_built_in:
            console.print(summary(problem.victim, problem.injects), soft_wrap=True)
        return problem

    def ready(self) -> "Problem":
        """With its victim trained, labels that it can predict, and moves that it takes."""
        dataset = self.recipe.attacked_data(self.dataset, self._trained)
        if dataset is self.dataset:
            return self._with_labels()
        trained = replace(self, dataset=dataset, fitted=self._trained)
        return trained.under(self.row, self.keywords)._with_labels()

    def _with_labels(self) -> "Problem":
        self._check_moves()
        dataset, names = self.dataset, tuple(self.goal.names)
        if not dataset.classes or (dataset.y < 0).all():
            cases = np.arange(dataset.task.num_cases)
            dataset = replace(dataset, classes=names).with_truth(cases, self.predictions)
            note = "no labels: the model's clean predictions stand in for them"
        elif dataset.values is None and (scored := self.victim.clean.shape[1]) < len(names):
            y = np.where(dataset.y < scored, dataset.y, -1)
            dataset = replace(dataset, y=y, classes=tuple(range(scored)))
            note = f"labels above {scored - 1} are in no split, and are taken for unknown"
        else:
            return self
        dataset = replace(dataset, notes=(*dataset.notes, note))
        return replace(self, dataset=dataset, fitted=self._trained)

    def _check_moves(self) -> None:
        threat, unknown = self.threat, self.victim.dataset.graph.unknown_keys
        if threat.rules.add and unknown:
            wanted = ", ".join(f"{key!r}: ..." for key in unknown)
            raise Mismatch(
                f"the model reads {' and '.join(unknown)}, which a new edge would lack. Say what "
                f"it gets with new_edge={{{wanted}}}, or allow removals alone with edits='remove'"
            )
        if self.injects and not self.recipe.is_built_in:
            require_takes_new_nodes(self.victim.model)
        if threat.allow is not None:
            target = int(np.argmax(threat.task.cases.stop - threat.task.cases.first))
            for move in threat.draw_candidates(target, TRIED_MOVES, np.random.default_rng(0)):
                threat.accepts(target, move)

    def under(self, row: Row, keywords: Keywords) -> "Problem":
        """The same data and victim, under the threat of other keywords."""
        threat = keywords.threat(
            row, self.dataset, TASKS[row.task].of(self.dataset.task), self.stage
        )
        problem = replace(self, row=row, threat=threat, keywords=keywords, fitted=self._trained)
        problem._check_moves()
        return problem

    def with_recipe(self, recipe: Recipe) -> "Problem":
        """The same for another victim, which is trained when it is first needed."""
        dataset = recipe.stage.judged_data(self.dataset)
        threat = replace(self.threat, move=self.keywords.move(self.row, dataset, recipe.stage))
        return replace(self, dataset=dataset, recipe=recipe, threat=threat, fitted=None)

    @property
    def task(self) -> Task:
        return self.threat.task

    @property
    def injects(self) -> bool:
        return Trait.NEW_NODES in self.threat.traits

    @property
    def stage(self) -> Stage:
        return self.recipe.stage

    @property
    def victim_seed(self) -> int:
        return int(self.keywords.victim_seed)

    @cached_property
    def goal(self) -> Goal:
        form, width = self._trained.form, self._trained.clean.shape[1]
        has_classes, cut = self.dataset.kind == LabelKind.CLASSES, None
        threshold = form.threshold if self.keywords.threshold is None else self.keywords.threshold
        if threshold is not None:
            if has_classes and width != 2:
                raise Mismatch(
                    f"threshold decides between two classes, and the model scores {width}"
                )
            cut = form.cut(threshold)
        names = self.dataset.classes or range(width if has_classes else form.columns or width)
        outputs = Outputs(names, cut, self._trained.dataset.task.typical_error)
        return find_goal(self.keywords.goal_for(self.dataset), self.dataset.kind, outputs)

    @cached_property
    def victim(self) -> Victim:
        """The model as trained on the clean graph, with its defenses."""
        return self._trained if self.goal.goes_by_top_logit else self._trained.judged_by(self.goal)

    @cached_property
    def _trained(self) -> Victim:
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
            learnt=self.dataset.train,
            extra_columns=self.keywords.columns(self.dataset),
            move_rewards=self.keywords.move_rewards,
        )

    def threat_settings(self) -> dict[str, Any]:
        return self.threat.settings() | self.keywords.settings(self.dataset)

    def description(self) -> dict[str, Any]:
        """Plain data that tells this problem from any other."""
        arcs = self.victim.dataset.graph.arcs_digest
        return ({} if arcs is None else {"arcs_hash": arcs}) | {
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


def _check_goal(keywords: Keywords, dataset: Dataset) -> None:
    """As far as that needs no victim."""
    goal = keywords.goal_for(dataset)
    goal_class(goal, dataset.kind)
    if dataset.classes:
        find_goal(goal, dataset.kind, Outputs(dataset.classes, None, dataset.task.typical_error))
    if keywords.threshold is not None and dataset.kind == LabelKind.VALUES:
        raise Mismatch("threshold decides between classes, and the labels are values")
    if keywords.threshold is not None and dataset.values is None and dataset.classes_in_use > 2:
        raise Mismatch(
            f"threshold decides between two classes, and {dataset.name} has the classes "
            f"{dataset.classes[:9]}"
        )
