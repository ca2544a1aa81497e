"""Values on a graph whose edges have weights from 0, which is no edge, to 1.

Every sum over arcs counts each by its weight. Degrees, means and the denominators of a softmax are
such sums, so the slope for a weight is the true one.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from graphattack_env.victims.operators import EdgeOperator
from graphattack_env.victims.tracing.frame import Frame, Nodes, column
from graphattack_env.victims.tracing.masks import with_outer_masks
from graphattack_env.victims.tracing.operation import (
    DIVISIONS,
    Slot,
    among_given,
    apply,
    aten,
    lifted,
    may_fail,
    name_of,
    operand,
    plus,
    times,
)
from graphattack_env.victims.tracing.values import (
    Apply,
    By,
    Gather,
    Given,
    Maximum,
    NoArcs,
    SnapshotNumbers,
    Space,
    Sum,
    Value,
    example_like,
    in_order,
    rewrite,
    substituted,
)

TINY = 1e-3  # a number below this is added to a denominator only to keep it from 0
PASSING_ON = {"_to_copy", "alias", "clamp", "clamp_min", "expand", "reshape", "sqrt"}
STEEP_AT_ZERO = {"div", "log", "log1p", "pow", "reciprocal", "rsqrt", "sqrt"}
COUNTING_ON = {"_to_copy", "add", "clamp", "clamp_min", "expand", "mul", "reshape", "sub"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shift(Maximum):
    """The maximum that a softmax subtracts from its scores: that of the arcs with any weight."""


def relaxed(output: Value, tops_up: bool) -> Value:
    """The same on whole edges, with slopes that say what a whole flip would do.

    With `tops_up`, that holds only if a node that no arc enters sends nothing.
    """
    output = rewrite([output], with_outer_masks)[0]
    maxima = (_shift_in(value) for value in in_order([output]))
    shifts: dict[Value, Value] = {
        found: Shift(found.space, found.example, found.inputs, with_default=found.with_default)
        for found in maxima
        if found is not None
    }

    def smoothed(value: Value) -> Value:
        value = _capped(value)
        return _never_empty(value) if tops_up or _is_a_share(value) else value

    return rewrite(substituted([output], shifts), smoothed)[0]


def _is_a_share(value: Value) -> bool:
    """Whether it divides a sum over arcs, or the arcs' own numbers, which are 0 without arcs."""
    top = operand(value, "self") if name_of(value) == "div" else None
    return isinstance(top, Value) and (top.space == Space.ARCS or _is_zero_without_arcs(top))


def _shift_in(value: Value) -> Maximum | None:
    """`m` in `exp(scores - m[sinks])`, if it is the maximum of each node's arcs."""
    if name_of(value) != "exp" or value.space != Space.ARCS or name_of(value.inputs[0]) != "sub":
        return None
    found = operand(value.inputs[0], "other")
    while isinstance(found, Gather) or name_of(found) in ("expand", "reshape", "where"):
        found = operand(found, "self") if name_of(found) == "where" else found.inputs[0]
    return found if isinstance(found, Maximum) else None


def _capped(value: Value) -> Value:
    """An absent arc's score may lie far above the shift, yet it could win no more than all."""
    if _shift_in(value) is None:
        return value
    return replace(value, inputs=(apply(aten.clamp.default, value.inputs[0], None, 0),))


def _never_empty(value: Value) -> Value:
    """Divide as if a node without arcs had one that brings nothing.

    A mean of one arc would otherwise not depend on its weight, and one of none would have slopes
    of 1e16.
    """
    name = name_of(value)
    exponent = operand(value, "exponent") if name == "pow" else None
    is_inverse = isinstance(exponent, int | float) and exponent < 0
    if name not in ("div", "reciprocal", "rsqrt") and not is_inverse:
        return value
    assert isinstance(value, Apply)
    slot = value.function.arguments["other" if name == "div" else "self"]
    if not isinstance(slot, Slot) or (divisor := _topped_up(value.inputs[slot.number])) is None:
        return value
    inputs = list(value.inputs)
    inputs[slot.number] = divisor
    return replace(value, inputs=tuple(inputs))


