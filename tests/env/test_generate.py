import numpy as np
import pytest
from scipy.ndimage import label

from gym_switchmaze.generate import corridor_layout, random_layout


@pytest.mark.parametrize("obstacles", [0, 0.25, 0.5, 0.9, 0.96])
@pytest.mark.parametrize("size", [(8, 8), (1, 50), (5, 23)])
def test_random_mazes_are_solvable_with_the_walls_asked_for(size, obstacles):
    for seed in range(5):
        layout = random_layout(size, obstacles=obstacles, seed=seed)
        regions, _ = label(~layout.walls)
        assert regions[layout.start] == regions[layout.goal] > 0
        assert layout.shape == size
        assert layout.walls.sum() == round(obstacles * size[0] * size[1])


@pytest.mark.parametrize("make", [random_layout, corridor_layout])
def test_a_seed_or_a_generator_decides_the_maze(make):
    assert make(12, seed=3) == make(12, seed=np.random.default_rng(3))
    assert len({make(12, seed=seed) for seed in range(10)}) == 10
    assert make(30) != make(30)


def test_a_range_of_obstacles_is_covered():
    counts = {random_layout(10, obstacles=(0.2, 0.3), seed=s).walls.sum() for s in range(200)}
    assert counts == set(range(20, 31))


@pytest.mark.parametrize("obstacles", [0.2, 0.76])
@pytest.mark.parametrize(
    "ends", [{"start": (0, 0)}, {"goal": (0, 0)}, {"start": (7, 0), "goal": (0, 7)}]
)
def test_a_given_start_or_goal_is_kept(ends, obstacles):
    layout = random_layout(8, obstacles=obstacles, seed=0, **ends)
    assert {name: getattr(layout, name) for name in ends} == ends


def test_a_large_dense_maze():
    layout = random_layout(1024, obstacles=0.9, start=(0, 0), goal=(1023, 1023), seed=0)
    assert layout.shortest_path == 2046


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"obstacles": 1}, "leaves no route"),
        ({"obstacles": (0.2, 1)}, "leaves no route"),
        ({"obstacles": 0.8, "start": (0, 0), "goal": (7, 7)}, "at least 15 of the 8x8"),
        ({"obstacles": 25}, "obstacles must be a finite number from 0 to 1"),
        ({"obstacles": (0.3, 0.2)}, "low <= high"),
        ({"size": 1}, "got 1x1"),
        ({"size": 10**6}, "2048x2048"),
        ({"size": (-2, -2)}, "size must be"),
        ({"size": (2, 3, 4)}, "size must be"),
        ({"start": (8, 0)}, "start must be a whole number from 0 to 7"),
        ({"goal": 3}, "goal must be a .row, column. pair"),
        ({"start": (1, 1), "goal": [1, 1]}, "must differ"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_impossible_requests_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        random_layout(**keywords)


@pytest.mark.parametrize("size", [(1, 2), (2, 2), (7, 2), (3, 3), (4, 4), (9, 14), (100, 100)])
def test_corridors_form_a_tree(size):
    layout = corridor_layout(size, seed=1)
    free = ~layout.walls
    links = (free[1:] & free[:-1]).sum() + (free[:, 1:] & free[:, :-1]).sum()
    assert (layout.shape, label(free)[1], links) == (size, 1, free.sum() - 1)
    assert (layout.start, layout.goal) == ((0, 0), (size[0] - 1, size[1] - 1))


def test_corridors_are_long():
    assert corridor_layout(100, seed=0).shortest_path > 3 * 198
