"""Reading the JSON files that `Report.save` writes."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from graphattack_env.core.storage import read_versioned
from graphattack_env.core.traits import Mismatch
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.single import problem_of
from graphattack_env.envs.table import find_row
from graphattack_env.evaluation.report import FORMAT, VERSION, Case, Report, Tally


def load_report(path: str | Path, env: Any = None) -> Report:
    """Read a saved report. With the `env` that it is about, its cases can be drawn and exported."""
    return load_report_on(path, None if env is None else problem_of(env))


def load_report_on(path: str | Path, problem: Problem | None) -> Report:
    content = read_versioned(path, FORMAT, VERSION)
    try:
        if content["format_version"] == 1:
            content |= _missing_in_version_1(content["setting"])
        content["cases"] = [_case(case, problem) for case in content["cases"]]
        content["nodes"] = content["nodes"] and list(_tuples(content["nodes"]))
        report = Report(**{field.name: content[field.name] for field in fields(Report)})
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error
    if problem is not None:
        require_same_data(report, problem)
    return report


def require_same_data(report: Report, problem: Problem) -> None:
    if report.setting["dataset_hash"] != problem.dataset.digest:
        raise ValueError(
            f"these edits were made for other data: {report.setting['dataset']} with content hash "
            f"{report.setting['dataset_hash']}, not {problem.dataset.digest}. The graph, features, "
            "labels and split must all match"
        )
    if report.task != problem.task.name:
        raise Mismatch(f"these edits are for {report.setting['env']}, whose cases differ")


def _missing_in_version_1(setting: dict[str, Any]) -> dict[str, Any]:
    row = find_row(setting["env"])
    others = ["feature_flips"] if setting["threat"]["feature_flips"] else []
    return {"task": row.task, "moves": [row.move, *others]}


def _case(stored: dict[str, Any], problem: Problem | None) -> Case:
    values = {name: _tuples(value) for name, value in stored.items()}
    values |= {"edits": list(values["edits"]), "tally": Tally(*values["tally"])}
    return Case(problem=problem, **values)


def _tuples(value: Any) -> Any:
    """Ids are hashable, so a list in the file was a tuple."""
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
