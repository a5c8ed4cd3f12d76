"""`surprise`: alarms when transitions that the agent has never met come in a burst."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rng import scramble
from gym_switchmaze.rules import PerLane, rule
from switchmaze_detectors.budget import BudgetDetector
from switchmaze_detectors.steps import Steps


@rule
class SurpriseState(NamedTuple):
    threshold: float
    seen: PerLane
    rate: PerLane
    evidence: PerLane
    age: PerLane

    def update(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            key = scramble(
                scramble(steps.obs[lane] * 4 + steps.action[lane]) + steps.next_obs[lane]
            )
            slot = key % self.seen.shape[1]
            novel = not self.seen[lane, slot]
            self.seen[lane, slot] = True
            payout = 0.8 + 0.2 * novel / self.rate[lane]
            self.evidence[lane] = max(self.evidence[lane] * payout, 1.0)
            self.age[lane] = self.age[lane] + 1 if self.evidence[lane] > 1 else 0
            self.rate[lane] += 0.001 * (novel + 1e-4 - self.rate[lane])
            if self.evidence[lane] > self.threshold:
                steps.raise_alarm(lane, self.age[lane])
                self.evidence[lane] = self.rate[lane] = 1.0
                for slot in range(self.seen.shape[1]):
                    self.seen[lane, slot] = False


@dataclass(eq=False, kw_only=True)
class Surprise(BudgetDetector):
    """Learns what follows each observation and action, and alarms when that stops holding."""

    name = "surprise"
    uses_symbols = True

    def allocate(self, lanes: int, weight_count: int) -> SurpriseState:
        seen = np.zeros((lanes, 2**15), bool)
        return SurpriseState(
            self.steps_per_false_alarm, seen, *np.ones((2, lanes)), np.zeros(lanes, np.int64)
        )
