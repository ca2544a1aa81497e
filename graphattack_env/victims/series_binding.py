"""From a function `f(window, adjacency)` to a `Victim`, with the figures that its goal needs."""

from dataclasses import replace
from typing import Any

import numpy as np

from graphattack_env.core.label_kinds import LabelKind
from graphattack_env.core.series import VAL
from graphattack_env.data.dataset import Dataset
from graphattack_env.data.series.cases import with_cases, with_planted_faults
from graphattack_env.victims.backends.backend import Forms
from graphattack_env.victims.model import Model
from graphattack_env.victims.outputs import LOGITS, VALUES, OutputForm, UnusableModel
from graphattack_env.victims.probe import probe
from graphattack_env.victims.series.on_windows import OnWindows
from graphattack_env.victims.victim import Victim

MOST_WINDOWS = 512  # of the validation part, from which the typical errors are found
LEAST_ERROR = 1e-3  # standard deviations, or rounding would break a sensor that is never wrong
QUIET_PERCENT = 95  # of the normal validation windows raise no alarm


def bind_series(name: str, module: OnWindows, dataset: Dataset) -> Victim:
    calibrate = _with_errors if dataset.kind == LabelKind.VALUES else _with_threshold
    dataset, form, note = calibrate(module, dataset)
    model = Model.of_ours(module, dataset)
    if module.network is None:
        probe(model, dataset)
    task: Any = dataset.task
    is_smooth = module.network is not None or any(map(module.has_slopes, task.windows[-4:]))
    forms = Forms(model, differentiable=module if is_smooth else None)
    return Victim(name, dataset, forms, notes=(*module.call.notes, note), form=form)


def _with_errors(module: OnWindows, dataset: Dataset) -> tuple[Dataset, OutputForm, str]:
    """A sensor's typical error is the median size of its errors on the validation part."""
    series: Any = dataset.given.series
    task: Any = dataset.task
    ends = series.ends(VAL, task.horizon)
    ends = ends[:: -(-len(ends) // MOST_WINDOWS)]
    truth = series.observed[ends + task.horizon]
    misses = np.ma.masked_invalid(np.abs(_outputs(module, series.windows(ends)) - truth))
    errors = np.ma.median(misses, axis=0).filled(np.nan)
    usual_share = np.nanmedian(errors / series.scale)  # for a sensor without a reading there
    errors = np.where(np.isnan(errors), usual_share * series.scale, errors)
    errors = np.maximum(errors, LEAST_ERROR * series.scale)
    module.errors, varying = module.tensor(errors), errors[~series.is_constant]
    note = (
        f"the typical errors on the validation part are {varying.min():.3g} to {varying.max():.3g}"
    )
    if task.horizon:
        note += f", for the forecast of step {task.horizon} after the window"
    task = replace(task, errors=errors)
    return replace(dataset, task=task), OutputForm(VALUES, columns=1), note


def _with_threshold(module: OnWindows, dataset: Dataset) -> tuple[Dataset, OutputForm, str]:
    """Only alarms can be hidden, so those before the test part are what an agent learns from.

    They are false alarms, planted faults, and the first two thirds of the validation part's. All
    windows after those validate.
    """
    dataset = with_planted_faults(dataset)
    task: Any = dataset.task
    train, val = dataset.train, dataset.val
    train_scores, val_scores = (_outputs(module, task.windows[part])[:, 0] for part in (train, val))
    is_normal = dataset.y[val] != 1
    if not is_normal.any():
        raise ValueError("the validation part has no normal window to set the threshold by")
    threshold = float(np.percentile(val_scores[is_normal], QUIET_PERCENT))
    alarms = val[val_scores >= min(threshold, np.sort(val_scores)[-2])]
    early = alarms[: 2 * len(alarms) // 3]
    learnt = np.append(train[train_scores > threshold], early)
    dataset = with_cases(dataset, learnt, val[val > early[-1]])
    note = (
        f"unless threshold says otherwise, an alarm is a score above {threshold:.4g}, which "
        f"{100 - QUIET_PERCENT}% of the normal validation windows have"
    )
    return dataset, OutputForm(LOGITS, columns=1, threshold=threshold), note


def _outputs(module: OnWindows, windows: np.ndarray) -> np.ndarray:
    if not np.isfinite(outputs := module.on_clean_graph(windows)).all():
        raise UnusableModel("the model returns NaN or infinity")
    return outputs
