"""`run`: does an experiment's tasks on workers, and writes the results as they finish."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from joblib import Parallel, cpu_count, delayed, parallel_config

from gym_switchmaze.runtime import checks
from switchmaze_bench.console import progress
from switchmaze_bench.results.analysis import derive
from switchmaze_bench.results.folder import claim, read_manifest, versions
from switchmaze_bench.results.rows import COLUMNS
from switchmaze_bench.results.tables import KIND, SUMMARY, Results, write_tables
from switchmaze_bench.running.ledger import Ledger
from switchmaze_bench.running.tasks import Task, plan
from switchmaze_bench.running.worker import Outcome, work
from switchmaze_bench.spec.experiment import Experiment

#: runs.csv and switches.csv are refreshed, as work finishes, in about this share of the time.
_REFRESH_SHARE = 0.01


def run(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    show_progress: bool = False,
) -> Results:
    """Run an experiment file, or a dict of the same shape. Running it again on `out` resumes.

    Work goes to `jobs` local workers, by default one a core, or to the Dask cluster whose
    `scheduler` has this address. Runs that raised are listed in the results' `failures`.
    """
    resolved = Experiment.read(experiment)
    jobs = cpu_count() if jobs in (None, -1) else checks.whole("jobs", jobs, 1)
    settings = resolved.description()
    with ExitStack() as stack:
        if scheduler is not None:
            stack.enter_context(checks.import_extra("distributed", "dask").Client(scheduler))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        stack.enter_context(claim(folder, KIND, settings))
        # A thread leaving the compiled loop would otherwise wait 5 ms for one that is scoring.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-4)
        ledger = Ledger(folder)
        if ledger.folder.exists() or not (folder / SUMMARY).exists():
            _check_version(folder)
            ledger.open()
            _do(plan(resolved), ledger, jobs, scheduler is not None, show_progress)
            tables = {name: ledger.table(name) for name in COLUMNS}
            write_tables(folder, tables | derive(tables, settings))
            if tables["failures"].empty:
                ledger.discard()
        return Results.load(folder)


def _check_version(folder: Path) -> None:
    began, now = read_manifest(folder, KIND)["versions"], versions()
    if began["gym-switchmaze"] != now["gym-switchmaze"]:
        raise ValueError(
            f"{folder} was begun with SwitchMaze {began['gym-switchmaze']}, whose runs must not be "
            "mixed with this version's; finish it with that version, or choose a new folder"
        )


def _do(tasks: list[Task], ledger: Ledger, jobs: int, on_dask: bool, shown: bool) -> None:
    waiting = {number: task for number, task in enumerate(tasks) if number not in ledger.outcomes}
    total = sum(len(task.seeds) for task in tasks)
    refresh_at = 0.0
    with progress(shown) as bar:
        done = total - sum(len(task.seeds) for task in waiting.values())
        runs = bar.add_task("Runs", total=total, completed=done)
        for number, outcome in _outcomes(waiting, jobs, on_dask):
            ledger.add(number, outcome)
            bar.advance(runs, len(tasks[number].seeds))
            if (began := time.monotonic()) >= refresh_at:
                live = {name: ledger.table(name) for name in ("runs", "switches")}
                write_tables(ledger.folder.parent, live)
                refresh_at = began + (time.monotonic() - began) / _REFRESH_SHARE


def _outcomes(tasks: dict[int, Task], jobs: int, on_dask: bool) -> Iterator[tuple[int, Outcome]]:
    # The compiled loop releases the interpreter's lock, so threads can share one compilation.
    for compiled, backend in ((True, "threading"), (False, "loky")):
        chosen = [(number, task) for number, task in tasks.items() if task.arm.compiled == compiled]
        if chosen:
            with parallel_config("dask" if on_dask else backend):
                # joblib reads a cluster's size once, and its workers may still be on their way.
                window = 1000 if on_dask else "2*n_jobs"
                parallel = Parallel(
                    1000 if on_dask else jobs,
                    return_as="generator_unordered",
                    batch_size=1,
                    pre_dispatch=window,
                )
                yield from parallel(delayed(_numbered)(*each) for each in chosen)


def _numbered(number: int, task: Task) -> tuple[int, Outcome]:
    return number, work(task)
