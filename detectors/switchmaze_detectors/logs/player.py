"""Runs compiled detectors over a stretch of a log, with no return to Python between alarms."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime.compiler import Pinned, bind
from gym_switchmaze.runtime.inbox import Delivery
from gym_switchmaze.runtime.linking import is_users
from gym_switchmaze.runtime.steps import SYMBOLS, Steps
from gym_switchmaze.runtime.symbols import symbol_of
from switchmaze_detectors.detector import updates_by_rule
from switchmaze_detectors.logs.encoding import encode
from switchmaze_detectors.logs.stretch import MOST_STEPS, Stretch
from switchmaze_detectors.surprise import Surprise


@rule
class Tape(NamedTuple):
    obs: Array
    action: Array
    reward: Array
    next_obs: Array
    terminated: Array
    truncated: Array
    span: Array  # the next step to play, and where to stop

    def play(self, delivery: Delivery, steps: Steps) -> None:
        """Feed a lone detector, up to the first eventful step."""
        for step in range(self.span[0], self.span[1]):
            self.span[0] = step + 1
            steps.obs[0], steps.action[0] = self.obs[step], self.action[step]
            steps.reward[0], steps.next_obs[0] = self.reward[step], self.next_obs[step]
            steps.terminated[0], steps.truncated[0] = self.terminated[step], self.truncated[step]
            delivery.run(steps)
            if delivery.eventful[0]:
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
        )
        self._plays = [
            bind(Tape.play, *map(Pinned, (self._tape, each._inbox.delivery, each._steps)))
            for each in detectors
        ]

    @staticmethod
    def suits(detector: Any) -> bool:
        """Whether all that its next `update` would do is to run a built-in rule."""
        return (
            updates_by_rule(detector)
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
            getattr(tape, name)[:count], distinct = encoded
            field = name.removeprefix("next_")
            for each in self._counters:
                firsts.update(
                    at for symbol, at in distinct.items() if each.lacks_value(field, symbol)
                )
        for step in sorted(firsts):
            values = stretch.values_at(step)
            symbols = [*map(symbol_of, values)]
            for detector in self._counters:
                detector.note_values(values, symbols)
        return True

    def play(self, start: int, stop: int) -> dict[int, dict[int, int]]:
        """Returns the alarms' ages, by step and by the detector's index."""
        tape, ages = self._tape, defaultdict[int, dict[int, int]](dict)
        for index, detector in enumerate(self._detectors):
            tape.span[:] = start, stop
            while tape.span[0] < stop:
                self._plays[index]()
                if detector._attend():
                    ages[tape.span.item(0) - 1][index] = detector.change_age
        return ages
