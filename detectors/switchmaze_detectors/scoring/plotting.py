"""`plot`: one run on one time axis."""

from typing import TYPE_CHECKING

import numpy as np

from switchmaze_detectors.scoring.returns import with_stuck
from switchmaze_detectors.watching.history import History

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: With more episodes than this, each point is the mean of several.
MOST_POINTS = 1000
_BLUE, _RED, _GREY = "#0072B2", "#D55E00", "#666666"


def plot(history: History) -> "Figure":
    """Returns and switches, and below them each detector's alarms. Save it with `savefig`.

    A run with `trace=True` also shows each statistic and its threshold. In a maze that pays only at
    the goal, the episodes' lengths are drawn in place of returns. An unfinished episode is drawn
    once it is longer than each of the 10 before it.
    """
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogFormatter

    if not isinstance(history, History):
        raise TypeError(f"plot takes one History, got {history!r:.80}")
    rows = 1 + len(history.alarms)
    figure = Figure((7, 0.6 + 1.5 * rows), layout="constrained")
    top, *below = all_axes = figure.subplots(rows, sharex=True, squeeze=False)[:, 0]
    _, paid, terminated, _ = history.finished_episodes()
    by_length = history.maze is not None and len({*paid[terminated].tolist()}) <= 1
    lengths, returns = with_stuck(history)
    ends, values = lengths.cumsum(), lengths if by_length else returns
    groups = np.unique(ends * MOST_POINTS // max(history.steps, 1), return_inverse=True)[1]
    counts = np.bincount(groups)
    top.plot(
        np.bincount(groups, ends) / counts,
        np.bincount(groups, values) / counts,
        color=_BLUE,
        lw=0.9,
    )
    top.set_ylabel("Steps an episode" if by_length else "Return")
    if by_length:
        top.set_yscale("log")
        top.yaxis.set_major_formatter("{x:,g}")
        top.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(0.5, 0.2)))
    for axes, (label, alarms) in zip(below, history.alarms.items(), strict=True):
        axes.set_ylabel(label, parse_math=False)
        if trace := history.traces.get(label):
            limits = np.where(np.isfinite(trace.threshold), trace.threshold, np.nan)
            axes.plot(trace.steps, trace.statistic, color=_BLUE, lw=0.7, label="statistic")
            axes.plot(trace.steps, limits, color=_GREY, lw=0.7, ls=":", label="threshold")
            axes.margins(y=0.15)
        else:
            axes.set_yticks([])
        heights = np.full(len(alarms.steps), 0.95)
        style = {"color": _RED, "label": "alarm", "transform": axes.get_xaxis_transform()}
        axes.plot(alarms.steps, heights, "v", ms=5, **style)
    for axes in all_axes:
        marks = [switch.step for switch in history.switches]
        style = {"lw": 0.8, "label": "switch", "transform": axes.get_xaxis_transform()}
        axes.vlines(marks, 0, 1, "black", "--", **style)
        axes.spines[["top", "right"]].set_visible(False)
    all_axes[-1].set(xlabel="Step", xlim=(0, max(history.steps, 1)))
    drawn = {
        label: handle
        for axes in all_axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(drawn.values(), drawn, loc="outside upper right", ncols=4, frameon=False)
    return figure
