"""From what the user passed as a link victim to a `LinkVictim`."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import as_flips
from graphattack_env.core.naming import build
from graphattack_env.core.references import name_of
from graphattack_env.core.settings import require_counts
from graphattack_env.victims.builtin import seeded, train_once
from graphattack_env.victims.outputs import UnusableModel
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
    victim: Any, dataset: Dataset, seed: int, device: torch.device, folder: Path
) -> LinkVictim:
    if not isinstance(victim, str):
        _probe(model := LinkModel(victim, dataset), dataset)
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
    return LinkVictim(victim, dataset, LinkModel(network.eval().requires_grad_(False), dataset))


def _probe(model: LinkModel, dataset: Dataset) -> None:
    *_, cases = by_snapshot(dataset.graph, dataset.train).values()
    xs, edges = model.history(cases[0], as_flips())
    clean = model.on((xs, edges), cases)
    if clean.shape[1] != 2:
        raise UnusableModel(f"a link has 2 classes, and the model scores {clean.shape[1]}")
    if not all(same(model.on((xs, edges), cases), clean) for _ in range(2)):
        raise UnusableModel(RANDOM)
    trials = ([part[:, part.sum(0) % every != 0] for part in edges] for every in (2, 1, 3))
    if all(same(model.on((xs, trial), cases), clean) for trial in trials):
        raise UnusableModel(IGNORES_EDGES)
    if not same(model.on((xs, edges), cases[:1]), clean[:1]):
        raise UnusableModel(
            "the model's answer for a pair depends on which others it is asked about"
        )