def _topped_up(value: Value) -> Value | None:
    """With `NoArcs` added to the sum over arcs that it stands for, if it stands for one."""
    is_a_length = name_of(value) == "linalg_vector_norm" and _is_zero_without_arcs(value.inputs[0])
    if is_a_length or _is_a_sum(value):
        return plus(
            value, _no_arcs(_first_factor(value.inputs[0]) if is_a_length else value, value)
        )
    if name_of(value) == "add" and len(value.inputs) == 2 and _has_given_loops(*value.inputs):
        has_no_loop = apply(aten.eq.Scalar, value.inputs[1], 0)
        return plus(value, times(_no_arcs(value.inputs[0], value), has_no_loop))
    added = operand(value, "other") if name_of(value) == "add" else None
    is_nudged = isinstance(added, int | float) and abs(added) < TINY
    is_passed_on = name_of(value) in PASSING_ON and len(value.inputs) == 1
    is_gathered = isinstance(value, Gather) and value.by != By.GRAPH
    if not (is_nudged or is_passed_on or is_gathered):
        return None
    inner = _topped_up(value.inputs[0])
    return inner and replace(value, inputs=(inner,))


def _no_arcs(total: Value, like: Value) -> Value:
    """For the arcs that a `Sum` is over."""
    masked = among_given(total.inputs[0])
    return lifted(
        NoArcs(Space.NODES, example_like([1], like.example), masked[:1] if masked else ()), like
    )


def _is_a_sum(value: Value) -> bool:
    return isinstance(value, Sum) and value.space == Space.NODES


def _has_given_loops(total: Value, loops: Value) -> bool:
    """Whether the two are a sum over arcs, and the same for the loops that some nodes have."""
    kept = operand(loops, "condition") if name_of(loops) == "where" else None
    while kept is not None and name_of(kept) == "reshape":
        kept = kept.inputs[0]
    return _is_a_sum(total) and isinstance(kept, Given)


def _first_factor(value: Value) -> Value:
    while name_of(value) in ("div", "mul", "reshape"):
        value = value.inputs[0]
    return value


def _is_zero_without_arcs(value: Value) -> bool:
    return _is_a_sum(_first_factor(value))


