"""`auto`: the recommended detector, `surprise` with `overdue` as a backstop."""

from typing import Any, NamedTuple

from gym_switchmaze.rules import rule
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.overdue import OverdueState
from switchmaze_detectors.surprise import Surprise, SurpriseState

#: The share of the false-alarm budget that goes to `overdue`. `surprise` leaves that much unused.
OVERDUE_SHARE = 0.02


@rule
class AutoState(NamedTuple):
    surprise: SurpriseState
    overdue: OverdueState

    def update(self, steps: Steps) -> None:
        self.surprise.update(steps)
        for lane in range(steps.active[0] if steps.alarm_count[0] else 0):
            if steps.alarm[lane]:  # the long episodes to come are already explained
                self.overdue.relearn(steps, lane)
        self.overdue.update(steps)


class Auto(Surprise):
    """`Surprise`, which also alarms when an episode is far overdue. One change gives one alarm."""

    name = "auto"

    def allocate(self, lanes: int, weight_count: int) -> Any:
        surprise = super().allocate(lanes, weight_count)
        rarity = self.steps_per_false_alarm / OVERDUE_SHARE
        return AutoState(surprise, OverdueState.allocate(lanes, rarity, surprise.siren))
