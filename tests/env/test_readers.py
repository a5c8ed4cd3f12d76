import io
import json
import re
from contextlib import suppress

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gym_switchmaze.formats.files import MAX_BYTES
from gym_switchmaze.formats.readers import read_layout, read_layouts
from gym_switchmaze.generate import random_layout
from gym_switchmaze.maze.layout import Layout

ROWS = ["#S.#..", "#..#.#", "......", "##.#.G", "######"]
TEXT = "\n".join(ROWS) + "\n"
NUMBERS = np.array([[".#SG".index(letter) for letter in row] for row in ROWS])
MAZE = Layout(NUMBERS == 1, (0, 1), (3, 5))
LETTERS = pd.DataFrame(map(list, ROWS))


def split_by(separator):
    return "".join(separator.join(row) + "\n" for row in ROWS)


def savetxt(**options):
    np.savetxt(text := io.StringIO(), NUMBERS, **options)
    return text.getvalue()


VARIANTS = {
    "clean": TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "bom": "\ufeff" + TEXT,
    "blank lines": "\n\n" + TEXT.replace("\n", "\n  \n"),
    "trailing spaces": TEXT.replace("\n", " \t\n"),
    "indented": "\t" + TEXT.replace("\n", "\n    "),
    "lower case": TEXT.lower(),
    "pasted from markdown": f"```\n{TEXT}```\n",
    "titles": "Maze 1\nThe west wing, 2024-05-01\n\n" + TEXT + "drawn by me\n",
    "comments": "# my maze\n" + TEXT.replace("......\n", "......\n# halfway\n") + "// ####\n",
    "spaces": "# the first maze\n" + split_by(" "),
    "tabs": split_by("\t"),
    "commas": split_by(", "),
    "semicolons": "sep=;\n" + split_by(";"),
    "excel": "Maze 1,,,,,,\n,,,,,,\n" + split_by(",").replace("\n", ",\n"),
    "excel margin": "".join(",," + ",".join(row) + "\n" for row in ROWS),
    "excel header": "A,B,C,D,E,F\n" + split_by(","),
    "digits": savetxt(fmt="%d", delimiter=""),
    "savetxt": savetxt(header="my maze"),
    "savetxt csv": savetxt(delimiter=","),
    "pandas": pd.DataFrame(NUMBERS).to_csv(),
    "pandas tabs": pd.DataFrame(NUMBERS).to_csv(sep="\t"),
    "pandas header": pd.DataFrame(NUMBERS).to_csv(index=False),
    "pandas index": pd.DataFrame(NUMBERS).to_csv(header=False),
    "pandas named": LETTERS.add_prefix("col").to_csv(index_label="row"),
    "pandas quoted": LETTERS.to_csv(quoting=1),
    "pandas printed": LETTERS.to_string(),
    "decimal commas": pd.DataFrame(NUMBERS * 1.0).to_csv(sep=";", decimal=","),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_ordinary_variants_read_like_the_clean_file(name, tmp_path):
    (path := tmp_path / "maze.txt").write_bytes(VARIANTS[name].encode())
    assert read_layouts([path, str(path), VARIANTS[name]]) == [MAZE] * 3


@pytest.mark.parametrize(
    "source",
    [
        MAZE,
        ROWS,
        tuple(ROWS),
        np.array(ROWS),
        np.array(ROWS, dtype="c"),
        [list(row) for row in ROWS],
        [row.encode() for row in ROWS],
        NUMBERS,
        NUMBERS.astype(np.float32),
        NUMBERS.tolist(),
        list(NUMBERS),
        LETTERS,
    ],
)
def test_forms_in_memory_and_the_slip_of_passing_one_for_many(source):
    assert read_layouts([source, source]) == [MAZE, MAZE]
    with pytest.raises(ValueError, match=r"one layout; write layouts=\[layout\]"):
        read_layouts(source)


def test_lists_that_only_look_like_one_layout():
    assert [layout.start for layout in read_layouts(["S.G", "G.S"])] == [(0, 0), (0, 2)]
    assert read_layouts(np.stack([NUMBERS, NUMBERS])) == [MAZE, MAZE]
    with pytest.raises(FileNotFoundError, match=r"layout 0 \(before.txt\): No such file"):
        read_layouts(["before.txt", "after.txt"])


@pytest.mark.parametrize("sources", [None, 3, np.array(1), {"before": ROWS}, {TEXT}])
def test_layouts_come_in_a_list(sources):
    with pytest.raises(ValueError, match="layouts must be a list of layouts, got"):
        read_layouts(sources)


def test_frozen_lake_holes_are_walls():
    expected = ["S...", ".#.#", "...#", "#..G"]
    assert read_layout(gym.make("FrozenLake-v1").unwrapped.desc).rows() == expected
    assert read_layout(["SFFF", "FHFH", "FFFH", "HFFG"]).rows() == expected


def test_keywords_apply_only_where_nothing_is_marked():
    assert read_layout(NUMBERS == 1, (0, 1), [3, 5]) == MAZE
    assert read_layout(pd.DataFrame(NUMBERS == 1).to_csv(), (0, 1), (3, 5)) == MAZE
    assert read_layout(ROWS, (2, 0), (2, 5)) == MAZE
    assert read_layout(["S..", "..."], (1, 0), (1, 2)).rows() == ["S..", "..G"]


def test_npy_files_hold_no_pickle(tmp_path):
    np.save(path := tmp_path / "maze.npy", NUMBERS)
    assert read_layout(path) == MAZE
    np.save(path, NUMBERS.astype(object))
    with pytest.raises(ValueError, match=r"maze.npy\): not a whole .npy file"):
        read_layout(path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (["S..", "..", "..G"], "row 1 has 2 cells but row 0 has 3, so they differ from column 2"),
        (["S.", "...", "..G"], "row 0 has 2 cells but row 1 has 3"),
        ([[2, 0], [0], [0, 3]], "row 1 has 1 cells"),
        (["...", "..G"], "no start is marked"),
        (["S..", "..."], "no goal is marked"),
        (["S..", ".SG"], "a start at row 0, column 0 and another at row 1, column 1"),
        ("title\nS..\n.x.\n..G", r"unknown cell 'x' at row 1, column 1; .* \(line 3\)"),
        (["S#.", "#.G"], "goal at row 1, column 2 is cut off from the start at row 0, column 0"),
        (["#####", "#S G#", "#####"], "blank cell at row 1, column 2"),
        ("S,,#\n.,.,G", "blank cell at row 0, column 1"),
        ("2,0\n01,3", "unknown cell '01' at row 1, column 0"),
        (np.array([[2, 0.5], [0, 3]]), "unknown cell '0.5' at row 0, column 1"),
        (np.array([[2, 0], [np.nan, 3]]), "unknown cell 'nan' at row 1, column 0"),
        ([[2, None], [0, 3]], "unknown cell 'None' at row 0, column 1"),
        ([[2, [0]], [0, 3]], r"unknown cell '\[0\]' at row 0, column 1"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        ("before\n" + TEXT, "if that is a title or a header, start it with //"),
        ("0,1,2\n2,0,0\n0,0,3", "first row, 0 1 2, could be labels or cells"),
        ("0,2,0\n1,0,3", "first column, 0 1, could be labels or cells"),
        ("S.\n..\nafter the switch\n..\n.G", "at row 2, column 0"),
        ([], "no rows"),
        (None, "expected a list of rows"),
    ],
)
def test_errors_name_the_layout_and_the_place(source, message):
    with pytest.raises(ValueError, match=f"^layout 1: .*{message}"):
        read_layouts([MAZE, source])


def test_small_tables_with_one_reading():
    assert read_layout("0,1,2\n3,0,0").rows() == [".#S", "G.."]
    assert read_layout(",0,1\n0,2,0\n1,1,3").rows() == ["S.", "#G"]
    assert read_layout("0,1\nS,.\n#,G").rows() == ["S.", "#G"]
    assert read_layout("2.0\n0.0\n3.0").rows() == ["S", ".", "G"]


@pytest.mark.parametrize("separator", ["", " ", ","])
@pytest.mark.parametrize(
    "typo",
    ["##x###", "#####", "#######", "XXXXXX", "xoxoxo", "#ab###", "#ab##", "#wall#", "------", "#"],
)
def test_a_mistyped_edge_row_is_never_taken_for_a_title(typo, separator):
    row, text = separator.join(typo), split_by(separator)
    for source, place in ((f"{row}\n{text}", "row 0"), (text + row, "row 5")):
        with pytest.raises(ValueError, match=place):
            read_layout(source)


@pytest.mark.parametrize("separator", ["", " ", ","])
@pytest.mark.parametrize("row", ["###### the wall along the top", "# # ab # #", "#,#,ab,#,#"])
def test_a_row_with_a_remark_or_other_separators_is_no_title(row, separator):
    with pytest.raises(ValueError, match="row 0"):
        read_layout(f"{row}\n{split_by(separator)}")


def test_files_past_the_limits_are_refused(tmp_path):
    path = tmp_path / "maze.txt"
    for content, message in [
        (("." * 3000 + "\n") * 3000, "by line 1486 it passes the limit of 4,194,304 cells"),
        ("." * 1_000_001, "line 1 passes the limit"),
        ("\n" * 100_001, "100,000 lines"),
    ]:
        path.write_text(content)
        with pytest.raises(ValueError, match=message):
            read_layout(path)
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(ValueError, match="bytes, past the limit"):
        read_layout(path)
    with pytest.raises(ValueError, match="got 50000x50000"):
        read_layout(np.broadcast_to(0, (50_000, 50_000)))


def test_other_encodings_are_named(tmp_path):
    (path := tmp_path / "maze.txt").write_text(TEXT, encoding="utf-16")
    with pytest.raises(ValueError, match="not UTF-8"):
        read_layout(path)


def test_a_large_map_round_trips(tmp_path):
    layout = random_layout(1024, seed=0)
    (path := tmp_path / "large.txt").write_text(str(layout))
    assert read_layout(path) == layout


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["", " ", ",", ";", "\t"]), st.data())
def test_one_typo_never_changes_the_shape(separator, data):
    text = split_by(separator)
    at = data.draw(st.integers(0, len(text) - 1))
    typo = data.draw(st.text('#.SG01xe ,;\t"', max_size=1))
    shape = MAZE.shape
    with suppress(ValueError):
        shape = read_layout(text[:at] + typo + text[at + data.draw(st.integers(0, 1)) :]).shape
    assert shape == MAZE.shape


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("S,.,.\n,,\n.,.,G", "row 1, column 0"),
        ("S\t.\t.\n\t\t\n.\t.\tG", "row 1, column 0"),
        ("S;.;\n.;.;G", "row 0, column 2"),
        ("S   G", "row 0, column 1"),
        ("S G\n# #", "row 0, column 1"),
        ("S   . .\n. .   G", "row 0, column 1"),
    ],
)
def test_blank_cells_are_never_dropped(text, place):
    with pytest.raises(ValueError, match=f'blank cell at {place}.*legend={{" ": "free"}}'):
        read_layout(text)


