"""A batch of episodes: the one state machine behind the single and the vector environments."""

from typing import Any

import numpy as np
from gymnasium import spaces

from graphattack_env.core import flips as flip_rows
from graphattack_env.core.nodeset import workspace
from graphattack_env.core.threads import Entries, threads_for
from graphattack_env.envs.allowed_picks import end_stuck_episodes, narrow_masks
from graphattack_env.envs.buffers import STATUS, EpisodeBuffers, Setting
from graphattack_env.envs.extra_columns import LARGEST, ExtraColumns
from graphattack_env.envs.game import Game
from graphattack_env.envs.move_rewards import MoveRewards
from graphattack_env.envs.picking_edges import EdgePicking
from graphattack_env.envs.picking_injections import InjectionPicking
from graphattack_env.envs.transforms import Observation
from graphattack_env.envs.transitions import (
    advance,
    all_below,
    copy_rows,
    moves_in_window,
    start,
    write_moves,
)
from graphattack_env.moves.edits import Edit
from graphattack_env.observations.columns import BOUND
from graphattack_env.observations.observer import GRAIN, Windows
from graphattack_env.threats.oracle import Oracle

PICKINGS = {"flip": EdgePicking, "rewire": EdgePicking, "inject": InjectionPicking}


def as_actions(actions: Any) -> np.ndarray:
    """Any integer is an action, if not a legal one. A float is never rounded to one."""
    actions = np.asarray(actions)
    if actions.dtype.kind not in "iu":
        raise TypeError(f"an action is the integer number of a slot, not {actions.dtype}")
    return np.ascontiguousarray(actions, np.int64)


