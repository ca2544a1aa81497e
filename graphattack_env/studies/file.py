"""Reading a study file. Paths in it are relative to the file."""

import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from graphattack_env.core.naming import split_names, unknown
from graphattack_env.core.references import is_reference
from graphattack_env.core.settings import Count, check
from graphattack_env.envs.table import Row, find_row
from graphattack_env.evaluation.layout import Layout

AXES = ("datasets", "victims", "defenses", "attacks", "budgets", "seeds")
KEYWORDS = (
    *("goal", "edits", "hops", "radius", "feature_flips", "feedback"),
    *("threshold", "directed", "new_edge", "controlled", "allow"),
    *("poisoned", "victim_seed", "output", "window", "device"),
    *("move_rewards", "extra_columns", "inject", "new_features"),
)
CODE_KEYWORDS = ("new_edge", "allow", "extra_columns")
NO_KEYS = ("home", "keywords", "names_victims", "names")
NAMED_AXES = ("victims", "defenses", "attacks", "budgets")  # a data set has a name of its own
FILE_OPTIONS = ("nodes", "feature_file", "graph")


class Table(dict[str, Any]):
    """A table of a study file that can be part of a key."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(repr(self))


@dataclass(frozen=True)
class Source:
    """A data set as the study names it."""

    name: str
    source: str
    options: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Study:
    home: Path
    title: str
    env: Row
    datasets: list[Source]
    victims: list[str]
    defenses: list[str]
    attacks: list[str]
    budgets: list[Any]
    seeds: list[int]
    keywords: dict[str, Any]
    names: dict[str, dict[str, str]]  # for each of the `NAMED_AXES`, those that the file gives
    table: Layout
    split: str = "test"
    targets: Any = "all"
    max_queries: int | None = None
    names_victims: bool = True

    def shown(self, axis: str, text: str) -> str:
        """The name that tables and plots give to one of the victims, defenses or attacks."""
        return self.names[axis].get(text, text)

    def located(self, text: str) -> str:
        """A name, or names joined by "+", with any `file.py:function` made absolute."""
        parts = (str(self.home / p) if is_reference(p) else p for p in split_names(text))
        return "+".join(parts)


def read_study(path: str | Path) -> Study:
    path = Path(path)
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not TOML in UTF-8: {error}") from None
    known = [field.name for field in fields(Study) if field.name not in NO_KEYS]
    known += KEYWORDS
    faults = [unknown("key", key, known) for key in content if key not in known]
    faults += [f"{key} is missing" for key in ("env", "attacks") if key not in content]
    if faults:
        raise ValueError(listed(path, faults))

    row, home = find_row(str(content.pop("env"))), path.resolve().parent
    content["names_victims"] = "victims" in content
    defaults: Any = ([row.dataset], [row.victim], ["none"], [], [row.budget], [0])
    axes = {axis: content.pop(axis, default) for axis, default in zip(AXES, defaults, strict=True)}
    names = {}
    for axis in NAMED_AXES:
        axes[axis], names[axis] = _without_names(axis, axes[axis], path)
    faults = [fault for axis, values in axes.items() if (fault := _fault(axis, values))]
    if faults:
        raise ValueError(listed(path, faults))
    axes["datasets"] = [_source(given, home) for given in axes["datasets"]]
    if len({source.name for source in axes["datasets"]}) < len(axes["datasets"]):
        raise ValueError(f"{path}: two data sets have one name; give each a table with a name")
    keywords = {key: content.pop(key) for key in KEYWORDS if key in content}
    for key in ("hops", "radius"):  # TOML has no null
        if str(keywords.get(key)).lower() == "none" and key in keywords:
            keywords[key] = None
    check(str | None, extra_columns=keywords.get("extra_columns"))
    for key in CODE_KEYWORDS:
        if is_reference(keywords.get(key)):
            keywords[key] = str(home / keywords[key])
    if isinstance(keywords.get("new_edge"), dict):
        keywords["new_edge"] = Table(keywords["new_edge"])
    if isinstance(keywords.get("controlled"), list):
        keywords["controlled"] = tuple(keywords["controlled"])
    check(Literal["train", "val", "test"], split=content.get("split", "test"))
    check(Count, max_queries=content.get("max_queries", 0))
    title = str(content.pop("title", path.stem))
    layout = Layout.parse(content.pop("table", {}), names["budgets"])
    return Study(home, title, row, **axes, keywords=keywords, names=names, table=layout, **content)


def listed(path: str | Path, faults: list[str]) -> str:
    return "\n  ".join([f"{path} has mistakes:", *dict.fromkeys(faults)])


def _without_names(axis: str, given: Any, path: Path) -> tuple[Any, dict[str, str]]:
    """The values of an axis, and the names of those that are written as tables."""
    if not isinstance(given, list):
        return given, {}
    values, names = [], {}
    for value in given:
        if isinstance(value, dict):
            if value.keys() != {"name", "source"} or not isinstance(value["name"], str):
                fault = f"a table among the {axis} has a name and a source, not {value!r}"
                raise ValueError(listed(path, [fault]))
            names[str(value["source"])], value = value["name"], value["source"]
        values.append(value)
    shown = {str(value): names.get(str(value), str(value)) for value in values}
    if len(set(shown.values())) < len(shown):
        raise ValueError(listed(path, [f"two of the {axis} have one name"]))
    return values, names


def _fault(axis: str, values: Any) -> str | None:
    kinds = {"datasets": (str, dict), "budgets": (int, float, str), "seeds": (int,)}.get(
        axis, (str,)
    )
    if not isinstance(values, list) or not values:
        return f"{axis} must be a list of at least one entry, not {values!r}"
    for place, value in enumerate(values):
        if type(value) not in kinds or (axis == "seeds" and value < 0):
            return f"{value!r} cannot be one of the {axis}"
        if value in values[:place]:
            return f"{axis} lists {value!r} twice"
        if isinstance(value, dict) and not isinstance(value.get("source"), str):
            return f"the data set {value!r} needs a source, which is a name or a path"
    return None


def _source(given: str | dict[str, Any], home: Path) -> Source:
    options: dict[str, Any] = {"source": given} if isinstance(given, str) else dict(given)
    source = options.pop("source")
    name = str(options.pop("name", source))
    if is_reference(source) or Path(home, source).exists():
        source = str(home / source)
    for key, value in options.items():
        options[key] = str(home / value) if key in FILE_OPTIONS else value
        options[key] = tuple(value) if isinstance(value, list) else options[key]
    return Source(name, source, tuple(sorted(options.items())))
