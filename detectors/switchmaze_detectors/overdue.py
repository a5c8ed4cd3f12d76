"""`overdue`: alarms while an episode is still running, once it has gone on for too long."""

import math
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.budget import BudgetDetector, Siren
from switchmaze_detectors.stats.peaks import Peaks

NEVER = 2**60
BLOCK_STEPS = 250
#: After an overdue episode, this many more belong to the same alarm.
ECHO_EPISODES = 10


@rule
class OverdueState(NamedTuple):
    restarted: PerLane  # the time at which learning began
    overdue_at: PerLane  # the length at which the running episode becomes overdue
    longest: PerLane  # of the episodes in the open block
    echoes_left: PerLane  # episodes
    peaks: Peaks  # of the logarithm of the length, whose own tail is heavier than Gumbel's
    siren: Siren

    @classmethod
    def allocate(cls, lanes: int, steps_per_alarm: float, siren: Siren) -> "OverdueState":
        return cls(
            restarted=np.zeros(lanes, np.int64),
            overdue_at=np.full(lanes, NEVER),
            longest=np.zeros(lanes, np.int64),
            echoes_left=np.zeros(lanes, np.int64),
            peaks=Peaks.allocate(
                lanes,
                steps_per_alarm,
                memory=20,
                margin=0.15,
                tail=0.85,
                caution=10.0,
                certainty=1.0,
            ),
            siren=siren,
        )

    def update(self, steps: Steps) -> None:
        late = False
        for lane in range(steps.active[0]):  # vectorises
            late |= steps.episode_length(lane) == self.overdue_at[lane]
            due = math.inf if self.overdue_at[lane] == NEVER else self.overdue_at[lane]
            steps.passes(lane, steps.episode_length(lane), due)
        for lane in range(steps.active[0] if late else 0):
            if steps.episode_length(lane) == self.overdue_at[lane] and not self.echoes_left[lane]:
                self.siren.sound(steps, lane, steps.episode_length(lane))
        for index in range(steps.ended_count[0]):
            self.learn_length(steps, steps.ended[index])

    def learn_length(self, steps: Steps, lane: int) -> None:
        peaks, length = self.peaks, steps.episode_length(lane)
        if length < self.overdue_at[lane]:
            self.echoes_left[lane] = max(self.echoes_left[lane] - 1, 0)
        elif self.echoes_left[lane] and math.log(length) > peaks.sure[lane]:
            self.relearn(steps, lane)  # long episodes are the new normal
            return
        else:
            self.echoes_left[lane] = ECHO_EPISODES
        self.longest[lane] = max(self.longest[lane], length)
        age = steps.time[lane] - self.restarted[lane]
        if age - peaks.opened[lane] >= BLOCK_STEPS:
            peaks.note(lane, min(math.log(self.longest[lane]), peaks.sure[lane]))
            peaks.close_block(lane, age)
            self.longest[lane] = 0
            self.overdue_at[lane] = int(min(math.exp(peaks.limit[lane]), NEVER)) + 1

    def relearn(self, steps: Steps, lane: int) -> None:
        self.restarted[lane] = steps.time[lane]
        self.overdue_at[lane] = NEVER
        self.longest[lane] = self.echoes_left[lane] = 0
        self.peaks.restart(lane)


class Overdue(BudgetDetector):
    """Learns how long episodes last, and alarms as soon as one runs far past that.

    It reads no observations, rewards or weights. It assumes that a long episode is a bad one.

    Parameters
    ----------
    false_alarms_per_10k
        The alarms that you accept in 10,000 steps of a world that does not change, from 1e-6 to
        100. A larger budget gives earlier alarms.

    Examples
    --------
    >>> from gym_switchmaze import Transition
    >>> detector, ends = Overdue(), range(20, 8001, 20)  # then an episode that never ends
    >>> [t for t in range(1, 9000) if detector.update(Transition(0, 0, 0.0, 0, t in ends, False))]
    [8025]

    References
    ----------
    Ours; docs/detectors.md.
    """

    name = "overdue"

    def allocate(self, lanes: int, weight_count: int) -> OverdueState:
        return OverdueState.allocate(lanes, self.steps_per_false_alarm, Siren.allocate(lanes))
