"""What tasks, data, moves and stages offer, and the one place that refuses a mismatch."""

from collections.abc import Collection, Mapping
from enum import Enum


class Mismatch(ValueError):
    """An attack or a defense that makes no sense, or would not fit, where it was asked for."""


class Trait(Enum):
    # Of tasks
    NODE_LABELS = "node labels"
    ONE_GRAPH_A_CASE = "node or graph labels, not links"
    ONE_TARGET = "one target at a time"
    MANY_TARGETS = "one set of edits against many nodes"
    CENTRES = "a target node or link"
    # Of data
    CLASSES = "labels that are one class for each case"
    SIMPLE_GRAPH = "a simple, undirected graph without weights or edge attributes"
    BARE_EDGES = "edges without weights or attributes"
    # Of moves
    UNDIRECTED = "flips of undirected edges"
    EDGE_MOVES = "moves that edit the edges between the graph's own nodes"
    SINGLE_FLIPS = "moves that are single flips, not rewirings or new nodes"
    PICKED_MOVES = "moves that add or remove edges"
    LISTED_MOVES = "moves that can be listed, which free features cannot"
    NEW_NODES = "moves that add nodes"
    # Of stages
    RETRAINING = "training on the edited graph, and would look robust under evasion"


Needs = Mapping[Trait, str]
"""Each trait that a part needs, with what to use instead where it is missing."""


def require(name: str, needs: Needs, offered: Collection[Trait]) -> None:
    for trait, instead in needs.items():
        if trait not in offered:
            raise Mismatch(f"{name} needs {trait.value}; use {instead}")
