"""The env's keywords, checked and resolved."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from gym_switchmaze.formats.readers import read_layouts
from gym_switchmaze.maze.best_policy import expected_steps
from gym_switchmaze.maze.layout import Layout
from gym_switchmaze.runtime import checks
from gym_switchmaze.scenario.named import SCENARIOS
from gym_switchmaze.scenario.phases import NUMBERS, Phase, listed_phases
from gym_switchmaze.scenario.schedule import SCHEDULE_KEYS, TIMING, Schedule

Kind = TypeVar("Kind", bound=type)

MAX_EPISODE_STEPS = 2500
MAX_TOTAL_CELLS = 2**27
OBSERVATIONS = ("local", "position", "grid")

DEFAULTS: dict[str, Any] = {
    "scenario": "paper-1",
    "layouts": None,
    "start": None,
    "goal": None,
    "legend": None,
    "cell_size": 1,
    "phases": None,
    **dict.fromkeys(TIMING),
    "clock": "episodes",
    "start_at": 0,
    "ramp": 0,
    "observation": "local",
    "slip": 0.0,
    "sensor_noise": 0.0,
    "goal_reward": 1.0,
    "step_reward": 0.0,
    "bump_reward": 0.0,
}


class UnknownKeyword(TypeError, ValueError):
    """Libraries that try keywords of their own, such as TorchRL, expect Python's TypeError."""


