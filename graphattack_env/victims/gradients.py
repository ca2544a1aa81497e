"""White-box access: a case's loss as a smooth function of how far each pair is flipped."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.flips import flipped_features, is_edge, no_flips, touched_nodes
from graphattack_env.core.jit import kernel
from graphattack_env.data.tensors import rows_of
from graphattack_env.goals.goal import Goal
from graphattack_env.tasks.task import Scorer, Task
from graphattack_env.victims.backends.backend import EdgeFilter
from graphattack_env.victims.guard import inference
from graphattack_env.victims.inputs import ValueForm
from graphattack_env.victims.operators import CaseView, EdgeOperator, GraphModel
from graphattack_env.victims.outputs import UnusableModel
from graphattack_env.victims.relaxed_arcs import ABSENT, NO_EDGE, RelaxedArcs
from graphattack_env.victims.subgraphs import receptive_field, renumber
from graphattack_env.victims.tape import Tape
from graphattack_env.victims.victim import Victim

RIVALS = 8
TAPE_FROM = 5_000  # pairs
# Losses see logits with this median margin, whatever their own scale. Of the powers of 2 from 1/8
# to 4, it gave the strongest PGD on validation nodes.
TYPICAL_MARGIN = 1.0

Gain = Callable[[Goal, Tensor, Tensor], Tensor]
"""From a goal, logits and the reference labels to what the attacker gains on each row."""

Objectives = Callable[[Tensor], list[Tensor]]
"""From logits of shape (states, rows, classes) to the numbers whose slopes are wanted."""

GAINS: dict[str, Gain] = {
    "margin": lambda goal, logits, labels: goal.lead(logits, labels),
    "cw": lambda goal, logits, labels: goal.lead(logits, labels).clamp(max=0),
    "tanh": lambda goal, logits, labels: goal.lead(logits, labels).tanh(),
    "masked": lambda goal, logits, labels: goal.lead(logits, labels).clamp(max=0).tanh(),
    "ce": lambda goal, logits, labels: goal.cross_entropy(logits, labels),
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
            if slots[i] != NO_EDGE and slopes[i] > peaks[end]:
                peaks[end] = slopes[i]
    for i in range(len(slopes)):
        a, b = peaks[u[i]], peaks[v[i]]
        touches_none = slots[i] == NO_EDGE or (np.isnan(a) and np.isnan(b))
        marked[i] = touches_none or slopes[i] >= a or slopes[i] >= b


@dataclass(frozen=True, eq=False)
class WhiteBox:
    module: GraphModel
    x: Tensor
    task: Task
    goal: Goal
    edge_filter: EdgeFilter | None = None  # what it stops has no effect, which the tape cannot see
    scale: float = 1.0  # by which its margins are multiplied
    values: ValueForm | None = None  # of the arcs' values, if they have any
    _scorer: Scorer | None = None  # private, as the oracle's is: it holds the labelled data
    live: dict[int, bool] = field(default_factory=dict)  # whether a case ever had a gradient

    @classmethod
    def of(cls, victim: Victim, goal: Goal, varies_features: bool = False) -> "WhiteBox | None":
        """None if the model has no usable gradients for its edges."""
        found = victim.differentiable
        module = found and (found.module.for_features() if varies_features else found.module)
        if found is None or module is None:
            return None
        x, task, edge_filter = victim.model.x, victim.dataset.task, victim.forms.edge_filter
        scorer = None if found.is_unsquashed else victim
        scale = TYPICAL_MARGIN / goal.margin_unit(found.margin)
        return cls(
            module, x, task, goal, edge_filter, scale, victim.model.convention.values, scorer
        )

    def outputs(self, task: Task, targets: np.ndarray, batch: np.ndarray) -> np.ndarray | None:
        """Its logits under whole flips by the victim's backend, unless those are other logits."""
        return None if self._scorer is None else task.outputs(self._scorer, targets, batch)


