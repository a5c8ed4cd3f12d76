"""One lane of `Steps`, laid out so that Python fills it at a fraction of NumPy's cost."""

from collections.abc import Hashable
from math import isfinite
from struct import Struct
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime.compiler import Pinned, bind, call_address
from gym_switchmaze.runtime.linking import Link
from gym_switchmaze.runtime.steps import Steps
from gym_switchmaze.runtime.symbols import MOST_KNOWN, has_short_bytes
from gym_switchmaze.runtime.transition import Transition

_FIELDS = dict(zip(Transition._fields, "qqdq??", strict=True))
_pack = Struct("".join(_FIELDS.values())).pack_into
_ARRAY = np.ndarray


@rule
class Delivery(NamedTuple):
    code: int  # this and the next two are the addresses of a part's rule, state and steps
    state: int
    steps: int
    pause: Array  # [0]: the time after whose step the part wants to look itself over
    eventful: Array  # [0]: whether the latest step was that one, or raised an alarm

    def run(self, steps: Steps) -> None:
        """Run the rule on the step in lane 0, with the clock as the compiled loop would have it."""
        steps.ended_count[0] = steps.terminated[0] | steps.truncated[0]
        steps.time[0] += 1
        call_address(self.code, self.state, self.steps)
        if steps.ended_count[0]:
            steps.episode_start[0] = steps.time[0]
        self.eventful[0] = steps.alarm[0] != 0 or steps.time[0] == self.pause[0]


class Inbox:
    """Feeds one step at a time to the rule `name` of a part's state."""

    def __init__(self, part: Any, name: str, state: Any, weights: Array) -> None:
        record = np.zeros(1, np.dtype(list(_FIELDS.items()), align=True))
        arrays = {name: np.frombuffer(record[name].data, kind) for name, kind in _FIELDS.items()}
        self.steps = steps = Steps.allocate(weights)._replace(**arrays)
        self.weights = weights.reshape(-1)
        self.obs, self.action, self.alarm = steps.obs.data, steps.action.data, steps.alarm.data
        self.time, self._record = steps.time.data, record.view(np.uint8).data
        self._link = link = Link(part, name, state, steps)
        self.delivery = Delivery(*link.addresses(), np.zeros(1, np.int64), np.zeros(1, bool))
        self.eventful = self.delivery.eventful.data
        self._deliver = link.named(bind(Delivery.run, Pinned(self.delivery), Pinned(steps)))
        self._dtype: Any = None
        self._arrays: dict[Hashable, int] = {}  # by their bytes, for that dtype
        self._others: dict[Hashable, int] = {}
        self._actions: dict[Hashable, int] = {}

    def feed(
        self, obs: int, action: int, reward: float, next_obs: int, terminated: Any, truncated: Any
    ) -> None:
        _pack(self._record, 0, obs, action, reward, next_obs, terminated, truncated)
        self._deliver()

    def feed_known(self, transition: Transition) -> bool | None:
        """Returns whether the step was eventful, or None if it is unsound or has a new value."""
        obs, action, reward, after, terminated, truncated = transition
        try:
            if type(obs) is _ARRAY and obs.dtype is self._dtype is after.dtype:
                obs, after = self._arrays[obs.tobytes()], self._arrays[after.tobytes()]
            else:
                obs, after = self._others[obs], self._others[after]
            action = self._actions[action]
        except (LookupError, TypeError, AttributeError):
            return None
        if not isfinite(reward):
            return None
        _pack(self._record, 0, obs, action, reward, after, terminated, truncated)
        self._deliver()
        return self.eventful[0]  # type: ignore[return-value]

    def remember(self, transition: Transition, first: int, taken: int, last: int) -> bool:
        """Keep the symbols of a step's values, for `feed_known`. Returns whether it could."""
        return (
            self._keep_observation(transition[0], first)
            and self._keep_observation(transition[3], last)
            and _keep(self._actions, transition[1], taken)
        )

    def _keep_observation(self, obs: Any, symbol: int) -> bool:
        if type(obs) is not _ARRAY:
            return _keep(self._others, obs, symbol)
        if not self._arrays:
            self._dtype = obs.dtype
        alike = obs.dtype is self._dtype and obs.ndim > 0 and has_short_bytes(obs)
        return alike and _keep(self._arrays, obs.tobytes(), symbol)


def _keep(known: dict[Hashable, int], value: Any, symbol: int) -> bool:
    if kept := len(known) < MOST_KNOWN and _is_fixed(value):
        known[value] = symbol
    return kept


def _is_fixed(value: Any) -> bool:
    """Being hashable is not enough: a tensor is, and yet may be refilled."""
    if type(value) is tuple:
        return all(map(_is_fixed, value))
    return isinstance(value, (int, str, bytes, np.integer))
