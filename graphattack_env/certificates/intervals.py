"""Layers as tables that act on intervals, with room for the plain model's rounding.

An interval is two upper bounds side by side: of a value, and of minus that value. So the same
code finds both of its ends.

A float32 sum of n products is the exact sum of terms that are each off by a share of at most
`n·u / (1 - n·u)`, with u = 2⁻²⁴, in whatever order it is taken. So each weight is an interval of
that relative width, and the bounds hold for what the model computes.
"""

from typing import NamedTuple

import numpy as np

from graphattack_env.certificates.layers import Dense, Factor, Layer, NoBounds
from graphattack_env.core.features import Features

UNIT_ROUNDOFF = 2.0**-24
OTHER_ROUNDINGS = 16  # on one term's way through a layer: degrees, roots, biases and casts
ABOVE, BELOW, SIZE = range(3)  # what a weight is multiplied by: see `_weights`

LAYER = np.dtype([(name, "i8") for name in ("kind", "width", "act", "first_step", "last_step")])
STEP = np.dtype([(name, "i8") for name in ("inputs", "width", "act")])


class Tables(NamedTuple):
    """A width counts both ends of each interval. A layer's last step gives the next record."""

    layers: np.ndarray  # LAYER
    layer_biases: np.ndarray  # (layers, widest)
    steps: np.ndarray  # STEP
    weights: np.ndarray  # (steps, inputs, 3, widest)
    biases: np.ndarray  # (steps, widest)


def tables_of(layers: list[Layer], most_neighbours: int) -> Tables:
    steps: list[Dense] = []
    rows = []
    for layer, following in zip(layers, [*layers[1:], None], strict=True):
        first_step = len(steps)
        steps += [*layer.steps, *([] if following is None else [following.record])]
        rows.append((layer.kind, 2 * len(layer.bias.value), layer.act, first_step, len(steps)))
    shapes = [step.weight.value.shape for step in steps]
    most_inputs = max(inputs for inputs, _ in shapes)
    widest = max(4 * len(layers[0].bias.value), *(2 * outputs for _, outputs in shapes))
    error = relative_error(most_inputs + most_neighbours)

    def padded(array: np.ndarray) -> np.ndarray:
        return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, widest - array.shape[-1])])

    weights = np.zeros((len(steps), most_inputs, 3, widest))
    for table, step in zip(weights, steps, strict=True):
        table[: len(step.weight.value)] = padded(_weights(step.weight, error))
    return Tables(
        np.array(rows, LAYER),
        np.array([padded(_interval(layer.bias, error)) for layer in layers]),
        np.array([(n, 2 * m, s.act) for (n, m), s in zip(shapes, steps, strict=True)], STEP),
        weights,
        np.array([padded(_interval(step.bias, error)) for step in steps]),
    )


def first_records(
    layer: Layer, x: Features, units: np.ndarray, most_neighbours: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's, and what `log(1 + degree)` adds to it if that is one more input."""
    weight, features = layer.record.weight, x.shape[1]
    value, size = (part[:features] / units[:, None] for part in (weight.value, weight.size))
    error = relative_error(features + most_neighbours)
    per_degree = Factor(weight.value[features:].sum(axis=0), weight.size[features:].sum(axis=0))
    return _interval(Factor(x @ value, abs(x) @ size), error), _interval(per_degree, error)


def relative_error(terms: int) -> float:
    total = (terms + OTHER_ROUNDINGS) * UNIT_ROUNDOFF
    if total > 0.5:
        raise NoBounds("sums of millions of terms")
    return total / (1 - total)


def _paired(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.stack([above, below], axis=-1).reshape(*above.shape[:-1], -1)


def _interval(factor: Factor, error: float) -> np.ndarray:
    return _paired(factor.value + error * factor.size, error * factor.size - factor.value)


def _weights(weight: Factor, error: float) -> np.ndarray:
    """What an input adds for each of its two bounds, and for the larger of them, its size."""
    rising, falling = weight.value.clip(min=0), (-weight.value).clip(min=0)
    slack = error * weight.size
    return np.stack([_paired(rising, falling), _paired(falling, rising), _paired(slack, slack)], 1)
