"""The plain model: any callable, run whole, behind one way of calling it."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.storage import content_hash
from graphattack_env.data.tensors import rows_of
from graphattack_env.victims.batches import Piece, clean_input
from graphattack_env.victims.calling import Convention, Inputs, Signature
from graphattack_env.victims.guard import inference, modules_of
from graphattack_env.victims.links import GraphModel
from graphattack_env.victims.outputs import OutputForm


class Model:
    """Runs a function on pieces of a data set, and returns logits.

    `modules` are all that it uses. They are in eval mode while it runs.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        dataset: Dataset,
        convention: Convention,
        form: OutputForm,
        modules: list[nn.Module],
    ) -> None:
        self.function, self.dataset, self.modules = function, dataset, modules
        self.convention, self.form = convention, form
        self.x = convention.features.tensor(dataset.x)

    @classmethod
    def of_ours(cls, module: GraphModel, dataset: Dataset) -> "Model":
        features = module.feature_form(dataset.x)
        convention = Convention(Signature.of(module), features, takes_weights=True)
        return cls(module, dataset, convention, OutputForm(), modules_of(module))

    def with_function(self, twin: nn.Module) -> "Model":
        """Another module of the same class, called and read in the same way."""
        model = copy.copy(self)
        model.function, model.modules = twin, modules_of(twin)
        return model

    def __call__(self, piece: Piece, weight: Tensor | None = None) -> Tensor:
        """Logits for each node, or each graph, of a piece."""
        return self.form.logits(self.output(self.inputs(piece, weight)), piece.rows)

    def numpy(self, piece: Piece) -> np.ndarray:
        return self(piece).detach().cpu().numpy()

    def output(self, inputs: Inputs, found: list[nn.Module] | None = None) -> Any:
        """What the function returns. See `inference` for `found`."""
        with inference(list(self.modules), found), torch.no_grad():
            return self.convention.call(self.function, inputs)

    def inputs(self, piece: Piece, weight: Tensor | None = None) -> Inputs:
        device = self.x.device
        if piece.x is not None:
            x = self.convention.features.tensor(piece.x)
        elif piece.batch is None and len(piece.nodes) == len(self.x):
            x = self.x
        else:
            x = rows_of(self.x, piece.nodes)
        batch = None if piece.batch is None else torch.as_tensor(piece.batch, device=device)
        edge_index = torch.tensor(piece.edge_index, device=device)
        return Inputs(x, edge_index, batch, weight, self.extras(piece.nodes[0]))

    def extras(self, node: int) -> dict[str, Tensor]:
        """The user's other tensors for the graph that a node lies in."""
        graph, extras = self.dataset.graph, self.dataset.given.extras
        if not extras:
            return {}
        own = extras[graph.part_of(node) if graph.task == "graph" else 0]
        return {key: value.to(self.x.device) for key, value in own.items()}

    def accuracy(self, dataset: Dataset, cases: np.ndarray) -> float:
        if dataset.graph.task == "node":
            logits = self.numpy(clean_input(dataset, 0))[cases]
        else:
            logits = np.vstack([self.numpy(clean_input(dataset, case)) for case in cases])
        return float(np.mean(logits.argmax(axis=1) == dataset.y[cases]))

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know of how their model was called and read."""
        matrix, forms = self.convention.matrix, self.dataset.given.forms
        if matrix is None or (forms is not None and forms.matrices):
            return self.form.notes
        note = f"the model gets {matrix} of 0 and 1 as its graph, so it must normalise that itself"
        return (*self.form.notes, note)

    @property
    def digest(self) -> str:
        return weights_digest(self.modules)


def weights_digest(modules: list[nn.Module]) -> str:
    tensors = (t for module in modules for t in module.parameters(recurse=False))
    return content_hash(*(t.detach().cpu().double().numpy() for t in tensors))
