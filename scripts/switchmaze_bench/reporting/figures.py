"""A scenario's figures. Each has a panel for each agent and reaction, or a line for each arm."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from gym_switchmaze import read_layout
from switchmaze_bench.reporting.display import has_returns
from switchmaze_bench.reporting.plotting import COLOURS, mark_switch, maze_figure, panels
from switchmaze_bench.results.rows import TIMELINE_RUNS
from switchmaze_bench.results.tables import Results

#: More panels, or more lines, go on in another figure.
MOST_PANELS, MOST_LINES = 8, 24
MOST_MAZES, MOST_LAYOUTS = 3, 12
_LABEL_WIDTH = 42
#: Episodes shown before and after the switch.
CURVE_SPAN = (-100, 500)
_DASHES = "-", "--", ":"
_CONTEST = ["agent", "reaction"]


def figures_of(results: Results, scenario: dict[str, Any]) -> Iterator[tuple[str, Figure]]:
    def own(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["scenario"] == scenario["name"]] if len(table) else table

    summary, switches, board = own(results.summary), own(results.switches), own(results.leaderboard)
    if len(board) and len(switches):
        families = {each["label"]: each["family"] for each in results.settings["detectors"]}
        summary = summary.assign(family=summary["detector"].map(families))
        yield from _numbered("trade-off", map(trade_off, _pages(summary, ["family"], _CONTEST)))
    if len(curves := own(results.curves)):
        # Without a reaction the detector makes no difference, so one curve stands for all.
        first = curves.groupby(_CONTEST)["detector"].transform("first")
        curves = curves[(curves["reaction"] != "none") | (curves["detector"] == first)]
        pages = _pages(curves, [*_CONTEST, "detector"], ["scenario"])
        for kind, column, wanted in (
            ("curves", "steps_mean", scenario["mazes"]),
            ("returns", "return_mean", has_returns(scenario) and "return_mean" in curves),
        ):
            drawn = (learning_curves(each, column, len(switches) > 0) for each in pages)
            yield from _numbered(kind, drawn if wanted else ())
    if len(switches) and len(alarms := own(results.timelines)):
        pages = _pages(board, ["detector"], _CONTEST)
        yield from _numbered("timelines", (timelines(alarms, switches, each) for each in pages))
    if mazes := [maze[:MOST_LAYOUTS] for maze in scenario["mazes"][:MOST_MAZES]]:
        yield "mazes", maze_figure([[read_layout(rows.split()) for rows in maze] for maze in mazes])


def trade_off(summary: pd.DataFrame) -> Figure:
    """Median delay against false alarms. A parameter sweep is a line."""
    contests = list(summary.groupby(_CONTEST, sort=False))
    figure, all_axes = panels(len(contests), (4.6, 3.6), legend=2.6)
    finite = summary["delay_median_high"].fillna(summary["delay_median"]).replace(np.inf, np.nan)
    never = 3 * max(finite.fillna(1).max(), summary["delay_median"].replace(np.inf, 1).max(), 10)
    legend, looks = {}, dict(zip(summary["family"].unique(), _looks("osD^v"), strict=False))
    for axes, (contest, rows) in zip(all_axes, contests, strict=True):
        for family, points in rows.groupby("family", sort=False):
            colour, marker = looks[family]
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


def learning_curves(curves: pd.DataFrame, column: str, switched: bool) -> Figure:
    if switched:
        curves = curves[curves["episode"].between(*CURVE_SPAN)]
    figure, (axes,) = panels(1, (6.6, 3.4), legend=2.6)
    arms = curves.groupby([*_CONTEST, "detector"], sort=False)
    legend = {}
    for ((agent, reaction, detector), curve), (colour, dashes) in zip(
        arms, _looks(_DASHES), strict=False
    ):
        # Where few runs begin, the mean would describe only the fastest of them.
        curve = curve[curve["runs"].cummax() >= curve["runs"].max() / 2]
        label = agent if reaction == "none" else f"{agent}, {reaction} on {detector}"
        (legend[label],) = axes.plot(
            curve["episode"],
            curve[column],
            color=colour,
            ls=dashes,
            lw=1,
            marker="o",
            ms=3,
            markevery=[-1],
        )
    if column == "steps_mean":
        _log_y(axes)
    axes.set(xlabel="Episodes from the first switch" if switched else "Episode")
    axes.set(ylabel="Mean steps an episode" if column == "steps_mean" else "Mean return")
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
    contests = list(board.groupby(_CONTEST, sort=False))
    bands = board["detector"].nunique()
    figure, all_axes = panels(len(contests), (9.2, 0.9 + 0.42 * bands), columns=1)
    for axes, ((agent, reaction), ranked) in zip(all_axes, contests, strict=True):
        detectors = ranked["detector"].tolist()
        own = alarms[(alarms["agent"] == agent) & (alarms["reaction"] == reaction)]
        for band, (detector, colour) in enumerate(zip(detectors, cycle(COLOURS))):
            ticks = own[(own["detector"] == detector) & (own["time"].abs() <= reach)]
            height = band - 0.36 + 0.8 * ticks["run"] / TIMELINE_RUNS
            axes.axhspan(band - 0.44, band + 0.44, color="#f3f2ee", zorder=-1)
            axes.plot(ticks["time"], height, "o", color=colour, markersize=2)
        mark_switch(axes, 0)
        axes.set_yticks(range(len(detectors)), map(_wrapped, detectors))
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
    labels = [*map(_wrapped, lines)]
    figure.legend(lines.values(), labels, loc="outside right upper", fontsize=8, handlelength=2.6)
    inches = 0.3 + sum(0.06 + 0.135 * len(label.splitlines()) for label in labels)
    figure.set_figheight(max(figure.get_figheight(), inches))


def _title(agent: str, reaction: str) -> str:
    return _wrapped(agent if reaction == "none" else f"{agent}, {reaction}")


def _wrapped(label: str) -> str:
    """Labels often differ only at their ends, so they are never cut."""
    return textwrap.fill(label, _LABEL_WIDTH)


def _looks(patterns: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A colour and a pattern for each line; the pairs differ for more than MOST_LINES."""
    for index in range(len(COLOURS) * len(patterns)):
        turn, colour = divmod(index, len(COLOURS))
        yield COLOURS[colour], patterns[(colour + turn) % len(patterns)]


def _pages(table: pd.DataFrame, line: list[str], panel: list[str]) -> list[pd.DataFrame]:
    """A table split into what one figure can show, given the columns that make lines and panels."""
    lines, boxes = (table.groupby(keys, sort=False).ngroup() for keys in (line, panel))
    return [rows for _, rows in table.groupby([boxes // MOST_PANELS, lines // MOST_LINES])]


def _numbered(kind: str, figures: Iterable[Figure]) -> Iterator[tuple[str, Figure]]:
    for number, figure in enumerate(figures, 1):
        yield kind if number == 1 else f"{kind}-{number}", figure
