"""The names that the command takes, known without the seconds that importing torch takes.

A test holds these lists to the registries.
"""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from graphattack_env.core.naming import base_name, split_names, unknown
from graphattack_env.core.references import is_reference, source_of
from graphattack_env.data.locations import local_copy

DATASETS = {
    "sbm": "generated communities, with node labels",
    "karate": "Zachary's karate club, with node labels",
    "cora": "citations, with node labels",
    "citeseer": "citations, with node labels",
    "pubmed": "citations, with node labels",
    "components": "generated graphs, labelled by their number of components",
    "families": "generated graphs, labelled by their family",
    "drift": "a generated history of links",
    "bitcoin-alpha": "a history of trust ratings",
    "traffic": "a generated series of speeds on a ring road",
    "plant": "a generated series with anomalies",
    "causal": "generated samples of a DAG",
    "los-loop": "a series of speeds on freeways",
    "batadal": "a series of a water network, with attacks",
    "sachs": "samples of proteins in single cells",
}
COMMON_TU_SETS = ("MUTAG", "PROTEINS", "ENZYMES", "IMDB-BINARY", "IMDB-MULTI", "REDDIT-BINARY")
SERIES_VICTIMS = {
    "gts": "GTS, which learns a graph to forecast a series",
    "ganf": "GANF, which learns a DAG to raise alarms",
    "dag-gnn": "DAG-GNN, which learns a DAG between variables",
}
VICTIMS = {
    "gcn": "graph convolutional network",
    "sage": "GraphSAGE",
    "gin": "graph isomorphism network",
    "gat": "graph attention network",
    "s2v": "structure2vec",
    "fastgcn": "a GCN that trains on samples of a large graph",
    "evolvegcn-h": "EvolveGCN-H, for a history of links",
    "evolvegcn-o": "EvolveGCN-O, for a history of links",
} | SERIES_VICTIMS
ATTACKS = {
    "none": "no edit",
    "random": "random legal moves",
    "random-direct": "random flips at the target itself",
    "random-search": "random perturbations until one works",
    "greedy": "the best of some queried moves, again and again",
    "genetic": "selection, crossover and mutation",
    "exhaustive": "every perturbation: the true optimum",
    "dice": "disconnect inside a class, connect across classes",
    "nettack": "Nettack, on a linear surrogate",
    "metattack": "Metattack, for poisoning",
    "gradient": "the move with the steepest slope",
    "integrated-gradients": "slopes averaged along each flip",
    "pgd": "projected gradient descent on all pairs",
    "prbcd": "the same on random blocks of pairs",
    "inject-gradient": "the features and edges of new nodes, by their slopes",
    "beam": "beam search on exact margins",
    "auto": "the ensemble of an audit",
    "pretrained": "an agent that ships with the package",
}
AGENTS = {
    "rl-s2v": "Q-learning with a head for each pick",
    "rl-s2v-paper": "RL-S2V as published",
    "rewatt": "REINFORCE with a head for each pick",
    "rewatt-paper": "ReWatt as published",
    "nipa": "Q-learning of new nodes, their labels and their edges",
    "ppo": "MaskablePPO",
}
DEFENSES = {
    "none": "no defense",
    "edge-drop": "trains on graphs that lose edges at random",
    "pgd-training": "min-max training against PGD",
    "graph-at": "trains against hostile features",
    "latent-at": "trains against noise on the first layer's output",
    "jaccard": "drops edges between dissimilar nodes",
    "svd": "a low-rank adjacency matrix",
    "rgcn": "Gaussian representations",
    "pa-gnn": "learns to give hostile edges little attention",
    "pro-gnn": "learns the graph with the model, under poisoning",
    "soft-median": "outlying messages count for less",
    "gnnguard": "weighs each edge by the similarity of its ends, at each layer",
}
LISTS = {
    "datasets": DATASETS | {"MUTAG, ...": "any TU data set, with graph labels"},
    "victims": VICTIMS,
    "attacks": ATTACKS,
    "agents": AGENTS,
    "defenses": DEFENSES,
}
TYPO = 0.75  # the likeness to a known name, from which a word is not taken for that of a TU set


def listing(kind: str) -> str:
    width = max(map(len, LISTS[kind]))
    return "\n".join([f"{kind}:", *(f"  {n:{width}}  {about}" for n, about in LISTS[kind].items())])


def mistakes(
    *,
    datasets: Iterable[str] = (),
    victims: Iterable[str] = (),
    defenses: Iterable[str] = (),
    attacks: Iterable[str] = (),
    agents: Iterable[str] = (),
    attack_names: Iterable[str] = ATTACKS,
    home: Path = Path(),
) -> list[str]:
    """What is wrong with some names. Options, and paths from `home`, are left alone."""
    parts = [part for text in defenses for part in split_names(text)]
    named = [
        ("victim", victims, VICTIMS),
        ("defense", parts, DEFENSES),
        ("attack", attacks, attack_names),
        ("algorithm", agents, AGENTS),
    ]
    found = [_of_dataset(text, home) for text in datasets]
    for kind, texts, known in named:
        found += [_of_name(kind, text, list(known), home) for text in texts]
    return [mistake for mistake in found if mistake is not None]


def _of_name(kind: str, text: str, known: list[str], home: Path) -> str | None:
    if is_reference(text):
        try:
            source_of(str(home / text))
        except FileNotFoundError as error:
            return str(error)
        return None
    is_saved = kind == "attack" and ("/" in text or (home / text.partition(":")[0]).exists())
    return None if is_saved or base_name(text) in known else unknown(kind, base_name(text), known)


def _of_dataset(text: str, home: Path) -> str | None:
    """Any other word may name a TU set, which only its server can tell."""
    name, known = base_name(text), [*DATASETS, *COMMON_TU_SETS]
    spelt = {one.lower(): one for one in known}
    if name in spelt or not re.fullmatch(r"[a-z+-]+", name) or (home / text).exists():
        return None
    if not (close := difflib.get_close_matches(name, spelt, 1, TYPO)) or local_copy(name):
        return None
    return f"unknown data set {text!r}. Did you mean {spelt[close[0]]!r}?"
