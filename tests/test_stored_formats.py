"""What a release stored must open in every later one. Never regenerate these fixtures."""

import json
import shutil
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from gym_switchmaze import read_layout
from switchmaze_agents import SGA, Agent, Reaction, train
from switchmaze_agents.generalize import Planner
from switchmaze_bench import Results, report, run
from switchmaze_detectors import Detector

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())


class AtOnce:
    seen = 0

    def update(self, transition, weights):
        self.seen += 1
        return self.seen == 1


@pytest.mark.parametrize("name", EXPECTED["agents"])
def test_an_agent_continues(name, go_on):
    assert go_on(Agent.load(FORMAT_1 / f"{name}.npz")) == EXPECTED["agents"][name]


def test_detectors_and_a_reaction_continue(go_on):
    detectors = [Detector.load(FORMAT_1 / f"{name}.npz") for name in EXPECTED["detectors"]]
    agent, recall = Agent.load(FORMAT_1 / "sga.npz"), Reaction.load(FORMAT_1 / "recall.npz")
    watched = go_on(agent, detectors, recall)
    # These two are migrated to a newer method, which need not alarm on the very same steps.
    migrated = {name: watched[name] for name in ("surprise", "auto")}
    expected = EXPECTED["watched"] | migrated
    # These two see what `recall` does to the weights, from step 500, by its newer method too.
    for alarms, name in product((watched, expected), ("step-angle", "step-angle-linear")):
        alarms[name] = [step for step in alarms[name] if step < 500]
    assert watched == expected
    assert all(100 < alarms[0] <= 400 for alarms in migrated.values())


@pytest.mark.parametrize("name", ["surprise", "auto"])
def test_a_migrated_detector_keeps_its_counts_and_stays_quiet_in_its_maze(name):
    detector, stored = Detector.load(FORMAT_1 / f"{name}.npz"), np.load(FORMAT_1 / f"{name}.npz")
    (key,) = (key for key in stored if key.endswith("transitions.words"))
    assert (detector._state.transitions.records["times"] == stored[key][0, :, 1]).all()
    env = gym.make("SwitchMaze-v0", scenario="blocking", switch_at=[])
    history = train(env, Agent.load(FORMAT_1 / "sga.npz"), [detector], steps=20_000, seed=1)
    assert history.alarms[name].steps.tolist() == []


@pytest.mark.parametrize(("start_at", "worlds"), [(0, 1), (1000, 2)])
def test_a_migrated_recall_knows_its_maze_from_another(start_at, worlds, tmp_path):
    Reaction.load(FORMAT_1 / "recall.npz").save(tmp_path / "resaved.npz")
    recall = Reaction.load(tmp_path / "resaved.npz")
    env = gym.make("SwitchMaze-v0", scenario="blocking", start_at=start_at)
    train(env, Agent.load(FORMAT_1 / "sga.npz"), [AtOnce()], steps=500, seed=1, reaction=recall)
    assert recall.label == "recall" and recall._state.library.known[0] == worlds


def test_a_migrated_recall_keeps_its_counts_and_policies(tmp_path):
    stored = dict(np.load(FORMAT_1 / "recall.npz"))
    stored["policies"] = np.arange(7 * 32.0).reshape(1, 7, 32)
    np.savez(tmp_path / "recall.npz", **stored)
    recall = Reaction.load(tmp_path / "recall.npz")
    env = gym.make("SwitchMaze-v0", scenario="blocking", switch_at=[])
    still = SGA(env.observation_space, env.action_space, alpha=0, seed=0)
    train(env, still, steps=20_000, seed=1, reaction=recall)
    assert (recall._state.library.policies == stored["policies"]).all()
    # All 8,000 stored steps and the new ones, but for the latest 128, which wait.
    contexts = recall._state.contexts
    assert contexts.situations.sum() == contexts.outcomes.sum() == 8000 + 20_000 - 128


def test_a_planner_solves():
    assert Planner.load(FORMAT_1 / "iima.npz").solve(read_layout(["S#G", "..."])).steps == 4


def test_results_open_and_report(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "results", tmp_path / "results")
    results = Results.load(folder)
    assert results.switches["delay"].tolist() == EXPECTED["delays"]
    assert len(results.runs) == len(results.control_runs) == 6
    assert "step-angle" in report(folder).read_text("utf-8")


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 99, "kind": "experiment"}')
    with pytest.raises(ValueError, match="upgrade SwitchMaze"):
        Results.load(tmp_path)


def test_format_1_results_keep_their_figures_and_say_so(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "results", tmp_path / "results")
    scenario = {"name": "blocking", "switch_at": [6000], "steps": 9000}
    same = {"runs": 3, "scenarios": [scenario], "detectors": ["step-angle", "oracle"]}
    results = run(same, folder)
    assert results.format == 1 and results.summary["excess_steps"][0] == pytest.approx(2978.66667)
    assert "earlier rules" in report(folder).read_text("utf-8")
    assert "earlier rules" in (folder / "tables" / "recovery.tex").read_text("utf-8")
    for path in (FORMAT_1 / "results").iterdir():
        assert (folder / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("resaved", [False, True])
def test_a_flipped_bit_is_damage_or_harmless(tmp_path, resaved):
    original, path = Agent.load(FORMAT_1 / "sga.npz"), tmp_path / "sga.npz"
    original.save(path)
    content = (path if resaved else FORMAT_1 / "sga.npz").read_bytes()
    refused = 0
    for at in range(0, len(content), 7):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
        try:
            loaded = Agent.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
        else:
            np.testing.assert_equal(dict(loaded._arrays()), dict(original._arrays()))
    assert refused > len(content) / 14


@pytest.mark.parametrize(
    ("resaved", "edit"),
    [
        (False, lambda header, arrays: header["settings"]["observation_space"].update(shape=[3])),
        (False, lambda header, arrays: header["settings"]["action_space"].update(n=-1)),
        (False, lambda header, arrays: header.update(started=False)),
        (False, lambda header, arrays: header.pop("settings")),
        (False, lambda header, arrays: arrays.update(known=arrays["known"][:, :3])),
        (True, lambda header, arrays: arrays["known_count"].fill(10**12)),
        (True, lambda header, arrays: header["settings"].update(gamma=0.5)),
    ],
)
def test_an_edited_checkpoint_is_damaged(tmp_path, resaved, edit):
    Agent.load(FORMAT_1 / "dyna-q.npz").save(path := tmp_path / "agent.npz")
    arrays = dict(np.load(path if resaved else FORMAT_1 / "dyna-q.npz"))
    header = json.loads(str(arrays.pop("header")))
    edit(header, arrays)
    np.savez(path, header=json.dumps(header), **arrays)
    with pytest.raises(ValueError, match=r"agent\.npz is damaged"):
        Agent.load(path)
