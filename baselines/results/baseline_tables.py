"""What the tables of the attacks and the defenses in docs/results.md show."""

from grid import Choice, Grid

CLEAN, ATTACKED = {"figure": "clean_accuracy"}, {"figure": "attacked_accuracy"}
BEFORE_AND_AFTER = {"Clean": CLEAN, "Attacked": ATTACKED}
CONTROLS = {"GCN": "none", "control": "edge-drop:rate=0"}
LEADERBOARD = (
    *("GCN", "Edge dropping", "PGD training", "GraphAT", "Latent training", "Jaccard", "SVD"),
    *("RGCN", "PA-GNN", "Soft median", "GNNGuard"),
)


def attacks(study: str, *names: str) -> dict[str, Choice]:
    return {f"`{study}`: `{name}`": {"study": study, "attack": name} for name in names}


def defended(study: str, defenses: dict[str, str]) -> Grid:
    """Accuracy before and after the study's one attack."""
    rows = {shown: {"defense": name} for shown, name in defenses.items()}
    return Grid({"study": study}, BEFORE_AND_AFTER, rows)


def leaderboard() -> Grid:
    columns = {}
    for dataset in ("Cora", "CiteSeer"):
        columns[f"{dataset}, clean"] = {"dataset": dataset, "budget": "0.01"} | CLEAN
        for percent in (1, 5, 10):
            place = {"dataset": dataset, "budget": str(percent / 100)}
            columns[f"{dataset}, {percent}%"] = place | ATTACKED
    rows = {name: {"defense": name} for name in LEADERBOARD}
    rows["MLP, no edges"] = {"defense": "Jaccard", "figure": "mlp_accuracy"}
    return Grid({"study": "leaderboard"}, columns, rows)


def transferred_and_adaptive() -> Grid:
    """The adaptive figures are the leaderboard's."""
    adaptive = {"study": "leaderboard", "dataset": "Cora", "budget": "0.05"}
    columns = {"Transferred": {"study": "transferred"}, "Adaptive": adaptive}
    published = {  # Mujkanovic et al. (2022)
        "Jaccard": [78.5, 73.6],
        "SVD": [76.9, 8.9],
        "RGCN": [77.9, 75.3],
        "Soft median": [81.0, 77.2],
        "GNNGuard": [79.2, 72.3],
    }
    return Grid(ATTACKED, columns, {name: {"defense": name} for name in published}, published)


def poisoned_cora() -> Grid:
    columns = {"0%": {"attack": "none"}}
    columns |= {f"{rate}%": {"attack": f"poisoned_cora.py:meta_{rate}"} for rate in (5, 15, 25)}
    plain, defended = {"study": "poisoned-cora"}, {"study": "poisoned-cora-defended"}
    rows = {
        "GCN": plain | {"victim": "gcn"},
        "GAT": plain | {"victim": "gat"},
        "RGCN": defended | {"defense": "rgcn"},
        "Jaccard": defended | {"defense": "jaccard:threshold=auto"},
        "SVD": defended | {"defense": "svd:rank=auto"},
        "Pro-GNN": {"study": "poisoned-cora-pro-gnn"},
        "MLP, no edges": defended | {"defense": "rgcn", "figure": "mlp_accuracy"},
    }
    published = {  # Jin et al. (2020)
        "GCN": [83.5, 76.6, 65.1, 47.5],
        "GAT": [84.0, 80.4, 69.8, 54.8],
        "RGCN": [83.1, 77.4, 66.8, 50.5],
        "Jaccard": [82.1, 79.1, 71.0, 60.8],
        "SVD": [80.6, 78.4, 66.7, 52.1],
        "Pro-GNN": [83.0, 82.3, 76.4, 69.7],
    }
    return Grid(ATTACKED, columns, rows, published)


def injected_against_defenses() -> Grid:
    columns = {
        f"{dataset}, {shown}": {"dataset": dataset.lower(), "defense": defense}
        for dataset in ("Cora", "CiteSeer")
        for shown, defense in {
            "GCN": "none",
            "`jaccard`": "jaccard",
            "`gnnguard`": "gnnguard",
        }.items()
    }
    rows = {
        "clean": {"attack": "inject-gradient"} | CLEAN,
        "plain, transferred": {"attack": "inject-gradient:transfer=true"},
        "similar, transferred": {"attack": "inject-gradient:similar=true,transfer=true"},
        "plain": {"attack": "inject-gradient"},
        "similar": {"attack": "inject-gradient:similar=true"},
    }
    return Grid({"study": "inject-defended"} | ATTACKED, columns, rows)


TABLES = {
    "inject-free": Grid(
        {"study": "inject-free"},
        BEFORE_AND_AFTER,
        {name: {"dataset": name.lower()} for name in ("Cora", "CiteSeer")},
    ),
    "inject-defended": injected_against_defenses(),
    "attacks": Grid(
        {},
        BEFORE_AND_AFTER,
        attacks("global-evasion", "random", "dice", "pgd", "prbcd")
        | attacks("metattack", "dice", "metattack", "metattack:weighted=true")
        | {"the published graph": {"study": "metattack", "attack": "poisoned_cora.py:meta_5"}}
        | attacks("nettack", "random-direct", "dice", "greedy", "genetic")
        | attacks("nettack", "gradient", "nettack", "pgd")
        | attacks("gradients", "gradient", "integrated-gradients", "exhaustive")
        | attacks("gradients-3", "gradient", "integrated-gradients"),
        published={"`global-evasion`: `pgd`": [81.9, 72.1], "the published graph": [83.5, 76.6]},
    ),
    "leaderboard": leaderboard(),
    "transferred": transferred_and_adaptive(),
    "poisoned-cora": poisoned_cora(),
    "pa-gnn-clean-graphs": defended(
        "pa-gnn-clean-graphs",
        {
            "GAT": "none",
            "`pa-gnn:penalty=1`": "pubmed_parts.py:WithCleanGraphs",
            "`pa-gnn:penalty=0`": "pubmed_parts.py:WithoutPenalty",
        },
    ),
    "pa-gnn": defended(
        "pa-gnn", {"GAT": "none", "`pa-gnn:penalty=1`": "pa-gnn:penalty=1", "`pa-gnn`": "pa-gnn"}
    ),
    "edge-drop": defended("edge-drop", CONTROLS | {"`edge-drop`": "edge-drop"}),
    "latent-at": defended("latent-at", CONTROLS | {"`latent-at`": "latent-at"}),
    "latent-at-poisoning": defended(
        "latent-at-poisoning", {"GCN": "none", "`latent-at`": "latent-at"}
    ),
    "graph-at": defended("graph-at", CONTROLS | {"`graph-at`": "graph-at"}),
    "pgd-training": defended(
        "pgd-training",
        CONTROLS
        | {
            "`pgd-training`": "pgd-training",
            "… also on the test nodes' predicted labels": "memorising.py:Memorising",
            "… on those, with no attack in training": "memorising.py:WithoutAttack",
        },
    ),
}
