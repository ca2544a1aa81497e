"""Checking an algorithm's settings, and choosing those that depend on the threat."""

import math
from dataclasses import fields, replace
from typing import Any

import numpy as np

from graphattack_env.agents.agent import Agent
from graphattack_env.agents.learner import Settings
from graphattack_env.agents.pretrained import PRETRAINED
from graphattack_env.agents.probing import can_probe
from graphattack_env.agents.registry import ALGORITHMS
from graphattack_env.core.naming import unknown
from graphattack_env.core.traits import Mismatch, require
from graphattack_env.envs.window import WindowLimits
from graphattack_env.threats.threat import Threat

WITH_PROBES = {"episodes": 20_000}  # probes teach more for each query than episodes do
# Each move has a reward of its own, and the columns say more than the few edges of such a window.
FOR_MANY_TARGETS = {"episodes": 8000, "layers": 0}
LEAST_PARALLEL = 4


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
    if trainings_a_verdict and "episodes" not in given:
        raise Mismatch(
            "under poisoning each episode trains the victim again; say how many episodes"
        )
    require("an agent", Agent.needs, threat.traits)
    if not (moves := float(np.minimum(threat.budgets[cases], limits.moves).mean())):
        raise Mismatch("with a budget of 0 there is nothing to learn")
    if given.get("probes") and not can_probe(threat):
        raise Mismatch("probes need a victim that predicts one class for each node")

    changes: dict[str, Any] = {"probes": 0}
    if settings.probes and can_probe(threat) and not trainings_a_verdict:
        changes = WITH_PROBES | {"probes": settings.probes}
        if threat.task.is_global:
            changes |= FOR_MANY_TARGETS
    if threat.task.labels == "node":  # probes do more there, for fewer queries
        changes["teacher"] = 0
    settings = replace(settings, **{k: v for k, v in changes.items() if k in known})

    # Longer episodes come in smaller numbers, so that time and memory stay about level.
    names = ("episodes", "parallel", "probes")
    scaled = {name: math.ceil(getattr(settings, name) / moves) for name in names}
    scaled["parallel"] = max(scaled["parallel"], LEAST_PARALLEL)
    if "episodes" in given:
        scaled["probes"] = min(scaled["probes"], chosen.episodes // 2)
    return replace(settings, **scaled | given)
