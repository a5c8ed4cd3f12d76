"""`surprise`: the discrete test alone."""

from dataclasses import dataclass

from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks
from switchmaze_detectors.budget import BudgetDetector
from switchmaze_detectors.discrete.migration import migrate
from switchmaze_detectors.discrete.model import Model

MAX_CAPACITY = 2**24


@dataclass(eq=False, kw_only=True)
class Surprise(BudgetDetector):
    """Learns what follows each observation and action, and alarms when that stops holding.

    It needs discrete observations and actions.

    Parameters
    ----------
    false_alarms_per_10k
        The alarms that you accept in 10,000 steps of a world that does not change, from 1e-6 to
        100. A larger budget gives earlier alarms.
    capacity
        The transitions that it keeps, at about 180 bytes each. Past that it forgets the rarest.

    Examples
    --------
    >>> from gym_switchmaze import Transition
    >>> detector = Surprise()
    >>> any(detector.update(Transition(0, 3, 0.0, 1, False, False)) for _ in range(9000))
    False
    >>> detector.update(Transition(0, 3, 0.0, 0, False, False))  # that move is now blocked
    True

    References
    ----------
    Ours; docs/discrete.md.
    """

    name = "surprise"
    uses_symbols = True

    capacity: int = 4096

    def __post_init__(self) -> None:
        super().__post_init__()
        self.capacity = checks.whole("capacity", self.capacity, 16, MAX_CAPACITY)

    def allocate(self, lanes: int, weight_count: int) -> Model:
        return Model.allocate(lanes, self.capacity, self.steps_per_false_alarm)

    def _from_format_1(self, arrays: dict[str, Array]) -> dict[str, Array]:
        if self._state is None:
            return arrays
        migrate(arrays, self._state)
        return dict(self._arrays()) | {
            name: arrays[name] for name in arrays if name.startswith("steps.")
        }
