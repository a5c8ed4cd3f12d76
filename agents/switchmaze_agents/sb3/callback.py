"""`DetectorCallback`: detectors, reactions and a history for any Stable-Baselines3 run."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from gym_switchmaze.rules import Array
from switchmaze_agents.reactions.reaction import Reaction
from switchmaze_agents.sb3.feeds import BlockFeed, Lanes, ObjectFeed, UpdateFeed
from switchmaze_agents.sb3.policy import PolicyAgent
from switchmaze_agents.sb3.pooling import AlarmPool, SwitchPool, pooled
from switchmaze_agents.sb3.record import Record
from switchmaze_agents.sb3.tap import Tap, VectorStep
from switchmaze_agents.sb3.vec_env import SwitchMazeVecEnv
from switchmaze_agents.training.plain_loop import run_labels
from switchmaze_detectors import Alarms, AnyDetector, History
from switchmaze_detectors.watching.history import alarms_of, distinct_labels
from switchmaze_detectors.watching.monitor import checked_detectors


class DetectorCallback(BaseCallback):
    """Runs detectors on each copy's raw transitions, and on the weights after each update.

    Alarms that several copies raise about one change count as one. Afterwards, pass `history` to
    `score`.

    Parameters
    ----------
    detectors
        A list of objects with `update(transition, weights)`.
    on_alarm
        Called with the detector's label and the timestep, for each alarm.
    reaction
        Such as `Recall()`. It treats the policy's parameters as the agent's weights.

    Examples
    --------
    >>> from stable_baselines3 import A2C
    >>> from switchmaze_agents.sb3 import make_vec_env
    >>> from switchmaze_detectors import Oracle
    >>> model = A2C("MlpPolicy", make_vec_env(4, clock="steps", switch_at=[100]), seed=0)
    >>> model = model.learn(200, DetectorCallback([Oracle()], on_alarm=print))
    oracle 104

    References
    ----------
    docs/sb3.md.
    """

    def __init__(
        self,
        detectors: Sequence[AnyDetector],
        on_alarm: Callable[[str, int], None] | None = None,
        reaction: Reaction | None = None,
    ) -> None:
        super().__init__()
        if on_alarm is not None and not callable(on_alarm):
            raise TypeError(f"on_alarm must be a function of (label, timestep); got {on_alarm!r}")
        if reaction is not None and (isinstance(reaction, type) or not hasattr(reaction, "start")):
            raise TypeError(f"a reaction is an object such as Reset(); got {reaction!r}")
        self.detectors = checked_detectors(detectors)
        self.on_alarm, self.reaction = on_alarm, reaction
        self._labels = distinct_labels(self.detectors)
        self._count = 0  # copies; known at the first `learn`
        self._left_at: tuple[Tap, int] | None = None
        self._learning = False

    @property
    def episodes(self) -> int:
        """The episodes that all the copies have finished."""
        return self._record.episode_count if self._count else 0

    @property
    def copy_histories(self) -> list[History]:
        """Each copy's history, with its own alarms and timed in its own steps."""
        if not self._count:
            raise RuntimeError("there is no history until the callback is passed to model.learn")
        if self._learning:
            self._record.read_floors()
        return [self._copy_history(lane) for lane in range(self._count)]

    @property
    def history(self) -> History | list[History]:
        """The run so far: one history, or one for each copy if their clocks are separate."""
        copies = self.copy_histories
        if self._count == 1:
            return copies[0]
        if not self._shared_clock:
            return copies
        alarms = {label: self._pooled_alarms(label, copies) for label in self._labels}
        return pooled(copies, self._switches, alarms)

    def _on_training_start(self) -> None:
        core = self.training_env.unwrapped
        if not self._count:
            self._allocate(core.num_envs)
        elif core.num_envs != self._count:
            raise ValueError(
                f"this callback has watched {self._count} copies of the env and now gets "
                f"{core.num_envs}; make a new DetectorCallback"
            )
        self._shared_clock = isinstance(core, SwitchMazeVecEnv) and core.copies.shared_clock
        self._agent = PolicyAgent(self.model)
        self._updates = self.model._n_updates
        self._weights = self._read_weights()
        if self.reaction is not None and not self._record.steps:
            self.reaction.start(self._agent.untrained())
        self._tap = Tap.on(self.model)
        if self._lanes is not None:
            self._lanes.read_from(self._tap.env)
        if self._left_at != (self._tap, self._tap.calls):
            for feed in self._feeds.values():
                feed.abandon_episodes()
            self._note_switches(self._record.begin(core))
        self._learning = True

    def _on_rollout_start(self) -> None:
        self._see_update()

    def _on_step(self) -> bool:
        step, record = self._tap.step, self._record
        if not math.isfinite(sum(step.rewards)):
            raise ValueError(f"the env gave the rewards {step.rewards}; rewards must be finite")
        if switched := record.switches_before(step):
            self._note_switches(switched)
        switched = record.add(step)
        if self._lanes is not None:
            self._lanes.load(step, record.steps)
        for label, feed in self._feeds.items():
            for lane, age in feed.update(step, self._weights):
                self._ages[label][lane][record.steps] = age
                if self._pools[label].is_news(lane, record.steps, age, record.episode_ends[lane]):
                    self._announce(label, age)
        if self._lanes is not None:
            self._lanes.steps.switched.fill(False)
        if switched:
            self._note_switches(switched)
        if self.reaction is not None:
            self._react(self.reaction, step)
        return True

    def _on_rollout_end(self) -> None:
        if self.on_alarm is not None or self.reaction is not None:
            self._agent.keep_learning_rate()
        self._log()

    def _on_training_end(self) -> None:
        self._see_update()
        self._on_rollout_end()
        self._record.read_floors()
        self._left_at, self._learning = (self._tap, self._tap.calls), False

    def _allocate(self, count: int) -> None:
        self._feeds: dict[str, BlockFeed | ObjectFeed] = {}
        self._update_feeds: dict[str, UpdateFeed] = {}
        self._lanes: Lanes | None = None
        for label, detector in zip(self._labels, self.detectors, strict=True):
            if UpdateFeed.suits(detector):
                self._update_feeds[label] = UpdateFeed(detector)
            elif count > 1 and BlockFeed.suits(detector):
                self._lanes = self._lanes or Lanes(count)
                self._feeds[label] = BlockFeed(detector, self._lanes)
            else:
                self._feeds[label] = ObjectFeed(detector, count)
        self._uses_weights = any(getattr(each, "uses_weights", True) for each in self.detectors)
        self._record, self._switches = Record(count), SwitchPool()
        self._pools = {label: AlarmPool() for label in self._feeds}
        # The change's age by detector, copy and step.
        self._ages: dict[str, list[dict[int, int]]] = {
            label: [{} for _ in range(count)] for label in self._feeds
        }
        self._announced = dict.fromkeys(self._labels, 0)
        self._change_age = 0  # for the reaction's next step
        self._count = count

    def _read_weights(self) -> Array | None:
        return self._agent.weights if self._uses_weights else None

    def _see_update(self) -> None:
        if self.model._n_updates == self._updates:
            return
        self._updates = self.model._n_updates
        self._agent.note_learning_rate()
        self._agent.undo_mixed_update()
        self._weights = self._read_weights()
        for label, feed in self._update_feeds.items():
            if age := feed.update(self._record.steps, self._weights):
                self._announce(label, age)

    def _note_switches(self, lanes: list[int]) -> None:
        for lane in lanes:
            self._switches.add(lane, self._record.switches[lane], self._record.episode_count)
            for feed in self._feeds.values():
                feed.tell_of_switch(lane)
        self._log()

    def _announce(self, label: str, age: int) -> None:
        self._announced[label] += 1
        self._change_age = max(self._change_age, age)
        self._log()
        if self.on_alarm is not None:
            self.on_alarm(label, self.num_timesteps)

    def _react(self, reaction: Reaction, step: VectorStep) -> None:
        age, self._change_age = self._change_age, 0
        if reaction.update(step.transition(0), age, self._agent):
            self._weights = self._read_weights()

    def _log(self) -> None:
        self.logger.record("switchmaze/switches", len(self._switches.groups))
        for label, count in self._announced.items():
            self.logger.record(f"alarms/{label}", count)

    def _copy_history(self, lane: int) -> History:
        labels = run_labels(self.model, self.reaction) | {"seed": self.model.seed}
        history = self._record.history(lane, **labels)
        history.agent = history.agent.lower()
        for label in self._labels:
            history.alarms[label] = (
                self._update_feeds[label].alarms()
                if label in self._update_feeds
                else self._alarms(label, self._ages[label][lane], history)
            )
        return history

    def _pooled_alarms(self, label: str, copies: list[History]) -> Alarms:
        if label in self._update_feeds:
            return copies[0].alarms[label]
        alarms = self._alarms(label, self._pools[label].ages, copies[0])
        if alarms.tests is None:
            return alarms
        tests: list[Any] = [copy.alarms[label].tests for copy in copies]
        return alarms._replace(tests=np.sort(np.concatenate(tests)))

    def _alarms(self, label: str, ages: dict[int, int], history: History) -> Alarms:
        detector = self._feeds[label].detector
        steps, values = list(ages), list(ages.values())
        return alarms_of(detector, steps, values, history.episode_ends, history.steps)
