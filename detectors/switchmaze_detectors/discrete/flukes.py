"""Counts the alarms that were set off by a one-off, such as a very rare slip.

A single contradiction is enough for an alarm in a world that has seemed deterministic, and the
alarm wipes the model. Without a record that outlives it, every rare slip would alarm again.
"""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule

#: An outcome that does not come back in this many tries of its context was a fluke.
TRIAL_TRIES = 8
NOBODY = -1


@rule
class Flukes(NamedTuple):
    context: PerLane  # the keys of the transition on trial
    transition: PerLane
    proven: PerLane

    @classmethod
    def allocate(cls, lanes: int) -> "Flukes":
        context, transition = np.full((2, lanes), NOBODY)
        return cls(context, transition, np.zeros(lanes, np.int64))

    def suspect(self, lane: int, context: int, transition: int) -> None:
        """Put a transition on trial, as the model is wiped."""
        self.context[lane], self.transition[lane] = context, transition

    def judge(self, lane: int, context: int, transition: int, tries: int) -> None:
        """See a transition, whose context has had `tries` earlier ones since the wipe."""
        if context == self.context[lane]:
            came_back = transition == self.transition[lane]
            if came_back or tries + 1 == TRIAL_TRIES:
                self.proven[lane] += not came_back
                self.context[lane] = NOBODY
