"""Runs any of river's drift detectors on a signal drawn from an agent's experience."""

import inspect
import math
from typing import Any

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks

#: Each signal's default interval: in episodes for "episode-length", else in steps.
INTERVALS = {"reward": 1, "episode-length": 1, "weight-movement": 20}


class River:
    """Gives a river drift detector one value of the `signal` every `interval`.

    Parameters
    ----------
    detector
        An object such as `river.drift.ADWIN()`, or the name of a class in `river.drift`, whose
        parameters then follow as keywords.
    signal
        The interval's mean "reward", its mean "episode-length", or "weight-movement": the mean
        absolute change of the weights across it.
    interval
        By default 1 step, 1 episode and 20 steps for those three.

    Examples
    --------
    >>> detector = River("PageHinkley", threshold=5)
    >>> steps = [Transition(0, 0, float(step < 50), 0, False, False) for step in range(70)]
    >>> [number for number, step in enumerate(steps, 1) if detector.update(step)]
    [56]

    References
    ----------
    https://riverml.xyz; docs/integrations.md.
    """

    def __init__(
        self,
        detector: Any,
        signal: str = "reward",
        *,
        interval: int | None = None,
        **parameters: Any,
    ) -> None:
        self.detector = _river_detector(detector, parameters)
        self.signal = checks.one_of("signal", signal, INTERVALS)
        self.interval = checks.whole(
            "interval", INTERVALS[signal] if interval is None else interval, 1
        )
        self.uses_weights = signal == "weight-movement"
        self._binary = isinstance(self.detector, _river("base").BinaryDriftDetector)
        if self._binary and (signal, self.interval) != ("reward", 1):
            raise self._not_binary(f"the mean {signal} of an interval")
        shown = [signal, *_changed_parameters(self.detector)]
        if self.interval != INTERVALS[signal]:
            shown.append(f"interval={self.interval}")
        self.label = f"river-{type(self.detector).__name__.lower()}({', '.join(shown)})"
        #: After an alarm: the steps that its last value covered. river gives no better estimate.
        self.change_age = 0
        self._by_episode = signal == "episode-length"
        self._steps = self._episodes = 0  # since the last value
        self._reward = 0.0
        self._weights: Array | None = None

    def update(self, transition: Transition, weights: Any = None) -> bool:
        """See one step and the agent's weights after it. Returns True on an alarm."""
        self._steps += 1
        if self._by_episode:
            if not (transition.terminated or transition.truncated):
                return False
            self._episodes += 1
            if self._episodes < self.interval:
                return False
            return self._test(self._steps / self.interval)
        if not self.uses_weights:
            self._reward += transition.reward
            return self._steps == self.interval and self._test(self._reward / self.interval)
        return self._steps == self.interval and self._test_movement(weights)

    def test_steps(self, episode_ends: Array, steps: int) -> Array | None:
        """The steps of a run at which river gets a value, or None for every step."""
        if self._by_episode:
            return episode_ends[self.interval - 1 :: self.interval]
        first = self.interval * (2 if self.uses_weights else 1)
        return None if first == 1 else np.arange(first, steps + 1, self.interval)

    def _test_movement(self, weights: Any) -> bool:
        if weights is None or not np.size(weights):
            raise ValueError(f"{self.label} watches the agent's weights, but got none")
        before, now = self._weights, np.array(weights, np.float64).ravel()
        self._weights = now
        if before is None:
            self._steps = 0
            return False
        if now.size != before.size:
            raise ValueError(f"{self.label} got {now.size} weights after {before.size} before")
        return self._test(np.abs(now - before).sum() / now.size)

    def _test(self, value: float) -> bool:
        # One NaN would silence river's detectors for good.
        if not math.isfinite(value):
            raise ValueError(f"{self.label} got the {self.signal} {value}; it must be finite")
        if self._binary and value not in (0, 1):
            raise self._not_binary(f"the reward {value}")
        self.change_age = self._steps
        self._steps = self._episodes = 0
        self._reward = 0.0
        self.detector.update(float(value))
        return bool(self.detector.drift_detected)

    def _not_binary(self, given: str) -> ValueError:
        return ValueError(
            f"river's {type(self.detector).__name__} takes only 0 or 1, and would get {given}. "
            'Give it signal="reward" on rewards of 0 and 1, or use ADWIN, PageHinkley or KSWIN'
        )


def _river(module: str) -> Any:
    return checks.import_extra(f"river.{module}", "river")


def river_class(name: str) -> type:
    members = vars(_river("drift")) | vars(_river("drift.binary"))
    kinds = {key: kind for key, kind in members.items() if hasattr(kind, "drift_detected")}
    return kinds[checks.one_of("a river detector", name, kinds)]


def _river_detector(detector: Any, parameters: dict[str, Any]) -> Any:
    if isinstance(detector, str):
        return river_class(detector)(**parameters)
    if isinstance(detector, type) or not hasattr(detector, "drift_detected"):
        raise TypeError(
            f'River takes a drift detector such as drift.ADWIN(), or "ADWIN"; got {detector!r}'
        )
    if parameters:
        raise TypeError(
            f"River got {', '.join(parameters)}, but its {type(detector).__name__} is already built"
        )
    return detector


def _changed_parameters(detector: Any) -> list[str]:
    return [
        f"{name}={value}"
        for name, parameter in inspect.signature(type(detector)).parameters.items()
        if isinstance(value := getattr(detector, name, None), int | float | str)
        and value != parameter.default
    ]
