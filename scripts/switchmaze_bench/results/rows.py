"""The tables of a results folder that come straight from runs, and a run's rows in each."""

from dataclasses import replace

import numpy as np

from switchmaze_detectors import History
from switchmaze_detectors.scoring.matching import (
    RUN_COLUMNS,
    SWITCH_COLUMNS,
    Row,
    match,
)
from switchmaze_detectors.scoring.summary import KEYS
from switchmaze_detectors.scoring.terms import Terms

Tables = dict[str, list[Row]]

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


def scored_rows(history: History, terms: Terms) -> Tables:
    matched = match(history, terms)
    return {
        "runs": [run for run, _ in matched],
        "switches": [row for _, rows in matched for row in rows],
    }


def control_rows(control: History, real: History, terms: Terms) -> Tables:
    """A control's false alarms, and what it "detects" in the real run's windows."""
    terms = replace(terms, warm_up=terms.warm_up_left(real))
    pretending = replace(
        control, switches=real.switches, maze=None, outline=None, copies=(), floorless=None
    )
    pretending.episodes_before = None
    return {
        "control_runs": scored_rows(control, terms)["runs"],
        "control_switches": scored_rows(pretending, terms)["switches"],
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
