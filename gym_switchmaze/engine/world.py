"""The step rule: moves, noise, rewards, the clock and switches, for any number of lanes.

The single env interprets it; the vector envs and the compiled training loop compile it. A *site*
is a cell of a particular layout: `slot * cells + cell`, where slots number all the layouts held.
A *symbol* is an observation as one integer: a view code, a cell, or a site for the whole grid.
"""

import math
from typing import NamedTuple

from gym_switchmaze.engine.events import MET, SWITCH, Log
from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime.rng import uniform

NEVER = 2**62
NONE = -1
#: In `exits`, beside a bit for each action: the goal is elsewhere and can be reached from here.
SAFE_BIT = 4


@rule
class Timetable(NamedTuple):
    """Each lane's clock and its place in the schedule."""

    listed: Array  # switch_at, then NEVER
    period: int
    rate: float
    start_at: int
    on_steps: int  # 1 on the step clock, 0 on the episode clock
    shared: int  # 1 if the lanes share a clock, which the caller then advances
    step_tick: int  # what a lane's own step adds to its clock
    clock: PerLane
    due: PerLane  # the clock value of the next switch
    passed: PerLane  # scheduled switches so far
    stream: PerLane

    def rewind(self, lane: int) -> None:
        """A switch due right at `start_at` is still to come, so that resuming there shows it."""
        self.clock[lane] = self.start_at
        self.passed[lane] = max(self.start_at - 1, 0) // self.period if self.period else 0
        self.due[lane] = self.passed[lane] * self.period
        self.plan_next(lane)
        while self.due[lane] < self.start_at:
            self.pass_switch(lane)

    def pass_switch(self, lane: int) -> None:
        self.passed[lane] += 1
        self.plan_next(lane)

    def plan_next(self, lane: int) -> None:
        if self.period:
            self.due[lane] += self.period
        elif self.rate == 1:
            self.due[lane] += 1
        elif self.rate:
            wait = math.log1p(-uniform(self.stream, lane)) / math.log1p(-self.rate)  # geometric
            self.due[lane] += 1 + int(min(wait, 2.0**61))
        else:
            self.due[lane] = self.listed[self.passed[lane]]


