"""The figures that suit each kind of label, before an attack and after it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from graphattack_env.core.label_kinds import LabelKind

HEADINGS = {  # of those that a printed table shows
    "balanced_accuracy": "balanced",
    "recall": "recall",
    "f1": "F1",
    "auc": "AUC",
    "average_precision": "AP",
    "mae": "MAE",
}
SHARES = ("balanced_accuracy", "recall")  # which are shown as percentages


class Prediction(NamedTuple):
    """Of one node, graph or link, in the user's ids and labels. Outputs are None for labels."""

    target: Any
    label: Any
    clean_label: Any
    attacked_label: Any
    clean_output: Any
    attacked_output: Any
    correct: bool  # before the attack
    fooled: bool


class Answers(NamedTuple):
    """What a victim said of some cases, either before an attack or after it."""

    truth: list[Any]
    predicted: list[Any]
    outputs: list[Any]
    names: Sequence[Any]  # of the classes, or of the columns


def _sides(predictions: Sequence[Prediction], names: Sequence[Any]) -> dict[str, Answers]:
    def column(field: str) -> list[Any]:
        return [getattr(prediction, field) for prediction in predictions]

    return {
        side: Answers(column("label"), column(f"{side}_label"), column(f"{side}_output"), names)
        for side in ("clean", "attacked")
    }


def metrics_table(
    kind: LabelKind, predictions: Sequence[Prediction], names: Sequence[Any]
) -> pd.DataFrame:
    """A row for each metric that is defined, and the columns `clean` and `attacked`."""
    sides = _sides(predictions, names) if predictions else {}
    found = {side: METRICS[kind](answers) for side, answers in sides.items()}
    return pd.DataFrame(found, columns=["clean", "attacked"], dtype=float).dropna(how="all")


def class_table(
    kind: LabelKind, predictions: Sequence[Prediction], names: Sequence[Any]
) -> pd.DataFrame:
    """A row for each class or label, with its number of cases, its recall and its precision."""
    if kind == LabelKind.VALUES or not predictions:
        return pd.DataFrame()
    columns = {}
    for side, answers in _sides(predictions, names).items():
        has, gets = _memberships(kind, answers)
        hits = (has & gets).sum(axis=0)
        columns["cases"] = has.sum(axis=0)
        columns[f"{side}_recall"] = _ratio(hits, has.sum(axis=0))
        columns[f"{side}_precision"] = _ratio(hits, gets.sum(axis=0))
    return pd.DataFrame(columns, index=pd.Index(names, name="class", tupleize_cols=False))


def harm(kind: LabelKind, prediction: Prediction, names: Sequence[Any]) -> float:
    """How much an attack has worsened a case for the metrics that go by outputs, or 0."""
    if prediction.attacked_output is None or (kind == LabelKind.CLASSES and len(names) != 2):
        return 0.0
    before, after = np.array([prediction.clean_output, prediction.attacked_output]).reshape(
        2, 1, -1
    )
    if kind == LabelKind.VALUES:
        truth = np.array(prediction.label, float)
        return float(np.nansum(np.abs(after - truth) - np.abs(before - truth)))
    if kind == LabelKind.MULTI_LABEL:
        return float(
            (before - after)[0] @ [1 if name in prediction.label else -1 for name in names]
        )
    fall = _positive_scores(before)[0] - _positive_scores(after)[0]
    return float(fall if prediction.label == names[1] else -fall)


def shown(name: str, value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:.1%}" if name in SHARES else f"{value:.3g}" if name == "mae" else f"{value:.3f}"


def _memberships(kind: LabelKind, answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """Which classes each case has, and which it is said to have."""
    columns = {name: place for place, name in enumerate(answers.names)}

    def marks(labels: list[Any]) -> np.ndarray:
        table = np.zeros((len(labels), len(columns)), bool)
        for row, label in zip(table, labels, strict=True):
            own = label if kind == LabelKind.MULTI_LABEL else [label]
            row[[columns[name] for name in own if name in columns]] = True
        return table

    return marks(answers.truth), marks(answers.predicted)


def _of_classes(answers: Answers) -> dict[str, float]:
    """Of two classes, the second is the positive one."""
    has, gets = _memberships(LabelKind.CLASSES, answers)
    hits, sizes = (has & gets).sum(axis=0), has.sum(axis=0)
    recalls = _ratio(hits, sizes)
    found = {"accuracy": hits.sum() / len(has), "balanced_accuracy": recalls[sizes > 0].mean()}
    if len(answers.names) != 2:
        return found
    found |= {"recall": recalls[1], "precision": _ratio(hits, gets.sum(axis=0))[1]}
    if (table := _numbers(answers.outputs)) is None:
        return found
    scores = _positive_scores(table)
    return found | {
        "auc": auc(has[:, 1], scores),
        "average_precision": average_precision(has[:, 1], scores),
    }


def _positive_scores(table: np.ndarray) -> np.ndarray:
    """Probabilities are taken as they are, since their difference would round small ones away."""
    if table.shape[1] == 1 or ((table >= 0).all() and np.allclose(table.sum(axis=1), 1)):
        return table[:, -1]
    return table[:, 1] - table[:, 0]


def _of_label_sets(answers: Answers) -> dict[str, float]:
    """F1 pools all labels, and the others are means over them."""
    has, gets = _memberships(LabelKind.MULTI_LABEL, answers)
    known = np.array(
        [[name not in _unknown(truth) for name in answers.names] for truth in answers.truth]
    )
    gets &= known
    found = {
        "accuracy": float((has == gets).all(axis=1).mean()),
        "label_accuracy": float((has == gets)[known].mean()),
        "f1": float(_ratio(2 * (has & gets).sum(), has.sum() + gets.sum())),
    }
    if (scores := _numbers(answers.outputs)) is None:
        return found
    for name, metric in (("auc", auc), ("average_precision", average_precision)):
        columns = zip(has.T, scores.T, known.T, strict=True)
        found[name] = pd.Series([metric(y[rows], s[rows]) for y, s, rows in columns]).mean()
    return found


def _unknown(truth: tuple[Any, ...]) -> list[Any]:
    """A label that a case may or may not have stands in its list as `(name, None)`."""
    return [item[0] for item in truth if isinstance(item, tuple)]


def _of_values(answers: Answers) -> dict[str, float]:
    errors = np.array(answers.predicted, float) - np.array(answers.truth, float)
    return {"mae": np.nanmean(np.abs(errors)), "rmse": np.sqrt(np.nanmean(errors**2))}


METRICS: dict[LabelKind, Callable[[Answers], dict[str, Any]]] = {
    LabelKind.CLASSES: _of_classes,
    LabelKind.MULTI_LABEL: _of_label_sets,
    LabelKind.VALUES: _of_values,
}


def auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a positive case outscores a negative one. A tie counts half."""
    positives, negatives = int(is_positive.sum()), int((~is_positive).sum())
    if not positives or not negatives:
        return np.nan
    wins = rankdata(scores)[is_positive].sum() - positives * (positives + 1) / 2
    return float(wins / (positives * negatives))


def average_precision(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """The mean, over the positive cases, of the precision at a threshold of that case's score."""
    if is_positive.all() or not is_positive.any():
        return np.nan
    at_least_as_high = rankdata(-scores, "max")[is_positive]
    return float((rankdata(-scores[is_positive], "max") / at_least_as_high).mean())


def _numbers(outputs: list[Any]) -> np.ndarray | None:
    is_known = all(output is not None for output in outputs)
    return np.array(outputs, float).reshape(len(outputs), -1) if is_known else None


def _ratio(part: Any, whole: Any) -> Any:
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)
