"""Agents, saved edits, names and functions in the shape of an attack."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from graphattack_env.agents.agent import WRAPPED, Agent, AnyImitation
from graphattack_env.agents.graph_imitation import GraphImitation, ImitatedVictim, has_graph_classes
from graphattack_env.agents.graph_probing import imitate
from graphattack_env.agents.planning import proposals
from graphattack_env.agents.pretrained import PRETRAINED, load_pretrained
from graphattack_env.agents.probing import can_probe, imitating
from graphattack_env.attacks.attack import Attack, AttackContext, Knowledge, Record
from graphattack_env.attacks.function import FunctionAttack
from graphattack_env.attacks.registry import ATTACKS
from graphattack_env.attacks.search import Trials
from graphattack_env.core.flips import no_flips
from graphattack_env.core.naming import base_name, build, options_of, take_option, unknown
from graphattack_env.core.references import is_reference, load_reference, name_of
from graphattack_env.core.settings import Count, check
from graphattack_env.envs.game import Game
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.single import problem_of
from graphattack_env.envs.transforms import Transforms
from graphattack_env.evaluation.actor import ActorAttack
from graphattack_env.evaluation.report import Report
from graphattack_env.evaluation.stored import require_same_data
from graphattack_env.moves.registry import MOVES


class AgentAttack(Attack):
    """One attempt a case, or with `max_queries=k` up to k distinct ones, best first."""

    knowledge = Knowledge.BLACK_BOX
    needs = Agent.needs

    def __init__(self, agent: Agent, problem: Problem, transforms: Transforms) -> None:
        agent.require_fit(problem.row.name, problem.keywords.feedback)
        self.name, self.agent, self.problem = agent.name, agent, problem
        self.transforms = transforms
        self.hidden: set[int] = set()  # targets whose window left out a legal move

    @cached_property
    def own_imitation(self) -> AnyImitation | None:
        """The agent's, if that is of this victim on this data."""
        trained, now = self.agent.trained_on, self.problem.game.description
        keys = ("dataset_hash", "arcs_hash", "victim_hash")
        is_same = all(trained.get(key) == now.get(key) for key in keys)
        return self.agent.imitation if is_same else None

    @cached_property
    def game(self) -> Game:
        game = self.problem.game.with_transforms(self.transforms)
        return imitating(game, self.own_imitation) if can_probe(game.threat) else game

    @cached_property
    def imitated(self) -> ImitatedVictim | None:
        """For graph labels. A victim that is new to the agent is imitated by its clean answers."""
        if not (self.agent.settings.get("shortlist") and has_graph_classes(self.game.threat)):
            return None
        if isinstance(self.own_imitation, GraphImitation):
            return ImitatedVictim(self.game, self.own_imitation)
        return imitate(self.game, np.random.default_rng(0))

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        attempts, move = context.oracle.max_queries, context.threat.move
        centres = np.array(
            [np.atleast_1d(context.task.at_stake(t))[0] for t in context.targets], np.int64
        )
        plans = proposals(
            self.agent, self.game, context.oracle, centres, attempts or 1, self.imitated
        )
        for target, plan in zip(context.targets, plans, strict=True):
            if plan.hides_moves:
                self.hidden.add(target)
            tries = [flips for flips in plan.ranked if len(flips)]
            best = tries[0] if tries else no_flips()
            if attempts is None and move.asks_each_move:
                step = move.flips_per_move
                tries = [best[:stop] for stop in range(step, len(best) + 1, step)]
            trials = Trials(context.oracle, target)
            trials.left = len(tries) if attempts is None else attempts
            damages = [trials.damage(flips) for flips in tries if trials.open]
            did_harm = max(damages, default=0) > 0
            yield trials.best if did_harm else best

    def record(self, context: AttackContext) -> Record:
        trained, now, notes = self.agent.trained_on, self.game.description, []
        facets = {"data or split": "dataset_hash", "victim": "victim_hash"}
        facets |= {"defense": "defense", "threat": "threat"}
        other = [facet for facet, key in facets.items() if trained[key] != now[key]]
        if other:
            origin = f"{trained['dataset']} against {trained['victim']}"
            notes.append(
                f"{self.name} is transferred: it trained on {origin} (other {', '.join(other)})"
            )
        seen = np.isin(
            np.unique(context.task.at_stake(context.targets)), self.game.cases("train")
        ).sum()
        if seen and "data or split" not in other:
            notes.append(f"{self.name} trained on {seen:,} of these cases")
        return Record(
            notes=tuple(notes),
            hidden=frozenset(self.hidden),
            training_queries=self.agent.training_queries,
            learning_curve=tuple(self.agent.history),
            against_defense="transfer" if set(other) - {"threat"} else "adaptive",
        )


