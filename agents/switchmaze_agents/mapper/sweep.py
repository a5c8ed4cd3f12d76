"""The search for the goal: where it was, and the cells ruled out since."""

from typing import NamedTuple, Self

import numpy as np

from gym_switchmaze.rules import PerLane, rule

NOWHERE = -1
REMEMBERED_GOALS = 4


@rule
class Sweep(NamedTuple):
    goals: PerLane  # the latest first, then NOWHERE
    number: PerLane  # from 1 to 255
    ruled_out_in: PerLane  # [cell]: a sweep's number, which saves clearing this for each one
    progressed: PerLane  # whether this episode has ruled out a cell

    @classmethod
    def allocate(cls, lanes: int, cells: int) -> Self:
        return cls(
            np.full((lanes, REMEMBERED_GOALS), NOWHERE),
            np.ones(lanes, np.int64),
            np.zeros((lanes, cells), np.uint8),
            np.zeros(lanes, bool),
        )

    def restart(self, lane: int) -> None:
        self.number[lane] = self.number[lane] % 255 + 1
        if self.number[lane] == 1:
            self.ruled_out_in[lane] = 0

    def may_be_goal(self, lane: int, cell: int) -> bool:
        return self.ruled_out_in[lane, cell] != self.number[lane]

    def rule_out(self, lane: int, cell: int) -> None:
        self.progressed[lane] |= self.may_be_goal(lane, cell)
        self.ruled_out_in[lane, cell] = self.number[lane]

    def expected_goal(self, lane: int) -> int:
        """The latest goal that is not ruled out, or NOWHERE."""
        for index in range(REMEMBERED_GOALS):
            goal = self.goals[lane, index]
            if goal == NOWHERE or self.may_be_goal(lane, goal):
                return goal
        return NOWHERE

    def note_goal(self, lane: int, cell: int) -> None:
        carried = cell
        for index in range(REMEMBERED_GOALS):
            carried, self.goals[lane, index] = self.goals[lane, index], carried
            if carried == cell:
                break
        self.restart(lane)
