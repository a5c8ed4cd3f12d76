"""What our detectors share: a budget of false alarms, and one alarm for one change."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.detector import Detector

#: Evidence that comes less than this many steps after the last belongs to the same alarm.
ECHO_STEPS = 300
#: A detector forgets what it has learned only on evidence that chance gives at most once in this
#: many steps. Otherwise a generous budget would keep it forever relearning, and so slow.
SURE_STEPS = 20_000.0


@rule
class Siren(NamedTuple):
    quiet_until: PerLane

    @classmethod
    def allocate(cls, lanes: int) -> "Siren":
        return cls(np.zeros(lanes, np.int64))

    def sound(self, steps: Steps, lane: int, age: int) -> None:
        """Raise an alarm, unless it would echo the last one."""
        if steps.time[lane] >= self.quiet_until[lane]:
            steps.raise_alarm(lane, age)
        self.quiet_until[lane] = steps.time[lane] + ECHO_STEPS


@dataclass(eq=False, kw_only=True)
class BudgetDetector(Detector):
    """Aims for at most `false_alarms_per_10k` alarms in 10,000 steps of an unchanging world."""

    false_alarms_per_10k: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        self.false_alarms_per_10k = checks.real(
            "false_alarms_per_10k", self.false_alarms_per_10k, 1e-6, 100
        )

    @property
    def steps_per_false_alarm(self) -> float:
        return 10_000 / self.false_alarms_per_10k