class Replay(Attack):
    """A report's edits, or the `first` moves of each case."""

    needs_gradients = False  # whatever the attack knew that made them
    may_pass = True

    def __init__(self, report: Report, problem: Problem, first: int | None = None) -> None:
        require_same_data(report, problem)
        check(Count | None, first=first)
        task, setting = problem.task, problem.description()
        same_victim = all(report.setting[key] == setting[key] for key in ("victim_hash", "defense"))
        self.name = f"{report.attack} (replayed{'' if first is None else f', first {first}'})"
        self.knowledge = Knowledge(report.knowledge) if same_victim else Knowledge.TRANSFER

        targets = task.report_numbers([case.target for case in report.cases]).tolist()
        cases = dict(zip(targets, report.cases, strict=True))
        move, self.flips = MOVES[report.moves[0]], {}
        for target, case in cases.items():
            edits = case.edits if first is None else move.first_edits(case.edits, first)
            self.flips[target] = problem.threat.from_edits(target, edits)
        self.unattacked = {target for target, case in cases.items() if not case.correct}

    def __call__(self, context: AttackContext) -> Iterator[np.ndarray]:
        if missing := set(context.targets.tolist()) - self.flips.keys():
            raise ValueError(f"the report to replay lacks {len(missing):,} of the targets")
        return (self.flips[target] for target in context.targets)

    def record(self, context: AttackContext) -> Record:
        count = len(self.unattacked.intersection(context.targets))
        note = f"{count:,} cases have no edits, as the first victim got them wrong"
        return Record(notes=(note,) if count else ())


class NamedAttack(NamedTuple):
    """An attack as it stands in a table."""

    name: str
    attack: Attack
    transfer: bool = False  # give it the gradients of another model on purpose


def named_attack(given: Any, problem: Problem) -> NamedAttack:
    """Raises `Mismatch` if the attack does not suit the problem."""
    if isinstance(given, str) and base_name(given) == PRETRAINED:
        if options_of(given):
            raise ValueError(f"{PRETRAINED} takes no options; for more attempts, say max_queries")
        agent = load_pretrained(problem.row.name, problem.keywords.feedback)
        named = NamedAttack(given, AgentAttack(agent, problem, Transforms()))
    elif isinstance(given, str) and not is_reference(given):
        if base_name(given) not in ATTACKS:
            raise ValueError(unknown("attack", base_name(given), [*ATTACKS, PRETRAINED]))
        text, transfer = take_option(given, "transfer", False)
        named = NamedAttack(given, build("attack", text, ATTACKS), bool(transfer))
        if transfer and (named.attack.looks_inside or not named.attack.needs_gradients):
            raise ValueError(f"transfer is an option of white-box gradient attacks, not of {text}")
    else:
        attack = _as_attack(load_reference(given) if is_reference(given) else given, problem)
        named = NamedAttack(attack.name, attack)
    named.attack.require(problem.threat)
    return named


def in_wrappers(given: Any, env: Any) -> Any:
    """An agent that expects what the wrappers of `env` make of observations is given that."""
    is_wrapped = (
        given.trained_on.get(WRAPPED) if isinstance(given, Agent) else hasattr(given, "act")
    )
    return _playing(given, problem_of(env), Transforms.of(env)) if is_wrapped else given


def _playing(given: Any, problem: Problem, transforms: Transforms) -> Attack:
    if not isinstance(given, Agent):
        return ActorAttack(given, problem, transforms)
    attack = AgentAttack(given, problem, transforms)
    given.require_columns(problem.game.with_transforms(transforms))
    return attack


def _as_attack(given: Any, problem: Problem) -> Attack:
    if isinstance(given, Attack):
        return given
    if isinstance(given, Report):
        return Replay(given, problem)
    if hasattr(given, "act"):
        return _playing(given, problem, Transforms())
    if not callable(given):
        raise TypeError(f"an attack is a name, an agent, a report or a function, not {given!r}")
    return FunctionAttack(name_of(given), given)
