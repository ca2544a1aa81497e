"""From a study file to its cells. Everything is checked here, and nothing is trained."""

import itertools
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from graphattack_env.agents.agent import MANIFEST, load_agent
from graphattack_env.agents.defaults import settings_for
from graphattack_env.agents.pretrained import FOLDER, PRETRAINED
from graphattack_env.agents.registry import ALGORITHMS
from graphattack_env.attacks.registry import ATTACKS
from graphattack_env.core.naming import base_name, options_of, split_names, take_option, unknown
from graphattack_env.core.references import code_hash, is_reference
from graphattack_env.core.settings import Count, check
from graphattack_env.core.storage import content_hash
from graphattack_env.core.traits import Mismatch
from graphattack_env.defenses.registry import as_defenses
from graphattack_env.envs.extra_columns import FEATURES
from graphattack_env.envs.keywords import Keywords
from graphattack_env.envs.problem import Problem
from graphattack_env.envs.window import window_limits
from graphattack_env.evaluation.attackers import named_attack
from graphattack_env.evaluation.layout import Layout
from graphattack_env.evaluation.results import REFUSED, Entry
from graphattack_env.evaluation.targets import select
from graphattack_env.stages.evasion import Evasion
from graphattack_env.studies.cells import AgentTraining, Cell, Setting
from graphattack_env.studies.file import CODE_KEYWORDS, Source, Study, listed, read_study
from graphattack_env.studies.folder import Folder, Listing
from graphattack_env.tasks.registry import TASKS
from graphattack_env.victims.builtin.registry import BUILT_IN
from graphattack_env.victims.series.registry import find_learner

MOST_CELLS = 100_000
USERS_ERRORS = (ValueError, TypeError, OSError)


@dataclass(frozen=True)
class Plan:
    title: str
    layout: Layout
    folder: Folder
    cells: list[Cell]  # in the order of work, which keeps those with one victim together
    listing: Listing  # in the order of the table, with the pairings that make no sense

    def refusals(self) -> list[str]:
        refused = (entry for _, entry in self.listing if entry.status == REFUSED)
        names = {e: f"{e.attack} on {e.dataset}, {e.victim}, defense {e.defense}" for e in refused}
        return list(dict.fromkeys(f"{name}: {entry.reason}" for entry, name in names.items()))


def plan(path: str | Path, out: str | Path) -> Plan:
    study, folder = read_study(path), Folder(Path(out).resolve())
    axes = (
        study.datasets,
        study.victims,
        study.defenses,
        study.budgets,
        study.attacks,
        study.seeds,
    )
    places = list(itertools.islice(itertools.product(*axes), MOST_CELLS + 1))
    if len(places) > MOST_CELLS:
        raise ValueError(f"{path} has more than {MOST_CELLS:,} cells, which is the limit; split it")
    planner, cells = _Planner(study, folder), []
    faults = planner.misspelt()
    entries = {place: Entry(place[0].name, *place[1:]) for place in places}
    keys = dict.fromkeys(places, "")
    order = sorted(places, key=lambda p: (study.datasets.index(p[0]), p[5])) if not faults else []
    for place in order:
        try:
            entries[place] = planner.with_default_victim(place[0], entries[place])
            cells.append(planner.cell(place[0], entries[place]))
            keys[place] = cells[-1].key
        except Mismatch as error:
            entries[place] = entries[place]._replace(status=REFUSED, reason=str(error))
        except USERS_ERRORS as error:
            faults.append(str(error))
    cells = [replace(cell, entry=_as_shown(cell.entry, study)) for cell in cells]
    listing = [(keys[place], _as_shown(entries[place], study)) for place in places]
    result = Plan(study.title, study.table, folder, cells, listing)
    if faults or not cells:
        raise ValueError(listed(path, faults or result.refusals()))
    return result


def _as_shown(entry: Entry, study: Study) -> Entry:
    """Names are no part of a cell's key, so a change of one runs nothing again."""
    return entry._replace(
        victim=study.shown("victims", entry.victim),
        defense=study.shown("defenses", entry.defense),
        attack=study.shown("attacks", entry.attack),
    )


