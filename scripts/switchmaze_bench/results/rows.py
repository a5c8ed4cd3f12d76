"""The tables of a results folder that come straight from runs, and a run's rows in each."""

from dataclasses import replace

import numpy as np

from switchmaze_bench.spec.schema import Lengths
from switchmaze_detectors import History
from switchmaze_detectors.scoring.matching import (
    RUN_COLUMNS,
    SWITCH_COLUMNS,
    Row,
    match,
)
from switchmaze_detectors.scoring.summary import KEYS
from switchmaze_detectors.watching.history import RECENT_EPISODES

Tables = dict[str, list[Row]]

#: A curve covers this many episodes either side of the first switch.
CURVE_REACH = 2000
#: A curve sums returns in two parts, as multiples of these. Such sums are exact, so they do not
#: depend on how the runs were split into tasks.
_COARSE, _FINE = 2.0**-10, 2.0**-40
#: Timelines keep this many runs, and split each one's first window into this many slices.
TIMELINE_RUNS = 10
TIMELINE_SLICES = 100

_RUNS = [*dict.fromkeys([*KEYS, *RUN_COLUMNS, "maze"])]
_SWITCHES = [*dict.fromkeys([*KEYS, *SWITCH_COLUMNS, "maze"])]
_CONTROL_SWITCHES = [*KEYS, "seed", "switch", "step", "window", "delay", "return_after", "maze"]
COLUMNS = {
    "runs": _RUNS,
    "switches": _SWITCHES,
    "control_runs": [name for name in _RUNS if not name.startswith(("excess", "reached"))],
    "control_switches": _CONTROL_SWITCHES,
    "calibration_runs": _RUNS,
    "calibration_switches": _SWITCHES,
    "curves": [*KEYS, "switched", "first_episode", "totals"],
    "timelines": [*KEYS, "seed", "step"],
    "failures": [*KEYS, "seed", "error", "traceback"],
}


def scored_rows(history: History, lengths: Lengths) -> Tables:
    matched = match(history, lengths.terms())
    return {
        "runs": [run for run, _ in matched],
        "switches": [row for _, rows in matched for row in rows],
    }


def control_rows(control: History, real: History, lengths: Lengths) -> Tables:
    """A control's false alarms, and what it "detects" in the real run's windows."""
    lengths = lengths.model_copy(update={"warm_up": lengths.terms().warm_up_left(real)})
    pretending = replace(
        control, switches=real.switches, maze=None, outline=None, copies=(), floorless=None
    )
    pretending.episodes_before = None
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
    """Runs, steps and returns at each episode, where 0 is the first after the first switch.

    A run that has ended *holds* its last episode from then on, or its unfinished one if that is
    longer: otherwise the curve would show only the runs that are not stuck. `held` has the totals
    with which runs start holding at each episode. Copies on one clock count one by one.
    """
    switched = any(each.switches for each in histories)
    playing, held = totals = np.zeros((2, 4, 2 * CURVE_REACH + 1))
    for history in (copy for each in histories for copy in each.copies or [each]):
        if switched and not history.switches:
            continue  # it has no episode 0
        lengths, returns, *_ = history.finished_episodes()
        unfinished = history.steps - lengths.sum()
        if unfinished > lengths[-RECENT_EPISODES:].max(initial=0):
            lengths, returns = (
                np.append(lengths, unfinished),
                np.append(returns, history.open_return),
            )
        zero = history.first_episodes()[0] if history.switches else 0
        near = slice(max(zero - CURVE_REACH, 0), zero + CURVE_REACH)
        coarse = np.rint(returns[near] / _COARSE) * _COARSE
        fine = np.rint((returns[near] - coarse) / _FINE) * _FINE
        values = np.array([np.ones(len(coarse)), lengths[near], coarse, fine])
        start = max(CURVE_REACH - zero, 0)
        end = start + values.shape[1]
        playing[:, start:end] += values
        held[:, end] += values[:, -1]
    covered = np.flatnonzero(playing[0])
    if not covered.size:
        return {}
    row = {
        "first_episode": int(covered[0]) - CURVE_REACH,
        "switched": switched,
        "totals": np.vstack([*totals])[:, covered[0] : covered[-1] + 2].tolist(),
    }
    return {"curves": [row]}
