"""The one setting that our detectors share: how many false alarms the user accepts."""

from dataclasses import dataclass

from gym_switchmaze import checks
from switchmaze_detectors.detector import Detector


@dataclass(eq=False, kw_only=True)
class BudgetDetector(Detector):
    """Aims for at most `false_alarms_per_10k` alarms in 10,000 steps of an unchanging world."""

    false_alarms_per_10k: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.false_alarms_per_10k = checks.real(
            "false_alarms_per_10k", self.false_alarms_per_10k, 1e-6, 100
        )

    @property
    def steps_per_false_alarm(self) -> float:
        return 10_000 / self.false_alarms_per_10k
