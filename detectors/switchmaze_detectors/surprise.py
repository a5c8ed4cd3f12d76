"""`surprise`: the discrete test alone."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from operator import truediv
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.symbols import Fractional, exact_symbol_of, owned, symbol_of
from switchmaze_detectors.budget import BudgetDetector
from switchmaze_detectors.discrete.explanation import COLUMNS, Evidence
from switchmaze_detectors.discrete.migration import migrate
from switchmaze_detectors.discrete.model import Model

if TYPE_CHECKING:
    import pandas as pd

MAX_CAPACITY = 2**24
#: Steps do not repeat if more than this share of them differ from each other.
DISTINCT_SHARE = 0.9
_REPEATS_CHECK = 3000  # the step at which that is checked
_MOST_BYTES = 4096  # of an observation that is kept for explanations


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
        The transitions that it keeps, at about 200 bytes each. Past that it forgets the rarest.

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
    _evidence: ClassVar[Any] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.capacity = checks.whole("capacity", self.capacity, 16, MAX_CAPACITY)

    def allocate(self, lanes: int, weight_count: int) -> Model:
        return Model.allocate(lanes, self.capacity, self.steps_per_false_alarm)

    def explain(self) -> "pd.DataFrame":
        """What had changed at the latest alarm, with the strongest evidence first.

        In a discrete world a row is an `obs` and `action`, both None for an episode's start, with
        what usually followed before and what follows now. In a continuous one it is a `component`
        of the observation or the reward, and `how` it has moved.
        """
        import pandas as pd

        if self._evidence is None:
            raise RuntimeError(f"{self.label} has raised no alarm to explain")
        if isinstance(self._evidence, Evidence):
            rows = self._evidence.rows(self._value_of)
            table = pd.DataFrame(rows, columns=list(COLUMNS))
            for index, name in enumerate(COLUMNS[:2]):
                values = [row[index] for row in rows]
                if any(value is None for value in values):  # pandas would make floats of the rest
                    table[name] = pd.Series(values, dtype=object)
            return table
        return pd.DataFrame(self._evidence)

    def lacks_value(self, field: str, symbol: int) -> bool:
        """Whether `note_values` would keep an "obs" or "action" with that symbol."""
        return symbol not in (known := self._values[field]) and len(known) < self.capacity

    def note_values(self, values: Iterable[Any], symbols: Iterable[int]) -> None:
        """Keep an observation, action and next observation, to name in an explanation."""
        for field, value, symbol in zip(("obs", "action", "obs"), values, symbols, strict=True):
            if value is not symbol and self.lacks_value(field, symbol):
                self._values[field][symbol] = (
                    owned(value) if getattr(value, "nbytes", 0) <= _MOST_BYTES else symbol
                )

    def _value_of(self, symbol: int, field: str) -> Any:
        known = self._values[field]
        sample: Any = next(iter(known.values()), None)
        if symbol not in known and np.ndim(sample) and 0 <= symbol < 1 << np.size(sample):
            return (symbol >> np.arange(np.size(sample)) & 1).reshape(np.shape(sample))
        return known.get(symbol, symbol)

    def _start(self, weight_count: int) -> None:
        super()._start(weight_count)
        self._values: dict[str, dict[int, Any]] = {"obs": {}, "action": {}}
        self._inbox.delivery.pause[0] = _REPEATS_CHECK
        if not (self.uses_weights or self.sees_switches):
            vars(self)["_feed_known"] = self._inbox.feed_known

    def _feed(self, transition: Transition) -> None:
        obs, action, reward, next_obs, terminated, truncated = transition
        if not math.isfinite(reward):
            raise ValueError(f"{self.label} got the reward {reward}; rewards must be finite")
        try:
            first, taken, last = symbol_of(obs), symbol_of(action), symbol_of(next_obs)
            undecided = False
            if self._feed_known and not self._inbox.remember(transition, first, taken, last):
                vars(self)["_feed_known"] = None  # trying it first would only slow such steps
        except Fractional as error:
            undecided = self.note_fractions(transition, error)
            first, taken, last = map(exact_symbol_of, (obs, action, next_obs))
        known = self._values["obs"]
        named = (first is obs or first in known) and (last is next_obs or last in known)
        if taken is not action or not named:
            self.note_values((obs, action, next_obs), (first, taken, last))
        self._inbox.feed(first, taken, reward, last, terminated, truncated)
        if undecided:
            self._steps.alarm[0] = 0

    def _attend(self) -> bool:
        if self._inbox.time[0] == _REPEATS_CHECK and self._is_counting():
            self._check_repeats()
        return super()._attend()

    def note_fractions(self, transition: Transition, error: Fractional) -> bool:
        raise error

    def _is_counting(self) -> bool:
        return True

    def _kinds_seen(self) -> int:
        return int(np.count_nonzero(self._state.contexts.records["times"]))

    def _check_repeats(self) -> None:
        if self._kinds_seen() > DISTINCT_SHARE * min(_REPEATS_CHECK, self.capacity):
            warnings.warn(
                f"{self.label} counts its observations, but these hardly repeat, or overflow its "
                "capacity, so it will notice little. For images or measurements, give `auto` "
                "real-valued features",
                stacklevel=4,
            )

    def _figures(self) -> tuple[float, float]:
        """In nats."""
        if self._state is None:
            return super()._figures()
        threshold, sums = math.log(self.steps_per_false_alarm), self._state.sums
        if self._alarm_time == self._inbox.time[0]:
            return self._at_alarm
        nearest = max(map(truediv, *sums.level.tolist(), *sums.bar.tolist()))
        return max(threshold + math.log(nearest or 1e-300), 0.0), threshold

    def _note_alarm(self, age: int) -> None:
        statistic, threshold = self._figures()
        self._at_alarm: tuple[float, float] = max(statistic, threshold), threshold
        super()._note_alarm(age)
        vars(self)["_evidence"] = self._gather_evidence(self._alarm_time + 1 - age)

    def _gather_evidence(self, onset: int) -> Any:
        return Evidence(self._state, onset)

    def _attributes(self) -> dict[str, Any]:
        fed = "_evidence", "_values", "_at_alarm", "_dynamics", "_continuous", "_names"
        return {key: value for key, value in super()._attributes().items() if key not in fed}

    def _from_format_1(self, arrays: dict[str, Array]) -> dict[str, Array]:
        if self._state is None:
            return arrays
        migrate(arrays, self._state)
        return dict(self._arrays()) | {
            name: arrays[name] for name in arrays if name.startswith("steps.")
        }
