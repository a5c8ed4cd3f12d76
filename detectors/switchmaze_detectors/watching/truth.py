"""One copy's true switches, read in ways that survive wrappers, and timed in the outer steps.

A wrapper may repeat actions, drop `info` or report a change of its own. So a maze in this process
is asked for its own record, one elsewhere is followed by its layout's index, which outlasts a flag,
and `info["switched"]` adds whatever neither explains.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import gymnasium as gym

from gym_switchmaze import Settings, Switch, SwitchMazeEnv
from gym_switchmaze.scenario.schedule import Schedule
from switchmaze_detectors.watching.history import Past

Info = Mapping[str, Any]


class Source(NamedTuple):
    """Where one copy's truth comes from."""

    #: Gives an attribute of the env, or None.
    read: Callable[[str], Any]
    #: The maze itself, if it is in this process.
    maze: SwitchMazeEnv | None = None

    @classmethod
    def of(cls, env: gym.Env) -> "Source":
        core = env.unwrapped
        return cls(partial(_attribute, core), core if isinstance(core, SwitchMazeEnv) else None)


class Truth:
    """`now` is always the copy's steps so far, and `episodes` its finished episodes."""

    def __init__(self) -> None:
        self.switches: list[Switch] = []
        self.floorless: set[int] = set()
        #: The maze's settings, while one maze, on the outer time scale, explains the whole run.
        self.maze: Settings | None = None
        self.first_layout = 0
        self.past = Past()
        self._source: Any = None
        self._layout = -1
        self._settings: Settings | None = None
        self._ahead = 0  # how far the maze's own count of steps is ahead of ours
        self._settled = 0  # the switches before this one were in another env, or before a reset

    def begin(self, source: Source, info: Info, now: int, episodes: int) -> bool:
        """Take up an env that is new, or may have been reset or used. True if it has switched."""
        count, first = len(self.switches), self._source is None
        if not first and self._is_undisturbed(source, now):
            self._source = source
            return self.look(info, now, episodes, False)
        before = None if first else self._world()
        settings = source.read("settings")
        self._source, self._settings = source, settings if isinstance(settings, Settings) else None
        self._record: Any = source.maze and source.maze.record
        self._news = -1
        self._awaited: dict[int, int] = {}  # floors: our switch's index by the maze's
        self._settled = count
        if self._settings is None:
            spec = source.read("spec")
            self._name, self.maze = repr(spec and (spec.id, spec.kwargs)), None
        else:
            self._take_up_maze(self._settings, now, episodes, first)
        changed = not first and self._world() != before
        if (changed or info.get("switched")) and len(self.switches) == count:
            self._add(now, episodes, info)
        return len(self.switches) > count

    def look(self, info: Info, now: int, episodes: int, stepping: bool) -> bool:
        """After a reset, or for a step that is not yet counted. True if the env has switched."""
        count, maze = len(self.switches), self._source.maze
        if maze is not None:
            if maze.record is not self._record:  # a seeded reset has rewound it
                return not stepping and self.begin(self._source, info, now, episodes)
            if maze.record.news != self._news:
                self._read_record(maze, now, episodes, stepping)
        elif self._settings is not None and info.get("layout", self._layout) != self._layout:
            self._layout = info["layout"]
            self._add(now, episodes, info)
        if info.get("switched") and len(self.switches) == count:
            self._add(now, episodes, info)
        return len(self.switches) > count

    def settle(self, source: Source, now: int) -> None:
        """Ask the maze what only it knows, before a history is read or the env is put aside."""
        if self._settings is None or (source.maze and source.maze.record is not self._record):
            return
        if source.read("steps") - now != self._ahead:
            self.maze = None  # a wrapper repeats actions, so path lengths are on another scale
        elif source.maze is None:
            floors = {each.step - self._ahead: each.floor for each in source.read("switches")}
            for index in range(self._settled, len(self.switches)):
                if (switch := self.switches[index]).step in floors:
                    self.switches[index] = switch._replace(floor=floors[switch.step])
                    self.floorless.discard(index)

    def _is_undisturbed(self, source: Source, now: int) -> bool:
        """Whether this is the same maze, with no steps or rewind that were not seen."""
        return (
            self._settings is not None
            and source.read("settings") == self._settings
            and (source.maze and source.maze.record) is self._record
            and (source.read("steps") - now, source.read("phase")) == (self._ahead, self._layout)
        )

    def _take_up_maze(self, settings: Settings, now: int, episodes: int, first: bool) -> None:
        read, maze = self._source.read, self._source.maze
        steps, switches = read("steps"), read("switches")
        self._ahead = steps - now
        # A switch that no step has followed came with the latest reset.
        self._read = sum(switch.step < steps for switch in switches)
        unseen = switches[self._read :]
        if first:
            self.maze = settings
            self.first_layout = (read("phase") - len(unseen)) % len(settings.layouts)
            switched = self._read > 0 or past_of(settings.schedule).switched
            self.past = Past(read("clock"), switched=switched)
        elif self.maze is not None and _worlds(self.maze) != _worlds(settings):
            self.maze = None
        known = self.switches[-1:] and (self.switches[-1].step, self._layout)
        self._layout = read("phase")
        if known == (now, self._layout) or not unseen:
            self._read = len(switches)
        elif maze is not None:
            self._read_record(maze, now, episodes, False)
        else:
            self._add(now, episodes, {})

    def _read_record(self, maze: SwitchMazeEnv, now: int, episodes: int, stepping: bool) -> None:
        true = maze.record.switches
        # A vector env may have reset the maze already; what that brought waits for its turn.
        while self._read < len(true) and not (stepping and true[self._read].step == maze.steps):
            self._layout = true[self._read].layout
            self._awaited[self._read] = len(self.switches)
            self.switches.append(true[self._read]._replace(step=now, episode=episodes, floor=None))
            self._read += 1
        for inner, outer in list(self._awaited.items()):
            if true[inner].floor is not None:
                switch = self.switches[outer]
                self.switches[outer] = switch._replace(floor=now + 1 - switch.step)
            if true[inner].floor is not None or inner < self._read - 1:
                del self._awaited[inner]
        self._news = maze.record.news if self._read == len(true) else -1

    def _world(self) -> Any:
        """What would make another env another world."""
        if self._settings is None:
            return self._name
        return _worlds(self._settings, slice(self._layout, self._layout + 1))

    def _add(self, now: int, episodes: int, info: Info) -> None:
        """A switch whose floor is not known, at least until `settle`."""
        layout, path = info["layout"] if isinstance(info.get("layout"), Integral) else -1, 0
        if self._settings is not None:
            layout, path = self._layout, self._settings.layouts[self._layout].shortest_path
        self.floorless.add(len(self.switches))
        self.switches.append(Switch(now, episodes, layout, path, None))


def layers_of(env: gym.Env) -> Iterator[Any]:
    """An env's wrappers from the outside in, and then the env itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def _attribute(env: gym.Env, name: str) -> Any:
    return getattr(env, name, None)


def past_of(schedule: Schedule) -> Past:
    """What a schedule says of the time before a seeded reset."""
    first = schedule.first_switch
    return Past(schedule.start_at, switched=first is not None and first < schedule.start_at)


def _worlds(settings: Settings, chosen: slice = slice(None)) -> Settings:
    """Settings without what only says when the world changes, or names it."""
    return replace(settings, name="", layouts=settings.layouts[chosen], schedule=Schedule())
