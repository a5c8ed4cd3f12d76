"""Bets on an outcome, each with a mean of 1 over the *bag* of its context's outcomes.

A context's record is its *row*, and a transition's its *entry*. A bag includes the new outcome.
"""

import math
from typing import Any

import numpy as np

from gym_switchmaze.rules import rule

#: In tries of the context: what counts as recent, for a sudden change and for a slight one.
QUICK_MEMORY, SLOW_MEMORY = 4.0, 64.0
#: The shift of a reward that is bet on, in standard deviations.
REWARD_STAKE = 0.3
#: Rewards whose relative variance is below this differ only by rounding.
ROUNDING = 1e-12

#: `flatness` and `sharpness` are the sums of the entries' counts to the powers 3/4 and 3/2.
ROW = {
    "held": np.int32,
    "quick": np.float32,
    "slow": np.float32,
    "flatness": float,
    "sharpness": float,
}
#: `quick` and `slow` are fading counts, as of when the row `held` as many as `seen`.
ENTRY = {"held": np.int32, "seen": np.int32, "quick": np.float32, "slow": np.float32}
REWARDS = {"average": float, "scatter": float}


@rule
def bet_on_outcome(row: Any, entry: Any) -> tuple[float, float, float, float]:
    """Add an outcome. Returns the bets that odds flatten, sharpen, and follow each memory."""
    tries = float(row.held)
    count = min(float(entry.held), tries)  # a full table may have dropped the row
    row.held, entry.held = tries + 1, count + 1
    if count == tries and not row.flatness:
        return 1.0, 1.0, 1.0, 1.0
    if not row.flatness:  # the sums begin with a context's second kind of outcome
        row.flatness, row.sharpness = tries**0.75, tries**1.5
        row.quick, row.slow = unbroken(tries, QUICK_MEMORY), unbroken(tries, SLOW_MEMORY)
    if count and not entry.seen:
        entry.seen = count
        entry.quick, entry.slow = unbroken(count, QUICK_MEMORY), unbroken(count, SLOW_MEMORY)
    old_root, root = math.sqrt(count), math.sqrt(count + 1)
    row.flatness += root * math.sqrt(root) - old_root * math.sqrt(old_root)
    row.sharpness += (count + 1) * root - count * old_root
    quick, slow, gap = np.float64(entry.quick), np.float64(entry.slow), tries - entry.seen
    if gap > 0:
        quick *= math.exp(gap * math.log(1 - 1 / QUICK_MEMORY))
        slow *= math.exp(gap * math.log(1 - 1 / SLOW_MEMORY))
    rarity = (tries + 1) / (count + 1)
    bets = (
        (tries + 1) / (math.sqrt(root) * row.flatness),
        (tries + 1) * root / row.sharpness,
        (quick * rarity + QUICK_MEMORY) / (np.float64(row.quick) + QUICK_MEMORY),
        (slow * rarity + SLOW_MEMORY) / (np.float64(row.slow) + SLOW_MEMORY),
    )
    entry.seen = tries + 1
    entry.quick, row.quick = faded(quick, QUICK_MEMORY), faded(row.quick, QUICK_MEMORY)
    entry.slow, row.slow = faded(slow, SLOW_MEMORY), faded(row.slow, SLOW_MEMORY)
    return bets


@rule
def faded(count: float, memory: float) -> float:
    """A fading count, after one more occurrence."""
    return np.float64(count) * (1 - 1 / memory) + 1


@rule
def unbroken(count: float, memory: float) -> float:
    """The fading count of that many occurrences in a row."""
    return memory * (1 - (1 - 1 / memory) ** count)


@rule
def bet_on_reward(record: Any, reward: float) -> tuple[float, float]:
    """Add a reward to a record that has counted it. Returns the bets on a rise and on a fall."""
    deviation = reward - record.average
    if not (deviation or record.scatter):
        return 1.0, 1.0
    record.average += deviation / record.held
    record.scatter += deviation * (reward - record.average) if record.held > 1 else 0.0
    variance = record.scatter / record.held
    if not ROUNDING * record.average * record.average < variance < math.inf:
        return 1.0, 1.0
    shift = REWARD_STAKE * (reward - record.average) / math.sqrt(variance)
    even = 1 + (shift * shift - REWARD_STAKE**2) / 2
    return even + shift, even - shift
