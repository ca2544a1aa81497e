"""Everything that an environment's keywords stand for: data, victim, threat and window."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.naming import unknown
from graphattack_env.core.oracle import Oracle
from graphattack_env.core.progress import console
from graphattack_env.core.rules import ANYWHERE
from graphattack_env.core.threat import Budget, Threat, is_count
from graphattack_env.data.load import load_dataset
from graphattack_env.envs.columns import node_table
from graphattack_env.envs.window import Frame
from graphattack_env.victims.binding import bind
from graphattack_env.victims.victim import Victim

NODE_WINDOW, GRAPH_WINDOW, MAX_WINDOW = 256, 512, 32_000
EDGES_PER_NODE = 4


@dataclass(frozen=True)
class Kind:
    """What sets one environment id apart."""

    name: str
    task: str
    rewire: bool
    dataset: str
    victim: str = "gcn"


@dataclass(frozen=True)
class Keywords:
    """The keywords of `gym.make`. docs/environments.md describes them."""

    dataset: Any = None
    victim: Any = None
    budget: Budget = 1
    edits: str = "both"
    hops: Any = "default"
    radius: Any = "default"
    feedback: str = "label"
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
    victim: Victim
    threat: Threat
    feedback: str
    victim_seed: int
    window: int | None

    @classmethod
    def build(cls, kind: Kind, keywords: Keywords) -> "Problem":
        device, seed = find_device(keywords.device), int(keywords.victim_seed)
        dataset = load_dataset(
            kind.dataset if keywords.dataset is None else keywords.dataset, seed=seed
        )
        if dataset.graph.task != kind.task:
            other = kind.name.replace(kind.task.title(), dataset.graph.task.title())
            raise ValueError(
                f"{kind.name} attacks {kind.task} labels, but {dataset.name} has "
                f"{dataset.graph.task} labels. Use {other}"
            )
        hops = None if dataset.keep_components else 2
        radius = 1 if kind.task == "node" else None
        threat = Threat(
            dataset.graph,
            keywords.budget,
            kind.rewire,
            keywords.edits,
            hops if keywords.hops == "default" else keywords.hops,
            radius if keywords.radius == "default" else keywords.radius,
            dataset.keep_components,
        )
        victim = bind(
            kind.victim if keywords.victim is None else keywords.victim, dataset, seed, device
        )
        if not dataset.classes:
            note = "no labels: the model's clean predictions stand in for them"
            y, classes = victim.clean.argmax(axis=1), tuple(range(victim.clean.shape[1]))
            dataset = replace(dataset, y=y, classes=classes, notes=(*dataset.notes, note))
        if dataset.notes:
            console.print(f"{dataset.name}: {'; '.join(dataset.notes)}", soft_wrap=True)
        return cls(kind, dataset, victim, threat, keywords.feedback, seed, keywords.window)

    def oracle(self, max_queries: int | None = None) -> Oracle:
        return Oracle(self.threat, self.victim, self.feedback, max_queries)

    def description(self) -> dict[str, Any]:
        """Plain data that tells this problem from any other."""
        return {
            "env": self.kind.name,
            "dataset": self.dataset.name,
            "dataset_hash": self.dataset.digest,
            "victim": self.victim.name,
            "victim_hash": self.victim.digest,
            "victim_seed": self.victim_seed,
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
        cuts = graph.adjacency.parts if graph.task == "graph" else np.array([0, graph.num_nodes])
        largest, most_edges = np.diff(cuts).max(), np.diff(graph.adjacency.indptr[cuts]).max() // 2
        limit = self.window or (NODE_WINDOW if graph.task == "node" else GRAPH_WINDOW)
        nodes = int(min(limit, largest))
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
