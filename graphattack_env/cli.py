"""The `graphattack` command."""

import io
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import gymnasium as gym
import tyro

import graphattack_env as ga
from graphattack_env.core.naming import literal, options_of
from graphattack_env.core.progress import console
from graphattack_env.core.references import is_reference
from graphattack_env.envs.table import NAMESPACE, find_row, nearest_row

DEFAULT_AGENTS = {"rewire": "rewatt"}
DEFAULT_TASKS = {"flip": "node", "rewire": "graph"}  # for each move, where no data is named


@dataclass(frozen=True)
class Files:
    """How to read a graph from files."""

    nodes: Path | None = None
    """A node table to go with an edge table."""
    id: str | None = None
    """The node table's column of ids."""
    label: tuple[str, ...] | None = None
    """The column or node attribute that holds the labels. Several columns are several labels."""
    label_kind: Literal["classes", "multi-label", "values"] | None = None
    """What the labels are, where that is not evident."""
    missing_label: str | None = None
    """The text, such as NA, that stands for no label. A blank always does."""
    split_column: str | None = None
    """The column or node attribute that says train, val or test."""
    features: tuple[str, ...] | None = None
    """The columns or node attributes to use as features. Default: the other numeric columns."""
    feature_file: Path | None = None
    """JSON that lists the indices of each node's binary features."""
    source: str | None = None
    """The edge table's column for one end of an edge."""
    target: str | None = None
    """The edge table's column for the other end."""
    weight: str | None = None
    """The column or edge attribute that holds the weights. Default: weight."""
    edge_features: tuple[str, ...] | None = None
    """The columns or edge attributes that make up edge_attr."""
    node_types: tuple[str, ...] | None = None
    """For pictures: the names of the features' first one-hot columns."""
    edge_types: tuple[str, ...] | None = None
    """For pictures: the names of the edge attributes' first one-hot columns."""
    header: bool | None = None
    """Whether the edge table starts with a header, where that is not evident."""
    matrix: bool | None = None
    """Whether the table is an adjacency matrix, where that is not evident."""
    bipartite: bool | None = None
    """Whether the two ends of an edge are two kinds of node, each with its own ids."""
    encoding: str | None = None
    """The encoding of the text, such as cp1250, where the guess is wrong."""
    separator: str | None = None
    """The character between cells, where that is not evident. A space means any whitespace."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where a number such as 1.000 can be read two ways."""
    use_node_attr: bool = False
    """For a TU set: put the node attributes before the one-hot node labels."""
    use_edge_attr: bool = False
    """For a TU set: put the edge attributes before the one-hot edge labels."""
    classes: int | None = None
    """Confirms that the labels really have this many classes."""
    simplify: bool = False
    """Drop loops, repeats, weights, edge attributes and, without --directed, directions."""
    draw_split: bool = False
    """Your model was trained on the split that ga.load_dataset draws for data without one."""
    largest_component: bool = False
    """Keep only the largest connected component."""
    time: str | None = None
    """For links over time: the edge table's column of times."""
    time_format: str | None = None
    """For links over time: day-first, month-first, s, ms, us, ns, D, or a format for strptime."""
    period: str | None = None
    """For links over time: the length of a snapshot, in seconds or such as 14D or 1M."""
    history: int | None = None
    """For links over time: how many snapshots a prediction sees."""

    def options(self) -> dict[str, Any]:
        """Those that are set, under the names that the loaders take."""
        defaults = vars(Files())
        options = {name: value for name, value in vars(self).items() if value != defaults[name]}
        if "split_column" in options:
            options["split"] = options.pop("split_column")
        if len(self.label or ()) == 1:
            options["label"] = options["label"][0]
        return options


