import pytest

from switchmaze_bench.running.tasks import plan
from switchmaze_bench.spec.experiment import Experiment

CLEAN = """\
runs = 3
episodes = 20
agents = ["sga"]
detectors = ["step-angle"]

[[scenarios]]
name = "mine"
layouts = ["before.txt", "mazes/after.txt"]
switch_at = [10]
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "mazes").mkdir()
    (tmp_path / "before.txt").write_text("S.G\n...\n")
    (tmp_path / "mazes" / "after.txt").write_text("S#G\n...\n")

    def read(text):
        (tmp_path / "e.toml").write_bytes(text.encode())
        return Experiment.read(tmp_path / "e.toml")

    return read


def test_paths_are_relative_to_the_file(read):
    (scenario,) = read(CLEAN).description()["scenarios"]
    assert scenario["mazes"] == [["S.G ...", "S#G ..."]]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("runs", "\ufeff# A title\nruns"),
        ('["sga"]', '"sga"'),
        ('["sga"]', '[{name = "sga"}]'),
        ("= 20", "= 2e1"),
        ("[10]", "10"),
        ("[[scenarios]]", "[scenarios]"),
        ('"before.txt"', '["S.G", "..."]'),
        ('"before.txt"', '"""\nS.G\n...\n"""'),
    ],
)
def test_variants_read_like_the_clean_file(read, old, new):
    assert read(CLEAN.replace(old, new)).description() == read(CLEAN).description()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("runs", "rnus", "unknown key 'rnus'; allowed: .*runs"),
        ("= 3", "= 0", "runs: Input should be greater than 0"),
        ("= 3", '= "3"', "runs: Input should be a valid integer"),
        ("= 3", "= 1e9", "runs: Input should be less than"),
        ("= 3", "= ", r"line 1, column"),
        ("episodes = 20", "", "scenarios.0.: say how long a run is"),
        ('"sga"', '"sag"', r"agents\[0\]: the agent's name must be one of sga"),
        ('"sga"', '"sga", "sga"', "agents lists 'sga' twice"),
        ('"sga"', '{name = "sga", alfa = 1}', "unknown parameter 'alfa'; it takes alpha"),
        ('"sga"', '{name = "sga", seed = 1}', "seed is set for each run"),
        ('"sga"', '{name = "ppo", n_stepz = 1}', "n_stepz"),
        ('"sga"', '"absent:Agent"', "No module named 'absent'"),
        ('"sga"', '{name = "sarsa", observation = "grid", gamma = [0.9, 7]}', "gamma must be"),
        ('"step-angle"', '{name = "step-angle", band = -1}', r"detectors\[0\]: band must be"),
        ('"step-angle"', '"river:ADWN"', "must be one of .*ADWIN"),
        ('"step-angle"', '"json:JSONDecoder"', "a detector is an object with update"),
        ('["step-angle"]', '[]\nreactions = ["reset"]', "a reaction needs a detector"),
        ("switch_at", "swich_at", "scenarios.0.: unknown key 'swich_at'; allowed: .*switch_at"),
        ("[10]", "[10, 5]", "switch_at must be increasing"),
        ("[10]", "[10]\nslip = 2", "slip must be a finite number from 0 to 1"),
        ("[10]", "[10]\nseed = 2", "seed belongs at the top of the file"),
        ("before.txt", "gone.txt", "gone.txt"),
        ('"mine"', '"=1+1"', "formula"),
    ],
)
def test_a_mistake_is_named_with_its_key(read, old, new, message):
    with pytest.raises(ValueError, match=f"e.toml: .*{message}"):
        read(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("paper-3", "is none of paper-1"),
        ({"name": "paper2", "slip": 0.1}, "is none of paper-1"),
        ({"name": "noisy", "slip": 0.3}, "is also a suite"),
        ({"suite": "abrupt", "split": "train"}, "split must be one of dev, test"),
        ({"name": "paper-1", "slip": [0.1] * 40, "goal_reward": [1] * 40}, "1,600 points"),
    ],
)
def test_doubtful_scenarios_are_refused(scenario, message):
    with pytest.raises(ValueError, match=message):
        Experiment.read({"episodes": 5, "scenarios": [scenario]})


def test_grids_and_labels():
    experiment = Experiment.read(
        {
            "scenarios": [{"name": "blocking", "slip": [0, 0.1], "steps": 9}, "recurring"],
            "agents": [{"name": "sarsa", "alpha": [0.1, 0.5], "label": "mine"}],
            "detectors": [{"name": "step-angle", "band": 5, "level": [0.9, 0.99]}],
        }
    )
    names = [each.name for each in experiment.scenarios]
    assert names == ["blocking(slip=0)", "blocking(slip=0.1)", "recurring"]
    assert [each.label for each in experiment.agents] == ["mine(alpha=0.1)", "mine(alpha=0.5)"]
    detector = experiment.detectors[1]
    assert (detector.label, detector.family) == (
        "step-angle(band=5, level=0.99)",
        "step-angle(band=5)",
    )
    lengths = experiment.scenarios[2].lengths
    assert (lengths.episodes, lengths.horizon) == (10_500, 5000)


def test_only_foreign_parts_leave_the_compiled_loop():
    detectors = ["auto", "river:ADWIN", "step-angle"]
    tasks = plan(Experiment.read({"runs": 1, "steps": 9, "detectors": detectors}))
    groups = [([each.label for each in task.arm.detectors], task.arm.compiled) for task in tasks]
    assert groups == [(["auto", "step-angle"], True), (["river:ADWIN"], False)]


def test_calibration_shares_no_seed_or_maze_with_the_scored_runs():
    tasks = plan(Experiment.read({"runs": 9, "scenarios": "abrupt", "false_alarm_budget": 1}))
    scored, calibration = tasks
    assert (scored.seeds, calibration.seeds) == (range(9), range(1_000_000, 1_000_009))
    assert not {maze.layouts for maze in scored.worlds} & {m.layouts for m in calibration.worlds}
