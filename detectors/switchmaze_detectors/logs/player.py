"""Runs compiled detectors over a stretch of a log, with no return to Python between alarms."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime.compiler import Pinned, bind, call_address
from gym_switchmaze.runtime.linking import Link, is_users
from gym_switchmaze.runtime.steps import SYMBOLS, Steps
from gym_switchmaze.runtime.symbols import symbol_of
from switchmaze_detectors.detector import Detector
from switchmaze_detectors.logs.encoding import encode
from switchmaze_detectors.logs.stretch import MOST_STEPS, Stretch
from switchmaze_detectors.surprise import _REPEATS_CHECK, Surprise


@rule
class Tape(NamedTuple):
    obs: Array
    action: Array
    reward: Array
    next_obs: Array
    terminated: Array
    truncated: Array
    span: Array  # the next step to play, and where to stop
    call: Array  # the addresses of a detector's rule, state and steps

    def play(self, steps: Steps) -> None:
        """Feed a lone detector, as its inbox would, up to the first alarm."""
        for step in range(self.span[0], self.span[1]):
            self.span[0] = step + 1
            steps.obs[0], steps.action[0] = self.obs[step], self.action[step]
            steps.reward[0], steps.next_obs[0] = self.reward[step], self.next_obs[step]
            steps.terminated[0], steps.truncated[0] = self.terminated[step], self.truncated[step]
            steps.ended_count[0] = self.terminated[step] | self.truncated[step]
            steps.time[0] += 1
            call_address(self.call[0], self.call[1], self.call[2])
            if steps.ended_count[0]:
                steps.episode_start[0] = steps.time[0]
            if steps.alarm[0]:
                return


class Player:
    """For detectors that it `suits`. Between its calls, they may take steps through `update`."""

    def __init__(self, detectors: Sequence[Any]) -> None:
        self._detectors = detectors
        self._counters = [each for each in detectors if isinstance(each, Surprise)]
        obs, action, next_obs = np.zeros((3, MOST_STEPS), np.int64)
        terminated, truncated = np.zeros((2, MOST_STEPS), bool)
        self._tape = Tape(
            *(obs, action, np.zeros(MOST_STEPS), next_obs, terminated, truncated),
            span=np.zeros(2, np.int64),
            call=np.zeros(3, np.int64),
        )
        self._links = [Link(each, "update", each._state, each._steps) for each in detectors]
        self._calls = [link.addresses() for link in self._links]
        self._plays = [bind(Tape.play, *map(Pinned, (self._tape, d._steps))) for d in detectors]

    @staticmethod
    def suits(detector: Any) -> bool:
        """Whether all that its next `update` would do is to run a built-in rule."""
        return (
            getattr(detector.update, "__func__", None) is Detector.update
            and not (detector.uses_weights or getattr(detector, "_continuous", False))
            and not is_users(detector._state)
        )

    def load(self, stretch: Stretch) -> bool:
        """False if its steps need `update`, which has the errors and the ways with fractions."""
        tape, count = self._tape, len(stretch.reward)
        if stretch.reward.dtype.kind not in "biuf" or not np.isfinite(stretch.reward).all():
            return False
        tape.reward[:count] = stretch.reward
        tape.terminated[:count], tape.truncated[:count] = stretch.terminated, stretch.truncated
        if not any(each.uses_symbols for each in self._detectors):
            return True
        firsts: set[int] = set()
        for name in SYMBOLS:
            if (encoded := encode(getattr(stretch, name))) is None:
                return False
            getattr(tape, name)[:count] = encoded[0]
            firsts.update(encoded[1])
        for step in sorted(firsts):
            values = stretch.values_at(step)
            symbols = [*map(symbol_of, values)]
            for detector in self._counters:
                if detector.is_unnamed(*values[1:], *symbols[1:]):
                    detector.note_values(values, symbols)
        return True

    def checks(self) -> list[int]:
        """In how many steps each detector looks itself over, which only `update` does."""
        return [_REPEATS_CHECK - 1 - each._inbox.time[0] for each in self._counters]

    def play(self, start: int, stop: int) -> dict[int, dict[int, int]]:
        """Returns the alarms' ages, by step and by the detector's index."""
        tape, ages = self._tape, defaultdict[int, dict[int, int]](dict)
        for index, detector in enumerate(self._detectors):
            tape.span[:], tape.call[:] = (start, stop), self._calls[index]
            while tape.span[0] < stop:
                self._plays[index]()
                if detector._inbox.alarm[0]:
                    detector._take_alarm()
                    ages[tape.span.item(0) - 1][index] = detector.change_age
        return ages
