"""What a switch cost the agent, measured against the shortest path."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gym_switchmaze import Switch
from gym_switchmaze.rules import Array
from switchmaze_detectors.watching.history import History

#: Performance is averaged over this many episodes.
WINDOW = 10
#: An agent has recovered when its paths are within this factor of its own before the first switch.
TOLERANCE = 1.25


def recovery(
    history: History, switches: Sequence[Switch]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The recovery columns of the run's row, and of each switch's."""
    if history.copies:
        return _over_copies(history.copies, len(switches))
    finished = len(history.episode_ends)
    # An unfinished last episode counts too, or an agent that is stuck for good would look perfect.
    ends = np.append(history.episode_ends, history.steps)
    lengths = np.diff(ends, prepend=0)
    run: dict[str, Any] = {"final_episode_steps": _final_length(lengths) if finished else None}
    if history.maze is None:
        return run, [{} for _ in switches]
    # An episode belongs to the layout in which it ends.
    firsts = history.first_episodes()[: len(switches)]
    bounds = [0, *firsts, len(ends)]
    paths = [history.maze.layouts[history.first_layout].shortest_path]
    paths += [switch.shortest_path for switch in switches]
    shortest = np.repeat(paths, np.diff(bounds))
    excess = np.maximum(lengths - shortest, 0)
    stretch = (lengths / shortest)[:finished]
    before = stretch[: bounds[1]][-2 * WINDOW :]
    target = TOLERANCE * before.mean() if len(before) else 0.0
    per_switch = [
        {
            "excess_steps": int(excess[first:last].sum()),
            "episodes_to_recover": _episodes_until(stretch[first:last], target),
        }
        for first, last in zip(firsts, bounds[2:], strict=True)
    ]
    # In a maze that is never meant to switch, such as a control, the whole run counts.
    since = 0 if not switches and history.maze.schedule.first_switch is None else bounds[1]
    return run | {"excess_steps": int(excess[since:].sum())}, per_switch


def _final_length(lengths: Array) -> float:
    """The mean of the last episodes, with the unfinished one only if it is already longer."""
    mean = lengths[:-1][-WINDOW:].mean()
    return float(lengths[-WINDOW:].mean() if lengths[-1] > mean else mean)


def _over_copies(
    copies: Sequence[History], switch_count: int
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Totals over the copies. Their pooled episodes would not do: the quick ones finish first."""
    runs, by_copy = zip(*(recovery(copy, copy.switches) for copy in copies), strict=True)
    finals = [run["final_episode_steps"] for run in runs if run["final_episode_steps"] is not None]
    run: dict[str, Any] = {"final_episode_steps": float(np.mean(finals)) if finals else None}
    if copies[0].maze is None:
        return run, [{} for _ in range(switch_count)]
    per_switch = []
    for index in range(switch_count):
        rows = [each[index] for each in by_copy if index < len(each)]
        episodes = [row["episodes_to_recover"] for row in rows]
        recovered = len(rows) == len(copies) and None not in episodes
        per_switch.append(
            {
                "excess_steps": sum(row["excess_steps"] for row in rows),
                "episodes_to_recover": sum(episodes) if recovered else None,
            }
        )
    return run | {"excess_steps": sum(each["excess_steps"] for each in runs)}, per_switch


def _episodes_until(stretch: Array, target: float) -> int | None:
    """The episodes before the first window of them that averages `target` or less."""
    if len(stretch) < WINDOW:
        return None
    good = np.convolve(stretch, np.ones(WINDOW), "valid") <= target * WINDOW
    return int(good.argmax()) if good.any() else None
