"""Handing an attack what its knowledge allows, and nothing more."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from graphattack_env.agents.planning import proposals
from graphattack_env.agents.pretrained import load_pretrained, served_environments
from graphattack_env.attacks.attack import AttackContext, Insight, Knowledge, Proposer
from graphattack_env.certificates.verifier import Verifier
from graphattack_env.core.settings import Count, check
from graphattack_env.core.traits import Mismatch, Trait
from graphattack_env.data.dataset import Dataset
from graphattack_env.defenses.adaptive import adaptive_attacks
from graphattack_env.defenses.kinds import Purifier
from graphattack_env.envs.problem import Problem
from graphattack_env.evaluation.attackers import NamedAttack
from graphattack_env.stages.evasion import Evasion
from graphattack_env.threats.oracle import Oracle
from graphattack_env.victims.gradients import WhiteBox
from graphattack_env.victims.victim import Victim

MOST_ALLOW_CALLS = 10_000  # for a case, since each runs the user's code
PLANS = 16  # of the pretrained agent, for a case


def context_for(
    problem: Problem,
    named: NamedAttack,
    judged: np.ndarray,
    targets: np.ndarray,
    seed: int,
    max_queries: int | None,
) -> AttackContext:
    """For attacking the targets among some judged cases. An attack gets it through `as_seen`."""
    check(Count, seed=seed)
    check(Count | None, max_queries=max_queries)
    knowledge, looks_inside = named.attack.knowledge, named.attack.looks_inside
    oracle = problem.oracle(judged, max_queries if knowledge == Knowledge.BLACK_BOX else 0)
    if looks_inside:
        oracle = Oracle(problem.threat, oracle.task, problem.goal, problem.scorer, "scores")
    dataset = problem.dataset
    data = replace(dataset.without_labels(), given=dataset.given.forms_alone())
    if knowledge == Knowledge.GRAY_BOX or (looks_inside and problem.stage.needs_training):
        known = _to_learn_from(problem, judged)
        data = data.with_truth(known.train, known.truth[known.train])
    context = AttackContext(problem.threat, targets, oracle, seed, data)
    if not named.attack.needs_gradients:
        return context
    white_box = None if named.transfer else _white_box(problem, problem.victim)
    if looks_inside:
        context = replace(context, insight=_insight(problem, white_box))
    if white_box is not None:
        return replace(context, white_box=white_box)
    if not problem.recipe.has_stand_in:
        if looks_inside:
            return context
        lack = "another model's gradients" if named.transfer else "gradients for the matrix"
        raise Mismatch(f"{named.name} needs {lack}, and there are none; use auto or greedy")
    return replace(context, white_box=_stand_in(problem, judged, named.transfer), transfer=True)


def as_seen(context: AttackContext) -> Iterator[AttackContext]:
    """The context in the turns that its task asks for, each with no more than is visible then."""
    for task, targets in context.task.visible(context.targets):
        if task is context.task:
            yield replace(context, targets=targets)
            continue
        threat, white_box = replace(context.threat, task=task), context.white_box
        if white_box is not None:
            x = white_box.x[: task.graph.num_nodes].clone()
            white_box = replace(
                white_box, task=task.on(white_box.task.graph.first_parts(task.graph.num_parts)), x=x
            )
        insight = context.insight
        yield replace(
            context,
            insight=insight and replace(insight, oracle=insight.oracle.narrowed(threat)),
            threat=threat,
            targets=targets,
            oracle=context.oracle.narrowed(threat),
            data=context.data.narrowed(task),
            white_box=white_box,
        )


def _insight(problem: Problem, white_box: WhiteBox | None) -> Insight:
    victim, threat, retrains = problem.victim, problem.threat, problem.stage.needs_training
    injects = problem.injects
    queries = victim.queries_a_case(bool(threat.other_moves), injects)
    return Insight(
        oracle=Oracle(threat, problem.dataset.task, problem.goal, victim, "scores"),
        queries=queries if threat.allow is None else min(queries, MOST_ALLOW_CALLS),
        has_margins=victim.form.kind != "labels",
        retrains=retrains,
        verifier=None if retrains or injects else Verifier.of(victim, problem.goal),
        adaptive=() if white_box is None or injects else adaptive_attacks(white_box),
        pretrained=_pretrained_plans(problem),
    )


def _pretrained_plans(problem: Problem) -> Proposer | None:
    """For nodes, the agent finds nothing that exact margins do not."""
    follows_margins = problem.task.labels == "node" and problem.victim.form.kind != "labels"
    if follows_margins or problem.row.name not in served_environments():
        return None
    if Trait.EDGE_MOVES not in problem.threat.traits:
        return None
    agent = load_pretrained(problem.row.name, problem.keywords.feedback)

    def propose(context: AttackContext, target: int) -> list[np.ndarray]:
        (plan,) = proposals(agent, problem.game, context.oracle, np.array([target]), PLANS)
        return [flips for flips in plan.ranked if len(flips)]

    return propose


def _to_learn_from(problem: Problem, judged: np.ndarray) -> Dataset:
    """The data with the victim's prediction for each training label that is under judgement."""
    dataset = problem.dataset
    learnt = np.append(dataset.train, dataset.val)
    hidden = learnt if dataset.unsplit else np.intersect1d(learnt, judged)
    if not len(hidden):
        return dataset
    dataset = dataset.with_truth(hidden, problem.predictions[hidden])
    train, val = (cases[dataset.y[cases] >= 0] for cases in (dataset.train, dataset.val))
    return replace(dataset, train=train, val=val)


def _white_box(problem: Problem, victim: Victim) -> WhiteBox | None:
    return WhiteBox.of(victim, problem.goal, problem.threat.varies_features)


def _stand_in(problem: Problem, judged: np.ndarray, on_purpose: bool) -> WhiteBox:
    """The victim without its defenses if that was asked for, or else a GCN like it."""
    recipe = replace(problem.recipe, stage=Evasion(), device=problem.victim.model.x.device)
    if on_purpose and recipe.defenses:
        undefended = replace(recipe, defenses=()).fit(problem.dataset, problem.victim_seed)
        if (white_box := _white_box(problem, undefended)) is not None:
            return white_box
    gcn = recipe.plain_gcn(() if on_purpose else tuple(recipe.some(Purifier)))
    victim = gcn.fit(_to_learn_from(problem, judged), problem.victim_seed + 1)
    white_box = _white_box(problem, victim)
    assert white_box is not None
    return white_box
