"""Everything that an environment's keywords stand for: data, victim, threat and window."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.naming import unknown
from graphattack_env.core.oracle import GROUP, Oracle
from graphattack_env.core.progress import console
from graphattack_env.core.rules import ANYWHERE
from graphattack_env.core.settings import require_among
from graphattack_env.core.threat import Budget, Mismatch, Threat, is_count
from graphattack_env.data.history import load_history
from graphattack_env.data.load import load_dataset
from graphattack_env.defenses.poisoning import Poisoning
from graphattack_env.defenses.recipe import Recipe
from graphattack_env.envs.columns import node_table
from graphattack_env.envs.registration import KINDS, Kind
from graphattack_env.envs.window import Frame
from graphattack_env.victims.outputs import OUTPUTS
from graphattack_env.victims.victim import Victim

DEFAULT = "default"
MAX_WINDOW = 32_000
POISONED_RUNS = 5
EDGES_PER_NODE = 4


@dataclass(frozen=True)
class Keywords:
    """The keywords of `gym.make`. docs/environments.md describes them."""

    dataset: Any = None
    victim: Any = None
    output: str | None = None
    budget: Budget = DEFAULT
    edits: str = "both"
    hops: Any = DEFAULT
    radius: Any = DEFAULT
    feature_flips: bool = False
    feedback: str = "label"
    defense: Any = None
    poisoned: bool | int = False
    victim_seed: int = 0
    window: int | None = None
    device: str = "cpu"

    @classmethod
    def parse(cls, given: dict[str, Any]) -> "Keywords":
        known = [field.name for field in fields(cls)]
        for name in given:
            if name not in known:
                raise TypeError(unknown("keyword", name, [*known, "split", "render_mode"]))
        return cls(**given)

    def __post_init__(self) -> None:
        if self.feedback not in ("label", "scores"):
            raise ValueError(f"feedback must be 'label' or 'scores', not {self.feedback!r}")
        if self.output is not None:
            require_among(OUTPUTS, output=self.output)
        if not isinstance(self.feature_flips, bool):
            raise ValueError(f"feature_flips must be True or False, not {self.feature_flips!r}")
        if not (isinstance(self.poisoned, bool) or is_count(self.poisoned)):
            raise ValueError(f"poisoned must be True or a number of seeds, not {self.poisoned!r}")
        if not is_count(self.victim_seed):
            raise ValueError(f"victim_seed must be an int of at least 0, not {self.victim_seed!r}")
        if self.window is not None and not (
            is_count(self.window) and 3 <= self.window <= MAX_WINDOW
        ):
            raise ValueError(f"window must be an int from 3 to {MAX_WINDOW:,}, not {self.window!r}")


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.empty(1, device=device)
    except (AssertionError, RuntimeError) as error:
        raise ValueError(
            f"device {name!r} is not available: {str(error).splitlines()[0]}"
        ) from None
    return device


@dataclass(frozen=True, eq=False)
class Problem:
    kind: Kind
    dataset: Dataset
    recipe: Recipe
    threat: Threat
    feedback: str
    victim_seed: int
    window: int | None
    runs: int  # the fresh seeds over which poisoning is scored, or 0 for evasion

    @classmethod
    def outline(cls, kind: Kind, keywords: Keywords) -> "Problem":
        """Load and check all that needs no training."""
        device, seed = find_device(keywords.device), int(keywords.victim_seed)
        source = kind.dataset if keywords.dataset is None else keywords.dataset
        if kind.task == "link":
            dataset = load_history(source, seed=seed)
        else:
            dataset = load_dataset(source, seed=seed, draw_split=False)
        if (task := dataset.graph.task) != kind.task:
            others = [other for other in KINDS.values() if other.task == task]
            other = min(others, key=lambda other: other.rewire != kind.rewire).name
            raise Mismatch(
                f"{kind.name} attacks {kind.task} labels, but {dataset.name} has {task} labels. "
                f"Use {other}"
            )
        if keywords.feature_flips and not dataset.binary:
            raise Mismatch(f"feature flips need features of 0 and 1, and {dataset.name} has others")
        hops = None if dataset.keep_components else kind.hops
        threat = Threat(
            dataset.graph,
            kind.budget if keywords.budget == DEFAULT else keywords.budget,
            kind.rewire,
            keywords.edits,
            hops if keywords.hops == DEFAULT else keywords.hops,
            kind.radius if keywords.radius == DEFAULT else keywords.radius,
            dataset.keep_components,
            dataset.x.shape[1] * keywords.feature_flips,
            kind.whole,
        )
        victim = kind.victim if keywords.victim is None else keywords.victim
        runs = POISONED_RUNS if keywords.poisoned is True else int(keywords.poisoned)
        recipe = Recipe.of(victim, keywords.defense, device, runs > 0, keywords.output)
        recipe.check(dataset)
        if recipe.built_in or recipe.poisoned:
            dataset = dataset.with_split()
        return cls(kind, dataset, recipe, threat, keywords.feedback, seed, keywords.window, runs)

    @classmethod
    def build(cls, kind: Kind, keywords: Keywords) -> "Problem":
        problem = cls.outline(kind, keywords).ready()
        if problem.dataset.notes:
            notes = "; ".join(problem.dataset.notes)
            console.print(f"{problem.dataset.name}: {notes}", soft_wrap=True)
        return problem

    def ready(self) -> "Problem":
        """With its victim trained, and with labels."""
        dataset, clean = self.dataset, self.victim.clean
        y, classes = dataset.y, tuple(range(clean.shape[1]))
        if not dataset.classes:
            y, note = (
                clean.argmax(axis=1),
                "no labels: the model's clean predictions stand in for them",
            )
        elif len(classes) < len(dataset.classes):
            y = np.where(y < len(classes), y, -1)
            note = f"labels above {classes[-1]} are in no split, and are taken for unknown"
        else:
            return self
        notes = (*dataset.notes, note)
        labelled = replace(self, dataset=replace(dataset, y=y, classes=classes, notes=notes))
        vars(labelled)["victim"] = self.victim
        return labelled

    @cached_property
    def victim(self) -> Victim:
        """The model as trained on the clean graph, with its defenses."""
        return self.recipe.fit(self.dataset, self.victim_seed)

    @cached_property
    def scorer(self) -> Victim | Poisoning:
        """What an edited graph is shown to."""
        if not self.runs:
            return self.victim
        return Poisoning(self.recipe, self.victim, self.victim_seed, self.runs)

    def oracle(self, max_queries: int | None = None, group: np.ndarray | None = None) -> Oracle:
        """`group` counts in the global task alone."""
        group = group if self.threat.whole else None
        return Oracle(self.threat, self.scorer, self.feedback, max_queries, group)

    def oracle_on(self, split: str) -> Oracle:
        return self.oracle(group=self.dataset.scored(split))

    def case_id(self, target: int) -> Any:
        return "all" if self.threat.whole else self.dataset.graph.case_id(target)

    def case_numbers(self, ids: list[Any]) -> np.ndarray:
        return np.array([GROUP]) if self.threat.whole else self.dataset.graph.case_numbers(ids)

    def description(self) -> dict[str, Any]:
        """Plain data that tells this problem from any other."""
        return {
            "env": self.kind.name,
            "dataset": self.dataset.name,
            "dataset_hash": self.dataset.digest,
            "victim": self.victim.name,
            "victim_hash": self.victim.digest,
            "victim_seed": self.victim_seed,
            "defense": self.victim.defense,
            "poisoned": self.runs,
            "threat": self.threat.settings(),
            "feedback": self.feedback,
            "window": self.frame.nodes,
        }

    @cached_property
    def table(self) -> np.ndarray:
        """What an observation may show of each node, worked out from what the oracle reveals."""
        return node_table(self.dataset.x, self.oracle(), self.victim.clean.shape[1])

    @cached_property
    def frame(self) -> Frame:
        graph, rules = self.dataset.graph, self.threat.rules
        largest = np.diff(graph.spans).max()
        most_edges = np.diff(graph.adjacency.indptr[graph.spans]).max() // 2
        nodes = int(min(self.window or self.kind.window, largest))
        if nodes < (ends := graph.adjacency.links.shape[1] - 2):
            raise ValueError(f"window must hold the link's ends in each snapshot: at least {ends}")
        pairs, budget = nodes * (nodes - 1) // 2, int(rules.budgets.max())
        clean_edges = int(
            min(most_edges, pairs, max(EDGES_PER_NODE * nodes, 2048 * (nodes == largest)))
        )
        moves = min(budget, pairs // self.threat.flips_per_move)
        # How far beyond the radius a move can reach.
        beyond = 1 if not rules.add else rules.hops
        if rules.rewire:
            beyond = min(moves + 1, nodes if beyond == ANYWHERE else beyond)
        depth = ANYWHERE if ANYWHERE in (rules.radius, beyond) else max(2, rules.radius + beyond)
        return Frame(nodes, clean_edges, max(1, clean_edges + min(moves, nodes)), moves, depth)