class _Planner:
    def __init__(self, study: Study, folder: Folder) -> None:
        self.study, self.folder, self.run = study, folder, uuid.uuid4().hex
        self.outline = _remembering(self._outline)
        self.code = cache(self._code)

    def misspelt(self) -> list[str]:
        """The faults of single names, all at once."""
        study, faults = self.study, []
        checks: list[tuple[Callable[[str], object], list[str]]] = [
            (lambda text: self.code(text) or self._parse_victim(text), study.victims),
            (lambda text: as_defenses(study.located(text)), study.defenses),
            (self._require_attack, study.attacks),
        ]
        for test, names in checks:
            for name in names:
                try:
                    test(name)
                except USERS_ERRORS as error:
                    faults.append(str(error))
        return faults

    def with_default_victim(self, source: Source, entry: Entry) -> Entry:
        """Where the file names none, some kinds of data have another than their environment's."""
        if self.study.names_victims or TASKS[self.study.env.task].loader == "dataset":
            return entry
        default = self._setting(source, entry).dataset().task.default_victim
        return entry._replace(victim=default or entry.victim)

    def cell(self, source: Source, entry: Entry) -> Cell:
        study, setting = self.study, self._setting(source, entry)
        problem, identity = self.outline(setting)
        first = study.victims[0] if study.names_victims else entry.victim
        chooser = self._setting(source, entry._replace(victim=first, defense="none"))
        chooser = replace(chooser, keywords=replace(chooser.keywords, poisoned=False))
        targets = study.targets
        if targets == "nettack":
            identity = content_hash(identity, self.outline(chooser)[1])
        elif problem.dataset.classes and (problem.dataset.y >= 0).any():
            select(problem, study.split, targets, entry.seed)
        attack, max_queries, name = self._attack(problem, source, entry)
        key = content_hash(identity, name, max_queries, study.split, targets, entry.seed)
        return Cell(entry, key, setting, attack, max_queries, study.split, targets, chooser)

    def _setting(self, source: Source, entry: Entry) -> Setting:
        study = self.study
        own = {"victim": study.located(entry.victim), "defense": study.located(entry.defense)}
        given = {"victim_seed": entry.seed, "budget": entry.budget} | own | study.keywords
        if not is_reference(entry.victim):
            given.pop("output", None)
        return Setting(study.env, source, Keywords.parse(given), self.folder, self.run)

    def _outline(self, setting: Setting) -> tuple[Problem, str]:
        """The problem, and a hash of its settings and data in which no path has a part."""
        problem, keywords = setting.outline(), setting.keywords
        data, recipe = problem.dataset, problem.recipe
        victim, graph = recipe.victim, recipe.taken(data).graph
        if recipe.is_trained_here and not recipe.is_built_in:
            victim = self.code(keywords.victim)
        elif not recipe.is_built_in:  # its weights may come from another file than its code
            bare = problem.with_recipe(replace(recipe, defenses=(), stage=Evasion())).ready().victim
            victim, graph = (self.code(keywords.victim), bare.digest), bare.dataset.graph
        ids = None if data.graph.ids is None else data.graph.ids.tolist()
        contents = (data.name, data.digest, data.classes, ids, victim, self.code(keywords.defense))
        rest = (
            problem.threat_settings(),
            keywords.feedback,
            problem.victim_seed,
            problem.stage.runs,
        )
        parts: tuple[Any, ...] = (
            *contents,
            str(recipe),
            *rest,
            keywords.window,
            recipe.device.type,
        )
        if data.unsplit or recipe.output:
            parts = (*parts, data.unsplit, recipe.output)
        if keywords.move_rewards or keywords.extra_columns:
            parts = (*parts, keywords.move_rewards, keywords.extra_columns == FEATURES)
        functions = [getattr(keywords, key) for key in CODE_KEYWORDS]
        parts += tuple(self.code(text) for text in functions if is_reference(text))
        if graph.arcs_digest or keywords.allow:  # which may read any value of an arc
            parts = (*parts, data.graph.arcs_digest)
        return problem, content_hash(setting.row.name, *parts, *recipe.revisions)

    def _attack(self, problem: Problem, source: Source, entry: Entry) -> tuple[Any, Any, Any]:
        """The attack, its cap on queries, and what tells it from any other."""
        study = self.study
        if is_reference(entry.attack):
            named_attack(study.located(entry.attack), problem)
            return study.located(entry.attack), study.max_queries, self.code(entry.attack)
        text, max_queries = take_option(entry.attack, "max_queries", study.max_queries)
        check(Count, max_queries=max_queries or 0)
        if base_name(text) in ATTACKS:
            return text, max_queries, (text, named_attack(text, problem).attack)
        if base_name(text) == PRETRAINED:
            named_attack(text, problem)
            return text, max_queries, (FOLDER / problem.row.name / MANIFEST).read_bytes()
        if base_name(text) not in ALGORITHMS:
            load_agent(saved := study.home / text).require_fit(
                problem.row.name, problem.keywords.feedback
            )
            return saved, max_queries, (saved / MANIFEST).read_bytes()
        text, home = take_option(text, "on", source.name)
        school = next((s for s in study.datasets if s.name == home), Source(str(home), str(home)))
        setting = self._setting(school, entry)
        taught, identity = self.outline(setting)
        limits = window_limits(taught.threat, taught.keywords.window or taught.row.window)
        known = (taught.threat, limits, taught.dataset.cases("train"), taught.stage.runs)
        settings = settings_for(base_name(text), options_of(text), *known)
        key = content_hash(identity, base_name(text), settings, entry.seed)
        return AgentTraining(setting, text.lower(), entry.seed, key), max_queries, key

    def _parse_victim(self, text: str) -> object:
        """It must be a victim for some kind of data that the environment takes."""
        labels = TASKS[self.study.env.task].labels
        if labels == "series":
            return find_learner(text)
        first, *others = (kind for name, kind in BUILT_IN.items() if TASKS[name].labels == labels)
        for kind in others:
            with suppress(ValueError):
                return kind.parse(text)
        return first.parse(text)

    def _require_attack(self, text: str) -> None:
        saved = self.study.home / take_option(text, "max_queries")[0] / MANIFEST
        names = [*ATTACKS, PRETRAINED, *ALGORITHMS]
        if not (self.code(text) or base_name(text) in names or saved.exists()):
            raise ValueError(unknown("attack", base_name(text), names))

    def _code(self, text: str) -> list[tuple[str, str]]:
        """The user's functions that a name refers to, each with a hash of its code."""
        references = filter(is_reference, split_names(self.study.located(text)))
        return [(r.rpartition(":")[2], code_hash(r)) for r in references]


def _remembering(function: Callable[[Setting], Any]) -> Callable[[Setting], Any]:
    """Keep the last few outcomes, errors too: a data set that fails should fail only once."""
    outcomes: dict[Setting, Any] = {}

    def remembered(setting: Setting) -> Any:
        if setting not in outcomes:
            if len(outcomes) >= 8:
                del outcomes[next(iter(outcomes))]
            try:
                outcomes[setting] = function(setting)
            except USERS_ERRORS as error:
                outcomes[setting] = error
        if isinstance(outcomes[setting], Exception):
            raise outcomes[setting]
        return outcomes[setting]

    return remembered
