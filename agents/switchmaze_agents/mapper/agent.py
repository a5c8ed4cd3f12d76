"""`Mapper`: its settings, and the rules that tie its parts together."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.maze.geometry import MOVES, NEIGHBOURS
from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.rng import uniform
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.agent import Agent
from switchmaze_agents.mapper.chart import Chart
from switchmaze_agents.mapper.locator import Locator
from switchmaze_agents.mapper.planner import CELL_BITS, Planner
from switchmaze_agents.mapper.rechecks import ALL, Rechecks
from switchmaze_agents.mapper.sweep import NOWHERE, REMEMBERED_GOALS, Sweep
from switchmaze_agents.spaces import binary_index, is_binary

#: Enough to doubt the walls, give up on each remembered goal, and begin a new sweep.
MOST_ATTEMPTS = REMEMBERED_GOALS + 3
#: For which a cell's number still fits the planner's heap.
LARGEST_SIZE = 2 ** (CELL_BITS // 2 - 1)


@rule
class MapperState(NamedTuple):
    chart: Chart
    locator: Locator
    sweep: Sweep
    planner: Planner
    rechecks: Rechecks
    doubted: PerLane  # whether this sweep has doubted the walls
    stream: PerLane

    def act(self, steps: Steps) -> None:
        chart, planner = self.chart, self.planner
        for lane in range(steps.active[0]):
            self.join_episode(lane, steps.obs[lane])
            weight = self.locator.noise.view_weight(lane)
            self.locator.lay_trail(chart, lane, 0, weight)
            if self.find_route(lane):
                steps.action[lane] = planner.next_move(chart, lane)
            else:  # walled in, to judge by the latest views
                steps.action[lane] = int(uniform(self.stream, lane) * len(MOVES))
            self.locator.lay_trail(chart, lane, 0, -weight)

    def learn(self, steps: Steps) -> None:
        chart, locator, sweep = self.chart, self.locator, self.sweep
        for lane in range(steps.active[0]):
            self.join_episode(lane, steps.obs[lane])
            terminated = steps.terminated[lane]
            ended = terminated or steps.truncated[lane]
            goal = sweep.expected_goal(lane)
            locator.track(chart, lane, steps.action[lane], steps.next_obs[lane], goal, terminated)
            self.rechecks.note_changes(chart, lane, locator.settle(chart, lane, ended))
            sweep.rule_out(lane, locator.position(lane))
            self.planner.extend_reach(chart, lane, locator.position(lane))
            if ended:
                self.close_episode(lane, terminated)

    def forget(self, steps: Steps) -> None:
        pass

    def join_episode(self, lane: int, view: int) -> None:
        """Begin an episode, unless one is running. A caller may reset without ending the last."""
        if not self.locator.continues(lane, view):
            self.locator.start_on(lane, self.chart.origin(), view)
            self.sweep.rule_out(lane, self.chart.origin())
            self.planner.moves_left[lane] = 0

    def find_route(self, lane: int) -> bool:
        cell = self.locator.position(lane)
        for _ in range(MOST_ATTEMPTS):
            goal = self.sweep.expected_goal(lane)
            if self.planner.route_holds(self.chart, lane, cell, goal) or self.planner.plan_route(
                self.chart, self.sweep, lane, cell, goal
            ):
                return True
            self.give_up_on(lane, goal)
        return False

    def give_up_on(self, lane: int, goal: int) -> None:
        """With `goal` out of reach: doubt the walls, then the goal, then the cells ruled out."""
        if goal != NOWHERE and self.doubted[lane]:
            self.sweep.rule_out(lane, goal)
            return
        if goal == NOWHERE:
            self.sweep.restart(lane)
            # The same order would fail again where the map misleads, as in a maze too large for it.
            self.planner.tie_order[lane] = int(uniform(self.stream, lane) * 2**CELL_BITS)
        self.rechecks.recheck(self.chart, lane, ALL)
        self.doubted[lane] = True

    def close_episode(self, lane: int, terminated: bool) -> None:
        sweep = self.sweep
        self.rechecks.count_episode(lane, self.planner.hopeful[lane])
        if terminated:
            sweep.note_goal(lane, self.locator.position(lane))
            self.doubted[lane] = False
            self.rechecks.recheck_if_due(self.chart, lane)
        elif not sweep.progressed[lane]:  # what is left lies beyond the episode's step limit
            self.give_up_on(lane, sweep.expected_goal(lane))
        sweep.progressed[lane] = self.planner.hopeful[lane] = False


@dataclass(eq=False, kw_only=True)
class Mapper(Agent):
    """Maps the maze from the 8-cell view, finds the goal, and follows the shortest route to it.

    It takes the end of an episode by termination as the goal, and ignores rewards.

    Parameters
    ----------
    observation_space, action_space
        The maze's, with the 8-cell view.
    seed
        Of its own random stream.
    max_size
        The most rows and columns that its map holds. In a larger maze, distant cells share an
        entry.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_agents import train
    >>> env = gym.make("SwitchMaze-v0")
    >>> agent = Mapper(env.observation_space, env.action_space, seed=0)
    >>> lengths = train(env, agent, episodes=10, seed=0).episode_lengths
    >>> int(lengths[0]), int(lengths[-1])  # the shortest path is 14
    (58, 14)

    References
    ----------
    Ours; docs/mapper.md.
    """

    name = "mapper"
    compiled_observations = ("local",)

    max_size: int = 128

    def allocate(self, lanes: int) -> tuple[MapperState, Array]:
        # The maze may lie on any side of the start.
        chart = Chart.allocate(lanes, (2 * self.max_size - 1).bit_length())
        state = MapperState(
            chart,
            Locator.allocate(lanes),
            Sweep.allocate(lanes, len(chart.overlay)),
            Planner.allocate(lanes, len(chart.overlay)),
            Rechecks.allocate(lanes),
            np.zeros(lanes, bool),
            np.zeros(lanes, np.int64),
        )
        return state, np.zeros((1, lanes))

    def _check_settings(self) -> None:
        space = self.observation_space
        if not is_binary(space) or space.shape != (len(NEIGHBOURS),):
            raise ValueError(f'{self.name} needs the 8-cell view, observation="local"; got {space}')
        if self.action_count != len(MOVES):
            raise ValueError(f"{self.name} needs the four moves, got {self.action_space}")
        self.max_size = checks.whole("max_size", self.max_size, 2, LARGEST_SIZE)

    def _encode(self, obs: Any) -> int:
        return binary_index(obs, len(NEIGHBOURS), self.name)
