"""`SwitchMaze-v0`."""

import operator
from typing import Any, ClassVar

import gymnasium as gym

from gym_switchmaze import rendering
from gym_switchmaze.engine.building import (
    build_world,
    for_interpreter,
    position_of,
    request_switch,
    resuming_clocks,
    seed_noise,
)
from gym_switchmaze.engine.events import Switch, SwitchRecord, drain
from gym_switchmaze.engine.observations import Grids, flip_walls, observation_space
from gym_switchmaze.engine.phases import Odds
from gym_switchmaze.engine.world import World
from gym_switchmaze.maze.geometry import ACTIONS, VIEWS
from gym_switchmaze.maze.layout import Cell, Layout
from gym_switchmaze.runtime import checks
from gym_switchmaze.scenario.schedule import SEED_ONCE, SUSPICIOUS_REWINDS, RewindWatch
from gym_switchmaze.scenario.settings import Settings, with_fixed_keywords

_VIEW_ROWS = list(VIEWS)


@with_fixed_keywords
class SwitchMazeEnv(gym.Env):
    """A maze that switches between layouts or phases on a schedule: `gym.make("SwitchMaze-v0")`.

    Actions: 0 up, 1 down, 2 left, 3 right. A blocked move stays in place.

    Observation: by default the 8 neighbouring cells NW N NE W E SW S SE, with 1 for blocked.

    Rewards: `step_reward` on every step, plus `bump_reward` if the move was blocked, plus
    `goal_reward` on reaching the goal.

    Ending: an episode terminates at the goal. `gym.make` truncates it after 2,500 steps.

    `reset(seed=...)` rewinds the schedule and `reset()` continues it. `info`, `switches`, `layout`
    and `position` are ground truth, for scoring and not for agents.

    Parameters
    ----------
    scenario
        "paper-1" (the default), "paper-2", "blocking" or "shortcut". Other keywords override it.
    layouts, start, goal
        A list of anything that `read_layout` takes; (row, column) where they mark none.
    legend, cell_size
        For layouts in other letters, and in enlarged pictures; see `read_layout`.
    phases, ramp
        A list of dicts, each with its own `slip`, `sensor_noise`, rewards or `action_map`; the
        ticks over which a change of numbers is spread.
    switch_at, switch_every, switch_rate
        One of: clock values, a period, or the chance of a switch at each tick.
    clock, start_at
        "episodes" (the default) or "steps"; the clock after a seeded reset.
    observation
        "local" (the default), "position" or "grid".
    slip, sensor_noise
        The chances that a random move replaces the action, and that each viewed cell flips.
    step_reward, goal_reward, bump_reward
        By default 0, 1 and 0.
    render_mode
        "ansi", "rgb_array" or "human".

    Examples
    --------
    >>> env = gym.make("SwitchMaze-v0", layouts=[["S.G"], ["SG."]], clock="steps", switch_at=[1])
    >>> obs, info = env.reset(seed=0)
    >>> [env.step(action)[4]["switched"] for action in (2, 3)]
    [False, True]

    References
    ----------
    Yamamoto, Yamaguchi, Saito and Nakanishi, "A recognition method of environmental change on
    reinforcement learning"; docs/environment.md.
    """

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["ansi", "rgb_array", "human"],
        "render_fps": 15,
    }

    def __init__(self, render_mode: str | None = None, **keywords: Any) -> None:
        if render_mode is not None:
            checks.one_of("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self._settings = Settings.of(**keywords)
        self.observation_space = observation_space(self._settings)
        self.action_space = gym.spaces.Discrete(4)
        self._local = self._settings.observation == "local"
        self._grids = Grids(self._settings) if self._settings.observation == "grid" else None
        self._plain = self._local and render_mode != "human"
        self._world: World = for_interpreter(build_world(self._settings, 1))
        self.record = SwitchRecord()
        self._started = self._running = False
        self._rewinds = RewindWatch(SUSPICIOUS_REWINDS, SEED_ONCE)
        self._window: rendering.Window | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        keep_schedule = read_reset_options(options).get("keep_schedule", False)
        if seed is not None:
            seed = checks.seed(seed)
        super().reset(seed=seed)
        if seed is None and not self._started:
            seed = int(self.np_random.integers(2**62))
        if seed is not None:
            seed_noise(self._world, 0, seed)
        if seed is not None and not (keep_schedule and self._started):
            self._rewind(seed)
        else:
            self._rewinds.note_progress()
        self._started = self._running = True
        symbol, switched = self._world.reset(0)
        info = info_of(self._settings, self._world.phase[0], switched, False)
        return self._show(symbol), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            move = operator.index(action)
        except TypeError:
            move = -1
        if not 0 <= move < 4:
            raise ValueError(f"an action is the integer {ACTIONS}; got {action!r}")
        if not self._running:
            raise gym.error.ResetNeeded("no episode is running: call reset() before step()")
        world = self._world
        symbol, reward, at_goal, switched = world.step(0, move, False)
        self._running = not at_goal
        info = info_of(self._settings, world.phase[0], switched, at_goal)
        if self._plain and not world.log.used[0]:
            return _VIEW_ROWS[symbol].copy(), reward, at_goal, False, info
        return self._show(symbol), reward, at_goal, False, info

    def switch(self, layout: int | None = None) -> None:
        """At the next step or reset, switch to a layout's or phase's index, or else the next.

        Like a scheduled switch, it waits while it would strand the agent.
        """
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before switch()")
        request_switch(self._world, 0, layout)

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def switches(self) -> tuple[Switch, ...]:
        """The true switches since the last seeded reset."""
        return tuple(self.record.switches)

    @property
    def shortest_paths(self) -> tuple[int, ...]:
        """The length of the shortest path in each layout."""
        return tuple(layout.shortest_path for layout in self._settings.layouts)

    @property
    def layout(self) -> Layout:
        return self._settings.phase_layouts[self.phase]

    @property
    def phase(self) -> int:
        """The index of the present layout or phase."""
        return self._world.phase[0]

    @property
    def odds(self) -> Odds:
        """The slip, sensor noise and rewards that are in force."""
        odds = self._world.odds_of(0) if self._started else self._world.odds
        return Odds(*(getattr(odds, name) for name in Odds._fields))

    @property
    def position(self) -> Cell:
        return position_of(self._settings, self._world, 0)

    @property
    def clock(self) -> int:
        """The schedule's clock. Pass it as `start_at` to resume from here."""
        return int(resuming_clocks(self._world)[0])

    @property
    def steps(self) -> int:
        """Steps since the last seeded reset."""
        return self._world.steps[0]

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn('render() needs a mode, as in gym.make(..., render_mode="ansi")')
            return None
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before render()")
        picture = draw_lane(self._settings, self._world, 0, self.render_mode)
        if self.render_mode != "human":
            return picture
        self._window = self._window or rendering.Window()
        self._window.show(picture, self.metadata["render_fps"])
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_window": None}

    def _show(self, symbol: int) -> Any:
        """Finish a step or reset: keep its events, draw it if asked, and decode its observation."""
        if self._world.log.used[0]:
            self.record.add(drain(self._world.log, 0), self._settings.phase_layouts)
        if self.render_mode == "human":
            self.render()
        if self._local:
            return _VIEW_ROWS[symbol].copy()
        if self._grids is None:
            return symbol
        grid = self._grids.decode(symbol)
        if self._world.noisy:
            flip_walls(grid, self._world.noise[0], self._world.odds_of(0).sensor_noise)
        return grid

    def _rewind(self, seed: int) -> None:
        self._rewinds.note_rewind(self._settings.schedule, self.steps > 0, self.record.news > 0)
        self._world.timetable.seed(0, seed)
        self._world.rewind(0)
        self.record = SwitchRecord()


def read_reset_options(options: dict[str, Any] | None, *extra: str) -> dict[str, Any]:
    for key in options or ():
        checks.one_of("a reset option", key, ("keep_schedule", *extra))
    return options or {}


def info_of(settings: Settings, phase: Any, switched: Any, success: Any) -> dict[str, Any]:
    """For one copy, or in arrays for many."""
    layout = 0 * phase if settings.shares_layout else phase
    return {"layout": layout, "phase": phase, "switched": switched, "is_success": success}


def draw_lane(settings: Settings, world: World, lane: int, mode: str) -> Any:
    """A lane as text or an image, with the cells that its last switch changed."""
    previous = world.previous_phase[lane]
    return (rendering.draw_text if mode == "ansi" else rendering.draw_image)(
        settings.phase_layouts[world.phase[lane]],
        position_of(settings, world, lane),
        settings.phase_layouts[previous] if previous >= 0 else None,
    )
