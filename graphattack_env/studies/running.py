"""Running a study, and checking a finished one."""

import re
from collections.abc import Callable
from concurrent.futures import Executor, as_completed
from dataclasses import replace
from pathlib import Path

import loky

from graphattack_env.core.progress import console, track
from graphattack_env.core.settings import Positive, check
from graphattack_env.evaluation.axes import AXES
from graphattack_env.evaluation.entry import REFUSED, Entry
from graphattack_env.evaluation.grid import Grid
from graphattack_env.evaluation.judge import replay_on
from graphattack_env.evaluation.report import Report
from graphattack_env.evaluation.results import Results
from graphattack_env.evaluation.stored import load_report_on
from graphattack_env.studies import workers as pools
from graphattack_env.studies.cells import DISK_ERRORS, AgentTraining, Cell, Task, carry_out
from graphattack_env.studies.plan import Plan, plan


def run_study(
    file: str | Path,
    out: str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
) -> Results:
    """Run the cells of a study file that `out` lacks, and write its tables and its page.

    Args:
        workers: Local processes, by default one for each core.
        scheduler: The address of a Dask scheduler to use instead. Its workers must see `out`.
        shard: Such as "2/4", to run one of several parts.
    """
    count = loky.cpu_count() if workers is None else workers
    check(Positive, workers=count)
    work = plan(file, out)
    folder = work.folder
    cells = _share(work.cells, shard)
    for refusal in work.refusals():
        console.print(f"Left out: {refusal}", soft_wrap=True)
    cells = [cell for cell in cells if not _finished(cell)]
    try:
        folder.announce(work.title, work.listing)
        if cells:
            pool = pools.cluster(scheduler, folder.manifest) if scheduler else pools.local(count)
            with pool as executor:
                _run(executor, cells)
        return folder.publish(work.title, work.layout, work.listing, _with_graph(work))
    except OSError as error:
        if error.errno not in DISK_ERRORS:
            raise
        advice = f"The finished cells in {out} are safe: make room, and run the study again"
        raise OSError(error.errno, f"{error.strerror}. {advice}") from error


def dry_run(file: str | Path, out: str | Path, shard: str | None = None) -> str:
    """The cells, and which of them a run would do."""
    work = plan(file, out)
    in_shard = {cell.key for cell in _share(work.cells, shard)}
    rows, to_do = [], 0
    for key, entry in work.listing:
        if entry.status == REFUSED:
            state = REFUSED
        elif work.folder.has(key):
            state = "done"
        elif key in in_shard:
            state = "to do"
            to_do += 1
        else:
            state = "other shard"
        rows.append([*entry.place.words(), state])
    headings = [*AXES, "seed", "state"]
    lines = [Grid(headings, rows, labels=len(headings)).terminal()]
    lines += [f"Left out: {refusal}" for refusal in work.refusals()]
    lines.append(f"{to_do:,} of {len(rows):,} cells to do")
    return "\n".join(lines)


def verify(file: str | Path, out: str | Path) -> tuple[int, list[str]]:
    """Replay the stored edits against the plain models: how many cells, and what is amiss."""
    cells = plan(file, out).cells
    faults = []
    for cell in track(cells, "Verifying"):
        if (fault := _fault(cell)) is not None:
            where = ", ".join(cell.entry.place.words())
            faults.append(f"{where}: {fault}")
    return len(cells), faults


def _fault(cell: Cell) -> str | None:
    path = cell.setting.folder.result(cell.key)
    if not path.exists():
        return "there is no result"
    try:
        stored = load_report_on(path, cell.setting.problem())
        replayed = replay_on(cell.setting.problem(), stored)
    except ValueError as error:
        return str(error)
    pairs = zip(stored.cases, replayed.cases, strict=True)
    wrong = [case.target for case, again in pairs if case.outcome != again.outcome]
    if wrong:
        return f"{len(wrong):,} cases come out otherwise, such as {wrong[0]!r}"
    return None


def _share(cells: list[Cell], shard: str | None) -> list[Cell]:
    """Deal the cells out in turn. Shards count from 1 or from 0: shard n is shard 0."""
    if shard is None:
        return cells
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", shard)
    if not match or int(match[1]) > int(match[2]):
        raise ValueError(f"a shard is i/n, such as 2/4, where i is at most n, not {shard!r}")
    index, shards = int(match[1]), int(match[2])
    turns: dict[str, int] = {}
    share = []
    for cell in cells:
        # An agent's cells take one turn together, so that only one shard trains it.
        key = cell.attack.key if isinstance(cell.attack, AgentTraining) else cell.key
        turn = turns.setdefault(key, len(turns) + 1)
        if turn % shards == index % shards:
            share.append(cell)
    return share


def _finished(cell: Cell) -> bool:
    """A result that cannot be read is set aside, and made again."""
    path = cell.setting.folder.result(cell.key)
    if not path.exists():
        return False
    try:
        load_report_on(path, None)
    except ValueError:
        path.replace(path.with_suffix(".unreadable"))
        return False
    return True


def _tasks(cells: list[Cell]) -> list[Task]:
    """Victims and agents go first, each once, so that no two workers wait for the same one."""
    agents = {
        cell.attack.key: cell.attack for cell in cells if isinstance(cell.attack, AgentTraining)
    }
    settings = [cell.setting for cell in cells] + [agent.setting for agent in agents.values()]
    victims = {}
    for setting in settings:
        # Settings that differ only in their budget have the same victim.
        at_any_budget = replace(setting, keywords=replace(setting.keywords, budget=1))
        victims[at_any_budget] = setting
    return [*victims.values(), *agents.values(), *cells]


def _run(executor: Executor, cells: list[Cell]) -> None:
    futures = {executor.submit(carry_out, task): task for task in _tasks(cells)}
    for future in track(as_completed(futures), "Running the study", len(futures)):
        task = futures.pop(future)
        try:
            trace = future.result()
        except OSError:  # the disk is full, which stops the study
            raise
        except Exception as error:  # the worker died
            trace = f"{type(error).__name__}: {error}"
        if trace and isinstance(task, Cell):
            task.setting.folder.record_failure(task.key, trace)


def _with_graph(work: Plan) -> Callable[[Entry], Report | None]:
    """A function that loads an entry's report with its problem, so that cases can be drawn."""
    cells = {cell.entry.place: cell for cell in work.cells}

    def report(entry: Entry) -> Report:
        cell = cells[entry.place]
        return load_report_on(work.folder.result(cell.key), cell.setting.problem())

    return report
