"""The forecaster of GTS on one window under some changed arcs, from its first step to its last.

An arc's effect soon reaches every sensor, so nothing of the clean graph's pass can be reused. The
gain is from keeping all 24 or so steps in the processor's cache, without a call between them.
"""

from typing import Any, NamedTuple

import numpy as np

from graphattack_env.core.jit import helper, inline
from graphattack_env.core.threads import parallel
from graphattack_env.victims.backends.compiled.lanes import (
    LANES,
    axpy,
    filled,
    load,
    plus,
    store,
    times,
    zeros,
)

# A sensor's row of inputs has its state, the mean of those that it hears, and then these.
VALUE, HEARD_VALUE, ONE = -3, -2, -1
ROWS_AT_ONCE = 4  # the sensors are padded to a multiple of this, and the width to one of `LANES`
HALF, LIMIT = np.float32(0.5), np.float32(4.9)
# Lambert's continued fraction for tanh(y), cut to y·P(y²) / Q(y²). Each starts with 1.
P = tuple(np.float32(c / 135135) for c in (135135, 17325, 378, 1))
Q = tuple(np.float32(c / 135135) for c in (135135, 62370, 3150, 28))


class Weights(NamedTuple):
    """The first axis of `gates` and `new` is for the encoder and the decoder."""

    gates: np.ndarray  # (2, inputs, 2 * width), halved, since sigmoid(x) = (1 + tanh(x / 2)) / 2
    new: np.ndarray  # (2, inputs, width)
    change: np.ndarray  # (width + 1,), with the bias last
    horizon: int
    starts: np.ndarray  # where the arcs into each sensor begin
    sources: np.ndarray
    amounts: np.ndarray


class Queries(NamedTuple):
    windows: np.ndarray  # (cases, steps, sensors), standardised
    cases: np.ndarray  # of each query
    sensors: np.ndarray
    sources: np.ndarray  # see `Changes`
    sinks: np.ndarray
    amounts: np.ndarray


class Scratch(NamedTuple):
    """Each has a row for each sensor."""

    inputs: np.ndarray
    state: np.ndarray
    gates: np.ndarray
    new: np.ndarray
    shares: np.ndarray  # 1 over the weight of the arcs into it


@helper
def _tanh(values: np.ndarray) -> None:
    """Of a table, in place and within 3e-7, by doubling the angle. `math.tanh` takes no vectors."""
    cells = values.flat
    for i in range(values.size):
        y = min(max(HALF * cells[i], -LIMIT), LIMIT)
        s = y * y
        p = y * (P[0] + s * (P[1] + s * (P[2] + s * P[3])))
        q = Q[0] + s * (Q[1] + s * (Q[2] + s * Q[3]))
        cells[i] = (p + p) * q / (p * p + q * q)


@helper
def _product(inputs: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for v in range(0, len(inputs), ROWS_AT_ONCE):
        for start in range(0, out.shape[1], LANES):
            a = b = c = d = zeros()
            for k in range(len(weights)):
                row = load(weights[k], start)
                a, b = axpy(inputs[v, k], row, a), axpy(inputs[v + 1, k], row, b)
                c, d = axpy(inputs[v + 2, k], row, c), axpy(inputs[v + 3, k], row, d)
            store(out[v], start, a)
            store(out[v + 1], start, b)
            store(out[v + 2], start, c)
            store(out[v + 3], start, d)


@helper
def _diffuse(net: Weights, queries: Queries, query: int, scratch: Scratch) -> None:
    """Fill in what each sensor hears, of the states and of the values."""
    inputs, width = scratch.inputs, scratch.state.shape[1]
    for start in range(0, width, LANES):
        for v in range(len(net.starts) - 1):
            total, value = zeros(), np.float32(0)
            for arc in range(net.starts[v], net.starts[v + 1]):
                sent, amount = inputs[net.sources[arc]], net.amounts[arc]
                total = axpy(amount, load(sent, start), total)
                value += amount * sent[VALUE]
            for flip in range(queries.sinks.shape[1]):
                if queries.sinks[query, flip] == v:
                    sent = inputs[queries.sources[query, flip]]
                    amount = queries.amounts[query, flip]
                    total = axpy(amount, load(sent, start), total)
                    value += amount * sent[VALUE]
            store(inputs[v], width + start, axpy(scratch.shares[v], total, zeros()))
            inputs[v, HEARD_VALUE] = scratch.shares[v] * value


@helper
def _step(net: Weights, cell: int, queries: Queries, query: int, scratch: Scratch) -> None:
    inputs, state, gates, new, _ = scratch
    width = state.shape[1]
    _diffuse(net, queries, query, scratch)
    _product(inputs, net.gates[cell], gates)
    _tanh(gates)
    for v in range(len(state)):
        for start in range(0, width, LANES):
            kept = times(_gate(gates[v], start), load(state[v], start))
            store(inputs[v], start, kept)
    _diffuse(net, queries, query, scratch)
    _product(inputs, net.new[cell], new)
    _tanh(new)
    for v in range(len(state)):
        for start in range(0, width, LANES):
            fresh = load(new[v], start)
            gap = axpy(np.float32(-1), fresh, load(state[v], start))
            mixed = plus(fresh, times(_gate(gates[v], width + start), gap))
            store(state[v], start, mixed)
            store(inputs[v], start, mixed)


@inline
def _gate(tanhs: np.ndarray, start: int) -> Any:
    return axpy(HALF, load(tanhs, start), filled(HALF))


@helper
def _set_shares(net: Weights, queries: Queries, query: int, shares: np.ndarray) -> None:
    for v in range(len(net.starts) - 1):
        weight = np.float32(0)
        for arc in range(net.starts[v], net.starts[v + 1]):
            weight += net.amounts[arc]
        for flip in range(queries.sinks.shape[1]):
            if queries.sinks[query, flip] == v:
                weight += queries.amounts[query, flip]
        shares[v] = 1 / weight if weight > 1 else 1


@helper
def _change(net: Weights, queries: Queries, query: int, scratch: Scratch) -> float:
    """From the window's last value of the query's sensor to its forecast."""
    window, inputs, state = queries.windows[queries.cases[query]], scratch.inputs, scratch.state
    sensors, width = window.shape[1], state.shape[1]
    _set_shares(net, queries, query, scratch.shares)
    inputs[:] = 0
    state[:] = 0
    inputs[:, ONE] = 1
    for step in range(len(window)):
        for v in range(sensors):
            inputs[v, VALUE] = window[step, v]
        _step(net, 0, queries, query, scratch)
    for _ in range(net.horizon):
        _step(net, 1, queries, query, scratch)
        for v in range(sensors):
            change = net.change[width]
            for k in range(width):
                change += state[v, k] * net.change[k]
            inputs[v, VALUE] += change
    return inputs[queries.sensors[query], VALUE] - window[-1, queries.sensors[query]]


@helper
def _changes(
    thread: int,
    first: int,
    stop: int,
    net: Weights,
    queries: Queries,
    spare: Scratch,
    out: np.ndarray,
) -> None:
    """`spare` has one more axis, for the threads."""
    inputs, state, gates, new, shares = spare
    scratch = Scratch(inputs[thread], state[thread], gates[thread], new[thread], shares[thread])
    for query in range(first, stop):
        out[query] = _change(net, queries, query, scratch)


forecast_changes = parallel(_changes)
