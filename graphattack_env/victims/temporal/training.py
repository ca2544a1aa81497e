"""Training a link predictor on the early snapshots, chosen on the validation cases."""

import copy
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.given import Given
from graphattack_env.core.graph import as_flips
from graphattack_env.core.progress import track
from graphattack_env.victims.outputs import LOGITS
from graphattack_env.victims.temporal.evolvegcn import EvolveGCN
from graphattack_env.victims.temporal.model import LinkModel, by_snapshot

NEGATIVES = 100  # for each link, which weigh as much together as it does
MOST_NEGATIVES = 5000  # for a snapshot
STEPS = 1000


def train_on_links(network: EvolveGCN, dataset: Dataset, epochs: int | None) -> None:
    plain = replace(dataset, given=Given())  # the weights depend on the content alone
    graph, model = dataset.graph, LinkModel(network, plain, LOGITS)
    sizes, device = np.diff(graph.adjacency.parts), model.x.device
    lessons = []
    for t, cases in by_snapshot(graph, dataset.train).items():
        known, edges = min(sizes[t - 1 : t + 1]), plain.snapshot(t, as_flips())
        linked = edges[:, (edges[0] < edges[1]) & (edges[1] < known)]
        lessons.append(
            (model.history(cases[0], as_flips()), known, torch.as_tensor(linked).to(device))
        )

    optimizer, best = torch.optim.Adam(network.parameters(), 0.01, fused=True), torch.inf
    weights = network.state_dict()
    for _ in track(range(epochs or -(-STEPS // len(lessons))), "Training the victim"):
        for index in torch.randperm(len(lessons)).tolist():
            history, known, linked = lessons[index]
            count = min(NEGATIVES * linked.shape[1], MOST_NEGATIVES)
            pairs = torch.cat([linked, torch.randint(known, (2, count), device=device)], dim=1)
            present, absent = network(*history, pairs)[:, 1].split([linked.shape[1], count])
            optimizer.zero_grad()
            (F.softplus(-present).mean() + F.softplus(absent).mean()).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
            optimizer.step()
        logits = torch.as_tensor(model.on_clean(dataset.val))
        if (loss := float(F.cross_entropy(logits, torch.as_tensor(dataset.y[dataset.val])))) < best:
            best, weights = loss, copy.deepcopy(network.state_dict())
    network.load_state_dict(weights)