@pytest.mark.parametrize("text", ["S   .   .\n#   .   G", "S  . .\n# .  G", " 2  0  0\n 1  0  3"])
def test_cells_with_extra_spaces_have_one_reading(text):
    assert read_layout(text).rows() == ["S..", "#.G"]


BLANK = {" ": "free"}


@pytest.mark.parametrize(
    ("source", "legend", "rows"),
    [
        ("S,.,.\n,,\n.,.,G", BLANK, ["S..", "...", "..G"]),
        ("S,,\n#,,G", {"": "free"}, ["S..", "#.G"]),
        (",,\n,S,G\n,,", BLANK, ["...", ".SG", "..."]),
        (["   ", "S G", ""], BLANK, ["...", "S.G"]),
        ("2 3\nS  G\n####", BLANK, ["S..G", "####"]),
        ("S   G", BLANK, ["S...G"]),
        ("S #\n\n# G", BLANK, ["S.#", "...", "#.G"]),
        (["S  ", " # ", " G "], BLANK, ["S..", ".#.", ".G."]),
        ("\n  #### \n  #SG#   \n  #  # \n  ", BLANK, ["####", "#SG#", "#..#"]),
        ("Level one\r\nXXXX\r\nXS  \r\nX F\r\n", BLANK | {"X": "wall", "F": "goal"},
         ["####", "#S..", "#.G."]),
        ("%%%%\n%P.%", {"%": "wall", "P": "start", ".": "goal"}, ["####", "#SG#"]),
        ("S,,\n#;G", {",": "free", ";": "free"}, ["S..", "#.G"]),
        (np.array([[2.0, 1], [0, 9]]), {0: "wall", 1: "free", 9: "goal"}, ["S.", "#G"]),
        ([["start", "ice"], ["rock", "G"]], {"start": "start", "ice": "free", "rock": "wall"},
         ["S.", "#G"]),
    ],
)  # fmt: skip
def test_legends(source, legend, rows):
    assert read_layout(source, legend=legend).rows() == rows
    env = gym.make("SwitchMaze-v0", layouts=[source], legend=legend)
    assert env.unwrapped.layout.rows() == rows


