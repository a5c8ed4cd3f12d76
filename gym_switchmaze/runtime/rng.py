"""Random streams that give the same numbers interpreted and compiled, one stream a lane.

The generator is SplitMix (Steele, Lea and Flood 2014) cut to 62 bits, so that Python's unbounded
integers and int64 agree. It has no branches, so it vectorises across lanes.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from gym_switchmaze.rules import Array, rule

MASK = 2**62 - 1
INCREMENT = 0x278DDE6E5FD29F05  # the odd number nearest 2**62 over the golden ratio


class Purpose(IntEnum):
    """Keeps the streams of one seed independent, so that changing one part disturbs no other."""

    NOISE = 1
    SCHEDULE = 2
    AGENT = 3


@rule
def scramble(bits: Any) -> Any:
    bits = ((bits ^ (bits >> 30)) * 0x3F58476D1CE4E5B9) & MASK
    bits = ((bits ^ (bits >> 27)) * 0x14D049BB133111EB) & MASK
    return bits ^ (bits >> 31)


@rule
def uniform(streams: Array, lane: int) -> float:
    """Advance a lane's stream and return a number in [0, 1)."""
    state = (streams[lane] + INCREMENT) & MASK
    streams[lane] = state
    return (scramble(state) >> 9) * 2.0**-53


def upcoming(state: int, count: int) -> Iterator[tuple[int, float]]:
    """A stream's next numbers, each with the state that it leaves, all drawn at once."""
    states = state + INCREMENT * np.arange(count, dtype=np.int64)
    numbers: Any = uniform(states, ...)  # type: ignore[arg-type]
    return zip(states.data, numbers.data, strict=True)


def stream(seed: Any, purpose: Purpose) -> Any:
    """The first state of a stream, for one seed or an int64 array of them."""
    return scramble((scramble(seed & MASK) + int(purpose) * 2**56) & MASK)
