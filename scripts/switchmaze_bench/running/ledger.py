"""The rows of all finished runs, kept so that an experiment can resume and grow.

Rows are filed under a *key*, the hash of all that decides them. Each task's go to a file of their
own, and those files are joined at the end. The format is JSON Lines in gzip, a piece a line.
"""

import gzip
import hashlib
import json
import shutil
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gym_switchmaze.rules import Array
from switchmaze_bench.results.curves import mean_curves
from switchmaze_bench.results.folder import write_bytes
from switchmaze_bench.results.rows import COLUMNS
from switchmaze_bench.running.tasks import Arm, Task, split
from switchmaze_bench.running.worker import Columns, Outcome, Piece
from switchmaze_bench.spec.growth import LISTS, identities
from switchmaze_detectors.scoring.summary import KEYS, RETURN_COLUMNS

LEDGER = "ledger.jsonl.gz"
_TYPES = {
    **dict.fromkeys(("met", "reached"), "bool"),
    **dict.fromkeys(("final_episode_steps", "excess_steps", "excess_share"), "float"),
    **dict.fromkeys((*RETURN_COLUMNS, "return_mean"), "float"),
    **dict.fromkeys(("error", "traceback"), "str"),
}


@dataclass
class _Account:
    """What has been done for one detector of one arm."""

    labels: dict[str, str]
    #: The number of its arm in the plan, and whether it is that arm's first detector.
    place: int
    leads: bool
    seeds: range
    missing: Array
    tables: list[dict[str, Columns]] = field(default_factory=list)

    def enter(self, piece: Piece, key: str) -> None:
        """Curves are totals, so a piece counts whole or not at all."""
        start, stop = (seed - self.seeds.start for seed in piece["seeds"])
        if stop <= len(self.seeds) and self.missing[start:stop].all():
            self.missing[start:stop] = False
            self.tables.append(piece["rows"][key] | (piece["shared"] if self.leads else {}))


class Ledger:
    def __init__(self, folder: Path, plan: list[Task], settings: dict[str, Any]) -> None:
        self.folder, self._loose = folder, folder / "unfinished"
        self._plan, self._failures = plan, dict[int, list[Columns]]()
        names = {key: identities(settings[key]) for key in LISTS}
        self._accounts: list[list[_Account]] = []
        self._keys: dict[tuple[Any, ...], tuple[str, str]] = {}
        self._by_key: dict[str, _Account] = {}
        for place, whole in enumerate(plan):
            self._accounts.append([*self._open_accounts(place, whole, names)])
        self._loose.mkdir(exist_ok=True)
        for path in self._files():
            for piece in _pieces_in(path):
                self._enter(piece)

    def missing(self) -> list[Task]:
        """The tasks that are left. Runs that failed are among them."""
        return [
            task
            for whole, accounts in zip(self._plan, self._accounts, strict=True)
            for task in split(whole, np.transpose([each.missing for each in accounts]).tolist())
        ]

    def add(self, number: int, arm: Arm, outcome: Outcome) -> None:
        self._failures[number] = [piece["failures"] for piece in outcome if "failures" in piece]
        for piece in (piece for piece in outcome if "failures" not in piece):
            drew = piece.pop("drew")
            piece["rows"] = {
                self._keys[*_labels(arm, label), arm.calibration][drew]: tables
                for label, tables in piece["rows"].items()
            }
            line = json.dumps(piece, separators=(",", ":")) + "\n"
            write_bytes(self._loose / f"{_hash(line)}.gz", gzip.compress(line.encode(), 1, mtime=0))
            self._enter(piece)

    def failed(self) -> list[list[str]]:
        """The entries, each as its list and label, of which no run has finished."""
        accounts = [*chain(*self._accounts)]
        every = {entry for each in accounts for entry in each.labels.items()}
        done = {entry for each in accounts if each.tables for entry in each.labels.items()}
        return [[f"{key}s", label] for key, label in sorted(every - done)]

    def close(self) -> None:
        """Gzip files join end to end. A kill in between leaves duplicates, which do no harm."""
        write_bytes(self.folder / LEDGER, *(path.read_bytes() for path in self._files()))
        shutil.rmtree(self._loose)

    def table(self, name: str) -> pd.DataFrame:
        """All rows so far, by arm, seed and detector."""
        if name == "failures":
            parts = [part for number in sorted(self._failures) for part in self._failures[number]]
        else:
            parts = [
                _labelled(tables[name], account.labels | {"place": account.place})
                for account in chain(*self._accounts)
                for tables in account.tables
                if name in tables
            ]

        def joined(column: str) -> list[Any]:
            return list(chain.from_iterable(part[column] for part in parts))

        if name == "curves":
            return mean_curves([*map(joined, COLUMNS[name])])
        table = pd.DataFrame({column: _column(column, joined(column)) for column in COLUMNS[name]})
        if name == "failures":
            return table
        return table.take(np.lexsort((table["seed"], joined("place")))).reset_index(drop=True)

    def _open_accounts(
        self, place: int, whole: Task, names: dict[str, dict[str, str]]
    ) -> Iterator[_Account]:
        arm = whole.arm
        shared = _hash(
            names["scenarios"][arm.scenario],
            names["agents"][arm.agent.label],
            names["reactions"][arm.reaction.label],
            (arm.first_seed, arm.control, arm.calibration),
        )
        own = [_hash(shared, names["detectors"].get(label)) for label in arm.watchers]
        company = _hash(own)
        for index, (label, key) in enumerate(zip(arm.watchers, own, strict=True)):
            labels, missing = _labels(arm, label), np.ones(len(whole.seeds), bool)
            account = _Account(
                dict(zip(KEYS, labels, strict=True)), place, not index, whole.seeds, missing
            )
            # Parts that draw from a global generator change each other's draws, so the rows of
            # such a run hold only for the same detectors in the same order.
            keys = self._keys[*labels, arm.calibration] = key, _hash(key, company)
            self._by_key |= dict.fromkeys(keys, account)
            yield account

    def _enter(self, piece: Piece) -> None:
        for key in piece["rows"].keys() & self._by_key.keys():
            self._by_key[key].enter(piece, key)

    def _files(self) -> list[Path]:
        return [*self.folder.glob(LEDGER), *sorted(self._loose.glob("*.gz"))]


def _labels(arm: Arm, detector: str) -> tuple[str, ...]:
    return arm.scenario, arm.agent.label, detector, arm.reaction.label


def _hash(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:20]


def _pieces_in(path: Path) -> list[Piece]:
    try:
        with gzip.open(path) as lines:
            return [*map(json.loads, lines)]
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise ValueError(
            f"{path} is damaged; restore it from a copy, or delete it to do its runs again"
        ) from error


def _labelled(columns: Columns, labels: dict[str, Any]) -> Columns:
    count = len(next(iter(columns.values())))
    return columns | {name: [label] * count for name, label in labels.items()}


def _column(name: str, values: Any) -> pd.Series:
    if name in KEYS or name in _TYPES:
        return pd.Series(values, dtype=_TYPES.get(name, "str"))
    # Counts that may be missing stay whole numbers in the CSV.
    if None in values:
        return pd.Series(np.array(values, object)).astype("Int64")
    return pd.Series(np.array(values, np.int64))
