"""Pictures of a layout, as text or pixels: the agent, its view and the cells that changed."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from gym_switchmaze.maze.geometry import MOVES, VIEWS
from gym_switchmaze.maze.layout import Cell, Layout
from gym_switchmaze.rules import Array

# The accents are Okabe and Ito's colour-blind-safe ones, and each also has a shape of its own.
_FLOOR, _GRID, _WALL = (248, 246, 240), (226, 223, 214), (48, 56, 72)
_CLOSED, _OPENED, _VIEW = (213, 94, 0), (250, 226, 120), (86, 180, 233)
_AGENT, _GOAL, _START, _WHITE = (0, 114, 178), (0, 158, 115), (130, 138, 152), (255, 255, 255)
_MOVE = 204, 121, 167

_PICTURE_PIXELS, _CELL_PIXELS, _MARKER_PIXELS, _BORDER_PIXELS = 768, 48, 14, 8


def draw_text(layout: Layout, agent: Cell | None = None, previous: Layout | None = None) -> str:
    """The layout's rows with `A` for the agent, and the agent's view below them.

    Since `previous`, `+` is a new wall, `-` a wall that opened, and `g` where the goal was.
    """
    letters = np.frombuffer(bytearray(f"{layout}\n", "ascii"), np.uint8)
    letters = letters.reshape(layout.shape[0], -1)
    grid, changed = letters[:, :-1], _changed(layout, previous)
    grid[changed] = np.where(layout.walls[changed], ord("+"), ord("-"))
    if (old_goal := _old_goal(layout, previous)) and not changed[old_goal]:
        grid[old_goal] = ord("g")
    grid[layout.start], grid[layout.goal] = ord("S"), ord("G")
    if agent is None:
        return letters.tobytes().decode().rstrip("\n")
    grid[agent[0], agent[1]] = ord("A")
    view = ("#" if blocked else "." for blocked in VIEWS[layout.views[agent[0], agent[1]]])
    return letters.tobytes().decode() + "\nview {}{}{}\n     {}A{}\n     {}{}{}".format(*view)


def draw_image(layout: Layout, agent: Cell | None = None, previous: Layout | None = None) -> Array:
    """An RGB picture, uint8 with shape (height, width, 3). Its size depends on the layout's alone.

    Since `previous`, a new wall is orange with a cross, and one that opened is hatched yellow.
    """
    image = _background(layout, previous).copy()
    if agent is not None:
        side = _cell_side(layout)
        _stamp(image, agent, side, _view_stamp(side))
        _stamp(image, agent, side, _marker("disc", _AGENT, side))
    return image


def mark_move(image: Array, layout: Layout, cell: Cell, action: int | None) -> None:
    """On a picture of `layout`, frame a cell in purple, with an arrow for an action from it."""
    side = _cell_side(layout)
    _stamp(image, cell, side, _move_stamp(action, side))


def draw_view(view: Array, side: int, previous: Array | None = None) -> Array:
    """A picture of an 8-cell view, with `side` pixels a cell, and what differs from `previous`."""
    kinds = view + 2 * (view != (view if previous is None else previous))
    image = _tiled(np.insert(kinds, len(view) // 2, 0).astype(int).reshape(3, 3), side, _VIEW)
    _stamp(image, (1, 1), side, _marker("disc", _AGENT, side))
    return image


class Window:
    """Shows pictures on screen, for the `human` render mode."""

    def __init__(self) -> None:
        self._picture: Any = None

    def show(self, image: Array, fps: float) -> None:
        """Show `image` for one frame. A window that the user closed stays closed."""
        from matplotlib import pyplot

        if self._picture is None:
            inches = np.array(image.shape[1::-1]) * 6 / max(image.shape)
            axes = pyplot.figure(figsize=tuple(inches)).add_axes((0, 0, 1, 1))
            axes.set_axis_off()
            self._picture = axes.imshow(image)
            if axes.figure.canvas.required_interactive_framework:
                self._picture.figure.canvas.manager.set_window_title("SwitchMaze")
                self._picture.figure.show()
        self._picture.set_data(image)
        figure = self._picture.figure
        if figure.canvas.required_interactive_framework and pyplot.fignum_exists(figure.number):
            figure.canvas.draw_idle()
            figure.canvas.start_event_loop(1 / fps)

    def close(self) -> None:
        if self._picture is not None:
            from matplotlib import pyplot

            pyplot.close(self._picture.figure)
            self._picture = None


def _changed(layout: Layout, previous: Layout | None) -> Array:
    if previous is None:
        return np.zeros(layout.shape, bool)
    if previous.shape != layout.shape:
        raise ValueError(f"cannot compare layouts of shapes {previous.shape} and {layout.shape}")
    return np.not_equal(layout.walls, previous.walls)


def _old_goal(layout: Layout, previous: Layout | None) -> Cell | None:
    return previous.goal if previous and previous.goal != layout.goal else None


def _cell_side(layout: Layout) -> int:
    return min(max(_PICTURE_PIXELS // max(layout.shape), 1), _CELL_PIXELS)


@lru_cache(maxsize=8)
def _background(layout: Layout, previous: Layout | None) -> Array:
    """Everything that stays the same between switches."""
    side = _cell_side(layout)
    image = _tiled(layout.walls + 2 * _changed(layout, previous), side, _WALL)
    if old_goal := _old_goal(layout, previous):
        _stamp(image, old_goal, side, _marker("hollow diamond", _CLOSED, side))
    _stamp(image, layout.start, side, _marker("ring", _START, side))
    _stamp(image, layout.goal, side, _marker("diamond", _GOAL, side))
    return image


def _tiled(kinds: Array, side: int, border: tuple[int, int, int]) -> Array:
    cells = _tiles(side).take(kinds, axis=0)
    maze = cells.swapaxes(1, 2).reshape(kinds.shape[0] * side, kinds.shape[1] * side, 3)
    # Video encoders want even sizes.
    height, width = (pixels + pixels % 2 + 2 * _BORDER_PIXELS for pixels in maze.shape[:2])
    image = np.full((height, width, 3), border, np.uint8)
    image[_BORDER_PIXELS:, _BORDER_PIXELS:][: len(maze), : maze.shape[1]] = maze
    return image


@cache
def _tiles(side: int) -> Array:
    """The pixels of a free cell, a wall, a wall that opened and a new wall."""
    tiles = np.empty((4, side, side, 3), np.uint8)
    tiles[:] = np.array([_FLOOR, _WALL, _OPENED, _CLOSED])[:, None, None]
    if side >= 8:
        down, right = _offsets(side)
        tiles[0, -1] = tiles[0, :, -1] = _GRID
        tiles[2, (down + right) * 2 % 1 < 0.2] = (222, 180, 40)
        cross = (np.abs(np.abs(down) - np.abs(right)) < 0.13) & (np.abs(down) + np.abs(right) < 0.8)
        tiles[3, cross] = _WHITE
    return tiles


def _offsets(pixels: int) -> tuple[Array, Array]:
    """Each pixel's offset from the centre of a square that spans -1 to 1."""
    steps = (np.arange(pixels) + 0.5) * 2 / pixels - 1
    return steps[:, None], steps[None, :]


