import pytest

from gym_switchmaze.formats.readers import read_layout
from gym_switchmaze.movingai import read_problems

MAP = "type octile\nheight 3\nwidth 4\nmap\n.@TS\nG...\nOW..\n"
SCEN = (
    "version 1\n"
    "0\tmaps/my room.map\t4\t3\t1\t1\t1\t1\t0\n"
    "1\tmaps/my room.map\t4\t3\t0\t0\t3\t2\t4.41421356\n"
    "0 my room.map 4 3 3 0 2 1 2\n"
)


@pytest.fixture
def scen(tmp_path):
    (tmp_path / "my room.map").write_text(MAP)
    (path := tmp_path / "room.scen").write_text(SCEN)
    return path


@pytest.mark.parametrize("name", ["a.map", "a.txt"])
@pytest.mark.parametrize("text", [MAP, "\ufeffA title\n" + MAP.replace("\n", " \r\n\r\n")])
def test_s_and_g_are_terrain(text, name, tmp_path):
    (path := tmp_path / name).write_bytes(text.encode())
    assert read_layout(path, (0, 0), (2, 3)).rows() == ["S##.", "....", "##.G"]
    with pytest.raises(ValueError, match="no start is marked"):
        read_layout(path)


def test_problems_give_x_before_y(scen):
    problems = read_problems(scen)
    assert [(p.start, p.goal) for p in problems] == [((0, 0), (2, 3)), ((0, 3), (1, 2))]
    assert [read_layout(scen)] == read_problems(str(scen), count=1) == problems[:1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("G...", "G.x.", r"unknown cell 'x' at row 1, column 2; .*\(line 6\)"),
        ("G...", "G..", "row 1 has 3 cells but the header says width 4"),
        ("height 3", "height 4", "height 4 but there are 3 rows"),
        ("height 3", "height 2", "height 2 but there are more rows"),
        ("height 3", "height 99999999", "2048x2048"),
        ("width 4\n", "", "found no `width`"),
        (".@TS", "@@TS", "start at row 0, column 0 is a wall"),
    ],
)
def test_a_bad_map_is_named(scen, old, new, message):
    scen.with_name("my room.map").write_text(MAP.replace(old, new))
    with pytest.raises(ValueError, match=f"room.scen: line 3, map .*my room.map: .*{message}"):
        read_problems(scen)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version 1\n", "no problems"),
        (SCEN + "1 my room.map 4 3 0 0\n", "line 5 must hold bucket"),
        (SCEN + "1 my room.map 3 4 0 0 1 1 2\n", r"shape \(3, 4\), not \(4, 3\)"),
        ("1 large.map 1024 1024 0 0 1 1 2\n" * 257, "count=256 or less"),
    ],
)
def test_a_bad_problem_is_named(scen, text, message):
    scen.write_text(text)
    with pytest.raises(ValueError, match=message):
        read_problems(scen)


def test_a_missing_map_is_named(scen):
    scen.with_name("my room.map").unlink()
    with pytest.raises(FileNotFoundError, match=r"my room\.map: No such file"):
        read_problems(scen)


def test_water_is_passable_only_from_water():
    text = "type octile\nheight 2\nwidth 3\nmap\nWWW\n...\n"
    assert read_layout(text, (0, 0), (0, 2)).rows() == ["S.G", "###"]
    assert read_layout(text, (1, 0), (1, 2)).rows() == ["###", "S.G"]
    with pytest.raises(ValueError, match="row 0, column 2 is water"):
        read_layout(text, (1, 0), (0, 2))
    assert read_layout(text, (1, 0), (0, 2), legend={"W": "free"}).shortest_path == 3
