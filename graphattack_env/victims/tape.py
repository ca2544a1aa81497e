"""Gradients for millions of absent edges, at the price of one pass over the present ones.

Where a model computes `out = A·h`, the gradient for entry (v, u) of A is `<grad out[v], h[u]>`. So
the gradients for all pairs are a product of two thin matrices, which the tape collects.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

PAIRS_A_PASS = 2**16
THIN = 64  # columns of factors, up to which doubling them costs less than a transposition
ROWS_IN_CACHE = 64  # of the matrix of all pairs


class Attention(NamedTuple):
    """`out[v] = Σ w·e(v, u)·z[u] / Σ w·e(v, u)` for each head."""

    out: Tensor  # (nodes, heads, width)
    z: Tensor
    share: Callable[[Tensor, Tensor, int], Tensor]  # e(v, u) / Σ w·e(v, ·), given v, u and the head


class Term(NamedTuple):
    left: Tensor
    right: Tensor
    gate: Callable[[Tensor, Tensor], Tensor] | None = None


@dataclass(frozen=True)
class PairGradients:
    """The gradient for the weight of any arc."""

    terms: list[Term]

    def matrix(self) -> Tensor:
        """For a flip of each edge, which changes both of its arcs."""
        (left, right, _), *gated = self.terms
        if gated or left.shape[1] > THIN:
            total = self._of_all_arcs()
            return total + total.T
        return torch.cat([left, right], dim=1) @ torch.cat([right, left], dim=1).T

    def _of_all_arcs(self) -> Tensor:
        """With a row for each sink."""
        (left, right, _), *gated = self.terms
        total = left @ right.T
        nodes = torch.arange(len(total), device=total.device)
        for left, right, gate in gated:
            assert gate is not None
            sinks = nodes[left.any(dim=1)]
            for some in sinks.split(len(nodes) if total.is_cuda else ROWS_IN_CACHE):
                total.index_add_(0, some, (left[some] @ right.T).mul_(gate(some[:, None], nodes)))
        return total

    def at(self, u: Tensor, v: Tensor) -> Tensor:
        nodes = len(self.terms[0].left)
        if 16 * len(u) > nodes**2:
            return _entries(self.matrix(), u, v)
        blocks = zip(u.split(PAIRS_A_PASS), v.split(PAIRS_A_PASS), strict=True)
        return torch.cat([self._one_way(a, b) + self._one_way(b, a) for a, b in blocks])

    def at_arcs(self, sources: Tensor, sinks: Tensor) -> Tensor:
        if 16 * len(sinks) > len(self.terms[0].left) ** 2:
            return _entries(self._of_all_arcs(), sinks, sources)
        blocks = zip(sinks.split(PAIRS_A_PASS), sources.split(PAIRS_A_PASS), strict=True)
        return torch.cat([self._one_way(*block) for block in blocks])

    def _one_way(self, sinks: Tensor, sources: Tensor) -> Tensor:
        total = self.terms[0].left.new_zeros(len(sinks))
        for left, right, gate in self.terms:
            dots = torch.linalg.vecdot(left.index_select(0, sinks), right.index_select(0, sources))
            total += dots if gate is None else dots * gate(sinks, sources)
        return total


def _entries(matrix: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`matrix[rows, columns]`, in half the time."""
    return matrix.flatten().index_select(0, torch.add(columns, rows, alpha=matrix.shape[1]))


@dataclass(frozen=True)
class Tape:
    sums: list[tuple[Tensor, Tensor]] = field(default_factory=list)  # (out, h)
    transposed: list[tuple[Tensor, Tensor]] = field(default_factory=list)  # where `out = Aᵀ·h`
    attentions: list[Attention] = field(default_factory=list)

    def backward(self, loss: Tensor, leaf: Tensor) -> tuple[Tensor, PairGradients]:
        """The gradient for `leaf`, on which the edge weights depend, and those for all pairs."""
        outs = [out for out, _ in (*self.sums, *self.transposed)]
        outs += [entry.out for entry in self.attentions]
        own, *found = torch.autograd.grad(
            loss, [leaf, *outs], retain_graph=True, materialize_grads=True
        )
        grads, none = iter(found), outs[0].new_zeros(len(outs[0]), 0)
        factors = [(none, none), *((next(grads), h) for _, h in self.sums)]
        factors += [(h, next(grads)) for _, h in self.transposed]
        lefts, rights = zip(*factors, strict=True)
        terms = [Term(torch.cat(lefts, dim=1), torch.cat(rights, dim=1))]
        for (out, z, share), grad in zip(self.attentions, grads, strict=True):
            left = torch.cat([grad, -(grad * out.detach()).sum(-1, keepdim=True)], dim=-1)
            right = torch.cat([z, torch.ones_like(z[..., :1])], dim=-1)
            for i in range(z.shape[1]):
                terms.append(Term(left[:, i], right[:, i], lambda v, u, i=i, f=share: f(v, u, i)))  # type: ignore[misc]
        return own, PairGradients(terms)