@dataclass(frozen=True)
class Environment:
    """The data, the victim and the threat."""

    env: str | None = None
    """An id such as NodeEdgeFlip-v0, GraphRewire-v0 or GlobalEdgeFlip-v0. Default: by the data."""
    dataset: str | None = None
    """sbm, components, families, karate, cora, citeseer, pubmed, a TU set, drift, or a path."""
    victim: str | None = None
    """gcn, sage, gin, gat, s2v, fastgcn, evolvegcn-h or -o, or your own as file.py:function."""
    output: Literal["logits", "probabilities", "labels", "values"] | None = None
    """What your own model returns, where that is not evident."""
    defense: tuple[str, ...] = ()
    """Defenses such as jaccard or svd:rank=100, or your own as file.py:function."""
    poisoned: bool = False
    """Train the victim again on each edited graph."""
    goal: str = "misclassify"
    """When the attack has won: misclassify, class:NAME, label:NAME or error:T."""
    threshold: float | None = None
    """Where a classifier of two classes, or of several labels, decides."""
    budget: str = "default"
    """A number of moves, a share of the edges such as 0.02, degree or degree+2."""
    edits: Literal["both", "add", "remove", "none"] = "both"
    """The kinds of edge flip allowed."""
    feature_flips: bool = False
    """Allow flips of binary features too."""
    hops: str = "default"
    """How far apart the ends of a new edge may be, or None for anywhere."""
    radius: str = "default"
    """How far from a target node an edit may be, or None for anywhere."""
    directed: bool = False
    """A flip changes one arc, and a file's edges have one direction each."""
    new_edge: str | None = None
    """The values of an added edge, as JSON such as {"edge_weight": 0.5}, or file.py:function."""
    controlled: tuple[str, ...] | None = None
    """The ids of the nodes at which the attacker may edit."""
    allow: str | None = None
    """A test that the edited graph must pass, as file.py:function."""
    feedback: Literal["label", "scores"] = "label"
    """What a query reveals."""
    victim_seed: int = 0
    """Seeds the split and the victim's training."""
    window: int | None = None
    """The most nodes that an observation shows."""
    device: str = "cpu"
    """Where built-in victims and agents run, such as cuda."""
    files: Files = field(default_factory=Files)

    def make(self, move: str) -> gym.Env[Any, Any]:
        from graphattack_env.data.links import TIMED_OPTIONS
        from graphattack_env.data.loaders import load_for
        from graphattack_env.envs.keywords import Keywords
        from graphattack_env.tasks.registry import TASKS

        keywords, options, task = self._keywords(), self.files.options(), DEFAULT_TASKS[move]
        if self.dataset is not None:
            task = find_row(self.env).task if self.env else task
            task = "link" if options.keys() & TIMED_OPTIONS else task
            options = Keywords.parse(keywords).loading_options(self.dataset) | options
            keywords["dataset"] = load_for(TASKS[task], self.dataset, self.victim_seed, **options)
            task = keywords["dataset"].task.labels
        elif options:
            raise ValueError("the options for reading files need --dataset")
        if self.controlled is not None:
            names = keywords["dataset"].task.node_names() if self.dataset else []
            spelt = {str(name): name for name in names}
            keywords["controlled"] = [spelt.get(word, literal(word)) for word in self.controlled]
        row = find_row(self.env) if self.env else nearest_row(task, move)
        return gym.make(f"{NAMESPACE}/{row.name}", **keywords)

    def _keywords(self) -> dict[str, Any]:
        """Those that need no data."""
        given = {
            k: v
            for k, v in vars(self).items()
            if k not in ("env", "dataset", "controlled", "files")
        }
        given |= {name: literal(given[name]) for name in ("budget", "hops", "radius")}
        given["directed"] = self.directed or None
        if self.new_edge is not None and not is_reference(self.new_edge):
            try:
                given["new_edge"] = json.loads(self.new_edge)
            except ValueError as error:
                raise ValueError(
                    f"--new-edge is neither JSON nor file.py:function: {error}"
                ) from None
        return given


@dataclass(frozen=True)
class Train:
    """Train an agent, then compare it with the baselines. The same command resumes a run."""

    environment: Environment = field(default_factory=Environment)
    agent: str | None = None
    """rl-s2v, rewatt or ppo, with any settings: rl-s2v:width=64. Default: the environment's own."""
    episodes: int | None = None
    """How long to train."""
    seed: int = 0
    """Seeds the agent and the attacks."""
    out: Path | None = None
    """The folder for the agent, its logs and the results. Default: a name under runs/."""

    def run(self) -> None:
        from graphattack_env.core.storage import content_hash
        from graphattack_env.envs.single import problem_of

        env = self.environment.make("rewire" if (self.agent or "").startswith("rewatt") else "flip")
        problem = problem_of(env)
        agent = self.agent or DEFAULT_AGENTS.get(problem.row.move, "rl-s2v")
        algorithm, settings = agent.partition(":")[0], options_of(agent)
        if self.episodes is not None:
            settings["episodes"] = self.episodes
        key = content_hash(problem.description(), sorted(settings.items()), self.seed)[:6]
        data = Path(problem.dataset.name.partition(":")[0]).stem
        out = self.out or Path("runs", f"{data}-{algorithm}-{key}")
        device = self.environment.device
        trained = ga.train(env, algorithm, seed=self.seed, out=out, device=device, **settings)
        table, remarks = _compare_with_optimum(env, ["random", trained, "gradient"], seed=self.seed)
        table.save(out)
        _show(table, *remarks)
        _show(f"The agent, its logs and these results are in {out}. Open {out / 'report.html'}")


