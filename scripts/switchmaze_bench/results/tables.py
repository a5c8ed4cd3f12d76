"""An experiment's results as DataFrames, and their files."""

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import pandas as pd

from switchmaze_bench.results.folder import RESULTS_FORMAT, read_manifest, write_table
from switchmaze_detectors.scoring.matching import NO_DETECTOR
from switchmaze_detectors.scoring.summary import KEYS, SUMMARY_COLUMNS

KIND = "experiment"
#: Written last, so that it marks a folder's tables as whole.
SUMMARY = "summary.csv"
_SINCE_FORMAT_2 = ("runs_reached", "learned_rate", "regret", "return", "final_return", "forgetting")
_NEEDED = {"summary": [name for name in SUMMARY_COLUMNS if not name.startswith(_SINCE_FORMAT_2)]}
_TEXT_COLUMNS = [
    *KEYS,
    "family",
    "versus",
    "varies",
    "measure",
    "error",
    "traceback",
    "regret_against",
]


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
    format
        1 if the figures were scored under the earlier rules, as the changelog describes them.
    versions
        Those of Python and the packages that did the runs.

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
    format: int = RESULTS_FORMAT
    versions: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Results":
        folder = Path(folder)
        manifest = read_manifest(folder, KIND)
        settings = manifest["settings"]
        if not (folder / SUMMARY).exists():
            raise ValueError(f"{folder} is unfinished: run its experiment again to resume it")
        names = [each.name for each in fields(cls) if each.type is pd.DataFrame]
        tables = {name: _read_table(folder / f"{name}.csv", settings) for name in names}
        return cls(settings, **tables, format=manifest["format"], versions=manifest["versions"])

    def tables(self) -> dict[str, pd.DataFrame]:
        """All the tables, by name."""
        return {name: each for name, each in vars(self).items() if isinstance(each, pd.DataFrame)}


def write_tables(folder: Path, tables: dict[str, pd.DataFrame]) -> None:
    """Write, in order, the tables that have rows or that every folder has; remove the others."""
    for name, table in tables.items():
        path = folder / f"{name}.csv"
        if len(table) or name in ("runs", "switches", "summary"):
            write_table(path, table)
        else:
            path.unlink(missing_ok=True)


def _read_table(path: Path, settings: dict[str, Any]) -> pd.DataFrame:
    if not path.exists():
        return pd.DataFrame()
    try:
        table = pd.read_csv(
            path,
            encoding="utf-8-sig",
            dtype=dict.fromkeys(_TEXT_COLUMNS, str),
            keep_default_na=False,  # a scenario may be named NA
            na_values=[""],
        ).dropna(how="all")
        _check_table(path.stem, table, settings)
    except ValueError as error:
        raise ValueError(
            f"{path} is not as SwitchMaze wrote it: {error}. If a spreadsheet saved it, save it "
            "again as UTF-8 CSV with commas and decimal points, or restore it from a copy, or run "
            "the experiment again in a new folder"
        ) from error
    return table


def _check_table(name: str, table: pd.DataFrame, settings: dict[str, Any]) -> None:
    for column in [*KEYS, *_NEEDED.get(name, ())]:
        if column not in table:
            raise ValueError(f"it has no column {column}")
    for column in table.columns.difference(_TEXT_COLUMNS) if len(table) else ():
        if not pd.api.types.is_numeric_dtype(table[column]):
            raise ValueError(f"the column {column} holds text where numbers belong")
    for key in KEYS if name != "failures" else ():
        known = {each.get("label", each["name"]) for each in settings[f"{key}s"]} | {NO_DETECTOR}
        for label in {*table[key].unique()} - known:
            raise ValueError(f"the experiment has no {key} {label!r}")
