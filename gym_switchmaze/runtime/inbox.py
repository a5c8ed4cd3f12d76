"""One lane of `Steps`, laid out so that Python fills it at a fraction of NumPy's cost."""

from collections.abc import Callable
from struct import Struct
from typing import Any

import numpy as np

from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.steps import Steps

_FIELDS = {
    "obs": "q",
    "action": "q",
    "reward": "d",
    "next_obs": "q",
    "ended_count": "q",
    "terminated": "?",
    "truncated": "?",
}
_pack = Struct("".join(_FIELDS.values())).pack_into


class Inbox:
    def __init__(self, weights: Array) -> None:
        record = np.zeros(1, list(_FIELDS.items()))
        arrays = {name: np.frombuffer(record[name].data, kind) for name, kind in _FIELDS.items()}
        self.steps = steps = Steps.allocate(weights)._replace(**arrays)
        self.weights = weights.reshape(-1)
        self.obs, self.action, self.alarm = steps.obs.data, steps.action.data, steps.alarm.data
        self.time, self._episode_start = steps.time.data, steps.episode_start.data
        self._record = record.view(np.uint8).data

    def feed(
        self,
        call: Callable[[], None],
        obs: int,
        action: int,
        reward: float,
        next_obs: int,
        terminated: Any,
        truncated: Any,
    ) -> None:
        """Run a rule on one more step, with the clock as the compiled loop would have it."""
        ended = 1 if terminated or truncated else 0
        _pack(self._record, 0, obs, action, reward, next_obs, ended, terminated, truncated)
        self.time[0] += 1
        call()
        if ended:
            self._episode_start[0] = self.time[0]
