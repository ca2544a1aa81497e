"""Branch and bound for one victim: it proves a case safe, or finds flips that may break it."""

from typing import Any, NamedTuple

import numpy as np
import torch

from graphattack_env.certificates.bounds import Model, Scratch
from graphattack_env.certificates.branching import LEVEL, PROVEN, search
from graphattack_env.certificates.intervals import Tables, first_records, relative_error, tables_of
from graphattack_env.certificates.layers import NoBounds, layers_of
from graphattack_env.certificates.region import find_region
from graphattack_env.core.flips import KIND
from graphattack_env.goals.goal import Goal
from graphattack_env.victims.backends.backend import filtered
from graphattack_env.victims.backends.compiled.program import SYMMETRIC
from graphattack_env.victims.backends.compiled_network import CompiledNetwork
from graphattack_env.victims.network import Network
from graphattack_env.victims.victim import Victim

MOST_FLIPS = 64  # in a budget
MOST_CELLS = 30_000_000  # in the records of one case
OWN_ERROR = 1e-9  # of the bounds' own float64 sums, relative to the clean outputs


class Outcome(NamedTuple):
    is_proven: bool = False
    suspect: np.ndarray | None = None  # flips that win, or come within rounding of a win


class Verifier:
    def __init__(self, victim: Victim, network: Network, goal: Goal) -> None:
        self.goal, self.edge_filter = goal, victim.forms.edge_filter
        self.graph = graph = filtered(victim.dataset, self.edge_filter).graph
        self.layers, self.pools = layers_of(network), network.pool is not None
        self.columns, self.clean = network.outputs, victim.clean
        self.most_neighbours = int(graph.degrees.max()) + MOST_FLIPS
        if self.pools:
            self.most_neighbours = int(np.diff(graph.parts).max())
        self.x, units = victim.dataset.x, network.units
        self.units = np.ones(self.x.shape[1]) if units is None else units.cpu().numpy()
        relative_error(self.x.shape[1] + self.most_neighbours)  # which may refuse

    @classmethod
    def of(cls, victim: Victim, goal: Goal) -> "Verifier | None":
        """None unless the victim has GCN, SAGE or GIN layers, in single precision or more."""
        network = victim.forms.layers
        if not (isinstance(network, Network) and isinstance(victim.backend, CompiledNetwork)):
            return None
        if not _rounds_like_float32(victim):
            return None
        try:
            return cls(victim, network, goal)
        except NoBounds:
            return None

    def verify(self, target: int, flips: np.ndarray, budget: int, most_work: int) -> Outcome:
        """About all sets of up to `budget` of some flips. List the most harmful flips first."""
        if self.edge_filter is not None:
            flips = flips[self.edge_filter(flips[:, :KIND])]
        roots = np.array(self.graph.nodes_in(target) if self.pools else [target])
        reads_degrees = self.layers[0].kind == SYMMETRIC
        region, nodes, flips = find_region(
            self.graph, roots, flips, len(self.layers), reads_degrees
        )
        tables, outcomes = self._tables(target)
        budget, widest = min(budget, len(flips)), tables.biases.shape[1]
        if budget > MOST_FLIPS or len(nodes) * (budget + 1) * widest > MOST_CELLS:
            return Outcome()
        first = first_records(self.layers[0], self.x[nodes], self.units, self.most_neighbours)
        model = Model(tables, *first, self.pools)
        scratch = Scratch.sized(len(nodes), budget, widest)
        is_made, levels = np.zeros(len(flips), bool), np.zeros(budget + 1, LEVEL)
        result = search(model, region, scratch, outcomes, is_made, levels, most_work)
        return Outcome(result == PROVEN, flips[is_made] if result >= 0 else None)

    def _tables(self, target: int) -> tuple[Tables, tuple[int, int]]:
        """Their outputs are how far each winning outcome leads each other, of which it counts both.

        A goal's standings are affine in the outputs, so a few probes give that map.
        """
        width, reference = self.clean.shape[1], self.goal.predict(self.clean[target])
        probes = np.vstack([np.zeros(width), np.eye(width)[-self.columns :]])
        standings = self.goal.close_calls(probes, np.array([reference] * len(probes)))
        wanted = self.goal.wanted(np.asarray(reference), np.arange(standings.shape[1]))
        leads = standings[:, wanted, None] - standings[:, None, ~wanted]
        offset, *probed = leads.reshape(len(leads), -1)
        slack = OWN_ERROR * np.abs(self.clean[target]).max()
        last = self.layers[-1].followed_by(probed - offset, offset + slack)
        return tables_of([*self.layers[:-1], last], self.most_neighbours), leads.shape[1:]


def _rounds_like_float32(victim: Victim) -> bool:
    features: Any = victim.model.convention.features
    if features.precision not in (torch.float32, torch.float64):
        return False
    return torch.get_float32_matmul_precision() == "highest"
