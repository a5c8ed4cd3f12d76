"""The episodes and true switches of every copy in a run, timed in each copy's own steps."""

from operator import add
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from gym_switchmaze import Layout, Settings, Switch
from gym_switchmaze.engine.copies import QUIET
from switchmaze_agents.sb3.tap import VectorStep
from switchmaze_agents.sb3.vec_env import SwitchMazeVecEnv
from switchmaze_detectors import History


class Record:
    """Any env can report a switch with `info["switched"]`. A maze also gives floors and paths."""

    def __init__(self, count: int) -> None:
        self.steps = 0
        self.episode_ends: list[list[int]] = [[] for _ in range(count)]
        self.episode_count = 0
        self.switches: list[list[Switch]] = [[] for _ in range(count)]
        self._episode_returns: list[list[float]] = [[] for _ in range(count)]
        self._returns = [0.0] * count
        self._maze: Settings | None = None
        self._first_layouts = [0] * count
        self._env: Any = None
        self._status: Any = None  # our own env says when a step has no news, which saves a search
        # Since step `_aligned_since`, the maze's own count of steps has been `_offsets` ahead.
        self._offsets: list[int] = []
        self._aligned_since = 0

    def begin(self, env: VecEnv) -> list[int]:
        """Take up an env that has been reset or replaced. Returns the copies that have switched."""
        same_env, self._env = self._env is env, env
        self._status = env.copies.batch.status.data if isinstance(env, SwitchMazeVecEnv) else None
        for lane, ends in enumerate(self.episode_ends):
            if self.steps > (ends[-1] if ends else 0):
                self._end_episode(lane)
        maze = env.get_attr("settings", 0)[0] if env.has_attr("settings") else None
        if not isinstance(maze, Settings) or (self.steps and not self._same_layouts(maze)):
            self._maze = None
            infos = enumerate(env.reset_infos)
            return [lane for lane, info in infos if self.steps and self._note(lane, info)]
        self._maze = self._maze or maze
        if not same_env or self._read_offsets() != self._offsets:
            self._offsets, self._aligned_since = self._read_offsets(), self.steps
        layouts: list[Layout] = env.get_attr("layout")
        if not self.steps:
            self._first_layouts = [maze.layouts.index(layout) for layout in layouts]
        # A rewind, or steps taken elsewhere, can change the layout without `switched`.
        changed = [
            lane
            for lane, layout in enumerate(layouts)
            if layout != maze.layouts[self._last_layout(lane)]
        ]
        for lane in changed:
            self._note(lane, {"switched": True, "layout": maze.layouts.index(layouts[lane])})
        return changed

    def switches_before(self, step: VectorStep) -> list[int]:
        """Note the switches that this step was the first move after. Returns their copies."""
        if self._status is not None and self._status[0] == QUIET:
            return []
        return [
            lane
            for lane, info in enumerate(step.infos)
            if info.get("switched") and self._note(lane, info)
        ]

    def add(self, step: VectorStep) -> list[int]:
        """Note a step. Returns the copies that switched at the reset after it."""
        self.steps += 1
        self._returns = list(map(add, self._returns, step.rewards))
        if not step.endings:
            return []
        for lane in step.endings:
            self._end_episode(lane)
        infos = self._env.reset_infos
        return [lane for lane in step.endings if self._note(lane, infos[lane])]

    def read_floors(self) -> None:
        """Ask the maze, while it is still open, what only it knows."""
        if self._maze is None:
            return
        if self._read_offsets() != self._offsets:
            self._maze = None  # a wrapper repeats actions, so its record is on another time scale
            return
        true_switches = self._env.get_attr("switches")
        for seen, true, offset in zip(self.switches, true_switches, self._offsets, strict=True):
            floors = {switch.step - offset: switch.floor for switch in true}
            for index, switch in enumerate(seen):
                if switch.step >= self._aligned_since and switch.step in floors:
                    seen[index] = switch._replace(floor=floors[switch.step])

    def history(self, lane: int, **labels: Any) -> History:
        """One copy's history, as yet without alarms."""
        return History(
            self.steps,
            {},
            tuple(self.switches[lane]),
            np.array(self.episode_ends[lane], np.int64),
            np.array(self._episode_returns[lane], np.float64),
            self._maze,
            self._first_layouts[lane],
            **labels,
        )

    def _note(self, lane: int, info: dict[str, Any]) -> bool:
        if not info.get("switched"):
            return False
        layout = info.get("layout", -1)
        path = self._maze.layouts[layout].shortest_path if self._maze else 0
        episode = len(self.episode_ends[lane])
        self.switches[lane].append(Switch(self.steps, episode, layout, path, None))
        return True

    def _end_episode(self, lane: int) -> None:
        self.episode_ends[lane].append(self.steps)
        self._episode_returns[lane].append(self._returns[lane])
        self._returns[lane] = 0
        self.episode_count += 1

    def _read_offsets(self) -> list[int]:
        return [steps - self.steps for steps in self._env.get_attr("steps")]

    def _last_layout(self, lane: int) -> int:
        switches = self.switches[lane]
        return switches[-1].layout if switches else self._first_layouts[lane]

    def _same_layouts(self, maze: Settings) -> bool:
        return self._maze is not None and self._maze.layouts == maze.layouts
