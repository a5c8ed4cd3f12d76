"""Which contexts have changed, from the model as an alarm leaves it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gym_switchmaze.rules import Array
from switchmaze_detectors.discrete.bags import ROUNDING
from switchmaze_detectors.discrete.model import START, Model
from switchmaze_detectors.stats.tally import tag_of

COLUMNS = (
    *("obs", "action", "next_obs_before", "reward_before", "chance_before"),
    *("next_obs_now", "reward_now", "chance_now", "tries", "evidence"),
)


class Evidence:
    """What the contexts gave from a change's onset on. It is cheap until `rows` is called."""

    def __init__(self, model: Model, onset: int) -> None:
        (recent,) = model.recent
        self._recent = recent[recent[:, 0] >= onset]
        self._rows, self._entries = (
            tally.records[tally.records["times"] > 0]
            for tally in (model.contexts, model.transitions)
        )

    def rows(self, value_of: Callable[[int, str], Any]) -> list[tuple[Any, ...]]:
        """`value_of` turns a symbol back into an observation or action."""
        entries, found = self._entries, []
        tags, rewards = self._recent[:, 1], self._recent[:, 2]
        touched = entries["context"][np.isin(entries["tag"], tags)]
        for row in self._rows[np.isin(self._rows["tag"], touched)]:
            own = entries[entries["context"] == row["tag"]]
            paid = [rewards[tags == tag] for tag in own["tag"]]
            now = np.array([*map(len, paid)])
            before = np.maximum(own["times"] - now, 0)
            if not before.any():
                continue
            gains, old_means = zip(*map(_reward_shift, own, paid), strict=True)
            odds = now * np.log(
                np.maximum(now, 1) / now.sum() * (before.sum() + 1) / (before + 0.5)
            )
            # The outcome that has gained most, against the one that was usual.
            old, new = before.argmax(), np.where(now, odds + gains, -np.inf).argmax()
            first = row["tag"] == tag_of(START)
            found.append(
                (
                    None if first else value_of(int(row["obs"]), "obs"),
                    None if first else value_of(int(row["action"]), "action"),
                    value_of(int(own["next_obs"][old]), "obs"),
                    old_means[old],
                    before[old] / before.sum(),
                    value_of(int(own["next_obs"][new]), "obs"),
                    paid[new].mean(),
                    now[new] / now.sum(),
                    now.sum(),
                    odds.sum() + sum(gains),
                )
            )
        return sorted((row for row in found if row[-1] > 0), key=lambda row: -row[-1])


def _reward_shift(entry: Any, recent: Array) -> tuple[float, float]:
    """The nats for a transition's latest rewards having another mean, and the earlier mean."""
    count, mean, earlier = len(recent), float(entry["average"]), entry["held"] - len(recent)
    if not count or earlier < 1:
        return 0.0, mean
    old = (mean * entry["held"] - recent.sum()) / earlier
    between = (recent.mean() - old) ** 2 * count * earlier / entry["held"]
    if between <= ROUNDING * mean**2:
        return 0.0, old
    within = max(entry["scatter"] - between, between / entry["held"])
    return count / 2 * math.log1p(between / count / (within / entry["held"])), old
