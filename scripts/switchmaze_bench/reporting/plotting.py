"""What all figures share: a style, panels, maze pictures and saving."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gym_switchmaze import Layout
from gym_switchmaze.rendering import draw_image

#: Okabe and Ito's colour-blind-safe colours, the first three far apart in grey; then Tol's.
COLOURS = ["#0072B2", "#E69F00", "#000000", "#CC79A7", "#009E73", "#D55E00", "#56B4E9"]
COLOURS += ["#882255", "#999933", "#332288", "#999999", "#44AA99"]
GUIDE: dict[str, Any] = {"color": "#888888", "linestyle": "--", "linewidth": 0.8, "zorder": 0}
#: In inches: a column of a two-column paper, and the side of a maze's picture.
COLUMN_WIDTH = 3.25
_MAZE_SIDE, _LEAST_MAZE_SIDE = 1.9, 1.05


def style(width: float = COLUMN_WIDTH) -> Any:
    """A context in which to draw and save. Users' names stay text, never TeX or mathematics."""
    return matplotlib.rc_context(
        {
            "text.parse_math": False,
            "text.usetex": False,
            "figure.figsize": (width, width),
            "font.size": 8,
            "axes.titlesize": "medium",
            "lines.linewidth": 1,
            "lines.markersize": 4,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "pdf.fonttype": 42,  # journals refuse the default Type 3 fonts
            "savefig.dpi": 300,
        }
    )


def panels(count: int, size: tuple[float, float], columns: int = 2) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each of `size` inches."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def mark_switch(axes: Axes, at: float) -> None:
    axes.axvline(at, **GUIDE)


def maze_figure(mazes: Sequence[Sequence[Layout]], width: float | None = None) -> Figure:
    """Each maze's layouts in order, with what each switch changes; in `width` inches, if given."""
    pictures = [
        (f"Maze {number}, layout" if len(mazes) > 1 else "Layout", index, maze)
        for number, maze in enumerate(mazes)
        for index in range(len(maze))
    ]
    columns, side = 6, _MAZE_SIDE
    if width is not None:
        columns = min(max(2, *map(len, mazes)), int(width / _LEAST_MAZE_SIDE), len(pictures))
        side = width / columns
    height = min(side, _MAZE_SIDE) + 0.15
    figure, all_axes = panels(len(pictures), (side, height), columns)
    for axes, (title, index, maze) in zip(all_axes, pictures, strict=True):
        axes.imshow(draw_image(maze[index], None, maze[index - 1] if index else None))
        axes.set_title(f"{title} {index}")
        axes.set_axis_off()
    return figure


def save(figure: Figure, stem: Path, formats: Sequence[str] = ("png", "pdf")) -> None:
    for suffix in formats:
        figure.savefig(f"{stem}.{suffix}")
        figure.set_layout_engine("none")  # the first save has placed everything
