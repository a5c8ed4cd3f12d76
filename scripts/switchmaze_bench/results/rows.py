"""The tables of a results folder that come straight from runs, and a run's rows in each."""

from dataclasses import replace

import numpy as np

from switchmaze_bench.spec.schema import Lengths
from switchmaze_detectors import History
from switchmaze_detectors.scoring.matching import (
    NO_DETECTOR,
    RUN_COLUMNS,
    SWITCH_COLUMNS,
    Row,
    match,
    warm_up_ticks,
)
from switchmaze_detectors.scoring.summary import KEYS

Tables = dict[str, list[Row]]

#: A curve covers this many episodes either side of the first switch.
CURVE_REACH = 2000
#: Timelines keep this many runs, and split each one's first window into this many slices.
TIMELINE_RUNS = 10
TIMELINE_SLICES = 100

_RUNS = [*dict.fromkeys([*KEYS, *RUN_COLUMNS, "maze"])]
_SWITCHES = [*dict.fromkeys([*KEYS, *SWITCH_COLUMNS, "maze"])]
_CONTROL_SWITCHES = [*KEYS, "seed", "switch", "step", "window", "delay", "maze"]
COLUMNS = {
    "runs": _RUNS,
    "switches": _SWITCHES,
    "control_runs": [name for name in _RUNS if name != "excess_steps"],
    "control_switches": _CONTROL_SWITCHES,
    "calibration_runs": _RUNS,
    "calibration_switches": _SWITCHES,
    "curves": [*KEYS, "first_episode", "runs", "steps"],
    "timelines": [*KEYS, "seed", "step"],
    "failures": [*KEYS, "seed", "error", "traceback"],
}


def scored_rows(history: History, lengths: Lengths) -> Tables:
    matched = match(history, lengths.horizon, lengths.warm_up)
    return {
        "runs": [run for run, _ in matched],
        "switches": [row for _, rows in matched for row in rows],
    }


def control_rows(control: History, real: History, lengths: Lengths) -> Tables:
    """A control's false alarms, and what it "detects" in the real run's windows."""
    lengths = lengths.model_copy(update={"warm_up": warm_up_ticks(real, lengths.warm_up)})
    pretending = replace(control, switches=real.switches, maze=None, copies=())
    return {
        "control_runs": scored_rows(control, lengths)["runs"],
        "control_switches": scored_rows(pretending, lengths)["switches"],
    }


def timeline_rows(history: History, first_seed: int, horizon: int | None) -> Tables:
    """For the first few runs, the first alarm in each slice of time around the first switch."""
    assert history.seed is not None
    rows = []
    if history.seed - first_seed < TIMELINE_RUNS and history.switches:
        switch, end, *_ = *(each.step for each in history.switches), history.steps
        reach = max(horizon or end - switch, 1)
        for label, alarms in history.alarms.items():
            near = alarms.steps[np.abs(alarms.steps - switch) <= reach]
            slices = (near - switch - 1) * TIMELINE_SLICES // reach
            near = near[np.unique(slices, return_index=True)[1]]
            rows += [{"detector": label, "seed": history.seed, "step": at} for at in near.tolist()]
    return {"timelines": rows}


def curve_rows(histories: list[History]) -> Tables:
    """Runs and total steps at each episode, where episode 0 is the first after the first switch.

    Detectors that watch the same runs share a curve, which goes under the first one's name.
    """
    runs, steps = np.zeros((2, 2 * CURVE_REACH), np.int64)
    for history in histories:
        zero = history.first_episodes()[0] if history.switches else 0
        lengths = history.episode_lengths[max(zero - CURVE_REACH, 0) : zero + CURVE_REACH]
        start = max(CURVE_REACH - zero, 0)
        runs[start : start + len(lengths)] += 1
        steps[start : start + len(lengths)] += lengths
    covered = np.flatnonzero(runs)
    if not covered.size:
        return {}
    span = slice(covered[0], covered[-1] + 1)
    row = {
        "detector": next(iter(histories[0].alarms), NO_DETECTOR),
        "first_episode": int(covered[0]) - CURVE_REACH,
        "runs": runs[span].tolist(),
        "steps": steps[span].tolist(),
    }
    return {"curves": [row]}
