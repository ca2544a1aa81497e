"""The means of a study as a grid of text, with the worst case below each setting's attacks."""

import math

import pandas as pd

from graphattack_env.evaluation.axes import AXES, SETTING_AXES
from graphattack_env.evaluation.entry import DONE
from graphattack_env.evaluation.grid import Grid
from graphattack_env.evaluation.metrics import shown
from graphattack_env.evaluation.report import WORST_CASE
from graphattack_env.evaluation.summary import ATTACKER, Row


def summary_grid(table: pd.DataFrame) -> Grid:
    """`table` is what `means_over_seeds` returns."""
    axes = list(AXES)
    if set(table["defense"]) == {"none"}:
        axes.remove("defense")
    words, numbers = [], []
    for _, setting in table.groupby(list(SETTING_AXES), sort=False):
        attacks = setting.to_dict("records")
        for row in attacks:
            words.append(_words(row, [*axes, *ATTACKER]))
            numbers.append(_numbers(row))
        if len(attacks) > 1 and any(row["seeds"] for row in attacks):
            words.append(_words(attacks[0], axes) | {"attack": WORST_CASE})
            numbers.append(_worst_case_numbers(attacks))
        # All attacks of a setting have the same area, so only its last line shows it.
        numbers[-1]["area over MLP"] = _percent(attacks[0], "area_over_mlp")
    return Grid.of(words, numbers)


def _words(row: Row, names: list[str]) -> dict[str, str]:
    return {name.replace("_", " "): "" if pd.isna(row[name]) else row[name] for name in names}


def _numbers(row: Row) -> dict[str, str]:
    seeds, is_bounded = str(row["seeds"]), row["certified_accuracy"] > 0 and not row["exact"]
    if row["seeds"] == 0:
        accuracy = row["status"]
    else:
        accuracy = _percent(row, "attacked_accuracy")
        if row["exact"]:
            accuracy = f"exact {accuracy}"
        if row["status"] != DONE:
            seeds += f" ({row['status']})"
    return {
        "seeds": seeds,
        "targets": _formatted(row, "targets", ",.0f"),
        "clean %": _percent(row, "clean_accuracy"),
        "certified %": _percent(row, "certified_accuracy") if is_bounded else "",
        "accuracy %": accuracy,
        "success %": _percent(row, "success_rate"),
        "share %": _percent(row, "share"),
        "AUC": _before_and_after(row, "auc"),
        "MAE": _before_and_after(row, "mae"),
        "edits": _formatted(row, "edits", ",.1f"),
        "queries": _formatted(row, "queries", ",.1f"),
        "in training": _formatted(row, "training_queries", ",.0f")
        if row["training_queries"]
        else "",
        "MLP %": _percent(row, "mlp_accuracy"),
        "area over MLP": "",
    }


def _worst_case_numbers(attacks: list[Row]) -> dict[str, str]:
    """Every attack's row holds the worst case of its own seeds. Take the row with the most."""
    fullest = max(attacks, key=lambda row: row["seeds"])
    is_exact = any(row["exact"] and row["seeds"] == fullest["seeds"] for row in attacks)
    bound = "exact" if is_exact else "at most"
    return {
        "seeds": str(fullest["seeds"]),
        "targets": _formatted(fullest, "targets", ",.0f"),
        "accuracy %": f"{bound} {_percent(fullest, 'worst_case_accuracy')}",
    }


def _before_and_after(row: Row, name: str) -> str:
    figures = [shown(name, row[f"{side}_{name}"]) for side in ("clean", "attacked")]
    return " to ".join(filter(None, figures))


def _formatted(row: Row, name: str, form: str) -> str:
    return "" if pd.isna(row[name]) else format(row[name], form)


def _percent(row: Row, name: str) -> str:
    """Such as "81.5", or "81.5 ± 1.2" if the mean has an interval."""
    if pd.isna(row[name]):
        return ""
    mean = f"{100 * row[name]:.1f}"
    interval = row.get(f"{name}_ci", math.nan)
    return mean if pd.isna(interval) else f"{mean} ± {100 * interval:.1f}"
