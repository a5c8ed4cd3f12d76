"""Turns settings into the tables and lanes of a `World`."""

from array import array
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from gym_switchmaze.engine.events import Log
from gym_switchmaze.engine.phases import Odds, Phases
from gym_switchmaze.engine.timetable import Timetable
from gym_switchmaze.engine.world import SAFE_BIT, World
from gym_switchmaze.maze.geometry import BLOCKING_BIT
from gym_switchmaze.maze.layout import Cell, Layout
from gym_switchmaze.rules import Array, field_kinds
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.rng import Purpose, stream, upcoming
from gym_switchmaze.scenario.settings import Settings

#: One step and the reset after it log at most a switch, its floor and another switch.
EVENTS_PER_STEP = 3
_DRAWS_AHEAD = 1024


def build_world(
    settings: Settings,
    lanes: int,
    *,
    layouts: Sequence[Layout] | None = None,
    shared_clock: bool = False,
    log_capacity: int = EVENTS_PER_STEP,
) -> World:
    """A world whose lanes await `seed_noise`, `timetable.seed` and `rewind`.

    `layouts` fills the slots in place of the settings' own, for lanes that run different mazes.
    """
    layouts = settings.phase_layouts if layouts is None else layouts
    height, width = settings.shape
    cells = height * width
    world = World(
        cells=cells,
        strides=np.array([-width, width, -1, 1]),
        exits=np.concatenate([_exits(layout) for layout in layouts]),
        symbols=_symbols(layouts, settings.observation),
        starts=_sites([layout.start for layout in layouts], cells, width),
        goals=_sites([layout.goal for layout in layouts], cells, width),
        odds=Odds(*(getattr(settings.phase_values[0], name) for name in Odds._fields)),
        phased=bool(settings.phases),
        noisy=settings.is_noisy,
        viewed=settings.observation == "local",
        phases=Phases.allocate(settings, lanes),
        timetable=Timetable.allocate(settings.schedule, lanes, shared_clock),
        log=Log.allocate(lanes, log_capacity),
        **_counters(World, lanes),
    )
    world.phase_count[:] = len(settings.phase_layouts)
    return world


def seed_noise(world: World, lanes: Any, seeds: Any) -> None:
    world.noise[lanes] = stream(seeds, Purpose.NOISE)


def request_switch(world: World, lane: int, layout: int | None) -> None:
    """Ask for a lane's switch by hand, to a phase's index or else to the next."""
    world.request(lane, chosen_phase(layout, world.phase[lane], int(world.phase_count[lane])))


def chosen_phase(asked: int | None, present: int, count: int) -> int:
    if asked is None:
        return (present + 1) % count
    return checks.whole("the index of a phase or layout", asked, 0, count - 1)


def position_of(settings: Settings, world: World, lane: int) -> Cell:
    return divmod(int(world.site[lane]) % world.cells, settings.shape[1])


def resuming_clocks(world: World) -> Array:
    return world.timetable.resuming(np.greater(world.steps, world.episode_start))


def for_interpreter(state: Any) -> Any:
    """The same state in objects and lists, which Python reads faster than tuples and arrays."""
    if hasattr(state, "_fields"):
        return _with_slots(type(state), [*map(for_interpreter, state)])
    if isinstance(state, np.ndarray) and state.ndim == 2:
        return state.tolist()
    if isinstance(state, np.ndarray) and state.ndim == 1:
        return state.tolist() if state.size < 10_000 else array(state.dtype.char, state.tobytes())
    return state


def _with_slots(kind: Any, values: list[Any]) -> Any:
    state = _class_with_slots(kind)()
    for name, value in zip(kind._fields, values, strict=True):
        setattr(state, name, value)
    return state


@cache
def _class_with_slots(kind: Any) -> type:
    def reduced(state: Any) -> Any:
        return _with_slots, (kind, [getattr(state, name) for name in kind._fields])

    methods = {name: each for name, each in vars(kind).items() if name[0] != "_" and callable(each)}
    plain = type(kind.__name__, (), {"__slots__": kind._fields, "__reduce__": reduced, **methods})
    return type(kind.__name__, (_DrawsAhead, plain), {}) if kind is World else plain


class _DrawsAhead:
    """Python is slow at one random number, and NumPy quick at many. `noise` stays up to date."""

    noise: list[int]

    def __init__(self) -> None:
        self._left_at, self._ahead = -1, upcoming(0, 0)

    def draw(self, lane: int) -> float:
        noise = self.noise
        if noise[lane] == self._left_at:  # or else it has been seeded, or has run elsewhere
            for state, number in self._ahead:
                noise[lane] = self._left_at = state
                return number
        self._ahead, self._left_at = upcoming(noise[lane], _DRAWS_AHEAD), noise[lane]
        return self.draw(lane)


def _counters(kind: Any, lanes: int) -> dict[str, Array]:
    fields = field_kinds(kind).items()
    return {name: np.zeros(lanes, np.int64) for name, each in fields if each == "PerLane"}


def _sites(positions: list[tuple[int, int]], cells: int, width: int) -> Array:
    return np.arange(len(positions)) * cells + np.array(positions) @ (width, 1)


def _exits(layout: Layout) -> Array:
    exits = (layout.distances > 0).astype(np.uint8) << SAFE_BIT
    for action, bit in enumerate(BLOCKING_BIT):
        exits |= (~layout.views >> bit & 1) << action
    return exits.ravel()


def _symbols(layouts: Sequence[Layout], observation: str) -> Array:
    if observation == "local":
        return np.concatenate([layout.views.ravel() for layout in layouts], dtype=np.int32)
    cells = np.arange(layouts[0].walls.size, dtype=np.int32)
    if observation == "position":
        return np.tile(cells, len(layouts))
    # Layouts that look the same as a grid share their symbols.
    first_alike: dict[Any, int] = {}
    slots = [
        first_alike.setdefault((layout.walls.tobytes(), layout.goal), slot)
        for slot, layout in enumerate(layouts)
    ]
    return np.concatenate([cells + slot * cells.size for slot in slots])
