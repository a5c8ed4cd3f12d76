"""Recognises a world that has been met before, by how well each remembered one predicts it.

A *context* is a table of how often each (observation, action) led to each outcome, and what
that paid. Transitions are told apart as `auto` does it, and hashed into tables of fixed size. The
last context collects the evidence under trial.
"""

import math
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.discrete.model import keys_of

CELLS = 8192
MOST_COUNT = 30_000  # two counts add up within 16 bits
#: No outcome or reward is taken to be rarer than this.
LEAST_CHANCE = 0.003
#: A context's odds weigh as much as this many of the trial's own tries.
PRIOR_TRIES = 16.0
#: An outcome that the trial expects this many times more than a context does contradicts it.
CONTRADICTING_ODDS = 15.0
#: A context contradicted this often in a trial is not the present world.
MOST_CONTRADICTIONS = 3
#: Nor is one whose odds and rewards fit this many nats worse than the trial's own.
MOST_MISFIT = 10.0


@rule
def cells_of(steps: Steps, lane: int) -> tuple[int, int]:
    """The table cells of a lane's (observation, action), and of its whole transition."""
    situation, outcome = keys_of(steps, lane)
    return situation % CELLS, outcome % CELLS


@rule
class Contexts(NamedTuple):
    situations: PerLane  # [lane, cell, context]
    outcomes: PerLane
    surprise: PerLane  # [lane, context]: nats over the trial
    contradictions: PerLane
    misfit: PerLane  # [lane, context]: nats by which the trial's own odds and rewards fit better
    paid: PerLane  # [lane, cell, context] = rewards counted, their sum, and that of their squares
    overwritten: PerLane  # [lane, context]: whether it has ever been

    @classmethod
    def allocate(cls, lanes: int, capacity: int) -> "Contexts":
        situations, outcomes = np.zeros((2, lanes, CELLS, capacity + 1), np.uint16)
        surprise, contradictions, misfit = np.zeros((3, lanes, capacity))
        paid = np.zeros((lanes, CELLS, capacity + 1, 3), np.float32)
        overwritten = np.zeros((lanes, capacity + 1), bool)
        return cls(situations, outcomes, surprise, contradictions, misfit, paid, overwritten)

    def tally(self, lane: int, context: int, situation: int, outcome: int, reward: float) -> None:
        counts = self.situations[lane, situation, context], self.outcomes[lane, outcome, context]
        if max(counts) < MOST_COUNT:
            self.situations[lane, situation, context] += 1
            self.outcomes[lane, outcome, context] += 1
            paid = self.paid[lane, outcome, context]
            if math.isfinite(reward):
                paid[0] += 1
                paid[1] += reward
                paid[2] += reward * reward

    def reward_nats(self, lane: int, context: int, outcome: int, reward: float) -> float:
        """Half a reward's squared standard score, but at most what an outcome can cost."""
        paid = self.paid[lane, outcome, context]
        if paid[0] < 2 or not math.isfinite(reward):
            return 0.0
        mean, square = np.float64(paid[1]) / paid[0], np.float64(paid[2]) / paid[0]
        variance = max(square - mean * mean, 0.0) + LEAST_CHANCE * max(square, reward * reward)
        nats = (reward - mean) ** 2 / (2 * variance) if variance else 0.0
        return min(nats, -math.log(LEAST_CHANCE))

    def chance(self, lane: int, context: int, situation: int, outcome: int) -> float:
        return self.outcomes[lane, outcome, context] / (
            self.situations[lane, situation, context] + 1
        )

    def weigh(self, lane: int, known: int, situation: int, outcome: int, reward: float) -> None:
        """Hold a transition of the trial against the first `known` contexts."""
        trial = self.surprise.shape[1]
        expected = self.chance(lane, trial, situation, outcome)
        tries, own_nats = (
            self.situations[lane, situation, trial],
            self.reward_nats(lane, trial, outcome, reward),
        )
        for context in range(known):
            chance = self.chance(lane, context, situation, outcome)
            nats = self.reward_nats(lane, context, outcome, reward)
            self.surprise[lane, context] += nats - math.log(max(chance, LEAST_CHANCE))
            # Noise is rare in every context. Only a real difference repeats in the trial alone.
            if expected >= 0.5 and expected > CONTRADICTING_ODDS * chance:
                self.contradictions[lane, context] += 1
            if chance and self.situations[lane, situation, context] >= PRIOR_TRIES:
                own = (self.outcomes[lane, outcome, trial] + PRIOR_TRIES * chance) / (
                    tries + PRIOR_TRIES
                )
                self.misfit[lane, context] += math.log(own / chance)
            if self.paid[lane, outcome, trial, 0] >= 2:
                self.misfit[lane, context] += nats - own_nats
        self.tally(lane, trial, situation, outcome, reward)

    def is_contradicted(self, lane: int, context: int) -> bool:
        return self.contradictions[lane, context] > MOST_CONTRADICTIONS

    def differs(self, lane: int, context: int) -> bool:
        return self.is_contradicted(lane, context) or self.misfit[lane, context] > MOST_MISFIT

    def file_trial(self, lane: int, context: int, overwrite: bool) -> None:
        """Move the trial's counts into a context, ready for the next trial."""
        self.overwritten[lane, context] |= overwrite
        trial = self.surprise.shape[1]
        for counts in (self.situations, self.outcomes):
            for cell in range(CELLS):
                kept = 0 if overwrite else counts[lane, cell, context]
                counts[lane, cell, context] = min(kept + counts[lane, cell, trial], MOST_COUNT)
                counts[lane, cell, trial] = 0
        for cell in range(CELLS):
            paid = self.paid[lane, cell]
            for part in range(3):
                paid[context, part] = paid[trial, part] + (0 if overwrite else paid[context, part])
                paid[trial, part] = 0
        for each in range(trial):
            self.misfit[lane, each] = 0.0
            self.surprise[lane, each] = self.contradictions[lane, each] = 0.0
