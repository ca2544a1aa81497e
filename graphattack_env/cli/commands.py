"""What each command takes and does. Heavy imports wait, so that `--help` is quick."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import gymnasium as gym
import tyro

import graphattack_env as ga
from graphattack_env.cli import catalogue
from graphattack_env.cli.environment import Environment
from graphattack_env.core.naming import options_of
from graphattack_env.core.references import is_reference
from graphattack_env.envs.table import find_row
from graphattack_env.studies.file import listed, read_study

DEFAULT_AGENTS = {"rewire": "rewatt", "inject": "nipa"}


@dataclass(frozen=True)
class Audit:
    """Bound the worst case from above and from below. The same command resumes a run."""

    environment: Environment = field(default_factory=Environment)
    threat: Annotated[tuple[str, ...], tyro.conf.arg(aliases=["--threats"])] = ()
    """Of direct, local, removal, anywhere, rewire, global, inject and global-inject. Default:
    direct, or for graph labels anywhere.
    --edits, --hops and --radius make a threat of your own instead."""
    split: Literal["train", "val", "test"] = "test"
    """The cases to attack."""
    targets: tuple[str, ...] = ("all",)
    """all, nettack, degree:3-5, sample:100, class:NAME, or the ids of some cases."""
    seconds: float | None = None
    """After so long, give the best bounds so far."""
    effort: float = 1.0
    """Multiplies the work for each case."""
    seed: int = 0
    """Seeds the attacks."""
    out: Path | None = None
    """The folder for the results and the progress. Default: a name under runs/."""

    def run(self) -> None:
        self.environment.require_known()
        from graphattack_env.audits.settings import THREAT_KEYWORDS, threat_of
        from graphattack_env.core.storage import content_hash
        from graphattack_env.data.loaders import load_for
        from graphattack_env.evaluation.targets import from_text
        from graphattack_env.tasks.registry import TASKS

        environment, unset = self.environment, Environment()
        row, keywords = environment.load("flip")
        for name in THREAT_KEYWORDS:
            if getattr(environment, name) == getattr(unset, name):
                del keywords[name]
        data = keywords.pop("dataset", None)
        default = row.dataset_for(environment.victim)
        data = data or load_for(TASKS[row.task], default, environment.victim_seed)
        key = content_hash(environment, self.threat, self.split, self.targets, self.seed)[:6]
        out = self.out or Path("runs", f"{Path(data.name.partition(':')[0]).stem}-audit-{key}")
        result = ga.audit(
            data,
            keywords.pop("victim"),
            budgets=environment.budgets or None,
            threats=self.threat or threat_of(row),
            targets=from_text(data.task, self.targets),
            seed=self.seed,
            seconds=self.seconds,
            split=self.split,
            effort=self.effort,
            out=out,
            **keywords,
        )
        _show(result, f"The tables and the edits are in {out}. Open {out / 'report.html'}")


@dataclass(frozen=True)
class Train:
    """Train an agent, then compare it with the baselines. The same command resumes a run."""

    environment: Environment = field(default_factory=Environment)
    agent: str | None = None
    """rl-s2v, rewatt, nipa or ppo, with settings as in ppo:width=64. Default: by the move."""
    episodes: int | None = None
    """How long to train."""
    seed: int = 0
    """Seeds the agent and the attacks."""
    out: Path | None = None
    """The folder for the agent, its logs and the results. Default: a name under runs/."""

    def run(self) -> None:
        self.environment.require_known(agents=filter(None, [self.agent]))
        from graphattack_env.core.storage import content_hash
        from graphattack_env.envs.single import problem_of
        from graphattack_env.evaluation.comparison import compare_with, gradient_attack

        if len(self.environment.budgets) > 1:
            raise ValueError("an agent trains for one budget")
        moves = [move for move, own in DEFAULT_AGENTS.items() if (self.agent or "").startswith(own)]
        (env,) = self.environment.make(moves[0] if moves else "flip")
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
        table = compare_with(
            env, ["random", trained, gradient_attack(problem)], ["exhaustive"], seed=self.seed
        )
        table.save(out)
        _show(table)
        _show(f"The agent, its logs and these results are in {out}. Open {out / 'report.html'}")


@dataclass(frozen=True)
class Compare:
    """Run attacks on the same cases and print a table."""

    environment: Environment = field(default_factory=Environment)
    attacks: tuple[str, ...] | None = None
    """Names of attacks, file.py:function, folders of agents, or saved reports to replay.
    Default: random, gradient, auto, and exhaustive where it is feasible."""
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
        self.environment.require_known(attacks=self.attacks or ())
        attacks = [*map(self._load, self.agent), *map(self._named, self.attacks or ())]
        agents = [attack for attack in attacks if isinstance(attack, ga.Agent)]
        move = find_row(agents[0].trained_on["env"]).move if agents else "flip"
        envs = self.environment.make(move)
        if len(envs) == 1:
            return self._compare(envs[0], attacks, self.out)
        for budget, env in zip(self.environment.budgets, envs, strict=True):
            self._compare(env, attacks, self.out and self.out / f"budget-{budget}")
            _show("")

    def _compare(self, env: gym.Env[Any, Any], attacks: list[Any], out: Path | None) -> None:
        from graphattack_env.envs.single import problem_of
        from graphattack_env.evaluation.comparison import compare_with, default_attacks
        from graphattack_env.evaluation.targets import from_text

        settings: dict[str, Any] = {
            "seed": self.seed,
            "split": self.split,
            "max_queries": self.max_queries,
            "targets": from_text(problem_of(env).task, self.targets),
        }
        if self.attacks == () and not attacks:
            raise ValueError("name at least one attack")
        optional = default_attacks(problem_of(env)) if self.attacks is None else ()
        table = compare_with(env, attacks, optional, **settings)
        try:
            if out is not None:
                table.save(out)
        finally:  # a folder that cannot be written must not cost the results
            _show(table)

    def _load(self, path: Path) -> Any:
        if path.is_file() and path.name != "agent.json":
            return ga.load_report(path)
        return ga.load_agent(path, self.environment.device)

    def _named(self, text: str) -> Any:
        is_path = text not in catalogue.ATTACKS and (Path(text).exists() or "/" in text)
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
        self._require_known()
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

    def _require_known(self) -> None:
        study = read_study(self.file)
        found = catalogue.mistakes(
            datasets=[dataset.source for dataset in study.datasets],
            victims=study.victims,
            defenses=study.defenses,
            attacks=study.attacks,
            attack_names=catalogue.ATTACKS | catalogue.AGENTS,
            home=study.home,
        )
        if found:
            raise ValueError(listed(self.file, found))


@dataclass(frozen=True)
class List:
    """List the names of the data sets, victims, attacks, agents and defenses."""

    kind: tyro.conf.Positional[
        Literal["all", "datasets", "victims", "attacks", "agents", "defenses"]
    ] = "all"
    """Which of them."""

    def run(self) -> None:
        kinds = catalogue.LISTS if self.kind == "all" else [self.kind]
        _show("\n\n".join(map(catalogue.listing, kinds)))


def _show(*parts: object) -> None:
    """Print each on a line, with plain stand-ins where the terminal lacks a table's symbols."""
    text = "\n".join(map(str, parts))
    if not (sys.stdout.encoding or "utf").lower().startswith("utf"):
        text = text.replace("─", "-").replace("Δ", "d")
    print(text)
