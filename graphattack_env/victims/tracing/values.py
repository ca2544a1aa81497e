"""A model's forward pass as expressions that hold for any edges.

A value has a row for each node, arc, graph or scored pair, along its first axis. Each arc has a
reverse, and loops are rows of nodes. Where the user's graph is not simple, arcs are the slots of
`core.pairing`, and a mask says which of them hold an arc.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import torch
from torch import Tensor

from graphattack_env.core.storage import content_hash

STATIC = -1  # the reach of a value that no edit changes


class Space(Enum):
    NODES = "nodes"
    ARCS = "arcs"
    GRAPHS = "graphs"
    PAIRS = "pairs"  # of nodes, whose links are predicted
    WHOLE = "whole"  # no rows: a tensor of a fixed shape, any part of which may depend on anything


class By(Enum):
    """What an index stands for."""

    SOURCE = "the node that an arc leaves"
    SINK = "the node that an arc enters"
    GRAPH = "the graph that a node lies in"


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """Two values are equal if they are made in the same way from the same numbers."""

    space: Space
    example: Tensor  # of its type and device, and of its shape with one row
    inputs: tuple["Value", ...] = ()
    key: str = field(init=False)
    reach: int = field(init=False)  # how many hops from an edited node its rows can change

    def __post_init__(self) -> None:
        keys = (value.key for value in self.inputs)
        key = content_hash(type(self).__name__, self.space, self.details(), *keys)
        object.__setattr__(self, "key", key)
        object.__setattr__(self, "reach", self.reach_from_inputs())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def details(self) -> object:
        return None

    def reach_from_inputs(self) -> int:
        return max((value.reach for value in self.inputs), default=STATIC)

    @property
    def width(self) -> int:
        return self.example.numel()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Constant(Value):
    """A tensor that the edges have no part in: a weight, or a table with a row for each node."""

    tensor: Tensor
    digest: str

    def details(self) -> object:
        return self.digest


class Fill(Value):
    """Every row is its `example`."""

    def details(self) -> object:
        return digest_of(self.example)


class Features(Value):
    """The model's `x`, where it is not a constant."""

    def reach_from_inputs(self) -> int:
        return 0


class SnapshotNumbers(Value):
    """The snapshot of a history that each arc belongs to. They all lie on the same nodes."""

    def reach_from_inputs(self) -> int:
        return 0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Given(Value):
    """Whether the user's graph has an arc in each slot, or a loop at each node; or its values."""

    name: str | None = None  # the key of those values
    reverse: bool = False  # of the arc that runs the other way
    copy: int = 0  # which of a node's loops

    def details(self) -> object:
        return self.name, self.reverse, self.copy

    def reach_from_inputs(self) -> int:
        return 0


class Pairs(Value):
    """The model's `edge_label_index`."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AtEnd(Value):
    """For each pair, the row of its first node or of its second."""

    end: int

    def details(self) -> object:
        return self.end


class GraphNumbers(Value):
    """The model's `batch`."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Apply(Value):
    """Unless its space is WHOLE, each row follows from the same row of the inputs that have any."""

    function: Any  # an `Operation`
    origin: str = ""  # where the model does this, if it looks at the whole graph

    def details(self) -> object:
        return self.function.key


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Gather(Value):
    by: By

    def details(self) -> object:
        return self.by

    def reach_from_inputs(self) -> int:
        reach = self.inputs[0].reach
        return reach + 1 if self.by == By.SOURCE and reach != STATIC else reach


class Entries(Value):
    """For each arc, the entry of a whole matrix in the row of its sink and its source's column."""


class Aggregate(Value):
    """A row for each node from the arcs that enter it, or for each graph from its nodes."""

    def details(self) -> object:
        return self.example.dtype

    def reach_from_inputs(self) -> int:
        return max(0, super().reach_from_inputs())


class Sum(Aggregate):
    """Of its one input."""


class Degree(Aggregate):
    """The `Sum` of ones over arcs."""


