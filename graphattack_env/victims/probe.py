"""Trials that a user's model must pass before any figure is given about it."""

from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from graphattack_env.core.flips import pair_keys
from graphattack_env.core.margins import typical_margin
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.data.dataset import Dataset
from graphattack_env.victims.model import Model
from graphattack_env.victims.outputs import UnusableModel
from graphattack_env.victims.subgraphs import sample_passes

RANDOM = (
    "the model gives different outputs for the same graph. Look for dropout or sampling that "
    "ignores eval mode, such as F.dropout(x) without training=self.training"
)
IGNORES_EDGES = (
    "the model ignores the edges that it is given, so it would look perfectly robust. Check that "
    "it uses its edge_index argument and not a stored or cached graph"
)
FAILS_ON_EDITS = (
    "the model fails once edges are removed. If it stores a value for each edge, put that into the "
    "Data instead, as edge_weight or edge_attr"
)


def probe(model: Model, dataset: Dataset, sample: Subgraph | None = None) -> None:
    """Raise `UnusableModel` for a model with too few classes, a random one or a blind one.

    A `sample` stands in for all the data.
    """
    passes, precision = sample_passes(dataset.task), model.convention.features.precision
    subgraphs = [sample] if sample else [dataset.subgraph(cases) for cases in passes]
    clean = _run(model, subgraphs)
    if dataset.values is None:
        _check_classes(clean.shape[1], dataset)
    elif model.form.columns not in (None, len(dataset.classes)):
        raise UnusableModel(
            f"the model returns {model.form.columns} numbers for each case, "
            f"and the labels have {len(dataset.classes)}"
        )
    if not all(same(_run(model, subgraphs), clean, precision) for _ in range(2)):
        raise UnusableModel(RANDOM)
    if dataset.graph.num_edges and not _sees_edges(model, subgraphs, clean):
        raise UnusableModel(IGNORES_EDGES)
    if subgraphs[0].pairs is not None and sample is None:
        _check_independence(model, dataset, max(passes, key=len))
    if model.convention.guesses_decoder and (unused := _unused_parameters(model, subgraphs[0])):
        raise UnusableModel(
            f"the model returns a row for each node without using {unused[0]}, so it may have a "
            "decoder of its own. Pass a function f(x, edge_index, edge_label_index) that "
            "scores the pairs"
        )


def same(a: np.ndarray, b: np.ndarray, precision: torch.dtype = torch.float32) -> bool:
    """Whether two tables of logits differ by rounding at most, whatever their scale."""
    if a.shape != b.shape:
        return False
    rounding = 4 * torch.finfo(precision).eps
    margin = min(typical_margin(b), 1e20)  # a class may be ruled out by minus infinity
    return np.allclose(a, b, rtol=max(2e-5, rounding), atol=max(1e-4, rounding) * margin)


def _run(model: Model, subgraphs: list[Subgraph]) -> np.ndarray:
    return np.vstack([model.numpy(subgraph) for subgraph in subgraphs])


def _check_classes(outputs: int, dataset: Dataset) -> None:
    classes = dataset.classes
    numbered = classes == tuple(range(len(classes)))
    if outputs < dataset.classes_in_use or (outputs > len(classes) and not numbered):
        raise UnusableModel(
            f"the model scores {outputs} classes, but the labels name {len(classes)}: "
            f"{classes[:9]}. If one means unknown, leave its cases out of the split"
        )


def _check_independence(model: Model, dataset: Dataset, cases: np.ndarray) -> None:
    some = np.unique(np.linspace(0, len(cases) - 1, 8).astype(int))
    alone = np.vstack([model.answers(dataset, cases[[i]]) for i in some])
    if not same(alone, model.answers(dataset, cases)[some], model.convention.features.precision):
        raise UnusableModel(
            "the model's answer for a pair depends on which others it is asked about"
        )


class _ArgumentLog(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.ids.update(map(id, tree_leaves((args, kwargs))))
        return func(*args, **(kwargs or {}))


def _unused_parameters(model: Model, subgraph: Subgraph) -> list[str]:
    if not isinstance(model.function, torch.nn.Module):
        return []
    inputs = model.inputs(subgraph)
    with _ArgumentLog() as log:
        model.output(inputs)
    return [name for name, tensor in model.function.named_parameters() if id(tensor) not in log.ids]


def _sees_edges(model: Model, subgraphs: list[Subgraph], clean: np.ndarray) -> bool:
    """Whether removing edges, at random, all of them or just one, ever changes the output."""
    rng = np.random.default_rng(0)

    def without(subgraph: Subgraph, share: float) -> Subgraph:
        pairs = pair_keys(subgraph.edge_index.T)
        distinct = rng.permutation(np.unique(pairs))
        gone = distinct[: max(1, int(share * len(distinct)))]
        return subgraph.keeping(~np.isin(pairs, gone))

    trials = (
        [without(subgraph, share) for subgraph in subgraphs] for share in (0.5, 1, 0.25, 0.75, 0)
    )
    try:
        return any(not same(_run(model, trial), clean) for trial in trials)
    except (IndexError, RuntimeError) as error:
        raise UnusableModel(f"{FAILS_ON_EDITS}: {error}") from error
