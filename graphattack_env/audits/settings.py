"""The named threats, and the problems that an audit's arguments stand for."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

from graphattack_env.core.naming import base_name, unknown
from graphattack_env.core.traits import Mismatch, Trait
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.links import brings_pairs
from graphattack_env.data.loaders import load_for
from graphattack_env.envs.keywords import Keywords
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.table import Row, nearest_row
from graphattack_env.tasks.registry import TASKS
from graphattack_env.tasks.task import Task
from graphattack_env.victims.series.registry import LEARNERS

COUNTS, SHARES = (1, 2, 4), (0.01, 0.05)  # the default budgets
CUSTOM = "custom"
THREAT_KEYWORDS = ("edits", "hops", "radius")


class Setting(NamedTuple):
    threat: str
    budget: int | float


@dataclass(frozen=True)
class NamedThreat:
    keywords: dict[str, Any] = field(default_factory=dict)
    move: str = "flip"
    task: str | None = None  # if it is not the data's own; its budgets are then shares
    labels: tuple[str, ...] = ("node", "graph", "link", "series")  # those that it serves

    def row(self, labels: str) -> Row:
        return nearest_row(self.task or labels, self.move)

    def own(self, common: Keywords, audited: Mapping[str, "NamedThreat"]) -> Keywords:
        """Those about new nodes are left to the threats that add some, if any is audited."""
        injects = {threat.move == "inject" for threat in audited.values()}
        if self.move != "inject" and True in injects:
            common = replace(common, inject=None, new_features=None)
        return replace(common, **self.keywords)


THREATS = {
    "direct": NamedThreat({"radius": 0, "hops": None}, labels=("node", "link", "series")),
    "local": NamedThreat({"radius": 1, "hops": 2}, labels=("node", "link")),
    "removal": NamedThreat({"edits": "remove"}),
    "anywhere": NamedThreat({"hops": None}),
    "rewire": NamedThreat(move="rewire", labels=("node", "graph")),
    "global": NamedThreat(task="global", labels=("node",)),
    "inject": NamedThreat(move="inject", labels=("node",)),
    "global-inject": NamedThreat(move="inject", task="global", labels=("node",)),
}


def threat_of(row: Row) -> str | None:
    """The threat that an environment's id stands for, unless it is one of single flips."""
    for name, threat in THREATS.items():
        is_plain = threat.task is None and threat.move == "flip"
        its_task = threat.task or ("node" if row.task == "global" else row.task)
        if not is_plain and (its_task, threat.move) == (row.task, row.move):
            return name
    return None


def problems_for(
    data: Any, model: Any, threats: Any, budgets: Any, keywords: Mapping[str, Any]
) -> dict[Setting, Problem]:
    """All with one victim, and with each threat's budgets in rising order."""
    if given := {"budget", "dataset", "victim"} & keywords.keys():
        raise TypeError(f"an audit takes data, model and budgets, and no {min(given)}")
    common = Keywords.parse({"victim": model, **keywords})
    learns_its_graph = isinstance(model, str) and base_name(model) in LEARNERS
    task = TASKS["link" if brings_pairs(data) else "series" if learns_its_graph else "node"]
    dataset = load_for(task, data, int(common.victim_seed), **common.loading_options(data))
    labels, traits = dataset.task.labels, _task_for(dataset, common).traits
    own = {name: keywords[name] for name in THREAT_KEYWORDS if name in keywords}
    named = _named(threats, own, labels, Trait.CENTRES in traits)
    counts, shares = _budgets(budgets, named)
    plans = {
        Setting(name, budget): (
            threat.row(labels),
            replace(threat.own(common, named), dataset=dataset, budget=budget),
        )
        for name, threat in named.items()
        for budget in (shares if threat.task else counts)
    }
    first = Problem.build(*next(iter(plans.values())))
    return {setting: first.under(*plan) for setting, plan in plans.items()}


def _task_for(dataset: Dataset, keywords: Keywords) -> Task:
    """What is predicted of a series depends on the victim."""
    if dataset.given.series is None:
        return dataset.task
    row = nearest_row(dataset.task.labels, "flip")
    return Problem.outline(row, replace(keywords, dataset=dataset)).task


def _named(
    threats: Any, own: dict[str, Any], labels: str, has_centres: bool
) -> dict[str, NamedThreat]:
    suited = [
        name
        for name, threat in THREATS.items()
        if labels in threat.labels and (has_centres or "radius" not in threat.keywords)
    ]
    default = "direct" if "direct" in suited else "anywhere"
    if own and threats is not None:
        raise ValueError(f"{min(own)} makes a threat of your own, so it does not go with threats")
    if own:
        return {CUSTOM: NamedThreat(THREATS[default].keywords | own)}
    names = [default] if threats is None else _listed(threats, "threat")
    for name in names:
        if name not in THREATS:
            raise ValueError(unknown("threat", name, THREATS))
        if name not in suited:
            raise Mismatch(f"the threat {name} does not serve {labels} labels; use {suited[0]}")
    return {name: THREATS[name] for name in names}


def _budgets(given: Any, threats: dict[str, NamedThreat]) -> tuple[list[Any], list[Any]]:
    """Those for single cases, and those for all nodes at once."""
    if given is None:
        return list(COUNTS), list(SHARES)
    budgets = _listed(given, "budget")
    for budget in budgets:
        is_count = isinstance(budget, Integral) and not isinstance(budget, bool)
        most = math.inf if is_count else 1
        if not (isinstance(budget, Real) and 0 < float(budget) < most):
            raise ValueError(
                f"a budget is a number of moves from 1 up, or a share of the edges, not {budget!r}"
            )
    counts = sorted({int(budget) for budget in budgets if budget >= 1})
    shares = sorted({float(budget) for budget in budgets if budget < 1})
    kinds = {threat.task is None for threat in threats.values()}
    if counts and True not in kinds:
        raise ValueError(f"the budgets of global are shares of the edges, not {counts[0]}")
    if counts and shares and False not in kinds:
        raise ValueError("one threat takes numbers of moves or shares of the edges, and not both")
    return counts or shares, shares or list(SHARES)


def _listed(given: Any, kind: str) -> list[Any]:
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not items:
        raise ValueError(f"name at least one {kind}")
    return items
