"""The report's figures. Each is one column wide, and an arm looks the same in all of them."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from gym_switchmaze import read_layout
from gym_switchmaze.rules import Array
from switchmaze_bench.reporting.arms import arm_name, arms_in
from switchmaze_bench.reporting.display import has_returns
from switchmaze_bench.reporting.looks import Looks
from switchmaze_bench.reporting.plotting import GUIDE, mark_switch, maze_figure, panels
from switchmaze_bench.results.analysis import ANY, PARTS, learners
from switchmaze_bench.results.rows import TIMELINE_RUNS
from switchmaze_bench.results.tables import Results
from switchmaze_bench.spec.parts import NO_REACTION

#: More arms go on in another figure.
MOST_LINES, MOST_STRIPS = 11, 12
MOST_MAZES, MOST_LAYOUTS = 3, 12
#: Episodes shown before and after the switch.
CURVE_SPAN = (-100, 500)
#: A curve's point is the mean of one more episode for every this many from the switch.
CURVE_DETAIL = 10
_MARKS_A_CURVE = 5
#: In inches: a panel, the room for an axis's labels or a legend's sample, a line of text, a letter.
_HEIGHT, _MARGIN, _LINE, _LETTER = 2.1, 0.5, 0.135, 0.064
_STRIP = "#f3f2ee"
_CONTEST = ["agent", "reaction"]

Figures = Iterator[tuple[str, Figure]]


def figures_of(results: Results, scenario: dict[str, Any], looks: Looks) -> Figures:
    def own(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["scenario"] == scenario["name"]] if len(table) else table

    summary, switches, board = own(results.summary), own(results.switches), own(results.leaderboard)
    if len(board) and len(switches):
        families = {each["label"]: each["family"] for each in results.settings["detectors"]}
        summary = summary.assign(family=summary["detector"].map(families))
        pages = _pages(summary, MOST_LINES, "family")
        yield from _numbered("trade-off", (trade_off(each, looks) for each in pages))
    if len(curves := own(results.curves)):
        pages = _pages(learners(curves, "episode"), MOST_LINES)
        for kind, measure, wanted in (
            ("curves", "steps", scenario["mazes"]),
            ("returns", "return", has_returns(scenario) and "return_mean" in curves),
        ):
            drawn = (learning_curves(each, measure, len(switches) > 0, looks) for each in pages)
            yield from _numbered(kind, drawn if wanted else ())
    if len(switches) and len(alarms := own(results.timelines)):
        drawn = (timelines(alarms, switches, each, looks) for each in _pages(board, MOST_STRIPS))
        yield from _numbered("timelines", drawn)
    if mazes := [maze[:MOST_LAYOUTS] for maze in scenario["mazes"][:MOST_MAZES]]:
        layouts = [[read_layout(rows.split()) for rows in maze] for maze in mazes]
        yield "mazes", maze_figure(layouts, _width())


def figures_across(tables: dict[str, pd.DataFrame], looks: Looks) -> Figures:
    for measure, table in tables.items():
        drawn = (intervals(each, measure, looks) for each in _pages(table, MOST_STRIPS))
        yield from _numbered(measure, drawn)


def trade_off(summary: pd.DataFrame, looks: Looks) -> Figure:
    """Median delay against false alarms. A parameter sweep is a line."""
    figure, (axes,) = panels(1, (_width(), _HEIGHT))
    finite = summary["delay_median_high"].fillna(summary["delay_median"]).replace(np.inf, np.nan)
    never = 3 * max(finite.fillna(1).max(), summary["delay_median"].replace(np.inf, 1).max(), 10)
    legend = {}
    for (agent, reaction, family), points in summary.groupby([*_CONTEST, "family"], sort=False):
        first = points["detector"].iloc[0]
        own = looks[agent, reaction, first]
        label = _label(summary, agent, reaction, family if len(points) > 1 else first)
        points = points.sort_values("false_per_10k")
        delay = points[["delay_median", "delay_median_low", "delay_median_high"]].clip(1, never)
        middle, low, high = delay.to_numpy(float).T
        rate, bars = points["false_per_10k"], {"color": own["color"], "alpha": 0.5, "lw": 0.8}
        (legend[label],) = axes.plot(rate, middle, clip_on=False, zorder=3, **own)
        axes.vlines(rate, low, high, **bars)
        axes.hlines(middle, points["false_per_10k_low"], points["false_per_10k_high"], **bars)
    axes.set_xscale("symlog", linthresh=0.01, linscale=0.5)
    axes.set_xlim(0, max(10, 2 * summary["false_per_10k"].fillna(0).max()))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.set_yscale("log")
    ticks = 10 ** np.arange(int(np.log10(never / 2)) + 1)
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set_yticks([*ticks, never], [*(f"{tick:,}" for tick in ticks), "missed"])
    axes.set(xlabel="False alarms per 10,000 steps", ylabel="Median delay, steps")
    axes.set(ylim=(0.8, 1.2 * never))
    _legend(figure, legend)
    return figure


def learning_curves(curves: pd.DataFrame, measure: str, switched: bool, looks: Looks) -> Figure:
    if switched:
        curves = curves[curves["episode"].between(*CURVE_SPAN, inclusive="left")]
    figure, (axes,) = panels(1, (_width(), _HEIGHT))
    arms, legend = curves.groupby(PARTS, sort=False), {}
    shade = min(0.18, 0.6 / len(arms))  # bands that overlap must not hide the lines
    for number, (arm, rows) in enumerate(arms):
        # Where few runs have begun, the mean would describe only the fastest of them.
        many = rows.loc[rows["runs"] >= rows["runs"].max() / 2, "episode"]
        curve = _thinned(rows[rows["episode"].between(many.min(), many.max())])
        # Where few still play, it is mostly made of held episodes.
        tail = pd.concat([curve.iloc[-1:], _thinned(rows[rows["episode"] > many.max()])])
        faint: Any = looks[arm] | {"marker": "", "alpha": 0.35}
        axes.plot(tail["episode"], tail[f"{measure}_mean"], **faint)
        at = curve["episode"].to_numpy()
        # Staggered, so that curves which lie on each other all show. The last marks the end.
        shares = (np.arange(_MARKS_A_CURVE) + number / len(arms)) / _MARKS_A_CURVE
        marks = at.searchsorted(at[0] + shares * (at[-1] - at[0])).tolist()
        (legend[arm_name(*arm)],) = axes.plot(
            at, curve[f"{measure}_mean"], markevery=[*marks, -1], **looks[arm]
        )
        if f"{measure}_low" in curve:
            band = curve[f"{measure}_low"], curve[f"{measure}_high"]
            axes.fill_between(at, *band, color=looks[arm]["color"], alpha=shade, linewidth=0)
    if measure == "steps":
        _log_y(axes)
    axes.locator_params("x", integer=True)
    axes.set(xlabel="Episodes from the first switch" if switched else "Episode")
    axes.set(ylabel="Mean steps an episode" if measure == "steps" else "Mean return")
    if switched:
        mark_switch(axes, -0.5)
    _legend(figure, legend)
    return figure


def _thinned(curve: pd.DataFrame) -> pd.DataFrame:
    """Means over spans of episodes that widen away from the switch, where detail is only noise."""
    distance = curve["episode"] + 0.5
    spans = np.sign(distance) * np.ceil(CURVE_DETAIL * np.log1p(distance.abs() / CURVE_DETAIL))
    return curve.groupby(spans.to_numpy()).mean(numeric_only=True)


def timelines(
    alarms: pd.DataFrame, switches: pd.DataFrame, board: pd.DataFrame, looks: Looks
) -> Figure:
    """A strip for each arm, the leaders first, and in it a row of dots for each run."""
    first = switches[switches["switch"] == 0]
    pair = [*PARTS, "seed"]
    alarms = alarms.merge(first[[*pair, "step"]], on=pair, suffixes=("", "_of_switch"))
    alarms["time"] = alarms["step"] - alarms["step_of_switch"]
    alarms["run"] = alarms["seed"] - first["seed"].min()
    reach = max(first["window"].median(), 10)
    by_arm = dict(iter(alarms[alarms["time"].abs() <= reach].groupby(PARTS)))
    figure, (axes,), tops = _strips(board, 1, 3 * _LINE)
    for top, arm in zip(tops, arms_in(board), strict=True):
        dots = by_arm.get(arm, alarms[:0])
        heights = top + (dots["run"] + 1) / (TIMELINE_RUNS + 1)
        axes.plot(dots["time"], heights, looks[arm]["marker"], color=looks[arm]["color"], ms=2)
    axes.vlines([0] * len(tops), tops, tops + 1, **GUIDE)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params("x", nbins=round(1.5 * _width()), integer=True)
    axes.set(xlim=(-reach, reach), xlabel="Steps from the first switch")
    return figure


def intervals(table: pd.DataFrame, measure: str, looks: Looks) -> Figure:
    """Each arm's interquartile mean and probability of improvement."""
    figure, (left, right), tops = _strips(table, 2, _LINE)
    for middle, row in zip(tops + 0.5, table.to_dict("records"), strict=True):
        own = looks[row["agent"], row["reaction"], row["detector"]]
        for axes, name in (left, "iqm"), (right, "improvement"):
            if axes is right and row["reference"]:
                right.text(0.55, middle, "reference", va="center_baseline", style="italic")
                continue
            axes.hlines(middle, row[f"{name}_low"], row[f"{name}_high"], own["color"])
            axes.plot(row[name], middle, **own)
    right.vlines([0.5] * len(tops), tops, tops + 1, **GUIDE)
    left.set(xlabel=f"IQM of {measure} score")
    right.set(xlabel="P(improvement)", xlim=(-0.05, 1.05), xticks=[0, 0.5, 1])
    return figure


