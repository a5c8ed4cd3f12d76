"""`overdue`: alarms while an episode is still running, once it has gone on for too long."""

import math
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule
from switchmaze_detectors.budget import BudgetDetector, Siren
from switchmaze_detectors.peaks import Peaks
from switchmaze_detectors.steps import Steps

BLOCK_STEPS = 250
#: After an overdue episode, this many more belong to the same alarm.
ECHO_EPISODES = 10


@rule
class OverdueState(NamedTuple):
    restarted: PerLane  # the time at which learning began
    allowed: PerLane  # the length beyond which the running episode is overdue
    echoes_left: PerLane  # episodes
    peaks: Peaks  # of the logarithm of the length, whose own tail is heavier than Gumbel's
    siren: Siren

    @classmethod
    def allocate(cls, lanes: int, steps_per_alarm: float, siren: Siren) -> "OverdueState":
        return cls(
            restarted=np.zeros(lanes, np.int64),
            allowed=np.full(lanes, math.inf),
            echoes_left=np.zeros(lanes, np.int64),
            peaks=Peaks.allocate(
                lanes, steps_per_alarm, margin=0.1, tail=0.9, caution=4.0, certainty=1.0
            ),
            siren=siren,
        )

    def update(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            if steps.episode_length(lane) > self.allowed[lane]:
                self.allowed[lane] = math.inf
                if not self.echoes_left[lane]:
                    self.siren.sound(steps, lane, steps.episode_length(lane))
        for index in range(steps.ended_count[0]):
            self.learn_length(steps, steps.ended[index])

    def learn_length(self, steps: Steps, lane: int) -> None:
        peaks, size = self.peaks, math.log(steps.episode_length(lane))
        if self.echoes_left[lane] and size > peaks.sure[lane]:  # long episodes are the new normal
            self.relearn(steps, lane)
            return
        overdue = size > peaks.limit[lane]
        self.echoes_left[lane] = ECHO_EPISODES if overdue else max(self.echoes_left[lane] - 1, 0)
        peaks.note(lane, min(size, peaks.sure[lane]))
        age = steps.time[lane] - self.restarted[lane]
        if age - peaks.opened[lane] >= BLOCK_STEPS:
            peaks.close_block(lane, age)
        self.allowed[lane] = math.exp(peaks.limit[lane])

    def relearn(self, steps: Steps, lane: int) -> None:
        self.restarted[lane] = steps.time[lane]
        self.allowed[lane] = math.inf
        self.echoes_left[lane] = 0
        self.peaks.restart(lane)


class Overdue(BudgetDetector):
    """Learns how long episodes last, and alarms as soon as one runs far past that.

    It reads no observations, rewards or weights. It assumes that a long episode is a bad one.
    """

    name = "overdue"

    def allocate(self, lanes: int, weight_count: int) -> OverdueState:
        return OverdueState.allocate(lanes, self.steps_per_false_alarm, Siren.allocate(lanes))
