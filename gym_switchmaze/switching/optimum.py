"""The best expected return of an env that has tables, as Gymnasium's toy-text ones do."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gym_switchmaze.switching.disturbance import Disturbance

#: Without a time limit, values that still move after this many steps are taken to be unbounded.
MOST_SWEEPS = 20_000
READS = "P", "initial_state_distrib", "fickle_passenger"


def best_return(env: Mapping[str, Any], disturbance: Disturbance, time_limit: int | None) -> float:
    """By value iteration on the env's attributes `P` and `initial_state_distrib`; else NaN."""
    if not {"P", "initial_state_distrib"} <= env.keys() or env.get("fickle_passenger"):
        return math.nan  # a fickle passenger's whims are not in the table
    table, starts = env["P"], np.asarray(env["initial_state_distrib"])
    try:
        actions = len(table[0])
        rows = [
            (state * actions + action, *outcome)
            for state in range(len(starts))
            for action in range(actions)
            for outcome in table[state][action]
        ]
        pairs, chances, successors, rewards, ends = np.array(rows, np.float64).T
    except (LookupError, TypeError, ValueError):
        return math.nan  # tables of another kind
    pairs, successors = pairs.astype(int), successors.astype(int)
    chosen, slip = [*(disturbance.action_map or range(actions))], disturbance.slip
    values = np.zeros(len(starts))
    for _ in range(time_limit or MOST_SWEEPS):
        gains = chances * (disturbance.reward_scale * rewards + (1 - ends) * values[successors])
        worth = np.bincount(pairs, gains, len(starts) * actions).reshape(-1, actions)
        old, values = values, (1 - slip) * worth[:, chosen].max(axis=1) + slip * worth.mean(axis=1)
        if np.abs(values - old).max() < 1e-12:
            break
    else:
        if not time_limit:
            return math.nan
    return float(starts @ values)
