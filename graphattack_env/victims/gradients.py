"""White-box access: a case's loss as a smooth function of how far each pair is flipped."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattack_env.core.graph import Graph
from graphattack_env.core.jit import kernel
from graphattack_env.core.margins import typical_margin
from graphattack_env.data.tensors import rows_of
from graphattack_env.victims.batches import Piece, receptive_field, renumber
from graphattack_env.victims.guard import inference
from graphattack_env.victims.links import GraphModel, Links, mirrored
from graphattack_env.victims.outputs import UnusableModel
from graphattack_env.victims.own import Own, weighted_logits
from graphattack_env.victims.tape import Tape
from graphattack_env.victims.victim import Sieve, Victim

PAIRS_A_PASS = 200_000
TAPE_FROM = 5_000  # pairs
ABSENT, FEATURE = -1, -2
# Losses see logits with this median margin, whatever their own scale. Of the powers of 2 from 1/8
# to 4, it gave the strongest global attacks on validation nodes.
TYPICAL_MARGIN = 0.5

Gain = Callable[[Tensor, Tensor], Tensor]
"""From logits and labels to what the attacker gains on each row."""


def overtaking(logits: Tensor, labels: Tensor) -> Tensor:
    """How far the best other class is ahead. Its gradient does not fade on confident cases."""
    own = labels.unsqueeze(-1)
    return logits.scatter(-1, own, -torch.inf).amax(-1) - logits.gather(-1, own).squeeze(-1)


GAINS: dict[str, Gain] = {
    "margin": overtaking,
    "cw": lambda logits, labels: overtaking(logits, labels).clamp(max=0),
    "tanh": lambda logits, labels: overtaking(logits, labels).tanh(),
    "masked": lambda logits, labels: overtaking(logits, labels).clamp(max=0).tanh(),
    "ce": lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"),
}


@kernel
def _mark_steepest(
    u: np.ndarray,
    v: np.ndarray,
    slots: np.ndarray,
    slopes: np.ndarray,
    peaks: np.ndarray,
    marked: np.ndarray,
) -> None:
    """`peaks` starts at 0 for the attacked nodes, and stays NaN for the others."""
    for i in range(len(slopes)):
        for end in (u[i], v[i]):
            if slots[i] != FEATURE and slopes[i] > peaks[end]:
                peaks[end] = slopes[i]
    for i in range(len(slopes)):
        a, b = (np.nan, np.nan) if slots[i] == FEATURE else (peaks[u[i]], peaks[v[i]])
        marked[i] = slopes[i] >= a or slopes[i] >= b or (a != a and b != b)


@dataclass(frozen=True, eq=False)
class WhiteBox:
    module: GraphModel
    x: Tensor
    graph: Graph
    sieve: Sieve | None = None  # pairs that it stops have no effect, which the tape cannot see
    stacks: bool = False  # whether copies of a graph may go through the module side by side
    scale: float = 1.0  # by which its logits are multiplied
    live: dict[int, bool] = field(default_factory=dict)  # whether a case ever had a gradient

    @classmethod
    def of(cls, victim: Victim) -> "WhiteBox | None":
        """None if the model has no usable gradients for its edges."""
        x, graph = victim.model.x, victim.graph
        if victim.smooth is not None:
            scale = TYPICAL_MARGIN / typical_margin(victim.clean)
            return cls(victim.smooth, x, graph, victim.sieve, victim.depth is not None, scale)
        if graph.task == "link" or (logits := weighted_logits(victim.model)) is None:
            return None
        return cls(Own(victim.model), x, graph, scale=TYPICAL_MARGIN / typical_margin(logits))


class Relaxed:
    """One case under distinct `pairs`. A state gives each an amount, from 0 (clean) to 1 (flipped).

    The gain is the mean over `rows`, which are the attacked nodes, or a graph's own number.
    """

    def __init__(
        self, box: WhiteBox, rows: np.ndarray, labels: np.ndarray, gain: Gain, pairs: np.ndarray
    ) -> None:
        graph, target, device = box.graph, int(rows[0]), box.x.device
        if graph.task == "node" and box.module.depth is not None and len(rows) == 1:
            piece = receptive_field(graph, target, box.module.depth, pairs)
        else:
            nodes = np.arange(graph.nodes_of(target).start, graph.nodes_of(target).stop)
            piece = Piece(nodes, graph.rows(nodes))
        edges = piece.edge_index[:, np.less(*piece.edge_index)]
        order = np.argsort(keys := graph.keys(edges.T))
        # Each pair's place among the clean edges, if it is one.
        self.slots = np.where(pairs[:, 1] < graph.num_nodes, ABSENT, FEATURE).astype(np.int32)
        present, features = graph.has_edges(pairs), self.slots == FEATURE
        self.slots[present] = order[np.searchsorted(keys[order], graph.keys(pairs[present]))]
        ends = np.ascontiguousarray(renumber(piece, np.where(features, pairs[:, 0], pairs.T)))
        ends[1, features] = pairs[features, 1] - graph.num_nodes

        self.box, self.gain, self.target = box, gain, target
        self.module = box.module.for_case(graph, target)
        self.x = box.x if len(piece.nodes) == len(box.x) else rows_of(box.x, piece.nodes)
        self.ends, self.edges, self.labels = (
            torch.as_tensor(array, device=device)
            for array in (ends, renumber(piece, edges), labels)
        )
        self.rows = renumber(piece, rows) if graph.task == "node" else np.zeros(1, int)
        self.taped = box.module.taped and len(pairs) >= TAPE_FROM and graph.task == "node"
        self.signs = np.where(present, -1, ~features).astype(np.float32)
        if self.taped and box.sieve is not None:
            self.signs[~features] *= box.sieve(pairs[~features])
        self._features = np.flatnonzero(features)

    @torch.no_grad()
    def outcome(self, chosen: np.ndarray) -> tuple[float, bool]:
        """The gain with some pairs flipped wholly, and whether every label has then changed."""
        logits = self._logits(chosen, self._tensor(np.ones((1, len(chosen)))), None)[0]
        changed = logits.argmax(-1) != self.labels
        return float(self.gain(logits, self.labels).mean()), bool(changed.all())

    def gradient(self, state: np.ndarray) -> np.ndarray:
        """The slope of the gain for every pair."""
        active = np.flatnonzero(state)
        if self.taped:
            return self._checked(self._by_tape(state, np.union1d(active, self._features)))
        slopes = np.empty(len(state), np.float32)
        for start in range(0, len(state), PAIRS_A_PASS):
            some = np.union1d(active, np.arange(start, min(start + PAIRS_A_PASS, len(state))))
            slopes[some] = self._by_autograd(state[None, some], some)[0]
        return self._checked(slopes)

    def gradients(self, states: np.ndarray) -> np.ndarray:
        """The same for each of several states of a few pairs."""
        if not self.box.stacks:
            return np.array([self.gradient(state) for state in states])
        return self._checked(self._by_autograd(states, np.arange(states.shape[1])))

    def steepest(self, slopes: np.ndarray) -> np.ndarray:
        """Marks the steepest edge flip of each attacked node, and the pairs that touch none."""
        marked, (u, v) = np.empty(len(slopes), bool), self.ends.cpu().numpy()
        peaks = np.full(len(self.x), np.nan, np.float32)
        peaks[self.rows] = 0
        _mark_steepest(u, v, self.slots, slopes, peaks, marked)
        return marked

    def links(self, state: np.ndarray) -> Links:
        """The relaxed graph."""
        active = np.flatnonzero(state)
        return self._links(active, self._tensor(state[None, active]), None)

    @torch.enable_grad()
    def _by_autograd(self, states: np.ndarray, some: np.ndarray) -> np.ndarray:
        amounts = self._tensor(states).requires_grad_()
        total = self._total(self._logits(some, amounts, None))
        if not total.requires_grad:  # a purifier has dropped every edge
            return np.zeros(states.shape)
        return torch.autograd.grad(total, amounts, materialize_grads=True)[0].cpu().numpy()

    @torch.enable_grad()
    def _by_tape(self, state: np.ndarray, some: np.ndarray) -> np.ndarray:
        amounts, tape = self._tensor(state[None, some]).requires_grad_(), Tape()
        own, everywhere = tape.backward(self._total(self._logits(some, amounts, tape)), amounts)
        u, v = self.ends
        v = v.clamp(max=len(self.x) - 1) if len(self._features) else v
        slopes = everywhere.at(u, v).float().cpu().numpy()
        slopes *= self.signs
        slopes[some] = own[0].cpu().numpy()
        return slopes

    def _total(self, logits: Tensor) -> Tensor:
        gains = self.gain(logits.flatten(0, 1), self.labels.repeat(len(logits)))
        return gains.sum() / len(self.labels)

    def _links(self, some: np.ndarray, amounts: Tensor, tape: Tape | None) -> Links:
        """One copy of the graph for each row of amounts."""
        slots = self.slots[some]
        present, absent = slots >= 0, slots == ABSENT
        weight = amounts.new_ones(len(amounts), self.edges.shape[1])
        weight[:, slots[present]] = 1 - amounts[:, present]
        weight = torch.cat([weight, amounts[:, absent]], dim=1).flatten()
        edges = torch.cat([self.edges, self.ends[:, some[absent]]], dim=1)
        shifts = len(self.x) * torch.arange(len(amounts), device=edges.device)
        return Links(
            mirrored((edges[:, None] + shifts[:, None]).flatten(1)), weight.repeat(2), tape
        )

    def _logits(self, some: np.ndarray, amounts: Tensor, tape: Tape | None) -> Tensor:
        """Shape (states, rows, classes)."""
        copies, features, module = len(amounts), self.slots[some] == FEATURE, self.module
        links, batch = self._links(some, amounts, tape), None
        if features.any():
            x = self._flipped_features(self.ends[:, some[features]], amounts[:, features])
        else:
            x = self.x if copies == 1 else torch.cat([self._stackable_x] * copies)
        if self.box.graph.task == "graph":
            batch = torch.arange(copies, device=x.device).repeat_interleave(len(self.x))
        with inference(module.modules()):
            logits = module.propagate(x, links, batch)
        return logits.unflatten(0, (copies, -1))[:, self.rows] * self.box.scale

    @property
    def _stackable_x(self) -> Tensor:
        return self.x if self.x.layout == torch.strided else self.x.to_sparse_coo()

    def _flipped_features(self, places: Tensor, amounts: Tensor) -> Tensor:
        """One copy of the features for each row of amounts."""
        clean, (row, column) = self.x.to_dense(), places
        clean = clean if clean.is_floating_point() else clean.float()
        x = clean.reshape(len(clean), -1).repeat(len(amounts), 1, 1)
        x[:, row, column] += (1 - 2 * x[0, row, column]) * amounts.to(x.dtype)
        return x.reshape(-1, *clean.shape[1:])

    def _tensor(self, values: np.ndarray) -> Tensor:
        dtype = torch.float64 if self.x.dtype == torch.float64 else torch.float32
        return torch.tensor(values, dtype=dtype, device=self.x.device)

    def _checked(self, slopes: np.ndarray) -> np.ndarray:
        if not np.isfinite(slopes).all():
            raise UnusableModel("the model's gradients for its edge weights are NaN or infinite")
        self.box.live[self.target] = self.box.live.get(self.target, False) or bool(slopes.any())
        return slopes
