"""Pools the rows of many runs into figures with 95% intervals."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from gym_switchmaze.rules import Array

KEYS = ["scenario", "agent", "detector", "reaction"]
RESAMPLES = 1000
#: Resampling understates the doubt in a count below this, and has none about a zero.
FEW_ALARMS = 30
_Z = 1.959964  # the normal quantile for a 95% interval

_FORGETTING = "forgetting", "forgetting_steps"
#: Plain means, over the runs or switches that have the figure.
RETURN_COLUMNS = "return_before", "return_after", "regret", "final_return", *_FORGETTING
#: Each figure that is one column's total over another's.
_RATIOS = {
    "detection_rate": ("hits", "met"),
    "delay_mean": ("delay", "hits"),
    "false_per_test": ("false_alarms", "quiet_tests"),
    "false_per_10k": ("false_alarms", "quiet_10k"),
    "false_per_test_with_warm_up": ("false_alarms_with_warm_up", "quiet_tests_with_warm_up"),
    "false_per_10k_with_warm_up": ("false_alarms_with_warm_up", "quiet_10k_with_warm_up"),
    "delay_episodes_mean": ("delay_episodes", "hits"),
    "duplicates_per_hit": ("duplicates", "hits"),
    "unmet_alarm_rate": ("unmet_hits", "unmet"),
    "excess_steps": ("excess_steps", "measured_runs"),
    "learned_rate": ("learned", "judged"),
    "final_episode_steps": ("final_episode_steps", "finished_runs"),
    **{name: (name, f"with_{name}") for name in RETURN_COLUMNS},
}
_MEDIANS = {
    "delay_median": "delay",
    "delay_after_floor_median": "after_floor",
    "episodes_to_recover_median": "episodes_to_recover",
}
_WITH_INTERVALS = (
    "detection_rate",
    "delay_mean",
    "delay_median",
    "delay_episodes_mean",
    "false_per_test",
    "false_per_10k",
    "false_per_test_with_warm_up",
    "excess_steps",
    "regret",
    *_FORGETTING,
)
_FIRST = ["runs", "detection_rate", "delay_mean", "delay_median", "false_per_test", "false_per_10k"]
SUMMARY_COLUMNS = [
    *dict.fromkeys([*KEYS, *_FIRST, "runs_reached", "switches", "unmet", *_RATIOS, *_MEDIANS]),
    *(f"{name}_{end}" for name in _WITH_INTERVALS for end in ("low", "high")),
    "regret_against",
]


def table(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """Rows as a DataFrame, with NaN for what a row lacks."""
    frame = pd.DataFrame(rows, columns=list(columns))
    numeric = [name for name in columns if name not in KEYS and frame[name].dtype == object]
    return frame.astype(dict.fromkeys(numeric, float))


def summarize(runs: pd.DataFrame, switches: pd.DataFrame, unit: str) -> pd.DataFrame:
    """A row for each scenario, agent, detector and reaction.

    The bootstrap resamples whole groups of rows that share the column `unit`: runs, or mazes.
    """
    by_arm = dict(iter(switches.groupby(KEYS, sort=False)))
    rows = []
    for key, arm in runs.groupby(KEYS, sort=False):
        pool = Pool(arm, by_arm.get(key, switches[:0]), unit)
        rows.append(dict(zip(KEYS, key, strict=True)) | pool.summary())
    return pd.DataFrame(rows, columns=SUMMARY_COLUMNS)


class Pool:
    """One arm's rows, totalled by unit so that a resample is just a weight for each unit."""

    def __init__(self, runs: pd.DataFrame, switches: pd.DataFrame, unit: str) -> None:
        self.units, of_run = np.unique(runs[unit].to_numpy(), return_inverse=True)
        of_switch = self.units.searchsorted(switches[unit].to_numpy())
        self.watched = runs["false_alarms"].notna().any()

        def column(frame: pd.DataFrame, name: str) -> Array:
            return frame[name].to_numpy(np.float64, na_value=np.nan)

        met = column(switches, "met") > 0
        delay, floor = column(switches, "delay"), column(switches, "floor")
        alarmed, final = ~np.isnan(delay), column(runs, "final_episode_steps")
        hit = met & alarmed
        by_switch = {"met": met, "hits": hit, "unmet": ~met, "unmet_hits": ~met & alarmed}
        for name in ("delay", "delay_episodes", "duplicates"):
            by_switch[name] = np.where(hit, column(switches, name), 0)
        learned, excess = column(switches, "learned"), column(runs, "excess_steps")
        by_switch |= {"learned": learned > 0, "judged": ~np.isnan(learned)}
        by_run = {"runs": np.ones(len(runs)), "reached": column(runs, "reached")}
        by_run |= {"measured_runs": ~np.isnan(excess), "excess_steps": np.nan_to_num(excess)}
        by_run |= {"finished_runs": ~np.isnan(final), "final_episode_steps": np.nan_to_num(final)}
        for name in RETURN_COLUMNS:
            frame, columns = (runs, by_run) if name in runs else (switches, by_switch)
            values = column(frame, name)
            columns |= {name: np.nan_to_num(values), f"with_{name}": ~np.isnan(values)}
        self.references = sorted(switches["regret_against"].dropna().unique())
        for suffix in ("", "_with_warm_up"):
            by_run["quiet_10k" + suffix] = column(runs, "quiet_steps" + suffix) / 10_000
            for name in ("false_alarms" + suffix, "quiet_tests" + suffix):
                by_run[name] = column(runs, name)
        self.totals = {
            name: np.bincount(index, values, len(self.units))
            for index, columns in ((of_switch, by_switch), (of_run, by_run))
            for name, values in columns.items()
        }
        self.samples = {}
        for name, values, counted in (
            ("delay", delay, met),
            ("after_floor", delay - floor, ~np.isnan(floor)),
            ("episodes_to_recover", column(switches, "episodes_to_recover"), met & (learned > 0)),
        ):
            values = np.where(np.isnan(values), np.inf, values)[counted]  # misses stay in
            order = values.argsort()
            self.samples[name] = values[order], of_switch[counted][order]

    def figure(self, name: str, weights: Array) -> Array:
        """A summary figure for each row of unit weights."""
        if not self.watched and name.startswith(("de", "du", "unmet")):
            return np.full(len(weights), np.nan)
        if name in _MEDIANS:
            values, units = self.samples[_MEDIANS[name]]
            return _weighted_median(values, weights.astype(np.int32).take(units, axis=1))
        above, below = (weights @ self.totals[column] for column in _RATIOS[name])
        return above / np.where(below > 0, below, np.nan)

    def summary(self) -> dict[str, Any]:
        once = np.ones((1, len(self.units)))
        row = {name: self.figure(name, once)[0] for name in (*_RATIOS, *_MEDIANS)}
        runs, met, unmet = (int(self.totals[name].sum()) for name in ("runs", "met", "unmet"))
        row |= {"runs": runs, "switches": met + unmet, "unmet": unmet}
        row["runs_reached"] = int(self.totals["reached"].sum())
        row["regret_against"] = " or ".join(self.references) or None
        if len(self.units) > 1:
            draws = [
                [self.figure(name, weights) for name in _WITH_INTERVALS]
                for weights in resamples(len(self.units), len(self.samples["delay"][0]))
            ]
            for name, values in zip(_WITH_INTERVALS, np.hstack(draws), strict=True):
                row[f"{name}_low"], row[f"{name}_high"] = interval(values)
        for name, low, high in self._count_intervals(row) if self.watched else ():
            row[f"{name}_low"] = np.fmin(low, row.get(f"{name}_low", np.nan))
            row[f"{name}_high"] = np.fmax(high, row.get(f"{name}_high", np.nan))
        return row

    def _count_intervals(self, row: dict[str, Any]) -> Iterator[tuple[str, float, float]]:
        """Intervals from the counts alone, which those from resampling are widened to cover."""
        if met := int(self.totals["met"].sum()):
            yield "detection_rate", *_wilson(row["detection_rate"], met)
        for name in (each for each in _WITH_INTERVALS if each.startswith("false")):
            count, exposure = (self.totals[column].sum() for column in _RATIOS[name])
            if exposure > 0 and (count < FEW_ALARMS or len(self.units) == 1):
                # Garwood's exact interval for a Poisson count.
                low = gammaincinv(count, 0.025) if count else 0.0
                yield name, low / exposure, gammaincinv(count + 1, 0.975) / exposure


