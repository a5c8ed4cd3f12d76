"""What format 2 stored must open in every later release. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from gym_switchmaze import Switching, read_layout
from switchmaze_agents import Agent, RandomAgent, Reaction, train
from switchmaze_agents.generalize import Planner
from switchmaze_bench import Results, report
from switchmaze_detectors import Detector

FOLDER = Path(__file__).parent / "fixtures" / "format-2"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["agents"])
def test_an_agent_continues(name, go_on):
    assert go_on(Agent.load(FOLDER / f"{name}.npz")) == EXPECTED["agents"][name]


@pytest.mark.parametrize("name", EXPECTED["watched"])
def test_detectors_and_a_reaction_continue(name, go_on):
    detectors = [Detector.load(FOLDER / f"{each}.npz") for each in EXPECTED["detectors"]]
    agent, reaction = Agent.load(FOLDER / "sga.npz"), Reaction.load(FOLDER / f"{name}.npz")
    assert go_on(agent, detectors, reaction) == EXPECTED["watched"][name]


def test_parts_from_cartpole_open_whole_and_auto_needs_no_new_warm_up():
    paths = FOLDER / "auto-cartpole.npz", FOLDER / "recall-cartpole.npz"
    auto, recall = Detector.load(paths[0]), Reaction.load(paths[1])
    for part, path in zip((auto, recall), paths, strict=True):
        arrays = dict(part._arrays())
        np.testing.assert_equal(arrays, {name: np.load(path)[name] for name in arrays})
    phases = [{}, {"action_map": [1, 0]}]
    env = Switching(gym.make("CartPole-v1"), phases, clock="steps", switch_at=[20])
    agent = RandomAgent(env.observation_space, env.action_space, seed=0)
    assert train(env, agent, [auto], steps=200, seed=1).alarms["auto"].steps[0] > 20


def test_a_planner_solves():
    assert Planner.load(FOLDER / "iima.npz").solve(read_layout(["S#G", "..."])).steps == 4


def test_results_open_and_report(tmp_path):
    folder = shutil.copytree(FOLDER / "results", tmp_path / "results")
    results = Results.load(folder)
    assert results.format == 2 and len(results.runs) == len(results.control_runs) == 12
    assert results.switches["delay"].fillna(-1).tolist() == EXPECTED["delays"]
    assert "lake" in report(folder).read_text("utf-8")
