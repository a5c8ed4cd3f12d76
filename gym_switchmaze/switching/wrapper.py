"""`Switching`: a schedule of phases on any Gymnasium env."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from gym_switchmaze.engine.building import chosen_phase, for_interpreter
from gym_switchmaze.engine.events import Switch, SwitchRecord
from gym_switchmaze.engine.timetable import NEVER, Timetable
from gym_switchmaze.env import SwitchMazeEnv
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.rng import Purpose, stream
from gym_switchmaze.scenario.schedule import SEED_ONCE, SUSPICIOUS_REWINDS, RewindWatch, Schedule
from gym_switchmaze.switching.optimum import READS, best_return
from gym_switchmaze.switching.outline import Outline, keeps_returns, layers_of
from gym_switchmaze.switching.phases import Phases


class Switching(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Moves an env through phases on a schedule, and adds `phase` and `switched` to `info`.

    `reset(seed=...)` rewinds the schedule and `reset()` continues it.

    Parameters
    ----------
    env
        Any Gymnasium env.
    phases
        A list, in which each is a function of the unwrapped env, or a dict of what differs from the
        env as it was made: attributes, dotted paths, constructor keywords, `action_map`, `slip`,
        `sensor_noise` or `reward_scale`. `{"times": 2}` is relative to the value as made.
    switch_at, switch_every, switch_rate
        One of: clock values, a period, or the chance of a switch at each tick.
    clock, start_at
        "episodes" or "steps"; the clock after a seeded reset.
    ramp
        The ticks over which a change of numbers is spread.

    Examples
    --------
    >>> phases = [{}, {"masscart": {"times": 2}}]
    >>> env = Switching(gym.make("CartPole-v1"), phases, clock="steps", switch_at=[1])
    >>> obs, info = env.reset(seed=0)
    >>> [env.step(0)[4]["phase"] for _ in range(2)], env.unwrapped.total_mass
    ([0, 1], 2.1)

    References
    ----------
    docs/phases.md.
    """

    def __init__(
        self,
        env: gym.Env,
        phases: Sequence[Mapping[str, Any] | Callable[[Any], Any]],
        *,
        switch_at: Any = None,
        switch_every: int | None = None,
        switch_rate: float | None = None,
        clock: str = "episodes",
        start_at: int = 0,
        ramp: int = 0,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise TypeError(
                f"Switching takes one env, got {env!r}; in a vector env, wrap each copy"
            )
        if any(type(layer) is gym.wrappers.Autoreset for layer in layers_of(env)):
            raise ValueError("Switching must see each reset, so put Autoreset outside it")
        self.schedule = Schedule.checked(
            switch_at, switch_every, switch_rate, clock, start_at, ramp
        )
        self._phases = Phases(env, phases)
        gym.utils.RecordConstructorArgs.__init__(self, phases=phases, **self.schedule.keywords())
        gym.Wrapper.__init__(self, env)
        self._timetable: Timetable = for_interpreter(Timetable.allocate(self.schedule, 1, False))
        self._rewinds = RewindWatch(SUSPICIOUS_REWINDS, SEED_ONCE)
        self._actions = deepcopy(env.action_space)  # sampling the env's own would disturb an agent
        self._started = self.shared_clock = False
        self._seed_offset = self._episodes = self._episode_start = 0
        self._calm_until = self._counted = 0  # steps with nothing to do, and on the clock
        self._outline: Outline | None = None
        self._requested: int | None = None
        self._noisy = self._disturbed = False
        #: The index of the present phase, and the steps since the last seeded reset.
        self.phase = self.steps = 0
        self.record = SwitchRecord()
        if self._phases.changes[0].function is None:
            self._phases.enter(0)
            self._phases.approach(1.0, True)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        keep_schedule = bool(options and options.get("keep_schedule")) and self._started
        if options and not any(isinstance(each, KEEPERS) for each in layers_of(self.env)):
            options = {key: options[key] for key in options if key != "keep_schedule"} or None
        if seed is not None or not self._started:
            own = (
                int(np.random.default_rng().integers(2**62)) if seed is None else checks.seed(seed)
            )
            self._noise = np.random.default_rng(stream(own, Purpose.NOISE))
            self._actions.seed(int(self._noise.integers(2**62)))
            if not keep_schedule:
                self._rewind(own - self._seed_offset)
        if seed is None or keep_schedule:
            self._rewinds.note_progress()
        if self.steps > self._episode_start:
            self._episodes, self._episode_start = self._episodes + 1, self.steps
            self._timetable.clock[0] += not self._timetable.on_steps
        calm = self.steps < self._calm_until and self._timetable.on_steps
        switched = not calm and self._switch_if_due(at_reset=True)
        obs, info = self.env.reset(seed=seed, options=options)
        if self._noisy:
            obs = self._phases.disturbance.blurred(obs, self.observation_space, self._noise)
        return obs, _merged(info, {"phase": self.phase, "switched": switched})

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self.steps >= self._calm_until:
            return self._eventful_step(action)
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        truth = {"phase": self.phase, "switched": False}
        return obs, reward, terminated, truncated, _merged(info, truth) if info else truth

    def switch(self, phase: int | None = None) -> None:
        """At the next step or reset, switch to a phase's index, or else to the next phase."""
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before switch()")
        self._requested = chosen_phase(phase, self.phase, len(self._phases.changes))
        self._calm_until = self._alert = 0

    @property
    def switches(self) -> tuple[Switch, ...]:
        """The true switches since the last seeded reset."""
        return tuple(self.record.switches)

    @property
    def clock(self) -> int:
        """The schedule's clock. Pass it as `start_at` to resume from here."""
        if not self._started:
            return self.schedule.start_at
        self._advance_clock()
        return int(self._timetable.resuming(np.array([self.steps > self._episode_start]))[0])

    @property
    def settings(self) -> Outline:
        """What scoring needs to know."""
        self._outline = self._outline or self._outlined()
        return self._outline

    def _outlined(self) -> Outline:
        core, spec, phases = self.unwrapped, self.env.spec, self._phases
        name = spec.id if spec else type(core).__name__
        limits = [each._max_episode_steps for each in layers_of(self) if type(each) is _TIME_LIMIT]
        best = []
        for index, change in enumerate(phases.changes):
            tables = phases.values_in(index, READS) if keeps_returns(self.env, core) else None
            value = best_return(tables or {}, change.disturbance, min(limits, default=None))
            best.append(None if math.isnan(value) else value)
        worlds = tuple(repr((name, spec and spec.kwargs, each)) for each in phases.changes)
        return Outline(
            name, worlds, tuple(best), self.schedule, spec.reward_threshold if spec else None
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self.unwrapped, gym.utils.EzPickle):  # it comes back as it was made
            self._phases.reapply()

    def _eventful_step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before step()")
        switched = self.steps >= self._alert and self._switch_if_due(at_reset=False)
        now = self._phases.disturbance
        if now.action_map is not None:
            action = now.mapped(action, self._actions)
        if now.slip and self._noise.random() < now.slip:
            action = self._actions.sample()
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._noisy:
            obs = now.blurred(obs, self.observation_space, self._noise)
        if now.reward_scale != 1:
            reward = now.reward_scale * float(reward)
        self.steps += 1
        info = _merged(info, {"phase": self.phase, "switched": switched})
        return obs, reward, terminated, truncated, info

    def _advance_clock(self) -> None:
        self._timetable.clock[0] += self._timetable.step_tick * (self.steps - self._counted)
        self._counted = self.steps

    def _rewind(self, seed: int) -> None:
        self._rewinds.note_rewind(self.schedule, self.steps > 0, self.record.news > 0)
        timetable, count = self._timetable, len(self._phases.changes)
        timetable.seed(0, seed)
        timetable.rewind(0)
        self.phase = timetable.passed[0] % count
        self._phases.enter(self.phase if timetable.ramp_share(0) == 1 else self.phase - 1)
        self._phases.approach(1.0, True)
        if timetable.ramp_share(0) < 1:
            self._phases.enter(self.phase)
        self.steps = self._counted = self._calm_until = self._episodes = self._episode_start = 0
        self._requested = None
        self._started, self._moving, self.record = True, True, SwitchRecord()

    def _switch_if_due(self, at_reset: bool) -> bool:
        """A phase that differs in a constructor's keyword waits for a reset."""
        timetable, phases, switched = self._timetable, self._phases, False
        self._advance_clock()

        def enter(phase: int) -> bool:
            if not at_reset and phases.needs_reset(phase):
                return False
            phases.enter(phase)
            self.phase = phase
            return True

        if self._requested is not None and enter(self._requested):
            self._requested, timetable.began[0], switched = None, timetable.clock[0], True
        # As on the maze: a shared clock can pass several switches at once.
        while (
            (at_reset or timetable.on_steps)
            and timetable.clock[0] >= timetable.due[0]
            and (self.shared_clock or not switched)
            and enter((self.phase + 1) % len(phases.changes))
        ):
            timetable.pass_switch(0)
            switched = True
        if switched:
            self.record.switches.append(Switch(self.steps, self._episodes, self.phase, 0, None))
            self.record.news += 1
        if switched or self._moving:
            self._moving = not phases.approach(timetable.ramp_share(0), at_reset)
            now = phases.disturbance
            self._noisy = bool(np.any(now.sensor_noise))
            self._disturbed = bool(
                self._noisy or now.action_map or now.slip or now.reward_scale != 1
            )
        ticks = timetable.due[0] - timetable.clock[0]
        self._alert = self.steps - ticks // -timetable.step_tick if timetable.on_steps else NEVER
        if self._requested is not None or (self._moving and timetable.on_steps):
            self._alert = 0
        self._calm_until = 0 if self._disturbed else self._alert
        return switched


def _merged(info: Mapping[str, Any], truth: dict[str, Any]) -> dict[str, Any]:
    """The env inside may report switches of its own."""
    return {**info, **truth, "switched": truth["switched"] or info.get("switched", False)}


def share_clock(copies: Sequence[Switching]) -> None:
    """Let one clock count for copies that step together, and whose seeds count up by one."""
    for index, each in enumerate(copies):
        each.shared_clock, each._seed_offset = True, index
        timetable: Any = each._timetable
        if timetable.on_steps:
            timetable.step_tick = len(copies)
        else:
            timetable.clock = copies[0]._timetable.clock


#: The envs that keep a schedule, and a record of their switches.
KEEPERS = SwitchMazeEnv, Switching
_TIME_LIMIT = gym.wrappers.TimeLimit
