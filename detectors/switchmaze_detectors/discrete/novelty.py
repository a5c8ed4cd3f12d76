"""The odds against a context that was tried before giving an outcome that it never gave."""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule

#: Contexts are pooled in tiers by their tries: 1, 2-3, 4-7 and so on.
TIERS = 11
MOST_TRIES = 2**TIERS - 1
TIER_OF = np.log2(np.maximum(np.arange(MOST_TRIES + 1), 1)).astype(np.uint8)
#: A tier is taken to have half the novelties of the one below, a belief worth this many of its own.
PRIOR_NOVELTIES = 0.3
#: A world in which no context has had two outcomes seems deterministic, as if this many had.
UNSEEN_NOVELTIES = 0.05


@rule
class Novelty(NamedTuple):
    tries: PerLane  # [lane, tier]
    novelties: PerLane  # [lane, tier]
    doubts: PerLane  # novelties before the last restart, beside the one that may have caused it

    @classmethod
    def allocate(cls, lanes: int) -> "Novelty":
        tries, novelties = np.zeros((2, lanes, TIERS))
        return cls(tries, novelties, np.zeros(lanes))

    def see(self, lane: int, tries: int, is_new: bool, ticks: int) -> float:
        """Count an outcome of a context with that many tries. Returns the odds if new, else 0."""
        own, odds = TIER_OF[min(tries, MOST_TRIES)], 1.0 * is_new
        for tier in range(own + 1 if is_new else 0):
            expected = self.tries[lane, tier] + PRIOR_NOVELTIES * 2 * odds
            odds = expected / (self.novelties[lane, tier] + PRIOR_NOVELTIES)
        if is_new:  # what better-tried contexts do, these can do too
            expected = self.tries[lane, own:].sum() + PRIOR_NOVELTIES * odds
            odds = min(odds, expected / (self.novelties[lane, own:].sum() + PRIOR_NOVELTIES))
            if own and not (self.total(lane) or self.doubts[lane]):
                odds = max(odds, ticks / UNSEEN_NOVELTIES)
        self.tries[lane, own] += 1
        self.novelties[lane, own] += is_new
        return odds

    def total(self, lane: int) -> float:
        return self.novelties[lane].sum()

    def restart(self, lane: int) -> None:
        self.doubts[lane] = max(self.total(lane) - 1, 0)
        for tier in range(TIERS):
            self.tries[lane, tier] = self.novelties[lane, tier] = 0
