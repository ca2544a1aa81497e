"""Running a study, and checking a finished one."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import replace
from pathlib import Path

from graphattack_env.core.progress import console, track
from graphattack_env.core.settings import require_counts
from graphattack_env.evaluation.grid import Grid
from graphattack_env.evaluation.judge import replay_on
from graphattack_env.evaluation.report import Report
from graphattack_env.evaluation.results import AXES, REFUSED, Entry, Results
from graphattack_env.evaluation.stored import load_report_on
from graphattack_env.studies import workers as places
from graphattack_env.studies.cells import DISK_ERRORS, Cell, Schooling, Task, carry_out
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
        workers: Local processes, by default one for each core. A script that calls this function
            needs the guard `if __name__ == "__main__"`.
        scheduler: The address of a Dask scheduler to use instead. Its workers must see `out`.
        shard: Such as "2/4", to run one of several parts.
    """
    count = _cores() if workers is None else workers
    require_counts(workers=count)
    work = plan(file, out)
    folder, cells = work.folder, _share(work.cells, shard)
    for refusal in work.refusals():
        console.print(f"Left out: {refusal}", soft_wrap=True)
    cells = [cell for cell in cells if not _finished(cell)]
    try:
        folder.announce(work.title, work.listing)
        if cells:
            shared = folder.manifest
            with places.cluster(scheduler, shared) if scheduler else places.local(count) as pool:
                _run(pool, cells)
        return folder.publish(work.title, work.listing, _with_graph(work))
    except OSError as error:
        if error.errno not in DISK_ERRORS:
            raise
        advice = f"The finished cells in {out} are safe: make room, and run the study again"
        raise OSError(error.errno, f"{error.strerror}. {advice}") from error


def dry_run(file: str | Path, out: str | Path, shard: str | None = None) -> str:
    """The cells, and which of them a run would do."""
    work = plan(file, out)
    mine, rows = {cell.key for cell in _share(work.cells, shard)}, []
    for key, entry in work.listing:
        state = "done" if work.folder.has(key) else "to do" if key in mine else "other shard"
        rows.append([*map(str, entry[:6]), REFUSED if entry.status == REFUSED else state])
    total = f"{sum(row[-1] == 'to do' for row in rows):,} of {len(rows):,} cells to do"
    lines = [f"Left out: {refusal}" for refusal in work.refusals()]
    return "\n".join([Grid([*AXES, "seed", "state"], rows, 7).terminal(), *lines, total])


def verify(file: str | Path, out: str | Path) -> tuple[int, list[str]]:
    """Replay the stored edits against the plain models: how many cells, and what is amiss."""
    cells, faults = plan(file, out).cells, []
    for cell in track(cells, "Verifying"):
        where, path = ", ".join(map(str, cell.entry[:6])), cell.setting.folder.result(cell.key)
        if not path.exists():
            faults.append(f"{where}: there is no result")
            continue
        try:
            stored = load_report_on(path, cell.setting.problem())
            again = replay_on(cell.setting.problem(), stored)
        except ValueError as error:
            faults.append(f"{where}: {error}")
            continue
        pairs = zip(stored.cases, again.cases, strict=True)
        if wrong := [a.target for a, b in pairs if a.outcome != b.outcome]:
            faults.append(f"{where}: {len(wrong):,} cases come out otherwise, such as {wrong[0]!r}")
    return len(cells), faults


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _share(cells: list[Cell], shard: str | None) -> list[Cell]:
    """Shards count from 1 or from 0: shard n is shard 0. An agent's cells stay together."""
    if shard is None:
        return cells
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", shard)
    if not match or int(match[1]) > int(match[2]):
        raise ValueError(f"a shard is i/n, such as 2/4, where i is at most n, not {shard!r}")
    units = [cell.attack.key if isinstance(cell.attack, Schooling) else cell.key for cell in cells]
    turns = {unit: turn for turn, unit in enumerate(dict.fromkeys(units), 1)}
    i, n = map(int, match.groups())
    return [cell for cell, unit in zip(cells, units, strict=True) if (turns[unit] - i) % n == 0]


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


def _run(pool: Executor, cells: list[Cell]) -> None:
    """Victims and agents go first, each once, so that no two workers wait for the same one."""
    agents = {c.attack.key: c.attack for c in cells if isinstance(c.attack, Schooling)}
    settings = [task.setting for task in (*cells, *agents.values())]  # type: ignore[attr-defined]
    victims = {replace(s, keywords=replace(s.keywords, budget=1)): s for s in settings}
    tasks: Sequence[Task] = [*victims.values(), *agents.values(), *cells]
    futures = {pool.submit(carry_out, task): task for task in tasks}
    for future in track(as_completed(futures), "Running the study", len(futures)):
        task = futures.pop(future)
        try:
            trace = future.result()
        except OSError:
            raise
        except Exception as error:  # the worker died
            trace = f"{type(error).__name__}: {error}"
        if trace and isinstance(task, Cell):
            task.setting.folder.record_failure(task.key, trace)


def _with_graph(work: Plan) -> Callable[[Entry], Report | None]:
    cells = {cell.entry[:6]: cell for cell in work.cells}

    def report(entry: Entry) -> Report:
        cell = cells[entry[:6]]
        return load_report_on(work.folder.result(cell.key), cell.setting.problem())

    return report
