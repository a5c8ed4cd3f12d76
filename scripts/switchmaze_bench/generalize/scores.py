"""The comparison's tables, from a row for each entry, seed and problem."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from switchmaze_bench.generalize.entries import Entry

SUMMARY_COLUMNS = ["method", "problems", "success_rate", "optimal_rate", "steps_mean", "seconds"]


class Scores:
    def __init__(self) -> None:
        self._seeds: dict[Entry, list[tuple[pd.DataFrame, float]]] = defaultdict(list)

    def add(self, entry: Entry, rows: pd.DataFrame, offline_seconds: float) -> None:
        """Record one seed of an entry."""
        self._seeds[entry].append((rows, offline_seconds))

    def by_problem(self, entries: Sequence[Entry]) -> pd.DataFrame:
        table = pd.concat(
            rows.assign(method=entry.method) for entry in entries for rows, _ in self._seeds[entry]
        )
        table.insert(0, "method", table.pop("method"))
        return table.astype({"steps": "Int64"}).reset_index(drop=True)

    def by_seed(self, entries: Sequence[Entry]) -> pd.DataFrame:
        return pd.DataFrame(
            {"method": entry.method, "seed": rows["seed"].iloc[0], **_score([(rows, offline)])}
            for entry in entries
            for rows, offline in self._seeds[entry]
        )

    def pooled(self, entries: Sequence[Entry], *settings: str) -> pd.DataFrame:
        """A row an entry, with the named settings and the worst and best seed's rates."""
        table = []
        for entry in entries:
            row = {name: getattr(entry, name) for name in ("method", *settings)}
            row |= _score(self._seeds[entry])
            seeds = self.by_seed([entry])
            for rate in ("success_rate", "optimal_rate"):
                row |= {f"{rate}_min": seeds[rate].min(), f"{rate}_max": seeds[rate].max()}
            table.append(row)
        return pd.DataFrame(table)


def _score(seeds: Sequence[tuple[pd.DataFrame, float]]) -> dict[str, Any]:
    rows = pd.concat(rows for rows, _ in seeds)
    offline = sum(seconds for _, seconds in seeds)
    return {
        "problems": len(rows),
        "success_rate": rows["solved"].mean(),
        "optimal_rate": rows["optimal"].mean(),
        "steps_mean": rows["steps"].mean(),
        "seconds": offline + rows["seconds"].sum(),
        "offline_seconds": offline / len(seeds),
        "seconds_per_map": rows["seconds"].mean(),
    }
