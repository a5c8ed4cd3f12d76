"""Each lane's odds and rewards, as phases and ramps move them."""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.scenario.phases import NUMBERS
from gym_switchmaze.scenario.settings import Settings


@rule
class Odds(NamedTuple):
    slip: float
    sensor_noise: float
    goal_reward: float
    step_reward: float
    bump_reward: float


@rule
class Phases(NamedTuple):
    numbers: Array  # [phase][field of Odds]
    moves: Array  # [phase][action]
    odds_kinds: Array  # by phase
    now: PerLane  # [lane][field of Odds]
    before: PerLane  # the same, just before the latest switch

    @classmethod
    def allocate(cls, settings: Settings, lanes: int) -> "Phases":
        phases = settings.phase_values
        return cls(
            np.array([phase[: len(NUMBERS)] for phase in phases], np.float64),
            np.array([phase.action_map for phase in phases]),
            np.array(settings.odds_kinds),
            *np.zeros((2, lanes, len(NUMBERS) if settings.phases else 0)),
        )

    def leave(self, lane: int) -> None:
        for field in range(len(self.now[lane])):
            self.before[lane][field] = self.now[lane][field]

    def approach(self, lane: int, phase: int, share: float) -> None:
        for field in range(len(self.now[lane])):
            old, new = self.before[lane][field], self.numbers[phase][field]
            self.now[lane][field] = new if share == 1 else old + share * (new - old)


@rule
def odds_in(row: Array) -> Odds:
    return Odds(row[0], row[1], row[2], row[3], row[4])
