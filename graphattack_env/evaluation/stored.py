"""Reading the JSON files that `Report.save` writes."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from graphattack_env.core.feature_row import FeatureRow
from graphattack_env.core.storage import read_versioned
from graphattack_env.core.traits import Mismatch
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.single import problem_of
from graphattack_env.envs.table import find_row
from graphattack_env.evaluation.metrics import Prediction
from graphattack_env.evaluation.report import FORMAT, VERSION, Case, Report, Tally


def load_report(path: str | Path, env: Any = None) -> Report:
    """Read a saved report. With the `env` that it is about, its cases can be drawn and exported."""
    return load_report_on(path, None if env is None else problem_of(env))


def load_report_on(path: str | Path, problem: Problem | None) -> Report:
    content = read_versioned(path, FORMAT, VERSION)
    try:
        if content["format_version"] == 1:
            content |= _missing_in_version_1(content["setting"])
        if content["format_version"] < 3:
            _add_missing_in_version_2(content)
        content["bystanders"] = [Prediction(*one) for one in as_tuples(content["bystanders"])]
        content["classes"] = list(as_tuples(content["classes"]))
        content["cases"] = [_case(case, problem) for case in content["cases"]]
        content["nodes"] = content["nodes"] and list(as_tuples(content["nodes"]))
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
    directed = report.setting["threat"].get("directed", False)
    if directed != problem.dataset.graph.directed:
        flipped = "single arcs" if directed else "undirected edges"
        raise Mismatch(f"these edits are of {flipped}, so they need directed={directed}")
    new_edge = report.setting["threat"].get("new_edge")
    adds = any(edit[0] == "add" for case in report.cases for edit in case.edits)
    if adds and new_edge != problem.threat_settings().get("new_edge"):
        raise Mismatch(f"the edges that these edits add need new_edge={new_edge}")
    if ("inject" in report.setting["threat"]) != problem.injects:
        raise Mismatch(f"these edits are for {report.setting['env']}, whose moves differ")
    if report.task != problem.task.name:
        raise Mismatch(f"these edits are for {report.setting['env']}, whose cases differ")


def _missing_in_version_1(setting: dict[str, Any]) -> dict[str, Any]:
    row = find_row(setting["env"])
    others = ["feature_flips"] if setting["threat"]["feature_flips"] else []
    return {"task": row.task, "moves": [row.move, *others]}


def _add_missing_in_version_2(content: dict[str, Any]) -> None:
    """It kept no outputs, and named the classes only where a case had them."""
    keys, cases = ("label", "clean_label", "attacked_label"), content["cases"]
    seen = {as_tuples(case[key]) for case in cases for key in keys} - {None}
    content |= {"bystanders": [], "label_kind": "classes", "classes": sorted(seen, key=_sort_key)}
    for case in cases:
        case |= {"clean_output": None, "attacked_output": None, "members": []}
        case["correct"] = case["label"] == case["clean_label"]
        case["certified"] = content["exact"] and case["correct"] and not case["fooled"]


def _sort_key(label: Any) -> tuple[bool, Any]:
    """As classes are numbered. The history's "no link" comes before "link"."""
    return label != "no link", (0, label) if isinstance(label, int | float) else (1, str(label))


def _case(stored: dict[str, Any], problem: Problem | None) -> Case:
    values = {name: as_tuples(value) for name, value in stored.items()}
    values |= {"edits": list(map(_edit, values["edits"])), "tally": Tally(*values["tally"])}
    values["members"] = tuple(Prediction(*one) for one in values["members"])
    return Case(problem=problem, **values)


def _edit(stored: tuple[Any, ...]) -> tuple[Any, ...]:
    word, node, features = stored
    if word != "inject":
        return stored
    return word, node, FeatureRow(**{name: as_tuples(part) for name, part in features.items()})


def as_tuples(value: Any) -> Any:
    """Ids are hashable, so a list in the file was a tuple."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value
