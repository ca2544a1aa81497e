"""Injections as users read them: each new node with its features, any label, and its edges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphattack_env.core.feature_row import FeatureRow
from graphattack_env.core.features import dense
from graphattack_env.core.flips import is_injection, no_flips
from graphattack_env.core.injections import (
    NO_LABEL,
    NewNodes,
    injections,
)
from graphattack_env.core.naming import unknown
from graphattack_env.moves.edits import Edit
from graphattack_env.moves.new_features import CopiedFeatures
from graphattack_env.tasks.task import Task

WORDS = ("inject", "label", "add")


@dataclass
class _Account:
    features: np.ndarray
    label: int = NO_LABEL
    partners: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class InjectionEdits:
    task: Task
    target: int
    features: CopiedFeatures
    classes: Sequence[Any]

    def write(self, flips: np.ndarray, made: np.ndarray) -> list[Edit]:
        """The edits of some flips, without those nodes that are `made` already."""
        if not is_injection(flips).any():
            return []
        graph, both = self.task.graph, np.vstack([made, flips])
        new, old = NewNodes.of(both, graph.num_nodes), NewNodes.of(made, graph.num_nodes)
        rows, edits = new.features(self.features.x, both), []
        owners, partners = new.owners[len(old.owners) :], new.partners[len(old.owners) :]
        for place, name in enumerate(graph.new_ids(len(new))):
            if place >= len(old):
                edits.append(("inject", name, FeatureRow.of(dense(rows[[place]])[0])))
            if place >= len(old) and new.labels[place] != NO_LABEL:
                edits.append(("label", name, self.classes[new.labels[place]]))
            for partner in partners[owners == place]:
                edits.append(("add", name, self.task.node_id(self.target, partner)))
        return edits

    def read(self, edits: Iterable[Edit]) -> np.ndarray:
        accounts: dict[Any, _Account] = {}
        for word, a, b in edits:
            if word == "inject":
                accounts[a] = self._opened(a, b, accounts)
            elif word == "label":
                self._label(a, b, accounts)
            elif word == "add":
                self._join(a, b, accounts)
            elif word in ("remove", "feature"):
                raise ValueError(f"an injection leaves the old nodes alone, so it has no {word!r}")
            else:
                raise ValueError(unknown("edit", word, WORDS))
        flips = no_flips()
        for name, account in accounts.items():
            if not account.partners:
                raise ValueError(f"the new node {name!r} needs an edge")
            number, values = self.features.account(account.features, flips)
            edges = injections(np.array(account.partners), number, account.label)
            flips = np.vstack([flips, values, edges])
        return flips

    def _opened(self, name: Any, given: Any, accounts: dict[Any, _Account]) -> _Account:
        if name in accounts or self._is_old(name):
            raise ValueError(f"there is a node {name!r} already, so a new one needs another id")
        row = np.asarray(given.tolist() if hasattr(given, "tolist") else given).ravel()
        width = self.features.width
        if len(row) != width or row.dtype.kind not in "biuf" or not np.isfinite(row).all():
            raise ValueError(
                f"the features of the new node {name!r} must be {width:,} finite numbers"
            )
        return _Account(row)

    def _label(self, name: Any, label: Any, accounts: dict[Any, _Account]) -> None:
        if name not in accounts:
            raise ValueError(f"only a new node can be given a label, and {name!r} is none")
        if label not in self.classes:
            raise ValueError(unknown("class", str(label), map(str, self.classes)))
        accounts[name].label = self.classes.index(label)

    def _join(self, a: Any, b: Any, accounts: dict[Any, _Account]) -> None:
        if b in accounts and not self.task.graph.directed:
            a, b = b, a
        if a not in accounts or b in accounts:
            raise ValueError(
                f"a new edge leads from a new node to an old one, unlike ({a!r}, {b!r})"
            )
        accounts[a].partners.append(self.task.node_number(self.target, b))

    def _is_old(self, name: Any) -> bool:
        try:
            self.task.node_number(self.target, name)
        except ValueError:
            return False
        return True
