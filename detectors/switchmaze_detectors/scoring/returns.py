"""Returns on each side of a switch, and the regret from it to the next."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gym_switchmaze.rules import Array
from switchmaze_detectors.watching.history import RECENT_EPISODES, Episodes, History

if TYPE_CHECKING:
    import pandas as pd

OPTIMUM = "optimum"


def _stuck_for(history: History, lengths: Array) -> int:
    """The steps of an unfinished episode that is longer than each of the last `lengths`, or 0."""
    unfinished = history.steps - max(history.episode_ends[-1:].tolist(), default=0)
    return unfinished if unfinished > max(lengths[-RECENT_EPISODES:].tolist(), default=0) else 0


def with_stuck(history: History) -> tuple[Array, Array]:
    """The lengths and returns of the finished episodes, and then of each copy's that is stuck."""
    lengths, returns, *_ = history.finished_episodes()
    for copy in history.copies or [history]:
        if stuck := _stuck_for(copy, copy.episode_lengths):
            lengths, returns = np.append(lengths, stuck), np.append(returns, copy.open_return)
    return lengths, returns


def running_sums(*parts: Any) -> Array:
    """Entry i is the sum of the first i values."""
    return np.concatenate(((0,), *parts)).cumsum()


def window_mean(sums: Array, first: int, stop: int) -> float:
    """The mean of `values[first:stop]` from their `running_sums`, or NaN if that is empty."""
    return (sums.item(stop) - sums.item(first)) / (stop - first) if stop > first else math.nan


def return_columns(
    history: History, recent: Episodes, starts: list[int], best: Array | None
) -> list[dict[str, Any]]:
    """For each switch, given the index in `recent` of the first episode to end after it.

    `recent` ends with the run's episodes; `best` adds the unfinished one.
    """
    count = len(recent.returns)
    if not starts or np.isnan(recent.returns).any():
        return [{} for _ in starts]
    sums = running_sums(recent.returns, (history.open_return,))
    if best is not None:
        unknown = np.isnan(best)
        optima = running_sums(np.where(unknown, 0, best))
    # An agent that is stuck for good would otherwise have no regret.
    stops = [*starts[1:], count + bool(_stuck_for(history, recent.lengths))]
    rows = []
    for previous, start, stop in zip([0, *starts], starts, stops, strict=False):
        row = {
            "return_before": window_mean(sums, max(start - RECENT_EPISODES, previous), start),
            "return_after": window_mean(sums, start, min(start + RECENT_EPISODES, stop, count)),
            "episodes_counted": stop - start,
            "return_mean": window_mean(sums, start, stop),
        }
        if best is not None and stop > start and not np.count_nonzero(unknown[start:stop]):
            gained = sums.item(stop) - sums.item(start)
            row["regret"] = optima.item(stop) - optima.item(start) - gained
        rows.append({name: value for name, value in row.items() if value == value})
    return rows


def with_regret(switches: "pd.DataFrame", alike: list[str]) -> "pd.DataFrame":
    """Where no optimum is known, measure regret from the best arm's mean return.

    Rows that agree in the columns `alike` are about the same switch of the same world.
    """
    switches = switches.assign(
        regret_against=switches["regret"].notna().map({True: OPTIMUM, False: None})
    )
    rows = switches[switches["regret"].isna() & switches["return_mean"].notna()]
    if rows.empty:
        return switches
    arm = [*alike, "agent", "reaction", "detector"]
    counts = rows["episodes_counted"].astype(float)
    totals = rows[arm].assign(total=rows["return_mean"] * counts, count=counts).groupby(arm).sum()
    means = (totals["total"] / totals["count"]).rename("best").reset_index()
    leaders = means.loc[means.groupby(alike)["best"].idxmax()].set_index(alike)
    steered = leaders["agent"] + ", " + leaders["reaction"] + " on " + leaders["detector"]
    leaders["name"] = "best arm: " + leaders["agent"].where(leaders["reaction"] == "none", steered)
    rows = rows.join(leaders[["best", "name"]], on=alike)
    switches.loc[rows.index, "regret"] = (rows["best"] - rows["return_mean"]) * counts
    switches.loc[rows.index, "regret_against"] = rows["name"]
    return switches
