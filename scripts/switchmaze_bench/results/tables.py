"""An experiment's results as DataFrames, and their files."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from switchmaze_bench.results.folder import read_manifest, write_table
from switchmaze_detectors.scoring.summary import KEYS

KIND = "experiment"
#: Written last, so that it marks a folder's tables as whole.
SUMMARY = "summary.csv"
_TEXT_COLUMNS = [*KEYS, "family", "versus", "varies", "measure", "error", "traceback"]


@dataclass
class Results:
    """An experiment's results. Each table is the CSV file of the same name, or else empty.

    Attributes
    ----------
    settings
        The resolved settings, as in manifest.json.
    runs, switches
        A row for each run and detector, and for each switch and detector.
    control_runs, control_switches, calibration_runs, calibration_switches
        The same for the control and calibration runs.
    summary, leaderboard, comparisons, calibrated
        The derived tables.
    curves, timelines
        What the report draws.
    failures
        Runs that raised, with tracebacks.

    Examples
    --------
    >>> from switchmaze_bench import run
    >>> results = run({"runs": 3, "steps": 2000, "scenarios": "blocking", "detectors": "oracle"})
    >>> results.switches["delay"].tolist()
    [1, 1, 1]

    References
    ----------
    docs/experiments.md and docs/scoring.md.
    """

    settings: dict[str, Any]
    runs: pd.DataFrame
    switches: pd.DataFrame
    control_runs: pd.DataFrame
    control_switches: pd.DataFrame
    calibration_runs: pd.DataFrame
    calibration_switches: pd.DataFrame
    curves: pd.DataFrame
    timelines: pd.DataFrame
    failures: pd.DataFrame
    leaderboard: pd.DataFrame
    comparisons: pd.DataFrame
    calibrated: pd.DataFrame
    summary: pd.DataFrame

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Results":
        folder = Path(folder)
        settings = read_manifest(folder, KIND)["settings"]
        if not (folder / SUMMARY).exists():
            raise ValueError(f"{folder} is unfinished: run its experiment again to resume it")
        return cls(
            settings, *(_read_table(folder / f"{each.name}.csv") for each in fields(cls)[1:])
        )


def write_tables(folder: Path, tables: dict[str, pd.DataFrame]) -> None:
    """Write, in order, the tables that have rows or that every folder has; remove the others."""
    for name, table in tables.items():
        path = folder / f"{name}.csv"
        if len(table) or name in ("runs", "switches", "summary"):
            write_table(path, table)
        else:
            path.unlink(missing_ok=True)


def _read_table(path: Path) -> pd.DataFrame:
    if not path.exists():
        return pd.DataFrame()
    return pd.read_csv(
        path,
        dtype=dict.fromkeys(_TEXT_COLUMNS, str),
        keep_default_na=False,  # a scenario may be named NA
        na_values=[""],
    )
