"""Stores steps, retrains the network on them, and turns the sums into alarms."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array, leaves
from gym_switchmaze.runtime.compiler import Pinned, bind
from gym_switchmaze.runtime.symbols import symbol_of
from switchmaze_detectors.budget import SURE_STEPS
from switchmaze_detectors.continuous import network
from switchmaze_detectors.continuous.network import WIDTH, Network
from switchmaze_detectors.continuous.residuals import (
    FAMILIAR_POWER,
    FURTHEST,
    HUGE,
    MOST_CARRY,
    NEIGHBOURS,
    SUM_STEPS,
    USUAL_STEPS,
    WITNESSES,
    Residuals,
    Trail,
)
from switchmaze_detectors.continuous.training import train

MAX_COMPONENTS = 512
#: The first training comes after this many steps, and each other after a quarter more, up to 4x it.
FIRST_TRAINING = 256
#: Scales are renewed when one is off by this factor, and the network then trains this many times.
STALE = 2
#: A stored step is old after this many steps of its copy.
OLD_STEPS = 200
#: A sum alarms at this many times its usual level, for each nat of outputs² x steps a false alarm.
LIMIT_PER_NAT = 0.19
#: A whole-number action is one of this many inputs, and another has its quotient.
ACTION_SLOTS = 8
_SLOTS = np.eye(ACTION_SLOTS + 1)
_NEXT_TRAINING, _CALM, _ALARMED, _FORGETTING = range(4)


class Shape(NamedTuple):
    observed: int
    acted: int

    @classmethod
    def of(cls, transition: Transition) -> "Shape":
        shape = cls(len(flat(transition.obs)), len(flat_action(transition.action)))
        if sum(shape) > MAX_COMPONENTS:
            raise ValueError(
                f"auto takes at most {MAX_COMPONENTS} real numbers in an observation and action, "
                f"and got {sum(shape):,}. For images, pass features, such as an encoder's output"
            )
        return shape

    def load(self, transition: Transition, x: Array, y: Array, reader: str) -> None:
        """Put a step's inputs in `x` and its outputs in `y`. An error names the `reader`."""
        observed = self.observed
        obs, next_obs = flat(transition.obs), flat(transition.next_obs)
        action = flat_action(transition.action, self.acted)
        if (len(obs), len(action)) != self or len(next_obs) != observed:
            raise ValueError(
                f"{reader} got a step of other sizes than the earlier ones: {transition}"
            )
        x[:observed], x[observed:], y[:observed], y[-1] = obs, action, next_obs, transition.reward
        y[:observed] -= x[:observed]
        if not math.isfinite(sum(x.tolist()) + sum(y.tolist())):
            raise ValueError(f"{reader} got {transition}, but all its numbers must be finite")


def flat(value: Any) -> Array:
    if type(value) is np.ndarray and value.dtype.kind == "f":
        return value.ravel()
    if isinstance(value, Mapping):
        value = tuple(value[key] for key in sorted(value))
    if isinstance(value, tuple):
        return np.concatenate([*map(flat, value)])
    values = np.asarray(value).ravel()
    if values.dtype.kind in "biuf":
        return values
    return np.array([symbol_of(each) % 1024 for each in values.tolist()])


def flat_action(action: Any, width: int | None = None) -> Array:
    """`width` is that of the earlier actions, since a real number may happen to be whole."""
    if width == ACTION_SLOTS + 1 and type(action) in (int, np.int64) and 0 <= action < ACTION_SLOTS:
        return _SLOTS[action]
    values = flat(action)
    in_slots = values.dtype.kind in "iu" if width is None else width > 1
    if not in_slots or isinstance(action, Mapping | tuple) or np.ndim(action):
        return values
    slots, value = np.zeros(ACTION_SLOTS + 1), values.item()
    if value % 1:
        slots[-1] = value
    else:
        slots[-1], slots[int(value) % ACTION_SLOTS] = value // ACTION_SLOTS, 1
    return slots