class NoArcs(Aggregate):
    """1 for a node that no arc enters, or else 0. Its input, if any, says which arcs count."""


class NeighbourSum(Aggregate):
    """The `Sum` of a value of the sources, each times one number of its arc if there are two."""

    def reach_from_inputs(self) -> int:
        reach = self.inputs[0].reach
        return max(super().reach_from_inputs(), reach + 1)


class MaskedSum(NeighbourSum):
    """The same over the arcs that its second input marks. The number of each arc comes third."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Maximum(Aggregate):
    """Its inputs are the rows, which of them count, and the result where none does."""

    with_default: bool  # whether that default is also a rival of the rows

    def details(self) -> object:
        return self.with_default


class Median(Aggregate):
    """The `weighted_median` of its inputs: messages and weights of arcs, then the same of loops."""


class Dense(Aggregate):
    """A whole matrix from the entries of arcs, the diagonal, and one number for all other pairs."""


def digest_of(tensor: Tensor) -> str:
    plain = tensor if tensor.layout == torch.strided else tensor.to_sparse_coo().coalesce()
    parts = (plain.indices(), plain.values()) if plain.is_sparse else (plain,)
    packed = (part.detach().cpu().contiguous() for part in parts)
    flat = (part.as_strided([part.numel()], [1]).view(torch.uint8).numpy() for part in packed)
    return content_hash(tensor.shape, tensor.dtype, *flat)


def example_like(shape: Iterable[int], like: Tensor) -> Tensor:
    """It takes no memory."""
    return torch.zeros((), dtype=like.dtype, device=like.device).expand(*[tuple(shape)])


def constant(tensor: Tensor, space: Space = Space.WHOLE, digest: str | None = None) -> Constant:
    example = tensor if space == Space.WHOLE else tensor[:1]
    return Constant(space, example, tensor=tensor, digest=digest or digest_of(tensor))


def fill(space: Space, number: float, like: Tensor) -> Fill:
    """`like` is the example of a value."""
    return Fill(space, torch.full(like.shape, number, dtype=like.dtype, device=like.device))


def truth(space: Space, like: Tensor) -> Fill:
    return Fill(space, torch.ones(1, dtype=torch.bool, device=like.device))


def is_filled_with(value: Value, number: float) -> bool:
    return isinstance(value, Fill) and bool((value.example == number).all())


def gather(value: Value, by: By) -> Value:
    space = Space.NODES if by == By.GRAPH else Space.ARCS
    if isinstance(value, Fill):
        return replace(value, space=space)
    return Gather(space, value.example, (value,), by=by)


def in_order(outputs: Iterable[Value], stop: Callable[[Value], bool] | None = None) -> list[Value]:
    """All that the outputs are made from, inputs first. Those that `stop` marks are left out."""
    found: dict[Value, None] = {}
    pending = [(value, False) for value in reversed(list(outputs))]
    while pending:
        value, has_inputs = pending.pop()
        if has_inputs:
            found[value] = None
        elif value not in found and not (stop and stop(value)):
            pending += [(value, True), *((part, False) for part in reversed(value.inputs))]
    return list(found)


def rewrite(
    outputs: Iterable[Value],
    rule: Callable[[Value], Value],
    stop: Callable[[Value], bool] | None = None,
) -> list[Value]:
    """The outputs, with each value on the way to them replaced by what the rule makes of it."""
    outputs, new = list(outputs), dict[Value, Value]()
    for value in in_order(outputs, stop):
        inputs = tuple(new.get(part, part) for part in value.inputs)
        new[value] = rule(replace(value, inputs=inputs) if inputs else value)
    return [new.get(value, value) for value in outputs]


def substituted(outputs: list[Value], swaps: Mapping[Value, Value]) -> list[Value]:
    """The outputs, made from other values in place of some."""
    new: dict[Value, Value] = {}
    for old in in_order(outputs):
        value = swaps.get(old, old)
        inputs = tuple(new[part] for part in value.inputs)
        new[old] = replace(value, inputs=inputs) if inputs else value
    return [new[value] for value in outputs]
