"""When a world switches."""

import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gym_switchmaze.runtime import checks

CLOCKS = ("episodes", "steps")
TIMING = ("switch_at", "switch_every", "switch_rate")
SCHEDULE_KEYS = (*TIMING, "clock", "start_at", "ramp")

SEED_ONCE = (
    "reset(seed=...) rewinds the schedule, so a loop that seeds every episode never sees a switch. "
    'Seed once, or pass options={"keep_schedule": True}.'
)
#: More rewinds in a row than Gymnasium's env checker makes.
SUSPICIOUS_REWINDS = 8


@dataclass(frozen=True)
class Schedule:
    """Switches at the listed clock values, periodically or at random; with none set, never."""

    switch_at: tuple[int, ...] = ()
    switch_every: int = 0
    switch_rate: float = 0.0
    clock: str = "episodes"
    start_at: int = 0
    ramp: int = 0

    @classmethod
    def checked(
        cls,
        switch_at: Any = None,
        switch_every: Any = None,
        switch_rate: Any = None,
        clock: Any = "episodes",
        start_at: Any = 0,
        ramp: Any = 0,
    ) -> "Schedule":
        if sum(value is not None for value in (switch_at, switch_every, switch_rate)) > 1:
            raise ValueError("give only one of switch_at, switch_every and switch_rate")
        listed: Any = [] if switch_at is None else np.atleast_1d(np.array(switch_at, object))
        ticks = tuple(checks.whole("each value of switch_at", tick, 1) for tick in listed)
        for earlier, later in pairwise(ticks):
            if later <= earlier:
                raise ValueError(f"switch_at must be increasing, got {earlier} and then {later}")
        schedule = cls(
            ticks,
            0 if switch_every is None else checks.whole("switch_every", switch_every, 1),
            0.0 if switch_rate is None else checks.real("switch_rate", switch_rate, 0, 1),
            checks.one_of("clock", clock, CLOCKS),
            checks.whole("start_at", start_at),
            checks.whole("ramp", 0 if ramp is None else ramp),
        )
        gap = schedule.switch_every or np.diff(ticks).min(initial=schedule.ramp)
        if schedule.ramp > gap:
            raise ValueError(f"a ramp of {ramp} ticks does not fit in the {gap} between switches")
        return schedule

    def keywords(self) -> dict[str, Any]:
        """The keywords that give this schedule."""
        timing = {key: value for key in TIMING if (value := getattr(self, key))}
        ramp = {"ramp": self.ramp} if self.ramp else {}
        return (
            {"clock": self.clock, "start_at": self.start_at} | (timing or {"switch_at": ()}) | ramp
        )

    @property
    def first_switch(self) -> float | None:
        """The clock value of the first switch (its mean, if random), or None."""
        if self.switch_rate:
            return 1 / self.switch_rate
        return self.switch_every or next(iter(self.switch_at), None)

    @property
    def switches_ahead(self) -> bool:
        """Whether any switch is to come after a seeded reset."""
        return bool(self.switch_every or self.switch_rate) or any(
            tick >= self.start_at for tick in self.switch_at[-1:]
        )


class RewindWatch:
    """Warns once, when seeded resets keep undoing the progress toward a switch."""

    def __init__(self, patience: int, advice: str) -> None:
        self._patience, self._advice = patience, advice
        self._fruitless = 0

    def note_rewind(self, schedule: Schedule, stepped: bool, switched: bool) -> None:
        if stepped and self._patience:
            self._fruitless = self._fruitless + 1 if schedule.switches_ahead and not switched else 0
            if self._fruitless == self._patience:
                self._patience = 0
                warnings.warn(self._advice, stacklevel=4)

    def note_progress(self) -> None:
        self._fruitless = 0
