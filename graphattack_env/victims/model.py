"""The plain model: any callable, run whole, behind one way of calling it."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from graphattack_env.core.flips import is_injection
from graphattack_env.core.storage import content_hash
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.tensors import rows_of
from graphattack_env.victims.calling import Convention, HistoryConvention, Inputs, ModuleConvention
from graphattack_env.victims.guard import inference, modules_of
from graphattack_env.victims.operators import GraphModel
from graphattack_env.victims.outputs import OutputForm
from graphattack_env.victims.parameters import Signature


class Model:
    """Runs a function on subgraphs of a data set, and returns logits.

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
        kind = HistoryConvention if module.takes_history else ModuleConvention
        values, takes_weights = module.value_form(dataset, features), not module.takes_history
        convention = kind(Signature.of(module), features, values, takes_weights=takes_weights)
        return cls(module, dataset, convention, OutputForm(), modules_of(module))

    def with_function(self, twin: nn.Module) -> "Model":
        """Another module of the same class, called and read in the same way."""
        model = copy.copy(self)
        model.function, model.modules = twin, modules_of(twin)
        return model

    def on(self, dataset: Dataset) -> "Model":
        """The same function, for a data set with other nodes."""
        if dataset is self.dataset:
            return self
        return Model(self.function, dataset, self.convention, self.form, self.modules)

    def __call__(self, subgraph: Subgraph, weight: Tensor | None = None) -> Tensor:
        """Logits for each prediction about a subgraph."""
        return self.form.logits(
            self.output(self.inputs(subgraph, weight)), subgraph.num_predictions
        )

    def numpy(self, subgraph: Subgraph) -> np.ndarray:
        return self(subgraph).detach().cpu().numpy()

    def output(self, inputs: Inputs, found: list[nn.Module] | None = None) -> Any:
        """What the function returns. See `inference` for `found`."""
        with inference(list(self.modules), found), torch.no_grad():
            return self.convention.call(self.function, inputs)

    def inputs(
        self, subgraph: Subgraph, weight: Tensor | None = None, may_share: bool = False
    ) -> Inputs:
        """With `may_share`, the model gets the subgraph's own edges, and not a copy."""
        device, edges = self.x.device, np.ascontiguousarray(subgraph.edge_index)
        if subgraph.x is not None:
            x = self.convention.features.tensor(subgraph.x)
        elif subgraph.batch is None and len(subgraph.nodes) == len(self.x):
            x = self.x
        else:
            x = rows_of(self.x, subgraph.nodes)

        def optional(array: np.ndarray | None) -> Tensor | None:
            return None if array is None else torch.tensor(array, device=device)

        return Inputs(
            x,
            torch.from_numpy(edges).to(device, copy=not may_share),
            batch=optional(subgraph.batch),
            weight=weight,
            extras=self.extras(subgraph.nodes[0]),
            pairs=optional(subgraph.pairs),
            snapshots=optional(subgraph.snapshots),
            values=self.convention.values.tensors(subgraph.values or {}),
        )

    def extras(self, node: int) -> dict[str, Tensor]:
        """The user's other tensors for the graph that a node lies in."""
        extras = self.dataset.given.extras
        own = extras[self.dataset.graph.part_of(node)] if extras else {}
        return {key: value.to(self.x.device) for key, value in own.items()}

    def answers(
        self, dataset: Dataset, cases: np.ndarray, flips: np.ndarray | None = None
    ) -> np.ndarray:
        """The logits for the cases of one pass."""
        return self.edited_pass(dataset, cases, flips)[dataset.task.output_rows(cases)]

    def edited_pass(
        self, dataset: Dataset, cases: np.ndarray, flips: np.ndarray | None
    ) -> np.ndarray:
        """All logits of that pass."""
        if flips is None or not is_injection(flips).any():
            return self.numpy(dataset.subgraph(cases, flips))
        wide, edges = dataset.with_new_nodes(flips)
        return self.on(wide).numpy(wide.subgraph(cases, edges))

    def clean_answers(self, dataset: Dataset, cases: np.ndarray) -> np.ndarray:
        """The logits for any ascending cases."""
        return np.vstack([self.answers(dataset, some) for some in dataset.task.passes(cases)])

    def accuracy(self, dataset: Dataset, cases: np.ndarray) -> float:
        cases = np.sort(cases)
        return float(np.mean(self.clean_answers(dataset, cases).argmax(axis=1) == dataset.y[cases]))

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know of how their model was called and read."""
        matrix, forms = self.convention.matrix, self.dataset.given.forms
        notes = (*self.form.notes, *self.convention.notes)
        if matrix is None or (forms is not None and forms.matrices):
            return notes
        entries = "the weights" if self.dataset.graph.value_keys else "0 and 1"
        return (
            *notes,
            f"the model gets {matrix} of {entries} as its graph, so it must normalise that itself",
        )

    @property
    def digest(self) -> str:
        tensors = (t for module in self.modules for t in module.parameters(recurse=False))
        return content_hash(*(t.detach().cpu().double().numpy() for t in tensors))
