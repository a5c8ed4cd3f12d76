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
            tally.records.take(tally.records["times"].nonzero()[0])
            for tally in (model.contexts, model.transitions)
        )

    def rows(self, value_of: Callable[[int, str], Any]) -> list[tuple[Any, ...]]:
        """`value_of` turns a symbol back into an observation or action."""
        entries, found = self._entries, []
        tags, rewards = self._recent[:, 1], self._recent[:, 2]
        touched = entries["context"][np.isin(entries["tag"], tags)]
        for row in self._rows[np.isin(self._rows["tag"], touched)]:
            outcomes = _outcomes(entries[entries["context"] == row["tag"]])
            paid = [rewards[np.isin(tags, each["tag"])] for each in outcomes]
            now = np.array([*map(len, paid)])
            before = np.maximum([each["times"].sum() for each in outcomes] - now, 0)
            if not before.any():
                continue
            gains, old_means = zip(*map(_reward_shift, outcomes, paid), strict=True)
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
                    value_of(int(outcomes[old]["next_obs"][0]), "obs"),
                    old_means[old],
                    before[old] / before.sum(),
                    value_of(int(outcomes[new]["next_obs"][0]), "obs"),
                    paid[new].mean(),
                    now[new] / now.sum(),
                    now.sum(),
                    odds.sum() + sum(gains),
                )
            )
        return sorted((row for row in found if row[-1] > 0), key=lambda row: -row[-1])


def _outcomes(entries: Array) -> list[Array]:
    """A context's entries, by outcome. Noise scatters one outcome's rewards over many entries."""
    noisy = (entries["scatter"] > ROUNDING * entries["average"] ** 2).sum() > 1
    kinds = entries["next_obs" if noisy else "tag"]
    return [entries[kinds == kind] for kind in np.unique(kinds)]


def _reward_shift(entries: Array, recent: Array) -> tuple[float, float]:
    """The nats for an outcome's latest rewards having another mean, and the earlier mean."""
    count, held = len(recent), int(entries["held"].sum())
    mean, earlier = float(entries["held"] @ entries["average"] / held), held - count
    if not count or earlier < 1:
        return 0.0, mean
    old = (mean * held - recent.sum()) / earlier
    between = (recent.mean() - old) ** 2 * count * earlier / held
    if between <= ROUNDING * mean**2:
        return 0.0, old
    scatter = entries["scatter"].sum() + entries["held"] @ (entries["average"] - mean) ** 2
    within = max(scatter - between, between / held)
    # The likelihood ratio of normal rewards, but no try says more than a new outcome would.
    return min(held / 2 * math.log1p(between / within), count * math.log(2 * held)), old
