"""Recognises a world that has been met before, by how well each remembered one predicts it.

A *context* is a table of how often each (observation, action) led to each outcome. Transitions
are hashed into tables of fixed size, and the last context collects the evidence under trial.
"""

import math
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule
from gym_switchmaze.runtime.rng import MASK, scramble
from gym_switchmaze.runtime.steps import Steps

CELLS = 8192
MOST_COUNT = 30_000  # two counts add up within 16 bits
#: Predictions are clamped to this range. Above it, differences come from the policy, not the world.
LEAST_CHANCE, MOST_CHANCE = 0.003, 0.3
#: An outcome that the trial expects this many times more than a context does contradicts it.
CONTRADICTING_ODDS = 15.0


@rule
def cells_of(steps: Steps, lane: int) -> tuple[int, int]:
    """The table cells of a lane's (observation, action), and of its whole transition."""
    situation = scramble((scramble(steps.obs[lane] & MASK) + steps.action[lane] + 1) & MASK)
    outcome = scramble((situation + 2 * steps.next_obs[lane] + steps.terminated[lane]) & MASK)
    return situation % CELLS, outcome % CELLS


@rule
class Contexts(NamedTuple):
    situations: PerLane  # [lane, cell, context]
    outcomes: PerLane
    surprise: PerLane  # [lane, context]: nats over the trial
    contradictions: PerLane

    @classmethod
    def allocate(cls, lanes: int, capacity: int) -> "Contexts":
        situations, outcomes = np.zeros((2, lanes, CELLS, capacity + 1), np.uint16)
        return cls(situations, outcomes, *np.zeros((2, lanes, capacity)))

    def tally(self, lane: int, context: int, situation: int, outcome: int) -> None:
        counts = self.situations[lane, situation, context], self.outcomes[lane, outcome, context]
        if max(counts) < MOST_COUNT:
            self.situations[lane, situation, context] += 1
            self.outcomes[lane, outcome, context] += 1

    def chance(self, lane: int, context: int, situation: int, outcome: int) -> float:
        return self.outcomes[lane, outcome, context] / (
            self.situations[lane, situation, context] + 1
        )

    def weigh(self, lane: int, known: int, situation: int, outcome: int) -> None:
        """Hold a transition of the trial against the first `known` contexts."""
        trial = self.surprise.shape[1]
        expected = self.chance(lane, trial, situation, outcome)
        for context in range(known):
            chance = self.chance(lane, context, situation, outcome)
            self.surprise[lane, context] -= math.log(min(max(chance, LEAST_CHANCE), MOST_CHANCE))
            # Noise is rare in every context. Only a real difference repeats in the trial alone.
            if expected >= 0.5 and expected > CONTRADICTING_ODDS * chance:
                self.contradictions[lane, context] += 1
        self.tally(lane, trial, situation, outcome)

    def file_trial(self, lane: int, context: int, overwrite: bool) -> None:
        """Move the trial's counts into a context, ready for the next trial."""
        trial = self.surprise.shape[1]
        for counts in (self.situations, self.outcomes):
            for cell in range(CELLS):
                kept = 0 if overwrite else counts[lane, cell, context]
                counts[lane, cell, context] = min(kept + counts[lane, cell, trial], MOST_COUNT)
                counts[lane, cell, trial] = 0
        for each in range(trial):
            self.surprise[lane, each] = self.contradictions[lane, each] = 0.0
