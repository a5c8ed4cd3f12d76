"""An experiment grows in its folder, does only what is missing, and ends as a fresh one would."""

import json
import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from gym_switchmaze.rules import rule
from switchmaze_bench import Results, run
from switchmaze_bench.running import worker
from switchmaze_detectors import Detector

ROOM = {"name": "room", "layouts": [["S..", "..G"], ["S#.", "..G"]], "switch_at": [10]}
ROOM["step_reward"] = -0.1  # whose sums depend on their order
CART = {"name": "cart", "env": "CartPole-v1", "phases": [{}, {"length": 1}], "switch_at": [3]}
SMALL = {"runs": 2, "steps": 300, "scenarios": [ROOM], "agents": "sga", "detectors": ["overdue"]}
ANGLE = {"name": "step-angle", "label": "angle", "level": 0.9}


class Timer:
    def __init__(self, every=40):
        self.every, self.steps = every, count(1)

    def update(self, transition, weights):
        return next(self.steps) % self.every == 0


class Coin:
    def __init__(self, chance=0.1):
        self.chance = chance

    def update(self, transition, weights):
        return np.random.random() < self.chance


@pytest.fixture
def done(monkeypatch):
    """Each run that is trained, once for each of its detectors. Controls are left out."""
    runs, real = [], worker._piece

    def noted(task, stop):
        arm = task.arm
        labels = arm.scenario, arm.agent.label, arm.reaction.label
        runs.extend((*labels, each, seed) for each in arm.watchers for seed in task.seeds)
        return real(task, stop)

    monkeypatch.setattr(worker, "_piece", noted)
    return runs


def files_in(folder, *patterns):
    paths = (path for pattern in patterns or ["*"] for path in folder.glob(pattern))
    return {path.name: path.read_bytes() for path in paths}


def assert_as_fresh(experiment, folder):
    assert run(experiment, folder / "fresh", jobs=1).failures.empty
    grown, fresh = (files_in(folder / name, "*.csv", "*.json") for name in ("out", "fresh"))
    assert grown == fresh


# Each case has the first experiment, what then changes, and how many runs of a detector that takes.
CASES = {
    "runs": ({"runs": 7}, {"runs": 60}, 53),
    "a first detector": ({}, {"detectors": ["oracle", "overdue"]}, 2),
    "plain detectors": ({"detectors": [Timer]}, {"detectors": ["river:ADWIN", "oracle", Timer]}, 4),
    "any detector": ({"detectors": []}, {"detectors": ["oracle"]}, 2),
    "a detector that steers": (
        {"reactions": ["none", "reset"]},
        {"detectors": ["oracle", "overdue"]},
        4,
    ),
    "a reaction": ({}, {"reactions": ["reset", "none"]}, 2),
    "an agent": ({}, {"agents": ["random", "sga"]}, 2),
    "another env": ({"agents": "random"}, {"scenarios": [CART, ROOM]}, 2),
    "the best arm of another env": (
        {"agents": "random", "scenarios": [CART]},
        {"agents": ["learner", "random"], "runs": 3},
        4,
    ),
    "settings become grids": (
        {"detectors": [ANGLE], "agents": [{"name": "sga", "alpha": 0.1}]},
        {
            "detectors": [ANGLE | {"level": [0.5, 0.9]}],
            "agents": [{"name": "sga", "alpha": [0.1, 0.2]}],
            "scenarios": [ROOM | {"slip": [0.1, 0]}],
        },
        14,
    ),
    "calibration on a suite": (
        {"scenarios": [{"suite": "abrupt", "switch_at": [1]}], "false_alarm_budget": 5}
        | {"steps": 3000, "detectors": [ANGLE]},
        {"runs": 3, "detectors": [ANGLE | {"level": [0.9, 0.99]}]},
        8,
    ),
    "only the order": ({"agents": ["sga", "random"]}, {"agents": ["random", "sga"]}, 0),
    "draws from a global generator": (
        {"detectors": [Coin]},
        {"detectors": [{"name": Coin, "chance": 0.2}, Coin]},
        4,
    ),
    "everything, with no control": (
        {"control": False, "seed": 5, "detectors": ["overdue", Timer]},
        {
            "runs": 3,
            "scenarios": [ROOM, ROOM | {"name": "still", "switch_at": []}],
            "agents": ["random", "sga"],
            "detectors": [Timer, "oracle", "overdue"],
            "reactions": ["none", "shrink"],
        },
        3 * 2 * 2 * 3 * 2 - 4,
    ),
}


