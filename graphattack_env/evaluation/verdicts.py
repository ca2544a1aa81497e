"""What several attacks on the same cases show together."""

from collections.abc import Sequence
from dataclasses import replace

from graphattack_env.attacks.attack import Knowledge
from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.evaluation.metrics import harm
from graphattack_env.evaluation.report import WORST_CASE, Case, Report

BY_GRADIENTS = (Knowledge.WHITE_BOX, Knowledge.TRANSFER)
BY_TRIAL = (Knowledge.BLACK_BOX, Knowledge.NONE)


def worst_case(reports: Sequence[Report]) -> Report:
    """For each case, the edits of the attack that did most harm, or none if all of them helped."""
    rivals = zip(*(report.cases for report in reports), strict=True)
    kind, names = LabelKind(reports[0].label_kind), reports[0].classes

    def mildness(case: Case) -> tuple[int, float]:
        return case.tally.after, -sum(harm(kind, one, names) for one in case.predictions)

    def worst(same: Sequence[Case]) -> Case:
        case = min(same, key=mildness)
        return replace(case, certified=not case.fooled and any(one.certified for one in same))

    cases = list(map(worst, rivals))
    blank = dict.fromkeys(("against_defense", "degree_shift", "homophily_shift"))
    return replace(
        reports[0],
        attack=WORST_CASE,
        knowledge=str(Knowledge.ALL),
        exact=any(report.exact for report in reports),
        cases=[case.unedited() if case.tally.after > case.tally.before else case for case in cases],
        seconds=sum(report.seconds for report in reports),
        training_queries=sum(report.training_queries for report in reports),
        learning_curve=[],
        notes=_not_adaptive(reports),
        **blank,  # type: ignore[arg-type]
    )


def beaten_by(report: Report, rivals: Sequence[Report]) -> Report | None:
    """For an attack that follows gradients, the strongest one that does better without them."""
    if report.knowledge not in BY_GRADIENTS:
        return None
    better = [
        rival
        for rival in rivals
        if rival.knowledge in BY_TRIAL
        and rival.successes > 0
        and (rival.successes > report.successes or rival.tally.after < report.tally.after)
    ]
    return min(better, key=lambda rival: rival.tally.after, default=None)


def warnings(reports: Sequence[Report]) -> list[str]:
    """Signs that some figures flatter the victim."""
    beaten = [
        f"{rival.attack} beats {report.attack} without gradients, so the figure of "
        f"{report.attack} overstates the victim's robustness"
        for report in reports
        if (rival := beaten_by(report, reports)) is not None
    ]
    return beaten + _not_adaptive(reports) + _contradictions(reports)


def _contradictions(reports: Sequence[Report]) -> list[str]:
    rivals = zip(*(report.cases for report in reports), strict=False)
    count = sum({"broken", "certified"} <= {case.verdict for case in same} for same in rivals)
    warning = f"{count:,} certified cases were broken, so no certificate here can be trusted"
    return [warning] if count else []


def _not_adaptive(reports: Sequence[Report]) -> list[str]:
    if not reports or any(map(is_adaptive, reports)):
        return []
    return ["no adaptive attack ran, so the true worst case may be far lower"]


def is_adaptive(report: Report) -> bool:
    """Whether the attack used this very victim, by its gradients or by queries."""
    if report.against_defense is not None:
        return report.against_defense == "adaptive"
    asked = report.training_queries > 0 or any(case.queries for case in report.cases)
    return report.exact or asked or report.knowledge == Knowledge.WHITE_BOX
