"""Series with a known graph: one for each victim that learns a graph."""

from collections.abc import Callable

import numpy as np

from graphattack_env.core.settings import Count, Positive, at_least, check
from graphattack_env.data.series.table import Readings

DAY = 96  # steps
FAULT, FAULT_PERIOD = 16, 80  # steps


def traffic(seed: int, sensors: int = 16, steps: int = 1500) -> Readings:
    """Speeds on a ring road. A jam at a sensor spreads to the next two, and fades."""
    _check(seed, sensors, steps)
    rng, ring = np.random.default_rng(seed), np.eye(sensors, dtype=np.float32)
    roads = np.roll(ring, 1, axis=1) + np.roll(ring, 2, axis=1)
    jams = np.zeros((steps, sensors))
    starts = rng.exponential(20, jams.shape) * (rng.random(jams.shape) < 0.01)
    for t in range(1, steps):
        jams[t] = 0.55 * jams[t - 1] + 0.2 * jams[t - 1] @ roads + starts[t]
    rush = 4 * np.sin(2 * np.pi * np.arange(steps) / DAY)[:, None]
    speeds = 60 - 2 * jams - rush + rng.normal(0, 0.5, jams.shape)
    return Readings(speeds, range(sensors), settings={"adjacency": roads, "horizon": 3})


def plant(seed: int, sensors: int = 10, steps: int = 4000) -> Readings:
    """Each sensor follows its parents in a DAG. After training, one goes astray now and then."""
    _check(seed, sensors, steps)
    rng, bounds = np.random.default_rng(seed), (steps // 2, 3 * steps // 4)
    weights = np.abs(_random_dag(rng, sensors, degree=2))
    weights /= np.maximum(weights.sum(axis=0), 1e-9)
    own = rng.normal(size=(steps, sensors))
    for t in range(1, steps):
        own[t] += 0.7 * own[t - 1]
    own *= np.where(weights.any(axis=0), 0.25, 1)
    values, labels = own @ np.linalg.inv(np.eye(sensors) - weights), np.zeros(steps, np.int64)
    for start in range(bounds[0] + FAULT_PERIOD // 2, steps - FAULT, FAULT_PERIOD):
        sensor = rng.integers(sensors)
        size = rng.choice([-1, 1]) * rng.uniform(0.7, 2) * values[: bounds[0], sensor].std()
        values[start : start + FAULT, sensor] += size
        labels[start : start + FAULT] = 1
    settings = {"adjacency": weights, "bounds": bounds, "window": 6}
    return Readings(values, range(sensors), labels=labels, settings=settings)


def causal(seed: int, variables: int = 10, samples: int = 5000, degree: float = 2) -> Readings:
    """A linear model on a random DAG, with noise of one size, as in Yu et al. (2019)."""
    _check(seed, variables, samples)
    check(Positive | float, degree=degree)
    rng = np.random.default_rng(seed)
    weights = _random_dag(rng, variables, degree)
    values = rng.normal(size=(samples, variables)) @ np.linalg.inv(np.eye(variables) - weights)
    return Readings(values, range(variables), settings={"adjacency": weights, "are_samples": True})


def _random_dag(rng: np.random.Generator, nodes: int, degree: float) -> np.ndarray:
    """With `degree` arcs at a node on average, whose weights have sizes from 0.5 to 2."""
    is_arc = np.triu(rng.random((nodes, nodes)) < degree / (nodes - 1), 1)
    weights = is_arc * rng.uniform(0.5, 2, is_arc.shape) * rng.choice([-1, 1], is_arc.shape)
    order = rng.permutation(nodes)
    return weights[np.ix_(order, order)].astype(np.float32)


def _check(seed: int, columns: int, rows: int) -> None:
    check(Count, seed=seed)
    check(at_least(3), sensors=columns)
    check(at_least(200), rows=rows)


GENERATORS: dict[str, Callable[..., Readings]] = {
    "traffic": traffic,
    "plant": plant,
    "causal": causal,
}
