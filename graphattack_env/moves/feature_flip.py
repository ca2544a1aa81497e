"""Flip one binary feature of a controlled node within the radius. Only attacks make this move."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from graphattack_env.core.flips import FEATURE, feature_flips, flip_keys, is_feature, unpad
from graphattack_env.core.traits import Needs, Trait
from graphattack_env.moves.edge_move import near_nodes
from graphattack_env.moves.move import Edit, Move
from graphattack_env.moves.rules import LEGAL, REPEATED, TOO_FAR, WRONG_KIND, Rules
from graphattack_env.tasks.task import Task

INSTEAD = "NodeEdgeFlip-v0 or GlobalEdgeFlip-v0"


@dataclass(frozen=True)
class FeatureFlip(Move):
    columns: int

    name = "feature_flips"
    kinds = (FEATURE,)
    words = ("feature",)
    needs: ClassVar[Needs] = {Trait.NODE_LABELS: INSTEAD, Trait.SINGLE_FLIPS: INSTEAD}
    settings: ClassVar[dict[str, Any]] = {"feature_flips": True}

    def count(self, rules: Rules, target: int, flips: np.ndarray) -> int:
        return len(_editable(rules, target)) * self.columns - int(is_feature(flips).sum())

    def listing(self, rules: Rules, target: int, flips: np.ndarray) -> np.ndarray:
        nodes = _editable(rules, target)
        moves = self._numbered(nodes, np.arange(len(nodes) * self.columns))
        return moves[~np.isin(flip_keys(moves), flip_keys(flips)), None]

    def draw(self, rules: Rules, target: int, count: int, rng: np.random.Generator) -> np.ndarray:
        nodes = _editable(rules, target)
        total = len(nodes) * self.columns
        return self._numbered(nodes, rng.choice(total, min(count, total), replace=False))[:, None]

    def faults(self, rules: Rules, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        faults = np.full(len(targets), LEGAL, np.int8)
        near: dict[int, np.ndarray] = {}
        for query in np.flatnonzero(is_feature(batch).any(axis=1)):
            target, flips = int(targets[query]), unpad(batch[query])
            if target not in near:
                near[target] = _editable(rules, target)
            if not 0 <= flips[:, 1].min() <= flips[:, 1].max() < self.columns:
                faults[query] = WRONG_KIND
            elif not np.isin(flips[:, 0], near[target]).all():
                faults[query] = TOO_FAR
            elif len(np.unique(flip_keys(flips))) < len(flips):
                faults[query] = REPEATED
        return faults

    @staticmethod
    def to_edit(task: Task, target: int, flip: list[int]) -> Edit:
        node, column, _ = flip
        return "feature", task.node_id(target, node), column

    @staticmethod
    def from_edit(task: Task, target: int, edit: Edit) -> tuple[int, int, int]:
        _, node, column = edit
        if not isinstance(column, Integral) or not 0 <= int(column) < 2**30:
            raise ValueError(f"{column!r} is not the number of a feature column")
        return task.node_number(target, node), int(column), FEATURE

    @staticmethod
    def in_words(threat: dict[str, Any]) -> tuple[str, str]:
        return "feature flips", "flips a binary feature"

    def _numbered(self, nodes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Some of the flips at these nodes, counted node by node."""
        places, columns = np.divmod(numbers, self.columns)
        return feature_flips(np.column_stack([nodes[places], columns]))


def _editable(rules: Rules, target: int) -> np.ndarray:
    nodes = near_nodes(rules, target)
    return nodes[np.isin(nodes, rules.controlled)] if len(rules.controlled) else nodes