def mean_with_interval(values: Any, units: Any) -> tuple[float, float, float]:
    """A mean and its 95% interval, resampling whole units."""
    if not len(values):
        return math.nan, math.nan, math.nan
    _, index, counts = np.unique(np.asarray(units), return_inverse=True, return_counts=True)
    totals = np.bincount(index, np.asarray(values, np.float64))
    mean = float(totals.sum() / counts.sum())
    if len(counts) == 1:
        return mean, math.nan, math.nan
    draws = [(weights @ totals) / (weights @ counts) for weights in resamples(len(counts))]
    return mean, *interval(np.concatenate(draws))


def resamples(units: int, rows: int = 0) -> Iterator[Array]:
    """Bootstrap resamples as batches of unit weights; always the same for a number of units.

    `rows` is how many values the caller spreads each resample's weights over.
    """
    counts = _resample_counts(units)
    batch = max(1, 2**17 // max(units, rows))  # small enough to stay in the processor's cache
    return (counts[first : first + batch].astype(float) for first in range(0, RESAMPLES, batch))


@lru_cache(maxsize=2)
def _resample_counts(units: int) -> Array:
    rng = np.random.default_rng(0)
    counts = np.empty((RESAMPLES, units), np.uint8)
    for row in counts:
        row[:] = np.bincount(rng.integers(units, size=units), minlength=units)
    return counts


def interval(draws: Array) -> tuple[float, float]:
    """The 95% percentile interval. It does not interpolate, so infinite draws are safe."""
    draws = draws[~np.isnan(draws)]
    if not draws.size:
        return math.nan, math.nan
    low, high = np.quantile(draws, [0.025, 0.975], method="inverted_cdf")
    return float(low), float(high)


def _weighted_median(ordered: Array, counts: Array) -> Array:
    if not ordered.size:
        return np.full(len(counts), np.nan)
    running = counts.cumsum(axis=1, dtype=np.int32)
    total = running[:, -1:]
    lower, upper = ((running > rank).argmax(axis=1) for rank in ((total - 1) // 2, total // 2))
    return np.where(total[:, 0] > 0, (ordered[lower] + ordered[upper]) / 2, np.nan)


def _wilson(rate: float, count: int) -> tuple[float, float]:
    """SciPy has this too, but importing scipy.stats costs each command 0.4 s and 40 MB."""
    spread = _Z**2 / count
    reach = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4)
    low, high = ((rate + spread / 2 + sign * reach) / (1 + spread) for sign in (-1, 1))
    return max(low, 0.0), min(high, 1.0)