def _strips(arms: pd.DataFrame, columns: int, inches: float) -> tuple[Figure, list[Axes], Array]:
    """Panels side by side, with a strip 1 unit high under each arm's name; and the strips' tops."""
    labels = [_wrapped(_label(arms, *arm), _width() - _MARGIN) for arm in arms_in(arms)]
    heights = [1 + _LINE * (len(label.splitlines()) + 0.4) / inches for label in labels]
    tops = np.cumsum(heights) - 1
    figure, all_axes = panels(columns, (_width() / columns, _MARGIN + inches * sum(heights)))
    for axes in all_axes:
        for top in tops:
            axes.axhspan(top, top + 1, color=_STRIP, linewidth=0, zorder=-1)
        axes.set(ylim=(sum(heights), 0), yticks=[], facecolor="none")
        axes.spines["left"].set_visible(False)
    place = {"transform": all_axes[0].get_yaxis_transform(), "va": "bottom", "in_layout": False}
    for top, label in zip(tops, labels, strict=True):
        all_axes[0].text(0, top, label, None, **place)
    return figure, all_axes, tops


def _width() -> float:
    return matplotlib.rcParams["figure.figsize"][0]


def _log_y(axes: Axes) -> None:
    """A logarithmic axis with plain numbers, since the style turns mathematics off."""
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:,g}")
    low, high = axes.get_ylim()
    axes.yaxis.set_minor_formatter("{x:g}" if high < 10 * low else NullFormatter())


