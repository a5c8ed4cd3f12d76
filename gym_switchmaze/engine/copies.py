"""Many copies of the maze stepped by one compiled call: the core of both vector envs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from gym_switchmaze.engine.building import (
    build_world,
    position_of,
    request_switch,
    resuming_clocks,
    seed_noise,
)
from gym_switchmaze.engine.events import Switch, switches_in
from gym_switchmaze.engine.observations import decode
from gym_switchmaze.engine.timetable import NEVER
from gym_switchmaze.engine.world import World
from gym_switchmaze.maze.geometry import ACTIONS
from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.compiler import Pinned, bind
from gym_switchmaze.runtime.rng import MASK
from gym_switchmaze.scenario.schedule import RewindWatch
from gym_switchmaze.scenario.settings import MAX_EPISODE_STEPS, Settings

MAX_COPIES = 2**20

NEXT_STEP, SAME_STEP, DISABLED = range(3)
_MODES = {
    AutoresetMode.NEXT_STEP: NEXT_STEP,
    AutoresetMode.SAME_STEP: SAME_STEP,
    AutoresetMode.DISABLED: DISABLED,
}
# What a compiled call reports.
QUIET, LOGGED, BAD_ACTION, RESET_NEEDED = range(4)


@rule
class Sight(NamedTuple):
    """What each copy observed at one moment, and the ground truth for its `info`."""

    symbol: Array
    noise: Array
    sensor_noise: Array
    phase: Array
    switched: Array

    def record(self, world: World, lane: int, symbol: int, switched: bool) -> None:
        self.symbol[lane] = symbol
        self.phase[lane] = world.phase[lane]
        self.switched[lane] = switched
        if world.noisy:
            self.noise[lane] = world.noise[lane]
            self.sensor_noise[lane] = world.odds_of(lane).sensor_noise


@rule
class Batch(NamedTuple):
    mode: int
    step_limit: int
    status: Array
    action: Array
    reward: Array
    terminated: Array
    truncated: Array
    waiting: Array  # for a reset
    resetting: Array  # which copies `reset` resets
    rewinding: Array  # and which of those it first rewinds
    latest: Sight
    final: Sight  # where SAME_STEP ended an episode: what the reset replaced

    def step(self, world: World) -> None:
        copies = len(self.action)
        stray_bits = 0
        for lane in range(copies):
            stray_bits |= self.action[lane] >> 2
        self.status[0] = BAD_ACTION if stray_bits else QUIET
        if self.mode == DISABLED:
            for lane in range(copies):
                if self.waiting[lane]:
                    self.status[0] = RESET_NEEDED
        if self.status[0] != QUIET:
            return
        calm = world.is_calm(copies)
        steps, episodes = self.move_all(world, True) if calm else self.move_all(world, False)
        if world.timetable.shared and world.timetable.on_steps:
            self.advance_shared_clock(world, steps)
        if episodes or steps < copies:
            self.reset(world)
        elif not calm:
            self.report(world)

    def move_all(self, world: World, calm: bool) -> tuple[int, int]:
        """Returns the steps taken, and the episodes that ended and are to be reset at once."""
        steps = episodes = 0
        for lane in range(len(self.action)):
            if self.waiting[lane]:
                self.reward[lane] = 0
                self.terminated[lane] = self.truncated[lane] = False
                self.resetting[lane] = True
                continue
            symbol, reward, at_goal, switched = world.step(lane, self.action[lane], calm)
            truncated = world.steps[lane] - world.episode_start[lane] >= self.step_limit
            self.latest.record(world, lane, symbol, switched)
            self.reward[lane] = reward
            self.terminated[lane] = at_goal
            self.truncated[lane] = truncated
            steps += 1
            if at_goal or truncated:
                self.waiting[lane] = True
                if self.mode == SAME_STEP:
                    self.final.record(world, lane, symbol, switched)
                    self.resetting[lane] = True
                    episodes += 1
        return steps, episodes

    def reset(self, world: World) -> None:
        episodes = 0
        for lane in range(len(self.action)):
            if self.resetting[lane]:
                if self.rewinding[lane]:
                    world.rewind(lane)
                    self.rewinding[lane] = False
                episodes += world.steps[lane] > world.episode_start[lane]
        if world.timetable.shared and not world.timetable.on_steps:
            self.advance_shared_clock(world, episodes)
        for lane in range(len(self.action)):
            if self.resetting[lane]:
                symbol, switched = world.reset(lane)
                self.latest.record(world, lane, symbol, switched)
                self.waiting[lane] = self.resetting[lane] = False
        self.report(world)

    def advance_shared_clock(self, world: World, ticks: int) -> None:
        for lane in range(len(self.action)):
            world.timetable.clock[lane] += ticks

    def report(self, world: World) -> None:
        logged = 0
        for lane in range(len(self.action)):
            logged |= world.log.used[lane]
        self.status[0] = LOGGED if logged else QUIET


class Copies:
    """After `reset` or `step`, read the results from `batch`; the next call overwrites them."""

    def __init__(
        self,
        settings: Settings,
        count: int,
        max_episode_steps: int | None,
        autoreset_mode: AutoresetMode,
        shared_clock: bool,
        rewinds: RewindWatch,
    ) -> None:
        self.settings, self._rewinds = settings, rewinds
        self.count = count = checks.whole("the number of copies", count, 1, MAX_COPIES)
        self.shared_clock = bool(shared_clock)
        self.world = build_world(settings, count, shared_clock=self.shared_clock)

        def flags() -> Array:
            return np.zeros(count, bool)

        def integers() -> Array:
            return np.zeros(count, np.int64)

        self.batch = Batch(
            mode=_MODES[autoreset_mode],
            step_limit=step_limit(max_episode_steps),
            status=np.zeros(1, np.int64),
            action=integers(),
            reward=np.zeros(count),
            terminated=flags(),
            truncated=flags(),
            waiting=flags(),
            resetting=flags(),
            rewinding=flags(),
            latest=Sight(integers(), integers(), np.zeros(count), integers(), flags()),
            final=Sight(integers(), integers(), np.zeros(count), integers(), flags()),
        )
        self._started = False
        self._events: list[tuple[Array, Array]] = []  # each event's copy, and its row
        self._bind()

    def reset(
        self,
        seed: int | Sequence[int | None] | None = None,
        mask: Array | None = None,
        keep_schedule: bool = False,
    ) -> None:
        """Reset the copies in `mask`, or all. One integer seeds copy i with `seed + i`."""
        mask = np.ones(self.count, bool) if mask is None else mask
        if not self._started and not mask.all():
            raise gym.error.ResetNeeded("the first reset must reset every copy")
        seeds, seeded = self._seeds(seed)
        seeded &= mask
        rewinding = seeded & (not (keep_schedule and self._started))
        if self.shared_clock and rewinding.any() and not rewinding.all():
            raise ValueError(
                "a seeded reset rewinds the shared clock, so it must seed every copy; "
                'to reseed some, pass options={"keep_schedule": True}'
            )
        if rewinding.all():
            stepped = bool(self.world.steps.any())
            self._rewinds.note_rewind(self.settings.schedule, stepped, bool(self._events))
        else:
            self._rewinds.note_progress()
        seed_noise(self.world, seeded, seeds[seeded])
        self.world.timetable.seed(rewinding, seeds[:1] if self.shared_clock else seeds[rewinding])
        if rewinding.any():
            kept = ((~rewinding[lanes], lanes, rows) for lanes, rows in self._events)
            self._events = [(lanes[keep], rows[keep]) for keep, lanes, rows in kept if keep.any()]
        self.batch.resetting[:], self.batch.rewinding[:] = mask, rewinding
        self._started = True
        self._reset()
        self._keep_events()

    def step(self, actions: Any) -> None:
        """Step every copy, or raise and move none."""
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before step()")
        actions = np.asarray(actions)
        if actions.shape != (self.count,):
            raise ValueError(f"actions must have shape ({self.count},), got {actions.shape}")
        if actions.dtype.kind not in "iu":
            raise _bad_action(actions)
        self.batch.action[:] = actions
        self._step()
        status = self.batch.status.item()
        if status == LOGGED:
            self._keep_events()
        elif status == BAD_ACTION:
            raise _bad_action(actions)
        elif status == RESET_NEEDED:
            raise gym.error.ResetNeeded(
                f"copy {self.batch.waiting.argmax()} has finished its episode and autoreset is "
                'disabled: call reset(options={"reset_mask": ...})'
            )

    def switch(self, lane: int, layout: int | None = None) -> None:
        """Switch one copy by hand, as `SwitchMazeEnv.switch` does."""
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before switch()")
        request_switch(self.world, lane, layout)

    def observations(self) -> Array:
        latest = self.batch.latest
        return decode(self.settings, latest.symbol, latest.noise, latest.sensor_noise)

    def final_observations(self, lanes: Array) -> Array:
        """In SAME_STEP mode, the last observations of episodes that have just ended."""
        final = self.batch.final
        noise = (final.noise[lanes], final.sensor_noise[lanes]) if self.world.noisy else ((), ())
        return decode(self.settings, final.symbol[lanes], *noise)

    @property
    def switches(self) -> tuple[tuple[Switch, ...], ...]:
        """Each copy's true switches, timed in that copy's own steps and episodes."""
        if not self._events:
            return ((),) * self.count
        lanes, rows = map(np.concatenate, zip(*self._events, strict=True))
        ends = np.bincount(lanes, minlength=self.count).cumsum()
        by_copy = np.split(rows[np.argsort(lanes, kind="stable")], ends[:-1])
        return tuple(switches_in(events, self.settings.phase_layouts) for events in by_copy)

    def each(self, name: str) -> list[Any]:
        """Each copy's value of what the single env calls `name`."""
        world, settings = self.world, self.settings
        match name:
            case "settings" | "shared_clock":
                return [getattr(self, name)] * self.count
            case "switches":
                return list(self.switches)
            case "layout":
                return [settings.phase_layouts[index] for index in world.phase]
            case "phase" | "steps":
                return getattr(world, name).tolist()
            case "position":
                return [position_of(settings, world, lane) for lane in range(self.count)]
            case "clock":
                return resuming_clocks(world).tolist()
        raise AttributeError(f"the copies of the maze have no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_step": None, "_reset": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state
        self._bind()

    def _bind(self) -> None:
        states = Pinned(self.batch), Pinned(self.world)
        self._step, self._reset = bind(Batch.step, *states), bind(Batch.reset, *states)

    def _keep_events(self) -> None:
        log = self.world.log
        lanes = np.flatnonzero(log.used)
        if lanes.size:
            which, rows = np.nonzero(np.arange(log.rows.shape[1]) < log.used[lanes, None])
            self._events.append((lanes[which], log.rows[lanes[which], rows]))
            log.used[lanes] = 0

    def _seeds(self, seed: Any) -> tuple[Array, Array]:
        """Each copy's seed, and whether it has one. At first, all do."""
        seeds = np.zeros(self.count, np.int64)
        seeded = np.full(self.count, not self._started)
        if not self._started:
            seeds = np.random.default_rng().integers(2**62, size=self.count)
        if np.ndim(seed) == 1:
            if len(seed) != self.count:
                raise ValueError(f"got {len(seed)} seeds for {self.count} copies")
            for lane, value in enumerate(seed):
                if value is not None:
                    seeds[lane], seeded[lane] = checks.seed(value) & MASK, True
        elif seed is not None:
            seeds, seeded[:] = (checks.seed(seed) & MASK) + np.arange(self.count), True
        return seeds, seeded


def step_limit(max_episode_steps: int | None) -> int:
    """Gymnasium's `max_episode_steps` as a number; None means the default, and -1 no limit."""
    if max_episode_steps is None:
        return MAX_EPISODE_STEPS
    if max_episode_steps == -1:
        return NEVER
    return checks.whole("max_episode_steps", max_episode_steps, 1)


def _bad_action(actions: Array) -> ValueError:
    values = actions.tolist()
    lane = next((lane for lane, value in enumerate(values) if value not in range(4)), 0)
    return ValueError(f"an action is the integer {ACTIONS}; copy {lane} got {values[lane]!r}")
