"""The graph's arcs and reserved nodes, and the tasks on it."""

import itertools
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import as_graph

from graphattack_env.core.arcs import NEW, Arcs
from graphattack_env.core.flips import edge_flips, no_flips
from graphattack_env.core.graph import Graph
from graphattack_env.core.new_edge import NewEdge
from graphattack_env.tasks.node import NodeTask
from graphattack_env.threats.threat import Threat

NODES = 5
PAIRS = list(itertools.combinations(range(NODES), 2))
any_arcs = st.lists(st.tuples(*[st.integers(0, NODES - 1)] * 2), min_size=1, max_size=15)


def as_array(pairs):
    return np.array(pairs, np.int64).reshape(-1, 2)


@given(any_arcs, st.lists(st.sampled_from(PAIRS), unique=True))
def test_an_edit_leaves_the_ids_values_and_loops_of_other_arcs(listed, flipped):
    weights = np.arange(len(listed)) + 0.5
    arcs = Arcs.of(as_array(listed).T, np.array([0, NODES]), {"edge_weight": weights})
    removed = [pair for pair in flipped if pair in listed or pair[::-1] in listed]
    added = [pair for pair in flipped if pair not in removed]

    graph = Graph.from_pairs(NODES, *arcs.ends).listing(arcs)
    graph = replace(graph, new_edge=NewEdge({"edge_weight": np.array(-1.0)}))
    ends, ids = edited = graph.edited_arcs(range(NODES), edge_flips(flipped))
    values = graph.values_of(edited)["edge_weight"]
    found = list(zip(map(tuple, ends.T.tolist()), ids.tolist(), values.tolist(), strict=True))

    kept = [(arc, i, i + 0.5) for i, arc in enumerate(listed) if tuple(sorted(arc)) not in removed]
    new = [(arc, NEW, -1.0) for pair in added for arc in (pair, pair[::-1])]
    assert [row for row in found if row[1] != NEW] == kept
    assert sorted(row for row in found if row[1] == NEW) == sorted(new)


@given(any_arcs)
def test_simplified_arcs_are_the_edges_both_ways(listed):
    simple = Arcs.of(as_array(listed).T, np.array([0, NODES])).simplified()
    expected = {arc for u, v in listed if u != v for arc in ((u, v), (v, u))}
    assert sorted(map(tuple, simple.ends.T.tolist())) == sorted(expected)


def test_reserved_nodes_are_no_cases_and_no_edge_flip_reaches_them():
    graph = as_graph(nx.path_graph(4))
    plain, spare = (Threat(NodeTask(g), hops=None) for g in (graph, graph.with_reserved(2)))
    assert (spare.graph.num_nodes, spare.task.num_cases) == (6, 4)
    assert np.array_equal(spare.moves(0, no_flips()), plain.moves(0, no_flips()))
    assert spare.allows(0, edge_flips([(0, 3), (0, 4)])[:, None]).tolist() == [True, False]


def test_a_task_with_several_predictions_at_stake_cannot_claim_one():
    with pytest.raises(TypeError, match="ONE_TARGET"):

        class Pairs(NodeTask):
            def at_stake(self, targets):
                return np.stack([targets, targets + 1], axis=-1)
