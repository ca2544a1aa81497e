"""Checking an algorithm's settings, and choosing those that depend on the threat."""

import math
from dataclasses import fields, replace
from typing import Any

import numpy as np

from graphattack_env.agents.agent import Agent
from graphattack_env.agents.graph_imitation import has_graph_classes
from graphattack_env.agents.learner import Settings
from graphattack_env.agents.pretrained import PRETRAINED
from graphattack_env.agents.probing import can_probe
from graphattack_env.agents.registry import ALGORITHMS
from graphattack_env.core.naming import unknown
from graphattack_env.core.traits import Mismatch, require
from graphattack_env.envs.window import WindowLimits
from graphattack_env.threats.threat import Threat

# Probes teach more for each query than episodes do, and the columns say more than the edges.
FOR_NODES = {"episodes": 20_000, "layers": 0}
FOR_MANY_TARGETS = {"episodes": 8000}  # each move has a reward of its own
GRAPH_PROBES = 60_000
MOST_SLOTS = 15_000_000  # that are scored in all the episodes on whole graphs: a few minutes
LEAST_PARALLEL, PARALLEL_FOR_FLIPS = 4, 128


def setting_names(algorithm: str) -> list[str]:
    if algorithm not in ALGORITHMS:
        raise ValueError(unknown("algorithm", algorithm, ALGORITHMS))
    return [field.name for field in fields(ALGORITHMS[algorithm][1])]


def settings_for(
    algorithm: str,
    given: dict[str, Any],
    threat: Threat,
    limits: WindowLimits,
    cases: np.ndarray,
    trainings_a_verdict: int,
) -> Settings:
    """Check and complete them, from what is known before any victim is trained."""
    known = setting_names(algorithm)
    for name in given.keys() - known:
        raise TypeError(unknown(f"setting of {algorithm}", name, known))
    settings = ALGORITHMS[algorithm][1]
    chosen = replace(settings, **given)
    if not (isinstance(chosen.start, Agent) or chosen.start in (None, PRETRAINED)):
        raise ValueError(f"start must be an agent or {PRETRAINED!r}, not {chosen.start!r}")
    learner = ALGORITHMS[algorithm][0]
    own = learner.defaults_for(threat)
    if trainings_a_verdict and "episodes" not in own | given:
        raise Mismatch(
            "under poisoning each episode trains the victim again; say how many episodes"
        )
    require("an agent", Agent.needs, threat.traits)
    require(algorithm, learner.needs, threat.traits)
    if not (moves := float(np.minimum(threat.budgets[cases], limits.moves).mean())):
        raise Mismatch("with a budget of 0 there is nothing to learn")
    has_shortlist = chosen.shortlist > 0 and has_graph_classes(threat)
    if given.get("shortlist") and not has_shortlist:
        raise Mismatch("a shortlist needs a victim that predicts one class for each graph")
    if given.get("probes") and not (can_probe(threat) or has_shortlist):
        raise Mismatch(
            "probes need a victim that predicts one class for each node, or one for each graph "
            "and a shortlist"
        )

    changes: dict[str, Any] = {"probes": 0, "shortlist": 0}
    if has_shortlist:
        slots = np.minimum(np.diff(threat.graph.parts)[cases], limits.nodes).mean()
        affordable = int(MOST_SLOTS / (slots * threat.move.picks))
        changes = {
            "probes": 0 if trainings_a_verdict else GRAPH_PROBES,
            "episodes": min(settings.episodes, affordable),
        }
    if settings.probes and can_probe(threat) and not trainings_a_verdict:
        changes |= FOR_NODES | {"probes": learner.probed_moves(threat, settings.probes)}
        if threat.task.is_global:
            changes |= FOR_MANY_TARGETS
        elif threat.flips_per_move == 1:  # rewiring needs the more frequent updates
            changes["parallel"] = max(settings.parallel, PARALLEL_FOR_FLIPS)
    if threat.task.labels in ("node", "graph"):  # it does not pay there
        changes["teacher"] = 0
    settings = replace(settings, **{k: v for k, v in changes.items() if k in known})

    # Longer episodes come in smaller numbers, so that time and memory stay about level.
    names = ("episodes", "parallel", "probes")
    scaled = {name: math.ceil(getattr(settings, name) / moves) for name in names}
    scaled["parallel"] = max(scaled["parallel"], LEAST_PARALLEL)
    if "episodes" in given:
        scaled["probes"] = min(scaled["probes"], chosen.episodes // 2)
    return replace(settings, **scaled | own | given)
