"""From what the user passed as a link victim to a `LinkVictim`."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.given import Given
from graphattack_env.core.graph import as_flips
from graphattack_env.core.naming import build
from graphattack_env.core.references import name_of
from graphattack_env.core.settings import require_counts
from graphattack_env.victims.builtin import seeded, train_once
from graphattack_env.victims.cleanup import refusal
from graphattack_env.victims.outputs import LOGITS, UnusableModel
from graphattack_env.victims.probe import IGNORES_EDGES, RANDOM, same
from graphattack_env.victims.temporal.evolvegcn import EvolveGCN
from graphattack_env.victims.temporal.model import LinkModel, by_snapshot
from graphattack_env.victims.temporal.training import train_on_links
from graphattack_env.victims.temporal.victim import LinkVictim

CELLS = {"evolvegcn-h": "gru", "evolvegcn-o": "lstm", "gcn": "static"}


@dataclass(frozen=True)
class LinkFamily:
    cell: str
    epochs: int | None = None

    def __post_init__(self) -> None:
        require_counts(epochs=1 if self.epochs is None else self.epochs)


def link_family(text: str) -> LinkFamily:
    makers = {name: functools.partial(LinkFamily, cell) for name, cell in CELLS.items()}
    return build("link victim", text, makers)


def link_victim(
    victim: Any, dataset: Dataset, seed: int, device: torch.device, folder: Path, output: str | None
) -> LinkVictim:
    if not isinstance(victim, str):
        _probe(model := LinkModel(victim, dataset, output), dataset)
        _check_cleanup(model, dataset)
        return LinkVictim(name_of(victim), dataset, model)
    family = link_family(victim)
    with seeded(seed, device):
        network = EvolveGCN(dataset.x.shape[1], family.cell).double()
        past = dataset.x[: dataset.graph.spans[dataset.train[-1], 1]]
        network.units = torch.tensor(
            np.maximum(np.abs(past).max(axis=0) / 10, 1), dtype=torch.double
        )
        train = functools.partial(train_on_links, network.to(device), dataset, family.epochs)
        train_once(network, train, folder, family, dataset.digest, seed, device.type)
    network.eval().requires_grad_(False)
    plain = replace(dataset, given=Given())
    return LinkVictim(victim, dataset, LinkModel(network, plain, LOGITS))


def _probe(model: LinkModel, dataset: Dataset) -> None:
    *_, cases = by_snapshot(dataset.graph, dataset.train).values()
    xs, edges = model.history(cases[0], as_flips())
    clean = model.on((xs, edges), cases)
    if clean.shape[1] != 2:
        raise UnusableModel(f"a link has 2 classes, and the model scores {clean.shape[1]}")
    if not all(same(model.on((xs, edges), cases), clean, model.precision) for _ in range(2)):
        raise UnusableModel(RANDOM)
    trials = ([part[:, part.sum(0) % every != 0] for part in edges] for every in (2, 1, 3))
    if all(same(model.on((xs, trial), cases), clean) for trial in trials):
        raise UnusableModel(IGNORES_EDGES)
    some = np.unique(np.linspace(0, len(cases) - 1, 8).astype(int))
    alone = np.vstack([model.on((xs, edges), cases[[i]]) for i in some])
    if not same(alone, clean[some], model.precision):
        raise UnusableModel(
            "the model's answer for a pair depends on which others it is asked about"
        )


def _check_cleanup(model: LinkModel, dataset: Dataset) -> None:
    """Compare the snapshots as supplied with the cleaned ones, whole and with edges removed."""
    graph, uncleaned = dataset.graph, dataset.given.uncleaned
    if uncleaned is None:
        return
    owners = graph.part_of(uncleaned.entries[0])

    def thinned(snapshots: list[torch.Tensor], every: int) -> list[torch.Tensor]:
        return [e[:, (e.sum(0) % every != 0) | (e[0] == e[1])] if every else e for e in snapshots]

    for future, cases in by_snapshot(graph, np.arange(graph.num_cases)).items():
        xs, cleaned = model.history(cases[0], as_flips())
        supplied = [
            cleaned[0].new_tensor(uncleaned.entries[:, owners == t] - graph.adjacency.parts[t])
            for t in range(future - len(xs), future)
        ]
        for every in (0, 2, 1):
            logits = [model.on((xs, thinned(edges, every)), cases) for edges in (supplied, cleaned)]
            if not same(logits[0], logits[1], model.precision):
                raise refusal(uncleaned, edited=every > 0)
