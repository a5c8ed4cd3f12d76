"""The outcomes of finished tasks: a file each, until the experiment is complete."""

import json
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from switchmaze_bench.results.folder import write_text
from switchmaze_bench.results.rows import COLUMNS
from switchmaze_bench.running.worker import Outcome, joined
from switchmaze_detectors.scoring.summary import KEYS, RETURN_COLUMNS

_TYPES = {
    **dict.fromkeys(("met", "reached"), "bool"),
    **dict.fromkeys(("final_episode_steps", "excess_steps", "excess_share"), "float"),
    **dict.fromkeys((*RETURN_COLUMNS, "return_mean"), "float"),
    **dict.fromkeys(("error", "traceback"), "str"),
}


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder / "unfinished"
        self.outcomes: dict[int, Outcome] = {}

    def open(self) -> None:
        """Read what earlier attempts finished. A task with a failed run is tried again."""
        self.folder.mkdir(exist_ok=True)
        for path in self.folder.glob("[0-9]*.json"):
            outcome = json.loads(path.read_text("utf-8"))
            if "failures" not in outcome:
                self.outcomes[int(path.stem)] = outcome

    def add(self, task: int, outcome: Outcome) -> None:
        write_text(self.folder / f"{task}.json", json.dumps(outcome, separators=(",", ":")))
        self.outcomes[task] = outcome

    def discard(self) -> None:
        # The rename is one step, so a kill cannot leave a part of the ledger.
        shutil.rmtree(self.folder.rename(self.folder.with_name(".finished")))

    def table(self, name: str) -> pd.DataFrame:
        """All rows so far, in the order of the plan."""
        columns = joined([self.outcomes[task] for task in sorted(self.outcomes)], name)
        if name == "curves":
            return _mean_curves(columns)
        return pd.DataFrame(
            {
                column: _column(column, values)
                for column, values in zip(COLUMNS[name], columns, strict=True)
            }
        )


def _column(name: str, values: Any) -> pd.Series:
    if name in KEYS or name in _TYPES:
        return pd.Series(values, dtype=_TYPES.get(name, "str"))
    # Counts that may be missing stay whole numbers in the CSV.
    if None in values:
        return pd.Series(np.array(values, object)).astype("Int64")
    return pd.Series(np.array(values, np.int64))


def _mean_curves(columns: list[list[Any]]) -> pd.DataFrame:
    pieces: Any = defaultdict(lambda: defaultdict(list))
    for *labels, switched, first, totals in zip(*columns, strict=True):
        pieces[tuple(labels)][switched].append([first + np.arange(len(totals[0])), *totals])
    curves = []
    for key, parts in pieces.items():
        episode, *sums = np.hstack(parts[True] or parts[False])
        totals = pd.DataFrame(np.transpose(sums)).groupby(episode).sum()
        runs, steps, returns, *starting = (totals[column] for column in totals)
        holding, held_steps, held_returns = (each.cumsum() for each in starting)
        curve = {"episode": totals.index.astype(int), "runs": runs.astype(int)}
        curve["steps_mean"] = (steps + held_steps) / (runs + holding)
        curve["return_mean"] = (returns + held_returns) / (runs + holding)
        curves.append(pd.DataFrame(dict(zip(KEYS, key, strict=True)) | curve).query("runs > 0"))
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame()
