"""`overdue`, on episodes of given lengths."""

import numpy as np

from gym_switchmaze import Transition
from switchmaze_detectors import Overdue

OBS = np.array([0.25, -1.5])  # not discrete


def alarms(detector, lengths):
    """Each alarm's episode, and the step within it."""
    return [
        (episode, step)
        for episode, length in enumerate(lengths)
        for step in range(1, length + 1)
        if detector.update(Transition(OBS, OBS, 0.0, OBS, step == length, False))
    ]


def test_alarms_before_the_long_episode_ends():
    # Ten blocks, all with the peak 50, allow 50 * exp(0.15 * (1 + 10 / 10)) = 67.5 steps.
    detector = Overdue()
    assert alarms(detector, [50] * 50 + [67, 1000]) == [(51, 68)]
    assert detector.change_age == 68


def test_one_alarm_for_each_lasting_change():
    raised = alarms(Overdue(), [20] * 300 + [100] * 100 + [500] * 20)
    assert [episode for episode, _ in raised] == [300, 400]


def test_one_long_episode_does_not_deafen():
    raised = alarms(Overdue(), [20] * 300 + [2500] + [20] * 30 + [100])
    assert [episode for episode, _ in raised] == [300, 331]


def test_shorter_episodes_are_no_alarm():
    assert alarms(Overdue(), [100] * 100 + [10] * 100) == []
