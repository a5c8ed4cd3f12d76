"""When the maze switches."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gym_switchmaze.runtime import checks

CLOCKS = ("episodes", "steps")


@dataclass(frozen=True)
class Schedule:
    """Switches at the listed clock values, periodically or at random; with none set, never."""

    switch_at: tuple[int, ...] = ()
    switch_every: int = 0
    switch_rate: float = 0.0
    clock: str = "episodes"
    start_at: int = 0

    @classmethod
    def checked(
        cls, switch_at: Any, switch_every: Any, switch_rate: Any, clock: Any, start_at: Any
    ) -> "Schedule":
        """Build a schedule from the env's keywords, of which the first three may be None."""
        if sum(value is not None for value in (switch_at, switch_every, switch_rate)) > 1:
            raise ValueError("give only one of switch_at, switch_every and switch_rate")
        listed: Any = [] if switch_at is None else np.atleast_1d(np.array(switch_at, object))
        ticks = tuple(checks.whole("each value of switch_at", tick, 1) for tick in listed)
        for earlier, later in pairwise(ticks):
            if later <= earlier:
                raise ValueError(f"switch_at must be increasing, got {earlier} and then {later}")
        return cls(
            ticks,
            0 if switch_every is None else checks.whole("switch_every", switch_every, 1),
            0.0 if switch_rate is None else checks.real("switch_rate", switch_rate, 0, 1),
            checks.one_of("clock", clock, CLOCKS),
            checks.whole("start_at", start_at),
        )

    @property
    def first_switch(self) -> float | None:
        """Ticks from a seeded reset to the first switch (its mean, if random), or None."""
        if self.switch_every:
            return self.switch_every - self.start_at % self.switch_every
        if self.switch_rate:
            return 1 / self.switch_rate
        return next((tick - self.start_at for tick in self.switch_at if tick > self.start_at), None)
