"""The terms on which a run is scored."""

import math
from dataclasses import dataclass

from gym_switchmaze.runtime import checks
from switchmaze_detectors.watching.history import History

#: Long enough for the echoes of one alarm, and short enough that a stuck alarm soon counts.
GRACE = 300
#: Three quarters of SGA's runs on `abrupt` get within this factor, and no random run within 5.
RECOVERY_FACTOR = 2.0


@dataclass(frozen=True)
class Terms:
    """`score`'s keywords."""

    horizon: int | None = None
    warm_up: int | None = None
    grace: float = GRACE
    recovery_factor: float = RECOVERY_FACTOR
    target_return: float | None = None

    def __post_init__(self) -> None:
        checked: dict[str, float] = {
            name: checks.whole(name, value, low)
            for name, low in (("horizon", 1), ("warm_up", 0), ("grace", 0))
            if (value := getattr(self, name)) is not None and (name, value) != ("grace", math.inf)
        }
        checked["recovery_factor"] = checks.real("recovery_factor", self.recovery_factor, 1)
        if self.target_return is not None:
            checked["target_return"] = checks.real("target_return", self.target_return)
        vars(self).update(checked)

    def warm_up_left(self, history: History) -> int:
        """Its ticks of warm-up. By default that ends a third of the way to the first switch."""
        past, schedule = history.past, history.schedule
        elapsed = past.steps if schedule is None else past.clock
        if self.warm_up is not None:
            end = self.warm_up
        elif schedule is not None and schedule.first_switch is not None:
            end = math.floor(schedule.first_switch / 3)
        elif history.switches and not past.switched:
            first = history.switches[0]
            end = (elapsed + (first.episode if counts_episodes(history) else first.step)) // 3
        else:
            end = 0
        return max(end - elapsed, 0)

    def warm_up_steps(self, history: History) -> int:
        ticks, ends = self.warm_up_left(history), history.episode_ends
        if not counts_episodes(history) or ticks == 0:
            return min(ticks, history.steps)
        return int(ends[ticks - 1]) if ticks <= len(ends) else history.steps


def counts_episodes(history: History) -> bool:
    return history.schedule is not None and history.schedule.clock == "episodes"
