"""Flip one binary feature of a controlled node within the radius. Only attacks make this move."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from graphattack_env.core.flips import FEATURE, feature_flips, flip_keys, is_feature, unpad
from graphattack_env.core.traits import Needs, Trait
from graphattack_env.moves.edge_move import editable_nodes
from graphattack_env.moves.move import Move
from graphattack_env.moves.rules import LEGAL, REPEATED, TOO_FAR, WRONG_KIND, Rules

INSTEAD = "NodeEdgeFlip-v0 or GlobalEdgeFlip-v0"


@dataclass(frozen=True)
class FeatureFlip(Move):
    columns: int

    name = "feature_flips"
    kinds = (FEATURE,)
    needs: ClassVar[Needs] = {Trait.NODE_LABELS: INSTEAD, Trait.SINGLE_FLIPS: INSTEAD}

    @property
    def settings(self) -> dict[str, Any]:
        return {"feature_flips": True}

    def count(self, rules: Rules, target: int, flips: np.ndarray) -> int:
        return len(editable_nodes(rules, target)) * self.columns - int(is_feature(flips).sum())

    def listing(self, rules: Rules, target: int, flips: np.ndarray) -> np.ndarray:
        nodes = editable_nodes(rules, target)
        moves = self._numbered(nodes, np.arange(len(nodes) * self.columns))
        return moves[~np.isin(flip_keys(moves), flip_keys(flips)), None]

    def draw(self, rules: Rules, target: int, count: int, rng: np.random.Generator) -> np.ndarray:
        nodes = editable_nodes(rules, target)
        total = len(nodes) * self.columns
        return self._numbered(nodes, rng.choice(total, min(count, total), replace=False))[:, None]

    def faults(self, rules: Rules, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        faults = np.full(len(targets), LEGAL, np.int8)
        near: dict[int, np.ndarray] = {}
        for query in np.flatnonzero(is_feature(batch).any(axis=1)):
            target, flips = int(targets[query]), unpad(batch[query])
            if target not in near:
                near[target] = editable_nodes(rules, target)
            if not 0 <= flips[:, 1].min() <= flips[:, 1].max() < self.columns:
                faults[query] = WRONG_KIND
            elif not np.isin(flips[:, 0], near[target]).all():
                faults[query] = TOO_FAR
            elif len(np.unique(flip_keys(flips))) < len(flips):
                faults[query] = REPEATED
        return faults

    @staticmethod
    def in_words(threat: dict[str, Any]) -> tuple[str, str]:
        return "feature flips", "flips a binary feature"

    def _numbered(self, nodes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Some of the flips at these nodes, counted node by node."""
        places, columns = np.divmod(numbers, self.columns)
        return feature_flips(np.column_stack([nodes[places], columns]))
