"""What the best policy would have done in each of a run's episodes."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gym_switchmaze.maze.best_policy import best_return, expected_steps
from gym_switchmaze.rules import Array
from switchmaze_detectors.watching.history import History

ByPhase = Callable[[int], float]


def best_steps(history: History) -> ByPhase | None:
    if (maze := history.maze) is None:
        return None
    layouts, phases = maze.phase_layouts, maze.phase_values
    return lambda at: expected_steps(layouts[at], phases[at].slip, phases[at].action_map)


def best_returns(history: History) -> ByPhase | None:
    """It gives NaN for a phase whose optimum is not known."""
    maze, outline = history.maze, history.outline
    if not history.true_returns:
        return None
    if maze is None:
        return outline and np.array(outline.best_returns, np.float64).item  # type: ignore[return-value]

    def of_maze(at: int) -> float:
        slip, _, *rewards, moves = maze.phase_values[at]
        return best_return(maze.phase_layouts[at], slip, moves, *rewards)

    return of_maze


def by_episode(best: ByPhase, phases: Array, history: History, copies: int) -> Array:
    """For episodes in these `phases`, which end with the run's last and one that is unfinished.

    On a ramp the figure moves evenly from the last phase's. `copies` share the clock.
    """
    values, schedule = np.empty(len(phases)), history.schedule
    changes = ((phases[1:] != phases[:-1]).nonzero()[0] + 1).tolist()
    known: dict[int, float] = {}
    for start, end in pairwise([0, *changes, len(phases)]):
        if (phase := phases.item(start)) not in known:
            known[phase] = best(phase)
        values[start:end] = known[phase]
    if schedule is not None and schedule.ramp > 1 and history.switches:
        ends = np.append(history.episode_ends, history.steps)
        firsts, offset = history.first_episodes(), len(values) - len(ends)
        old = history.first_layout
        for switch, first, stop in zip(history.switches, firsts, [*firsts[1:], None], strict=True):
            ticks = ends[first:stop] - switch.step
            ticks = ticks if schedule.clock == "steps" else 1 + np.arange(len(ticks))
            left = np.maximum(1 - copies * ticks / schedule.ramp, 0)
            own = values[first + offset :][: len(ticks)]
            own += np.where(left > 0, left * (best(old) - own), 0)
            old = switch.layout
    return values
