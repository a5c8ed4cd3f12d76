"""Returns on each side of a switch, and the regret from it to the next."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gym_switchmaze.rules import Array
from switchmaze_detectors.watching.history import RECENT_EPISODES, Episodes, History

if TYPE_CHECKING:
    import pandas as pd

OPTIMUM = "optimum"


def _stuck_for(history: History, lengths: Array) -> int:
    """The steps of an unfinished episode that is longer than each of the last `lengths`, or 0."""
    unfinished = history.steps - int(history.episode_ends.max(initial=0))
    return unfinished if unfinished > lengths[-RECENT_EPISODES:].max(initial=0) else 0


def with_stuck(history: History) -> tuple[Array, Array]:
    """The lengths and returns of the finished episodes, and then of each copy's that is stuck."""
    lengths, returns, *_ = history.finished_episodes()
    for copy in history.copies or [history]:
        if stuck := _stuck_for(copy, copy.episode_lengths):
            lengths, returns = np.append(lengths, stuck), np.append(returns, copy.open_return)
    return lengths, returns


def window_means(values: Array, firsts: Array, stops: Array) -> Array:
    """The mean of each `values[first:stop]`, or NaN where that is empty."""
    sums = np.append(0, values.cumsum())
    return (sums[stops] - sums[firsts]) / np.where(stops > firsts, stops - firsts, np.nan)


def return_columns(history: History, recent: Episodes, best: Array | None) -> list[dict[str, Any]]:
    """For each switch. `recent` ends with the run's episodes; `best` adds the unfinished one."""
    returns, count = recent.returns, len(recent.returns)
    starts = np.array(history.first_episodes(), np.int64) + count - len(history.episode_ends)
    stops = np.append(starts[1:], count)
    if not len(starts) or np.isnan(returns).any():
        return [{} for _ in starts]
    earliest = np.maximum(starts - RECENT_EPISODES, np.append(0, starts[:-1]))
    columns = {
        "return_before": window_means(returns, earliest, starts),
        "return_after": window_means(returns, starts, np.minimum(starts + RECENT_EPISODES, stops)),
    }
    # An agent that is stuck for good would otherwise have no regret.
    if _stuck_for(history, recent.lengths):
        returns = np.append(returns, history.open_return)
        stops[-1] += 1
    columns["episodes_counted"] = stops - starts
    columns["return_mean"] = window_means(returns, starts, stops)
    if best is not None:
        sums, totals, unknown = (
            np.append(0, each.cumsum()) for each in (returns, np.nan_to_num(best), np.isnan(best))
        )
        lost = totals[stops] - totals[starts] - (sums[stops] - sums[starts])
        known = (stops > starts) & (unknown[stops] == unknown[starts])
        columns["regret"] = np.where(known, lost, np.nan)
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [{name: x for name, x in zip(columns, row, strict=True) if x == x} for row in rows]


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
