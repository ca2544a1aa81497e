"""A `Network` rewritten as tables that the kernels interpret.

Every supported layer is linear before it aggregates. So each node keeps one *record* a layer: the
message that it sends, already projected, and then its own term or its attention scores. A layer
sums its neighbours' messages and runs a few dense steps, the last of which yields the next record.
A node's *row* is its records side by side, followed by its output. All widths are padded to lanes.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from torch import nn
from torch_geometric.nn import GATConv, GCNConv, GINConv, SAGEConv

from graphattack_env.core.features import Features
from graphattack_env.victims.backends.compiled.lanes import aligned_zeros, padded
from graphattack_env.victims.layers import S2VConv
from graphattack_env.victims.network import Network

SUM, MEAN, SYMMETRIC, ATTENTION, MAX = range(5)
LINEAR, RELU, ELU = range(3)
NO_TERM, OWN_TERM, STEM_TERM = range(3)

LAYER = np.dtype(
    [
        ("kind", "i8"),
        ("start", "i8"),  # of the record that it reads
        ("width", "i8"),  # of the message
        ("stop", "i8"),  # of the record, and so the start of what the layer writes
        ("term", "i8"),
        ("heads", "i8"),
        ("self_weight", "f4"),
        ("slope", "f4"),
        ("bias", "i8"),  # like `weight`, an offset into the parameters
        ("act", "i8"),
        ("first_step", "i8"),
        ("last_step", "i8"),
    ]
)
STEP = np.dtype([(name, "i8") for name in ("weight", "bias", "inputs", "outputs", "act")])


class Program(NamedTuple):
    layers: np.ndarray  # LAYER; for graph labels, the last is the pooling with the head
    steps: np.ndarray  # STEP
    parameters: np.ndarray  # float32
    per_degree: np.ndarray  # float32: what log(1 + degree) adds to the first record
    width: int  # of a row
    widest: int  # of any vector on the way


@dataclass
class _Affine:
    weight: np.ndarray  # (inputs, outputs)
    bias: np.ndarray | None = None
    act: int = LINEAR


@dataclass
class _Layer:
    kind: int
    record: _Affine  # from the layer's input to its record
    width: int
    bias: np.ndarray | None = None
    self_weight: float = 0.0
    term: int = NO_TERM
    heads: int = 0
    slope: float = 0.0
    act: int = LINEAR
    steps: list[_Affine] = field(default_factory=list)
    columns: np.ndarray | None = None  # where the true outputs lie, if not at the front


def _array(tensor: Any) -> Any:
    return None if tensor is None else tensor.detach().cpu().double().numpy()


def _affine(linear: Any) -> _Affine:
    return _Affine(_array(linear.weight).T, _array(linear.bias))


def _beside(*blocks: np.ndarray) -> np.ndarray:
    return np.hstack([np.pad(b, ((0, 0), (0, padded(b.shape[1]) - b.shape[1]))) for b in blocks])


def _lower(conv: Any, act: int) -> _Layer:
    if isinstance(conv, GCNConv):
        record = _Affine(_array(conv.lin.weight).T)
        return _Layer(SYMMETRIC, record, conv.out_channels, _array(conv.bias), 1.0)
    if isinstance(conv, SAGEConv):
        record = _Affine(_beside(_array(conv.lin_l.weight).T, _array(conv.lin_r.weight).T))
        return _Layer(MEAN, record, conv.out_channels, _array(conv.lin_l.bias), term=OWN_TERM)
    if isinstance(conv, GINConv):
        first, second = map(_affine, conv.nn.lins)
        width, own = first.weight.shape[1], 1 + float(conv.eps.detach())
        return _Layer(SUM, _Affine(first.weight), width, first.bias, own, act=act, steps=[second])
    if isinstance(conv, S2VConv):
        linear = _affine(conv.lin)
        return _Layer(SUM, _Affine(linear.weight), len(linear.weight), linear.bias, term=STEM_TERM)
    return _lower_attention(conv)


def _lower_attention(conv: GATConv) -> _Layer:
    heads, each = conv.heads, conv.out_channels
    weight = _array(conv.lin.weight).T.reshape(-1, heads, each)
    scores = [(weight * _array(att)).sum(-1) for att in (conv.att_src, conv.att_dst)]
    record = _Affine(_beside(*weight.transpose(1, 0, 2), np.hstack(scores)))
    layer = _Layer(ATTENTION, record, heads * padded(each), heads=heads, slope=conv.negative_slope)
    columns = (np.arange(heads)[:, None] * padded(each) + np.arange(each)).ravel()
    if not conv.concat:
        mean = np.zeros((layer.width, each))
        mean[columns, np.tile(np.arange(each), heads)] = 1 / heads
        layer.steps = [_Affine(mean, _array(conv.bias))]
        return layer
    layer.columns, layer.bias = columns, np.zeros(layer.width)
    if conv.bias is not None:
        layer.bias[columns] = _array(conv.bias)
    return layer


def _append(layer: _Layer, step: _Affine) -> None:
    """Add a dense step that reads the layer's true outputs, wherever they lie."""
    if layer.columns is not None:
        weight = np.zeros((layer.width, step.weight.shape[1]))
        weight[layer.columns] = step.weight
        step, layer.columns = _Affine(weight, step.bias, step.act), None
    layer.steps.append(step)


