"""Pools the evidence of new outcomes that have come every time since they first did.

A look-alike state also gives a context a new outcome, but the old one returns with the old state.
So the evidence does not fade with time: it stands until the context gives anything else.
"""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule
from switchmaze_detectors.stats.tally import Tally

#: At most this many takeovers stand at once. The weakest makes room.
SEATS = 8


@rule
class Takeovers(NamedTuple):
    context: PerLane  # [lane, seat]: its key
    tag: PerLane  # of the new transition
    onset: PerLane
    nats: PerLane  # 0 in a free seat

    @classmethod
    def allocate(cls, lanes: int) -> "Takeovers":
        context, tag, onset = np.zeros((3, lanes, SEATS), np.int64)
        return cls(context, tag, onset, np.zeros((lanes, SEATS)))

    def retract_ended(self, lane: int, contexts: Tally) -> None:
        for seat in range(SEATS):
            if contexts.peek(lane, self.context[lane, seat]).last != self.tag[lane, seat]:
                self.nats[lane, seat] = 0.0

    def add(self, lane: int, context: int, tag: int, onset: int, nats: float) -> tuple[float, int]:
        """Returns the evidence of all that stand, and their earliest onset."""
        own = 0
        for seat in range(SEATS):
            if self.tag[lane, seat] == tag:
                own = seat
                break
            if self.nats[lane, seat] < self.nats[lane, own]:
                own = seat
        if self.tag[lane, own] != tag or not self.nats[lane, own]:
            self.context[lane, own], self.tag[lane, own] = context, tag
            self.onset[lane, own], self.nats[lane, own] = onset, 0.0
        self.nats[lane, own] += nats
        total = 0.0
        for seat in range(SEATS):
            if self.nats[lane, seat]:
                total += self.nats[lane, seat]
                onset = min(onset, self.onset[lane, seat])
        return total, onset

    def restart(self, lane: int) -> None:
        for seat in range(SEATS):
            self.nats[lane, seat] = 0.0
