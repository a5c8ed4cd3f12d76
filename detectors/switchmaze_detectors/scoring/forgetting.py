"""Forgetting: how much worse an agent does on its return to a phase than when it left it."""

from switchmaze_detectors.scoring.returns import running_sums, window_mean, with_stuck
from switchmaze_detectors.watching.history import RECENT_EPISODES, History


def forgetting_columns(history: History, firsts: list[int]) -> dict[int, dict[str, float]]:
    """By the index of each switch that leads back to a phase in which an episode has ended."""
    phases = [history.first_layout, *(switch.layout for switch in history.switches)]
    bounds = [0, *firsts, len(history.episode_ends)]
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
    lengths, returns = with_stuck(history)
    steps = running_sums(lengths)
    costs = {"forgetting": running_sums(-returns)}
    if history.maze is not None:
        costs["forgetting_steps"] = steps
    visit_ends = [*(switch.step for switch in history.switches), history.steps]
    columns = {}
    for left, back in pairs:
        before = max(bounds[left + 1] - RECENT_EPISODES, bounds[left]), bounds[left + 1]
        # An agent that is stuck for the whole visit would otherwise seem to have forgotten nothing.
        stop = bounds[back + 1]
        cut_off = visit_ends[back] - history.episode_ends.item(stop - 1)
        stop += cut_off > window_mean(steps, *before)
        after = bounds[back], min(bounds[back] + RECENT_EPISODES, stop, len(lengths))
        rises = {
            name: window_mean(c, *after) - window_mean(c, *before) for name, c in costs.items()
        }
        columns[back - 1] = {name: rise for name, rise in rises.items() if rise == rise}
    return columns
