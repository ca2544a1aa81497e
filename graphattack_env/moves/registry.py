"""The moves that have names. A new one is a file and a line here."""

from typing import Any

from graphattack_env.moves.edge_flip import EdgeFlip
from graphattack_env.moves.feature_flip import FeatureFlip
from graphattack_env.moves.inject import Inject
from graphattack_env.moves.move import Move
from graphattack_env.moves.rewire import Rewire

MEMBERS: tuple[type[Move], ...] = (EdgeFlip, Rewire, FeatureFlip, Inject)
MOVES: dict[str, Any] = {move.name: move for move in MEMBERS}