class RelaxedFrame(Frame):
    def __init__(
        self, nodes: Nodes, adjacency: EdgeOperator, snapshots: Tensor | None = None
    ) -> None:
        like = torch.empty(0, device=adjacency.edge_index.device)
        self.sinks, order = adjacency.edge_index[1].sort(stable=True)
        offsets = torch.searchsorted(self.sinks, torch.arange(nodes.size + 1, device=like.device))
        super().__init__(nodes, adjacency.edge_index[0][order], offsets)
        self.adjacency, self.weights = adjacency, adjacency.weights(like)[order]
        self.snapshots = torch.zeros_like(order) if snapshots is None else snapshots[order]

    def compute(self, value: Value) -> Tensor:
        return self.snapshots if isinstance(value, SnapshotNumbers) else super().compute(value)

    def apply(self, value: Apply) -> Tensor:
        inputs = [self._input(part, value) for part in value.inputs]
        if value.function.name in STEEP_AT_ZERO:
            inputs = [_with_finite_slopes(tensor) for tensor in inputs]
        try:
            return value.function(*inputs)
        except (
            IndexError,
            RuntimeError,
        ):  # an arc of weight 0 has met a number that no real one does
            if not may_fail(value):
                raise
            least = 1 if value.function.name in DIVISIONS else 0
            return value.function(
                *(t if t.is_floating_point() else t.clamp(min=least) for t in inputs)
            )

    def _input(self, part: Value, user: Apply) -> Tensor:
        """Counts of arcs are fractions here, until an operation needs whole numbers."""
        tensor = self[part]
        if part.example.is_floating_point() or not tensor.is_floating_point():
            return tensor
        is_smooth = (
            torch.Tag.pointwise in user.function.op.tags and user.example.is_floating_point()
        )
        if is_smooth or user.function.name in COUNTING_ON:
            return tensor
        return tensor.round().to(part.example.dtype)

    def sum(self, rows: Tensor, space: Space) -> Tensor:
        totals = super().sum(rows, space)
        # An arc of weight 0 may bring an infinite message.
        return totals if totals.isfinite().all() else super().sum(rows.nan_to_num(0, 0, 0), space)

    def neighbour_sum(self, value: Value, scale: Value | None = None) -> Tensor:
        rows = self[value]
        if scale is not None:
            return self._bag(rows, self.sources, self[scale].nan_to_num(0, 0, 0))
        flat = rows.reshape(len(rows), -1)
        return self.adjacency.recorded(self._bag(flat, self.sources), flat).view(rows.shape)

    def degrees(self, like: Tensor) -> Tensor:
        ones = self.weights.new_ones(self.nodes.size, 1)
        degrees = self.adjacency.recorded(self._bag(ones, self.sources), ones)[:, 0]
        return degrees.to(like.dtype) if like.is_floating_point() else degrees

    def no_arcs(self, like: Tensor, kept: Value | None = None) -> Tensor:
        """The chance of that, if weights were chances."""
        ones = self.weights.new_ones(self.nodes.size)
        chances = ones.scatter_reduce(0, self.sinks, 1 - self.weights, "prod")
        if self.adjacency.tape is not None:  # an absent edge would cut the chance by its weight
            absent = torch.zeros_like(ones[:, None], requires_grad=True)
            chances = chances * (1 - self.adjacency.recorded(absent, ones[:, None])[:, 0])
        return chances.to(like.dtype) if like.is_floating_point() else chances

    def maximum(self, value: Maximum) -> Tensor:
        """That of the rounded graph, moved by each weight towards what its flip would make it."""
        rows, kept, default = (self[part] for part in value.inputs)
        if value.inputs[0].space != Space.ARCS:
            return super().maximum(value)
        weights = self.weights * kept
        is_present = weights > (0 if isinstance(value, Shift) else 0.5)

        def best(rows: Tensor, sinks: Tensor) -> Tensor:
            index = column(sinks, rows).expand_as(rows)
            return default.scatter_reduce(0, index, rows, "amax", include_self=value.with_default)

        sinks = self.sinks[is_present]
        if isinstance(value, Shift) or not rows.is_floating_point():
            return best(rows[is_present], sinks)
        top = best(present := rows[is_present], sinks)
        with torch.no_grad():
            has_a_rival = (sinks.bincount(minlength=len(top)) > 0) | value.with_default
            floor = torch.where(has_a_rival, 0, -torch.inf)[self.sinks].to(rows)
            effects = (rows - top[self.sinks]).clamp_(min=column(floor, rows))
            effects[is_present] = _leads(present, sinks, top, default, value.with_default)
            effects = effects.nan_to_num_(0, 0, 0)
        index = torch.arange(len(rows), device=rows.device)
        return top + super()._bag(effects, index, (weights - 1.0 * is_present).to(rows.dtype))

    def median(self, arcs: Tensor, weights: Tensor, loops: Tensor, loop_weights: Tensor) -> Tensor:
        return super().median(arcs, weights * self.weights, loops, loop_weights)

    def dense(self, arcs: Tensor, diagonal: Tensor, background: Tensor) -> Tensor:
        if background.is_floating_point() and background.isfinite():
            arcs = background + self.weights.to(arcs.dtype) * (arcs - background)
        else:
            arcs = torch.where(self.weights > 0.5, arcs, background)
        return super().dense(arcs, diagonal, background)

    def _bag(self, rows: Tensor, index: Tensor, scale: Tensor | None = None) -> Tensor:
        rows = rows if rows.is_floating_point() else rows.to(self.weights.dtype)
        weights = self.weights.to(rows.dtype)
        return super()._bag(rows, index, weights if scale is None else weights * scale)


def _leads(rows: Tensor, sinks: Tensor, top: Tensor, default: Tensor, with_default: bool) -> Tensor:
    """By how much each node's maximum would fall without each of its arcs."""
    index = column(sinks, rows).expand_as(rows)
    is_top = rows == top[sinks]
    others = rows.masked_fill(is_top, -torch.inf)
    lowest = default if with_default else torch.full_like(top, -torch.inf)
    second = lowest.scatter_reduce(0, index, others, "amax")
    second = torch.where(second == -torch.inf, default, second)
    is_alone = torch.zeros_like(top).scatter_add_(0, index, is_top.to(top.dtype)) == 1
    return ((top - second) * is_alone)[sinks] * is_top


def _with_finite_slopes(tensor: Tensor) -> Tensor:
    """A model masks the infinite result of `0 ** -0.5`, but its slope would still be NaN."""
    if not tensor.requires_grad:
        return tensor
    tensor = tensor.view_as(tensor)
    tensor.register_hook(lambda slopes: slopes if slopes is None else slopes.nan_to_num(0, 0, 0))
    return tensor
