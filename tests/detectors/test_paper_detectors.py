"""Methods 0-3 against literal values, and against a direct reading of their definitions."""

import math

import gymnasium as gym
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

from gym_switchmaze import Transition
from switchmaze_agents import SGA, train
from switchmaze_detectors import (
    EpisodeAngle,
    EpisodeLength,
    StepAngle,
    StepAngleLinear,
    WeightVariance,
)
from switchmaze_detectors.paper.turning import arctan

STEP, END = Transition(0, 0, 0.0, 0, False, False), Transition(0, 0, 1.0, 0, True, False)


def alarms_on(detector, weights):
    """One-step episodes with a single weight."""
    return [detector.update(END, [weight]) for weight in weights]


def test_arctan():
    slopes = [0, 1e-9, 1e300, *np.linspace(-5, 5, 1001)]
    assert [arctan(slope) for slope in slopes] == pytest.approx(np.arctan(slopes), abs=1e-11)


@pytest.mark.parametrize(("last", "alarm"), [(16, False), (17, True), (1, True), (2, False)])
def test_episode_length_worked_example(last, alarm):
    # 9 and 11 give 10 ± 2.576 * 1.414, or 6.36 to 13.64. The mean of 11 and 17 is 14.
    detector = EpisodeLength(window=2)
    steps = [each for length in (9, 11, 11, last) for each in [STEP] * (length - 1) + [END]]
    assert [detector.update(each) for each in steps] == [False] * (len(steps) - 1) + [alarm]


@pytest.mark.parametrize(("jump", "alarm"), [(4.7, False), (4.9, True)])
def test_weight_variance_worked_example(jump, alarm):
    # Variances 0.5, 2, 4.5: mean 2.333, s 2.021, t(0.97, 2) = 3.896, so the band ends at 11.42.
    # A jump of 4.7 has variance 11.05, and one of 4.9 has 12.01.
    detector = WeightVariance(window=2, band=3, level=0.94)
    assert alarms_on(detector, [0, 1, 3, 6, 6 + jump]) == [False] * 4 + [alarm]


@pytest.mark.parametrize(
    ("detector", "turn", "alarm"),
    [
        # Turns of 10° and 20°: t(0.75, 1) = 1, so the band is 15 ± 7.07 * 1.225, up to 23.66°.
        (lambda: EpisodeAngle(window=1, band=2, level=0.5), 23, False),
        (lambda: EpisodeAngle(window=1, band=2, level=0.5), 24, True),
        (lambda: StepAngleLinear(interval=1, band=2, level=0.5), 7, False),
        (lambda: StepAngleLinear(interval=1, band=2, level=0.5), 6, True),
        # In logarithms it is 14.14 times or over exp(0.490 * 1.225): 7.76° to 25.78°.
        (lambda: StepAngle(interval=1, band=2, level=0.5), 25, False),
        (lambda: StepAngle(interval=1, band=2, level=0.5), 7, True),
    ],
)
def test_angle_worked_examples(detector, turn, alarm):
    weights = np.cumsum([0, *np.tan(np.radians([0, 10, 30, 30 + turn]))])
    assert alarms_on(detector(), weights) == [False] * 4 + [alarm]


def test_a_real_run_matches_the_definitions():
    class Recorder(list):
        def update(self, transition, weights):
            self.append(weights.ravel())

    env, recorder = gym.make("SwitchMaze-v0", switch_at=[300]), Recorder()
    detectors = [EpisodeLength(), WeightVariance(), EpisodeAngle(), StepAngle(), StepAngleLinear()]
    agent = SGA(env.observation_space, env.action_space, seed=1)
    history = train(env, agent, [*detectors, recorder], episodes=320, seed=1)
    weights, ends = np.array(recorder), history.episode_ends

    def outside(values):
        before = sliding_window_view(values[:-1], 10)
        reach = stats.t.ppf(0.995, 9) * before.std(axis=1, ddof=1) * math.sqrt(1.1)
        return np.abs(values[10:] - before.mean(axis=1)) > reach

    def angles(samples, span):
        moves = samples[span:] - samples[:-span]
        later, earlier = moves[span:], moves[:-span]
        return np.abs(np.arctan2(later - earlier, 1 + later * earlier)).mean(axis=1)

    lengths = sliding_window_view(history.episode_lengths, 10)
    spread = stats.norm.ppf(0.995) * lengths[:-10].std(axis=1, ddof=1)
    variances = sliding_window_view(weights[ends - 1], 10, axis=0).var(axis=2, ddof=1)
    expected = {
        "episode-length": np.abs(lengths[10:].mean(axis=1) - lengths[:-10].mean(axis=1)) > spread,
        "weight-variance": outside(variances.mean(axis=1)),
        "episode-angle": outside(angles(weights[ends - 1], 10)),
        "step-angle": outside(np.log(angles(weights[49::50], 1))),
        "step-angle-linear": outside(angles(weights[49::50], 1)),
    }
    for name, raised in expected.items():
        alarms = history.alarms[name]
        assert alarms.steps.tolist() == alarms.tests[raised].tolist() != []


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        (EpisodeLength, {"window": -1}),
        (WeightVariance, {"band": 1}),
        (EpisodeAngle, {"window": 2.5}),
        (StepAngle, {"interval": 0}),
        (StepAngle, {"level": 99}),
    ],
)
def test_bad_settings_are_named(kind, setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        kind(**setting)


def test_a_setting_is_never_silently_ignored():
    detector = StepAngle()
    detector.level = 2
    with pytest.raises(ValueError, match="level must be"):
        detector.update(STEP, [0])
    detector.level = 0.9
    detector.update(STEP, [0])
    with pytest.raises(AttributeError, match="level is fixed"):
        detector.level = 0.5