class Relaxed:
    """Some cases of one pass under distinct `flips`.

    A state gives each flip an amount, from 0 (clean) to 1 (made). The gain is the mean over the
    cases, against their reference `labels`.
    """

    def __init__(
        self,
        white_box: WhiteBox,
        cases: np.ndarray,
        labels: np.ndarray,
        gain: Gain,
        flips: np.ndarray,
    ) -> None:
        task, graph, target = white_box.task, white_box.task.graph, int(cases[0])
        if white_box.module.depth is not None and len(cases) == 1:
            subgraph = receptive_field(graph, target, white_box.module.depth, flips)
            self.rows = renumber(subgraph, cases)
        else:
            subgraph, self.rows = task.subgraph(cases, no_flips()), task.output_rows(cases)
            subgraph = subgraph._replace(edge_index=subgraph.edge_index + subgraph.nodes[0])
        device = white_box.x.device
        self.arcs = RelaxedArcs(graph, subgraph, flips, white_box.values or ValueForm(device))
        self.slots, self.ends = self.arcs.slots, self.arcs.ends
        of_edges, touched, present = is_edge(flips), touched_nodes(flips), self.arcs.is_removal

        self.white_box, self.gain, self.target = white_box, gain, target
        self.goal, self.labels = (
            white_box.goal.scaled(white_box.scale),
            torch.tensor(labels, device=device),
        )
        if subgraph.x is None:
            self.x = self._features_of(subgraph.nodes)
        else:
            self.x = white_box.x.new_tensor(subgraph.x)
        self.module = white_box.module.for_case(
            CaseView(task, target, subgraph.nodes, subgraph.pairs)
        )
        self.pools = subgraph.batch is not None
        self.taped = self.module.taped and len(flips) >= TAPE_FROM
        self.signs = np.where(present, -1, of_edges).astype(np.float32)
        if self.taped and white_box.edge_filter is not None:
            self.signs[of_edges] *= white_box.edge_filter(touched[of_edges])
        self._features = np.flatnonzero(~of_edges)
        self._present = np.flatnonzero(self.slots != ABSENT)  # which need no tape
        self._columns = flipped_features(flips)[:, 1].astype(np.int64)

    @torch.no_grad()
    def outcome(self, chosen: np.ndarray) -> tuple[float, bool]:
        """The gain with some pairs flipped wholly, and whether every case has then fallen."""
        logits = self._logits(chosen, self._tensor(np.ones((1, len(chosen)))), None)[0]
        won = self.goal.reached(self.goal.predict(logits.cpu().numpy()), self.labels.cpu().numpy())
        return float(self.gain(self.goal, logits, self.labels).mean()), bool(won.all())

    def gradient(self, state: np.ndarray) -> np.ndarray:
        """The slope of the gain for every pair."""
        return self._slopes(state, self._gains)[0]

    def rival_slopes(self, state: np.ndarray) -> np.ndarray:
        """For each of the nearest classes that would win, the share of its gap that a pair closes.

        The steepest pair against the runner-up is often not the one that lets another class win.
        """
        return self._slopes(state, self._gaps if len(self.rows) == 1 else self._gains)

    def _slopes(self, state: np.ndarray, objectives: Objectives) -> np.ndarray:
        """Shape (objectives, pairs)."""
        active = np.flatnonzero(state != 0)  # NumPy scans booleans five times as fast as floats
        if self.taped:
            return self._checked(
                self._by_tape(state, np.union1d(active, self._present), objectives)
            )
        blocks, step = [], self.module.pairs_a_pass
        for start in range(0, len(state), step):
            block = np.arange(start, min(start + step, len(state)))
            some = np.union1d(active, block)
            slopes = self._by_autograd(state[None, some], some, objectives)
            blocks.append(slopes[:, 0, some.searchsorted(block)])
        return self._checked(np.hstack(blocks, dtype=np.float32))

    def gradients(self, states: np.ndarray) -> np.ndarray:
        """The same for each of several states of a few pairs."""
        if not self.module.stackable:
            return np.array([self.gradient(state) for state in states])
        return self._checked(self._by_autograd(states, np.arange(states.shape[1]), self._gains)[0])

    def steepest(self, slopes: np.ndarray) -> np.ndarray:
        """Marks the steepest edge flip of each attacked node, and the pairs that touch none."""
        marked, (u, v) = np.empty(len(slopes), bool), self.arcs.touched
        peaks = np.full(len(self.x), np.nan, np.float32)
        peaks[self.rows] = 0
        _mark_steepest(u, v, self.slots, slopes, peaks, marked)
        return marked

    def adjacency(self, state: np.ndarray) -> EdgeOperator:
        """The relaxed graph."""
        active = np.flatnonzero(state)
        return self.arcs.operator(active, self._tensor(state[None, active]), None)

    @torch.enable_grad()
    def _by_autograd(
        self, states: np.ndarray, some: np.ndarray, objectives: Objectives
    ) -> np.ndarray:
        """Shape (objectives, states, pairs)."""
        amounts = self._tensor(states).requires_grad_()
        totals = objectives(self._logits(some, amounts, None))
        if not totals[0].requires_grad:  # a purifier has dropped every edge
            return np.zeros((len(totals), *states.shape))
        slopes = (
            torch.autograd.grad(total, amounts, retain_graph=True, materialize_grads=True)[0]
            for total in totals
        )
        return np.array([tensor.cpu().numpy() for tensor in slopes])

    @torch.enable_grad()
    def _by_tape(self, state: np.ndarray, some: np.ndarray, objectives: Objectives) -> np.ndarray:
        amounts, tape = self._tensor(state[None, some]).requires_grad_(), Tape()
        totals = objectives(self._logits(some, amounts, tape))
        found = np.empty((len(totals), len(state)), np.float32)
        for slopes, total in zip(found, totals, strict=True):
            own, everywhere = tape.backward(total, amounts)
            at = everywhere.at_arcs if self.arcs.graph.directed else everywhere.at
            np.multiply(at(*self.ends).float().cpu().numpy(), self.signs, out=slopes)
            slopes[some] = own[0].cpu().numpy()
        return found

    def _gains(self, logits: Tensor) -> list[Tensor]:
        labels = torch.cat([self.labels] * len(logits))
        return [self.gain(self.goal, logits.flatten(0, 1), labels).sum() / len(self.labels)]

    def _gaps(self, logits: Tensor) -> list[Tensor]:
        gaps = self.goal.gaps(logits[0, 0], self.labels[0]).sort().values[:RIVALS]
        return list(-gaps / gaps.detach().clamp(min=1e-3))

    def _features_of(self, nodes: np.ndarray) -> Tensor:
        x = self.white_box.x
        return x if len(nodes) == len(x) else rows_of(x, nodes)

    def _logits(self, some: np.ndarray, amounts: Tensor, tape: Tape | None) -> Tensor:
        """Shape (states, rows, classes)."""
        copies, features, module = len(amounts), self.slots[some] == NO_EDGE, self.module
        adjacency, batch = self.arcs.operator(some, amounts, tape), None
        if features.any():
            x = self._flipped_features(some[features], amounts[:, features])
        else:
            x = self.x if copies == 1 else torch.cat([self._stackable_x] * copies)
        if self.pools:
            batch = torch.arange(copies, device=x.device).repeat_interleave(len(self.x))
        with inference(module.modules()):
            logits = module.propagate(x, adjacency, batch)
        return logits.unflatten(0, (copies, -1))[:, self.rows]

    @property
    def _stackable_x(self) -> Tensor:
        return self.x if self.x.layout == torch.strided else self.x.to_sparse_coo()

    def _flipped_features(self, flips: np.ndarray, amounts: Tensor) -> Tensor:
        """One copy of the features for each row of amounts."""
        clean, row = self.x.to_dense(), self.ends[0, flips]
        column = self._columns[self._features.searchsorted(flips)]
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
        self.white_box.live[self.target] = self.white_box.live.get(self.target, False) or bool(
            slopes.any()
        )
        return slopes
