"""The four detectors with a budget, on the development mazes with seeds that tuning never used."""

import gymnasium as gym
import pytest

from gym_switchmaze import Settings
from gym_switchmaze.engine.observations import observation_space
from switchmaze_agents import SGA, DynaQ, Mapper, QLearning, Reset, train_many
from switchmaze_bench.suites import suite
from switchmaze_detectors import Auto, Overdue, StepAngle, Surprise, WeightCusum, score

NOISE = {"slip": 0.1, "sensor_noise": 0.02}
POSITION = {"observation": "position"}


def run(mazes, agent, detectors, **limits):
    agent = agent(observation_space(mazes[0]), gym.spaces.Discrete(4))
    seeds = range(9_000_000, 9_000_000 + len(mazes))
    return train_many(mazes, agent, detectors, seeds=seeds, jobs=1, **limits)


def scored(histories):
    return score(histories, horizon=5000, warm_up=500).itertuples()


@pytest.mark.parametrize(
    ("agent", "keywords"), [(SGA, {}), (SGA, NOISE), (QLearning, {"slip": 0.1, **POSITION})]
)
def test_at_most_twice_the_false_alarms_asked_for(agent, keywords):
    detectors = [
        kind(false_alarms_per_10k=rate)
        for kind in (Surprise, Auto, Overdue, WeightCusum)
        for rate in (0.1, 1, 10)
    ]
    mazes = suite("abrupt").mazes("dev", switch_at=[], **keywords)[:40]
    histories = run(mazes, agent, detectors, steps=100_000)
    for detector in detectors:
        raised = sum(len(history.alarms[detector.label].steps) for history in histories)
        assert raised / 400 <= 2 * detector.false_alarms_per_10k, detector.label


def test_abrupt():
    detectors = [Auto(), WeightCusum(false_alarms_per_10k=10), StepAngle(level=0.995)]
    auto, cusum, angle = scored(run(suite("abrupt").mazes("dev"), SGA, detectors, episodes=1550))
    assert auto.detection_rate >= 0.99
    assert auto.delay_after_floor_median <= 1
    assert auto.duplicates_per_hit < 0.15
    assert cusum.delay_median <= angle.delay_median / 2


@pytest.mark.parametrize(
    ("agent", "keywords", "limit"),
    [
        (DynaQ, {"scenario": "blocking", **POSITION}, {"steps": 3000}),
        (QLearning, {"scenario": "shortcut", **POSITION}, {"steps": 6000}),
        (SGA, {"clock": "steps", "switch_at": [2000]}, {"steps": 5000}),
        (Mapper, NOISE, {"episodes": 1550}),
    ],
)
def test_early_changes_and_small_ones_among_noise(agent, keywords, limit):
    (auto,) = scored(run([Settings.of(**keywords)] * 40, agent, [Auto()], **limit))
    assert auto.detection_rate >= 0.8


def test_noisy_and_a_larger_budget_buys_speed():
    detectors = [Auto(), Auto(false_alarms_per_10k=10)]
    auto, hasty = scored(run(suite("noisy").mazes("dev"), SGA, detectors, episodes=1550))
    assert auto.detection_rate >= 0.95
    assert auto.false_per_10k <= 1
    assert hasty.delay_median < auto.delay_median <= 50


@pytest.mark.parametrize(("agent", "keywords"), [(SGA, {}), (QLearning, POSITION)])
def test_recurring_switches_even_when_each_alarm_resets_the_agent(agent, keywords):
    mazes = suite("recurring").mazes("dev", **keywords)
    (auto,) = scored(run(mazes, agent, [Auto()], episodes=2500, reaction=Reset()))
    assert auto.detection_rate >= 0.95
    assert auto.delay_after_floor_median <= 1
    assert auto.duplicates_per_hit < 0.15
