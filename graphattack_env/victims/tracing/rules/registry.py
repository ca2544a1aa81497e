"""The rules in the order in which they are tried. Each returns None for a call that is not its."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from graphattack_env.victims.tracing.call import Call
from graphattack_env.victims.tracing.operation import aten
from graphattack_env.victims.tracing.roles import Role
from graphattack_env.victims.tracing.rules import (
    coalescing,
    lists,
    matrices,
    matrix_algebra,
    messages,
    renumbered,
    rowwise,
    totals,
)

Rule = Callable[[Call], Sequence[Role | None] | None]

RULES: tuple[Rule, ...] = (
    matrices.rearranged,
    matrices.listed,
    matrices.read,
    matrices.made,
    matrices.compressed,
    matrix_algebra.entrywise,
    matrix_algebra.summed,
    matrix_algebra.softmax,
    matrix_algebra.product,
    matrix_algebra.dot_products,
    messages.gathered,
    messages.scattered,
    messages.bincount,
    lists.joined,
    lists.masked,
    lists.assigned,
    lists.sorted_rows,
    lists.shuffled,
    coalescing.padded,
    coalescing.unpadded,
    coalescing.firsts,
    renumbered.gathered,
    renumbered.summed,
    rowwise.rowwise,
    totals.last_graph,
    totals.peak,
    totals.sum_of_edges,
    totals.sum_of_nodes,
)


def roles_of(call: Call) -> Sequence[Role | None]:
    """One for each result. It raises `NotUnderstood` if the call has no known meaning."""
    call = _as_masked_fill(call) or call
    for rule in RULES:
        if (roles := rule(call)) is not None:
            return roles
    return totals.as_it_is(call)


def _as_masked_fill(call: Call) -> Call | None:
    """`tensor[mask] = number`, where the mask has the tensor's shape."""
    if call.name != "index_put" or call["accumulate"] or len(call["indices"]) != 1:
        return None
    tensor, (mask,), number = call["self"], call["indices"], call["values"]
    if mask.dtype != torch.bool or mask.shape != tensor.shape or number.ndim or call.role(number):
        return None
    arguments = {"self": tensor, "mask": mask, "value": number.item()}
    return replace(call, op=aten.masked_fill.Scalar, arguments=arguments)