@cache
def _marker(shape: str, colour: tuple[int, int, int], side: int) -> tuple[Array, Array]:
    """A smooth shape with a white edge. It outgrows cells too small to see."""
    pixels = max(side, _MARKER_PIXELS + side % 2)
    down, right = _offsets(pixels)
    disc, diamond = np.hypot(down, right) - 0.62, (np.abs(down) + np.abs(right) - 0.8) / 2**0.5
    outside = {
        "disc": disc,
        "diamond": diamond,
        "ring": np.abs(disc + 0.14) - 0.09,
        "hollow diamond": np.abs(diamond + 0.08) - 0.08,
    }[shape]
    return _shape(outside, colour, pixels)


@cache
def _move_stamp(action: int | None, side: int) -> tuple[Array, Array]:
    pixels = max(side, 2 * _MARKER_PIXELS + side % 2)
    down, right = (3 * offset for offset in _offsets(3 * pixels))
    outside = np.abs(np.maximum(np.abs(down), np.abs(right)) - 0.9) - 0.1
    if action is not None:
        rows, columns = MOVES[action]
        along, across = down * rows + right * columns, np.abs(down * columns + right * rows)
        outside = np.minimum(outside, np.maximum(0.9 - along, (along + across - 1.65) / 2**0.5))
    return _shape(outside, _MOVE, pixels)


def _shape(outside: Array, colour: tuple[int, int, int], pixels: int) -> tuple[Array, Array]:
    """From each pixel's distance to the shape, where a distance of 2 is that many `pixels`."""
    outside = outside[..., None]
    fill, edge = (np.clip(0.5 + (reach - outside) * pixels / 2, 0, 1) for reach in (0, 0.1))
    return _layer(fill * colour + (1 - fill) * _WHITE, edge)


@cache
def _view_stamp(side: int) -> tuple[Array, Array]:
    """A tinted, outlined square over the agent's cell and its eight neighbours."""
    opacity, line = np.ones((3 * side, 3 * side, 1)), 1 + side // 24
    opacity[line:-line, line:-line] = 0.25
    return _layer(np.array(_VIEW), opacity)


def _layer(colour: Array, opacity: Array) -> tuple[Array, Array]:
    """What to multiply a picture by and then add, both in 256ths, to lay a colour over it."""
    opacity = np.rint(256 * opacity).repeat(3, axis=2)
    return (256 - opacity).astype(np.uint16), (colour * opacity).astype(np.uint16)


def _stamp(image: Array, cell: Cell, side: int, layer: tuple[Array, Array]) -> None:
    """Lay a square over `image`, centred on `cell` and cut off at the picture's edges."""
    keep, add = layer
    top, left = (_BORDER_PIXELS + int(at) * side + (side - len(keep)) // 2 for at in cell)
    patch = image[max(top, 0) : top + len(keep), max(left, 0) : left + len(keep)]
    keep, add = (a[max(-top, 0) :, max(-left, 0) :][: len(patch), : patch.shape[1]] for a in layer)
    patch[:] = (patch * keep + add) >> 8
