"""Prints tables and results."""

from pathlib import Path

import pandas as pd
from rich.table import Table

from switchmaze_bench.console import console, errors, print_whole
from switchmaze_bench.reporting import display
from switchmaze_bench.results.tables import Results

_MOST_FAILURES = 10


def print_table(title: str, table: pd.DataFrame) -> None:
    """A table of text, under a title."""
    grid = Table(*table.columns, box=None, pad_edge=False, header_style="underline")
    for row in table.to_numpy():
        grid.add_row(*row)
    console.print(f"\n{title}", style="bold")
    print_whole(grid)


def print_results(results: Results, out: Path) -> None:
    tables = display.tables(results)
    for name in ("calibrated" if "calibrated" in tables else "leaderboard", "recovery", "returns"):
        if name in tables:
            print_table(name.title(), tables[name])
    if results.format == 1:
        console.print(f"\n{display.EARLIER_RULES}")
    for name, switches in results.summary.groupby("scenario")["switches"].sum().items():
        if not switches:
            console.print(f"\nNo switch happened in {name}: its runs end before any is due.")
    console.print(f"\nResults are in {out}. `switchmaze report` makes a page of them.")
    if len(results.failures):
        errors.print(f"\n{len(results.failures)} runs failed, and are left out of the tables:")
        for row in results.failures.head(_MOST_FAILURES).itertuples():
            errors.print(
                f"  {row.scenario}, {row.agent}, {row.detector}, seed {row.seed}: {row.error}"
            )
        errors.print(f"{out / 'failures.csv'} has the tracebacks. Run again to retry them.")
