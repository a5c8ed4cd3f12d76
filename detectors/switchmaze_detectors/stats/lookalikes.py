"""Remembers, across a wipe of the model, the transitions that took turns with others.

Where two states look alike, one context has several true outcomes. An agent that is stuck after a
change may meet only one of them for a long time, and the other's return is then little news.
In the first episodes after a wipe, the same goes for every transition met before it.
"""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule
from switchmaze_detectors.stats.tally import Tally

#: A transition took turns if it came in this many separate runs.
RUNS = 3
#: It is remembered through this many wipes.
WIPES = 8
#: Any other transition is remembered for this many episodes.
EPISODES = 30


@rule
class Lookalikes(NamedTuple):
    wipes_left: PerLane  # [lane, a transition's tag modulo the width]: 1 for those others
    episodes: PerLane  # since the last wipe

    @classmethod
    def allocate(cls, lanes: int, width: int) -> "Lookalikes":
        return cls(np.zeros((lanes, width), np.uint8), np.zeros(lanes, np.int64))

    def knows(self, lane: int, tag: int) -> bool:
        settled = self.episodes[lane] >= EPISODES
        return self.wipes_left[lane, tag % self.wipes_left.shape[1]] > int(settled)

    def salvage(self, lane: int, transitions: Tally) -> None:
        """Call just before the transitions are wiped."""
        self.episodes[lane] = 0
        wipes_left = self.wipes_left[lane]
        for place in range(len(wipes_left)):
            wipes_left[place] -= wipes_left[place] > 0
        for slot in range(transitions.words.shape[1]):
            entry = transitions.records[lane * transitions.words.shape[1] + slot]
            if entry.times:
                place = entry.tag % len(wipes_left)
                took_turns = entry.times - entry.repeats >= RUNS
                wipes_left[place] = WIPES + 1 if took_turns else max(wipes_left[place], 1)