def compile_network(network: Network, x: Features) -> tuple[Program, np.ndarray]:
    """The program, and each node's first record before any effect of its degree."""
    act = RELU if isinstance(network.act, nn.ReLU) else ELU
    layers = [_lower(conv, act) for conv in network.convs]
    for layer in layers if len(network.head) else layers[:-1]:
        (layer.steps[-1] if layer.steps else layer).act = act
    for layer, following in zip(layers, layers[1:], strict=False):  # noqa: RUF007
        _append(layer, following.record)
    last = layers[-1]
    if last.columns is not None:
        _append(last, _Affine(np.eye(len(last.columns))))
    output = last.steps[-1].weight.shape[1] if last.steps else last.width
    if network.pool is not None:
        kind = {"sum": SUM, "mean": MEAN, "max": MAX}[network.pool]
        layers.append(_Layer(kind, _Affine(np.eye(output)), output))
    for depth, linear in enumerate(network.head, 1):
        step = _affine(linear)
        step.act = act if depth < len(network.head) else LINEAR
        layers[-1].steps.append(step)

    entry = _beside(layers[0].record.weight).astype(np.float32)
    per_degree = entry[-1].copy() if network.degree_input else np.zeros(0, np.float32)
    x = x.astype(np.float32, copy=False)
    if network.units is not None:
        x = x / network.units.cpu().numpy()
    if network.stem is None:
        first = x @ entry[: x.shape[1]]
    else:
        stem = _affine(network.stem)
        m = x @ stem.weight.astype(np.float32) + np.asarray(stem.bias, np.float32)
        first = _beside(np.maximum(m, 0) @ entry, m)
    return _pack(layers, first.shape[1], per_degree), first


def _pack(layers: list[_Layer], first_width: int, per_degree: np.ndarray) -> Program:
    blocks: list[np.ndarray] = []

    def keep(values: np.ndarray | None, rows: int, columns: int) -> int:
        block = np.zeros((rows, columns))
        if values is not None:
            values = np.atleast_2d(values)
            block[: values.shape[0], : values.shape[1]] = values
        blocks.append(block.ravel())
        return sum(map(len, blocks[:-1]))

    table, steps = [], []
    start, stop, widest = 0, first_width, 0
    for layer in layers:
        width = size = padded(layer.width)
        for step in layer.steps:
            outputs = padded(step.weight.shape[1])
            weight, bias = keep(step.weight, size, outputs), keep(step.bias, 1, outputs)
            steps.append((weight, bias, size, outputs, step.act))
            size, widest = outputs, max(widest, outputs)
        settings = (layer.term, layer.heads, layer.self_weight, layer.slope)
        finish = (keep(layer.bias, 1, width), layer.act, len(steps) - len(layer.steps), len(steps))
        table.append((layer.kind, start, width, stop, *settings, *finish))
        start, stop, widest = stop, stop + size, max(widest, width)
    parameters = aligned_zeros(sum(map(len, blocks)))
    parameters[:] = np.concatenate(blocks)
    return Program(
        np.array(table, LAYER), np.array(steps, STEP), parameters, per_degree, stop, widest
    )
