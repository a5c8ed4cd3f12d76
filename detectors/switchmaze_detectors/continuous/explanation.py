"""Which components have moved, from the sums as an alarm leaves them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gym_switchmaze import Transition
from switchmaze_detectors.continuous.dynamics import ACTION_SLOTS, flat, flat_action
from switchmaze_detectors.continuous.residuals import LEAST_SQUARE, Residuals


def names_of(transition: Transition) -> list[str]:
    """A name for each of the network's inputs."""
    actions = [*_names(transition.action, "action")]
    if len(actions) != len(flat_action(transition.action)):
        actions = [*(f"action {slot}" for slot in range(ACTION_SLOTS)), "action"]
    return [*_names(transition.obs, "obs"), *actions]


def _names(value: Any, name: str) -> Iterator[str]:
    if isinstance(value, Mapping | tuple):
        for key in sorted(value) if isinstance(value, Mapping) else range(len(value)):
            yield from _names(value[key], f"{name}[{key!r}]")
    else:
        yield from (f"{name}[{at}]" for at in range(len(flat(value)))) if np.ndim(value) else [name]


def explanation(state: Residuals, names: list[str]) -> list[dict[str, Any]]:
    """A row for each component that is at least half as far out as the furthest."""
    scores = state.sums / np.sqrt(state.squares + LEAST_SQUARE)
    scores[:, -1] = np.maximum(scores[:, -1], 0)
    rows = []
    for component, own in zip([*names[: state.observed], "reward"], scores, strict=True):
        feature = np.abs(own[:-1]).argmax()  # outliers say least, so they only add to the evidence
        way = "higher" if own[feature] > 0 else "lower"
        how = f"{way} than predicted"
        if abs(own[feature]) < own[-1] / 4:
            how = "often far from predicted"
        elif feature:
            cause = names[(feature - 1) % len(names)]
            how += f" after {cause}" if cause.startswith("action ") else f" where {cause} is high"
        rows.append({"component": component, "how": how, "evidence": float(np.abs(own).max())})
    rows.sort(key=lambda row: -row["evidence"])  # type: ignore[operator]
    return [row for row in rows if row["evidence"] >= rows[0]["evidence"] / 2]  # type: ignore[operator]
