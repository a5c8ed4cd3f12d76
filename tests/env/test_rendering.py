import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

from gym_switchmaze.formats.readers import read_layout
from gym_switchmaze.generate import random_layout
from gym_switchmaze.rendering import Window, draw_image, draw_text

BEFORE = read_layout(["S.#..", ".#...", "....G"])
AFTER = read_layout(["S...G", ".#.#.", "....."])


def cells_that_differ(first, second):
    """For 3x5 pictures: cells are 48 pixels wide, inside a border of 8."""
    differs = (first != second).any(axis=2)[8:-8, 8:-8].reshape(3, 48, 5, 48).any(axis=(1, 3))
    return set(map(tuple, np.argwhere(differs).tolist()))


def test_text_shows_the_agent_its_view_and_the_changes():
    assert draw_text(AFTER) == "S...G\n.#.#.\n....."
    assert draw_text(AFTER, (2, 2), BEFORE).split("\n") == [
        "S.-.G",
        ".#.+.",
        "..A.g",
        "",
        "view #.#",
        "     .A.",
        "     ###",
    ]


def test_an_image_marks_exactly_the_changed_cells():
    plain = draw_image(AFTER)
    assert (plain.shape, plain.dtype) == ((160, 256, 3), np.uint8)
    assert cells_that_differ(plain, draw_image(AFTER, None, BEFORE)) == {(0, 2), (1, 3), (2, 4)}


@pytest.mark.parametrize("agent", [(0, 0), (1, 2), (2, 4)])
def test_an_image_marks_exactly_the_view(agent):
    image = draw_image(AFTER, agent)
    near = {cell for cell in np.ndindex(3, 5) if np.abs(np.subtract(cell, agent)).max() <= 1}
    assert cells_that_differ(draw_image(AFTER), image) == near
    assert image[32 + 48 * agent[0], 32 + 48 * agent[1]].tolist() == [0, 114, 178]


def test_frames_share_no_memory():
    draw_image(AFTER)[:] = 0
    assert draw_image(AFTER).any()


@pytest.mark.parametrize("size", [(1, 2), (51, 51), (1, 901), (1024, 1024)])
def test_the_agent_stays_visible_at_any_size(size):
    layout = random_layout(size, obstacles=0, seed=0)
    for agent in [(0, 0), (size[0] - 1, size[1] - 1)]:
        image = draw_image(layout, agent)
        assert max(image.shape) <= 1040 and image.shape[0] % 2 == image.shape[1] % 2 == 0
        assert (image == (0, 114, 178)).all(axis=2).sum() > 30


def test_layouts_of_different_shapes_are_refused():
    with pytest.raises(ValueError, match="shapes"):
        draw_text(AFTER, None, read_layout(["S...G"]))


@pytest.mark.filterwarnings("error")
def test_a_window_reuses_and_closes_one_figure():
    matplotlib.use("Agg")
    others, window = set(pyplot.get_fignums()), Window()
    for agent in [(0, 0), (0, 1)]:
        window.show(draw_image(AFTER, agent), fps=30)
    (number,) = set(pyplot.get_fignums()) - others
    assert (pyplot.figure(number).axes[0].images[0].get_array() == draw_image(AFTER, (0, 1))).all()
    window.close()
    window.close()
    assert set(pyplot.get_fignums()) == others
