"""What all figures share: a style, panels, maze pictures and saving."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gym_switchmaze import Layout
from gym_switchmaze.rendering import draw_image

#: Okabe and Ito's colour-blind-safe colours, then Tol's.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#303848"]
COLOURS += ["#882255", "#999933", "#332288", "#44AA99", "#999999"]


def style() -> Any:
    """A context in which to draw and save. Users' names stay text, never TeX or mathematics."""
    return matplotlib.rc_context(
        {
            "text.parse_math": False,
            "text.usetex": False,
            "font.size": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "pdf.fonttype": 42,  # journals refuse the default Type 3 fonts
            "savefig.dpi": 130,
        }
    )


def panels(
    count: int, size: tuple[float, float], columns: int = 2, legend: float = 0
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each of `size` inches, and `legend` inches at the right."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((size[0] * columns + legend, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def mark_switch(axes: Axes, at: float) -> None:
    axes.axvline(at, color="#888888", linestyle="--", linewidth=0.8, zorder=0)


def maze_figure(mazes: Sequence[Sequence[Layout]]) -> Figure:
    """Each maze's layouts in order, with what each switch changes."""
    pictures = [
        (f"Maze {number}, layout" if len(mazes) > 1 else "Layout", index, maze)
        for number, maze in enumerate(mazes)
        for index in range(len(maze))
    ]
    figure, all_axes = panels(len(pictures), (1.9, 2.05), columns=6)
    for axes, (title, index, maze) in zip(all_axes, pictures, strict=True):
        axes.imshow(draw_image(maze[index], None, maze[index - 1] if index else None))
        axes.set_title(f"{title} {index}", fontsize=9)
        axes.set_axis_off()
    return figure


def save(figure: Figure, stem: Path, formats: Sequence[str] = ("png", "pdf")) -> None:
    for suffix in formats:
        figure.savefig(f"{stem}.{suffix}")
        figure.set_layout_engine("none")  # the first save has placed everything
