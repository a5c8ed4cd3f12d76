"""The ways of feeding a detector from many copies, without mixing their transitions."""

import math
from collections.abc import Callable, Collection, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.engine.copies import Batch, Copies
from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime.compiler import Pinned, bind
from gym_switchmaze.runtime.linking import Link
from gym_switchmaze.runtime.part import Part, label_of
from gym_switchmaze.runtime.steps import Steps
from gym_switchmaze.runtime.symbols import symbol_of
from switchmaze_detectors.detector import Detector, tell_of_switch, updates_by_rule
from switchmaze_detectors.watching.truth import Info

#: The copy and the change's age, in that copy's steps, for each alarm just raised.
Raised = list[tuple[int, int]]


class Ending(NamedTuple):
    last_obs: Any
    terminated: bool
    truncated: bool
    #: None if the reset is still to come.
    reset_info: Info | None


class VectorStep(NamedTuple):
    """One step of every copy. Between a policy's calls, lists cost less than small arrays."""

    obs: Any
    actions: Any
    rewards: list[float]
    #: Where an episode ended, this holds the first observation of the next.
    new_obs: Any
    infos: Sequence[Info]
    endings: dict[int, Ending]
    #: True if the env is known to have no news of a switch, which saves a search of `infos`.
    quiet: bool = False
    #: The copies that spent this call on a reset, and so took no step.
    idle: Collection[int] = ()

    def transition(self, lane: int) -> Transition:
        before = row(self.obs, lane), row(self.actions, lane), self.rewards[lane]
        if lane in self.endings:
            return Transition(*before, *self.endings[lane][:3])
        return Transition(*before, row(self.new_obs, lane), False, False)


def row(batch: Any, lane: int) -> Any:
    """One copy's observation or action."""
    if isinstance(batch, dict):
        return {key: row(part, lane) for key, part in batch.items()}
    return tuple(row(part, lane) for part in batch) if isinstance(batch, tuple) else batch[lane]


@rule
class MazeReader(NamedTuple):
    """Fills `Steps` straight from our own env, which already holds its observations as symbols."""

    seen: Array  # each copy's symbol before the step

    def read(self, batch: Batch, steps: Steps) -> None:
        ended = 0
        for lane in range(len(self.seen)):
            if steps.terminated[lane] or steps.truncated[lane]:
                steps.episode_start[lane] = steps.time[lane]
            steps.time[lane] += 1
            steps.obs[lane], steps.action[lane] = self.seen[lane], batch.action[lane]
            steps.next_obs[lane] = self.seen[lane] = batch.latest.symbol[lane]
            steps.reward[lane] = np.float32(batch.reward[lane])  # as SB3 gets it
            steps.terminated[lane] = batch.terminated[lane]
            steps.truncated[lane] = batch.truncated[lane] and not batch.terminated[lane]
            if batch.terminated[lane] or batch.truncated[lane]:
                steps.next_obs[lane] = batch.final.symbol[lane]
                steps.ended[ended] = lane
                ended += 1
        steps.ended_count[0] = ended


