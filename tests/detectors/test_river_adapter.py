import copy
import math
import sys

import gymnasium as gym
import numpy as np
import pytest
from river import drift

from gym_switchmaze import Transition
from switchmaze_agents import SGA, train
from switchmaze_detectors import River, score


class Recorder:
    drift_detected = False

    def __init__(self):
        self.values = []

    def update(self, value):
        self.values.append(value)


def step(reward=0.0, ended=False):
    return Transition(0, 0, reward, 0, ended, False)


@pytest.mark.parametrize(
    ("signal", "interval", "values", "tests"),
    [
        ("reward", None, [1, 2, 3, 4, 5, 6], None),
        ("reward", 3, [2, 5], [3, 6]),
        ("episode-length", None, [1, 3, 2], [1, 4, 6]),
        ("episode-length", 2, [2], [4]),
        ("weight-movement", 2, [7, 11], [4, 6]),
    ],
)
def test_the_values_that_river_gets(signal, interval, values, tests):
    detector = River(Recorder(), signal, interval=interval)
    weights = np.zeros(2)  # changed in place, as an agent may
    for time in range(1, 7):
        weights[:] = time**2, -time
        assert detector.update(step(time, time in (1, 4, 6)), weights) is False
    assert detector.detector.values == values
    tested = detector.test_steps(np.array([1, 4, 6]), 6)
    assert (tested if tested is None else tested.tolist()) == tests
    assert detector.uses_weights == (signal == "weight-movement")


@pytest.mark.parametrize("name", ["ADWIN", "PageHinkley", "KSWIN"])
def test_alarms_are_rivers_own_also_after_a_copy(name):
    parameters = {"seed": 1} if name == "KSWIN" else {}
    bare, adapted = getattr(drift, name)(**parameters), copy.deepcopy(River(name, **parameters))
    rewards = np.random.default_rng(0).normal(np.repeat([0, 4], 150)).tolist()
    expected = [bare.update(reward) or bare.drift_detected for reward in rewards]
    assert [adapted.update(step(reward)) for reward in rewards] == expected
    assert any(expected[150:])


def test_scored_beside_an_agent():
    env = gym.make("SwitchMaze-v0", switch_at=[600])
    agent = SGA(env.observation_space, env.action_space, seed=0)
    history = train(
        env, agent, [River(drift.PageHinkley(), "episode-length")], episodes=620, seed=0
    )
    bare = drift.PageHinkley()
    drifted = [bare.update(length) or bare.drift_detected for length in history.episode_lengths]
    (label,) = score(history).detector
    assert any(drifted)
    assert history.alarms[label].steps.tolist() == history.episode_ends[drifted].tolist()


def test_label_shows_what_is_not_the_default():
    assert River(drift.ADWIN()).label == "river-adwin(reward)"
    label = River("PageHinkley", "weight-movement", interval=5, mode="up").label
    assert label == "river-pagehinkley(weight-movement, mode=up, interval=5)"


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("signal", ["reward", "weight-movement"])
def test_nan_never_reaches_river(signal, bad):
    detector = River("ADWIN", signal, interval=1)
    detector.update(step(), [0.0])
    with pytest.raises(ValueError, match="must be finite"):
        detector.update(step(bad), [bad])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: River(drift.ADWIN), "takes a drift detector"),
        (lambda: River("adwin"), "one of ADWIN"),
        (lambda: River("ADWIN", "rewards"), "signal must be one of reward"),
        (lambda: River("ADWIN", interval=0), "interval"),
        (lambda: River("ADWIN", detla=1), "detla"),
        (lambda: River(drift.ADWIN(), delta=1), "already built"),
        (lambda: River("ADWIN", "weight-movement", interval=1).update(step()), "got none"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_without_river_the_error_gives_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "river.drift", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*\[river\]"):
        River("ADWIN")


def test_binary_detectors_take_only_zeros_and_ones():
    with pytest.raises(ValueError, match=r"DDM takes only 0 or 1.* mean episode-length"):
        River(drift.binary.DDM(), "episode-length")
    detector = River("DDM")
    assert detector.update(Transition(0, 0, 1.0, 0, False, False)) is False
    with pytest.raises(ValueError, match=r"DDM takes only 0 or 1.* reward -0.5"):
        detector.update(Transition(0, 0, -0.5, 0, False, False))
