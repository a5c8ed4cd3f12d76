"""Holds one run's alarms against its switches: hits, duplicates, misses and false alarms.

Each switch opens a window, which ends at the horizon, the next switch or the run's end. The first
alarm in it is the hit, and those in the grace after the hit are duplicates. From then on, or from
the end of a window with no hit, steps are quiet until the next switch, and alarms on them false.
"""

from bisect import bisect_left, bisect_right
from operator import sub
from typing import Any

from gym_switchmaze.rules import Array
from switchmaze_detectors.scoring.recovery import recovery
from switchmaze_detectors.scoring.terms import Terms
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
    "reached",
    "excess_steps",
    "excess_share",
    "final_episode_steps",
    "final_return",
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
    "grace_steps",
    "false_alarms",
    "quiet_steps",
    "onset_error",
    "excess_steps",
    "learned",
    "episodes_to_recover",
    "return_before",
    "return_after",
    "return_mean",
    "episodes_counted",
    "regret",
    "forgetting",
    "forgetting_steps",
)
#: The detector's name in the rows of a run that had none.
NO_DETECTOR = "none"


def match(history: History, terms: Terms) -> list[tuple[Row, list[Row]]]:
    """For each detector, its row for the run and its rows for the switches."""
    switches = [switch for switch in history.switches if switch.step < history.steps]
    starts = [switch.step for switch in switches]
    stops = [*starts, history.steps]  # the end of the time before each switch, and of the run
    reach = terms.horizon or history.past.steps + history.steps
    warm, ends = terms.warm_up_steps(history), history.episode_ends
    run, by_switch = recovery(history, terms)
    run |= {"seed": history.seed, "steps": history.steps, "episodes": len(ends)}
    run["reached"] = bool(switches) or history.past.switched
    truths = [
        {
            "seed": history.seed,
            "switch": index,
            "step": switch.step,
            "window": min(reach, stop - switch.step),
            "floor": switch.floor,
            "met": stop > switch.step and history.is_met(index),
            **by_switch[index],
        }
        for index, (switch, stop) in enumerate(zip(switches, stops[1:], strict=True))
    ]

    def quiet_from(start: int, stop: int, first_alarm: int | None) -> int:
        """The last step after a switch that is not quiet."""
        if first_alarm is None or first_alarm > start + reach:
            return min(start + reach, stop)
        return min(first_alarm + terms.grace, stop)  # type: ignore[return-value]

    def rows(label: str, alarms: Alarms) -> tuple[Row, list[Row]]:
        raised, past = alarms.steps.tolist(), history.past
        spans = [0, stops[0]]  # the bounds of the quiet spans, in turn
        if past.latest_switch is not None and label in past.first_alarms:
            first_alarm = past.first_alarms[label]
            first_alarm = next(iter(raised), None) if first_alarm is None else first_alarm
            spans[0] = max(quiet_from(past.latest_switch, stops[0], first_alarm), 0)
        found = []
        for truth, start, stop in zip(truths, starts, stops[1:], strict=True):
            first = bisect_right(raised, start)
            hit = raised[first] if first < len(raised) else None
            calm = quiet_from(start, stop, hit)
            spans += calm, stop
            excused = bisect_right(raised, calm)
            row = {"detector": label, **truth, "duplicates": max(excused - first - 1, 0)}
            row["false_alarms"] = bisect_right(raised, stop) - excused
            row["quiet_steps"] = stop - calm
            if hit is not None and hit <= calm:
                row["delay"], row["grace_steps"] = hit - start, calm - hit
                row["delay_episodes"] = bisect_left(ends, hit) + 1 - bisect_right(ends, start)
                row["onset_error"] = int(alarms.onsets[first]) - start - (truth["floor"] or 1)
            found.append(row)
        marks = [max(bound, warm) for bound in spans] + spans
        counted = {"quiet_steps": None, "false_alarms": alarms.steps, "quiet_tests": alarms.tests}
        totals = {"detector": label, **run}
        for name, steps in counted.items():
            totals[name], totals[f"{name}_with_warm_up"] = _within(marks, steps)
        return totals, found

    if history.alarms:
        return [rows(label, alarms) for label, alarms in history.alarms.items()]
    unwatched = {"detector": NO_DETECTOR}
    return [(run | unwatched, [truth | unwatched for truth in truths])]


def _within(marks: list[int], steps: Array | None) -> tuple[int, int]:
    """For each half of spans' bounds, how many of these steps are inside; None stands for all."""
    up_to = marks if steps is None else steps.searchsorted(marks, "right").tolist()
    inside, half = [*map(sub, up_to[1::2], up_to[::2])], len(marks) // 4
    return int(sum(inside[:half])), int(sum(inside[half:]))