class Lanes:
    """The latest step of every copy, in the form that compiled detectors read."""

    def __init__(self, count: int, code: Callable[[Any], int] = symbol_of) -> None:
        self._symbol_of = code
        self.steps = Steps.allocate(np.zeros((0, count)))
        self.pinned = Pinned(self.steps)
        self.uses_symbols = False
        self._coded: Any = None  # the observations whose symbols `_symbols` holds
        self._symbols: Any = None
        self._read_maze: Callable[[], None] | None = None

    def read_from(self, copies: Copies | None) -> None:
        """Take the steps straight from these copies of the maze, if any."""
        self._read_maze = self._coded = None
        if copies is not None and copies.settings.observation != "grid":
            batch = copies.batch
            self._reader = MazeReader(batch.latest.symbol.copy())
            states = Pinned(self._reader), Pinned(batch), self.pinned
            self._read_maze = bind(MazeReader.read, *states)

    def load(self, step: VectorStep, time: int) -> None:
        steps = self.steps
        if self._read_maze is not None:
            if step.obs is not self._coded:  # something else has stepped or reset the env
                self._reader.seen[:] = self._code(step.obs)
            self._coded = step.new_obs
            if steps.time[0] != time - 1:
                steps.time.fill(time - 1)
            self._read_maze()
            return
        for lane in steps.ended[: steps.ended_count[0]].tolist():
            steps.episode_start[lane] = steps.time[lane]
            steps.terminated[lane] = steps.truncated[lane] = False
        steps.time.fill(time)
        steps.reward[:] = step.rewards
        steps.ended_count[0] = len(step.endings)
        if self.uses_symbols:
            steps.obs[:] = self._symbols if step.obs is self._coded else self._code(step.obs)
            self._coded = step.new_obs
            self._symbols = self._code(step.new_obs)
            steps.next_obs[:] = self._symbols
            steps.action[:] = self._code(step.actions)
        for index, (lane, (last_obs, terminated, truncated, _)) in enumerate(step.endings.items()):
            steps.ended[index] = lane
            steps.terminated[lane], steps.truncated[lane] = terminated, truncated
            if self.uses_symbols:
                steps.next_obs[lane] = self._symbol_of(last_obs)

    def _code(self, batch: Any) -> Any:
        if isinstance(batch, dict | tuple):
            return [self._symbol_of(row(batch, lane)) for lane in range(len(self.steps.time))]
        if batch.ndim == 1 and batch.dtype.kind in "iu":
            return batch
        return list(map(self._symbol_of, batch))


class BlockFeed:
    """A rule with a lane for each copy, so that a step costs one compiled call."""

    fed = None  # the object serves only as settings

    def __init__(self, detector: Detector, lanes: Lanes) -> None:
        detector.__post_init__()
        self._detector, self._settings = detector, detector.settings
        self._steps = lanes.steps
        self._statistics: Any = lanes.steps.statistic.data
        self._thresholds: Any = lanes.steps.threshold.data
        self.statistic, self.threshold = 0.0, math.inf
        self._alarm_count = lanes.steps.alarm_count.data
        state = detector.fresh_state(len(lanes.steps.time), 0)
        link = Link(detector, "update", state, lanes.steps)
        self._update, self._trusted = link.bound(), not link.checked
        lanes.uses_symbols |= detector.uses_symbols

    @staticmethod
    def suits(detector: Any) -> bool:
        """Whether a fresh block would do just what the object's own `update` does."""
        return updates_by_rule(detector) and not detector.uses_weights and detector._state is None

    def tell_of_switch(self, lane: int) -> None:
        self._steps.switched[lane] = True

    def abandon_episode(self, lane: int) -> None:
        self._steps.episode_start[lane] = self._steps.time[lane]

    def check_settings(self) -> None:
        """Refuse a setting that was assigned after the block was compiled."""
        for name, value in self._detector.settings.items():
            if value is not self._settings[name]:
                self._detector._change_setting(name, value)

    def update(self, step: VectorStep, weights: Any) -> Raised:
        self._statistics[0], self._thresholds[0] = (
            self.statistic,
            self.threshold,
        )  # others share them
        self._update()
        if self._trusted:
            self.statistic, self.threshold = self._statistics[0], self._thresholds[0]
        if self._trusted and not self._alarm_count[0]:
            return []
        steps = self._steps
        raised = [(lane, age) for lane, age in enumerate(steps.alarm.tolist()) if age]
        steps.alarm[:] = steps.alarm_count[0] = 0
        return raised


class ObjectFeed:
    """Any detector. The object itself watches copy 0, and a deep copy of it each of the others."""

    def __init__(self, detector: Any, count: int) -> None:
        self.fed = detector
        try:
            self._each = [detector, *(deepcopy(detector) for _ in range(count - 1))]
        except TypeError as error:
            raise TypeError(
                f"each of the {count} copies of the env needs its own {label_of(detector)}, but "
                f"copy.deepcopy cannot make one: {error}"
            ) from error

    def tell_of_switch(self, lane: int) -> None:
        tell_of_switch(self._each[lane])

    def abandon_episode(self, lane: int) -> None:
        if isinstance(detector := self._each[lane], Part):
            detector.abandon_episode()

    def update(self, step: VectorStep, weights: Any) -> Raised:
        return [
            (lane, getattr(detector, "change_age", 1))
            for lane, detector in enumerate(self._each)
            if lane not in step.idle and detector.update(step.transition(lane), weights)
        ]