@dataclass(frozen=True)
class Settings:
    """Everything that defines a changing maze. Build one with `Settings.of(**env_keywords)`.

    Attributes
    ----------
    name
        The scenario's, or "custom".
    layouts, schedule
        The mazes, and when one follows another.
    observation, slip, sensor_noise, goal_reward, step_reward, bump_reward
        As the keywords of `SwitchMazeEnv`.
    phases
        Each phase with all its values filled in, or () if only the layouts change.

    Examples
    --------
    >>> maze = Settings.of(scenario="blocking", slip=0.1)
    >>> maze.shape, maze.schedule.switch_at
    ((6, 9), (1000,))

    References
    ----------
    docs/environment.md.
    """

    name: str
    layouts: tuple[Layout, ...]
    schedule: Schedule
    observation: str
    slip: float
    sensor_noise: float
    goal_reward: float
    step_reward: float
    bump_reward: float
    phases: tuple[Phase, ...] = ()

    @classmethod
    def of(cls, **keywords: Any) -> "Settings":
        for key in keywords.keys() - DEFAULTS.keys():
            raise UnknownKeyword(
                f"unknown keyword {key!r}: the maze got an unexpected keyword argument {key!r}, "
                f"and takes {', '.join(DEFAULTS)}"
            )
        given = {key: value for key, value in keywords.items() if value is not None}
        name = checks.one_of("scenario", given.get("scenario", DEFAULTS["scenario"]), SCENARIOS)
        values = DEFAULTS | SCENARIOS[name] | given
        layouts = _layouts(values, own="layouts" in given)
        changes = listed_phases(given["phases"]) if "phases" in given else []
        if max(len(layouts), len(changes)) == 1 or given.keys() & TIMING:
            values |= {key: given.get(key) for key in TIMING}
        settings = cls(
            "custom" if "layouts" in given else name,
            layouts,
            Schedule.checked(*(values[key] for key in SCHEDULE_KEYS)),
            checks.one_of("observation", values["observation"], OBSERVATIONS),
            checks.real("slip", values["slip"], 0, 1),
            checks.real("sensor_noise", values["sensor_noise"], 0, 1),
            checks.real("goal_reward", values["goal_reward"]),
            checks.real("step_reward", values["step_reward"]),
            checks.real("bump_reward", values["bump_reward"]),
        )
        settings = replace(settings, phases=_phases(settings, changes))
        if settings.observation == "position" and settings.is_noisy:
            warnings.warn(
                'sensor_noise flips viewed cells, and observation="position" views none',
                stacklevel=2,
            )
        return settings

    def keywords(self) -> dict[str, Any]:
        """Env keywords that give this maze."""
        keywords = {"observation": self.observation, **{key: getattr(self, key) for key in NUMBERS}}
        keywords |= self.schedule.keywords() | {"layouts": list(self.layouts)}
        return keywords | ({"phases": [*map(Phase._asdict, self.phases)]} if self.phases else {})

    def held_in(self, phase: int) -> "Settings":
        """The maze that stays in one phase."""
        return replace(
            self,
            layouts=(self.phase_layouts[phase],),
            phases=self.phases[phase : phase + 1],
            schedule=Schedule(clock=self.schedule.clock),
        )

    def has_floor(self, before: int, after: int) -> bool:
        """No one step shows a change of odds, so a switch that makes one has no floor."""
        return self.odds_kinds[before] == self.odds_kinds[after]

    def shortest_path(self, phase: int) -> int:
        return self.phase_layouts[phase].shortest_path

    @cached_property
    def phase_layouts(self) -> tuple[Layout, ...]:
        return self.layouts * len(self.phases) if self.shares_layout else self.layouts

    @cached_property
    def phase_values(self) -> tuple[Phase, ...]:
        """As `phases`, in which a maze that has none gets one for each layout."""
        return self.phases or (Phase(*(getattr(self, key) for key in NUMBERS)),) * len(self.layouts)

    @cached_property
    def odds_kinds(self) -> list[int]:
        """For each phase, a number that it shares with those of the same odds."""
        kinds: dict[Any, int] = {}
        viewed = self.observation != "position"
        odds = ((each.slip, each.sensor_noise * viewed) for each in self.phase_values)
        return [kinds.setdefault(each, len(kinds)) for each in odds]

    @property
    def worlds(self) -> tuple[Any, ...]:
        """For each phase, all that makes it the world that it is."""
        pairs = zip(self.phase_layouts, self.phase_values, strict=True)
        return tuple((*pair, self.observation) for pair in pairs)

    @cached_property
    def shares_layout(self) -> bool:
        return len(self.layouts) < len(self.phases)

    @cached_property
    def is_noisy(self) -> bool:
        return any(phase.sensor_noise for phase in self.phase_values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.layouts[0].shape


def with_fixed_keywords(env_class: Kind) -> Kind:
    """Let an env's keywords be read as attributes, and refuse assignments that it would ignore."""

    def fixed(name: str) -> property:
        def refuse(env: Any, value: Any) -> None:
            raise AttributeError(cannot_set(name))

        def read(env: Any) -> Any:
            if name in NUMBERS and hasattr(env, "odds"):
                return getattr(env.odds, name)
            return getattr(env.settings.schedule if name in SCHEDULE_KEYS else env.settings, name)

        return property(getattr(vars(env_class).get(name), "fget", read), refuse)

    for name in DEFAULTS:
        setattr(env_class, name, fixed(name))
    return env_class


def cannot_set(name: str) -> str:
    return (
        f"cannot set {name!r} on a running maze: its keywords are fixed when it is made. List each "
        "world in `layouts` or `phases`, and let the schedule or `switch()` move between them"
    )


def _phases(maze: Settings, changes: list[Any]) -> tuple[Phase, ...]:
    if maze.schedule.ramp and not changes:
        raise ValueError("ramp spreads a change of numbers, so it needs phases; walls move at once")
    if changes and len(maze.layouts) not in (1, len(changes)):
        raise ValueError(
            f"there are {len(changes)} phases and {len(maze.layouts)} layouts; give one layout for "
            "all the phases, or one for each"
        )
    _check_size(len(changes), *maze.shape)
    phases = []
    for index, each in enumerate(changes):
        with checks.at(f"phases[{index}]"):
            phases.append(phase := maze.phase_values[0].changed(each))
            layout = maze.layouts[index % len(maze.layouts)]
            if not phase.slip and expected_steps(layout, 0, phase.action_map) == float("inf"):
                raise ValueError(f"with action_map {phase.action_map}, no route reaches the goal")
    return tuple(phases)


def _layouts(values: dict[str, Any], own: bool) -> tuple[Layout, ...]:
    start, goal = values["start"], values["goal"]
    if own:
        layouts = read_layouts(
            values["layouts"], start, goal, values["legend"], values["cell_size"]
        )
    else:
        layouts = [
            Layout(
                layout.walls,
                layout.start if start is None else start,
                layout.goal if goal is None else goal,
            )
            for layout in read_layouts(values["layouts"])
        ]
    if not layouts:
        raise ValueError("layouts is empty; give at least one")
    height, width = layouts[0].shape
    for index, layout in enumerate(layouts):
        if layout.shape != (height, width):
            raise ValueError(
                f"layout {index} is {layout.shape[0]}x{layout.shape[1]} but layout 0 is "
                f"{height}x{width}; the layouts of one maze share a shape"
            )
    _check_size(len(layouts), height, width)
    return tuple(layouts)


def _check_size(count: int, height: int, width: int) -> None:
    if count * height * width > MAX_TOTAL_CELLS:
        raise ValueError(
            f"{count} layouts of {height}x{width} pass the limit of "
            f"{MAX_TOTAL_CELLS:,} cells in all"
        )
