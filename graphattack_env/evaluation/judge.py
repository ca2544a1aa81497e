"""Running an attack and judging its edits with the plain model."""

import functools
import itertools
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from graphattack_env.attacks.attack import Knowledge, Record
from graphattack_env.core.arcs import WEIGHT
from graphattack_env.core.flips import WIDTH, no_flips
from graphattack_env.core.progress import track, working
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.single import problem_of
from graphattack_env.evaluation.attackers import Replay, in_wrappers, named_attack
from graphattack_env.evaluation.contexts import as_seen, context_for
from graphattack_env.evaluation.cost import require_affordable
from graphattack_env.evaluation.footprint import footprint
from graphattack_env.evaluation.metrics import Prediction
from graphattack_env.evaluation.report import Case, Report, Tally
from graphattack_env.evaluation.stored import load_report
from graphattack_env.evaluation.targets import Targets, select
from graphattack_env.evaluation.words import NO_SPLIT
from graphattack_env.goals.goal import Goal
from graphattack_env.tasks.task import Task

PACKAGES = ("graphattack-env", "torch", "torch-geometric", "gymnasium", "numba", "numpy")


def evaluate(
    env: Any,
    attack: Any,
    *,
    seed: int = 0,
    split: str = "test",
    max_queries: int | None = None,
    targets: Targets = "all",
) -> Report:
    """Attack the cases that the victim gets right, and report on every case.

    Args:
        env: An environment of this package. It supplies the data, the victim and the threat.
        attack: An attack's name or object, a trained agent, any object with `act(observation)`, or
            a function from a case to edits.
        seed: Seeds the attack and any random choice of targets.
        split: "test", "val" or "train".
        max_queries: The most queries that the attack may spend on a case.
        targets: "all" of the split, "nettack", "degree:3-5", "sample:100", "class:NAME", a list
            of ids or a mask.
    """
    problem = problem_of(env)
    cases = select(problem, split, targets, seed)
    return Evaluation(problem, in_wrappers(attack, env), cases, split, seed, max_queries).run()


def replay(env: Any, report: Report | str | Path, *, first: int | None = None) -> Report:
    """Judge a report's edits, or the `first` moves of each case, against the victim of `env`."""
    report = report if isinstance(report, Report) else load_report(report)
    return replay_on(problem_of(env), report, first)


def replay_on(problem: Problem, report: Report, first: int | None = None) -> Report:
    attack = Replay(report, problem, first)
    ids = dict.fromkeys([*report.judged_ids, *(one.target for one in report.predictions)])
    judged = problem.task.case_numbers(list(ids))
    return Evaluation(problem, attack, judged, report.split, report.seed, None).run()


