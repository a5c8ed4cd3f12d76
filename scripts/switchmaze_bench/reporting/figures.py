"""A scenario's figures. Each has a panel for each agent and reaction, or a line for each arm."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from gym_switchmaze import read_layout
from switchmaze_bench.reporting.plotting import COLOURS, mark_switch, maze_figure, panels
from switchmaze_bench.results.rows import TIMELINE_RUNS
from switchmaze_bench.results.tables import Results

MOST_PANELS, MOST_LINES, MOST_MAZES, MOST_LAYOUTS = 8, 12, 3, 12
#: Episodes shown before and after the switch.
CURVE_SPAN = (-100, 500)
_CONTEST = ["agent", "reaction"]


def figures_of(results: Results, scenario: dict[str, Any]) -> Iterator[tuple[str, Figure]]:
    def own(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["scenario"] == scenario["name"]] if len(table) else table

    summary, switches, board = own(results.summary), own(results.switches), own(results.leaderboard)
    if len(board) and len(switches):
        families = {each["label"]: each["family"] for each in results.settings["detectors"]}
        yield "trade-off", trade_off(summary.assign(family=summary["detector"].map(families)))
    if len(curves := own(results.curves)):
        yield "curves", learning_curves(curves, switched=len(switches) > 0)
    if len(switches) and len(alarms := own(results.timelines)):
        yield "timelines", timelines(alarms, switches, board)
    mazes = [maze[:MOST_LAYOUTS] for maze in scenario["mazes"][:MOST_MAZES]]
    yield "mazes", maze_figure([[read_layout(rows.split()) for rows in maze] for maze in mazes])


def trade_off(summary: pd.DataFrame) -> Figure:
    """Median delay against false alarms. A parameter sweep is a line."""
    contests = list(summary.groupby(_CONTEST, sort=False))[:MOST_PANELS]
    figure, all_axes = panels(len(contests), (4.6, 3.6), legend=2.6)
    finite = summary["delay_median_high"].fillna(summary["delay_median"]).replace(np.inf, np.nan)
    never = 3 * max(finite.fillna(1).max(), summary["delay_median"].replace(np.inf, 1).max(), 10)
    legend = {}
    for axes, (contest, rows) in zip(all_axes, contests, strict=True):
        families = rows.groupby("family", sort=False)
        for (family, points), colour, marker in zip(families, cycle(COLOURS), cycle("osD^v")):
            points = points.sort_values("false_per_10k")
            delay = points[["delay_median", "delay_median_low", "delay_median_high"]].clip(1, never)
            middle, low, high = delay.to_numpy(float).T
            rate = points["false_per_10k"]
            (legend[family],) = axes.plot(rate, middle, color=colour, marker=marker, clip_on=False)
            axes.vlines(rate, low, high, color=colour, alpha=0.5, linewidth=1)
        axes.set_xscale("symlog", linthresh=0.01, linscale=0.5)
        axes.set_xlim(0, max(10, 2 * summary["false_per_10k"].fillna(0).max()))
        _log_y(axes)
        ticks = 10 ** np.arange(int(np.log10(never / 1.5)) + 1)
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_yticks([*ticks, never], [*(f"{tick:,}" for tick in ticks), "missed"])
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.set(xlabel="False alarms per 10,000 steps", ylabel="Median delay, steps")
        axes.set(ylim=(0.8, 1.2 * never), title=_title(*contest))
    _legend(figure, legend)
    return figure


def learning_curves(curves: pd.DataFrame, switched: bool) -> Figure:
    if switched:
        curves = curves[curves["episode"].between(*CURVE_SPAN)]
    figure, (axes,) = panels(1, (6.6, 3.4), legend=2.6)
    # Without a reaction the detector makes no difference, so one curve stands for all.
    first = curves.groupby(_CONTEST)["detector"].transform("first")
    curves = curves[(curves["reaction"] != "none") | (curves["detector"] == first)]
    arms = list(curves.groupby([*_CONTEST, "detector"], sort=False))[:MOST_LINES]
    legend = {}
    for ((agent, reaction, detector), curve), colour in zip(arms, COLOURS, strict=False):
        # Where few runs reach, the mean would describe only the fastest of them.
        curve = curve[curve["runs"] >= curve["runs"].max() / 2]
        label = agent if reaction == "none" else f"{agent}, {reaction} on {detector}"
        (legend[label],) = axes.plot(curve["episode"], curve["steps_mean"], color=colour, lw=1)
    _log_y(axes)
    axes.set(xlabel="Episodes from the first switch" if switched else "Episode")
    axes.set(ylabel="Mean steps an episode")
    if switched:
        mark_switch(axes, -0.5)
    _legend(figure, legend)
    return figure


def timelines(alarms: pd.DataFrame, switches: pd.DataFrame, board: pd.DataFrame) -> Figure:
    """A band for each of the leading detectors, and in it a row of ticks for each run."""
    first = switches[switches["switch"] == 0]
    pair = [*_CONTEST, "detector", "seed"]
    alarms = alarms.merge(first[[*pair, "step"]], on=pair, suffixes=("", "_of_switch"))
    alarms["time"] = alarms["step"] - alarms["step_of_switch"]
    alarms["run"] = alarms["seed"] - first["seed"].min()
    reach = max(first["window"].median(), 10)
    contests = list(board.groupby(_CONTEST, sort=False))[:MOST_PANELS]
    bands = min(board["detector"].nunique(), MOST_LINES)
    figure, all_axes = panels(len(contests), (9.2, 0.9 + 0.42 * bands), columns=1)
    for axes, ((agent, reaction), ranked) in zip(all_axes, contests, strict=True):
        detectors = ranked["detector"].head(MOST_LINES).tolist()
        own = alarms[(alarms["agent"] == agent) & (alarms["reaction"] == reaction)]
        for band, (detector, colour) in enumerate(zip(detectors, COLOURS, strict=False)):
            ticks = own[(own["detector"] == detector) & (own["time"].abs() <= reach)]
            height = band - 0.36 + 0.8 * ticks["run"] / TIMELINE_RUNS
            axes.axhspan(band - 0.44, band + 0.44, color="#f3f2ee", zorder=-1)
            axes.plot(ticks["time"], height, "o", color=colour, markersize=2)
        mark_switch(axes, 0)
        axes.set_yticks(range(len(detectors)), map(_short, detectors))
        axes.set(xlim=(-reach, reach), ylim=(len(detectors) - 0.5, -0.5))
        axes.set(xlabel="Steps from the first switch", title=_title(agent, reaction))
    return figure


def _log_y(axes: Axes) -> None:
    """A logarithmic axis with plain numbers, since the style turns mathematics off."""
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    low, high = axes.get_ylim()
    axes.yaxis.set_minor_formatter(
        StrMethodFormatter("{x:g}") if high < 10 * low else NullFormatter()
    )


def _legend(figure: Figure, lines: dict[str, Any]) -> None:
    figure.legend(lines.values(), map(_short, lines), loc="outside right upper", fontsize=8)


def _title(agent: str, reaction: str) -> str:
    return _short(agent if reaction == "none" else f"{agent}, {reaction}")


def _short(label: str) -> str:
    return label if len(label) <= 48 else f"{label[:47]}…"