class Dynamics:
    """One model, which any number of copies of the env can feed."""

    familiar_power, most_carry, outliers = FAMILIAR_POWER, MOST_CARRY, True
    witnesses, damps = WITNESSES, True

    def __init__(self, shape: Shape, rarity: float, copies: int = 1) -> None:
        self.shape, inputs, outputs = shape, sum(shape), shape.observed + 1
        self._weights = network.first_weights(inputs, outputs)
        self.limit, self._sure = (
            (LIMIT_PER_NAT * math.log(each * outputs**2)) ** 2
            for each in (rarity, max(rarity, SURE_STEPS))
        )
        self._marks = np.zeros(4, np.int64)
        self.state = Residuals(
            observed=shape.observed,
            familiar_power=self.familiar_power,
            most_carry=self.most_carry,
            witnesses=self.witnesses,
            damps=self.damps,
            outliers=self.outliers,
            network=Network.around(self._weights, inputs, outputs),
            stored=np.zeros((USUAL_STEPS, inputs + outputs)),
            scaled=np.zeros((inputs, USUAL_STEPS), np.float32),
            centre=np.zeros(inputs + outputs),
            scale=np.zeros(inputs + outputs),
            counts=np.zeros(3, np.int64),
            size=np.zeros(outputs),
            carry=np.zeros(outputs),
            burst=np.zeros(outputs),
            errors=np.zeros((2, outputs), np.float32),
            excess=np.zeros(outputs),
            sums=np.zeros((outputs, 2 * inputs + 2), np.float32),
            squares=np.zeros((outputs, 2 * inputs + 2), np.float32),
            strongest=np.zeros(2),
            features=np.zeros(2 * inputs + 2, np.float32),
            layers=np.zeros((3, max(WIDTH + inputs, 2 * outputs)), np.float32),
            known=np.zeros(USUAL_STEPS, bool),
            known_errors=np.zeros((USUAL_STEPS, outputs), np.float32),
            distances=np.zeros(USUAL_STEPS, np.float32),
            nearest=np.zeros((2, NEIGHBOURS), np.float32),
        )
        self._pinned = Pinned(self.state)
        self.trails: list[Trail] = []
        self._calls: list[list[Callable[[], None]]] = []
        self.serve(copies)
        self.restart()

    def serve(self, copies: int) -> None:
        """Be ready for that many copies."""
        self.state.counts[2] = min(OLD_STEPS * copies, USUAL_STEPS // 4)
        while len(self.trails) < copies:
            self.trails.append(Trail.allocate(sum(self.shape), self.shape.observed + 1))
            states = self._pinned, Pinned(self.trails[-1])
            self._calls.append([bind(each, *states) for each in (Residuals.store, Residuals.test)])

    def store(self, transition: Transition, copy: int = 0) -> None:
        trail = self.trails[copy]
        self.shape.load(transition, trail.x, trail.y, "auto")
        self._calls[copy][0]()

    def see(
        self, transition: Transition, time: int, copy: int = 0, forgets: bool = False
    ) -> tuple[int, bool]:
        """Returns the change's age or 0, and whether the evidence is enough to `restart`.

        If it `forgets`, it does that itself before the next step.
        """
        state, marks, trail = self.state, self._marks, self.trails[copy]
        if marks.item(_FORGETTING):
            self.restart()
        count = state.counts.item(0)
        if count >= marks.item(_NEXT_TRAINING):
            self._train(count)
        self.shape.load(transition, trail.x, trail.y, "auto")
        self._calls[copy][count >= FIRST_TRAINING]()
        if transition.terminated or transition.truncated:
            trail.carried[:] = trail.last[:] = 0
        strongest = state.strongest.item(0)
        if strongest < self.limit / 4:
            marks[_CALM] = time
        if strongest < self.limit or state.counts[1] < 2 * SUM_STEPS:
            return 0, False
        age = time - marks.item(_CALM) if marks[_CALM] >= marks[_ALARMED] else 0
        marks[_ALARMED], marks[_FORGETTING] = time, forgets and strongest >= self._sure
        return 2 * age, strongest >= self._sure  # a sum takes as long again to reach half its limit

    def culprit(self, copies: Array) -> int:
        """Which of these copies has added most to the strongest sum."""
        at = int(self.state.strongest[1])
        sign = np.sign(self.state.sums.flat[at])
        return max(copies.tolist(), key=lambda copy: sign * self.trails[copy].blame.flat[at])

    def clear(self) -> None:
        self.state.sums[:] = self.state.strongest[:] = 0
        for trail in self.trails:
            trail.blame[:] = 0

    def restart(self) -> None:
        """Forget the steps. The network's weights only give the next training its start."""
        self.clear()
        self.state.counts[:2], self.state.squares[:], self.state.carry[:] = 0, 1, 0
        self._marks[_NEXT_TRAINING], self._marks[_FORGETTING] = FIRST_TRAINING, False

    def arrays(self) -> Iterator[tuple[str, Array]]:
        yield "marks", self._marks
        for state in self.state, self.trails[0]:
            yield from ((name, array) for name, kind, array in leaves(state) if kind == "PerLane")

    def _train(self, count: int) -> None:
        state, inputs = self.state, sum(self.shape)
        stored = state.stored[: min(count, USUAL_STEPS)]
        x, y = stored[:, :inputs], stored[:, inputs:]
        varies, middle = np.ptp(x, axis=0) > 0, np.median(y, axis=0)
        # An output that has been constant is held to nine digits.
        spread = np.maximum(
            np.abs(y - middle).mean(axis=0), 1e-9 * np.maximum(np.abs(middle), 1e-9)
        )
        centre = np.concatenate([np.where(varies, x.mean(axis=0), x[0]), middle])
        scale = np.concatenate([varies / np.where(varies, x.std(axis=0), 1), 1 / spread])
        # New scales set the network back, so the old ones stay while they serve.
        stale = count == FIRST_TRAINING or np.any(
            (np.maximum(scale, state.scale) > STALE * np.minimum(scale, state.scale))
            | (np.abs(centre - state.centre) * scale > STALE)
        )
        if stale:
            state.centre[:], state.scale[:] = centre, scale
        scaled = (stored - state.centre) * state.scale
        x = scaled[:, :inputs].clip(-FURTHEST, FURTHEST).astype(np.float32)
        y = scaled[:, inputs:].clip(-HUGE, HUGE).astype(np.float32)
        state.scaled[:, : len(stored)], state.known[:] = x.T, False
        for turn in range(STALE if stale else 1):
            train(self._weights, x, y, count + turn)
        self._marks[_NEXT_TRAINING] = count + np.clip(
            count // 4, FIRST_TRAINING, 4 * FIRST_TRAINING
        )
