"""When to distrust the map: after changes, and now and then for a shortcut out of sight.

Rechecking every T episodes costs about 1/T an episode, and leaves a shortcut unused for T/2. If
shortcuts are as rare as one in the run so far, the best T grows as the root of the run's length.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from gym_switchmaze.rules import PerLane, rule
from switchmaze_agents.mapper.chart import CHANGED, WALL, Chart

#: The kinds of recheck: of the walls that were once free, and of all.
CHANGEABLE, ALL = range(2)
MARKS = (WALL | CHANGED, WALL)
#: By kind: T over the root of the episodes so far.
PACES = (0.5, 4.0)
#: By kind: T is at least this many times the episodes that the last recheck took.
RESTS = (10, 30)
#: The same, for the recheck of all walls that follows any change seen.
REST_AFTER_CHANGE = 10
#: This many changed cells, in about so many steps, mean a new maze or a moved start.
NEW_MAZE_CHANGES, NEW_MAZE_STEPS = 12, 50


@rule
class Rechecks(NamedTuple):
    episodes: PerLane
    waited: PerLane  # [kind]: episodes since the last recheck
    spent: PerLane  # [kind]: the first of them, for as long as each tried a route in doubt
    change_seen: PerLane  # since the last recheck of all walls
    recent_changes: PerLane  # a fading count

    @classmethod
    def allocate(cls, lanes: int) -> Self:
        return cls(
            episodes=np.zeros(lanes, np.int64),
            waited=np.zeros((lanes, len(MARKS)), np.int64),
            spent=np.zeros((lanes, len(MARKS)), np.int64),
            change_seen=np.zeros(lanes, bool),
            recent_changes=np.zeros(lanes),
        )

    def note_changes(self, chart: Chart, lane: int, changes: int) -> None:
        """Count the cells that a step found changed. After very many, no map beats the old one."""
        self.change_seen[lane] |= changes > 0
        self.recent_changes[lane] += changes - self.recent_changes[lane] / NEW_MAZE_STEPS
        if self.recent_changes[lane] > NEW_MAZE_CHANGES:
            self.recent_changes[lane] = 0.0
            chart.wipe(lane)
        elif self.recent_changes[lane] < 1e-9:  # subnormal numbers are slow
            self.recent_changes[lane] = 0.0

    def count_episode(self, lane: int, hopeful: bool) -> None:
        self.episodes[lane] += 1
        for kind in range(len(MARKS)):
            # Charging a recheck for later trials too could put the next one off for ever.
            self.spent[lane, kind] += hopeful and self.spent[lane, kind] == self.waited[lane, kind]
            self.waited[lane, kind] += 1

    def recheck_if_due(self, chart: Chart, lane: int) -> None:
        for kind in range(ALL, -1, -1):
            waited, spent = self.waited[lane, kind], self.spent[lane, kind]
            interval = max(PACES[kind] * math.sqrt(self.episodes[lane]), RESTS[kind] * spent)
            if kind == ALL and self.change_seen[lane]:
                interval = REST_AFTER_CHANGE * spent
            if waited >= interval:
                self.recheck(chart, lane, kind)

    def recheck(self, chart: Chart, lane: int, kind: int) -> None:
        chart.doubt(lane, MARKS[kind])
        for included in range(kind + 1):
            self.waited[lane, included] = self.spent[lane, included] = 0
        if kind == ALL:
            self.change_seen[lane] = False
