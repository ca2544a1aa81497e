"""Reports as JSON files."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from graphattack_env.core.storage import read_versioned, write_versioned
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.single import problem_of
from graphattack_env.evaluation.report import Case, Report, Tally

FORMAT, VERSION = "graphattack-report", 1
SUMMARY = ("clean_accuracy", "attacked_accuracy", "successes")


def save_report(report: Report, path: str | Path) -> None:
    names = (*SUMMARY, *(field.name for field in fields(Report)))
    content = {name: getattr(report, name) for name in names}
    content["cases"] = [
        {name: value for name, value in vars(case).items() if name != "problem"}
        | {"fooled": case.fooled}
        for case in content.pop("cases")
    ]
    try:
        write_versioned(path, FORMAT, VERSION, content)
    except TypeError as error:
        raise TypeError(
            f"to be saved, ids and labels must be text, numbers or tuples: {error}"
        ) from None


def load_report(path: str | Path, env: Any = None) -> Report:
    """Read a saved report. With the `env` that it is about, its cases can be drawn and exported."""
    return load_report_on(path, None if env is None else problem_of(env))


def load_report_on(path: str | Path, problem: Problem | None) -> Report:
    content = read_versioned(path, FORMAT, VERSION)
    try:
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


def _case(stored: dict[str, Any], problem: Problem | None) -> Case:
    values = {name: _tuples(value) for name, value in stored.items() if name != "fooled"}
    values |= {"edits": list(values["edits"]), "tally": Tally(*values["tally"])}
    return Case(problem=problem, **values)


def _tuples(value: Any) -> Any:
    """Ids are hashable, so a list in the file was a tuple."""
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