@rule
class World(NamedTuple):
    cells: int
    strides: Array  # the change of cell for each action
    exits: Array  # by site: a bit for each action that is not blocked, and SAFE_BIT
    symbols: Array  # by site
    starts: Array  # by slot, as sites
    goals: Array
    slip: float
    sensor_noise: float
    flip_odds: Array  # cumulative chance of each pattern of flipped view cells
    goal_reward: float
    step_reward: float
    bump_reward: float
    timetable: Timetable
    log: Log
    first_slot: PerLane  # a lane's layouts fill `layout_count` slots from here
    layout_count: PerLane
    layout: PerLane
    previous_layout: PerLane
    site: PerLane
    goal: PerLane
    ghost: PerLane  # where the last layout would have the agent, until that shows; else NONE
    requested: PerLane  # the layout of a manual switch, or NONE
    alert: PerLane  # the clock value from which a step must look for a switch
    steps: PerLane
    episodes: PerLane
    episode_start: PerLane  # `steps` at the last reset
    noise: PerLane  # random streams

    def rewind(self, lane: int) -> None:
        """Go back to the schedule's start. Seed the streams first, and `reset` afterwards."""
        self.timetable.rewind(lane)
        self.layout[lane] = self.timetable.passed[lane] % self.layout_count[lane]
        self.steps[lane] = self.episodes[lane] = self.episode_start[lane] = 0
        self.ghost[lane] = self.requested[lane] = self.previous_layout[lane] = NONE
        self.log.used[lane] = 0

    def reset(self, lane: int) -> tuple[int, bool]:
        """Begin an episode. Returns the symbol observed, and whether the maze switched."""
        if self.steps[lane] > self.episode_start[lane]:
            self.episodes[lane] += 1
            self.episode_start[lane] = self.steps[lane]
            if not (self.timetable.on_steps or self.timetable.shared):
                self.timetable.clock[lane] += 1
        self.site[lane] = self.starts[self.first_slot[lane] + self.layout[lane]]
        if self.ghost[lane] != NONE:
            self.ghost[lane] = self.starts[self.ghost[lane] // self.cells]
        switched = self.switch_if_due(lane, True)
        return self.observe(lane, self.site[lane]), switched

    def is_calm(self, lanes: int) -> bool:
        """Whether the next step of the first `lanes` involves no noise, switch or ghost."""
        eventful = self.slip > 0 or self.sensor_noise > 0
        for lane in range(lanes):
            eventful |= (self.timetable.clock[lane] >= self.alert[lane]) | (
                self.ghost[lane] != NONE
            )
        return not eventful

    def step(self, lane: int, action: int, calm: bool) -> tuple[int, float, bool, bool]:
        """Returns the symbol observed, the reward, whether at the goal, and whether it switched.

        A compiled loop that passes a constant `calm`, after `is_calm`, sheds the rare branches.
        """
        timetable = self.timetable
        switched = False
        if not calm and timetable.clock[lane] >= self.alert[lane]:
            switched = self.switch_if_due(lane, False)
        timetable.clock[lane] += timetable.step_tick
        self.steps[lane] += 1
        if self.slip and not calm:
            draw = uniform(self.noise, lane)
            if draw < self.slip:
                action = min(int(draw / self.slip * 4), 3)
        origin = self.site[lane]
        site, reward, at_goal = self.move(origin, action, self.goal[lane])
        self.site[lane] = site
        if not calm and self.ghost[lane] != NONE:
            self.follow_ghost(lane, action, origin, reward, at_goal)
        if self.sensor_noise and not calm:
            return self.observe(lane, site), reward, at_goal, switched
        return self.symbols[site], reward, at_goal, switched

    def move(self, origin: int, action: int, goal: int) -> tuple[int, float, bool]:
        moved = self.exits[origin] >> action & 1
        site = origin + moved * self.strides[action]
        at_goal = site == goal
        extra = self.goal_reward if at_goal else 0.0 if moved else self.bump_reward
        return site, self.step_reward + extra, at_goal

    def observe(self, lane: int, site: int) -> int:
        flips = 0
        if self.sensor_noise:
            draw = uniform(self.noise, lane)
            if draw >= self.flip_odds[0]:
                for bit in range(7, -1, -1):  # binary search
                    flips += (draw >= self.flip_odds[flips + (1 << bit) - 1]) << bit
        return self.symbols[site] ^ flips

    def switch_if_due(self, lane: int, at_reset: bool) -> bool:
        """Make the switch that was requested or has come due, unless it would strand the agent."""
        timetable = self.timetable
        origin = self.site[lane]
        switched = False
        if self.requested[lane] != NONE and self.enter(lane, self.requested[lane], at_reset):
            self.requested[lane] = NONE
            switched = True
        # A shared clock can pass several switches at once; a lane's own takes them one by one.
        while (
            (at_reset or timetable.on_steps)
            and timetable.clock[lane] >= timetable.due[lane]
            and (timetable.shared or not switched)
            and self.enter(lane, (self.layout[lane] + 1) % self.layout_count[lane], at_reset)
        ):
            timetable.pass_switch(lane)
            switched = True
        if switched:
            self.ghost[lane] = origin
            self.previous_layout[lane] = origin // self.cells - self.first_slot[lane]
            self.log.add(lane, SWITCH, self.steps[lane], self.layout[lane], self.episodes[lane])
        self.goal[lane] = self.goals[self.first_slot[lane] + self.layout[lane]]
        if self.requested[lane] == NONE:
            self.alert[lane] = timetable.due[lane] if timetable.on_steps else NEVER
        return switched

    def enter(self, lane: int, layout: int, at_reset: bool) -> bool:
        slot = self.first_slot[lane] + layout
        site = self.starts[slot] if at_reset else slot * self.cells + self.site[lane] % self.cells
        if not self.exits[site] >> SAFE_BIT & 1:
            return False
        self.layout[lane] = layout
        self.site[lane] = site
        return True

    def follow_ghost(
        self, lane: int, action: int, origin: int, reward: float, at_goal: bool
    ) -> None:
        """Repeat a move in the last layout. The first different outcome is the switch's floor."""
        ghost = self.ghost[lane]
        site, old_reward, old_at_goal = self.move(ghost, action, self.goals[ghost // self.cells])
        first_move = self.steps[lane] == self.episode_start[lane] + 1
        if (
            self.symbols[site] != self.symbols[self.site[lane]]
            or old_reward != reward
            or old_at_goal != at_goal
            or (first_move and self.symbols[ghost] != self.symbols[origin])
        ):
            self.log.add(lane, MET, self.steps[lane], 0, 0)
            site = NONE
        self.ghost[lane] = site

    def request(self, lane: int, layout: int) -> None:
        """Ask for a manual switch at the next step or reset."""
        self.requested[lane] = layout
        self.alert[lane] = 0
