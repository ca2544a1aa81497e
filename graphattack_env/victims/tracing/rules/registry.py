"""The rules in the order in which they are tried. Each returns None for a call that is not its."""

from collections.abc import Callable, Sequence

from graphattack_env.victims.tracing.call import Call
from graphattack_env.victims.tracing.roles import Role
from graphattack_env.victims.tracing.rules import (
    coalescing,
    lists,
    matrices,
    matrix_algebra,
    messages,
    rowwise,
    totals,
)

Rule = Callable[[Call], Sequence[Role | None] | None]

RULES: tuple[Rule, ...] = (
    matrices.rearranged,
    matrices.listed,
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
    rowwise.rowwise,
    totals.peak,
    totals.sum_of_edges,
)


def roles_of(call: Call) -> Sequence[Role | None]:
    """One for each result. It raises `NotUnderstood` if the call has no known meaning."""
    for rule in RULES:
        if (roles := rule(call)) is not None:
            return roles
    return totals.as_it_is(call)
