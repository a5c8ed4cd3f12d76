"""Feeds a detector of weights once for each policy update."""

from typing import Any

import numpy as np

from gym_switchmaze import Transition
from switchmaze_detectors import Alarms, Detector, River
from switchmaze_detectors.watching.history import alarms_of


class UpdateFeed:
    """A detector of weights alone. To it, each policy update is an episode of one step."""

    _TICK = Transition(0, 0, 0.0, 0, True, False)

    def __init__(self, detector: Any) -> None:
        self.detector = detector
        self._times: list[int] = []  # each copy's steps before each update
        self._ages: dict[int, int] = {}  # in updates, by the number of the update that alarmed

    @staticmethod
    def suits(detector: Any) -> bool:
        return (
            isinstance(detector, Detector | River)
            and detector.uses_weights
            and not getattr(detector, "uses_symbols", False)
        )

    def update(self, time: int, weights: Any) -> int:
        """Returns 0, or on an alarm the change's age in each copy's steps."""
        self._times.append(time)
        if not self.detector.update(self._TICK, weights):
            return 0
        count = len(self._times)
        self._ages[count] = age = min(max(self.detector.change_age, 1), count)
        return time - (self._times[count - age - 1] if age < count else 0)

    def alarms(self) -> Alarms:
        """Its alarms, timed in each copy's steps."""
        count = len(self._times)
        ticks = np.arange(1, count + 1)
        found = alarms_of(self.detector, list(self._ages), list(self._ages.values()), ticks, count)
        times = np.array([0, *self._times], np.int64)
        tests = ticks if found.tests is None else found.tests
        return Alarms(times[found.steps], times[found.onsets - 1] + 1, times[tests])
