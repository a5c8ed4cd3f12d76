"""`score`: from runs to a table with a row per detector."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from gym_switchmaze import Switch
from gym_switchmaze.runtime import checks
from switchmaze_detectors.scoring.matching import RUN_COLUMNS, SWITCH_COLUMNS, Row, match
from switchmaze_detectors.scoring.returns import with_regret
from switchmaze_detectors.scoring.terms import GRACE, RECOVERY_FACTOR, Terms
from switchmaze_detectors.watching.history import Alarms, History

if TYPE_CHECKING:
    import pandas as pd


def score(
    history: History | Iterable[History] | None = None,
    *,
    horizon: int | None = None,
    warm_up: int | None = None,
    grace: float = GRACE,
    recovery_factor: float = RECOVERY_FACTOR,
    target_return: float | None = None,
    alarms: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    switches: Sequence[Any] | None = None,
    steps: int | Sequence[int] | None = None,
) -> "pd.DataFrame":
    """Score one run or many; docs/scoring.md defines the columns.

    `horizon` is the number of steps after a switch in which an alarm counts, by default all up to
    the next switch. Alarms in the `grace` steps after a hit are duplicates, and later ones false.
    False alarms are counted after `warm_up` ticks of the env's clock, by default a third of the
    time to the first switch. An agent has recovered when 10 episodes are within `recovery_factor`
    of the best policy's steps, or off the maze when their mean return reaches `target_return`, by
    default the env's `reward_threshold`.

    In place of a history, give plain lists: the steps of the `alarms` (from 1; or a dict of lists
    by detector), the steps completed before each of the `switches`, and the run's total `steps`.
    For many runs, give a list of those, one for each run; `switches` and `steps` may be shared.

    >>> score(alarms=[400, 1004, 1010], switches=[1000], steps=2000).loc[0, "delay_mean"].item()
    4.0
    """
    from switchmaze_detectors.scoring.summary import (  # pandas is slow to import
        KEYS,
        summarize,
        table,
    )

    terms = Terms(horizon, warm_up, grace, recovery_factor, target_return)
    listed = [value is not None for value in (alarms, switches, steps)]
    if history is None and all(listed):
        history = _many_from_lists(alarms, switches, steps)
    elif history is None or any(listed):
        raise TypeError("score takes a history, or else all of alarms=, switches= and steps=")
    run_rows: list[Row] = []
    switch_rows: list[Row] = []
    for index, run in enumerate([history] if isinstance(history, History) else history):
        if not isinstance(run, History):
            raise TypeError(f"score takes histories, or alarms=, switches= and steps=; got {run!r}")
        labels = {
            "scenario": run.scenario,
            "agent": run.agent,
            "reaction": run.reaction,
            "run": index,
        }
        for row, rows in match(run, terms):
            run_rows.append(row | labels)
            for each in rows:
                each |= labels
            switch_rows += rows
    extra = [key for key in (*KEYS, "run") if key != "detector"]
    return summarize(
        table(run_rows, [*extra, *RUN_COLUMNS]),
        with_regret(table(switch_rows, [*extra, *SWITCH_COLUMNS]), ["scenario", "switch"]),
        "run",
    )


def _many_from_lists(alarms: Any, switches: Any, steps: Any) -> list[History]:
    def by_run(values: Any) -> bool:
        first = None if isinstance(values, Mapping) else next(iter(values), None)
        return isinstance(first, Mapping | Sequence | np.ndarray) and not isinstance(first, str)

    if isinstance(alarms, Mapping) and any(map(by_run, alarms.values())):
        if len({len(runs) for runs in alarms.values()}) > 1:
            raise ValueError("alarms must list the same number of runs for each detector")
        alarms = [dict(zip(alarms, run, strict=True)) for run in zip(*alarms.values(), strict=True)]
    runs = list(alarms) if by_run(alarms) else [alarms]
    switches = list(switches) if by_run(switches) else [switches] * len(runs)
    steps = list(steps) if np.ndim(steps) else [steps] * len(runs)
    if not len(runs) == len(switches) == len(steps):
        raise ValueError(
            f"alarms has {len(runs)} runs, but switches has {len(switches)} and steps {len(steps)}"
        )
    return [*map(_from_lists, runs, switches, steps)]


def _from_lists(alarms: Any, switches: Any, steps: Any) -> History:
    steps = checks.whole("steps", steps, 1)

    def times(name: str, values: Any, low: int) -> list[int]:
        ordered = sorted(checks.whole(f"each of {name}", value, low, steps) for value in values)
        for earlier, later in pairwise(ordered):
            if earlier == later:
                raise ValueError(f"{name} lists step {later} twice")
        return ordered

    by_name = alarms if isinstance(alarms, Mapping) else {"detector": alarms}
    raised = {name: np.array(times("alarms", each, 1), np.int64) for name, each in by_name.items()}
    return History(
        steps,
        {name: Alarms(each, each) for name, each in raised.items()},
        tuple(Switch(step, 0, -1, 0, None) for step in times("switches", switches, 0)),
    )
