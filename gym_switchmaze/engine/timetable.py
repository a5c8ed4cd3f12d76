"""The schedule as a rule, for the maze and for `Switching` alike."""

import math
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime.rng import Purpose, stream, uniform
from gym_switchmaze.scenario.schedule import Schedule

NEVER = 2**62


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
    ramp: int
    clock: PerLane
    began: PerLane  # the clock value of the latest switch
    due: PerLane  # the clock value of the next switch
    passed: PerLane  # scheduled switches so far
    stream: PerLane

    @classmethod
    def allocate(cls, schedule: Schedule, lanes: int, shared: bool) -> "Timetable":
        on_steps = schedule.clock == "steps"
        return cls(
            np.array([*schedule.switch_at, NEVER]),
            schedule.switch_every,
            schedule.switch_rate,
            schedule.start_at,
            int(on_steps),
            int(shared),
            int(on_steps and not shared),
            max(schedule.ramp, 1),
            *np.zeros((5, lanes), np.int64),
        )

    def seed(self, lanes: Any, seeds: Any) -> None:
        self.stream[lanes] = stream(seeds, Purpose.SCHEDULE)

    def resuming(self, running: Array) -> Array:
        """Each lane's `start_at` for going on elsewhere, with no episode or switch lost.

        Resuming ends the `running` episodes, so they count. The clock waits at a switch to be made.
        """
        ticks = running & (not self.on_steps)
        clocks = np.add(self.clock, ticks.sum() if self.shared else ticks)
        return np.minimum(clocks, max(self.due) if self.shared else self.due)

    def rewind(self, lane: int) -> None:
        """A switch due right at `start_at` is still to come, so that resuming there shows it."""
        self.clock[lane] = self.start_at
        self.passed[lane] = max(self.start_at - 1, 0) // self.period if self.period else 0
        self.due[lane] = self.passed[lane] * self.period
        self.began[lane] = self.due[lane] if self.passed[lane] else -self.ramp
        self.plan_next(lane)
        while self.due[lane] < self.start_at:
            self.pass_switch(lane)

    def pass_switch(self, lane: int) -> None:
        self.passed[lane] += 1
        self.began[lane] = self.due[lane]
        self.plan_next(lane)

    def ramp_share(self, lane: int) -> float:
        """How much of the latest change is in force. Its first tick has some, and its last all."""
        return min((self.clock[lane] - self.began[lane] + 1) / self.ramp, 1.0)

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
