"""Page's cumulative sum, for evidence whose usual rate is unknown."""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule

#: The usual rate is an average over about this share of the time since the last restart...
MEMORY_SHARE = 0.25
#: ...and at most this many ticks.
LONGEST_MEMORY = 2400.0


@rule
class Cusum(NamedTuple):
    """Adds up evidence, and each tick loses `slack` plus `toll` times the usual rate."""

    slack: float
    toll: float
    level: PerLane
    usual: PerLane  # evidence a tick
    latest: PerLane  # the tick of the last `add`
    onset: PerLane  # the last tick that found the level at zero

    @classmethod
    def allocate(cls, lanes: int, slack: float, toll: float) -> "Cusum":
        return cls(slack, toll, *np.zeros((2, lanes)), *np.zeros((2, lanes), np.int64))

    def add(self, lane: int, tick: int, evidence: float) -> float:
        """Returns the new level. Ticks count from the last restart; skip any with no evidence."""
        level = self.level_at(lane, tick)
        elapsed = tick - self.latest[lane]
        self.latest[lane] = tick
        self.onset[lane] = self.onset[lane] if level else tick
        memory = min(tick * MEMORY_SHARE, LONGEST_MEMORY)
        self.usual[lane] = (self.usual[lane] * memory + evidence) / (memory + elapsed)
        self.level[lane] = level + evidence
        return level + evidence

    def level_at(self, lane: int, tick: int) -> float:
        loss = (tick - self.latest[lane]) * (self.slack + self.toll * self.usual[lane])
        return max(self.level[lane] - loss, 0.0)

    def ticks_rising(self, lane: int, tick: int) -> int:
        """For how many ticks the level has been above zero, this one included."""
        return tick - self.onset[lane] + 1

    def restart(self, lane: int) -> None:
        self.level[lane] = self.usual[lane] = 0.0
        self.latest[lane] = self.onset[lane] = 0
