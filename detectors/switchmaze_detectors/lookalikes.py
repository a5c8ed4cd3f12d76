"""Remembers, across a wipe of the model, the transitions that took turns with others.

Where two states look alike, one context has several true outcomes. An agent that is stuck after a
change may meet only one of them for a long time, and the other's return is then little news.
"""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule
from switchmaze_detectors.tally import Tally

#: A transition took turns if it came in this many separate runs.
RUNS = 3
#: It is remembered through this many wipes.
WIPES = 8


@rule
class Lookalikes(NamedTuple):
    wipes_left: PerLane  # [lane, a transition's tag modulo the width]

    @classmethod
    def allocate(cls, lanes: int, width: int) -> "Lookalikes":
        return cls(np.zeros((lanes, width), np.uint8))

    def knows(self, lane: int, tag: int) -> bool:
        return self.wipes_left[lane, tag % self.wipes_left.shape[1]] > 0

    def salvage(self, lane: int, transitions: Tally) -> None:
        """Call just before the transitions are wiped."""
        wipes_left = self.wipes_left[lane]
        for place in range(len(wipes_left)):
            wipes_left[place] -= wipes_left[place] > 0
        for slot in range(transitions.words.shape[1]):
            entry = transitions.records[lane * transitions.words.shape[1] + slot]
            if entry.times - entry.repeats >= RUNS:
                wipes_left[entry.tag % len(wipes_left)] = WIPES
