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
from switchmaze_bench.results.folder import (
    RESULTS_FORMAT,
    claim,
    read_manifest,
    versions,
    write_manifest,
)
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

    With more runs, scenarios, agents, detectors or reactions than `out` holds, it does only those.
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
        stack.enter_context(claim(folder, KIND, settings, grows=True))
        # A thread leaving the compiled loop would otherwise wait 5 ms for one that is scoring.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-4)
        manifest = read_manifest(folder, KIND)
        if not _is_complete(folder, manifest, settings):
            used = _versions_used(folder, manifest)
            ledger = Ledger(folder, plan(resolved), settings)
            _do(ledger, pool, show_progress)
            tables = {name: ledger.table(name) for name in COLUMNS}
            tables["switches"] = with_regret(tables["switches"], ["scenario", "maze", "switch"])
            tables |= derive(tables, settings)
            # Only now do a growing folder's earlier tables and settings give way.
            (folder / SUMMARY).unlink(missing_ok=True)
            ledger.close()
            write_manifest(folder, KIND, settings, versions=used, failed=ledger.failed())
            write_tables(folder, tables)
        return Results.load(folder)


def _is_complete(folder: Path, manifest: dict[str, Any], settings: dict[str, Any]) -> bool:
    same = manifest["format"] == 1 or manifest["settings"] == settings
    return same and (folder / SUMMARY).exists() and not (folder / "failures.csv").exists()


def _versions_used(folder: Path, manifest: dict[str, Any]) -> dict[str, str]:
    """Those with which the folder was begun, and those of any packages installed since."""
    began, now = manifest["versions"], versions()
    if (manifest["format"], began["gym-switchmaze"]) != (RESULTS_FORMAT, now["gym-switchmaze"]):
        raise ValueError(
            f"{folder} was begun with SwitchMaze {began['gym-switchmaze']}, whose runs must not be "
            "mixed with this version's; finish it with that version, or choose a new folder"
        )
    for package in (name for name in began if now.get(name, began[name]) != began[name]):
        errors.print(f"{folder} was begun with {package} {began[package]}, now {now[package]}.")
    return now | began


def _do(ledger: Ledger, pool: Callable[[dict[int, Task]], Outcomes], shown: bool) -> None:
    tasks = dict(enumerate(ledger.missing()))
    # The tables of a folder that has been whole stay so while it grows.
    refresh_at = math.inf if (ledger.folder / SUMMARY).exists() else 0.0
    with progress(shown) as bar, closing(pool(tasks)) as outcomes:
        runs = bar.add_task("Runs", total=sum(len(task.seeds) for task in tasks.values()))
        for number, outcome in outcomes:
            ledger.add(number, tasks[number].arm, outcome)
            bar.advance(runs, len(tasks[number].seeds))
            if (began := time.monotonic()) >= refresh_at:
                live = {name: ledger.table(name) for name in ("runs", "switches")}
                try:
                    write_tables(ledger.folder, live)
                    refresh_at = began + (time.monotonic() - began) / _REFRESH_SHARE
                except PermissionError as error:
                    errors.print(f"The runs go on, but their tables wait: {error}.")
                    refresh_at = math.inf


def _locally(tasks: dict[int, Task], jobs: int, isolate: bool) -> Outcomes:
    compiled = {number: task for number, task in tasks.items() if task.arm.compiled}
    yield from on_threads(compiled, jobs)
    if plain := {number: task for number, task in tasks.items() if number not in compiled}:
        yield from in_processes(plain, jobs) if isolate or jobs > 1 else on_threads(plain, 1)
