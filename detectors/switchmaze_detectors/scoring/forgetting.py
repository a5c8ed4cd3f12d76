"""Forgetting: how much worse an agent does on its return to a phase than when it left it."""

import numpy as np

from gym_switchmaze.rules import Array
from switchmaze_detectors.scoring.returns import window_means, with_stuck
from switchmaze_detectors.watching.history import RECENT_EPISODES, History


def forgetting_columns(history: History) -> dict[int, dict[str, float]]:
    """By the index of each switch that leads back to a phase in which an episode has ended."""
    phases = [history.first_layout, *(switch.layout for switch in history.switches)]
    bounds = np.array([0, *history.first_episodes(), len(history.episode_ends)])
    latest: dict[int, int] = {}
    pairs = []
    for visit, phase in enumerate(phases):
        # An env that does not number its phases seems to stay in one.
        if phase in latest and phase != phases[visit - 1]:
            pairs.append((latest[phase], visit))
        if bounds[visit + 1] > bounds[visit]:
            latest[phase] = visit
    if not pairs:
        return {}
    left, back = np.array(pairs).T
    before = np.maximum(bounds[left + 1] - RECENT_EPISODES, bounds[left]), bounds[left + 1]

    # An agent that is stuck for the whole visit would otherwise seem to have forgotten nothing.
    lengths, returns = with_stuck(history)
    visit_ends = np.array([*(switch.step for switch in history.switches), history.steps])
    cut_off = visit_ends[back] - np.append(0, history.episode_ends)[bounds[back + 1]]
    stops = np.minimum(bounds[back + 1] + (cut_off > window_means(lengths, *before)), len(lengths))
    after = bounds[back], np.minimum(bounds[back] + RECENT_EPISODES, stops)

    def rise(values: Array) -> Array:
        return window_means(values, *after) - window_means(values, *before)

    columns = {"forgetting": rise(-returns)}
    if history.maze is not None:
        columns["forgetting_steps"] = rise(lengths)
    return {
        visit - 1: {name: float(each[at]) for name, each in columns.items() if each[at] == each[at]}
        for at, visit in enumerate(back.tolist())
    }
