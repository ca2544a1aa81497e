"""For poisoning all nodes: each new node joins nodes of one predicted class, under another label.

To a model, such a node looks like its partners, so training teaches it their wrong class.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.core.flips import no_flips
from graphattack_env.core.injections import ACCOUNT, copying, injections
from graphattack_env.core.traits import Needs, Trait
from graphattack_env.moves.edge_move import editable_nodes


@dataclass(frozen=True)
class Mislabel(Attack):
    rarest: bool  # whether it gives the rarest label that would win, or else the next such class

    name = "mislabel"
    knowledge = Knowledge.BLACK_BOX
    needs: ClassVar[Needs] = dict.fromkeys((Trait.NEW_NODES, Trait.MANY_TARGETS), "auto")

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        return (self._attack(context, target) for target in context.targets)

    def _attack(self, context: AttackContext, target: int) -> np.ndarray:
        threat, predicted = context.threat, context.oracle.clean_labels
        nodes = np.intersect1d(context.at_stake(target), editable_nodes(threat.rules, target))
        nodes = context.rng(target).permutation(nodes)
        nodes, budget = nodes[np.argsort(predicted[nodes], kind="stable")], threat.budgets[target]
        count, flips = min(threat.move.new_nodes, budget) if len(nodes) else 0, no_flips()
        for place in range(count):
            degree = min((budget + place) // count, len(nodes))
            partners = np.roll(nodes, -(place * len(nodes) // count))[:degree]
            source = partners[[degree // 2]]
            (account,) = copying(source, flips[:, ACCOUNT], threat.graph.num_nodes)
            edges = injections(partners, account, self._label(context, predicted[source[0]]))
            flips = threat.filled(target, flips, edges[:, None], degree)
        return flips

    def _label(self, context: AttackContext, own: Any) -> int:
        move: Any = context.threat.move
        classes = np.arange(len(move.classes))
        sizes = np.bincount(context.oracle.clean_labels, minlength=len(classes))[classes]
        order = np.argsort(sizes) if self.rarest else np.roll(classes, -own)
        return int(order[context.goal.reached(order, own).argmax()])