@pytest.mark.parametrize(("first", "more", "missing"), CASES.values(), ids=CASES)
def test_growth_does_what_is_missing_and_equals_a_fresh_run(tmp_path, done, first, more, missing):
    run(SMALL | first, tmp_path / "out", jobs=1)
    done.clear()
    run(SMALL | first | more, tmp_path / "out", jobs=1)
    assert len(done) == len({*done}) == missing
    assert_as_fresh(SMALL | first | more, tmp_path)


@pytest.mark.parametrize("room", [0, 1, 2, 6])
def test_growth_can_stop_at_any_write_and_turn_elsewhere(tmp_path, done, full_disk, room):
    run(SMALL, tmp_path / "out", jobs=1)
    with full_disk(room):
        run(SMALL | {"runs": 4}, tmp_path / "out", jobs=1)
    done.clear()
    run(SMALL | {"runs": 5}, tmp_path / "out", jobs=1)
    assert [seed for *_, seed in done] == ([4] if room else [2, 3, 4])
    assert_as_fresh(SMALL | {"runs": 5}, tmp_path)


def test_an_abandoned_growth_leaves_no_trace_in_the_tables(tmp_path):
    class Interrupts:
        def update(self, transition, weights):
            raise KeyboardInterrupt

    run(SMALL, tmp_path / "out", jobs=1)
    with pytest.raises(KeyboardInterrupt):
        abandoned = {"runs": 9, "detectors": ["overdue", ANGLE, Interrupts]}
        run(SMALL | abandoned, tmp_path / "out", jobs=1)
    assert len(Results.load(tmp_path / "out").runs) == 2
    for runs in (4, 12):
        grown = SMALL | {"runs": runs, "detectors": ["overdue", ANGLE | {"level": 0.5}]}
        run(grown, tmp_path / "out", jobs=1)
    assert_as_fresh(grown, tmp_path)


def test_an_entry_that_only_failed_can_be_taken_out_again(tmp_path, done):
    first = SMALL | {"detectors": [Coin]}
    run(first, tmp_path / "out", jobs=1)
    broken = first | {"detectors": [Coin, {"name": Timer, "every": 0}]}
    assert run(broken, tmp_path / "out", jobs=1).failures["seed"].tolist() == [0, 1]
    done.clear()
    run(first, tmp_path / "out", jobs=1)
    assert not done
    assert_as_fresh(first, tmp_path)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    run(SMALL, folder := tmp_path_factory.mktemp("small"), jobs=1)
    return folder


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"runs": 1}, "runs is 2 there and 1 here"),
        ({"seed": 1, "control": False}, "seed is 0 there and 1 here, control is True there"),
        ({"false_alarm_budget": 1}, "false_alarm_budget is [] there and [1.0] here"),
        ({"steps": 400}, "scenarios.0.steps is 300 there and 400 here"),
        ({"scenarios": ["blocking", ROOM | {"slip": 0.1}]}, "scenarios.0.slip is 0.0 there"),
        ({"scenarios": [ROOM | {"name": "hall"}]}, "scenarios has 'room' there and not here"),
        ({"detectors": ["oracle", "auto"]}, "detectors has 'overdue' there and not here"),
        ({"reactions": "reset"}, "reactions has 'none' there and not here"),
        (
            {"agents": [{"name": "sga", "label": "sga", "alpha": 0.5}]},
            "agents.0.parameters.alpha is None there and 0.5 here",
        ),
    ],
)
def test_any_other_difference_is_refused_and_shown(small, change, shown):
    before = files_in(small)
    with pytest.raises(ValueError, match="other settings") as refusal:
        run(SMALL | {"runs": 3} | change, small)
    assert shown in str(refusal.value) and files_in(small) == before


