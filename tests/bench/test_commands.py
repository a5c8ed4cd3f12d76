import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from switchmaze_bench.commands.animation import watch


def test_reproduce(switchmaze, tmp_path):
    printed = switchmaze("reproduce", "--runs", 40, "--out", "out", "--dyna")
    assert "217.89" in printed and "6000.6" in printed and "reconstructions" in printed
    figures = sorted(path.name[:8] for path in (tmp_path / "out").glob("*.png"))
    assert figures == ["dyna-q.p", *(f"figure-{number}" for number in range(3, 8))]
    summary = pd.read_csv(tmp_path / "out" / "summary.csv").set_index(["scenario", "detector"])
    first = summary.loc["paper-1"]
    assert first.loc["step-angle", "delay_median"] < first.loc["episode-length", "delay_median"] / 2
    assert summary["false_per_test"].between(0.01, 0.1).all() and len(summary) == 10


def test_show(switchmaze, tmp_path):
    (tmp_path / "a.txt").write_text("S.G\n...\n")
    (tmp_path / "b.csv").write_text("2,1,3\n0,0,0\n")
    lines = switchmaze("show", "a.txt", "b.csv", "--out", "m.png").splitlines()
    assert [line.split() for line in lines[1:3]] == [["path", "2", "path", "4"], ["S.G", "S+G"]]
    assert Image.open(tmp_path / "m.png").width > 100
    assert "must end in .png" in switchmaze("show", "a.txt", "--out", "b.csv", code=2)
    assert (tmp_path / "b.csv").read_text() == "2,1,3\n0,0,0\n"


def test_watch(switchmaze, tmp_path):
    switchmaze("watch", "blocking", "--agent", "dyna-q", "--before", 3, "--after", 5)
    assert Image.open(tmp_path / "switch.gif").n_frames == 8


@pytest.mark.parametrize(("observation", "column"), [("local", 1), ("position", 2)])
def test_watch_marks_the_move_that_changed(tmp_path, observation, column):
    """The new wall comes into view on the move from column 1, and blocks that from column 2."""
    layouts = [["S....G", "##.#.#", "##...#"], ["S..#.G", "##.#.#", "##...#"]]
    keywords = {"layouts": layouts, "observation": observation, "switch_at": [3000]}
    watch(keywords, "q-learning", ["overdue", "auto"], 0, 1, 20, tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as film:
        purple = []
        for frame in (0, 20):
            film.seek(frame)
            maze = np.array(film.convert("RGB"), int)[8:, 8 : 8 + 6 * 48]
            purple.append(np.argwhere(np.abs(maze - (204, 121, 167)).sum(axis=2) < 20) // 48)
    assert not len(purple[0])
    assert {*map(tuple, purple[1].tolist())} == {(0, column), (0, column + 1)}


def test_list(switchmaze):
    names = {line.split()[0] for line in switchmaze("list").splitlines() if line}
    assert {"paper-1", "abrupt-v1", "mapper", "ppo", "auto", "step-angle", "recall"} <= names


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "paper-9"], "neither a file nor a scenario"),
        (["run", "gone.toml", "--out", "out"], "gone.toml"),
        (["report", "."], "not a results folder"),
    ],
)
def test_errors_are_one_clear_line(switchmaze, tmp_path, arguments, message):
    (line,) = switchmaze(*arguments, code=2).splitlines()
    assert message in line and not any(tmp_path.iterdir())


def test_help_imports_nothing_heavy():
    code = "import sys, switchmaze_bench.cli; print({'numpy', 'numba'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_show_takes_legends_and_pictures_and_overwrites_only_its_own(switchmaze, tmp_path):
    (tmp_path / "a.txt").write_text("S X\nX E\n")
    shown = switchmaze("show", "a.txt", "--legend", "X=wall,E=goal", "--legend", '{" ": "free"}')
    assert "S.#" in shown and "#.G" in shown
    Image.new("1", (6, 2), 1).save(tmp_path / "maze.png")
    (tmp_path / "notes.gif").write_text("my notes")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    picture = "maze.png", "--cell-size", 2, "--start", 0, 0, "--goal", 0, 2
    assert "one of the mazes" in switchmaze("show", *picture, "--out", "./maze.png", code=2)
    assert "not a picture that" in switchmaze("show", "--out", "maze.png", code=2)
    assert "not a picture that" in switchmaze("watch", "--out", "notes.gif", code=2)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
    for _ in range(2):
        assert "S.G" in switchmaze("show", *picture, "--out", "drawn.png")


def test_a_console_without_every_letter(tmp_path):
    (tmp_path / "m.txt").write_text("S X\nX E\n")
    (tmp_path / "e.toml").write_text(
        'runs = 1\nsteps = 9\n[[scenarios]]\nname = "ε迷路"\nlayouts = ["m.txt"]\n'
        'legend = {X = "wall", E = "goal", " " = "free"}\n',
        "utf-8",
    )
    command = [sys.executable, "-m", "switchmaze_bench", "run", "e.toml", "--out", "out"]
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"\u03b5" in subprocess.check_output(command, cwd=tmp_path, env=narrow)
