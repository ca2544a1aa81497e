"""DICE (Waniek et al. 2018): delete edges within a class, and connect nodes of different classes.

Classes are the training labels, and elsewhere the clean predictions. Against one target node, it
edits that node's own edges.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from graphattack_env.attacks.job import Attack, Job, Knowledge
from graphattack_env.core.graph import as_flips
from graphattack_env.core.threat import Threat

OVERDRAW = 100  # pairs drawn for each flip of the budget, of which those of the right kind are kept


@dataclass(frozen=True)
class DICE(Attack):
    name = "dice"
    knowledge = Knowledge.GRAY_BOX

    def require(self, threat: Threat) -> None:
        self.refuse(threat.graph.task != "node", "needs labels on the nodes", "random")
        self.refuse(threat.rewire or threat.edits == "none", "flips single edges", "random")

    def __call__(self, job: Job) -> Iterator[np.ndarray]:
        labels = np.where(job.data.y >= 0, job.data.y, job.oracle.clean_labels)
        kinds = [kind for kind in ("remove", "add") if job.threat.edits in (kind, "both")]
        radius = None if job.threat.whole else 0
        threats = [replace(job.threat, edits=kind, radius=radius, columns=0) for kind in kinds]
        for target in job.targets:
            rng, budget, pools = job.rng(target), int(job.threat.budgets[target]), []
            for threat in threats:
                pairs = threat.draw(target, OVERDRAW * budget, rng)
                alike = labels[pairs[:, 0]] == labels[pairs[:, 1]]
                pools.append(pairs[alike == (threat.edits == "remove")][:budget])
            # Each flip is of either kind with equal chance, for as long as both last.
            turns = np.concatenate([rng.exponential(size=len(pool)).cumsum() for pool in pools])
            yield as_flips(np.vstack(pools)[np.argsort(turns)[:budget]])
