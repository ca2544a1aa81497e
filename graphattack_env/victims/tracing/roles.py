"""What a tensor of a running model stands for. One that has no role is a constant."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torch import Tensor

from graphattack_env.victims.tracing.operation import Layout, of_reverse_arcs
from graphattack_env.victims.tracing.values import Space, Value


class NotUnderstood(Exception):
    """The model does something that has no known meaning on other edges."""


class Part(NamedTuple):
    """All nodes, arcs or graphs, or those of them that a mask has kept."""

    space: Space
    kept: Value | None = None


@dataclass(frozen=True)
class Rows:
    """What lies along one axis. A list of edges with added loops has arcs, and then nodes."""

    parts: tuple[Part, ...]
    sizes: tuple[int, ...] | None = field(compare=False)  # of each part, unless they are shuffled
    count: int = field(compare=False)
    order: tuple[object, ...] = ()  # tells one shuffle from another

    @classmethod
    def all_of(cls, space: Space, count: int) -> "Rows":
        return cls((Part(space),), (count,), count)

    @property
    def is_fixed(self) -> bool:
        """Whether they are all nodes or all graphs in order, so that no edit changes them."""
        is_plain = len(self.parts) == 1 and self.parts[0].kept is None and not self.order
        return is_plain and self.parts[0].space in (Space.NODES, Space.GRAPHS)


@dataclass(frozen=True)
class Rowed:
    """A value for each part of its rows."""

    values: tuple[Value, ...]
    rows: Rows
    layout: Layout = Layout()  # noqa: RUF009 (a tuple)


@dataclass(frozen=True)
class Whole:
    value: Value
    entries: tuple[Value, Value] | None = None  # at arcs and on the diagonal, if known more cheaply


@dataclass(frozen=True)
class Matrix:
    """It has an entry for each pair of nodes, and no other axis that is longer than 1."""

    arcs: Value  # each arc's entry, in the row of its sink
    diagonal: Value
    background: Tensor  # the entry of every other pair
    stored: tuple[Part, ...] | None = None  # the entries that its sparse form lists, if known

    def transposed(self) -> "Matrix":
        def turned(part: Part) -> Part:
            return part._replace(kept=part.kept and of_reverse_arcs(part.kept))

        stored = self.stored and tuple(map(turned, self.stored))
        return Matrix(of_reverse_arcs(self.arcs), self.diagonal, self.background, stored)


@dataclass(frozen=True)
class Shuffle:
    """The indices that sort some rows."""

    rows: Rows
    by: tuple[object, ...]


@dataclass(frozen=True)
class Padded:
    """A -1, and then a key for each edge."""

    keys: Rowed


@dataclass(frozen=True)
class Previous:
    """For each edge, the key of the one before it."""

    keys: Rowed


@dataclass(frozen=True)
class Pointers:
    """The compressed form of the row number of each entry of a sparse matrix."""

    numbers: Rowed
    form: Literal["all", "starts", "stops", "counts"] = "all"


@dataclass(frozen=True)
class Unusable:
    """A by-product of an operation, such as the place of a maximum."""


Role = Rowed | Whole | Matrix | Shuffle | Padded | Previous | Pointers | Unusable
