"""The comparison on the terminal and in pictures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from gym_switchmaze import Layout
from switchmaze_agents.generalize import PLANNERS, Route
from switchmaze_bench.reporting.display import NOTHING
from switchmaze_bench.reporting.terminal import print_table

_COLOURS = dict(zip(PLANNERS, ("#e69f00", "#56b4e9", "#0072b2", "#cc79a7"), strict=True))
_MARKERS = dict(zip(PLANNERS, "s^ov", strict=True))
_RATES = {"success_rate": "solved", "optimal_rate": "optimal"}


def print_scores(title: str, pooled: pd.DataFrame, setting: str | None = None) -> None:
    rows = [
        {
            setting or "method": " ".join(str(row[key]) for key in ("method", setting) if key),
            **{f"{label} %": _with_range(row, rate) for rate, label in _RATES.items()},
            "steps": f"{row['steps_mean']:.2f}" if row["success_rate"] else NOTHING,
            "offline s": f"{row['offline_seconds']:.2f}",
            "ms/map": f"{1000 * row['seconds_per_map']:.2f}",
        }
        for row in pooled.to_dict("records")
    ]
    print_table(title, pd.DataFrame(rows))


def draw_example(path: Path, layout: Layout, routes: Mapping[str, tuple[Route, float]]) -> None:
    """One problem, with each method's route, steps and CPU time."""
    figure = Figure(figsize=(2.7 * len(routes), 3.2), layout="constrained")
    panels = figure.subplots(1, len(routes), squeeze=False)[0]
    for axes, (method, (route, seconds)) in zip(panels, routes.items(), strict=True):
        axes.imshow(layout.walls, cmap=ListedColormap(["#f8f6f0", "#303848"]), vmin=0, vmax=1)
        rows, columns = np.transpose(route.cells)
        axes.plot(columns, rows, color=_COLOURS.get(method, "#d55e00"), linewidth=2.5)
        axes.plot(*layout.start[::-1], "o", color="#828a98", markeredgecolor="white")
        axes.plot(*layout.goal[::-1], "D", color="#009e73", markeredgecolor="white")
        if not route.solved:
            axes.plot(columns[-1], rows[-1], "X", color="#d55e00", markeredgecolor="white")
        outcome = f"{'' if route.solved else 'failed after '}{route.steps:,} steps"
        axes.set_title(f"{method}\n{outcome}, {1000 * seconds:,.3f} ms", fontsize=10)
        axes.set(xticks=[], yticks=[])
    figure.savefig(path, dpi=110, bbox_inches="tight")


def draw_sweep(path: Path, pooled: pd.DataFrame, setting: str) -> None:
    """Both rates against the setting. Bars span the worst and the best seed."""
    figure = Figure(figsize=(8, 3), layout="constrained")
    for axes, (rate, label) in zip(figure.subplots(1, 2), _RATES.items(), strict=True):
        for method, own in pooled.groupby("method", sort=False):
            spans = [(own[f"{rate}_{end}"] - own[rate]).abs() for end in ("min", "max")]
            style = {"color": _COLOURS[method], "marker": _MARKERS[method], "capsize": 3}
            axes.errorbar(own[setting].astype(str), own[rate], spans, label=method, **style)
        axes.set(xlabel=setting.replace("_", " "), ylabel=label)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    figure.savefig(path, dpi=110, bbox_inches="tight")


def _with_range(row: dict[str, Any], rate: str) -> str:
    low, high = (round(100 * row[f"{rate}_{end}"], 1) for end in ("min", "max"))
    return f"{100 * row[rate]:.2f}" + (f" ({low:g}-{high:g})" if low < high else "")
