"""A batch of episodes: the one state machine behind the single and the vector environments."""

from typing import Any

import numpy as np
from gymnasium import spaces

from graphattack_env.core.graph import Edit, as_flips
from graphattack_env.core.nodeset import workspace
from graphattack_env.core.oracle import Oracle
from graphattack_env.core.threads import Entries, threads_for
from graphattack_env.envs.columns import BOUND, COLUMNS, WIDTH
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.transitions import (
    STATUS,
    Boards,
    advance,
    all_below,
    copy_rows,
    moves_in_window,
    start,
)
from graphattack_env.envs.window import CLOSENESS

Observation = dict[str, np.ndarray]
GRAIN = 16  # episodes that are worth another thread


def as_actions(actions: Any) -> np.ndarray:
    """Any integer is an action, if not a legal one. A float is never rounded to one."""
    actions = np.asarray(actions)
    if actions.dtype.kind not in "iu":
        raise TypeError(f"an action is the integer number of a slot, not {actions.dtype}")
    return np.ascontiguousarray(actions, np.int64)


class Episodes:
    """Kernels trust the boards and check no index in them, so no user is given a view of one."""

    def __init__(self, problem: Problem, count: int, oracle: Oracle) -> None:
        self.threat, self.frame, self.table = problem.threat, problem.frame, problem.table
        self.graph, self.rules = self.threat.graph, self.threat.rules
        self.oracle, self._entries = oracle, Entries()
        self.columns = COLUMNS[self.graph.task]
        self.picks = self.threat.flips_per_move + 1
        slots, flips = self.frame.nodes, self.frame.moves * self.threat.flips_per_move
        self.boards = Boards(
            targets=np.zeros(count, np.int64),
            status=np.zeros(count, STATUS),
            window=np.zeros((count, slots), np.int32),
            flips=np.full((count, flips, 2), -1, np.int32),
            nodes=np.zeros((count, slots, WIDTH), np.float32),
            edges=np.full((count, self.frame.edges, 2), -1, np.int16),
            sizes=np.zeros((count, 2), np.int32),
            progress=np.zeros((count, 3), np.float32),
            mask=np.zeros((count, slots), np.int8),
            rewards=np.zeros(count),
            done=np.ones(count, bool),
            due=np.zeros(count, bool),
        )
        self._reused: Observation | None = None
        self.fooled = np.zeros(count, bool)
        self.queries = np.zeros(count, np.int64)
        self.scores = None
        if self.oracle.feedback == "scores":
            self._clean_scores = self.oracle.clean_scores()
            self.scores = np.zeros((count, self._clean_scores.shape[1]), self._clean_scores.dtype)

    def observation_space(self) -> spaces.Space[Any]:
        slots, edges = self.frame.nodes, self.frame.edges
        return spaces.Dict(
            action_mask=spaces.MultiBinary(slots),
            edges=spaces.Box(-1, slots - 1, (2 * edges,), np.int16),
            nodes=spaces.Box(-BOUND, BOUND, (slots * WIDTH,), np.float32),
            progress=spaces.Box(0, 1, (3,), np.float32),
            sizes=spaces.Box(0, max(slots, edges), (2,), np.int32),
        )

    def observe(self, episode: int) -> Observation:
        boards = self.boards
        return {
            "action_mask": boards.mask[episode].copy(),
            "edges": boards.edges[episode].flatten(),
            "nodes": boards.nodes[episode].flatten(),
            "progress": boards.progress[episode].copy(),
            "sizes": boards.sizes[episode].copy(),
        }

    def views(self) -> Observation:
        """Every episode's observation without a copy, for the package's own code to read."""
        boards, count = self.boards, len(self.boards.mask)
        return {
            "action_mask": boards.mask,
            "edges": boards.edges.reshape(count, -1),
            "nodes": boards.nodes.reshape(count, -1),
            "progress": boards.progress,
            "sizes": boards.sizes,
        }

    def observe_all(self, reuse: bool = False) -> Observation:
        """A copy of every observation. With `reuse`, each call overwrites the same arrays."""
        views = self.views()
        if not reuse:
            return self._copy(views, _empty_like(views))
        if self._reused is None:
            self._reused = _empty_like(views)
        # New views of them, since the caller can change an array's shape and type in place.
        return self._copy(views, {key: array.view() for key, array in self._reused.items()})

    def _copy(self, views: Observation, copies: Observation) -> Observation:
        for key in ("action_mask", "edges", "progress", "sizes"):
            copies[key][:] = views[key]
        used = views["sizes"][:, 0] * WIDTH
        copy_rows(threads_for(len(used), GRAIN), len(used), views["nodes"], used, copies["nodes"])
        return copies

    def start(self, episodes: np.ndarray, targets: np.ndarray, keep_window: bool = False) -> None:
        if targets.shape != episodes.shape or not all_below(targets, self.graph.num_cases):
            raise ValueError(f"expected one of the cases for each episode, not {targets}")
        threads = threads_for(len(episodes), GRAIN)
        setting = (self.rules, self.frame, self.table, self.boards)
        sets = workspace(len(self.table), threads)
        start(
            threads,
            len(episodes),
            *setting,
            sets,
            episodes,
            targets,
            keep_window,
            entries=self._entries,
        )
        self.fooled[episodes], self.queries[episodes] = False, 0
        if self.scores is not None:
            self.scores[episodes] = self._clean_scores[targets]

    def step(self, actions: np.ndarray) -> None:
        """Advance every unfinished episode. Its reward and its end are then on the boards."""
        if actions.shape != self.fooled.shape:
            raise ValueError(f"expected {len(self.fooled)} actions, not shape {actions.shape}")
        boards, threads = self.boards, threads_for(len(actions), GRAIN)
        sets = workspace(len(self.table), threads)
        advance(threads, len(actions), self.rules, boards, sets, actions, entries=self._entries)
        (due,) = boards.due.nonzero()
        if self.threat.whole:
            return self._reward_groups(due)
        if self.oracle.max_queries is not None:
            due = due[self.oracle.remaining(boards.targets[due]) > 0]
        if not len(due):
            return
        targets, flips = boards.targets[due], boards.flips.take(due, axis=0)
        if self.scores is None:
            labels = self.oracle.labels(targets, flips)
        else:
            self.scores[due] = self.oracle.scores(targets, flips)
            labels = self.scores[due].argmax(axis=1)
        self.queries[due] += 1
        won = due[labels != self.oracle.clean_labels[targets]]
        if len(won):
            boards.rewards[won], boards.done[won], self.fooled[won] = 1, True, True

    def _reward_groups(self, due: np.ndarray) -> None:
        oracle, rewards = self.oracle, self.boards.rewards
        rewards[:] = 0
        for e in due.tolist() if oracle.group is not None else ():
            changed = oracle.group_labels(self.flips(e)) != oracle.clean_labels[oracle.group]
            rewards[e], self.fooled[e], self.queries[e] = changed.mean(), changed.any(), 1

    def reveal(self, episode: int, nodes: np.ndarray) -> None:
        """Start a fresh episode again, with some nodes in place of the farthest of its window."""
        boards, target = self.boards, self.boards.targets[episode]
        shown = boards.window[episode, : boards.sizes[episode, 0]]
        wanted = np.union1d(nodes, shown[:1])
        if len(wanted) > self.frame.nodes:
            raise ValueError(f"these edits touch {len(wanted):,} nodes; pass a window that large")
        others = shown[~np.isin(shown, wanted)][: self.frame.nodes - len(wanted)]
        window = np.append(shown[np.isin(shown, [*wanted, *others])], np.setdiff1d(wanted, shown))
        near = np.isin(window, self.threat.near(target))
        window = window[np.argsort(~near, kind="stable")]
        closeness = np.zeros(self.graph.num_nodes, np.float32)
        closeness[shown] = boards.nodes[episode, : len(shown), CLOSENESS]
        boards.window[episode, : len(window)], boards.sizes[episode, 0] = window, len(window)
        boards.status["near"][episode] = near.sum()
        self.start(np.array([episode]), np.array([target]), keep_window=True)
        if self.graph.task != "graph":
            boards.nodes[episode, : len(window), CLOSENESS] = closeness[window]

    def branch(self, parents: np.ndarray) -> None:
        """Make each episode a copy of its parent, as a search over picks needs."""
        for array in self.boards:
            array[:] = array[parents]

    def flips(self, episode: int) -> np.ndarray:
        return self.boards.flips[episode, : self.boards.status["flips"][episode]].copy()

    def edits(self, episode: int) -> list[Edit]:
        return self.graph.edits(self.boards.targets[episode], self.flips(episode))

    def window(self, episode: int) -> list[Any]:
        """The user's id of the node in each slot."""
        target, count = self.boards.targets[episode], self.boards.sizes[episode, 0]
        return [self.graph.node_id(target, v) for v in self.boards.window[episode, :count]]

    def hides_moves(self, episode: int) -> bool:
        """Whether the window of a fresh episode leaves out a legal first move."""
        if self.boards.sizes[episode, 0] < self.frame.nodes:
            return self.threat.columns > 0  # an agent picks nodes, and never a feature
        shown = moves_in_window(self.rules, self.boards, workspace(len(self.table))[0], episode)
        return shown < self.threat.count_moves(self.boards.targets[episode], as_flips())


def _empty_like(observation: Observation) -> Observation:
    return {key: np.empty_like(array) for key, array in observation.items()}
