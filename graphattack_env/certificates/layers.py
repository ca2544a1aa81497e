"""A `Network` as plain matrices, in the one form that the bounds know.

Each layer maps a node's input to a *record*: the message that it sends, and then its own term.
It aggregates the messages, adds the own term and a bias, and runs some dense steps.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import nn
from torch_geometric.nn import MLP, GCNConv, GINConv, SAGEConv

from graphattack_env.victims.backends.compiled.program import (
    ELU,
    LINEAR,
    MAX,
    MEAN,
    RELU,
    SUM,
    SYMMETRIC,
)
from graphattack_env.victims.network import Network

POOLS = {"sum": SUM, "mean": MEAN, "max": MAX}


class NoBounds(ValueError):
    """A part of the model for which there are no bounds."""


@dataclass(frozen=True)
class Factor:
    """Weights, or a bias. Rounding errors grow with their `size`, which never cancels."""

    value: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, value: np.ndarray) -> "Factor":
        return cls(value, np.abs(value))

    def times(self, matrix: np.ndarray) -> "Factor":
        return Factor(self.value @ matrix, self.size @ np.abs(matrix))

    def plus(self, offset: np.ndarray) -> "Factor":
        return Factor(self.value + offset, self.size + np.abs(offset))

    def beside(self, other: "Factor") -> "Factor":
        return Factor(np.hstack([self.value, other.value]), np.hstack([self.size, other.size]))


@dataclass(frozen=True)
class Dense:
    weight: Factor  # (inputs, outputs)
    bias: Factor
    act: int = LINEAR


@dataclass(frozen=True)
class Layer:
    kind: int
    message: Factor
    own: Factor  # under SYMMETRIC, it is divided by 1 + degree
    bias: Factor
    act: int = LINEAR
    steps: tuple[Dense, ...] = ()

    @property
    def record(self) -> Dense:
        weight = self.message.beside(self.own)
        return Dense(weight, Factor.of(np.zeros(weight.value.shape[1])))

    def ending_in(self, act: int) -> "Layer":
        if not self.steps:
            return replace(self, act=act)
        return replace(self, steps=(*self.steps[:-1], replace(self.steps[-1], act=act)))

    def followed_by(self, matrix: np.ndarray, offset: np.ndarray) -> "Layer":
        """With a linear map folded into its last weights, which is far tighter than a step more."""
        if not self.steps:
            message, own = self.message.times(matrix), self.own.times(matrix)
            return Layer(self.kind, message, own, self.bias.times(matrix).plus(offset))
        *others, last = self.steps
        folded = Dense(last.weight.times(matrix), last.bias.times(matrix).plus(offset))
        return replace(self, steps=(*others, folded))


def layers_of(network: Network) -> list[Layer]:
    """If it pools, that is the last. Raises `NoBounds` for any layer but GCN, SAGE and GIN."""
    if network.stem is not None or (network.degree_input and network.pool is None):
        raise NoBounds("its inputs")
    act = _activation(network.act)
    *layers, last = map(_layer, network.convs)
    layers = [layer.ending_in(act) for layer in layers]
    if not len(network.head):
        if not layers and not last.steps:  # the first records serve every class, so spare them
            same = np.eye(len(last.bias.value))
            last = replace(last, steps=(Dense(Factor.of(same), Factor.of(0 * same[0])),))
        return [*layers, last]
    *hidden, output = map(_dense, network.head)
    head, last = (*(replace(step, act=act) for step in hidden), output), last.ending_in(act)
    if network.pool is None:
        return [*layers, replace(last, steps=(*last.steps, *head))]
    same = np.eye(len(head[0].weight.value))
    terms = Factor.of(same), Factor.of(0 * same), Factor.of(0 * same[0])
    return [*layers, last, Layer(POOLS[network.pool], *terms, steps=head)]


def _layer(conv: Any) -> Layer:
    if type(conv) is GCNConv:
        weight = _dense(conv.lin).weight
        return Layer(SYMMETRIC, weight, weight, _bias(conv.bias, conv.out_channels))
    if type(conv) is SAGEConv:
        neighbours = _dense(conv.lin_l)
        return Layer(MEAN, neighbours.weight, _dense(conv.lin_r).weight, neighbours.bias)
    if type(conv) is GINConv and _is_plain(conv.nn):
        first, second = map(_dense, conv.nn.lins)
        own = Factor.of((1 + float(conv.eps.detach())) * first.weight.value)
        return Layer(SUM, first.weight, own, first.bias, _activation(conv.nn.act), (second,))
    raise NoBounds(type(conv).__name__)


def _is_plain(mlp: Any) -> bool:
    if type(mlp) is not MLP or len(mlp.lins) != 2 or not mlp.plain_last:
        return False
    return all(type(norm) is nn.Identity for norm in mlp.norms)


def _activation(module: Any) -> int:
    if type(module) is nn.ReLU:
        return RELU
    if type(module) is nn.ELU and module.alpha == 1:
        return ELU
    raise NoBounds(type(module).__name__)


def _dense(linear: Any) -> Dense:
    weight = linear.weight.detach().cpu().double().numpy().T
    return Dense(Factor.of(weight), _bias(linear.bias, weight.shape[1]))


def _bias(tensor: Any, width: int) -> Factor:
    return Factor.of(np.zeros(width) if tensor is None else tensor.detach().cpu().double().numpy())
