import hashlib
from itertools import combinations

import pytest

from switchmaze_bench.suites import SUITES, search, suite


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("abrupt-v1", "b252a0fc6d5d"),
        ("noisy-v1", "b252a0fc6d5d"),
        ("recurring-v1", "02e563a506e9"),
        ("recurring-mild-v1", "b7a246b72b83"),
        ("subtle-v1", "e9be174e2152"),
    ],
)
def test_a_released_suite_never_changes(name, digest):
    entries = [SUITES[name].entries(split) for split in ("dev", "test")]
    assert hashlib.sha256(repr(entries).encode()).hexdigest()[:12] == digest


@pytest.mark.parametrize("name", [name for name in SUITES if hasattr(SUITES[name], "mazes")])
def test_splits_share_no_layout(name):
    dev, test = (
        {layout for maze in suite(name).mazes(split) for layout in maze.layouts}
        for split in ("dev", "test")
    )
    assert len(dev) >= 40 and not dev & test


def test_abrupt_mazes_meet_their_definition():
    pairs = [list(maze.layouts) for maze in suite("abrupt").mazes("test")[:8]]
    assert search.learned([pair[0] for pair in pairs]).all() and search.tripled(pairs).all()


def test_recurring_layouts_conflict():
    mazes = suite("recurring").mazes("test")
    assert {len(maze.layouts) for maze in mazes} == {2, 3}
    assert all(search.conflict(*pair) for maze in mazes for pair in combinations(maze.layouts, 2))


def test_subtle_changes_are_of_their_kind():
    def savings(change):
        pairs = (maze.layouts for maze in suite("subtle").mazes("test", change))
        return {before.shortest_path - after.shortest_path for before, after in pairs}

    assert savings("harmless") == {0} and min(savings("shortcut")) > 0
