"""A maze drawn as a picture, in which dark is wall."""

from pathlib import Path

import numpy as np

from gym_switchmaze.maze.layout import check_size, describe
from gym_switchmaze.rules import Array

MAX_PIXELS = 8192 * 8192
#: Grid lines and smoothing may take up this share of an enlarged cell.
_MOST_STRAY = 1 / 3


def walls_from_png(path: Path, cell_size: int) -> Array:
    from PIL import Image, PngImagePlugin

    with path.open("rb") as file:
        try:
            picture = PngImagePlugin.PngImageFile(file)
            _check_shape(picture.height, picture.width, cell_size)
            if picture.mode.startswith("I"):  # 16 bits, which converting would clip
                dark = np.asarray(picture) < 2**15
            else:
                paper = Image.new("RGBA", picture.size, "white")
                paper.alpha_composite(picture.convert("RGBA"))
                dark = np.asarray(paper.convert("L")) < 2**7
        except (OSError, SyntaxError) as error:
            raise ValueError(f"not a whole PNG file ({error})") from None
    cells = dark.reshape(len(dark) // cell_size, cell_size, -1, cell_size)
    share = cells.mean(axis=(1, 3), dtype=np.float32)
    for row, column in np.argwhere(np.minimum(share, 1 - share) > _MOST_STRAY)[:1].tolist():
        raise ValueError(
            f"the cell at {describe((row, column))} is part dark and part light, so "
            f"cell_size={cell_size} does not fit the picture"
        )
    return share > 0.5


def _check_shape(height: int, width: int, cell_size: int) -> None:
    if height * width > MAX_PIXELS:
        raise ValueError(f"its {width}x{height} pixels pass the limit of {MAX_PIXELS:,}")
    if height % cell_size or width % cell_size:
        raise ValueError(f"cell_size={cell_size} does not divide its {width}x{height} pixels")
    check_size(height // cell_size, width // cell_size)
