"""A picture of a model's output around one case of a series, clean and attacked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphattack_env.core.flips import no_flips
from graphattack_env.core.series import TEST, TRAIN, VAL, Series
from graphattack_env.envs.figures import short_text
from graphattack_env.envs.problem import Problem
from graphattack_env.tasks.series import AlarmTask, ForecastTask, SeriesTask, VariableTask

AROUND = 30  # windows on each side of the case's
CLEAN, ATTACKED, TRUTH = "#0b5fa5", "#c4161c", "0.45"


class _Around:
    """The windows near one case, with the model's output for each, under no edits and under its."""

    def __init__(self, problem: Problem, target: int, flips: np.ndarray) -> None:
        assert problem.dataset.given.series is not None
        self.problem, self.target, self.is_edited = problem, target, len(flips) > 0
        self.series: Series = problem.dataset.given.series
        assert isinstance(problem.task, SeriesTask)
        self.task = problem.task
        self.end = int(self.task.ends[target])
        ends = np.concatenate(
            [self.series.ends(part, self.task.horizon) for part in (TRAIN, VAL, TEST)]
        )
        self.ends = ends[np.abs(ends - self.end) <= AROUND]
        self.own = int(self.ends.searchsorted(self.end))
        self.clean, self.attacked = self._outputs(no_flips()), self._outputs(flips)

    def _outputs(self, flips: np.ndarray) -> np.ndarray:
        case, model = np.array([self.target]), self.problem.victim.model
        subgraph, row = self.task.subgraph(case, flips), self.task.output_rows(case)[0]
        windows = self.series.windows(self.ends)
        windows[self.own] = self.task.windows[self.target]  # which may have a planted fault
        inputs = (subgraph._replace(x=window.T) for window in windows)
        return np.array([model.numpy(one)[row, -1] for one in inputs])

    def draw(self, axes: Any, places: np.ndarray, **style: Any) -> None:
        sides = [("clean", self.clean, CLEAN), ("attacked", self.attacked, ATTACKED)]
        for name, outputs, colour in sides[: 1 + self.is_edited]:
            axes.plot(places, outputs, color=colour, label=name, **style)
            axes.plot(
                places[self.own], outputs[self.own], "*", color=colour, markersize=14, mec="white"
            )

    def draw_tolerance(self, axes: Any, place: float) -> None:
        clean, goal = self.problem.victim.clean[[self.target]], self.problem.goal
        tolerance = goal.margins(clean, goal.predict(clean))[0]
        axes.errorbar(
            place,
            self.clean[self.own],
            tolerance,
            color="0.1",
            capsize=4,
            linestyle="",
            label="tolerance",
        )

    @property
    def sensor(self) -> int:
        return int(self.task.sensors[self.target, 0])

    @property
    def sensor_name(self) -> str:
        return short_text(self.series.sensors[self.sensor])


def _draw_forecast(axes: Any, around: _Around) -> None:
    horizon = around.task.horizon
    steps = np.arange(around.ends[0], around.ends[-1] + horizon + 1)
    axes.plot(
        steps - around.end,
        around.series.observed[steps, around.sensor],
        color=TRUTH,
        linewidth=1,
        label="observed",
    )
    axes.axvspan(0.5 - around.series.window, 0.5, color="0.93", label="its window")
    around.draw(axes, around.ends - around.end + horizon)
    around.draw_tolerance(axes, horizon)
    axes.set_xlabel(f"steps after the window; each forecast is made {horizon} earlier")
    axes.set_ylabel(f"sensor {around.sensor_name}", parse_math=False)


def _draw_alarm(axes: Any, around: _Around) -> None:
    steps, labels = around.ends - around.end, around.series.labels
    around.draw(axes, steps)
    axes.axhline(
        around.problem.goal.cut, color="0.1", linestyle="--", linewidth=1, label="threshold"
    )
    if labels is not None and (is_true := labels[around.ends] == 1).any():
        spans = [(step - 0.5, 1) for step in steps[is_true]]
        everywhere = axes.get_xaxis_transform()
        axes.broken_barh(
            spans,
            (0, 1),
            transform=everywhere,
            color="0.93",
            linewidth=0,
            zorder=0,
            label="true anomaly",
        )
    axes.set(xlabel="steps after the case", ylabel="score")


def _draw_variable(axes: Any, around: _Around) -> None:
    truth = around.series.values[around.ends, around.sensor]
    axes.plot(*[[truth.min(), truth.max()]] * 2, color=TRUTH, linewidth=1, label="no error")
    around.draw(axes, truth, marker=".", linestyle="")
    around.draw_tolerance(axes, truth[around.own])
    axes.set_xlabel(
        f"variable {around.sensor_name}, in this sample and those near it", parse_math=False
    )
    axes.set_ylabel("predicted from its parents")


PANELS: dict[str, Callable[[Any, _Around], None]] = {
    ForecastTask.name: _draw_forecast,
    AlarmTask.name: _draw_alarm,
    VariableTask.name: _draw_variable,
}


def draw_outputs(axes: Any, problem: Problem, target: int, flips: np.ndarray) -> None:
    """The case has a star. Its edits are kept for the windows around it."""
    PANELS[problem.task.name](axes, _Around(problem, target, flips))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
