"""A link predictor bound to its history."""

import time

import numpy as np
import torch
import torch.nn.functional as F

from graphattack_env.core.dataset import Dataset
from graphattack_env.core.graph import as_flips
from graphattack_env.core.threads import threads_for
from graphattack_env.victims.links import Links
from graphattack_env.victims.temporal.evolvegcn import EvolveGCN, Snapshot
from graphattack_env.victims.temporal.model import LinkModel, by_snapshot
from graphattack_env.victims.temporal.queries import WIDTH, Cell, Room, link_queries
from graphattack_env.victims.victim import TIE, Victim


class LinkEngine:
    @torch.no_grad()
    def __init__(self, network: EvolveGCN, model: LinkModel) -> None:
        self.network, self.graph = network, model.graph
        self.x, states = network.scaled(model.x).cpu().numpy(), {}
        for t, cases in by_snapshot(self.graph, np.arange(self.graph.num_cases)).items():
            xs, edges = model.history(cases[0], as_flips())
            states[t] = network.run(list(map(Snapshot, xs, map(Links, edges))))[1]
        cells = []
        for index, layer in enumerate((network.first, network.second)):
            along = torch.stack([torch.stack(trails[index]) for trails in states.values()])
            table = along.new_zeros(len(self.graph.adjacency.parts), *along.shape[1:])
            table[list(states)] = along
            parts = (
                table,
                layer.on_input,
                layer.on_state,
                layer.bias,
                F.normalize(layer.scorer, dim=0),
            )
            cells.append(Cell(*(part.cpu().numpy() for part in parts)))
        self.cells = tuple(cells)

    def scores(self, targets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        threads = threads_for(len(targets), 1 if self.network.evolves else 32)
        inputs, nodes = len(self.cells[0].scorer), np.diff(self.graph.adjacency.parts).max()
        shapes = ((2, inputs, WIDTH), (4, inputs, WIDTH), (nodes, inputs), (WIDTH,))
        floats, spare = (np.empty((threads, *s)) for s in shapes), np.empty((threads, 2, inputs))
        room = Room(*floats, np.empty((threads, WIDTH), np.int64), spare)  # type: ignore[call-arg]
        ends, model = np.empty((len(targets), 2, WIDTH)), (self.graph.adjacency, self.x, self.cells)
        link_queries(threads, len(targets), *model, room, targets, batch, ends)
        a, b = torch.as_tensor(ends).to(self.network.first.start).unbind(1)
        return self.network.decode(a, b).cpu().numpy()


class LinkVictim(Victim):
    model: LinkModel  # type: ignore[assignment]

    def __init__(self, name: str, dataset: Dataset, model: LinkModel) -> None:
        self.name, self.dataset, self.graph, self.model = name, dataset, dataset.graph, model
        network = model.function if isinstance(model.function, EvolveGCN) else None
        self.smooth, self.network, self.sieve, self.batches = network, None, None, False
        self.engine = network and LinkEngine(network, model)  # type: ignore[assignment]
        self.tolerance, self.unit = TIE, 1.0
        self.notes, started = model.form.notes, time.perf_counter()
        self.clean = model.on_clean(np.arange(self.graph.num_cases))
        self.pass_seconds = time.perf_counter() - started

    @property
    def search_limit(self) -> int:
        if not isinstance(self.smooth, EvolveGCN):
            return super().search_limit
        return 10_000_000 if self.smooth.evolves else 200_000_000

    def plain(self, target: int, flips: np.ndarray) -> np.ndarray:
        return self.model.on(self.model.history(target, flips), np.array([target]))[0]
