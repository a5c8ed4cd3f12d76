"""The interface of a change detector, and the base of the compiled ones."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array, rule
from switchmaze_detectors.part import Part
from switchmaze_detectors.steps import Steps
from switchmaze_detectors.symbols import symbol_of


class AnyDetector(Protocol):
    """All that a detector of your own needs."""

    def update(self, transition: Transition, weights: Any) -> bool:
        """See one step and the agent's weights after it. Return True to raise an alarm."""


@dataclass(eq=False)
class Listener(Part):
    """A part that is fed transitions, and learns the number of weights from the first of them."""

    uses_weights: ClassVar[bool] = False
    #: Whether it reads `obs`, `action` and `next_obs`, which must then be discrete.
    uses_symbols: ClassVar[bool] = False
    _rules: ClassVar[tuple[str, ...]]

    def allocate(self, lanes: int, weight_count: int) -> Any:
        """A fresh rule state for that many runs."""
        raise NotImplementedError

    def _start(self, weight_count: int) -> None:
        steps = Steps.allocate(np.zeros((weight_count, 1)))
        self._attach(self.allocate(1, weight_count), steps, *self._rules)

    def _feed(self, transition: Transition) -> None:
        """Check a transition and put it in lane 0."""
        obs, action, reward, next_obs, terminated, truncated = transition
        if not math.isfinite(reward):
            raise ValueError(f"{self.label} got the reward {reward}; rewards must be finite")
        steps = self._steps
        if self.uses_symbols:
            symbols = symbol_of(obs), symbol_of(action), symbol_of(next_obs)
            steps.obs[0], steps.action[0], steps.next_obs[0] = symbols
        steps.reward[0] = reward
        steps.terminated[0] = terminated
        steps.truncated[0] = truncated
        steps.ended_count[0] = 1 if terminated or truncated else 0
        steps.time[0] += 1

    def _finish_step(self) -> None:
        steps = self._steps
        if steps.ended_count[0]:
            steps.episode_start[0] = steps.time[0]

    def _description(self) -> dict[str, Any]:
        count = None if self._state is None else len(self._steps.weights)
        return super()._description() | {"weight_count": count}

    def _resume(self, description: dict[str, Any]) -> None:
        if description["weight_count"] is not None:
            self._start(description["weight_count"])


@dataclass(eq=False)
class Detector(Listener):
    """A detector whose state has the rule `update(steps)`, which calls `steps.raise_alarm`."""

    _rules = ("update",)

    def __post_init__(self) -> None:
        #: After an alarm: how many steps ago the change seems to have begun, that step being 1.
        self.change_age = 0

    def update(self, transition: Transition, weights: Any = None) -> bool:
        """See one step and the agent's weights after it. Returns True on an alarm."""
        if self.uses_weights:
            self._feed_weights(weights)
        elif self._state is None:
            self._start(0)
        self._feed(transition)
        self._calls["update"]()
        self._finish_step()
        steps = self._steps
        if not steps.alarm[0]:
            return False
        self.change_age = int(steps.alarm[0])
        steps.alarm[0] = steps.alarm_count[0] = 0
        return True

    def test_steps(self, episode_ends: Array, steps: int) -> Array | None:
        """The steps of a run at which this detector tests for a change, or None for every step."""
        return None

    def _feed_weights(self, weights: Any) -> None:
        if weights is None:
            raise ValueError(f"{self.label} watches the agent's weights, but got none")
        flat = np.asarray(weights, np.float64).ravel()
        if self._state is None:
            if not flat.size:
                raise ValueError(f"{self.label} watches the agent's weights, but they are empty")
            self._start(flat.size)
        kept = self._steps.weights
        if flat.size != len(kept):
            raise ValueError(f"{self.label} got {flat.size} weights after {len(kept)} before")
        # The dot product is the quickest way to meet any NaN or infinity.
        if not math.isfinite(flat.dot(flat)) and not np.isfinite(flat).all():
            raise ValueError(f"{self.label} got weights with NaN or infinity; they must be finite")
        kept[:, 0] = flat


@rule
def copy_weights(steps: Steps, lane: int, target: Array) -> None:
    """Gather a lane's weights side by side, so that arithmetic on them vectorises."""
    for weight in range(len(target)):
        target[weight] = steps.weights[weight, lane]
