"""DICE (Waniek et al. 2018): delete edges within a class, and connect nodes of different classes.

Classes are the training labels, and elsewhere the clean predictions. Against one target node, it
edits that node's own edges.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge
from graphattack_env.core.flips import flipped_pairs, no_flips
from graphattack_env.core.traits import Needs, Trait

OVERDRAW = 100  # pairs drawn for each flip of the budget, of which those of the right kind are kept


@dataclass(frozen=True)
class DICE(Attack):
    name = "dice"
    knowledge = Knowledge.GRAY_BOX
    needs: ClassVar[Needs] = dict.fromkeys(
        (Trait.NODE_LABELS, Trait.CLASSES, Trait.SINGLE_FLIPS, Trait.EDGE_MOVES), "random"
    )

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        labels = np.where(context.data.y >= 0, context.data.y, context.oracle.clean_labels)
        kinds = [kind for kind in ("remove", "add") if context.threat.edits in (kind, "both")]
        radius = None if context.task.is_global else 0
        threats = [context.threat.of_edges(edits=kind, radius=radius) for kind in kinds]
        for target in context.targets:
            rng, budget, pools = context.rng(target), int(context.threat.budgets[target]), []
            spare = budget if context.threat.allow is None else None  # for those that are refused
            for threat in threats:
                flips = threat.draw_candidates(target, OVERDRAW * budget, rng)[:, 0]
                a, b = labels[flipped_pairs(flips).T]
                misleads = context.goal.reached(b, a) | context.goal.reached(a, b)
                pools.append(flips[misleads == (threat.edits == "add")][:spare])
            # Each flip is of either kind with equal chance, for as long as both last.
            turns = np.concatenate([rng.exponential(size=len(pool)).cumsum() for pool in pools])
            wanted = np.vstack(pools)[np.argsort(turns), None]
            yield context.threat.filled(target, no_flips(), wanted, budget)
