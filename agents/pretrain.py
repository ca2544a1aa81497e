"""Train the agents that ship as `pretrained`: `python agents/pretrain.py [ENV_ID ...]`.

Each learns by RL-S2V's updates from many generated graphs, victims and threats in turn. It makes no
probe, so it learns how far to trust an imitation of the clean predictions. No real data is read.
"""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch_geometric.data import Data

import graphattack_env as ga
from graphattack_env.agents.graph_imitation import has_graph_classes
from graphattack_env.agents.pretrained import FOLDER, PRETRAINED
from graphattack_env.agents.rl_s2v import RLS2V, RLS2VSettings
from graphattack_env.agents.training import first_network
from graphattack_env.core.progress import track
from graphattack_env.envs.game import Game, game_of

DIRECT = {"radius": 0, "hops": None}
THREATS: dict[str, list[dict[str, Any]]] = {
    "NodeEdgeFlip-v0": [{"edits": "remove"}, {}, DIRECT, DIRECT | {"budget": 3}],
    "NodeRewire-v0": [{}, {"budget": 2}],
    "GraphEdgeFlip-v0": [{"hops": None}, {"budget": 2}],
    "GraphRewire-v0": [{}, {"budget": 2}],
}
EPISODES = {"NodeEdgeFlip-v0": 100_000}  # and 30,000 for the others
NODE_VICTIMS = ("gcn", "sage", "gat", "gcn", "sage", "gat", "gin", "gcn:layers=3")
GRAPH_VICTIMS = ("gcn:epochs=40", "gin:epochs=40", "sage:epochs=40", "s2v:epochs=40")
# They mean something else for each victim, or are 0 while scores are hidden.
UNUSED_COLUMNS = ("confidence", "label_cos", "label_sin", "feature_0", "feature_1", "feature_2")


def communities(rng: np.random.Generator, with_words: bool) -> Data:
    """Of a random shape. Words are many sparse features, of which each class prefers some."""
    classes, degree, hubs = rng.integers(2, 9), rng.integers(2, 7), rng.random() < 0.6
    shape = f"classes={classes},degree={degree},hubs={hubs},homophily={rng.uniform(0.5, 0.9)}"
    data = ga.to_pyg(ga.load_dataset(f"sbm:nodes=1000,{shape},seed={rng.integers(1000)}"))
    if with_words:
        words = int(rng.integers(200, 700))
        topics = rng.gamma(0.5, size=words) * rng.gamma(1.5, size=(classes, words))
        topics /= topics.sum(axis=1, keepdims=True)
        lengths = rng.uniform(10, 30) * rng.lognormal(0, 0.3, (data.num_nodes, 1))
        data.x = torch.tensor(rng.poisson(lengths * topics[data.y]) > 0, dtype=torch.float32)
    return data


def subjects(env: str) -> Iterator[tuple[Any, str]]:
    """Data sets, each with a victim."""
    rng = np.random.default_rng(0)
    if env.startswith("Node"):
        for with_words, victim in itertools.product([True, True, False], NODE_VICTIMS):
            yield communities(rng, with_words), victim
    else:
        sources = ["components:graphs=400", "families:graphs=300", "families:graphs=300,nodes=12"]
        yield from itertools.product(sources, GRAPH_VICTIMS)


def games(env: str) -> list[Game]:
    return [
        game_of(gym.make(f"GraphAttack/{env}", dataset=data, victim=victim, **threat))
        for data, victim in track(list(subjects(env)), "Training victims")
        for threat in THREATS[env]
    ]


def pretrain(env: str) -> ga.Agent:
    all_games, rng = games(env), np.random.default_rng(0)
    settings = RLS2VSettings(episodes=EPISODES.get(env, 30_000), parallel=32, probes=0, teacher=8)
    if env.startswith("Node"):
        settings = replace(settings, layers=0)
    network = first_network(all_games[0], settings, seed=0)
    used = torch.tensor([name not in UNUSED_COLUMNS for name in all_games[0].columns])
    network.embed.weight.data *= used
    network.embed.weight.register_hook(lambda gradient: gradient * used)

    learner = RLS2V(all_games[0], network, settings)
    playgrounds = [learner.playground_of(game) for game in all_games]
    rounds = settings.episodes // settings.parallel
    for turn in track(range(rounds), f"Training for {env}"):
        learner.playground = playgrounds[rng.integers(len(playgrounds))]
        learner.round(turn / rounds, rng)

    origin = all_games[0].description | {"dataset": "generated graphs", "victim": "many models"}
    origin |= dict.fromkeys(["dataset_hash", "victim_hash", "threat"])
    recipe = vars(settings) | {"seed": 0}
    if not has_graph_classes(all_games[0].threat):
        recipe["shortlist"] = 0
    return ga.Agent(PRETRAINED, learner.ranks_by, network, recipe, origin)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or THREATS:
        pretrain(name).save(FOLDER / name)
