"""The interface of a change detector, and the base of the compiled ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime.linking import Access, is_users
from gym_switchmaze.runtime.part import Part
from gym_switchmaze.runtime.states import check_state
from gym_switchmaze.runtime.steps import ALARMS, CLOCK, FIGURES, OUTCOME, SYMBOLS, Steps
from gym_switchmaze.runtime.symbols import symbol_of


class AnyDetector(Protocol):
    """All that a detector of your own needs. `check_detector` holds it to the contract.

    It may also have `label`, `uses_weights`, `change_age` and `test_steps`.

    Examples
    --------
    >>> class Penalised:
    ...     def update(self, transition, weights):
    ...         return transition.reward < 0
    >>> Penalised().update(Transition(0, 1, -1.0, 0, False, False), None)
    True

    References
    ----------
    docs/integrations.md.
    """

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

    def fresh_state(self, lanes: int, weight_count: int) -> Any:
        """What `allocate` gives, checked."""
        state = self.allocate(lanes, weight_count)
        if is_users(state):
            check_state(state, lanes, lambda count: self.allocate(count, weight_count))
        return state

    def _start(self, weight_count: int) -> None:
        self.__post_init__()
        self._attach(self.fresh_state(1, weight_count), np.zeros((weight_count, 1)), *self._rules)

    def _readable(self) -> tuple[str, ...]:
        return CLOCK + OUTCOME + SYMBOLS * self.uses_symbols + ("weights",) * self.uses_weights

    def _feed(self, transition: Transition) -> None:
        """Check a transition, and run the first of the `_rules` on it."""
        obs, action, reward, next_obs, terminated, truncated = transition
        if not math.isfinite(reward):
            raise ValueError(f"{self.label} got the reward {reward}; rewards must be finite")
        if self.uses_symbols:
            obs, action, next_obs = symbol_of(obs), symbol_of(action), symbol_of(next_obs)
        else:
            obs = action = next_obs = 0
        self._inbox.feed(obs, action, reward, next_obs, terminated, truncated)

    def _description(self) -> dict[str, Any]:
        count = None if self._state is None else len(self._steps.weights)
        return super()._description() | {"weight_count": count}

    def _resume(self, description: dict[str, Any]) -> None:
        if description["weight_count"] is not None:
            self._start(description["weight_count"])


@dataclass(eq=False)
class Detector(Listener):
    """The base of detectors that are written as a rule, and so also run in the compiled loop.

    A subclass is a dataclass of settings. Its `allocate` returns a state whose rule `update(steps)`
    calls `steps.raise_alarm`. `Detector.load` opens any detector's checkpoint.

    Attributes
    ----------
    uses_symbols
        Set it to read `steps.obs`, `steps.action` and `steps.next_obs`.
    uses_weights
        Set it to read `steps.weights`.
    change_age
        After an alarm: how many steps ago the change seems to have begun, that step being 1.
    statistic, threshold
        Of a built-in detector, after each update. It alarms when the first reaches the second.

    Examples
    --------
    >>> from typing import NamedTuple
    >>> @rule
    ... class PenaltyState(NamedTuple):
    ...     def update(self, steps):
    ...         for lane in range(steps.active[0]):
    ...             if steps.reward[lane] < 0:
    ...                 steps.raise_alarm(lane, 1)
    >>> class Penalised(Detector):
    ...     def allocate(self, lanes, weight_count):
    ...         return PenaltyState()
    >>> Penalised().update(Transition(0, 1, -1.0, 0, False, False))
    True

    References
    ----------
    docs/architecture.md.
    """

    #: The label of a detector that is told of the true switches, in `steps.switched`.
    sees_switches: ClassVar[bool] = False
    _rules = ("update",)
    change_age = 0
    _alarm_time = -1
    #: The inbox's method, if a step whose symbols it knows needs nothing of `_feed`.
    _feed_known: ClassVar[Any] = None

    def update(self, transition: Transition, weights: Any = None) -> bool:
        """See one step and the agent's weights after it. Returns True on an alarm."""
        known = self._feed_known
        if known is None or (eventful := known(transition)) is None:
            if self.uses_weights:
                self._feed_weights(weights)
            elif self._state is None:
                self._start(0)
            self._feed(transition)
            if self.sees_switches:
                self._steps.switched[0] = False
            eventful = self._inbox.alarm[0] or self._inbox.eventful[0]
        return self._attend() if eventful else False

    @property
    def statistic(self) -> float:
        return self._figures()[0]

    @property
    def threshold(self) -> float:
        """Infinite while it cannot alarm: as it learns, or on evidence that it has reported."""
        statistic, threshold = self._figures()
        silent = self._state is None or self._alarm_time != self._inbox.time[0]
        return math.inf if silent and statistic >= threshold else threshold

    def _figures(self) -> tuple[float, float]:
        if self._state is None:
            return 0.0, math.inf
        return self._steps.statistic.item(0), self._steps.threshold.item(0)

    def _attend(self) -> bool:
        """After an eventful step. Returns whether it raised an alarm."""
        if age := self._inbox.alarm[0]:
            self._note_alarm(age)
        self._steps.alarm[0] = self._steps.alarm_count[0] = 0
        return bool(age)

    def _note_alarm(self, age: int) -> None:
        self.change_age, self._alarm_time = age, self._inbox.time[0]

    def _attributes(self) -> dict[str, Any]:
        fed = "_alarm_time", "_feed_known"
        return {key: value for key, value in super()._attributes().items() if key not in fed}

    def test_steps(self, episode_ends: Array, steps: int) -> Array | None:
        """The steps of a run at which this detector tests for a change, or None for every step."""
        return None

    def fresh_state(self, lanes: int, weight_count: int) -> Any:
        return super().fresh_state(lanes, weight_count if self.uses_weights else 0)

    def _access(self, rule_name: str) -> Access:
        return Access(self._readable() + ("switched",) * self.sees_switches, ALARMS + FIGURES)

    def _arrays(self) -> Iterator[tuple[str, Array]]:
        yield from super()._arrays()
        if self.sees_switches and self._state is not None:
            yield "switched", self._steps.switched

    def _feed_weights(self, weights: Any) -> None:
        if weights is None:
            raise ValueError(f"{self.label} watches the agent's weights, but got none")
        flat = np.asarray(weights, np.float64).ravel()
        if self._state is None:
            if not flat.size:
                raise ValueError(f"{self.label} watches the agent's weights, but they are empty")
            self._start(flat.size)
        kept = self._inbox.weights
        if flat.size != len(kept):
            raise ValueError(f"{self.label} got {flat.size} weights after {len(kept)} before")
        # The dot product is the quickest way to meet any NaN or infinity.
        if not math.isfinite(flat.dot(flat)) and not np.isfinite(flat).all():
            raise ValueError(f"{self.label} got weights with NaN or infinity; they must be finite")
        kept[:] = flat


def updates_by_rule(detector: Any) -> bool:
    """Whether its `update` is `Detector`'s own, and neither overridden nor replaced."""
    return getattr(detector.update, "__func__", None) is Detector.update


def tell_of_switch(detector: object) -> None:
    """Hand the truth, before the next `update`, to a detector that is labelled as seeing it."""
    if isinstance(detector, Detector) and detector.sees_switches:
        if detector._state is None:
            detector._start(0)
        detector._steps.switched[0] = True


@rule
def copy_weights(steps: Steps, lane: int, target: Array) -> None:
    """Gather a lane's weights side by side, so that arithmetic on them vectorises."""
    for weight in range(len(target)):
        target[weight] = steps.weights[weight, lane]
