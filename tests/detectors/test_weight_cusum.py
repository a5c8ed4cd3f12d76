"""`weight-cusum`, on weights that walk at a given speed."""

import numpy as np
import pytest

from gym_switchmaze import Transition
from switchmaze_detectors import WeightCusum

STEP = Transition(None, None, 0.0, None, False, False)


def alarms(*phases, scale=1.0, offset=0.0):
    """Each alarm's step and onset. A phase is a number of steps and a speed."""
    speeds = np.concatenate([np.full(steps, speed) for steps, speed in phases])
    moves = np.random.default_rng(0).normal(size=(len(speeds), 4)) * speeds[:, None]
    detector = WeightCusum()
    return [
        (step, step + 1 - detector.change_age)
        for step, weights in enumerate(moves.cumsum(axis=0) * scale + offset, 1)
        if detector.update(STEP, weights)
    ]


@pytest.mark.parametrize("units", [{}, {"scale": 1e-9}, {"offset": 1e9}])
@pytest.mark.parametrize("speed", [0.0, 0.1, 10.0])
def test_one_prompt_alarm_for_a_stall_or_a_surge(speed, units):
    ((step, onset),) = alarms((10_000, 1.0), (3000, speed), **units)
    assert 10_000 < step < 10_150
    assert abs(onset - 10_000) < 50


def test_the_next_change_is_found_too():
    raised = alarms((10_000, 1.0), (10_000, 0.1), (500, 0.01))
    assert [step // 200 for step, _ in raised] == [50, 100]


def test_still_weights_are_quiet_until_they_move():
    assert [step // 200 for step, _ in alarms((10_000, 0.0), (500, 1.0))] == [50]
