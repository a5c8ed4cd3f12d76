"""`auto`: the discrete test while steps repeat, and the continuous one if they do not."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.symbols import Fractional, exact_symbol_of, symbol_of
from switchmaze_detectors.continuous.dynamics import FIRST_TRAINING, Dynamics, Shape
from switchmaze_detectors.surprise import Surprise

#: A world is continuous if more than this share of its steps with fractions differ from each other.
DISTINCT_SHARE = 0.9
#: Whole numbers are checked for repeats once, at this step.
_REPEATS_CHECK = 3000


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
        In a discrete world, the transitions that it keeps, at about 180 bytes each. Past that it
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

    def note_fractions(self, transition: Transition) -> bool:
        """Keep a step that has fractions. Returns whether it is too soon to tell what they mean."""
        if self._dynamics is None:
            self._add_dynamics(Shape.of(transition))
        state = self._dynamics.state
        self._dynamics.store(transition)
        count = state.counts.item(0)
        if count % FIRST_TRAINING == 0:
            latest = state.stored[(count - FIRST_TRAINING) % len(state.stored) :][:FIRST_TRAINING]
            varied = len(np.unique(latest, axis=0)) > DISTINCT_SHARE * FIRST_TRAINING
            self._continuous = varied or self._kinds_seen() > DISTINCT_SHARE * self.capacity
        return count <= FIRST_TRAINING

    def _feed(self, transition: Transition, method: str) -> None:
        steps, inbox = self._steps, self._inbox
        if self._continuous:
            steps.time[0] += 1
            steps.alarm[0], sure = self._dynamics.see(transition, steps.time.item(0))
            if sure:
                self._dynamics.restart()
            return
        obs, action, reward, next_obs, terminated, truncated = transition
        if not math.isfinite(reward):
            raise ValueError(f"{self.label} got the reward {reward}; rewards must be finite")
        try:
            symbols, undecided = (symbol_of(obs), symbol_of(action), symbol_of(next_obs)), False
        except Fractional:
            undecided = self.note_fractions(transition)
            symbols = exact_symbol_of(obs), exact_symbol_of(action), exact_symbol_of(next_obs)
        inbox.feed(
            self._calls[method], symbols[0], symbols[1], reward, symbols[2], terminated, truncated
        )
        if undecided:
            steps.alarm[0] = 0
        elif inbox.time[0] == _REPEATS_CHECK and self._dynamics is None:
            self._check_repeats()

    def _kinds_seen(self) -> int:
        return int(np.count_nonzero(self._state.contexts.records["times"]))

    def _check_repeats(self) -> None:
        if self._kinds_seen() > DISTINCT_SHARE * min(_REPEATS_CHECK, self.capacity):
            warnings.warn(
                f"{self.label} counts whole-number observations, but these hardly repeat, or "
                "overflow its capacity, so it will notice little. For images or measurements, "
                "pass real-valued features",
                stacklevel=4,
            )

    def _add_dynamics(self, shape: Shape) -> None:
        vars(self)["_dynamics"] = Dynamics(shape, self.steps_per_false_alarm)

    def _arrays(self) -> Iterator[tuple[str, Array]]:
        yield from super()._arrays()
        if self._dynamics is not None:
            yield from ((f"dynamics.{name}", array) for name, array in self._dynamics.arrays())

    def _attributes(self) -> dict[str, Any]:
        fed = ("_dynamics", "_continuous")
        return {key: value for key, value in super()._attributes().items() if key not in fed}

    def _description(self) -> dict[str, Any]:
        shape = self._dynamics and self._dynamics.shape
        return super()._description() | {"shape": shape, "continuous": bool(self._continuous)}

    def _resume(self, description: dict[str, Any]) -> None:
        super()._resume(description)
        if description.get("shape"):
            self._add_dynamics(Shape(*description["shape"]))
            self._continuous = description["continuous"]
