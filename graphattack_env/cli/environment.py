"""The flags for the data, the victim and the threat."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import gymnasium as gym
import tyro

from graphattack_env.cli import catalogue
from graphattack_env.cli.files import SERIES_OPTIONS, Files
from graphattack_env.core.naming import base_name, literal
from graphattack_env.core.references import is_reference
from graphattack_env.envs.table import NAMESPACE, Row, find_row, nearest_row

DEFAULT_TASKS = {
    "flip": "node",
    "rewire": "graph",
    "inject": "node",
}  # for each move, where no data is named


@dataclass(frozen=True)
class Environment:
    """The data, the victim and the threat."""

    env: str | None = None
    """An id such as NodeEdgeFlip-v0, GraphRewire-v0 or GlobalEdgeFlip-v0. Default: by the data."""
    dataset: str | None = None
    """A name such as sbm, cora, MUTAG, drift or los-loop, or a path. See `graphattack list`."""
    victim: str | None = None
    """A name such as gcn, sage, gat, evolvegcn-o or gts, or your own as file.py:function."""
    output: Literal["logits", "probabilities", "labels", "values"] | None = None
    """What your own model returns, where that is not evident."""
    defense: tuple[str, ...] = ()
    """Defenses such as jaccard or svd:rank=100, or your own as file.py:function."""
    poisoned: bool = False
    """Train the victim again on each edited graph."""
    goal: str | None = None
    """When the attack has won: misclassify, class:NAME, label:NAME, error:T or typical-error."""
    threshold: float | None = None
    """Where a classifier of two classes, or of several labels, decides."""
    budget: Annotated[tuple[str, ...], tyro.conf.arg(aliases=["--budgets"])] = ()
    """A number of moves, a share of the edges such as 0.02, degree or degree+2. To audit and
    compare, several."""
    edits: Literal["both", "add", "remove", "none"] = "both"
    """The kinds of edge flip allowed."""
    feature_flips: bool = False
    """Allow flips of binary features too."""
    inject: int | None = None
    """How many nodes may be added. The budget counts their edges. It implies NodeInject-v0."""
    new_features: Literal["copied", "free"] | None = None
    """Whether a new node copies an old one's features, or may have others that fit the data."""
    hops: str = "default"
    """How far apart the ends of a new edge may be, or None for anywhere."""
    radius: str = "default"
    """How far from a target node an edit may be, or None for anywhere."""
    directed: bool = False
    """A flip changes one arc, and a file's edges have one direction each."""
    new_edge: str | None = None
    """The values of an added edge, as JSON such as {"edge_weight": 0.5}, or file.py:function."""
    controlled: tuple[str, ...] | None = None
    """The ids of the nodes at which the attacker may edit."""
    allow: str | None = None
    """A test that the edited graph must pass, as file.py:function."""
    feedback: Literal["label", "scores"] = "label"
    """What a query reveals."""
    move_rewards: bool = False
    """With --feedback scores, a query and a reward after each move of an agent."""
    extra_columns: str | None = None
    """More columns for an agent's observations: features, or file.py:function."""
    victim_seed: int = 0
    """Seeds the split and the victim's training."""
    window: int | None = None
    """The most nodes that an observation shows."""
    device: str = "cpu"
    """Where built-in victims and agents run, such as cuda."""
    files: Files = field(default_factory=Files)

    @property
    def budgets(self) -> list[Any]:
        return list(dict.fromkeys(map(literal, self.budget)))

    def require_known(self, attacks: Iterable[str] = (), agents: Iterable[str] = ()) -> None:
        """Refuse a mistyped name at once, before anything is loaded."""
        found = catalogue.mistakes(
            datasets=filter(None, [self.dataset]),
            victims=filter(None, [self.victim]),
            defenses=self.defense,
            attacks=attacks,
            agents=agents,
        )
        if found:
            raise ValueError("\n".join(found))

    def make(self, move: str) -> list[gym.Env[Any, Any]]:
        """One for each budget."""
        row, keywords = self.load(move)
        name = f"{NAMESPACE}/{row.name}"
        return [gym.make(name, budget=budget, **keywords) for budget in self.budgets or ["default"]]

    def load(self, move: str) -> tuple[Row, dict[str, Any]]:
        """The environment's row, and all its keywords but the budget."""
        from graphattack_env.data.links import TIMED_OPTIONS
        from graphattack_env.data.loaders import load_for
        from graphattack_env.envs.keywords import Keywords
        from graphattack_env.tasks.registry import TASKS

        move = "inject" if self.inject or self.new_features else move
        keywords, options, task = self._keywords(), self.files.options(), DEFAULT_TASKS[move]
        if (
            options.keys() & SERIES_OPTIONS
            or base_name(self.victim or "") in catalogue.SERIES_VICTIMS
        ):
            task = "series"
        if self.dataset is not None:
            task = find_row(self.env).task if self.env else task
            task = "link" if options.keys() & TIMED_OPTIONS and task != "series" else task
            options = Keywords.parse(keywords).loading_options(self.dataset) | options
            keywords["dataset"] = load_for(TASKS[task], self.dataset, self.victim_seed, **options)
            task = keywords["dataset"].task.labels
        elif options:
            raise ValueError("the options for reading files need --dataset")
        if self.controlled is not None:
            names = keywords["dataset"].task.node_names() if self.dataset else []
            spelt = {str(name): name for name in names}
            keywords["controlled"] = [spelt.get(word, literal(word)) for word in self.controlled]
        return find_row(self.env) if self.env else nearest_row(task, move), keywords

    def _keywords(self) -> dict[str, Any]:
        """Those that need no data."""
        others = ("env", "dataset", "budget", "controlled", "files")
        given = {name: value for name, value in vars(self).items() if name not in others}
        given |= {name: literal(given[name]) for name in ("hops", "radius")}
        given["directed"] = self.directed or None
        if self.new_edge is not None and not is_reference(self.new_edge):
            try:
                given["new_edge"] = json.loads(self.new_edge)
            except ValueError as error:
                raise ValueError(
                    f"--new-edge is neither JSON nor file.py:function: {error}"
                ) from None
        return given
