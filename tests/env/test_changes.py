from itertools import pairwise

import numpy as np
import pytest

from gym_switchmaze.changes import CHANGES, change_layout, drift_layouts
from gym_switchmaze.generate import corridor_layout, if_solvable, moves_between, random_layout
from gym_switchmaze.maze.geometry import distances_to
from gym_switchmaze.maze.routes import Routes

MAZES = [random_layout((7, 9), obstacles=(0.1, 0.45), seed=seed) for seed in range(120)]


def on_a_shortest_route(layout):
    return distances_to(layout.start, layout.views) + layout.distances == layout.shortest_path


def changed(kind):
    """Each test maze that allows this kind of change, with the result."""
    pairs = []
    for seed, old in enumerate(MAZES):
        try:
            pairs.append((old, change_layout(old, kind, seed)))
        except ValueError as error:
            assert str(error).startswith("cannot")
    return pairs


def test_block_closes_every_shortest_route():
    pairs = changed("block")
    assert len(pairs) > 60
    for old, new in pairs:
        assert new.shortest_path > old.shortest_path
        assert on_a_shortest_route(old)[old.walls != new.walls].all()


@pytest.mark.parametrize("size", [5, 8, 40])
def test_block_bends_the_routes_of_an_empty_room(size):
    room = random_layout(size, obstacles=0, start=(0, 0), goal=(size - 1, size - 1))
    assert change_layout(room, "block", 0).shortest_path > 2 * (size - 1)


def test_bypassed_stages_match_walling_each_in_turn():
    for layout in MAZES:
        routes = Routes(layout)
        assert routes.bypassed().tolist() == [
            bool(if_solvable(layout.walls | (routes.stages == stage), layout.start, layout.goal))
            for stage in range(layout.shortest_path + 1)
        ]


def test_a_shortcut_opens_whenever_the_route_is_not_direct():
    pairs = changed("shortcut")
    assert len(pairs) == sum(m.shortest_path > moves_between(m.start, m.goal) for m in MAZES) > 10
    for old, new in pairs:
        assert new.shortest_path < old.shortest_path
        assert not (new.walls & ~old.walls).any()


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("shortcut", "S#G .#. .#. ...", {"S.G .#. .#. ...", "S#G ... .#. ...", "S#G .#. ... ..."}),
        ("shortcut", "S###G .###. .....", {"S###G ..... ....."}),
        ("shortcut", "S.. ##. ##. G..", {"S.. #.. #.. G.."}),
        ("block", "S.G .#. ...", {"S#G .#. ..."}),
        ("move-goal", "S.G#.", {"SG.#."}),
        ("harmless", "S.G#", {"S.G."}),
        ("drift", "S.G.", {"S.G#"}),
    ],
)
def test_worked_changes(kind, before, after):
    results = {" ".join(change_layout(before.split(), kind, seed).rows()) for seed in range(40)}
    assert results == after


def test_the_goal_moves_and_nothing_else():
    pairs = changed("move-goal")
    assert len(pairs) > 100
    for old, new in pairs:
        assert (new.walls == old.walls).all() and new.start == old.start and new.goal != old.goal


def test_a_harmless_change_keeps_every_shortest_route():
    pairs = changed("harmless")
    assert len(pairs) == len(MAZES)
    for old, new in pairs:
        assert (old.walls != new.walls).sum() == 1
        assert (on_a_shortest_route(old) == on_a_shortest_route(new)).all()


def test_a_new_maze_keeps_its_ends_and_wall_count():
    for old, new in changed("new"):
        assert (new.start, new.goal, new.walls.sum()) == (old.start, old.goal, old.walls.sum())
        assert (old.walls != new.walls).sum() > 3
    assert change_layout(["S...", "...G"], "new", 0).walls.sum() == 2


def test_drift_flips_one_cell_at_a_time_and_keeps_the_density():
    first = random_layout(30, obstacles=0.1, seed=0)
    layouts = drift_layouts(first, 400, seed=0)
    assert len(layouts) == 400 and layouts[0] == first
    assert all((old.walls != new.walls).sum() == 1 for old, new in pairwise(layouts))
    assert layouts[-1].walls.mean() < 0.17


@pytest.mark.parametrize("kind", CHANGES)
def test_a_seed_decides_the_change(kind):
    old = ["S#G..", ".#...", ".#.#.", ".....", "....."]
    assert change_layout(old, kind, 5) == change_layout(old, kind, np.random.default_rng(5))
    assert len({change_layout(old, kind, seed) for seed in range(20)}) > 1


@pytest.mark.parametrize("kind", CHANGES)
def test_two_cells_allow_no_change(kind):
    with pytest.raises(ValueError, match=r"^cannot"):
        change_layout(["SG"], kind)


def test_refusals_name_the_cause():
    with pytest.raises(ValueError, match="cannot block"):
        change_layout(corridor_layout(21, seed=0), "block")
    with pytest.raises(ValueError, match="kind must be one of block, shortcut"):
        change_layout(MAZES[0], "blok")
    with pytest.raises(ValueError, match="count must be a whole number from 1 to"):
        drift_layouts(MAZES[0], 10**9)
