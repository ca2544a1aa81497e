"""What several attacks on the same cases show together."""

from collections.abc import Sequence
from dataclasses import replace

from graphattack_env.attacks.job import Knowledge
from graphattack_env.evaluation.report import Report


def worst_case(reports: Sequence[Report]) -> Report:
    """For each case, the edits of the attack that did most harm."""
    rivals = zip(*(report.cases for report in reports), strict=True)
    cases = [min(same, key=lambda case: case.tally.after) for same in rivals]
    exact = any(report.exact for report in reports)
    blank = dict.fromkeys(("against_defense", "degree_shift", "homophily_shift"))
    return replace(
        reports[0],
        attack="worst case",
        knowledge="all",
        exact=exact,
        cases=cases,
        seconds=sum(report.seconds for report in reports),
        training_queries=sum(report.training_queries for report in reports),
        learning_curve=[],
        notes=[],
        **blank,  # type: ignore[arg-type]
    )


def warnings(reports: Sequence[Report]) -> list[str]:
    """Signs that the gradients mislead, so that the white-box rows flatter the victim."""
    white = [report for report in reports if report.knowledge == Knowledge.WHITE_BOX]
    if not white:
        return []
    black = (report for report in reports if report.knowledge == Knowledge.BLACK_BOX)
    return [
        f"{report.attack}, a black-box attack, beats every white-box one, so their figures "
        "overstate the victim's robustness"
        for report in black
        if not report.exact and report.successes > max(rival.successes for rival in white)
    ]
