"""The reference arm: a detector that is told of the true switches."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import PerLane, rule
from gym_switchmaze.runtime.steps import Steps
from switchmaze_detectors.detector import Detector


@rule
class OracleState(NamedTuple):
    switched: PerLane

    def update(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            if self.switched[lane]:
                self.switched[lane] = False
                steps.raise_alarm(lane, 1)


@dataclass(eq=False)
class Oracle(Detector):
    """SEES THE GROUND TRUTH. Told of each switch, it alarms on the first step after."""

    name = "oracle"

    def allocate(self, lanes: int, weight_count: int) -> OracleState:
        return OracleState(np.zeros(lanes, bool))

    def tell_of_switch(self) -> None:
        if self._state is None:
            self._start(0)
        self._state.switched[0] = True