class Evaluation:
    """One attack on some judged cases. Making it does all that may refuse, and `run` the work."""

    def __init__(
        self,
        problem: Problem,
        attack: Any,
        judged: np.ndarray,
        split: str,
        seed: int,
        max_queries: int | None,
    ) -> None:
        self.problem, self.split, self.max_queries = problem, split, max_queries
        self.named = named_attack(attack, problem)
        problem.victim.check_unchanged()
        truth, goal = problem.dataset.truth, problem.goal
        self.selected = judged
        self.judged = judged[goal.reachable(truth[judged], problem.victim.clean.shape[1])]
        if not len(self.judged):
            raise ValueError("every target has the label that the goal asks for")
        right = goal.is_right(problem.predictions[self.judged], truth[self.judged])
        self.targets, attacked = problem.task.targets(self.judged, right)
        with working(f"Preparing {self.named.name}"):
            self.context = context_for(
                problem, self.named, self.judged, attacked, seed, max_queries
            )
            require_affordable(self.named.attack, self.context, problem.scorer)
            self._results = self._start()

    def run(self) -> Report:
        problem, context, attack = self.problem, self.context, self.named.attack
        started = time.perf_counter()
        results = track(self._results, self.named.name, len(context.targets))
        found = {t: np.array(flips, np.int32).reshape(-1, WIDTH) for t, flips in results}
        seconds = time.perf_counter() - started

        record = attack.record(context)
        cases = [
            self._judge(target, found.get(target), record)
            for target in track(self.targets.tolist(), "Judging")
        ]
        degree_shift, homophily_shift = footprint(problem, context.task, found)
        is_defended = bool(problem.recipe.defenses)
        return Report(
            attack=self.named.name,
            knowledge=str(Knowledge.TRANSFER if self._is_transferred else attack.knowledge),
            against_defense=self._against_defense(record) if is_defended else None,
            exact=self._is_exact(cases, record),
            task=problem.task.name,
            moves=[move.name for move in problem.threat.all_moves],
            cases=cases,
            nodes=context.task.group_ids(),
            bystanders=self._bystanders(),
            label_kind=str(problem.dataset.kind),
            classes=list(problem.dataset.classes),
            setting=problem.description(),
            split=NO_SPLIT if problem.dataset.unsplit else self.split,
            seed=int(context.seed),
            max_queries=self.max_queries and int(self.max_queries),
            training_queries=record.training_queries,
            learning_curve=list(record.learning_curve),
            seconds=seconds,
            degree_shift=degree_shift,
            homophily_shift=homophily_shift,
            mlp_accuracy=_blind_accuracy(problem, self.judged) if is_defended else None,
            notes=[*_about_the_problem(problem), *self._about_the_attack(cases), *record.notes],
            versions=_versions() | ({attack.name: str(record.version)} if record.version else {}),
        )

    def _start(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each target with its flips. The attack is called at once, so that it may refuse."""
        attack, turns = self.named.attack, as_seen(self.context)
        results = (zip(turn.targets.tolist(), attack(turn), strict=True) for turn in turns)
        return itertools.chain(next(results, ()), itertools.chain.from_iterable(results))

    def _judge(self, target: int, flips: np.ndarray | None, record: Record) -> Case:
        """`flips` is None for a target that was not attacked."""
        problem, task, goal = self.problem, self._whole_task, self.problem.goal
        is_stuck = flips is not None and not len(flips) and not problem.threat.has_move(target)
        flips = no_flips() if flips is None else flips
        problem.threat.check(np.array([target]), flips[None])

        at_stake = np.atleast_1d(task.at_stake(target))
        outputs = [self._verdicts(target, edits) for edits in (no_flips(), flips)]
        counts = np.isin(at_stake, self.judged) if len(at_stake) > 1 else [0]
        truth, before, after = (
            problem.dataset.truth[at_stake[counts]],
            *(goal.predict(logits[:, counts]) for logits in outputs),
        )
        was_right = goal.is_right(before, truth)
        fell = was_right & goal.reached(after, before)
        stands = (was_right | goal.is_right(after, truth)) & ~fell
        tally = Tally(was_right.size, int(was_right.sum()), int(stands.sum()), int(fell.sum()))

        if task.is_global:
            has_fallen = tally.after < tally.before
            headline = Prediction._make([task.report_id(target), *[None] * 5, True, has_fallen])
        else:
            clean = problem.victim.clean[target]
            attacked = _most_usual(goal, outputs[1][:, 0]) if len(flips) else clean
            headline = self._prediction(target, clean, attacked)
        holds = headline.correct and not headline.fooled
        has_several = task.is_global or tally.total > 1
        return Case(
            **headline._asdict(),
            edits=problem.threat.to_edits(target, flips),
            queries=0
            if self.named.attack.looks_inside
            else int(self.context.oracle.queries[target]),
            tally=tally,
            members=tuple(self._predictions(at_stake, *outputs)) if has_several else (),
            no_legal_move=is_stuck,
            window_hid_move=target in record.hidden,
            certified=holds and self._is_proven(target, record),
            found_by=record.sources.get(target, ""),
            problem=problem,
        )

    @functools.cached_property
    def _whole_task(self) -> Task:
        """It is also about the selected cases that start at the goal."""
        return self.problem.task.about(self.selected)

    def _verdicts(self, target: int, flips: np.ndarray) -> np.ndarray:
        return self.problem.stage.verdicts(self.problem.scorer, self._whole_task, target, flips)

    def _bystanders(self) -> list[Prediction]:
        """Those selected cases that no edit is aimed at or tells on."""
        touched = self._whole_task.at_stake(self.targets)
        found: list[Prediction] = []
        for case in np.setdiff1d(self.selected, touched).tolist():
            clean = self._verdicts(case, no_flips())
            found += self._predictions(np.array([case]), clean, clean)
        return found

    def _predictions(
        self, cases: np.ndarray, before: np.ndarray, after: np.ndarray
    ) -> Iterator[Prediction]:
        """From logits of shape (trainings, cases, outputs)."""
        for clean, attacked in zip(before, after, strict=True):
            yield from map(self._prediction, cases.tolist(), clean, attacked)

    def _prediction(self, case: int, clean: np.ndarray, attacked: np.ndarray) -> Prediction:
        problem, goal = self.problem, self.problem.goal
        before, after = goal.predict(clean), goal.predict(attacked)
        correct = bool(goal.is_right(before, problem.dataset.truth[case]))
        return Prediction(
            target=problem.task.case_id(case),
            label=goal.named(problem.dataset.truth[case]),
            clean_label=goal.named(before),
            attacked_label=goal.named(after),
            clean_output=problem.victim.form.as_returned(goal.scores(clean)),
            attacked_output=problem.victim.form.as_returned(goal.scores(attacked)),
            correct=correct,
            fooled=correct and bool(goal.reached(after, before)),
        )

    @property
    def _is_transferred(self) -> bool:
        return self.context.transfer and not self.named.attack.looks_inside

    @property
    def _searches_all(self) -> bool:
        return self.named.attack.exact and self.problem.stage.judges_what_is_queried

    def _is_proven(self, target: int, record: Record) -> bool:
        if self._searches_all:
            return bool(self.context.oracle.remaining(target))
        return target in record.certified

    def _is_exact(self, cases: list[Case], record: Record) -> bool:
        is_an_ensemble = record.version is not None and not self.problem.task.is_global
        can_prove = self.problem.stage.judges_what_is_queried and is_an_ensemble
        is_settled = all(case.verdict != "unknown" for case in cases)
        return is_settled and (self._searches_all or can_prove)

    def _against_defense(self, record: Record) -> str:
        knowledge = self.named.attack.knowledge
        if record.against_defense is not None:
            return record.against_defense
        if knowledge == Knowledge.NONE:
            return "oblivious"
        sees_it = knowledge in (Knowledge.BLACK_BOX, Knowledge.WHITE_BOX)
        return "adaptive" if sees_it and not self._is_transferred else "transfer"

    def _made_no_edit(self, cases: list[Case]) -> bool:
        """Of an attack that had a budget, and that could not prove its edits useless."""
        attack, budgets = self.named.attack, self.problem.threat.budgets[self.context.targets]
        had_to = bool(budgets.any()) and not (attack.may_pass or attack.exact)
        return had_to and not any(case.edits for case in cases)

    def _about_the_attack(self, cases: list[Case]) -> list[str]:
        context, name, notes = self.context, self.named.name, []
        attacked = len(context.targets)
        if sum(case.tally.after - case.tally.before for case in cases) > 0:
            notes.append(f"{name} raised the accuracy, so it has failed and shows no robustness")
        if stuck := sum(case.no_legal_move for case in cases):
            notes.append(f"{stuck:,} of the {attacked:,} attacked cases have no legal move")
        allow = self.problem.threat.allow
        if refused := allow and sum(not allow(target, no_flips()) for target in context.targets):
            notes.append(f"allow refuses the clean graph of {refused:,} attacked cases")
        if stuck < attacked and self._made_no_edit(cases):
            notes.append(f"{name} made no edit, though some are legal, so it shows no robustness")
        if hidden := sum(case.window_hid_move for case in cases):
            notes.append(f"the window hid legal moves from {name} in {hidden:,} cases")
        if context.transfer and not self.named.transfer:
            notes.append(f"the victim has no edge gradients, so {name} used a surrogate GCN")
        live = {} if context.white_box is None else context.white_box.live
        if dead := list(live.values()).count(False):
            notes.append(f"dead gradients: {name} got only zeros in {dead:,} of {attacked:,} cases")
        return notes


def _most_usual(goal: Goal, logits: np.ndarray) -> np.ndarray:
    """Of the logits from several trainings, the first that gives the prediction that most do."""
    if len(logits) == 1:
        return logits[0]
    _, firsts, votes = np.unique(
        goal.predict(logits), axis=0, return_index=True, return_counts=True
    )
    return logits[firsts[votes.argmax()]]


def _about_the_problem(problem: Problem) -> list[str]:
    dataset = problem.dataset
    notes = [*(f"data: {note}" for note in dataset.notes), *problem.victim.notes]
    if dataset.unsplit:
        notes.append(
            "the data has no split, so all cases are judged, and it is not known which of them the "
            "model was trained on. Name a split with ga.load_dataset(..., split=...)"
        )
    elif dataset.drawn and not (problem.recipe.is_trained_here or problem.stage.needs_training):
        notes.append("ga.load_dataset drew the split, which holds only for a model trained on it")
    threshold = problem.keywords.threshold
    is_a_logit = problem.victim.form.has_lone_logits and problem.victim.form.threshold is None
    if threshold is not None and is_a_logit and 0 < threshold < 1:
        notes.append(
            "the threshold is on the model's own output, a logit. "
            f"As a probability, it is {expit(threshold):.3g}"
        )
    graph = problem.victim.dataset.graph
    if (
        problem.threat.rules.add
        and WEIGHT in graph.value_keys
        and problem.keywords.new_edge is None
    ):
        weights, new = graph.arcs.values[WEIGHT], graph.new_edge.row[WEIGHT].max()
        notes.append(f"a new edge weighs {new:.3g} unless new_edge says otherwise")
        if weights.size:
            notes[-1] += f", and the graph's own weigh {weights.min():.3g} to {weights.max():.3g}"
    predictions = problem.predictions[dataset.y >= 0]
    if len(np.unique(predictions, axis=0)) == 1:
        notes.append("the victim predicts one class for every case, so its robustness means little")
    return notes


def _blind_accuracy(problem: Problem, judged: np.ndarray) -> float | None:
    """Of an MLP on the features, which is a GCN on no edges."""
    if problem.keywords.threshold is not None:
        return None  # the MLP would decide elsewhere
    dataset = problem.dataset.with_pairs(no_flips())
    if dataset.unsplit and not len(judged := np.intersect1d(judged, dataset.test)):
        return None  # it would be scored on its own training cases
    model = problem.recipe.plain_gcn().retrain(dataset, problem.victim_seed, keep=True)
    return model.accuracy(dataset, judged)


@functools.cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES}