@pytest.mark.parametrize("more", [{"runs": 4}, {"detectors": ["step-angle", "oracle", "auto"]}])
def test_a_folder_of_format_1_is_refused_and_left_as_it_is(tmp_path, more):
    original = Path(__file__).parents[1] / "fixtures" / "format-1" / "results"
    folder = shutil.copytree(original, tmp_path / "old")
    scenario = {"name": "blocking", "switch_at": [6000], "steps": 9000}
    same = {"runs": 3, "scenarios": [scenario], "detectors": ["step-angle", "oracle"]}
    with pytest.raises(ValueError, match=rf"\({next(iter(more))} is .*format 1"):
        run(same | more, folder)
    assert files_in(folder) == files_in(original)


def test_a_damaged_ledger_is_named_and_a_lost_one_is_made_again(small, tmp_path):
    ledger = shutil.copytree(small, tmp_path / "out") / "ledger.jsonl.gz"
    ledger.write_bytes(ledger.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"ledger\.jsonl\.gz is damaged"):
        run(SMALL | {"runs": 3}, ledger.parent)
    ledger.unlink()
    run(SMALL | {"runs": 3}, ledger.parent)
    assert_as_fresh(SMALL | {"runs": 3}, tmp_path)


def test_another_switchmaze_is_refused_and_another_numpy_mentioned(small, tmp_path, capsys):
    path = shutil.copytree(small, tmp_path / "out") / "manifest.json"
    manifest = json.loads(path.read_text())

    def grow_after(versions):
        path.write_text(json.dumps(manifest | {"versions": manifest["versions"] | versions}))
        return run(SMALL | {"runs": 3}, path.parent)

    with pytest.raises(ValueError, match=r"begun with SwitchMaze 0\.0"):
        grow_after({"gym-switchmaze": "0.0"})
    assert len(grow_after({"numpy": "0.1"}).runs) == 3
    assert "begun with numpy 0.1" in capsys.readouterr().err


def test_entries_that_look_alike_in_the_manifest_keep_their_own_rows():
    class Asks:
        def __init__(self, steps):
            self.timer = Timer(steps[1000])

        def update(self, transition, weights):
            return self.timer.update(transition, weights)

    seldom = np.ones(2000, int)
    seldom[1000] = 100  # which the array's repr leaves out
    detectors = [
        {"name": Asks, "label": f"{Asks.__qualname__}({index})", "steps": steps}
        for index, steps in enumerate([np.ones(2000, int), seldom])
    ]
    results = run(SMALL | {"runs": 1, "warm_up": 0, "detectors": detectors}, jobs=1)
    assert results.control_runs["false_alarms"].tolist() == [300, 3]


@rule
class OnceState(NamedTuple):
    step: int

    def update(self, steps):
        for lane in range(steps.active[0]):
            if steps.time[lane] == self.step:
                steps.raise_alarm(lane, 1)


@dataclass(eq=False, kw_only=True)
class Once(Detector):
    name = "once"
    seed: int = 0

    def allocate(self, lanes, weight_count):
        return OnceState(1001 + self.seed)


def test_a_compiled_detector_gets_the_seed_of_each_run():
    experiment = {"runs": 3, "steps": 1010, "scenarios": "blocking", "detectors": [Once]}
    assert run(experiment, jobs=1).switches["delay"].tolist() == [1, 2, 3]


def test_a_manifest_that_lacks_a_key_is_named(small, tmp_path):
    manifest = shutil.copytree(small, tmp_path / "copy") / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"family"', '"lost"'))
    with pytest.raises(ValueError, match=r"manifest\.json is damaged"):
        run(SMALL | {"runs": 3}, manifest.parent)
