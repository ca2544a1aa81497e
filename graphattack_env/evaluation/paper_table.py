"""A study's accuracies as a paper prints them: what is constant goes into the caption."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from graphattack_env.evaluation.axes import AXES
from graphattack_env.evaluation.entry import DONE, REFUSED, Entry, grouped, reports_of, rival_groups
from graphattack_env.evaluation.layout import MODEL, Layout
from graphattack_env.evaluation.summary import half_interval
from graphattack_env.evaluation.verdicts import is_adaptive, worst_case
from graphattack_env.evaluation.words import NO_SPLIT, budget_in_words

CLEAN = "clean"  # in place of a budget
MLP = "MLP, no edges"
HEADINGS = {axis: axis.capitalize() for axis in AXES} | {"dataset": "Data set"}
Key = tuple[Any, ...]  # a value for each axis of one side


@dataclass(frozen=True)
class Score:
    """One cell, in percent."""

    mean: float = math.nan
    interval: float = math.nan
    certified: float = math.nan  # where some of it is, but not all
    status: str = ""  # unless all its seeds are done
    is_exact: bool = False
    lacks_adaptive_attack: bool = False
    is_best: bool = False

    @classmethod
    def of(cls, shares: Sequence[float], **others: Any) -> "Score":
        percents = 100 * np.array(shares)
        return cls(round(float(percents.mean()), 1), half_interval(percents), **others)


class PaperTable(NamedTuple):
    corner: list[str]  # the headings above the names of the rows
    columns: list[list[str]]  # for each column, its heading at each level
    rows: list[tuple[list[str], list[Score]]]
    caption: str


def paper_table(title: str, entries: list[Entry], layout: Layout) -> PaperTable:
    varied = {axis for axis in AXES if len(grouped(entries, [axis])) > 1}
    rows, columns = layout.sides(varied)
    axes = [*rows, *columns]
    scores = {_key(cell[0], axes): _attacked(cell) for cell in grouped(entries, axes)}
    if "budget" in axes:
        others = [axis for axis in axes if axis != "budget"]
        for cell in grouped(entries, others):
            scores[_key(cell[0]._replace(budget=CLEAN), axes)] = _clean(cell)
    scores = _with_the_best(scores, axes, varied)

    row_keys, column_keys = _keys(entries, rows), _keys(entries, columns)
    if rows[-1] in MODEL:
        row_keys, blind = _with_mlp_rows(entries, rows, columns, row_keys, column_keys)
        scores |= blind

    def names(key: Key, side: list[str]) -> list[str]:
        return [_name(axis, value, layout) for axis, value in zip(side, key, strict=True)]

    constants = [axis for axis in AXES if axis not in (*axes, *varied)]
    facts = [f"{HEADINGS[a]}: {_name(a, getattr(entries[0], a), layout)}." for a in constants]
    if "attack" in varied and "attack" not in axes:
        attacks = ", ".join(dict.fromkeys(entry.attack for entry in entries))
        facts.append(f"For each case, the worst of the attacks: {attacks}.")
    sentences = [title.rstrip(".") + ".", _what_is_shown(entries), *facts, _threat(entries)]
    return PaperTable(
        corner=[HEADINGS[axis] for axis in rows],
        columns=[names(key, columns) or ["Accuracy"] for key in column_keys],
        rows=[
            (names(row, rows), [scores.get((*row, *column), Score()) for column in column_keys])
            for row in row_keys
        ],
        caption=" ".join(filter(None, [*sentences, *_legend(scores, varied)])),
    )


def _key(entry: Entry, axes: Sequence[str]) -> Key:
    """A budget of 1 move and one of 1.0, all the edges, must not be equal."""
    values = (getattr(entry, axis) for axis in axes)
    return tuple(value if isinstance(value, str) else (type(value), value) for value in values)


def _keys(entries: list[Entry], side: list[str]) -> list[Key]:
    """In the order of the study file, with a clean figure before the budgets."""
    both = [one for entry in entries for one in (entry._replace(budget=CLEAN), entry)]
    orders = [list(dict.fromkeys(_key(entry, [axis])[0] for entry in both)) for axis in side]
    keys = {_key(entry, side) for entry in both}
    return sorted(keys, key=lambda key: list(map(list.index, orders, key)))


def _attacked(cell: list[Entry]) -> Score:
    """Of the seeds that have all their attacks. A missing one would flatter the victim."""
    seeds = [[e for e in rivals if e.status != REFUSED] for rivals in rival_groups(cell)]
    whole = [reports_of(seed) for seed in seeds if {entry.status for entry in seed} == {DONE}]
    if not whole:
        statuses = {entry.status for seed in seeds for entry in seed} - {DONE}
        return Score(status=min(statuses, default=REFUSED))
    worst = [reports[0] if len(reports) == 1 else worst_case(reports) for reports in whole]
    is_exact = all(
        one.exact or one.certified_accuracy == one.attacked_accuracy > 0 for one in worst
    )
    certified = 100 * float(np.mean([report.certified_accuracy for report in worst]))
    is_defended = any(report.against_defense for report in whole[0])
    return Score.of(
        [report.attacked_accuracy for report in worst],
        certified=certified if certified and not is_exact else math.nan,
        status="" if len(whole) == len(seeds) else f"{len(whole)} of {len(seeds)} seeds",
        is_exact=is_exact,
        lacks_adaptive_attack=is_defended and not all(any(map(is_adaptive, r)) for r in whole),
    )


def _clean(cell: list[Entry]) -> Score:
    by_seed = {e.seed: e.report.clean_accuracy for e in cell if e.report is not None}
    return Score.of(list(by_seed.values()), is_exact=True) if by_seed else Score()


def _with_the_best(scores: dict[Key, Score], axes: list[str], varied: set[str]) -> dict[Key, Score]:
    """The most accurate of the victims and defenses, or if there is one the strongest attack."""
    rivals, sign = (MODEL, 1) if varied & set(MODEL) else (("attack",), -1)
    contests: dict[Key, list[Key]] = {}
    for key, score in scores.items():
        if not (math.isnan(score.mean) or (sign < 0 and CLEAN in key)):
            shared = tuple(v for axis, v in zip(axes, key, strict=True) if axis not in rivals)
            contests.setdefault(shared, []).append(key)
    marked = dict(scores)
    for keys in (keys for keys in contests.values() if len(keys) > 1):
        best = max(sign * scores[key].mean for key in keys)
        marked |= {
            k: replace(scores[k], is_best=True) for k in keys if sign * scores[k].mean == best
        }
    return marked


def _with_mlp_rows(
    entries: list[Entry], rows: list[str], columns: list[str], keys: list[Key], across: list[Key]
) -> tuple[list[Key], dict[Key, Score]]:
    """A row below each group of victims and defenses, and its cells."""
    accuracies: dict[str, dict[int, float]] = {}
    for entry in entries:
        if entry.report is not None and entry.report.mlp_accuracy is not None:
            accuracies.setdefault(entry.dataset, {})[entry.seed] = entry.report.mlp_accuracy
    depth = min(rows.index(axis) for axis in MODEL if axis in rows)
    longer, scores = [], {}
    for key, following in zip(keys, [*keys[1:], None], strict=True):
        longer.append(key)
        if following is not None and following[:depth] == key[:depth]:
            continue
        blind = (*key[:depth], MLP, *[""] * (len(rows) - depth - 1))
        for column in across:
            place = dict(zip([*rows, *columns], (*blind, *column), strict=True))
            if by_seed := accuracies.get(place.get("dataset", entries[0].dataset)):
                scores[*blind, *column] = Score.of(list(by_seed.values()), is_exact=True)
        if any((*blind, *column) in scores for column in across):
            longer.append(blind)
    return longer, scores


def _name(axis: str, value: Any, layout: Layout) -> str:
    budget = value[1] if isinstance(value, tuple) else value
    if axis != "budget":
        return value
    if budget in (CLEAN, ""):
        return budget.capitalize()
    return layout.budget_names.get(str(budget)) or budget_in_words(budget, briefly=True)


def _what_is_shown(entries: list[Entry]) -> str:
    seeds, reports = len({entry.seed for entry in entries}), reports_of(entries)
    split = reports[0].split if reports else NO_SPLIT
    cases = "" if split == NO_SPLIT else f" on the {split} split"
    mean = f": the mean of {seeds} seeds ± half of its 95% interval" if seeds > 1 else ""
    shares = any(isinstance(entry.budget, float) for entry in entries)
    sentences = [f"Accuracy in percent{cases}{mean}."]
    if counts := dict.fromkeys(f"{report.targets:,}" for report in reports):
        sentences.append(f"Cases judged: {' or '.join(counts)}.")
    if shares:
        sentences.append("Budgets in % are shares of the edges.")
    return " ".join(sentences)


def _threat(entries: list[Entry]) -> str:
    """Data sets may differ in it, as in their thresholds."""
    threats = (r.wording.threat_in_words(with_feedback=False) for r in reports_of(entries))
    return " Or: ".join(dict.fromkeys(threats))


def _legend(scores: dict[Key, Score], varied: set[str]) -> list[str]:
    shown = [score for score in scores.values() if not math.isnan(score.mean)]
    best = "the most accurate" if varied & set(MODEL) else "the strongest attack"
    legend = {
        f"Bold: {best}.": any(score.is_best for score in shown),
        "In brackets: the certified accuracy, below which no attack can go.": any(
            not math.isnan(score.certified) for score in shown
        ),
        "†: no adaptive attack ran, so the true worst case may be far lower.": any(
            score.lacks_adaptive_attack for score in shown
        ),
        "Every worst case is exact.": bool(shown) and all(score.is_exact for score in shown),
    }
    return [sentence for sentence, applies in legend.items() if applies]
