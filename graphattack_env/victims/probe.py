"""Trials that a user's model must pass before any figure is given about it."""

import numpy as np
import torch

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import as_flips
from graphattack_env.victims.batches import Piece, graph_batch, receptive_field, renumber
from graphattack_env.victims.model import Model
from graphattack_env.victims.outputs import UnusableModel

SAMPLE_GRAPHS = 64
RANDOM = (
    "the model gives different outputs for the same graph. Look for dropout or sampling that "
    "ignores eval mode, such as F.dropout(x) without training=self.training"
)
IGNORES_EDGES = (
    "the model ignores the edges that it is given, so it would look perfectly robust. Check that "
    "it uses its edge_index argument and not a stored or cached graph"
)


def sample_input(dataset: Dataset) -> Piece:
    graph = dataset.graph
    if graph.task == "node":
        return Piece(np.arange(graph.num_nodes), graph.edge_index(0, as_flips()))
    return graph_batch(graph, _sample_cases(dataset))


def small_input(dataset: Dataset) -> Piece:
    """A cheap input for a model that is known to accept any part of the graph."""
    if dataset.graph.task == "graph":
        return sample_input(dataset)
    field = receptive_field(dataset.graph, int(np.argmin(dataset.graph.degrees)), 1, as_flips())
    return Piece(field.nodes, renumber(field, field.edge_index))


def probe(model: Model, dataset: Dataset) -> bool:
    """Raise `UnusableModel`, or say whether graphs may be given to the model in batches."""
    graph = dataset.graph
    if graph.task == "node":
        pieces = [sample_input(dataset)]
    else:
        pieces = [graph_batch(graph, np.array([case])) for case in _sample_cases(dataset)]
    clean = _run(model, pieces)
    _check_classes(clean.shape[1], dataset.classes)
    if not all(same(_run(model, pieces), clean) for _ in range(2)):
        raise UnusableModel(RANDOM)
    if graph.num_edges and not _sees_edges(model, pieces, clean):
        raise UnusableModel(IGNORES_EDGES)
    _check_cleanup(model, dataset)
    if graph.task == "node" or not model.takes_batches:
        return False
    return same(model.numpy(sample_input(dataset)), clean)


def has_edge_gradients(model: Model, piece: Piece) -> bool:
    """Whether the model is differentiable in edge weights for which 0 means no edge."""
    if not model.takes_weights or model.form.kind == "labels":
        return False
    kept = piece.edge_index.sum(axis=0) % 3 != 0
    weight = torch.tensor(kept, dtype=model.precision, device=model.x.device, requires_grad=True)
    logits = model(piece, weight)
    thinned = model.numpy(piece._replace(edge_index=piece.edge_index[:, kept]))
    if not logits.requires_grad or not same(logits.detach().cpu().numpy(), thinned):
        return False
    (gradient,) = torch.autograd.grad(logits[:, -1].sum(), weight, allow_unused=True)
    return gradient is not None and bool(gradient.isfinite().all() and gradient.any())


def _sample_cases(dataset: Dataset) -> np.ndarray:
    return np.unique(np.linspace(0, dataset.graph.num_cases - 1, SAMPLE_GRAPHS).astype(np.int64))


def _run(model: Model, pieces: list[Piece]) -> np.ndarray:
    return np.vstack([model.numpy(piece) for piece in pieces])


def same(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-5 * (1 + np.abs(b).mean()))


def _check_classes(outputs: int, classes: tuple[object, ...]) -> None:
    numbered = classes == tuple(range(len(classes)))
    if outputs < len(classes) or (outputs > len(classes) and not numbered):
        raise UnusableModel(
            f"the model scores {outputs} classes, but the labels name {len(classes)}: {classes[:9]}"
        )


def _sees_edges(model: Model, pieces: list[Piece], clean: np.ndarray) -> bool:
    """Whether removing edges, at random, all of them or just one, ever changes the output."""
    rng = np.random.default_rng(0)

    def without(piece: Piece, share: float) -> Piece:
        edges = rng.permutation(piece.edge_index[:, np.less(*piece.edge_index)], axis=1)
        edges = edges[:, max(1, int(share * edges.shape[1])) :]
        return piece._replace(edge_index=np.hstack([edges, edges[::-1]]))

    trials = ([without(piece, share) for piece in pieces] for share in (0.5, 1, 0.25, 0.75, 0))
    return any(not same(_run(model, trial), clean) for trial in trials)


def _check_cleanup(model: Model, dataset: Dataset) -> None:
    """Refuse a model whose predictions on the supplied edges differ from those after clean-up."""
    graph, edges, weights = dataset.graph, dataset.given_edges, dataset.given_weights
    if edges is None:
        return
    cuts = graph.adjacency.parts if graph.task == "graph" else np.array([0, graph.num_nodes])
    order = np.argsort(np.searchsorted(cuts, edges[0], "right"), kind="stable")
    bounds = np.searchsorted(
        np.searchsorted(cuts, edges[0, order], "right"), np.arange(len(cuts)) + 1
    )
    changed = 0
    for case in range(len(cuts) - 1):
        nodes, entries = (
            np.arange(cuts[case], cuts[case + 1]),
            order[bounds[case] : bounds[case + 1]],
        )
        batch = np.zeros(len(nodes), np.int64) if graph.task == "graph" else None
        weight = None
        if weights is not None and model.takes_weights:
            weight = torch.tensor(weights[entries], dtype=model.precision, device=model.x.device)
        before = model(Piece(nodes, edges[:, entries] - cuts[case], batch), weight).argmax(1)
        after = model(Piece(nodes, graph.edge_index(case, as_flips()), batch)).argmax(1)
        changed += int((before != after).sum())
    if changed:
        raise UnusableModel(
            f"attacks need a simple, undirected, unweighted graph, and making it so "
            f"({'; '.join(dataset.notes)}) changes {changed:,} of the model's predictions. The "
            "result would be about another graph. To accept the cleaned graph, pass "
            "dataset=ga.to_pyg(ga.load_dataset(...))"
        )
