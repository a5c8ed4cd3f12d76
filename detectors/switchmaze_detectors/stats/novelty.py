"""The chance that a context which was tried before gives an outcome that it never gave."""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule

#: Contexts are pooled in tiers by their tries: 1, 2-3, 4-7 and so on.
TIERS = 11
MOST_TRIES = 2**TIERS - 1
TIER_OF = np.log2(np.maximum(np.arange(MOST_TRIES + 1), 1)).astype(np.uint8)
#: Until its own counts say otherwise, a tier has FALL times fewer novelties than the one below...
FALL = 1.8
#: ...a belief that weighs as much as this many novelties.
PRIOR_NOVELTIES = 0.3
#: With this many novelties of its own, a tier ignores those below.
PLENTY = 8
#: While no context has had two outcomes, as if this many had: the world seems deterministic.
UNSEEN_NOVELTIES = 0.07


@rule
def tier_of(tries: int) -> int:
    return TIER_OF[min(tries, MOST_TRIES)]


@rule
def starts_tier(tries: int) -> bool:
    """Whether `tries` is 0 or a power of two."""
    return tries & (tries - 1) == 0


@rule
class Novelty(NamedTuple):
    tries: PerLane  # [lane, tier]
    novelties: PerLane  # [lane, tier]
    total: PerLane  # novelties in all tiers
    contexts: PerLane

    @classmethod
    def allocate(cls, lanes: int) -> "Novelty":
        return cls(*np.zeros((2, lanes, TIERS)), *np.zeros((2, lanes), np.int64))

    def count_tries(self, lane: int, tries: int) -> None:
        """Call when `starts_tier`. Half of a tier's tries count on entering it, half on leaving."""
        self.contexts[lane] += not tries
        self.tries[lane, tier_of(tries)] += tries / 2
        self.tries[lane, tier_of(tries // 2)] += tries // 2 / 2

    def count_novelty(self, lane: int, tries: int) -> None:
        self.novelties[lane, tier_of(tries)] += 1
        self.total[lane] += 1

    def chance(self, lane: int, tries: int, steps: int) -> float:
        """After that many `tries` of the context, and `steps` in all."""
        own = tier_of(tries)
        odds = 1.0
        for tier in range(own if self.novelties[lane, own] >= PLENTY else 0, own + 1):
            expected = self.tries[lane, tier] + PRIOR_NOVELTIES * FALL * odds
            odds = expected / (self.novelties[lane, tier] + PRIOR_NOVELTIES)
        return 1 / odds if self.total[lane] else min(1 / odds, UNSEEN_NOVELTIES / steps)

    def ambiguity(self, lane: int) -> float:
        """How many outcomes a context has beyond its first, on average."""
        return self.total[lane] / self.contexts[lane]

    def restart(self, lane: int) -> None:
        self.total[lane] = self.contexts[lane] = 0
        for tier in range(TIERS):
            self.tries[lane, tier] = self.novelties[lane, tier] = 0
