"""The plain model: any callable, run whole, behind one way of calling it."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.storage import content_hash
from graphattack_env.victims.batches import Piece, graph_batch
from graphattack_env.victims.guard import inference
from graphattack_env.victims.links import GraphModel, Links
from graphattack_env.victims.outputs import OutputForm, UnusableModel


class Model:
    """Calls `f(x, edge_index)`, `f(x, edge_index, batch)` or `f(data)`, and returns logits.

    `sample` is a clean input. It shows which modules the function uses and what it returns.
    """

    def __init__(self, function: Callable[..., Any], dataset: Dataset, sample: Piece) -> None:
        self.function = function
        self.modules = list(function.modules()) if isinstance(function, nn.Module) else []
        self._read_signature(getattr(function, "forward", function), dataset.graph.task)
        if not self.takes_batches and sample.batch is not None:
            first = sample.batch == 0
            edges = sample.edge_index[:, first[sample.edge_index[0]]]
            sample = Piece(sample.nodes[first], edges, sample.batch[first])
        self._place(dataset.x)
        try:
            output = self._call(sample, None, found=self.modules)
        except RuntimeError:
            # The call has shown the modules inside a plain function, and so their type and device.
            self._place(dataset.x)
            output = self._call(sample, None, found=self.modules)
        self.form = OutputForm.of(output, _rows(sample), dataset.classes)

    def __call__(self, piece: Piece, weight: Tensor | None = None) -> Tensor:
        """Logits for each node, or each graph, of a piece. Only `weight` gets gradients."""
        return self.form.logits(self._call(piece, weight), _rows(piece))

    def numpy(self, piece: Piece) -> np.ndarray:
        return self(piece).detach().cpu().numpy()

    def accuracy(self, dataset: Dataset, cases: np.ndarray) -> float:
        if dataset.graph.task == "node":
            nodes = np.arange(dataset.graph.num_nodes)
            logits = self.numpy(Piece(nodes, dataset.graph.rows(nodes)))[cases]
        else:
            logits = np.vstack([self.numpy(graph_batch(dataset.graph, c)) for c in cases[:, None]])
        return float(np.mean(logits.argmax(axis=1) == dataset.y[cases]))

    @property
    def digest(self) -> str:
        tensors = (t for module in self.modules for t in module.parameters(recurse=False))
        return content_hash(*(t.detach().cpu().double().numpy() for t in tensors))

    def _read_signature(self, function: Callable[..., Any], task: str) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # compiled code may have no signature
            parameters = [inspect.Parameter("inputs", inspect.Parameter.VAR_POSITIONAL)]
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        open_ended = any(p.kind == p.VAR_POSITIONAL for p in parameters)
        required = [p.name for p in named if p.default is p.empty]
        names = [p.name for p in named]
        self.takes_data = len(required) == 1 and not open_ended and "edge_index" not in names
        self.takes_weights = self.takes_data or "edge_weight" in names
        self.needs_weights = "edge_weight" in required
        self.names_batch = "batch" in names and (task == "graph" or "batch" in required)
        third = len(names) > 2 and names[2] not in ("edge_weight", "edge_attr")
        self.takes_batches = self.takes_data or self.names_batch or open_ended or third
        if not open_ended and (not named or "edge_attr" in required):
            raise UnusableModel(
                "a victim is f(x, edge_index), f(x, edge_index, batch) or f(data). It cannot need "
                f"edge attributes, which a new edge would lack; this one takes {names}"
            )

    def _place(self, x: np.ndarray) -> None:
        """Put the features where the model's parameters are, in their precision."""
        weights = (p for module in self.modules for p in module.parameters(recurse=False))
        self.x = torch.tensor(x)
        like = next((p for p in weights if p.is_floating_point()), None)
        if like is not None:
            indices = any(isinstance(module, nn.Embedding) for module in self.modules)
            keep = indices and not self.x.is_floating_point()
            self.x = self.x.to(like.device, self.x.dtype if keep else like.dtype)

    def _call(
        self, piece: Piece, weight: Tensor | None, found: list[nn.Module] | None = None
    ) -> Any:
        device = self.x.device
        whole = piece.batch is None and len(piece.nodes) == len(self.x)
        x = self.x if whole else self.x[torch.as_tensor(piece.nodes, device=device)]
        x = x if piece.x is None else torch.as_tensor(piece.x).to(x)
        edge_index = torch.tensor(piece.edge_index, device=device)
        batch = None if piece.batch is None else torch.as_tensor(piece.batch, device=device)
        with inference(list(self.modules), found), torch.set_grad_enabled(weight is not None):
            return self.output(x, edge_index, weight, batch)

    def output(
        self, x: Tensor, edge_index: Tensor, weight: Tensor | None, batch: Tensor | None
    ) -> Any:
        """What the function returns, in whatever mode it is in."""
        if self.takes_data:
            return self.function(_as_data(x, edge_index, weight, batch))
        inputs, keywords = [x, edge_index], {}
        if weight is not None or self.needs_weights:
            ones = torch.ones(edge_index.shape[1], dtype=self.precision, device=x.device)
            keywords["edge_weight"] = ones if weight is None else weight
        if self.names_batch:
            keywords["batch"] = edge_index.new_zeros(len(x)) if batch is None else batch
        elif batch is not None and self.takes_batches:
            inputs.append(batch)
        return self.function(*inputs, **keywords)

    @property
    def precision(self) -> torch.dtype:
        return self.x.dtype if self.x.is_floating_point() else torch.float32


class Own(GraphModel):
    """The user's model behind the interface of ours. Its modules are shared, not copied."""

    taped = linear = sparse_input = False

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.parts = model, nn.ModuleList(model.modules)

    def propagate(self, x: Tensor, links: Links, batch: Tensor | None) -> Tensor:
        edge_index, weight = links.edge_index, links.weight
        if weight is not None and not self.model.takes_weights:
            edge_index, weight = edge_index[:, weight > 0], None
        model, graphs = self.model, 0 if batch is None else int(batch[-1]) + 1
        if batch is None or model.takes_batches:
            return model.form.logits(model.output(x, edge_index, weight, batch), graphs or len(x))
        rows, start = [], 0
        for graph, part in enumerate(x.split(batch.bincount().tolist())):
            own = batch[edge_index[0]] == graph
            inputs = (edge_index[:, own] - start, None if weight is None else weight[own], None)
            rows.append(model.form.logits(model.output(part, *inputs), 1))
            start += len(part)
        return torch.cat(rows)


def _rows(piece: Piece) -> int:
    return len(piece.nodes) if piece.batch is None else int(piece.batch[-1]) + 1


def _as_data(x: Tensor, edge_index: Tensor, weight: Tensor | None, batch: Tensor | None) -> Data:
    if batch is None:
        return Data(x=x, edge_index=edge_index, edge_weight=weight)
    ptr = torch.nn.functional.pad(batch.bincount().cumsum(0), (1, 0))
    return Batch(x=x, edge_index=edge_index, edge_weight=weight, batch=batch, ptr=ptr)
