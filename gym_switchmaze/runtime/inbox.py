"""One lane of `Steps`, laid out so that Python fills it at a fraction of NumPy's cost."""

from functools import partial
from struct import Struct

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
_LAYOUT = Struct("".join(_FIELDS.values()))


class Inbox:
    def __init__(self, weights: Array) -> None:
        record = np.zeros(1, list(_FIELDS.items()))
        arrays = {name: np.frombuffer(record[name].data, kind) for name, kind in _FIELDS.items()}
        self.steps = steps = Steps.allocate(weights)._replace(**arrays)
        #: Takes a value for each of `_FIELDS`, in order.
        self.put = partial(_LAYOUT.pack_into, record.view(np.uint8).data, 0)
        self.weights = weights.reshape(-1)
        self.obs, self.action, self.alarm = steps.obs.data, steps.action.data, steps.alarm.data
        self.time, self.episode_start = steps.time.data, steps.episode_start.data
