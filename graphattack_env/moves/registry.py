"""The moves that have names, and edits as users read them. A new move is a file and a line here."""

from collections.abc import Iterable

import numpy as np

from graphattack_env.core.flips import KIND, WIDTH
from graphattack_env.core.naming import unknown
from graphattack_env.moves.edge_flip import EdgeFlip
from graphattack_env.moves.feature_flip import FeatureFlip
from graphattack_env.moves.move import Edit, Move
from graphattack_env.moves.rewire import Rewire
from graphattack_env.tasks.task import Task

MEMBERS: tuple[type[Move], ...] = (EdgeFlip, Rewire, FeatureFlip)
MOVES = {move.name: move for move in MEMBERS}
_BY_KIND = {kind: move for move in MEMBERS for kind in move.kinds}
_BY_WORD = {word: move for move in MEMBERS for word in move.words}


def to_edits(task: Task, target: int, flips: np.ndarray) -> list[Edit]:
    return [_BY_KIND[flip[KIND]].to_edit(task, target, flip) for flip in flips.tolist()]


def from_edits(task: Task, target: int, edits: Iterable[Edit]) -> np.ndarray:
    flips = []
    for edit in edits:
        if edit[0] not in _BY_WORD:
            raise ValueError(unknown("edit", edit[0], _BY_WORD))
        flips.append(_BY_WORD[edit[0]].from_edit(task, target, edit))
    return np.array(flips, np.int32).reshape(-1, WIDTH)
