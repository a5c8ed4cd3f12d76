"""Holds one run's alarms against its switches: hits, duplicates, misses and false alarms.

Each switch opens a window, which ends at the horizon, the next switch or the run's end. The first
alarm in it is the hit and later ones are duplicates. Steps outside every window are quiet, and
alarms on them are false.
"""

import math
from bisect import bisect_left, bisect_right
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks
from switchmaze_detectors.scoring.recovery import recovery
from switchmaze_detectors.watching.history import Alarms, History

Row = dict[str, Any]

RUN_COLUMNS = (
    "detector",
    "seed",
    "steps",
    "episodes",
    "false_alarms",
    "quiet_steps",
    "quiet_tests",
    "false_alarms_with_warm_up",
    "quiet_steps_with_warm_up",
    "quiet_tests_with_warm_up",
    "excess_steps",
    "final_episode_steps",
)
SWITCH_COLUMNS = (
    "detector",
    "seed",
    "switch",
    "step",
    "window",
    "delay",
    "floor",
    "met",
    "delay_episodes",
    "duplicates",
    "onset_error",
    "excess_steps",
    "episodes_to_recover",
)
#: The detector's name in the rows of a run that had none.
NO_DETECTOR = "none"


def match(
    history: History, horizon: int | None = None, warm_up: int | None = None
) -> list[tuple[Row, list[Row]]]:
    """For each detector, its row for the run and its rows for the switches."""
    reach = history.steps if horizon is None else checks.whole("horizon", horizon, 1)
    warm = _steps_in(history, warm_up_ticks(history, warm_up))
    switches = [switch for switch in history.switches if switch.step < history.steps]
    bounds = [*(switch.step for switch in switches), history.steps]
    windows = [(start, min(start + reach, end)) for start, end in pairwise(bounds)]
    ends = history.episode_ends
    run_recovery, switch_recovery = recovery(history, switches)

    # The quiet spans, as their bounds in turn: cut off by the warm-up, and whole.
    spans = np.array([0, *chain(*windows), history.steps])
    marks = np.array([np.maximum(spans, warm), spans])
    signs = np.resize([-1, 1], len(spans))

    def quiet(name: str, steps: Array | None) -> Row:
        """How many of these steps are quiet; None stands for all steps."""
        up_to = marks if steps is None else steps.searchsorted(marks, "right")
        after_warm_up, in_all = (up_to @ signs).tolist()
        return {name: after_warm_up, f"{name}_with_warm_up": in_all}

    def detection(alarms: Alarms, index: int) -> Row:
        switch, (start, end) = switches[index], windows[index]
        first, last = bisect_right(alarms.steps, start), bisect_right(alarms.steps, end)
        if first == last:
            return {"duplicates": 0}
        hit = int(alarms.steps[first])
        return {
            "delay": hit - start,
            "delay_episodes": bisect_left(ends, hit) + 1 - bisect_right(ends, start),
            "duplicates": last - first - 1,
            "onset_error": int(alarms.onsets[first]) - start - (switch.floor or 1),
        }

    run = {"seed": history.seed, "steps": history.steps, "episodes": len(history.episode_ends)}
    run |= run_recovery | quiet("quiet_steps", None)
    truths = [
        {
            "seed": history.seed,
            "switch": index,
            "step": switch.step,
            "window": windows[index][1] - switch.step,
            "floor": switch.floor,
            "met": history.maze is None or switch.floor is not None,
            **switch_recovery[index],
        }
        for index, switch in enumerate(switches)
    ]
    if not history.alarms:
        unwatched = {"detector": NO_DETECTOR}
        return [(run | unwatched, [truth | unwatched for truth in truths])]
    return [
        (
            {"detector": label, **run}
            | quiet("false_alarms", alarms.steps)
            | quiet("quiet_tests", alarms.tests),
            [
                {"detector": label, **truth, **detection(alarms, index)}
                for index, truth in enumerate(truths)
            ],
        )
        for label, alarms in history.alarms.items()
    ]


def warm_up_ticks(history: History, warm_up: int | None) -> int:
    """The warm-up on the run's clock: by default a third of the time to the first switch."""
    if warm_up is not None:
        return checks.whole("warm_up", warm_up)
    if history.maze is not None and history.maze.schedule.first_switch is not None:
        return math.floor(history.maze.schedule.first_switch / 3)
    if history.switches:
        first = history.switches[0]
        return (first.episode if _on_episodes(history) else first.step) // 3
    return 0


def _steps_in(history: History, ticks: int) -> int:
    if not _on_episodes(history) or ticks == 0:
        return min(ticks, history.steps)
    ends = history.episode_ends
    return int(ends[ticks - 1]) if ticks <= len(ends) else history.steps


def _on_episodes(history: History) -> bool:
    return history.maze is not None and history.maze.schedule.clock == "episodes"
