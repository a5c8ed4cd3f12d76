"""`run`: does an experiment's tasks on workers, and writes the results as they finish."""

import math
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from joblib import cpu_count

from gym_switchmaze.runtime import checks
from switchmaze_bench.console import errors, progress
from switchmaze_bench.results.analysis import derive
from switchmaze_bench.results.folder import RESULTS_FORMAT, claim, read_manifest, versions
from switchmaze_bench.results.rows import COLUMNS
from switchmaze_bench.results.tables import KIND, SUMMARY, Results, write_tables
from switchmaze_bench.running.ledger import Ledger
from switchmaze_bench.running.pools import Outcomes, in_processes, on_dask, on_threads
from switchmaze_bench.running.tasks import Task, plan
from switchmaze_bench.spec.experiment import Experiment
from switchmaze_detectors.scoring.returns import with_regret

#: runs.csv and switches.csv are refreshed, as work finishes, in about this share of the time.
_REFRESH_SHARE = 0.01


def run(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    show_progress: bool = False,
    isolate: bool = False,
) -> Results:
    """Run an experiment file, or a dict of the same shape. Running it again on `out` resumes.

    Work goes to `jobs` local workers, by default one a core, or to the Dask cluster whose
    `scheduler` has this address. Runs that raised are listed in the results' `failures`. With
    `jobs=1` all runs stay in this process, for debugging, unless you ask to `isolate` them.
    """
    resolved = Experiment.read(experiment)
    jobs = cpu_count() if jobs in (None, -1) else checks.whole("jobs", jobs, 1)
    settings = resolved.description()
    with ExitStack() as stack:
        pool = partial(_locally, jobs=jobs, isolate=isolate)
        if scheduler is not None:
            client = checks.import_extra("distributed", "dask").Client(scheduler)
            pool = partial(on_dask, client=stack.enter_context(client))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        stack.enter_context(claim(folder, KIND, settings))
        # A thread leaving the compiled loop would otherwise wait 5 ms for one that is scoring.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-4)
        ledger = Ledger(folder)
        if ledger.folder.exists() or not (folder / SUMMARY).exists():
            _check_version(folder)
            ledger.open()
            _do(plan(resolved), ledger, pool, show_progress)
            tables = {name: ledger.table(name) for name in COLUMNS}
            tables["switches"] = with_regret(tables["switches"], ["scenario", "maze", "switch"])
            write_tables(folder, tables | derive(tables, settings))
            if tables["failures"].empty:
                ledger.discard()
        return Results.load(folder)


def _check_version(folder: Path) -> None:
    manifest = read_manifest(folder, KIND)
    began, now = manifest["versions"], versions()
    if (manifest["format"], began["gym-switchmaze"]) != (RESULTS_FORMAT, now["gym-switchmaze"]):
        raise ValueError(
            f"{folder} was begun with SwitchMaze {began['gym-switchmaze']}, whose runs must not be "
            "mixed with this version's; finish it with that version, or choose a new folder"
        )


def _do(
    tasks: list[Task], ledger: Ledger, pool: Callable[[dict[int, Task]], Outcomes], shown: bool
) -> None:
    waiting = {number: task for number, task in enumerate(tasks) if number not in ledger.outcomes}
    total = sum(len(task.seeds) for task in tasks)
    refresh_at = 0.0
    with progress(shown) as bar, closing(pool(waiting)) as outcomes:
        done = total - sum(len(task.seeds) for task in waiting.values())
        runs = bar.add_task("Runs", total=total, completed=done)
        for number, outcome in outcomes:
            ledger.add(number, outcome)
            bar.advance(runs, len(tasks[number].seeds))
            if (began := time.monotonic()) >= refresh_at:
                live = {name: ledger.table(name) for name in ("runs", "switches")}
                try:
                    write_tables(ledger.folder.parent, live)
                    refresh_at = began + (time.monotonic() - began) / _REFRESH_SHARE
                except PermissionError as error:
                    errors.print(f"The runs go on, but their tables wait: {error}.")
                    refresh_at = math.inf


def _locally(tasks: dict[int, Task], jobs: int, isolate: bool) -> Outcomes:
    compiled = {number: task for number, task in tasks.items() if task.arm.compiled}
    yield from on_threads(compiled, jobs)
    if plain := {number: task for number, task in tasks.items() if number not in compiled}:
        yield from in_processes(plain, jobs) if isolate or jobs > 1 else on_threads(plain, 1)
