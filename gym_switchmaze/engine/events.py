"""The ground truth that rules write down as they run, and the record of switches read from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gym_switchmaze.maze.layout import Layout
from gym_switchmaze.rules import Array, PerLane, rule

# The kinds of event, and what their two values hold.
SWITCH = 0  # the new phase, episodes so far
MET = 1  # nothing: the step is the first whose outcome the last switch changed
EPISODE = 2  # whether it terminated, its return
ALARM = 3  # the detector, the estimated age of the change


class Switch(NamedTuple):
    """A switch that really happened.

    Attributes
    ----------
    step, episode
        Steps and episodes completed before it; step `step + 1` is the first in the new world.
    layout, shortest_path
        The index of the new phase, or of the layout if there are no phases; and the length of its
        shortest path, which is 0 off the maze.
    floor
        Steps until the old world would first have given another outcome; None if it has not
        yet, or if the switch can have no floor.

    Examples
    --------
    >>> Switch(step=1000, episode=20, layout=1, shortest_path=16, floor=3).floor
    3

    References
    ----------
    docs/scoring.md.
    """

    step: int
    episode: int
    layout: int
    shortest_path: int
    floor: int | None


@rule
class Log(NamedTuple):
    used: PerLane
    rows: PerLane  # [lane, event] = kind, step, two values

    @classmethod
    def allocate(cls, lanes: int, capacity: int) -> "Log":
        return cls(np.zeros(lanes, np.int64), np.zeros((lanes, capacity, 4)))

    def add(self, lane: int, kind: int, step: int, first: float, second: float) -> None:
        row = self.used[lane]
        self.used[lane] = row + 1
        self.rows[lane, row, 0] = kind
        self.rows[lane, row, 1] = step
        self.rows[lane, row, 2] = first
        self.rows[lane, row, 3] = second


def drain(log: Log, lane: int) -> Array:
    """Remove and return a lane's events."""
    rows = log.rows[lane, : log.used[lane]].copy()
    log.used[lane] = 0
    return rows


class SwitchRecord:
    """One lane's switches since its last rewind."""

    def __init__(self) -> None:
        self.switches: list[Switch] = []
        #: Grows with each switch and floor, so that a reader can poll it.
        self.news = 0

    def add(self, rows: Array, layouts: Sequence[Layout]) -> None:
        """Read drained events."""
        switches = self.switches
        for kind, step, layout, episode in rows[rows[:, 0] <= MET].astype(np.int64).tolist():
            if kind == SWITCH:
                switches.append(Switch(step, episode, layout, layouts[layout].shortest_path, None))
            else:
                switches[-1] = switches[-1]._replace(floor=step - switches[-1].step)
            self.news += 1


def switches_in(events: Array, layouts: Sequence[Layout]) -> tuple[Switch, ...]:
    record = SwitchRecord()
    record.add(events, layouts)
    return tuple(record.switches)