def _legend(figure: Figure, lines: dict[str, Any]) -> None:
    """Below the axes, in as many columns as fit. The figure grows to hold it."""
    labels = [_wrapped(label, _width() - _MARGIN) for label in lines]
    longest = max(len(line) for label in labels for line in label.splitlines())
    columns = max(int(_width() // (_MARGIN + _LETTER * longest)), 1)
    legend = figure.legend(
        lines.values(),
        labels,
        loc="outside lower center",
        ncols=columns,
        handlelength=3,
        columnspacing=1,
    )
    figure.set_figheight(_HEIGHT + legend.get_window_extent().height / figure.dpi)


def _label(arms: pd.DataFrame, agent: str, reaction: str, detector: str) -> str:
    """The detector's name is enough where the arms differ in nothing else."""
    alike = len(arms.drop_duplicates(_CONTEST)) == 1 and reaction == NO_REACTION and detector != ANY
    return detector if alike else arm_name(agent, reaction, detector)


def _wrapped(label: str, inches: float) -> str:
    """Labels often differ only at their ends, so they are never cut."""
    return textwrap.fill(label, int(inches / _LETTER), break_on_hyphens=False)


def _pages(table: pd.DataFrame, most: int, line: str = "detector") -> list[pd.DataFrame]:
    """What each figure shows. The detectors of one agent and reaction stay together if they fit."""
    pages: list[list[pd.DataFrame]] = []
    for _, contest in table.groupby(_CONTEST, sort=False):
        lines = [rows for _, rows in contest.groupby(line, sort=False)]
        for part in (lines[first : first + most] for first in range(0, len(lines), most)):
            if not pages or len(pages[-1]) + len(part) > most:
                pages.append([])
            pages[-1] += part
    return [*map(pd.concat, pages)]


def _numbered(kind: str, figures: Iterable[Figure]) -> Figures:
    for number, figure in enumerate(figures, 1):
        yield kind if number == 1 else f"{kind}-{number}", figure