@pytest.mark.parametrize(
    "text", ["XXXXX \nXS  X\nXXXEX  ", "%%%%%\n%P  %\n%%%F%", "#####\n#A--#\n###B#"]
)
def test_the_error_shows_a_legend_that_works(text):
    with pytest.raises(ValueError, match="legend=") as refusal:
        read_layout(text)
    legend = json.loads(re.search("legend=({.*})", str(refusal.value))[1])
    assert read_layout(text, legend=legend).rows() == ["#####", "#S..#", "###G#"]


@pytest.mark.parametrize(
    ("source", "legend", "message"),
    [
        ("S.F\n...", None, 'no goal is marked.*legend={"F": "goal"}'),
        ("S.G", {"X": "rock"}, "'X' must be one of free, wall, start, goal"),
        ("S.G", "X", "legend must be a dict"),
        ("  S #\n    G", BLANK, "could be an indent or a cell"),
    ],
)
def test_legends_in_error(source, legend, message):
    with pytest.raises(ValueError, match=message):
        read_layout(source, legend=legend)


@pytest.mark.parametrize("cell_size", [1, 5])
@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "I;16"])
def test_pictures(mode, cell_size, tmp_path):
    walls = MAZE.walls.repeat(cell_size, 0).repeat(cell_size, 1)
    if mode == "RGBA":  # black ink on nothing
        picture = Image.fromarray(np.uint8(walls[..., None] * [0, 0, 0, 255]))
    elif mode == "I;16":
        picture = Image.fromarray(np.uint16(np.where(walls, 900, 60_000)))
    else:
        picture = Image.fromarray(~walls).convert(mode)
    picture.save(path := tmp_path / "maze.PNG")
    ends = {"start": MAZE.start, "goal": MAZE.goal, "cell_size": cell_size}
    assert read_layout(path, **ends) == MAZE
    assert gym.make("SwitchMaze-v0", layouts=[path], **ends).unwrapped.layout == MAZE


def test_pictures_in_error(tmp_path):
    Image.fromarray(np.eye(4, dtype=bool)).save(path := tmp_path / "maze.png")
    for cell_size, message in [(1, "no start"), (2, "part dark"), (3, "does not divide")]:
        with pytest.raises(ValueError, match=message):
            read_layout(path, cell_size=cell_size)
    for content in (path.read_bytes()[:45], b"S.G"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a whole PNG"):
            read_layout(path)