class Episodes:
    """Kernels trust the buffers and check no index in them, so no user is given a view of one."""

    def __init__(self, game: Game, count: int, oracle: Oracle) -> None:
        self.threat, self.task, self.limits = game.threat, oracle.task, game.limits
        self.observer, self.plan = game.view(oracle.task)
        self.oracle, self._entries = oracle, Entries()
        self.picking = PICKINGS[self.threat.move.name](oracle)
        self.setting = Setting(
            move=self.picking.for_kernels,
            rules=self.threat.rules,
            most_moves=self.limits.moves,
            most_edges=self.limits.clean_edges,
            old_slots=self.limits.old_nodes,
            failure_reward=self.task.failure_reward,
            in_degrees=game.in_degrees,
        )
        self._nodes = self.threat.graph.num_nodes
        self.columns, self.extra_columns = game.columns, game.extra_columns
        self.picks = self.threat.move.picks
        slots, flips = self.limits.nodes, self.limits.moves * self.threat.flips_per_move
        self.buffers = EpisodeBuffers(
            targets=np.zeros(count, np.int64),
            status=np.zeros(count, STATUS),
            window=np.zeros((count, slots), np.int32),
            closeness=np.zeros((count, slots), np.float32),
            flips=np.full((count, flips, flip_rows.WIDTH), flip_rows.PADDING, np.int32),
            changes=np.zeros((count, flips, 3), np.int16),
            nodes=np.zeros((count, slots, len(self.columns)), np.float32),
            edges=np.full((count, self.limits.edges, 2), -1, np.int16),
            sizes=np.zeros((count, 2), np.int32),
            progress=np.zeros((count, 3), np.float32),
            mask=np.zeros((count, slots), np.int8),
            rewards=np.zeros(count),
            done=np.ones(count, bool),
            due=np.zeros(count, bool),
        )
        buffers = self.buffers
        self._windows = Windows(
            targets=buffers.targets,
            members=buffers.window,
            closeness=buffers.closeness,
            sizes=buffers.sizes,
            nodes=buffers.nodes,
            edges=buffers.edges,
            flips=buffers.flips,
            changes=buffers.changes,
            mask=buffers.mask,
            status=buffers.status,
            done=buffers.done,
            picks=self.picks,
        )
        self._reused: Observation | None = None
        self.fooled = np.zeros(count, bool)
        # Which of the cases at stake had fallen at each episode's last query.
        self.won = np.zeros((count, *np.shape(self.task.at_stake(0))), bool)
        self.queries = np.zeros(count, np.int64)
        self._move_rewards = MoveRewards(oracle, count) if game.move_rewards else None
        self.scores = None
        if self.oracle.feedback == "scores":
            self._clean_scores = self.oracle.goal.scores(self.oracle.clean_scores())
            self.scores = np.zeros((count, self._clean_scores.shape[1]), self._clean_scores.dtype)

    def observation_space(self) -> spaces.Space[Any]:
        slots, edges = self.limits.nodes, self.limits.edges
        bound = BOUND if self.extra_columns is None else LARGEST / 2
        return spaces.Dict(
            action_mask=spaces.MultiBinary(slots),
            edges=spaces.Box(-1, slots - 1, (2 * edges,), np.int16),
            nodes=spaces.Box(-bound, bound, (slots * len(self.columns),), np.float32),
            progress=spaces.Box(0, 1, (3,), np.float32),
            sizes=spaces.Box(0, max(slots, edges), (2,), np.int32),
        )

    def observe(self, episode: int) -> Observation:
        buffers = self.buffers
        return {
            "action_mask": buffers.mask[episode].copy(),
            "edges": buffers.edges[episode].flatten(),
            "nodes": buffers.nodes[episode].flatten(),
            "progress": buffers.progress[episode].copy(),
            "sizes": buffers.sizes[episode].copy(),
        }

    def views(self) -> Observation:
        """Every episode's observation without a copy, for the package's own code to read."""
        buffers, count = self.buffers, len(self.buffers.mask)
        return {
            "action_mask": buffers.mask,
            "edges": buffers.edges.reshape(count, -1),
            "nodes": buffers.nodes.reshape(count, -1),
            "progress": buffers.progress,
            "sizes": buffers.sizes,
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
        used = views["sizes"][:, 0] * len(self.columns)
        copy_rows(threads_for(len(used), GRAIN), len(used), views["nodes"], used, copies["nodes"])
        return copies

    def start(self, episodes: np.ndarray, targets: np.ndarray, keep_window: bool = False) -> None:
        if targets.shape != episodes.shape or not all_below(targets, self.task.num_cases):
            raise ValueError(f"expected one of the cases for each episode, not {targets}")
        threads = threads_for(len(episodes), GRAIN)
        sets = workspace(self._nodes, threads)
        arguments = (self.setting, self.plan, self.buffers, sets, episodes, targets, keep_window)
        start(threads, len(episodes), *arguments, entries=self._entries)
        self.observer.fill(self._windows, episodes)
        if self.extra_columns is not None:
            self._fill_extra_columns(episodes, self.extra_columns)
        if self.threat.allow is not None:
            narrow_masks(self.threat, self.setting, self.buffers, episodes)
        self.fooled[episodes], self.queries[episodes], self.won[episodes] = False, 0, False
        if self.scores is not None:
            self.scores[episodes] = self._clean_scores[targets]
        if self._move_rewards is not None:
            self._move_rewards.start(episodes, targets)

    def _fill_extra_columns(self, episodes: np.ndarray, extra: ExtraColumns) -> None:
        buffers = self.buffers
        rows, slots = (np.arange(self.limits.nodes) < buffers.sizes[episodes, :1]).nonzero()
        owners = episodes[rows]
        values = extra.rows(buffers.targets[owners], buffers.window[owners, slots])
        buffers.nodes[owners, slots, len(self.observer.columns) :] = values

    def step(self, actions: np.ndarray) -> None:
        """Advance every unfinished episode. Its reward and its end are then in the buffers."""
        buffers = self.buffers
        before = None if self._move_rewards is None else buffers.status["flips"].copy()
        self.pick(actions)
        if np.count_nonzero(buffers.done) < len(actions):
            self.observer.update(self._windows)
        asks = buffers.due if before is None else buffers.due | (buffers.status["flips"] > before)
        (due,) = asks.nonzero()
        if self.oracle.max_queries is not None:
            due = due[self.oracle.remaining(buffers.targets[due]) > 0]
        if len(due):
            self._ask(due)

    def pick(self, actions: np.ndarray) -> None:
        """A step without its query, and without the observer's columns that follow the picks."""
        if actions.shape != self.fooled.shape:
            raise ValueError(f"expected {len(self.fooled)} actions, not shape {actions.shape}")
        buffers, threads = self.buffers, threads_for(len(actions), GRAIN)
        sets = workspace(self._nodes, threads)
        advance(threads, len(actions), self.setting, buffers, sets, actions, entries=self._entries)
        if self.threat.allow is not None:
            narrow_masks(self.threat, self.setting, buffers, np.flatnonzero(~buffers.done))
            end_stuck_episodes(self.setting, buffers)

    def _ask(self, due: np.ndarray) -> None:
        """Show some episodes' edits to the victim, and end those that have won."""
        buffers, oracle = self.buffers, self.oracle
        targets, flips = buffers.targets[due], buffers.flips.take(due, axis=0)
        if self.scores is None:
            labels = oracle.labels(targets, flips)
        else:
            outputs = oracle.scores(targets, flips)
            self.scores[due] = self.task.own_outputs(oracle.goal.scores(outputs), self.scores[due])
            labels = oracle.goal.predict(outputs)
        self.queries[due] += 1
        self.won[due] = fallen = oracle.won(targets, labels)
        success = self.task.success(fallen)
        if self._move_rewards is not None:  # only a query that was due can win
            success = success * buffers.due[due]
        (hits,) = success.nonzero()
        if len(hits):
            won = due[hits]
            buffers.rewards[won], buffers.done[won], self.fooled[won] = success[hits], True, True
        if self._move_rewards is not None:
            buffers.rewards[due] += self._move_rewards.gains(due, targets, outputs)

    def at_last_pick(self) -> np.ndarray:
        """Whether each episode's next pick completes its last move."""
        status = self.buffers.status
        return (status["moves_left"] == 1) & (status["first" if self.picks == 2 else "second"] >= 0)

    def try_last_picks(self, episodes: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """The usual reward that each of some legal last picks would bring, for a query each."""
        buffers, rows = self.buffers, np.arange(len(episodes))
        status, targets = buffers.status[episodes], buffers.targets[episodes]
        flips, size = buffers.flips[episodes], self.threat.flips_per_move
        moves = np.empty((len(episodes), size, flip_rows.WIDTH), np.int32)
        picks = np.column_stack([episodes, status["first"], status["second"], slots])
        write_moves(self.setting, buffers, picks, moves)
        flips[rows[:, None], status["flips"][:, None] + np.arange(size)] = moves
        won = self.oracle.won(targets, self.oracle.labels(targets, flips))
        np.add.at(self.queries, episodes, 1)
        shares = self.threat.budgets[targets] if self.setting.move.asks_each_move else 1
        return np.where(won, 1.0, self.task.failure_reward / shares)

    def reveal(self, episode: int, nodes: np.ndarray) -> None:
        """Start a fresh episode again, with some nodes in place of the farthest of its window."""
        buffers, target = self.buffers, self.buffers.targets[episode]
        shown = buffers.window[episode, : buffers.sizes[episode, 0]]
        wanted = np.union1d(nodes, shown[:1])
        if len(wanted) > self.limits.old_nodes:
            raise ValueError(f"these edits touch {len(wanted):,} nodes; pass a window that large")
        others = shown[~np.isin(shown, wanted)][: self.limits.old_nodes - len(wanted)]
        window = np.append(shown[np.isin(shown, [*wanted, *others])], np.setdiff1d(wanted, shown))
        near = np.isin(window, self.threat.near(target))
        window = window[np.argsort(~near, kind="stable")]
        closeness = np.zeros(self._nodes, np.float32)
        closeness[shown] = buffers.closeness[episode, : len(shown)]
        buffers.window[episode, : len(window)], buffers.sizes[episode, 0] = window, len(window)
        buffers.closeness[episode, : len(window)] = closeness[window]
        buffers.status["near"][episode] = near.sum()
        self.start(np.array([episode]), np.array([target]), keep_window=True)

    def branch(self, parents: np.ndarray) -> None:
        """Make each episode a copy of its parent, as a search over picks needs."""
        moved = np.flatnonzero(parents != np.arange(len(parents)))
        used = self.buffers.sizes[:, 0].max()  # the slots beyond are blank in every episode
        for array in self.buffers._replace(nodes=self.buffers.nodes[:, :used]):
            array[moved] = array[parents[moved]]

    def flips(self, episode: int) -> np.ndarray:
        return self.buffers.flips[episode, : self.buffers.status["flips"][episode]].copy()

    def edits(self, episode: int) -> list[Edit]:
        return self.threat.to_edits(self.buffers.targets[episode], self.flips(episode))

    def window(self, episode: int) -> list[Any]:
        """The user's id of the node in each slot."""
        target, count = self.buffers.targets[episode], self.buffers.sizes[episode, 0]
        members = self.buffers.window[episode, :count]
        old = [self.task.node_id(target, v) for v in members[members < self._nodes]]
        return old + (self.threat.graph.new_ids(count - len(old)) if len(old) < count else [])

    def hides_moves(self, episode: int) -> bool:
        """Whether the window of a fresh episode leaves out a legal first move."""
        has_room = self.buffers.sizes[episode, 0] < self.limits.nodes
        if has_room and self.limits.depth >= 0:
            return bool(self.threat.other_moves)  # an agent plays none of those
        shown = moves_in_window(self.setting, self.buffers, workspace(self._nodes)[0], episode)
        target = self.buffers.targets[episode]
        return shown < self.threat.count_candidates(target, flip_rows.no_flips())


def _empty_like(observation: Observation) -> Observation:
    return {key: np.empty_like(array) for key, array in observation.items()}
