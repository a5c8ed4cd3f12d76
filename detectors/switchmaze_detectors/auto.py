"""`auto`: the discrete test while steps repeat, and the continuous one if they do not."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.symbols import Fractional
from switchmaze_detectors.continuous.dynamics import FIRST_TRAINING, Dynamics, Shape
from switchmaze_detectors.continuous.explanation import explanation, names_of
from switchmaze_detectors.surprise import DISTINCT_SHARE, Surprise


class Auto(Surprise):
    """The detector to start with: it suits any world and any agent, with no tuning.

    It learns what follows each observation and action, and alarms when that stops holding. Where
    observations repeat it counts them, as `Surprise` does, and otherwise it fits a small network.

    Parameters
    ----------
    false_alarms_per_10k
        The alarms that you accept in 10,000 steps of a world that does not change, from 1e-6 to
        100. A larger budget gives earlier alarms.
    capacity
        In a discrete world, the transitions that it keeps, at about 200 bytes each. Past that it
        forgets the rarest.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_agents import SGA, train
    >>> env = gym.make("SwitchMaze-v0", switch_at=[1500])
    >>> agent = SGA(env.observation_space, env.action_space, seed=0)
    >>> history = train(env, agent, [Auto()], episodes=1520, seed=0)
    >>> alarms, switch = history.alarms["auto"].steps, history.switches[0].step
    >>> int(alarms[alarms > switch][0] - switch)  # the delay, in steps
    3

    References
    ----------
    Ours; docs/discrete.md and docs/continuous.md.
    """

    name = "auto"
    #: Made at the first fraction, and used once the world has proved `_continuous`.
    _dynamics: ClassVar[Any] = None
    _continuous = False

    def note_fractions(self, transition: Transition, error: Fractional | None = None) -> bool:
        """Keep a step that has fractions. Returns whether it is too soon to tell what they mean."""
        if self._dynamics is None:
            self._add_dynamics(Shape.of(transition))
            self._names = names_of(transition)
        state = self._dynamics.state
        self._dynamics.store(transition)
        count = state.counts.item(0)
        if count % FIRST_TRAINING == 0:
            latest = state.stored[(count - FIRST_TRAINING) % len(state.stored) :][:FIRST_TRAINING]
            varied = len(np.unique(latest, axis=0)) > DISTINCT_SHARE * FIRST_TRAINING
            if varied or self._kinds_seen() > DISTINCT_SHARE * self.capacity:
                self._turn_continuous()
        return count <= FIRST_TRAINING

    def _turn_continuous(self) -> None:
        vars(self).update(_continuous=True, _feed_known=None)

    def _is_counting(self) -> bool:
        undecided = self._dynamics is not None and self._dynamics.state.counts[0] <= FIRST_TRAINING
        return not (self._continuous or undecided)

    def _feed(self, transition: Transition) -> None:
        if not self._continuous:
            super()._feed(transition)
            return
        time = self._inbox.time
        time[0] += 1
        self._inbox.alarm[0], _ = self._dynamics.see(transition, time[0], forgets=True)

    def _figures(self) -> tuple[float, float]:
        dynamics = self._dynamics
        if self._is_counting() or self._alarm_time == self._inbox.time[0]:
            return super()._figures()
        return math.sqrt(dynamics.state.strongest[0]), math.sqrt(dynamics.limit)

    def _gather_evidence(self, onset: int) -> Any:
        if not self._continuous:
            return super()._gather_evidence(onset)
        return explanation(self._dynamics.state, self._names)

    def _add_dynamics(self, shape: Shape) -> None:
        vars(self)["_dynamics"] = Dynamics(shape, self.steps_per_false_alarm)

    def _arrays(self) -> Iterator[tuple[str, Array]]:
        yield from super()._arrays()
        if self._dynamics is not None:
            yield from ((f"dynamics.{name}", array) for name, array in self._dynamics.arrays())

    def _description(self) -> dict[str, Any]:
        shape = self._dynamics and self._dynamics.shape
        own = {"shape": shape, "names": shape and self._names, "continuous": bool(self._continuous)}
        return super()._description() | own

    def _resume(self, description: dict[str, Any]) -> None:
        super()._resume(description)
        if description.get("shape"):
            self._add_dynamics(Shape(*description["shape"]))
            self._names = description["names"]
            if description["continuous"]:
                self._turn_continuous()
