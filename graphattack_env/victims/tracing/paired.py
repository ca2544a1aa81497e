"""Relaxed values on a graph that is not simple, where `Given` says how far each arc is present."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.pairing import ABSENT, Paired
from graphattack_env.victims.operators import EdgeOperator
from graphattack_env.victims.tracing.frame import Nodes
from graphattack_env.victims.tracing.relaxed import RelaxedFrame
from graphattack_env.victims.tracing.values import Apply, Given, MaskedSum, NoArcs, Space, Value

LOGIC: dict[str, Callable[..., Tensor]] = {  # on chances, as if they were independent
    "logical_and": lambda a, b: a * b,
    "logical_or": lambda a, b: a + b - a * b,
    "logical_not": lambda a: 1 - a,
}


def is_for_the_tape(steps: list[Value]) -> bool:
    """Whether no step reads an arc but to sum over those that are present."""
    for step in steps:
        of_arcs = [part for part in step.inputs if part.space == Space.ARCS]
        is_a_plain_sum = isinstance(step, MaskedSum | NoArcs) and len(of_arcs) == 1
        if of_arcs and not (is_a_plain_sum and isinstance(of_arcs[0], Given)):
            return False
    return True


class PairedFrame(RelaxedFrame):
    """Its arcs are slots, which all weigh 1. A mask made from their presence is a chance."""

    def __init__(self, nodes: Nodes, arcs: EdgeOperator) -> None:
        self.arcs, device = arcs, arcs.edge_index.device
        self.paired = Paired.of(arcs.edge_index.cpu().numpy(), nodes.size)
        indptr, indices = self.paired.adjacency
        sinks = np.repeat(np.arange(nodes.size), np.diff(indptr))
        slots = torch.as_tensor(np.stack([indices, sinks]), device=device)
        self.amounts = arcs.weights(torch.empty(0, device=device))
        super().__init__(nodes, EdgeOperator(slots, self.amounts.new_ones(len(sinks))))

    def compute(self, value: Value) -> Tensor:
        if not isinstance(value, Given):
            return super().compute(value)
        ids = self.paired.reverses if value.reverse else self.paired.arcs
        if value.space == Space.NODES:
            loops = self.paired.loops
            ids = loops[value.copy] if value.copy < len(loops) else np.full(self.nodes.size, ABSENT)
        rows = self.amounts if value.name is None else self.arcs.values[value.name]
        filler = rows[:1] if len(rows) and value.name else rows.new_zeros(1, *rows.shape[1:])
        index = torch.as_tensor(np.where(ids == ABSENT, len(rows), ids), device=rows.device)
        found = torch.cat([rows, filler]).index_select(0, index)
        return found > 0 if value.name is None and value.space == Space.NODES else found

    def apply(self, value: Apply) -> Tensor:
        name, inputs = value.function.name, [self[part] for part in value.inputs]
        if name in LOGIC and any(map(self._is_a_chance, value.inputs)):
            return LOGIC[name](*(tensor.to(self.amounts.dtype) for tensor in inputs))
        slot = value.function.arguments.get("condition")
        if name != "where" or not self._is_a_chance(value.inputs[slot.number]):
            return super().apply(value)

        def choosing(condition: Tensor) -> Tensor:
            inputs[slot.number] = condition
            return value.function(*inputs)

        chances = inputs[slot.number]
        is_likely = chances > 0.5
        gain = (
            choosing(torch.ones_like(is_likely)) * 1.0 - choosing(torch.zeros_like(is_likely)) * 1.0
        )
        return choosing(is_likely) + (chances - 1.0 * is_likely) * gain.nan_to_num(0, 0, 0)

    def masked_sum(self, value: Value, kept: Value, scale: Value | None = None) -> Tensor:
        rows, chances = self[value].nan_to_num(0, 0, 0), self[kept].to(self.amounts.dtype)
        if scale is not None:
            return self._bag(rows, self.sources, chances * self[scale].nan_to_num(0, 0, 0))
        flat = rows.reshape(len(rows), -1)
        totals = self._bag(flat, self.sources, chances)
        return self._recorded(totals, flat.to(totals.dtype), kept).view(rows.shape)

    def no_arcs(self, like: Tensor, kept: Value | None = None) -> Tensor:
        if kept is None:  # the sum has terms for absent arcs too
            return like.new_zeros(self.nodes.size)
        ones = self.amounts.new_ones(self.nodes.size)
        chances = ones.scatter_reduce(0, self.sinks, 1 - self[kept].to(ones.dtype), "prod")
        if self.arcs.tape is not None:  # an absent arc would cut the chance by its weight
            absent = torch.zeros_like(ones[:, None], requires_grad=True)
            chances = chances * (1 - self._recorded(absent, ones[:, None], kept)[:, 0])
        return chances.to(like.dtype) if like.is_floating_point() else chances

    def _recorded(self, out: Tensor, h: Tensor, kept: Value) -> Tensor:
        if (tape := self.arcs.tape) is not None:
            assert isinstance(kept, Given)
            (tape.transposed if kept.reverse else tape.sums).append((out, h.detach()))
        return out

    def _is_a_chance(self, value: Value) -> bool:
        return value.example.dtype == torch.bool and self[value].is_floating_point()