@dataclass(frozen=True)
class Compare:
    """Run attacks on the same cases and print a table."""

    environment: Environment = field(default_factory=Environment)
    attacks: tuple[str, ...] | None = None
    """Names of attacks, file.py:function, folders of agents, or saved reports to replay.
    Default: random, gradient, and exhaustive where it is feasible."""
    agent: tuple[Path, ...] = ()
    """Folders of trained agents to add to the attacks."""
    split: Literal["train", "val", "test"] = "test"
    """The cases to attack."""
    targets: tuple[str, ...] = ("all",)
    """all, nettack, degree:3-5, sample:100, class:NAME, or the ids of some cases."""
    max_queries: int | None = None
    """The most queries for a case."""
    seed: int = 0
    """Seeds the attacks."""
    out: Path | None = None
    """A folder for the table, report.html, and each attack's report and edits."""

    def run(self) -> None:
        from graphattack_env.envs.single import problem_of
        from graphattack_env.evaluation.targets import from_text

        names = ("random", "gradient") if self.attacks is None else self.attacks
        attacks = [*map(self._load, self.agent), *map(self._named, names)]
        agents = [attack for attack in attacks if isinstance(attack, ga.Agent)]
        env = self.environment.make(
            find_row(agents[0].trained_on["env"]).move if agents else "flip"
        )
        settings: dict[str, Any] = {
            "seed": self.seed,
            "split": self.split,
            "max_queries": self.max_queries,
            "targets": from_text(problem_of(env), self.targets),
        }
        if self.attacks is None:
            table, remarks = _compare_with_optimum(env, attacks, **settings)
        else:
            table, remarks = ga.compare(env, attacks, **settings), []
        try:
            if self.out is not None:
                table.save(self.out)
        finally:  # a folder that cannot be written must not cost the results
            _show(table, *remarks)

    def _load(self, path: Path) -> Any:
        if path.is_file() and path.name != "agent.json":
            return ga.load_report(path)
        return ga.load_agent(path, self.environment.device)

    def _named(self, text: str) -> Any:
        from graphattack_env.attacks.registry import ATTACKS

        is_path = text not in ATTACKS and (Path(text).exists() or "/" in text)
        return self._load(Path(text)) if is_path and not is_reference(text) else text


@dataclass(frozen=True)
class Study:
    """Run every combination in a study file. The same command does only what is left."""

    file: tyro.conf.Positional[Path]
    """The study, in TOML."""
    out: Path | None = None
    """The folder for the results. Default: the file's name under runs/."""
    workers: int | None = None
    """Local processes. Default: one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler whose workers do the work instead."""
    shard: str | None = None
    """Do one part of the cells, such as 2/4."""
    dry_run: bool = False
    """Check the file and list its cells."""
    verify: bool = False
    """Replay the stored edits against the plain models."""

    def run(self) -> None:
        from graphattack_env.studies import running

        out = self.out or Path("runs", self.file.stem)
        if self.dry_run:
            return _show(running.dry_run(self.file, out, self.shard))
        if self.verify:
            count, faults = running.verify(self.file, out)
            _show(*faults, f"{count - len(faults):,} of {count:,} cells verified")
            sys.exit(1 if faults else None)
        where = {"workers": self.workers, "scheduler": self.scheduler, "shard": self.shard}
        results = running.run_study(self.file, out, **where)  # type: ignore[arg-type]
        _show(results, f"The tables and report.html are in {out}")
        if results.failed:
            sys.exit(f"error: {len(results.failed):,} cells failed; see {out / 'failures'}")


def _compare_with_optimum(
    env: gym.Env[Any, Any], attacks: list[Any], **settings: Any
) -> tuple[Any, list[str]]:
    """The table with a row for `exhaustive`, or else without it and with the reason."""
    from graphattack_env.core.traits import Mismatch

    try:
        return ga.compare(env, [*attacks, "exhaustive"], **settings), []
    except Mismatch as error:
        reason = f"Leaving out the optimum: {error}"
    return ga.compare(env, attacks, **settings), [reason]  # another attack's refusal comes again


def _show(*parts: object) -> None:
    """Print each on a line, with plain stand-ins where the terminal lacks a table's symbols."""
    text = "\n".join(map(str, parts))
    if not (sys.stdout.encoding or "utf").lower().startswith("utf"):
        text = text.replace("─", "-").replace("Δ", "d")
    print(text)


Command = (
    Annotated[Train, tyro.conf.subcommand("train")]
    | Annotated[Compare, tyro.conf.subcommand("compare")]
    | Annotated[Study, tyro.conf.subcommand("study")]
)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids and paths may be in any script
        sys.stdout.reconfigure(errors="backslashreplace")
    config = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff)
    command = tyro.cli(
        Command,
        prog="graphattack",
        description=ga.__doc__.splitlines()[0],
        args=arguments,
        config=config,
    )
    try:
        command.run()
    except (ValueError, TypeError, OSError) as error:
        sys.exit(f"error: {str(error).partition(' was raised from the environment creator')[0]}")
    except KeyboardInterrupt:
        console.print("Interrupted. The same command resumes.")
        sys.exit(130)
