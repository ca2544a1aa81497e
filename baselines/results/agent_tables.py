"""What the tables of the agents in docs/results.md show."""

from grid import Choice, Grid

CITATION = {name: {"dataset": name.lower()} for name in ("Cora", "CiteSeer", "PubMed")}
CORA_AND_CITESEER = {name: CITATION[name] for name in ("Cora", "CiteSeer")}
SERIES = {
    f"`{victim}`, `{dataset}`": {"dataset": dataset}
    for victim, datasets in {
        "gts": ("traffic", "los-loop"),
        "ganf": ("plant", "batadal"),
        "dag-gnn": ("causal", "sachs"),
    }.items()
    for dataset in datasets
}
BOUNDS = {
    "clean accuracy": {"attack": "exhaustive", "figure": "clean_accuracy"},
    "exact accuracy after the attack": {"attack": "exhaustive", "figure": "attacked_accuracy"},
}
SUCCESS, ACCURACY = {"figure": "success_rate"}, {"figure": "attacked_accuracy"}


def attacks(*names: str) -> dict[str, Choice]:
    return {f"`{name}`": {"attack": name} for name in names}


def cost_of(agent: str) -> dict[str, Choice]:
    return {f"training queries of `{agent}`": {"attack": agent, "figure": "training_queries"}}


def budgets(*percents: int) -> dict[str, Choice]:
    return {f"{percent}% of the edges": {"budget": str(percent / 100)} for percent in percents}


def shares(study: str, columns: dict[str, Choice], *names: str, agent: str = "rl-s2v") -> Grid:
    """Of the optimum, between what the optimum is and what the agent's training costs."""
    rows = BOUNDS | attacks(*names) | cost_of(agent)
    return Grid({"study": study, "figure": "share"}, columns, rows)


def ablation(study: str, *names: str) -> dict[str, Choice]:
    return {f"`{study}`: `{name}`": {"study": study, "attack": name} for name in names}


TABLES = {
    "direct": shares(
        "direct",
        CITATION,
        *("random", "random-search:max_queries=5", "rl-s2v", "rl-s2v:max_queries=5"),
    ),
    "three-edits": Grid(
        {"study": "three-edits"} | SUCCESS,
        CITATION,
        attacks("rl-s2v", "gradient") | cost_of("rl-s2v"),
    ),
    "citation": shares(
        "citation",
        CITATION,
        *("random", "random-direct", "random-search:max_queries=3"),
        *("rl-s2v", "rl-s2v:max_queries=3", "gradient"),
    ),
    "citation-ppo": Grid(
        {"study": "citation-ppo", "figure": "share"}, {"Cora": {}}, attacks("ppo:episodes=50000")
    ),
    "global": Grid(
        {"study": "global"} | SUCCESS,
        budgets(1, 5),
        attacks("random", "rl-s2v", "prbcd")
        | {"accuracy left by `rl-s2v`": {"attack": "rl-s2v"} | ACCURACY}
        | {"accuracy left by `prbcd`": {"attack": "prbcd"} | ACCURACY}
        | cost_of("rl-s2v"),
    ),
    "proteins": shares(
        "proteins",
        {"PROTEINS": {}},
        *("random", "random-search:max_queries=10", "pretrained"),
        *("rl-s2v:shortlist=0", "rl-s2v", "rl-s2v:max_queries=10", "gradient"),
    ),
    "components": shares("components-large", {"90 to 100 nodes": {}}, "random", "rl-s2v"),
    "social": Grid(
        {"study": "social"} | SUCCESS,
        budgets(1, 2, 3),
        attacks("random", "rewatt") | cost_of("rewatt"),
    ),
    "links": shares(
        "links",
        {"`drift`": {"dataset": "drift"}, "Bitcoin-Alpha": {"dataset": "bitcoin-alpha"}},
        *("random", "random-search", "rl-s2v", "gradient"),
    ),
    "inject-one": shares(
        "inject-one",
        CORA_AND_CITESEER,
        *("random", "random-search", "nipa", "ppo", "beam", "inject-gradient"),
        agent="nipa",
    ),
    "inject-global": Grid(
        ACCURACY,
        {
            f"{name}, {stage}": choice | {"study": study}
            for stage, study in {
                "evasion": "inject-global",
                "poisoning": "inject-poisoning",
            }.items()
            for name, choice in CORA_AND_CITESEER.items()
        },
        {"clean": {"attack": "random", "figure": "clean_accuracy"}}
        | attacks("random", "nipa", "auto"),
    ),
    "series": Grid(
        {"study": "series"} | SUCCESS,
        SERIES,
        attacks("random", "rl-s2v", "gradient", "exhaustive")
        | {"`auto`, three flips": {"study": "series-three", "attack": "auto"}}
        | cost_of("rl-s2v"),
    ),
    "ablation": Grid(
        SUCCESS,
        {"Success": {}},
        ablation("ablation", "rl-s2v", "rl-s2v:probes=0", "rl-s2v:beam=1", "rl-s2v:layers=2")
        | ablation("ablation-global", "rl-s2v", "rl-s2v:credit=false", "rl-s2v:layers=2")
        | ablation("ablation-links", "rl-s2v", "rl-s2v:teacher=0"),
    ),
}
