"""What a release stored must open in every later one. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import pytest

from gym_switchmaze import read_layout
from switchmaze_agents import Agent, Reaction, train
from switchmaze_agents.generalize import Planner
from switchmaze_bench import Results, report
from switchmaze_detectors import Detector

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())


def go_on(agent, detectors=(), reaction=None):
    """Each part was saved after 8,000 steps in the first layout."""
    env = gym.make("SwitchMaze-v0", scenario="blocking", start_at=900)
    history = train(env, agent, detectors, steps=2000, seed=1, reaction=reaction)
    alarms = {name: each.steps.tolist() for name, each in history.alarms.items()}
    return {"episodes": len(history.episode_ends), "last": int(history.episode_ends[-1])} | alarms


@pytest.mark.parametrize("name", EXPECTED["agents"])
def test_an_agent_continues(name):
    assert go_on(Agent.load(FORMAT_1 / f"{name}.npz")) == EXPECTED["agents"][name]


def test_detectors_and_a_reaction_continue():
    detectors = [Detector.load(FORMAT_1 / f"{name}.npz") for name in EXPECTED["detectors"]]
    agent, recall = Agent.load(FORMAT_1 / "sga.npz"), Reaction.load(FORMAT_1 / "recall.npz")
    assert go_on(agent, detectors, recall) == EXPECTED["watched"]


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
