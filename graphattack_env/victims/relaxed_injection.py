"""White-box access to new nodes: slopes for each of their edges, and for their features."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from graphattack_env.core.features import dense
from graphattack_env.data.tensors import in_layout, rows_of
from graphattack_env.victims.gradients import Gain, Relaxed, WhiteBox


class RelaxedInjection(Relaxed):
    """Its flips join the new nodes, which are numbered on from the old ones, to old nodes.

    `features` has a row for each new node, and may be replaced.
    """

    def __init__(
        self,
        white_box: WhiteBox,
        cases: np.ndarray,
        labels: np.ndarray,
        gain: Gain,
        pairs: np.ndarray,
        features: np.ndarray,
    ) -> None:
        self.old_nodes, graph = white_box.task.graph.num_nodes, white_box.task.graph
        task = white_box.task.on(graph.with_more_nodes(features.shape[0]))
        self._like = white_box.x.new_empty(0, *white_box.x.shape[1:], layout=torch.strided)
        self._new = self._as_tensor(dense(features))
        module = white_box.module.for_more_nodes(len(self._new))
        wide = replace(white_box, module=module, task=task, edge_filter=None)
        super().__init__(wide, cases, labels, gain, graph.flips(pairs))
        self.taped = self.taped and white_box.edge_filter is None

    def set_features(self, features: np.ndarray) -> None:
        self._use(self._as_tensor(features))

    @torch.enable_grad()
    def feature_slopes(self, chosen: np.ndarray, for_each_rival: bool = False) -> np.ndarray:
        """With some edges made. Shape (objectives, new nodes, columns); see `rival_slopes`."""
        features = self._new
        rows = features.float() if not features.is_floating_point() else features.detach()
        self._use(rows.requires_grad_())
        try:
            logits = self._logits(chosen, self._tensor(np.ones((1, len(chosen)))), None)
        finally:
            self._use(features)
        totals = self._gaps(logits) if for_each_rival else self._gains(logits)
        slopes = np.zeros((len(totals), *rows.shape), np.float32)
        for own, total in zip(slopes, totals if logits.requires_grad else [], strict=False):
            (found,) = torch.autograd.grad(total, rows, retain_graph=True, materialize_grads=True)
            own[:] = found.float().cpu().numpy()
        return self._checked(slopes.reshape(len(totals), len(rows), -1))

    @torch.no_grad()
    def standings(self, chosen: np.ndarray) -> np.ndarray:
        """Of each case, with some edges made."""
        logits = self._logits(chosen, self._tensor(np.ones((1, len(chosen)))), None)[0]
        return self.goal.standings(logits, self.labels).float().cpu().numpy()

    def _features_of(self, nodes: np.ndarray) -> Tensor:
        is_new = nodes >= self.old_nodes
        self._shown = nodes[is_new] - self.old_nodes
        self._old = rows_of(self.white_box.x, nodes[~is_new])
        return self._joined(self._new)

    def _use(self, features: Tensor) -> None:
        self._new, self.x = features, self._joined(features)

    def _joined(self, features: Tensor) -> Tensor:
        old, new = self._old, features[self._shown]
        if old.layout == torch.strided or new.requires_grad:
            return torch.cat([old.to_dense().to(new.dtype), new])
        return in_layout(torch.cat([old.to_sparse_coo(), new.to_sparse()]).coalesce(), old.layout)

    def _as_tensor(self, features: np.ndarray) -> Tensor:
        return torch.tensor(features).to(self._like).reshape(-1, *self._like.shape[1:])
