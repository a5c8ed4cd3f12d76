"""The env's keywords, checked and resolved."""

import warnings
from dataclasses import dataclass
from typing import Any, TypeVar

from gym_switchmaze.formats.readers import read_layouts
from gym_switchmaze.maze.layout import Layout
from gym_switchmaze.runtime import checks
from gym_switchmaze.scenario.named import SCENARIOS
from gym_switchmaze.scenario.schedule import Schedule

Kind = TypeVar("Kind", bound=type)

MAX_EPISODE_STEPS = 2500
MAX_TOTAL_CELLS = 2**27
OBSERVATIONS = ("local", "position", "grid")

TIMING = ("switch_at", "switch_every", "switch_rate")
DEFAULTS: dict[str, Any] = {
    "scenario": "paper-1",
    "layouts": None,
    "start": None,
    "goal": None,
    "legend": None,
    "cell_size": 1,
    **dict.fromkeys(TIMING),
    "clock": "episodes",
    "start_at": 0,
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
        if len(layouts) == 1 or given.keys() & TIMING:
            values |= {key: given.get(key) for key in TIMING}
        settings = cls(
            "custom" if "layouts" in given else name,
            layouts,
            Schedule.checked(*(values[key] for key in (*TIMING, "clock", "start_at"))),
            checks.one_of("observation", values["observation"], OBSERVATIONS),
            checks.real("slip", values["slip"], 0, 1),
            checks.real("sensor_noise", values["sensor_noise"], 0, 1),
            checks.real("goal_reward", values["goal_reward"]),
            checks.real("step_reward", values["step_reward"]),
            checks.real("bump_reward", values["bump_reward"]),
        )
        if settings.observation == "position" and settings.sensor_noise:
            warnings.warn(
                'sensor_noise flips viewed cells, and observation="position" views none',
                stacklevel=2,
            )
        return settings

    def keywords(self) -> dict[str, Any]:
        """Env keywords that give this maze."""
        keywords = {key: value for key, value in vars(self).items() if key in DEFAULTS}
        keywords |= vars(self.schedule) | {"layouts": list(self.layouts)}
        timing = {key: value for key in TIMING if (value := keywords.pop(key))}
        return keywords | (timing or {"switch_at": ()})

    @property
    def shape(self) -> tuple[int, int]:
        return self.layouts[0].shape


def with_fixed_keywords(env_class: Kind) -> Kind:
    """Let an env's keywords be read as attributes, and refuse assignments that it would ignore."""

    def fixed(name: str) -> property:
        def refuse(env: Any, value: Any) -> None:
            raise AttributeError(cannot_set(name))

        def read(env: Any) -> Any:
            return getattr(env.settings.schedule if name in vars(Schedule) else env.settings, name)

        return property(getattr(vars(env_class).get(name), "fget", read), refuse)

    for name in DEFAULTS:
        setattr(env_class, name, fixed(name))
    return env_class


def cannot_set(name: str) -> str:
    return (
        f"cannot set {name!r} on a running maze: its keywords are fixed when it is made. List each "
        "world in `layouts` or `phases`, and let the schedule or `switch()` move between them"
    )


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
    if len(layouts) * height * width > MAX_TOTAL_CELLS:
        raise ValueError(
            f"{len(layouts)} layouts of {height}x{width} pass the limit of "
            f"{MAX_TOTAL_CELLS:,} cells in all"
        )
    return tuple(layouts)
